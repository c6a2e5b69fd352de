#!/bin/bash
# Runs in the guest, from guest-tests.service. tools/vm.sh reads the last line.

[[ $(</proc/cmdline) =~ counterd\.guest=([a-z-]+) ]] || exit 1
export COUNTERD_BOOT=${BASH_REMATCH[1]} COUNTERD_BUILD=/src/build/vm COUNTERD_TEST_TIMEOUT=45
export LANG=C.UTF-8 COLUMNS=100

echo "guest: Linux $(uname -r), $(nproc) CPUs"
eval "set -- $(<build/arguments)"
python3 -m pytest -o cache_dir=/tmp/pytest --color=no --tb=short -q -ra --durations=5 "$@" 2>&1 | cat
echo "guest: the tests ended with status ${PIPESTATUS[0]}"
