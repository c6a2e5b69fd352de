"""However many subscribers a set has, one turn of the loop serves only a few."""

import contextlib
import itertools
import re
import socket

import pytest

from harness import wait_for
from harness.streams import assert_contiguous, own_set, refused, system_calls, wait_ticks

pytestmark = pytest.mark.root

N_EVENTS = 12


def wide_set(task, interval):
    """With 60 threads, a sample takes some 70 kB."""
    events = "".join(f"event.{'f' * 60}{i} = page-faults\n" for i in range(N_EVENTS))
    return (f"[set s]\npid = {task.pid}\nby = thread\ninterval = {interval}\nhistory = 1min\n"
            f"{events}")


@pytest.fixture
def task(workload):
    task = workload()
    task.run("threads", 59)
    return task


def sends_by_turn(lines):
    """For each turn of the loop, the fds that were sent to."""
    turns = itertools.groupby(lines, lambda line: line.startswith(("epoll_wait", "epoll_pwait")))
    return [re.findall(r"^send(?:to|msg)\((\d+),", "".join(turn), re.M) for _, turn in turns]


def wait_subscribed(daemon, clients):
    wait_for(lambda: all(client.all_sent_is_read() for client in clients), "the calls to be read")
    daemon.call("Status")


def wait_for_data(clients):
    for client in clients:
        assert client.socket.recv(1, socket.MSG_PEEK)


def test_a_tick_goes_out_a_few_subscribers_at_a_time_and_reaches_all(daemon, task):
    d = daemon(wide_set(task, "1h"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(d.connect()) for _ in range(200)]
        streams = [client.stream("Subscribe", set="s", count=1 + i % 2)
                   for i, client in enumerate(clients)]
        wait_subscribed(d, clients)
        with system_calls(d) as lines:
            d.reload(wide_set(task, "200ms"))
            wait_for_data(clients)
            d.call("Status")
        first, *others = map(next, streams)
        assert all(reply == first for reply in others)
        assert all(len(list(stream)) == i % 2 for i, stream in enumerate(streams))
    turns = sends_by_turn(lines)
    assert len(set().union(*turns)) >= 200
    assert max(map(len, turns)) <= 30


def test_a_reload_ends_the_spans_of_many_intervals_a_few_at_a_time(daemon, task):
    d = daemon(wide_set(task, "100ms"))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(d.connect()) for _ in range(64)]
        streams = [client.stream("Subscribe", set="s", intervalUsec=10**9 + 10**6 * i)
                   for i, client in enumerate(clients)]
        wait_subscribed(d, clients)
        wait_ticks(d, "s", 2)
        with system_calls(d) as lines:
            d.reload(wide_set(task, "200ms"))
            wait_for_data(clients)
            d.call("Status")
        last = wait_ticks(d, "s", 1)
        d.reload(own_set())
        for stream in streams:
            replies = []
            with refused("SetRemoved", set="s"):
                replies.extend(stream)
            assert_contiguous(replies)
            assert replies[0]["sample"]["generation"] == 1
            assert replies[-1]["sample"]["seq"] >= last
    assert max(map(len, sends_by_turn(lines))) <= 20
