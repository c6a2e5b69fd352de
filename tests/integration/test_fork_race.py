"""Attaching to a process whose threads are in the middle of something, such as a fork."""

import contextlib
import itertools
import os
import signal
from pathlib import Path

import pytest

from harness import GETPPID_ON_PERF, online_cpus, row_of, wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.guest, pytest.mark.group("forks")]


@pytest.fixture
def attach(daemon):
    def start(w, by="total", **options):
        return daemon(f"[set s]\nevent.calls = {GETPPID_ON_PERF}\ninterval = 20ms\nengine = perf\n"
                      f"pid = {w.pid}\nby = {by}\n", **options)
    return start


def gain(d, task, calls):
    before = d.total("s", "calls") or 0
    task.getppid(calls)
    return (d.total("s", "calls") or 0) - before


def threads_in_doubt(d):
    """The daemon maps a ring for each of them, and one for each CPU."""
    return Path(f"/proc/{d.pid}/maps").read_text().count("[perf_event]") - len(online_cpus())


def wait_open_is_handed_over(d):
    """Waits until the loop holds the new counters: a process that ends sooner is only marked.

    A mapped ring is no proof, since the opener thread maps it before the handover. Afterwards that
    thread sleeps between its checks for a fork, and once they are over the set shows its fds.
    """
    opener, = (task for task in Path(f"/proc/{d.pid}/task").iterdir()
               if (task / "comm").read_text() == "opener\n")
    wait_for(lambda: "nanosleep" in (opener / "wchan").read_text() or d.sets()["s"]["fds"] > 0,
             "the doubt")


def wait_no_rings(d):
    wait_for(lambda: threads_in_doubt(d) == 0, "the rings to be unmapped")


def assert_every_interval_is_marked(d, key="all"):
    for sample in d.samples("s", count=5):
        assert row_of(sample, key)["values"]["calls"].get("incomplete")


def assert_later_births_are_exact(d, w, estimated):
    child, thread = w.child(), w.thread()
    child.getppid(7)
    thread.getppid(30)
    # Long enough for the daemon to look again several times.
    for _ in itertools.islice(d.samples("s"), 25):
        pass
    value = d.value("s", "calls")
    assert (value["total"], value.get("estimated")) == (37, estimated)


@pytest.mark.holds_fork
@pytest.mark.parametrize("wrapper", [[], ["unshare", "--net"]], ids=["notified", "scanning"])
def test_a_fork_that_spans_the_attach(attach, workload, wrapper):
    w = workload()
    with w.half_a_fork() as children:
        d = attach(w, wrapper=wrapper)
        assert gain(d, w, 5) == 5
        assert_every_interval_is_marked(d)
    assert gain(d, w, 100) == 100
    assert gain(d, children[0], 100) in (0, 100)
    assert_every_interval_is_marked(d)


@pytest.mark.holds_fork
def test_a_fork_that_spans_the_attach_gets_a_row(attach, workload):
    w = workload()
    with w.half_a_fork() as children:
        d = attach(w, by="process")
    child, = children
    wait_for(lambda: d.total("s", "calls", child.pid) == 0, "the child's row")
    child.getppid(100)
    w.getppid(5)
    assert [d.total("s", "calls", task.pid) for task in (w, child)] == [5, 100]
    # What was under way could have been the birth of a thread.
    assert_every_interval_is_marked(d, w.pid)


@pytest.mark.holds_fork
@pytest.mark.parametrize("parent_ends", [False, True])
def test_a_fork_that_spans_the_attach_and_ends_unseen(attach, workload, parent_ends):
    w = workload()
    with contextlib.ExitStack() as frozen:
        with w.half_a_fork() as children:
            d = attach(w)
            frozen.enter_context(d.frozen())
        children[0].getppid(50)
        children[0].exit()
        if parent_ends:
            w.close()
    wait_for(lambda: d.value("s", "calls").get("estimated"), "the total to be marked")


@pytest.mark.parametrize("wakes", [False, True])
def test_a_stuck_thread_marks_the_total_and_loses_nothing(attach, workload, wakes):
    w = workload()
    obstacle = w.stuck_thread()
    w.wait_asleep()
    d = attach(w)
    if wakes:
        os.kill(obstacle, signal.SIGKILL)
    assert_later_births_are_exact(d, w, estimated=True)


def test_a_thread_that_never_sleeps_is_cleared(attach, workload):
    w = workload()
    w.thread().send("loop", 2**62)
    d = attach(w)
    wait_no_rings(d)
    assert_later_births_are_exact(d, w, estimated=None)


@pytest.mark.parametrize("end", ["exit", "reload", "stop"])
def test_an_undecided_race_leaves_no_fd_behind(attach, workload, end):
    w = workload()
    w.stuck_thread()
    d = attach(w)
    wait_no_rings(d)
    assert_every_interval_is_marked(d)
    if end == "stop":
        d.stop()
        return
    if end == "exit":
        w.close()
    else:
        d.reload("")
    rings = len(online_cpus()) if end == "exit" else 0
    wait_for(lambda: d.perf_fd_count() == rings, "the fds to be closed")


@pytest.mark.parametrize("by", ["total", "process"])
def test_a_process_that_ends_in_doubt_keeps_its_counts(daemon, workload, by):
    name = f"doubt{os.getpid()}"
    d = daemon(f"[set s]\nevent.calls = {GETPPID_ON_PERF}\ninterval = 20ms\nengine = perf\n"
               f"process = {name}\nby = {by}\n")
    samples = d.samples("s")
    w = workload()
    w.stuck_thread()
    w.wait_asleep()
    w.rename(name)
    wait_open_is_handed_over(d)
    w.getppid(9)
    w.close()
    if by == "total":
        d.wait_total("s", "calls", 9)
    else:
        row = next(row for sample in samples for row in sample["rows"] if row.get("gone"))
        assert row["values"]["calls"]["total"] == 9
