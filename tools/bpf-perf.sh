#!/usr/bin/env bash
# Prints the path of a perf that has `stat --bpf-counters`, which Debian's binary lacks, and builds
# it from Debian's kernel source the first time. JOBS limits the compilers that run at once.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/common.sh

SOURCE=linux-source-6.12

# perf stat needs none of these.
WITHOUT=(
	AUXTRACE CAPSTONE DEMANGLE DWARF JEVENTS JVMTI LIBAUDIT LIBBABELTRACE LIBCAP LIBCRYPTO
	LIBDEBUGINFOD LIBLLVM LIBNUMA LIBPERL LIBPFM4 LIBPYTHON LIBUNWIND LIBZSTD LZMA SDT SHELLCHECK
	SLANG
)

# build_perf FILE
build_perf() {
	local tree=$1.tree options=("${WITHOUT[@]/#/NO_}")

	need_packages gcc make pkg-config clang llvm flex bison xz-utils libelf-dev zlib1g-dev \
		libtraceevent-dev
	unpack_packages "$tree" "$SOURCE"
	tar -xf "$tree/usr/src/$SOURCE.tar.xz" -C "$tree" --strip-components=1 --wildcards \
		--no-wildcards-match-slash "$SOURCE"/{Makefile,tools,scripts,include,lib,kernel/bpf} \
		"$SOURCE/arch/*/"{include,lib,tools}
	make -C "$tree/tools/perf" -f Makefile.perf -j "${JOBS:-$(nproc)}" BUILD_BPF_SKEL=1 WERROR=0 \
		"${options[@]/%/=1}" perf >"$1.log" 2>&1 || die "cannot build perf; see $1.log"
	# The build only warns when it has to leave the BPF programs out.
	"$tree/tools/perf/perf" check -q feature bpf_skeletons ||
		die "perf was built without its BPF programs; see $1.log"
	mv "$tree/tools/perf/perf" "$1"
	rm -rf "$tree" "$1.log"
}

cached "perf-$SOURCE" build_perf
echo "$CACHE/perf-$SOURCE"
