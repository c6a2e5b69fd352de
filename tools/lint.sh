#!/usr/bin/env bash
set -euo pipefail
source tools/common.sh

need_packages clang-format clang-tidy shellcheck flake8 mypy git

files() {
	git ls-files --cached --others --exclude-standard "$@"
}

say clang-format
files '*.[ch]' | xargs clang-format --dry-run --Werror

say timers
if files 'lib/*.[ch]' 'daemon/*.[ch]' ':!lib/base/loop.h' |
	xargs grep -nE '\b(event|evtimer)_add\(' | grep -v ', NULL)'; then
	say "that can fail, and lose the timer: use loop_schedule()"
	exit 1
fi

say include cycles
"$PYTHON" tools/include_cycles.py lib daemon cli

say shellcheck
files dev .ci/run '*.sh' '*.bash' 'debian/*.post*' | xargs shellcheck --external-sources

say flake8 and mypy
files '*.py' | xargs "$PYTHON" -m flake8
files 'examples/*.py' | xargs "$PYTHON" -m mypy --strict --cache-dir build/mypy

for compiler in gcc clang; do
	say "$compiler -Werror"
	CC=$compiler build "lint-$compiler" -Dwerror=true -Dtests=enabled
done

say clang-tidy
files '*.c' ':!*.bpf.c' | xargs -n 8 -P "$(nproc)" clang-tidy --quiet -p build/lint-clang 2>&1 |
	{ grep -v 'warnings\? generated' || true; }
files '*.bpf.c' | xargs -I FILE clang-tidy --quiet FILE -- -target bpf -O2 -Ilib \
	-idirafter "/usr/include/$(cc -dumpmachine)"
