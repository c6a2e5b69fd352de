# The guest's root and kernel, unpacked from Debian's arm64 packages and cached outside the tree.
# The root is also the sysroot of the cross build. Sourced by vm.sh.
# shellcheck shell=bash

# The guest runs the host's release, so that the cross compiler and Python's bytecode fit it.
SUITE=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

GUEST_PACKAGES=(
	base-files base-passwd bash coreutils dash dbus findutils grep libc-bin mount procps sed
	systemd util-linux linux-perf python3-pytest strace diffutils dpkg init-system-helpers
	libc6-dev libevent-dev libsystemd-dev libjansson-dev uthash-dev libcmocka-dev
	libpfm4-dev libbpf-dev libelf-dev libncurses-dev libsqlite3-dev libzstd-dev
)

debian_sources() {
	# shellcheck disable=SC2016
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
		'Origin: Debian' 'Identifier: Packages' 'Component: main' | sort -u
}

# unpack DIR PACKAGE...
unpack() {
	local dir=$1 name mode=root
	shift

	# Extracting runs no package's scripts, so a user needs no chroot and no namespace.
	[ "$(id -u)" = 0 ] || mode=chrootless
	[ -n "$(debian_sources)" ] || as_root apt-get update -qq >&2
	[ -n "$(debian_sources)" ] || die "the guest is made of Debian packages, and apt has no Debian source"
	debian_sources | timeout 30m mmdebstrap --quiet --mode=$mode --variant=extract --architectures=arm64 \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--dpkgopt='path-exclude=/usr/share/man/*' --include="$*" "$SUITE" "$dir" - >&2
	for name in bin sbin lib; do
		if [ ! -L "$dir/$name" ]; then
			mkdir -p "$dir/$name" "$dir/usr/$name"
			cp -al --remove-destination "$dir/$name/." "$dir/usr/$name"
			rm -r "${dir:?}/$name"
			ln -s "usr/$name" "$dir/$name"
		fi
	done
}

make_root() {
	local dir=$1 link

	unpack "$dir" "${GUEST_PACKAGES[@]}"
	rm -rf "${dir:?}"/dev/*
	# The cross linker would follow an absolute link into the host.
	find "$dir/usr/lib" -name '*.so' -lname '/*' | while read -r link; do
		ln -sfr "$dir$(readlink "$link")" "$link"
	done
	# What the packages' install scripts would have done. Compiling Python in the guest takes minutes.
	cp "$dir/usr/share/base-passwd/passwd.master" "$dir/etc/passwd"
	cp "$dir/usr/share/base-passwd/group.master" "$dir/etc/group"
	"$PYTHON" -m compileall -qq -s "$dir" -p / "$dir"/usr/lib/python3*
}

make_kernel() {
	unpack "$1.tree" "$2"
	mkdir -p "$1/modules"
	mv "$1.tree"/boot/vmlinuz-* "$1/vmlinuz"
	# For tests/harness/disk.py. A release may compress them, or have them built in.
	find "$1.tree" \( -name 'loop.ko*' -o -name 'mq-deadline.ko*' \) -exec mv {} "$1/modules" \;
	rm -rf "$1.tree"
}

# Sets ROOT. Its name follows its recipe, so a changed recipe makes a new one.
need_root() {
	local name

	name=root-$SUITE-$({ declare -p GUEST_PACKAGES && declare -f unpack make_root; } | cksum | cut -d' ' -f1)
	cached "$name" make_root
	# shellcheck disable=SC2034
	ROOT=$CACHE/$name
}

# need_kernel [VERSION] sets KERNEL, a folder. The default is the release's own.
need_kernel() {
	local package=linux-image-$1-cloud-arm64 name

	case $SUITE:$1 in
	*: | bookworm:6.1 | trixie:6.12) package=linux-image-cloud-arm64 ;;
	esac
	name=$SUITE-$package-$(declare -f make_kernel | cksum | cut -d' ' -f1)
	cached "$name" make_kernel "$package"
	# shellcheck disable=SC2034
	KERNEL=$CACHE/$name
}
