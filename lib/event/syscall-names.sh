#!/bin/sh
# syscall-names.sh COMPILER... writes the system calls of the compiler's target as C initializers.
set -eu
macros=$(echo '#include <sys/syscall.h>' | "$@" -dM -E -x c -)
echo "$macros" | sed -n 's/^#define __NR_\([a-z0-9_]*\) .*/\1/p' |
	grep -vx -e syscalls -e arch_specific_syscall | LC_ALL=C sort |
	sed 's/.*/{ __NR_&, "&" },/'
