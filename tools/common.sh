# Shared by ./dev and the scripts it calls. They all run from the top of the tree.
# shellcheck shell=bash

# Debian's Python sees Debian's modules; another one earlier on PATH may not.
PYTHON=/usr/bin/python3
export PYTHON

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/counterd

BUILD_PACKAGES=(
	gcc libc6-dev meson ninja-build pkg-config clang lowdown python3
	libevent-dev libsystemd-dev libjansson-dev uthash-dev libcmocka-dev
	libpfm4-dev libbpf-dev libelf-dev libncurses-dev libsqlite3-dev libzstd-dev
)

say() {
	echo "dev: $*" >&2
}

die() {
	say "$@"
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	else
		sudo "$@"
	fi
}

# Installs those of the given Debian packages that are missing. For a server, use need_unpacked.
need_packages() {
	local package missing=()

	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; assuming that it has the equivalents of: $*"
		return
	fi
	for package; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	say "installing ${missing[*]}"
	as_root apt-get update -qq >&2 || say "could not refresh the package lists"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		"${missing[@]}" >&2 ||
		die "as root, run: apt-get install --no-install-recommends ${missing[*]}"
}

# cached NAME FUNCTION [ARGUMENT...] has FUNCTION make $CACHE/NAME, once for all checkouts.
cached() {
	local path=$CACHE/$1

	mkdir -p "$CACHE"
	(
		flock 9
		[ ! -e "$path" ] || exit 0
		say "making $path"
		rm -rf "$path".new*
		"$2" "$path.new" "${@:3}"
		mv "$path.new" "$path"
	) 9>"$path.lock"
}

# unpack_packages DIR PACKAGE...
unpack_packages() {
	local file

	mkdir "$1"
	env -C "$1" apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}" >&2 || {
		as_root apt-get update -qq >&2
		env -C "$1" apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}" >&2
	}
	for file in "$1"/*.deb; do
		dpkg-deb --extract "$file" "$1"
		rm "$file"
	done
}

# Likewise, with those of their dependencies that are not installed.
unpack_with_dependencies() {
	local packages

	as_root apt-get update -qq >&2 || say "could not refresh the package lists"
	packages=$(apt-get install --simulate --reinstall --no-install-recommends "${@:2}" |
		awk '$1 == "Inst" { print $2 }')
	# shellcheck disable=SC2086
	unpack_packages "$1" $packages
}

# Puts the programs of a Debian package on PATH without installing it, which would enable and start
# its service. They must need no library but libc.
need_unpacked() {
	if ! command -v dpkg-deb >/dev/null; then
		say "this is not Debian; assuming that it has the equivalent of: $1"
		return
	fi
	cached "unpacked-$1" unpack_packages "$1"
	export PATH=$CACHE/unpacked-$1/usr/bin:$PATH
}

# For tests/harness/runtimes.py, which lays them over /usr in a mount namespace of its own.
need_container_runtimes() {
	command -v dpkg-deb >/dev/null || return 0
	cached container-runtimes unpack_with_dependencies runc podman containerd docker.io
	export COUNTERD_RUNTIMES=$CACHE/container-runtimes
}

# After `sudo ./dev run`, the checkout's owner must still be able to build.
give_back_build() {
	[ "$(id -u)" != 0 ] || [ -O . ] || chown -fR --no-dereference --reference=. build || true
}

# build NAME [MESON OPTION...] builds everything in build/NAME. TARGETS narrows it.
build() {
	local dir=build/$1 status=0
	shift

	need_packages "${BUILD_PACKAGES[@]}"
	mkdir -p build
	[ -e "$dir/build.ninja" ] || meson setup "$dir" "$@" >"$dir.log" 2>&1 || {
		cat "$dir.log" >&2
		give_back_build
		die "meson setup failed"
	}
	# shellcheck disable=SC2086
	ninja --quiet -C "$dir" ${TARGETS:-} >&2 || status=$?
	give_back_build
	return $status
}

build_release() {
	build release
}

build_sanitized() {
	build sanitize -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
		-Dc_args=-fno-sanitize-recover=all
}
