#!/bin/bash
# Runs in the guest, from guest-tests.service. tools/vm.sh reads the last line.

[[ $(</proc/cmdline) =~ counterd\.guest=([a-z-]+) ]] || exit 1
export COUNTERD_BOOT=${BASH_REMATCH[1]} COUNTERD_BUILD=/src/build/vm COUNTERD_TEST_TIMEOUT=45
export LANG=C.UTF-8 COLUMNS=100

echo "guest: Linux $(uname -r), $(nproc) CPUs"
eval "set -- $(<build/arguments)"
run_tests() {
	python3 -m pytest -o cache_dir=/tmp/pytest --color=no --tb=short -q -ra "$@" 2>&1 | cat
	return "${PIPESTATUS[0]}"
}

run_tests "$@"
status=$?
# The emulator has races of its own: see docs/testing.md.
if [ $status = 1 ]; then
	echo "guest: running the failed tests once more"
	run_tests --last-failed "$@"
	status=$?
fi
echo "guest: the tests ended with status $status"
