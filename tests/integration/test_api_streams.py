"""Subscribe, Alerts and Pause."""

import collections
import contextlib
import itertools
import re
import socket
from pathlib import Path

import pytest

from harness import GETPPID, wait_for
from harness.interface import checked
from harness.streams import (assert_contiguous, exact_set, getppids, own_set, refused, span,
                             system_calls, until, wait_clients, wait_ticks)

# Some 4 kB a tick fill a socket and its queue in under 150 ticks.
WIDE = own_set(interval="1ms", events=100)
STALL_TICKS = 400


@pytest.mark.guest
@pytest.mark.tracepoints
@pytest.mark.parametrize("interval, ticks", [(None, 1), (0, 1), (100_000, 1), (200_001, 3)])
def test_deltas_add_up_to_the_workload(daemon, workload, interval, ticks):
    task = workload()
    # An interval that even the guest can keep, since a slowed set's spans have fewer ticks.
    d = checked(daemon(exact_set(task, "100ms")))
    stream = d.stream("Subscribe", set="exact", intervalUsec=interval)
    replies = [next(stream)]
    for _ in range(5):
        task.getppid(1001)
        replies.append(next(stream))
    replies += until(stream, lambda sample: getppids(sample)["total"] == 5005)
    assert sum(getppids(reply["sample"])["delta"] for reply in replies) == 5005
    assert {span(reply["sample"]) for reply in replies} == {ticks}
    assert_contiguous(replies)


def test_count_ends_the_stream_and_frees_the_connection(daemon):
    d = checked(daemon(own_set()))
    with d.connect() as client:
        for count in (1, 2, 5):
            assert len(list(client.stream("Subscribe", set="own", count=count))) == count


def test_subscribers_of_one_interval_get_the_same_samples(daemon):
    d = checked(daemon(own_set()))
    early = d.stream("Subscribe", set="own", intervalUsec=70_000)
    wait_ticks(d, "own", 3)
    late = list(d.samples("own", intervalUsec=61_000, count=2))
    seen = until(early, lambda sample: sample["seq"] >= late[-1]["seq"])
    assert [reply["sample"] for reply in seen[-2:]] == late


def test_a_stalled_subscriber_misses_whole_samples_and_is_told(daemon):
    d = checked(daemon(WIDE))
    stalled = d.stream("Subscribe", set="own", count=300)
    merging = d.stream("Subscribe", set="own", count=300, intervalUsec=2000)
    wait_ticks(d, "own", STALL_TICKS)
    assert_contiguous(d.stream("Subscribe", set="own", count=5))
    for replies in map(list, (stalled, merging)):
        assert len(replies) == 300
        assert any(reply.get("skipped") for reply in replies)
        assert_contiguous(replies)


@pytest.mark.tracepoints
def test_totals_are_right_after_a_stall(daemon, workload):
    task = workload()
    padding = "".join(f"event.faults{i} = page-faults\n" for i in range(100))
    d = checked(daemon(exact_set(task, "1ms", padding)))
    stalled = d.stream("Subscribe", set="exact")
    wait_ticks(d, "exact", STALL_TICKS)
    task.getppid(4321)
    wait_ticks(d, "exact", 2)
    reply = next(reply for reply in stalled if "skipped" in reply)
    assert getppids(reply["sample"]) == {"delta": 0, "total": 4321}


def test_a_stream_outlasts_a_half_close_but_not_a_close(daemon):
    d = checked(daemon(own_set() + own_set("silent", "1h")))
    with d.connect() as live, d.connect() as silent:
        replies = live.stream("Subscribe", set="own", count=5)
        silent.stream("Subscribe", set="silent")
        for client in (live, silent):
            client.socket.shutdown(socket.SHUT_WR)
        assert len(list(replies)) == 5 and live.receive() is None
        wait_clients(d, 1)
    wait_clients(d, 0)


def test_a_reload_ends_a_span_and_the_interval_is_rounded_again(daemon):
    d = checked(daemon(own_set()))
    stream = d.stream("Subscribe", set="own", intervalUsec=100_000)
    old = next(stream)
    d.reload(own_set(interval="25ms", events=2))
    replies = [old, *until(stream, lambda sample: sample["generation"] == 2), next(stream)]
    assert_contiguous(replies)
    assert [span(reply["sample"]) for reply in (old, *replies[-2:])] == [10, 4, 4]
    for sample in (reply["sample"] for reply in replies):
        assert len(sample["rows"][0]["values"]) == sample["generation"]


def test_a_removed_set_gives_what_it_has_and_ends_its_streams(daemon):
    d = checked(daemon(own_set() + own_set("kept")))
    plain, kept = d.samples("own"), d.samples("kept")
    merging = d.samples("own", intervalUsec=2**63 - 1)
    wait_ticks(d, "own", 3)
    d.reload(own_set("kept"))
    seen = []
    with refused("SetRemoved", set="own"):
        seen.extend(plain)
    assert next(merging)["seq"] == seen[-1]["seq"]
    with refused("SetRemoved", set="own"):
        next(merging)
    later = wait_ticks(d, "kept", 1)
    assert any(sample["seq"] > later for sample in kept)


def test_sigterm_ends_every_stream_after_a_whole_message(daemon):
    d = checked(daemon(WIDE))
    streams = [d.stream("Subscribe", set="own"), d.stream("Alerts"), d.stream("Pause"),
               d.stream("Subscribe", set="own", intervalUsec=10**12)]
    wait_ticks(d, "own", STALL_TICKS)
    d.stop()
    for stream in streams:
        assert next(stream) is not None
        with refused("ShuttingDown"):
            list(stream)
    assert not d.socket.exists()


def test_one_user_has_a_bounded_number_of_intervals(daemon):
    d = checked(daemon(own_set()))
    held = [d.samples("own", intervalUsec=10**9 + 10_000 * i) for i in range(64)]
    wait_ticks(d, "own", 2)
    with refused("LimitExceeded", limit="intervals", value=64):
        next(d.samples("own", intervalUsec=20_000))
    assert span(d.tick("own")) == 1
    held.pop()
    wait_clients(d, 63)
    assert span(next(d.samples("own", intervalUsec=20_000))) == 2


def sends_among(lines):
    """The fd, size and result of each."""
    return re.findall(r"^sendto\((\d+), \S+ (\d+),.* = (\S+)", "".join(lines), re.M)


@pytest.mark.root
def test_a_tick_costs_each_subscriber_one_send_and_nothing_else(daemon):
    d = daemon(own_set(interval="50ms"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(d.connect()) for _ in range(100)]
        for client in clients:
            client.stream("Subscribe", set="own")
        for client in clients:
            client.receive()
        with system_calls(d) as lines:
            for client in clients * 6:
                assert client.socket.recv(1 << 22)
    sends = sends_among(lines)
    per_fd = collections.Counter(fd for fd, _, _ in sends)
    assert len(per_fd) == 100
    assert all(size == sent for _, size, sent in sends)
    turns = sum(line.startswith(("epoll_wait", "epoll_pwait")) for line in lines)
    assert max(per_fd.values()) <= turns + 1
    for line in lines:
        name, first_argument = re.match(r"(\w+)\((\d*)", line).groups()
        assert name not in ("epoll_ctl", "poll", "ppoll"), line
        assert name == "sendto" or first_argument not in per_fd, line


@pytest.mark.root
def test_a_sample_larger_than_a_default_socket_goes_in_one_send(daemon, workload):
    task = workload()
    task.run("threads", 499)
    events = "".join(f"event.{'f' * 55}{i} = page-faults\n" for i in range(8))
    d = daemon(f"[set big]\npid = {task.pid}\nby = thread\ninterval = 200ms\n{events}")
    with system_calls(d) as lines:
        d.tick("big")
        # Once this is answered, strace has seen the send return.
        d.call("Status")
    _, size, sent = sends_among(lines)[0]
    assert int(size) > int(Path("/proc/sys/net/core/wmem_default").read_text()) and size == sent


@pytest.mark.tracepoints
def test_alerts_start_with_those_firing_and_go_on_with_changes(daemon, workload):
    task = workload()
    rules = f'alert.quiet = "{GETPPID}" < 1\nalert.busy = "{GETPPID}" > 0\n'
    d = checked(daemon(exact_set(task, extra=rules)))
    wait_ticks(d, "exact", 2)
    stream = d.stream("Alerts")

    def changes():
        return {(a["set"], a["name"], a["key"], a["firing"], a.get("value"))
                for a in next(stream)["alerts"]}

    assert changes() == {("exact", "quiet", "all", True, 0)}
    task.getppid(1)
    assert changes() == {("exact", "quiet", "all", False, 1), ("exact", "busy", "all", True, 1)}
    assert changes() == {("exact", "quiet", "all", True, 0), ("exact", "busy", "all", False, 0)}
    d.reload(own_set())
    assert changes() == {("exact", "quiet", "all", False, None)}
    assert next(d.stream("Alerts")) == {"alerts": []}


@pytest.mark.tracepoints
def test_a_stalled_alert_watcher_is_cut_off_not_left_wrong(daemon, workload):
    task = workload()
    rules = "".join(f'alert.a{i} = "{GETPPID}" > 0\n' for i in range(50))
    d = checked(daemon(exact_set(task, "1ms", rules)))
    stalled, reading = d.stream("Alerts"), d.stream("Alerts")
    assert next(stalled) == next(reading) == {"alerts": []}
    sent, seen = [], []
    for _ in range(100):
        task.getppid(1)
        sent += itertools.islice(reading, 2)
    with refused("LimitExceeded", limit="queuedBytes"):
        seen.extend(stalled)
    assert seen and seen == sent[:len(seen)]


@pytest.mark.pmu
@pytest.mark.guest
def test_pauses_overlap_and_last_until_their_connections_close(daemon):
    d = checked(daemon(own_set(extra="events = instructions:u")))

    def state():
        return d.events("own")["instructions:u"]["state"]

    with d.connect() as first:
        assert next(first.stream("Pause")) == {} and state() == "paused"
        first.socket.shutdown(socket.SHUT_WR)
        with d.connect() as second:
            next(second.stream("Pause"))
        wait_clients(d, 1)
        assert state() == "paused"
    wait_for(lambda: state() == "counting", "the pause to end")


def test_a_pause_holds_its_connection_and_leaves_software_events_counting(daemon):
    d = checked(daemon(own_set()))
    with d.connect() as client:
        client.send("Pause", more=True)
        client.socket.shutdown(socket.SHUT_WR)
        assert client.receive() == {"parameters": {}, "continues": True}
        assert "delta" in d.tick("own")["rows"][0]["values"]["faults0"]
        wait_clients(d, 1)
    wait_clients(d, 0)
