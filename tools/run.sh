#!/usr/bin/env bash
# A private daemon on the shipped config, and its counts, until Ctrl-C.
set -euo pipefail
source tools/common.sh

TARGETS="daemon/counterd cli/counterctl" build_release

directory=$(mktemp -d -t counterd-run.XXXXXX)
export COUNTERD_SOCKET=$directory/socket COUNTERD_PRESET_DIR=$PWD/conf/presets
counterctl=build/release/cli/counterctl
config=conf/counterd.conf
children=()

clean_up() {
	[ ${#children[@]} = 0 ] || kill "${children[@]}" 2>/dev/null || true
	wait
	rm -rf "$directory"
}
trap clean_up EXIT
trap 'exit 0' INT TERM HUP PIPE

# Without privilege the kernel allows at most one's own processes, in user space.
if ! "$counterctl" check "$config" >/dev/null 2>"$directory/why"; then
	config=$directory/counterd.conf
	cat >"$config" <<-END
		[set system]
		process     = *
		by          = process
		events      = task-clock:u, page-faults:u
		metric.cpus = "task-clock:u" / seconds
		history     = 5min
	END
	cat "$directory/why" >&2
	"$counterctl" check "$config" >/dev/null 2>&1 ||
		die "this user may count nothing here; run: sudo ./dev run"
	say "counting only your own processes, in user space; for the whole machine run: sudo ./dev run"
	[ ! -t 1 ] || sleep 3
fi

build/release/daemon/counterd --config "$config" --socket "$COUNTERD_SOCKET" 2>"$directory/log" &
children+=($!)
until "$counterctl" status >/dev/null 2>&1; do
	kill -0 "${children[0]}" 2>/dev/null || die "counterd did not start: $(cat "$directory/log")"
	sleep 0.05
done
cat "$directory/log" >&2
say "in another shell, try: $counterctl --socket $COUNTERD_SOCKET list"

if [ -t 0 ] && [ -t 1 ]; then
	"$counterctl" top system
else
	# In the background, so that a signal to this script alone is acted on at once.
	"$counterctl" watch system &
	children+=($!)
	wait $!
fi
