"""Which tasks belong to a process, pid or tid target, and from when."""

import itertools
import os
import subprocess

import pytest

from harness import TIMEOUT, workload_argv, workload_path
from harness.installed import installed, program_named, set_of, unique_name
from harness.truth import assert_counted

pytestmark = pytest.mark.tracepoints
engines = pytest.mark.parametrize("engine", ["auto", "perf"])


def sum_and_rows(daemon, target, engine):
    return installed(daemon, set_of("sum", target, engine=engine),
                     set_of("rows", target, "by = process", engine=engine))


def assert_members(d, truth, engine, optional=()):
    assert_counted(d, "sum", sum(truth.values()), engine)
    assert_counted(d, "rows", truth, engine, optional)


@engines
@pytest.mark.guest
def test_from_the_exec_or_rename_on(daemon, tmp_path, engine):
    """No sleep parts what counts from what does not."""
    name, truth = unique_name(), {}
    program = program_named(tmp_path, name)
    d = sum_and_rows(daemon, f"process = {name}", engine)
    for words in (["exec", program, "getppid", 11],
                  ["name", name.encode().hex(), ",", "getppid", 5, ",", "name", b"other".hex(), ",",
                   "getppid", 6]):
        process = subprocess.Popen(workload_argv("getppid", 700, ",", *words))
        assert process.wait(TIMEOUT) == 0
        truth[process.pid] = 11
    assert_members(d, truth, engine, optional=truth)


@engines
def test_a_rename_takes_in_threads_but_not_earlier_children(daemon, workload, engine):
    name, parent = unique_name(), workload()
    d = sum_and_rows(daemon, f"process = {name}", engine)
    thread, earlier = parent.thread(), parent.child()
    thread.rename(name)
    for task in parent, thread, earlier:
        task.getppid(5000)
    thread.rename("worker")
    parent.rename(name)
    later = thread.child()
    for task, calls in (parent, 1), (thread, 20), (later, 300), (earlier, 4000):
        task.getppid(calls)
    earlier.run("brief-children", 2, "getppid", 4000)
    assert_members(d, {parent.pid: 21, later.pid: 300}, engine, optional=[later.pid])


@pytest.mark.group("forks")
@engines
@pytest.mark.parametrize("key", ["process", "pid"])
def test_descendants_and_orphans(daemon, workload, engine, key):
    name = unique_name()
    parent = workload()
    earlier = parent.child()
    parent.rename(name)
    d = sum_and_rows(daemon, f"{key} = {name if key == 'process' else parent.pid}", engine)
    d.wait_counting("sum", "n")
    with d.frozen():
        child, orphan = parent.child(), parent.orphan()
        for task in child, orphan:
            task.run("exec", workload_path())
        parent.getppid(1)
        parent.exit()
        grandchild = orphan.child()
        for task, calls in (child, 20), (orphan, 300), (grandchild, 4000), (earlier, 50_000):
            task.getppid(calls)
    grandchild.getppid(1)
    truth = {parent.pid: 1, child.pid: 20, orphan.pid: 300, grandchild.pid: 4001}
    assert_members(d, truth, engine, optional=truth)


@engines
def test_a_tid_is_that_thread_alone(daemon, workload, engine):
    process = workload()
    thread = process.thread()
    d = installed(daemon, set_of("s", f"tid = {thread.tid}", engine=engine))
    thread.getppid(7)
    for task in process, thread.thread(), thread.child():
        task.getppid(100)
    assert_counted(d, "s", 7, engine)


@pytest.mark.smp
@pytest.mark.group("forks")
@pytest.mark.parametrize("joins_by", ["fork", "rename"])
def test_a_listing_that_meets_a_new_process_loses_nothing(daemon, workload, joins_by):
    """A new set has all tasks listed, while on another CPU a child is getting its first account."""
    ours, theirs = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    name, parent, bystander = unique_name(), workload(cpu=theirs), workload()
    lasting = set_of("s", f"pid = {parent.pid}" if joins_by == "fork" else f"process = {name}",
                     event="syscalls:sys_exit_prctl")
    d = installed(daemon, lasting, wrapper=["taskset", "-c", str(ours)])
    numbers = itertools.count()
    for _ in range(10):
        parent.send("brief-children", 1000, "renames", 1, name, name)
        while parent.busy():
            d.reload(lasting + set_of(f"new{next(numbers)}", f"pid = {bystander.pid}",
                                      event="syscalls:sys_exit_prctl"))
        parent.wait()
    assert_counted(d, "s", 10_000)
