# Shared by ./dev and the scripts it calls. They all run from the top of the tree.
# shellcheck shell=bash

# Debian's Python sees Debian's modules; another one earlier on PATH may not.
PYTHON=/usr/bin/python3
export PYTHON

BUILD_PACKAGES=(
	gcc libc6-dev meson ninja-build pkg-config clang lowdown python3
	libevent-dev libsystemd-dev libjansson-dev uthash-dev libcmocka-dev
	libpfm4-dev libbpf-dev libelf-dev libncurses-dev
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

# Installs those of the given Debian packages that are missing.
need_packages() {
	local package missing=()

	if ! command -v dpkg-query >/dev/null; then
		say "this is not Debian; assuming that it has the equivalents of: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == *installed &&
			$(dpkg-query -W -f '${db:Status-Status}' "$package") != not-installed ]] ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	say "installing ${missing[*]}"
	as_root apt-get update -qq >&2 || say "could not refresh the package lists"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		"${missing[@]}" >&2 ||
		die "as root, run: apt-get install --no-install-recommends ${missing[*]}"
}

# build NAME [MESON OPTION...] builds everything in build/NAME. TARGETS narrows it.
build() {
	local dir=build/$1 reconfigure=()
	shift

	need_packages "${BUILD_PACKAGES[@]}"
	mkdir -p build
	[ ! -e "$dir/build.ninja" ] || reconfigure=(--reconfigure)
	meson setup "${reconfigure[@]}" "$dir" "$@" >"$dir.log" 2>&1 || {
		cat "$dir.log" >&2
		die "meson setup failed"
	}
	# shellcheck disable=SC2086
	ninja --quiet -C "$dir" ${TARGETS:-} >&2
}

build_release() {
	build release
}

build_sanitized() {
	build sanitize -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 \
		-Dc_args=-fno-sanitize-recover=all
}
