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
"${unit_tests[@]}" --no-suite kernel || status=1
# Most tests wait longer than they compute. See tests/parallel.py.
workers=${COUNTERD_TEST_WORKERS:-6}
if [ "$workers" = 1 ]; then
	"${pytest[@]}" tests/integration || status=1
else
	: >build/disturbed
	pytest+=(--disturbed=build/disturbed tests/integration)
	"${pytest[@]}" -n "$workers" --dist=loadgroup -m 'not quiet' || status=1
	"${pytest[@]}" -m quiet || status=1
fi
exit $status
