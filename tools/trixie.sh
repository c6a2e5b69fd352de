#!/usr/bin/env bash
# Prints the path of a Debian 13 tree that holds systemd's varlinkctl and a newer perf, and fetches
# it the first time. TREE/run-in-tree PROGRAM [ARGUMENT...] runs one of its programs from here.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/common.sh

tree=$CACHE/trixie

# This machine's own Debian mirror, if it has one.
mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | head -n 1
}

fetch() {
	local mirror

	need_packages mmdebstrap debian-archive-keyring
	mirror=$(mirror)
	say "fetching Debian 13's systemd and perf into $tree"
	rm -rf "$tree" "$tree.new"
	# Extraction runs nothing from the packages, so it needs neither root nor a chroot.
	mmdebstrap --quiet --mode=chrootless --variant=extract --include=systemd,linux-perf \
		trixie "$tree.new" ${mirror:+"$mirror"} >&2
	cat >"$tree.new/run-in-tree" <<-'END'
		#!/bin/sh
		tree=$(dirname "$0")
		lib=$tree/usr/lib/$(uname -m)-linux-gnu
		exec "$lib"/ld-linux*.so.? --library-path "$lib:$lib/systemd" "$tree/usr/bin/$@"
	END
	chmod +x "$tree.new/run-in-tree"
	mv "$tree.new" "$tree"
}

mkdir -p "$(dirname "$tree")"
exec 9>"$tree.lock"
flock 9
[ -x "$tree/run-in-tree" ] || fetch
echo "$tree"
