#!/usr/bin/env bash
# ./dev fuzz [SECONDS [NAME...]] runs each tests/fuzz/fuzz_NAME.c for that long, 60 s by default.
set -euo pipefail
source tools/common.sh

seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "usage: ./dev fuzz [SECONDS [NAME...]]"
known=$(basename -s .c tests/fuzz/fuzz_*.c | sed 's/^fuzz_//' | xargs)
read -ra names <<<"${*:2}"
[ ${#names[@]} -gt 0 ] || read -ra names <<<"$known"
for name in "${names[@]}"; do
	[ -e "tests/fuzz/fuzz_$name.c" ] || die "there is no fuzzer named $name; use one of: $known"
done

# llvm has the symbolizer, without which a report shows only addresses.
need_packages libclang-rt-dev llvm
CC=clang TARGETS=${names[*]/#/tests/fuzz/fuzz_} build fuzz -Dfuzz=true -Dtests=enabled \
	-Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
	-Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all'

status=0
for name in "${names[@]}"; do
	# What it learns stays here for the next run. The seeds are only read.
	work=build/fuzz/work/$name
	mkdir -p "$work/corpus"
	options=(-max_total_time="$seconds" -timeout=10 -artifact_prefix="$work/")
	[ ! -e "tests/fuzz/$name.dict" ] || options+=(-dict="tests/fuzz/$name.dict")

	say "fuzzing $name for $seconds s"
	if "build/fuzz/tests/fuzz/fuzz_$name" "${options[@]}" "$work/corpus" \
		"tests/fuzz/corpus/$name" >"$work/log" 2>&1; then
		say "$name: no find; $(grep -a DONE "$work/log" | tail -n 1)"
	else
		tail -n 60 "$work/log" >&2
		say "$name failed; see $work/log, and copy the input to tests/fuzz/corpus/$name/"
		status=1
	fi
done
exit $status
