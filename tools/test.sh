#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

need_packages python3-pytest python3-pytest-xdist linux-perf tmux varlink-go strace mmdebstrap binutils \
	g++ golang-go curl
need_unpacked prometheus
need_container_runtimes
build_sanitized

if [ $# = 0 ]; then
	meson test -C build/sanitize --no-rebuild --print-errorlogs --num-processes 1
	# Most tests wait more than they work, so there are more workers than cores.
	set -- -n 6 --dist=loadgroup tests/integration
fi
COUNTERD_BUILD=$PWD/build/sanitize exec "$PYTHON" -m pytest -p no:cacheprovider -q -ra "$@"
