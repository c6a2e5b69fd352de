#!/usr/bin/env bash
# A -Werror build and the unit tests, with Debian 13's compiler and libraries, in build/debian13.
set -euo pipefail
source tools/common.sh
source tools/vm-root.sh

PACKAGES=(base-files base-passwd bash coreutils dash grep mawk sed util-linux "${BUILD_PACKAGES[@]}")

# Extracting runs no package's scripts, so it needs no root.
make_tree() {
	local tree=$1 mirror

	need_packages mmdebstrap debian-archive-keyring
	mirror=$(debian_sources | awk -v suite="$SUITE" '$3 == suite && !found++ { print $2 }')
	mmdebstrap --quiet --mode=chrootless --variant=extract --include="${PACKAGES[*]}" \
		trixie "$tree" ${mirror:+"$mirror"} >&2
	# What the scripts would have done.
	ln -s gcc "$tree/usr/bin/cc"
	ln -s mawk "$tree/usr/bin/awk"
	cp "$tree/usr/share/base-passwd/passwd.master" "$tree/etc/passwd"
	cp "$tree/usr/share/base-passwd/group.master" "$tree/etc/group"
	mkdir "$tree/src"
}

# in_tree COMMAND... runs it with the checkout at /src. The mounts end with it.
in_tree() {
	local as_user=()

	[ "$(id -u)" = 0 ] || as_user=(--map-current-user --keep-caps)
	# shellcheck disable=SC2016
	unshare --mount --propagation private "${as_user[@]}" sh -ec '
		mount --bind "$0" "$0"
		for dir in dev proc sys; do mount --rbind /$dir "$0/$dir"; done
		mount -t tmpfs tmpfs "$0/tmp"
		mount --bind . "$0/src"
		exec unshare --root "$0" --wd /src env -i PATH=/usr/bin LANG=C.UTF-8 "$@"' "$CACHE/$name" "$@"
}

# Its name follows its recipe, so a changed recipe makes a new one.
name=debian13-$({ declare -p PACKAGES && declare -f make_tree; } | cksum | cut -d' ' -f1)
cached "$name" make_tree

mkdir -p build
[ -e build/debian13/build.ninja ] ||
	in_tree meson setup build/debian13 --werror --auto-features=enabled >build/debian13.log ||
	die "meson setup failed; see build/debian13.log"
say "building with $(in_tree gcc --version | sed -n 1p)"
in_tree ninja --quiet -k 0 -C build/debian13
in_tree meson test -C build/debian13 --no-rebuild --print-errorlogs --num-processes 1
