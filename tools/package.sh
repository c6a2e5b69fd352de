#!/usr/bin/env bash
# Builds the .deb from a copy of the tree, and checks it and the other ways of installing.
set -euo pipefail
source tools/common.sh

OUT=$PWD/build/package

# What a fresh clone would hold, with the changes that are not committed yet.
copy_tree() {
	mkdir -p "$1"
	tar -c --exclude=./.git --exclude=./build --exclude=__pycache__ --exclude='.*_cache' . |
		tar -x -C "$1"
}

# logged FILE COMMAND... shows the command's output only if it fails.
logged() {
	"${@:2}" >>"$1" 2>&1 || {
		tail -n 40 "$1" >&2
		die "failed: ${*:2}"
	}
}

build_package() {
	local version

	version=$(sed -n "s/^  version: '\(.*\)',/\1/p" meson.build)
	[ "$version" = "$(dpkg-parsechangelog -S Version)" ] ||
		die "debian/changelog has no entry for version $version of meson.build"
	say "building the package"
	copy_tree "$scratch/package/counterd"
	logged "$OUT/build.log" env -C "$scratch/package/counterd" dpkg-buildpackage -b --no-sign
	cp "$scratch"/package/*.deb "$OUT"
	lintian --fail-on error "$scratch"/package/*.changes >&2
	COUNTERD_PACKAGE=$(echo "$OUT"/counterd_*.deb) \
		"$PYTHON" -m pytest -p no:cacheprovider -q -ra tests/package/test_deb.py >&2
}

# Installs with every optional feature "enabled" or "disabled", deletes the source and the build,
# and tests what is left.
check_install() {
	local top=$scratch/$1 log=$OUT/install-$1.log

	say "installing with optional features $1"
	copy_tree "$top/source"
	logged "$log" meson setup "$top/source/build" "$top/source" --prefix "$top/prefix" --libdir lib \
		--werror --auto-features "$1" -Dtests=disabled
	logged "$log" meson install -C "$top/source/build" --destdir "$top/staged"
	rm -rf "$top/source"
	mv "$top/staged$top/prefix" "$top/prefix"
	[ -z "$(find "$top/staged" ! -type d)" ] || die "meson install wrote outside its prefix"
	COUNTERD_PREFIX=$top/prefix COUNTERD_FEATURES=$1 \
		"$PYTHON" -m pytest -p no:cacheprovider -q -ra tests/package/test_install.py >&2
}

# The guest test swaps the package's programs for its own, which are cross-built.
check_in_guest() {
	mkdir -p build/vm
	cp "$OUT"/counterd_*.deb build/vm/counterd.deb
	./dev vm tests/package/test_deb_upgrade.py >&2
}

[[ $* =~ ^(--quick|--guest)?$ ]] || die "usage: ./dev package [--quick | --guest]
Builds and checks the .deb, then tests meson install with all optional features on, and with all off.
  --quick   only the .deb
  --guest   the .deb, which is then installed, upgraded and removed in the guest of ./dev vm"

need_packages "${BUILD_PACKAGES[@]}" build-essential debhelper lintian man-db pkgconf python3-pytest systemd
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf "$OUT"
mkdir -p "$OUT"

build_package
case $* in
--guest) check_in_guest ;;
'')
	check_install enabled
	check_install disabled
	;;
esac
ls "$OUT"/counterd_*.deb
