"""until=: the time from one tracepoint to another."""

import itertools
import signal
import time

import pytest

from harness import GETPPID, row_of
from harness.installed import installed, unique_name
from harness.kernel_objects import map_bytes
from harness.measures import (ALLOCATE, SEEK, Measured, active, bound_of, measured, new_tag, now,
                              set_with)
from harness.truth import history, values

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.group("pairs")]

SLEEP = "syscalls:sys_enter_clock_nanosleep/until=syscalls:sys_exit_clock_nanosleep,hist/"
MSEC = 1_000_000


def matched(tag, terms="match=fd+offset,hist"):
    return f"{SEEK}/until={ALLOCATE},{terms}/ if fd == {tag}"


def timed(action, *arguments):
    """Runs it, and returns the times before and after."""
    before = time.monotonic_ns()
    action(*arguments)
    return before, time.monotonic_ns()


def between(begin, end):
    """The least and the most time from something in one timed() to something in another."""
    return end[0] - begin[1], end[1] - begin[0]


def assert_durations(got, limits):
    """`limits` has the least and the most that each occurrence can have taken."""
    least, most = map(sorted, zip(*limits))
    assert not got.marked and got.count == len(limits), got
    assert sum(least) <= got.total <= sum(most), (got, least, most)
    for bound, low, high in zip(sorted(got.buckets.elements()), least, most):
        assert bound_of(low) <= bound <= bound_of(high), (got, least, most)


@pytest.mark.guest
def test_a_hundred_short_sleeps_and_a_long_one(daemon, workload, cgroup):
    task, events = workload(cgroup=cgroup), {"n": SLEEP}
    d = installed(daemon, set_with("cgroup", events, f"cgroup = {cgroup}"),
                  set_with("threads", events, f"pid = {task.pid}", "by = thread"),
                  set_with("whole", events, f"pid = {task.pid}", "metric.median = p50(n)",
                           "metric.longest = max(n)", "metric.average = mean(n)", interval="1h"))
    limits = [(usec * 1000, task.run("sleep", usec)) for usec in 100 * [10_000] + [200_000]]
    got = measured(d, "cgroup")["n"]["all"]
    assert_durations(got, limits)
    assert_durations(measured(d, "threads")["n"][str(task.tid)], limits)
    lengths = sorted(most for _, most in limits)
    metrics = {name: value * 1e9 for name, value in row_of(d.read("whole"))["metrics"].items()}
    assert bound_of(10 * MSEC) <= round(metrics["median"]) <= bound_of(lengths[50])
    assert bound_of(200 * MSEC) <= round(metrics["longest"]) <= bound_of(lengths[-1])
    assert metrics["average"] == pytest.approx(now(d, "whole", "n").total / 101)
    assert {"unit": "s", "scale": 1e-9, "histogram": True}.items() <= d.events("whole")["n"].items()


def test_threads_have_pairs_of_their_own(daemon, workload):
    task = workload()
    d = installed(daemon, set_with("s", {"n": SLEEP}, f"pid = {task.pid}", "by = thread"))
    threads = {task.thread(): usec for usec in (150_000, 5_000, 40_000)}
    for thread, usec in threads.items():
        thread.send("sleep", usec)
    limits = {thread.tid: (usec * 1000, thread.wait()) for thread, usec in threads.items()}
    rows = measured(d, "s")["n"]
    for tid, limit in limits.items():
        assert_durations(rows[str(tid)], [limit])


@pytest.mark.parametrize("ender", ["thread", pytest.param("process", marks=pytest.mark.guest)])
def test_a_match_goes_to_the_task_that_began_it(daemon, workload, cgroup, ender):
    tag, home = new_tag(), cgroup.child("home")
    task = workload(cgroup=home)
    other = task.thread() if ender == "thread" else workload(cgroup=cgroup.child("away"))
    events = {"n": matched(tag, "match=fd+offset,key=whence,hist")}
    d = installed(daemon, set_with("threads", events, "by = thread"),
                  set_with("cgroups", events, f"cgroup = {cgroup}/*", "by = cgroup"),
                  set_with("tid", events, f"tid = {task.tid}"))
    begins, limits = {}, {}
    for i in 1, 2, 3:
        begins[i] = timed(task.seeks, 1, tag, i << 32, 0, i)
        task.run("sleep", 20_000)
    # Each has only one of the two fields right.
    other.run("allocates", 1, tag + 1, 1 << 32, 0)
    other.run("allocates", 1, tag, 0, 0)
    assert now(d, "tid", "n") == Measured()
    for i in 3, 1, 2:
        limits[i] = between(begins[i], timed(other.run, "allocates", 1, tag, i << 32, 0))
    # A begin is ended once.
    other.run("allocates", 1, tag, 1 << 32, 0)
    for name, key in ("threads", task.tid), ("cgroups", home), ("tid", "all"):
        rows = active(measured(d, name)["n"])
        assert list(rows) == [str(key)]
        assert_durations(rows[str(key)], limits.values())
        assert all(low <= rows[str(key)].parts[str(i)] <= high for i, (low, high) in limits.items())


@pytest.mark.guest
def test_a_match_on_a_string(daemon, workload):
    """From a signal to the exit of the process that it was sent to."""
    name = unique_name()
    task, first, second = workload(), workload(name=f"{name}-1"), workload(name=f"{name}-2")
    # Other processes share names, so their begins would displace each other.
    event = "signal:signal_generate/until=sched:sched_process_exit,match=comm,hist/"
    d = installed(daemon, set_with("s", {"n": f'{event} if comm ~ "{name}*"'}, f"pid = {task.pid}"))
    begin = timed(task.run, "signals", 1, second.pid, int(signal.SIGURG))
    first.exit()
    task.run("sleep", 30_000)
    end = timed(second.exit)
    assert_durations(measured(d, "s")["n"]["all"], [between(begin, end)])


def test_a_pair_that_outlives_the_task_that_began_it(daemon, workload, cgroup):
    task, ender, tag = workload(cgroup=cgroup), workload(), new_tag()
    d = installed(daemon, set_with("cgroup", {"n": matched(tag)}, f"cgroup = {cgroup}"),
                  set_with("pid", {"n": matched(tag)}, f"pid = {task.pid}"),
                  set_with("rows", {"n": matched(tag)}, f"pid = {task.pid}", "by = process"))
    begin = timed(task.run, "brief-children", 1, "seeks", 1, tag, 5, 0, 0)
    list(d.samples("rows", count=5))
    # These may be given the account that the child had.
    heirs = [task.child() for _ in range(5)]
    limit = between(begin, timed(ender.run, "allocates", 1, tag, 5, 0))
    assert_durations(measured(d, "cgroup")["n"]["all"], [limit])
    assert not any(now(d, "rows", "n", heir.pid).total for heir in heirs)
    assert_durations(measured(d, "pid")["n"]["all"], [limit])


@pytest.mark.parametrize("change", ["rename", "move", "thread exit", "cgroup removal"])
def test_a_pair_goes_to_a_row_that_lasts(daemon, workload, cgroup, change):
    """Whatever has become of the name, the thread or the cgroup below that it began with."""
    task, tag = workload(cgroup=cgroup.child("first")), new_tag()
    events = {"n": matched(tag)}
    d = installed(daemon, set_with("process", events, f"pid = {task.pid}", "by = process"),
                  set_with("threads", events, f"pid = {task.pid}", "by = thread"),
                  set_with("cgroup", events, f"cgroup = {cgroup}", "by = cgroup"))
    thread = task.thread()
    begin = timed(thread.seeks, 1, tag, 0)
    if change == "rename":
        task.rename("another")
    elif change == "thread exit":
        thread.exit()
    else:
        cgroup.child("second").add(task.pid)
    if change == "cgroup removal":
        cgroup.child("first").remove()
    list(d.samples("process", count=5))
    limit = between(begin, timed(task.run, "allocates", 1, tag, 0, 0))
    for name, key in ("process", task.pid), ("cgroup", cgroup):
        assert_durations(measured(d, name)["n"][str(key)], [limit])


def test_a_filter_chooses_the_calls(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with(
        "s", {"n": f"{SEEK}/until=syscalls:sys_exit_lseek,hist/ if whence == 1"},
        f"pid = {task.pid}"))
    start, end = timed(task.seeks, 10, tag, 0, 0, 1)
    task.seeks(50, tag, 0, whence=3)
    assert_durations(measured(d, "s")["n"]["all"], 10 * [(1, end - start)])


def test_what_a_filter_refuses_is_no_begin(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": f"{SEEK}/until={GETPPID},hist/ if whence == 2"},
                                   f"pid = {task.pid}"))
    begin = timed(task.seeks, 1, tag, 0, 0, 2)
    task.run("sleep", 30_000)
    task.seeks(50, tag, 0, whence=3)
    limit = between(begin, timed(task.getppid, 5))
    assert_durations(measured(d, "s")["n"]["all"], [limit])


@pytest.mark.group("forks")
@pytest.mark.parametrize("n", [pytest.param(50, marks=pytest.mark.guest), 2000])
def test_calls_that_never_return(daemon, workload, cgroup, n):
    """exit_group() is a begin with no end, and fork() in a child an end with no begin."""
    task = workload(cgroup=cgroup)
    task.wait_asleep()
    d = installed(daemon, set_with("s", {
        "time": "raw_syscalls:sys_enter/until=raw_syscalls:sys_exit,key=id,hist/",
        "calls": "raw_syscalls:sys_enter/key=id/"}, f"cgroup = {cgroup}"))
    sizes = []
    for _ in range(2):
        task.run("brief-children", n, "getppid", 1)
        task.wait_asleep()
        got = {event: rows["all"] for event, rows in measured(d, "s").items()}
        sizes.append(map_bytes(d.pid))
    assert sizes[1] <= sizes[0]
    assert got["calls"].parts["exit_group"] == 2 * n
    assert got["time"].parts.keys() == got["calls"].parts.keys() - {"exit_group"}
    # The workload is still in its last readv().
    assert (got["time"].count, got["time"].marked) == (got["calls"].total - 2 * n - 1, False)


def test_begins_with_no_end_leak_nothing_and_spoil_no_later_pair(daemon, workload):
    task, tag, offsets = workload(), new_tag(), itertools.count(0, 1 << 20)
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    sizes, limits = [], []
    for _ in range(3):
        task.seeks(50_000, tag, next(offsets), step=1)
        first = next(offsets)
        begin = timed(task.seeks, 100, tag, first, 1)
        limits += 100 * [between(begin, timed(task.run, "allocates", 100, tag, first, 1))]
        assert_durations(measured(d, "s")["n"]["all"], limits)
        sizes.append((map_bytes(d.pid), d.fd_count()))
    assert sizes[2] == sizes[0]


def test_thousands_of_pairs_at_once(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    begin = timed(task.seeks, 2000, tag, 0, 8)
    end = timed(task.run, "allocates", 2000, tag, 0, 8)
    assert_durations(measured(d, "s")["n"]["all"], 2000 * [between(begin, end)])


def test_an_end_whose_begin_found_no_room_is_marked(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    task.seeks(100_000, tag, 0, step=1)
    task.run("allocates", 100_000, tag, 0, 1)
    got = measured(d, "s")["n"]["all"]
    assert got.marked and 0 < got.count < 100_000
    assert "incomplete" not in row_of(d.tick("s"))["values"]["n"]


@pytest.mark.guest
def test_an_end_whose_begin_was_displaced_by_its_like_is_marked(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    task.seeks(2, tag, 5)
    task.run("allocates", 2, tag, 5, 0)
    got = measured(d, "s")["n"]["all"]
    assert (got.count, got.marked) == (1, True)


def test_a_stranger_whose_pair_outlives_it_marks_nothing(daemon, workload):
    task, stranger, tag = workload(), workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    newcomer = workload()
    for beginner, offset in (stranger, 1), (newcomer, 2):
        beginner.seeks(1, tag, offset)
        beginner.exit()
    task.run("allocates", 2, tag, 1, 1)
    assert measured(d, "s")["n"]["all"] == Measured()


def test_an_end_that_never_had_a_begin_marks_nothing(daemon, workload):
    """Not even after begins that never end have filled the table, as in time they will.

    A Bloom filter with a random seed remembers those, and here errs on one end in 20,000. So one
    of the five rounds is marked in a thousand runs, and two are in some millions.
    """
    task, stranger, tag = workload(), workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": matched(tag)}, f"pid = {task.pid}"))
    task.seeks(50_000, tag, 0, step=1)
    assert measured(d, "s")["n"]["all"] == Measured()
    for first in range(0, 20, 4):
        stranger.run("allocates", 4, tag + 1, first, 1)
        d.tick("s")
    got = measured(d, "s")["n"]["all"]
    assert (got.total, got.count) == (0, 0)
    assert sum("incomplete" in value for _, value in values(history(d, "s", ticks=0))) <= 1
