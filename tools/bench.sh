#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

need_packages linux-perf bpftrace libbpf-tools
need_unpacked prometheus-node-exporter
build_release
COUNTERD_TRIXIE=$(tools/trixie.sh) || say "going on without Debian 13's perf"
export COUNTERD_TRIXIE
COUNTERD_BUILD=$PWD/build/release PYTHONPATH=tests exec "$PYTHON" -m bench "$@"
