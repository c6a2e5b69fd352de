#!/usr/bin/env bash
# Prints the path of the daemon of a released commit, and builds it the first time.
# Exits with 3 if this tree has no git history to take the commit from.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/common.sh

commit=${1:?usage: tools/released.sh COMMIT}

# build_daemon FILE
build_daemon() {
	need_packages "${BUILD_PACKAGES[@]}"
	mkdir "$1.tree"
	git archive "$commit" | tar -x -C "$1.tree"
	meson setup "$1.tree/build" "$1.tree" -Dbpf=enabled -Dlibelf=enabled -Dtests=disabled \
		-Dman=disabled >&2
	ninja --quiet -C "$1.tree/build" daemon/counterd >&2
	mv "$1.tree/build/daemon/counterd" "$1"
	rm -rf "$1.tree"
}

if [ ! -e "$CACHE/counterd-$commit" ]; then
	[ -e .git ] || exit 3
	need_packages git
	if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
		git cat-file -e "$commit" 2>/dev/null || exit 3
	fi
fi
cached "counterd-$commit" build_daemon
echo "$CACHE/counterd-$commit"
