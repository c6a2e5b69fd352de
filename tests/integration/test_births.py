"""Attaching to a process whose threads are in the middle of something, such as a fork."""

import contextlib
import itertools
import os
import signal
from pathlib import Path

import pytest

from harness import GETPPID, wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.guest]


@pytest.fixture
def attach(daemon):
    def start(w, by="total", **options):
        return daemon(f"[set s]\nevent.calls = {GETPPID}\ninterval = 20ms\n"
                      f"pid = {w.pid}\nby = {by}\n", **options)
    return start


def gain(d, task, calls):
    before = d.total("s", "calls") or 0
    task.getppid(calls)
    return (d.total("s", "calls") or 0) - before


def wait_doubts(d, count):
    """The daemon maps a ring for each thread in doubt, and no other."""
    maps = Path(f"/proc/{d.pid}/maps")
    wait_for(lambda: maps.read_text().count("[perf_event]") == count, f"{count} threads in doubt")


def assert_later_births_are_exact(d, w):
    child, thread = w.child(), w.thread()
    child.getppid(7)
    thread.getppid(30)
    # Long enough for the daemon to look again several times.
    for _ in itertools.islice(d.samples("s"), 25):
        pass
    value = d.value("s", "calls")
    assert (value["total"], value.get("estimated")) == (37, None)


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--net"]], ids=["notified", "scanning"])
def test_a_fork_that_spans_the_attach(attach, workload, wrapper):
    w = workload()
    with w.half_a_fork() as children:
        d = attach(w, wrapper=wrapper)
        assert gain(d, w, 5) == 5
        assert not d.value("s", "calls").get("estimated")
    wait_for(lambda: gain(d, children[0], 1) == 1, "the child to be counted")
    assert [gain(d, task, 100) for task in (w, *children)] == [100, 100]
    assert d.value("s", "calls")["estimated"]


def test_a_fork_that_spans_the_attach_gets_a_row(attach, workload):
    w = workload()
    with w.half_a_fork() as children:
        d = attach(w, by="process")
    child, = children
    wait_for(lambda: d.total("s", "calls", child.pid) == 0, "the child's row")
    child.getppid(100)
    w.getppid(5)
    assert [d.total("s", "calls", task.pid) for task in (w, child)] == [5, 100]
    assert not d.value("s", "calls", w.pid).get("estimated")


@pytest.mark.parametrize("family_ends", [False, True])
def test_a_fork_that_spans_the_attach_and_ends_unseen(attach, workload, family_ends):
    w = workload()
    with contextlib.ExitStack() as frozen:
        with w.half_a_fork() as children:
            d = attach(w)
            frozen.enter_context(d.frozen())
        children[0].getppid(50)
        children[0].exit()
        if family_ends:
            w.close()
    wait_for(lambda: d.value("s", "calls").get("estimated"), "the total to be marked")


@pytest.mark.parametrize("wakes", [False, True])
def test_a_stuck_thread_is_not_blamed_for_the_births_of_others(attach, workload, wakes):
    w = workload()
    obstacle = w.stuck_thread()
    w.wait_asleep()
    d = attach(w)
    if wakes:
        os.kill(obstacle, signal.SIGKILL)
    assert_later_births_are_exact(d, w)


def test_a_thread_that_never_sleeps_is_cleared(attach, workload):
    w = workload()
    w.thread().send("loop", 2**62)
    d = attach(w)
    wait_doubts(d, 0)
    assert_later_births_are_exact(d, w)


@pytest.mark.parametrize("end", ["exit", "reload", "stop"])
def test_a_doubt_ends_with_its_target(attach, workload, end):
    w = workload()
    w.stuck_thread()
    d = attach(w)
    wait_doubts(d, 1)
    if end == "stop":
        d.stop()
        return
    if end == "exit":
        w.close()
    else:
        d.reload("")
    wait_for(lambda: d.perf_fd_count() == 0, "the fds to be closed")


@pytest.mark.parametrize("by", ["total", "process"])
def test_a_process_that_ends_in_doubt_keeps_its_counts(daemon, workload, by):
    name = f"doubt{os.getpid()}"
    d = daemon(f"[set s]\nevent.calls = {GETPPID}\ninterval = 20ms\nprocess = {name}\nby = {by}\n")
    samples = d.samples("s")
    w = workload()
    w.stuck_thread()
    w.wait_asleep()
    w.rename(name)
    # By then the counters are running.
    wait_for(lambda: "[perf_event]" in Path(f"/proc/{d.pid}/maps").read_text(), "the doubt")
    w.getppid(9)
    w.close()
    if by == "total":
        d.wait_total("s", "calls", 9)
    else:
        row = next(row for sample in samples for row in sample["rows"] if row.get("gone"))
        assert row["values"]["calls"]["total"] == 9
