#!/usr/bin/env bash
# Cross-builds, boots an emulated arm64 machine and runs tests in it. See docs/testing.md.
set -euo pipefail
source tools/common.sh
source tools/vm-root.sh

WORK=$PWD/build/vm-work
# tests/conftest.py sorts the tests into these. Instructions are counted only under -icount, which
# runs all CPUs on one host thread, and they are exact only on one CPU. The last one writes to the image.
BOOTS=(plain pmu pmu-smp power-cut)
declare -A BOOT_OPTIONS=(
	[plain]='-smp 2'
	[pmu]='-smp 1 -icount shift=0,sleep=off'
	[pmu-smp]='-smp 2 -icount shift=0,sleep=off'
	[power-cut]='-smp 2'
)
POWER_CUT='guest: cut the power'
# They only slow the boot.
MASKED_UNITS=(ldconfig systemd-journal-catalog-update systemd-firstboot systemd-random-seed modprobe@)

usage() {
	cat <<-END
		usage: ./dev vm [--kernel VERSION] [--timeout DURATION] [PYTEST ARGUMENT...]

		Runs tests/vm and the integration tests marked "guest", or the tests that are named.

		  --kernel VERSION    a Debian kernel such as 6.12; by default the release's own
		  --timeout DURATION  for each boot; by default 30m
	END
}

parse_arguments() {
	local named=

	kernel_version='' time_limit=30m pytest_arguments=()
	while [ $# -gt 0 ]; do
		case $1 in
		--kernel) kernel_version=${2:?--kernel needs a version} && shift ;;
		--timeout) time_limit=${2:?--timeout needs a duration} && shift ;;
		-h | --help) usage && exit ;;
		tests/*) pytest_arguments+=("$1") && named=yes ;;
		*) pytest_arguments+=("$1") ;;
		esac
		shift
	done
	[ -n "$named" ] || pytest_arguments=(-m guest tests/vm tests/integration "${pytest_arguments[@]}")
}

cross_file() {
	cat <<-END
		[binaries]
		c = [$(command -v ccache >/dev/null && echo "'ccache', ")'aarch64-linux-gnu-gcc', '--sysroot=$ROOT']
		ar = 'aarch64-linux-gnu-ar'
		strip = 'aarch64-linux-gnu-strip'
		pkgconfig = 'pkg-config'
		[properties]
		sys_root = '$ROOT'
		pkg_config_libdir = ['$ROOT/usr/lib/aarch64-linux-gnu/pkgconfig', '$ROOT/usr/share/pkgconfig']
		[host_machine]
		system = 'linux'
		cpu_family = 'aarch64'
		cpu = 'aarch64'
		endian = 'little'
	END
}

cross_build() {
	# meson reads a cross file only the first time.
	if ! cross_file | cmp -s - "$WORK/cross.ini"; then
		rm -rf build/vm
		cross_file >"$WORK/cross.ini"
	fi
	TARGETS=build.ninja build vm --cross-file "$WORK/cross.ini" --prefix /usr --sysconfdir /etc \
		--libdir lib/aarch64-linux-gnu -Dman=disabled -Ddebug=false >/dev/null
	# All but the unit tests and benchmarks, which the guest does not run.
	meson introspect --targets build/vm | "$PYTHON" -c '
import json, os, re, sys
for target in json.load(sys.stdin):
    path = os.path.relpath(target["filename"][0], "build/vm")
    if target["build_by_default"] and not re.match("tests/(?!workload/|audit/)", path):
        print(path)' | xargs ninja --quiet -C build/vm >&2
}

# The cached root, as hard links, with the project installed and the checkout at /src.
make_tree() {
	local tree=$1 unit

	cp -al "$ROOT" "$tree"
	meson install -C build/vm --no-rebuild --quiet --destdir "$tree.new"
	mkdir -p "$tree.new/src/build" "$tree.new/etc/systemd/system"
	cp tests/vm/guest-tests.service "$tree.new/etc/systemd/system"
	for unit in "${MASKED_UNITS[@]}"; do
		ln -s /dev/null "$tree.new/etc/systemd/system/$unit.service"
	done
	echo 0123456789abcdef0123456789abcdef >"$tree.new/etc/machine-id"
	tar -c --exclude=./build --exclude=./.git --exclude=__pycache__ --exclude=.mypy_cache . |
		tar -x -C "$tree.new/src"
	tar -c -C build --exclude='*.p' --exclude='*.a' --exclude='meson-*' vm |
		tar -x -C "$tree.new/src/build"
	cp -r "$KERNEL/modules" "$tree.new/src/build"
	printf '%q ' "${pytest_arguments[@]}" >"$tree.new/src/build/arguments"
	# tar replaces a file where cp would write through the link, into the cache.
	tar -c -C "$tree.new" . | tar -x --keep-directory-symlink --no-overwrite-dir -C "$tree"
}

# Kills the guest when a test asks for it.
watch_console() {
	local line

	while IFS= read -r line; do
		[ "$line" != "$POWER_CUT" ] || kill -KILL "$(<"$scratch/qemu.pid")"
	done
}

# boot NAME [SNAPSHOT] prints the console, and returns the status of the tests.
boot() {
	local name=$1 snapshot=${2:-on} log=$WORK/$1.log status

	say "booting the $name guest"
	# shellcheck disable=SC2086
	timeout --foreground "$time_limit" qemu-system-aarch64 -M virt -cpu cortex-a57 -m 1536 \
		${BOOT_OPTIONS[$name]} -nic none -display none -monitor none -serial stdio -no-reboot \
		-drive "file=$scratch/root.img,format=raw,if=none,id=root,snapshot=$snapshot" \
		-pidfile "$scratch/qemu.pid" \
		-device nvme,drive=root,serial=root -kernel "$KERNEL/vmlinuz" \
		-append "console=ttyAMA0 root=/dev/nvme0n1 rootwait rw quiet panic=-1 mitigations=off \
			init=/lib/systemd/systemd systemd.unit=guest-tests.service systemd.show_status=no \
			sysctl.kernel.hung_task_panic=1 \
			counterd.guest=$name" </dev/null | stdbuf -o0 tr -d '\r' | tee "$log" >(watch_console) || true
	status=$(sed -n 's/^guest: the tests ended with status //p' "$log")
	[ -n "$status" ] || grep -qx "$POWER_CUT" "$log" || say "the guest crashed or ran for more than $time_limit; see $log"
	return "${status:-1}"
}

# Two boots on one disk, which needs a journal for this. The first must end in the cut.
cut_power() {
	PATH=$PATH:/usr/sbin tune2fs -O has_journal "$scratch/root.img" >/dev/null
	boot power-cut off || true
	grep -qx "$POWER_CUT" "$WORK/power-cut.log" && boot power-cut off
}

# The boots that have a chosen test. Finding out here saves booting for nothing.
needed_boots() {
	local name

	for name in "${BOOTS[@]}"; do
		if COUNTERD_BOOT=$name COUNTERD_BUILD=$PWD/build/vm "$PYTHON" -m pytest \
			-p no:cacheprovider -q --collect-only "${pytest_arguments[@]}" >"$WORK/collect.log" 2>&1; then
			echo "$name"
		elif [ $? != 5 ]; then
			cat "$WORK/collect.log" >&2
			die "cannot collect the tests"
		fi
	done
}

parse_arguments "$@"
packages=(qemu-system-arm mmdebstrap e2fsprogs fakeroot python3-pytest)
[ "$(uname -m)" = aarch64 ] || packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
need_packages "${packages[@]}"
mkdir -p "$WORK"

boots=$(needed_boots)
[ -n "$boots" ] || die "no test matches: ${pytest_arguments[*]}"
need_root
need_kernel "$kernel_version"
cross_build

scratch=$(mktemp -d "$CACHE/run.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
make_tree "$scratch/tree"
# fakeroot has all files belong to root, whoever runs this.
PATH=$PATH:/usr/sbin fakeroot mke2fs -q -t ext4 -O ^has_journal -d "$scratch/tree" "$scratch/root.img" 1G >/dev/null

# Two guests at once would slow each other into their time-outs.
exec 9>"$CACHE/guest.lock"
flock -n 9 || { say "waiting for another guest to finish" && flock 9; }
failed=0
for name in $boots; do
	case $name in
	power-cut) cut_power || failed=1 ;;
	*) boot "$name" || failed=1 ;;
	esac
done
exit $failed
