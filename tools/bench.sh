#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

need_packages linux-perf bpftrace libbpf-tools e2fsprogs tmux
need_unpacked prometheus-node-exporter
need_unpacked prometheus
if command -v dpkg-deb >/dev/null; then
	cached servers unpack_with_dependencies nginx redis-server memcached
	export COUNTERD_SERVERS=$CACHE/servers
fi
build_release
COUNTERD_TRIXIE=$(tools/trixie.sh) || say "going on without Debian 13's perf"
COUNTERD_BPF_PERF=$(tools/bpf-perf.sh) || say "going on without perf stat --bpf-counters"
export COUNTERD_TRIXIE COUNTERD_BPF_PERF
COUNTERD_BUILD=$PWD/build/release PYTHONPATH=tests exec "$PYTHON" -m bench "$@"
