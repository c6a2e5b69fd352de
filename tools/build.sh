#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

case ${1:-release} in
release) build_release ;;
sanitize) build_sanitized ;;
*) die "there is no build named $1; use release or sanitize" ;;
esac
