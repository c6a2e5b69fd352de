#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

need_packages python3-pytest python3-pytest-xdist linux-perf tmux varlink-go strace mmdebstrap binutils \
	g++ golang-go curl
need_unpacked prometheus
need_container_runtimes
build_sanitized

export COUNTERD_BUILD=$PWD/build/sanitize
unit_tests=(meson test -C build/sanitize --no-rebuild --print-errorlogs)
pytest=("$PYTHON" -m pytest -p no:cacheprovider -q -ra)
[ $# = 0 ] || exec "${pytest[@]}" "$@"

status=0
"${unit_tests[@]}" --suite kernel --logbase kernel || status=1
"${pytest[@]}" -m quiet tests/integration || status=1
# The other unit tests use the core that is free while pytest runs the tests marked "alone".
nice -n 7 "${unit_tests[@]}" --no-suite kernel --timeout-multiplier 4 >build/unit.log 2>&1 &
# Most tests wait more than they work, so there are more workers than cores.
"${pytest[@]}" -n 6 --dist=loadgroup -m 'not quiet' tests/integration || status=1
if wait $!; then
	echo "$(sed -n 's/^Ok: *\([0-9]*\).*/\1/p' build/unit.log) more unit tests passed"
else
	cat build/unit.log
	status=1
fi
exit $status
