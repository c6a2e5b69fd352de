#!/usr/bin/env bash
# A private daemon on the shipped config, and its counts, until Ctrl-C.
# COUNTERD_BUILD names a build to use as it is.
set -euo pipefail
source tools/common.sh

# The viewer goes first, or it would report that the daemon has gone.
clean_up() {
	local child

	trap '' INT TERM HUP
	for child in $viewer $daemon; do
		kill "$child" 2>/dev/null || true
		# Not wait: bash can miss a child's end that comes with a signal, and then waits for ever.
		while kill -0 "$child" 2>/dev/null; do sleep 0.01; done
	done
	rm -rf "$directory"
}

# Without services to show, top starts on these. They need BPF.
add_processes() {
	local more=$directory/counterd.conf

	cat "$config" - >"$more" <<-END

		[set processes]
		by     = process
		events = task-clock, cpu-wait, context-switches, page-faults, major-faults
		keep   = 1d
	END
	! "$counterctl" check "$more" >/dev/null 2>&1 || config=$more
}

# Without privilege the kernel allows at most one's own processes, in user space.
choose_config() {
	config=conf/counterd.conf
	"$counterctl" check "$config" >/dev/null 2>"$directory/why" && {
		[ "$verb" = watch ] || add_processes
		return
	}
	if [ "$(id -u)" = 0 ]; then
		cat "$directory/why" >&2
		die "the shipped config cannot run here; for the cause, run: $counterctl doctor"
	fi

	config=$directory/counterd.conf
	cat >"$config" <<-END
		[set system]
		process = *
		by      = $own_rows
		events  = task-clock:u, page-faults:u
		history = 5min
		keep    = 1d
	END
	"$counterctl" check "$config" >/dev/null 2>&1 ||
		die "this user may count nothing here; run: sudo ./dev run"
	say "counting only your own processes, in user space"
	say "for the whole machine, run: sudo ./dev run"
}

# In a session of its own, Ctrl-C does not reach it; it still ends if this script is killed.
start_daemon() {
	STATE_DIRECTORY=$directory/store setsid setpriv --pdeathsig TERM "$build/daemon/counterd" \
		--config "$config" --socket "$COUNTERD_SOCKET" 2>"$directory/log" &
	daemon=$!
	until "$counterctl" status >/dev/null 2>&1; do
		kill -0 "$daemon" 2>/dev/null || die "counterd did not start: $(cat "$directory/log")"
		sleep 0.05
	done
	# To other users it would only say again what they may not count.
	[ "$(id -u)" != 0 ] || cat "$directory/log" >&2
}

[ $# = 0 ] || die "run takes no arguments"
build=${COUNTERD_BUILD:-build/release}
if [ -z "${COUNTERD_BUILD:-}" ]; then
	say "building in $build"
	TARGETS="daemon/counterd cli/counterctl" build_release
fi

counterctl=$build/cli/counterctl daemon='' viewer='' failed=no
directory=$(mktemp -d -t counterd-run.XXXXXX)
trap clean_up EXIT
trap 'exit 0' INT TERM HUP PIPE
export COUNTERD_SOCKET=$directory/socket COUNTERD_PRESET_DIR=$PWD/conf/presets

# Other users' processes are rows too, marked as denied. top sorts them last; they would flood watch.
verb='watch' sets=(system) own_rows=total
[ ! -t 0 ] || [ ! -t 1 ] || verb=top sets=() own_rows=process

choose_config
start_daemon
say "in another shell, try:"
echo "  ${SUDO_USER:+sudo }$counterctl --socket $COUNTERD_SOCKET list" >&2

if [ $verb = top ]; then
	# The screen would cover these lines before they could be read.
	say "on the live screen, Enter goes from a row to its processes and threads; Esc comes back"
	say "it opens in 5 s, or on Enter; q or Ctrl-C ends it all"
	read -rs -t 5 || true
fi
# In the background, so that a signal to this script alone is acted on at once.
setpriv --pdeathsig TERM "$counterctl" "$verb" "${sets[@]}" <&0 &
viewer=$!
wait -n "$viewer" "$daemon" || failed=yes
kill -0 "$daemon" 2>/dev/null || die "counterd has ended: $(tail -n 5 "$directory/log")"
[ "$failed" = no ]
