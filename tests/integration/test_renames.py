"""Processes that rename themselves faster than the BPF engine gives them accounts."""

import os

import pytest

from harness.installed import away, installed, set_of, unique_name
from harness.truth import assert_counted, counted, history

pytestmark = pytest.mark.tracepoints

# Several times what the table of tasks holds at first.
MANY = 100_000


def sets_of(**targets):
    return [set_of(title, target) for title, target in targets.items()]


@pytest.mark.parametrize("how", ["frozen", "killed"])
@pytest.mark.parametrize("names", [("a", "a"), ("a", "b")])
def test_a_rename_loop_leaves_other_sets_alone(service, workload, how, names):
    name = unique_name()
    member, stranger = workload(name=name), workload()
    d = installed(service, *sets_of(name=f"process = {name}", prefix=f"process = {name}*",
                                    pid=f"pid = {member.pid}"))
    fds = d.sets()["name"]["fds"]
    with away(d, how):
        stranger.run("renames", MANY, *names)
        stranger.getppid(100)
        member.run("brief-children", 2, "getppid", 3)
    for title in "name", "prefix", "pid":
        assert_counted(d, title, 6)
    assert d.sets()["name"]["fds"] == fds, "the maps have grown"


def test_a_match_in_the_midst_of_a_loop_counts_from_then_on(daemon, workload):
    first, second, task = unique_name(), unique_name(), workload()
    d = installed(daemon, *sets_of(first=f"process = {first}", second=f"process = {second}*",
                                   neither=f"process = {first}x"))
    with d.frozen():
        for names, calls in (("a", "b"), 1), (("a", first), 20), ((first, second + "1"), 300):
            task.run("renames", MANY, *names)
            task.getppid(calls)
        task.run("renames", MANY, "a", "b")
        task.run("brief-children", 1, "getppid", 4000)
    assert_counted(d, "first", 4320)
    assert_counted(d, "second", 4300)
    assert_counted(d, "neither", 0)


@pytest.mark.group("forks")
def test_a_tick_in_the_midst_of_a_rename_marks_nothing(daemon, workload):
    """Each tick interrupts the children's CPU, and some do so while the rename's program runs."""
    name, titles = unique_name(), [f"s{i}" for i in range(8)]
    ours, theirs = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    parent = workload(cpu=theirs)
    d = installed(daemon, *(set_of(title, f"process = {name}", interval="1ms",
                                   event="syscalls:sys_exit_prctl") for title in titles),
                  wrapper=["taskset", "-c", str(ours)])
    for _ in range(20):
        # The first name gives a child an account, and the second replaces that.
        parent.run("brief-children", 1000, "renames", 2, "other", name)
        d.tick(titles[0])
    assert_counted(d, titles[0], 20_000)


def test_a_glob_that_the_kernel_cannot_rule_out_is_marked(daemon, workload):
    name = unique_name()
    member, task = workload(name=f"{name}-x"), workload()
    d = installed(daemon, set_of("s", f"process = {name}*x"))
    task.run("renames", MANY, "a", "b")
    member.getppid(5)
    task.getppid(100)
    assert_counted(d, "s", 5)
    task.run("renames", MANY, f"{name}-a", f"{name}-b")
    history(d, "s")
    task.getppid(100)
    assert counted(history(d, "s"))["all"].incomplete
    assert d.total("s", "n") == 5


@pytest.mark.guest
@pytest.mark.parametrize("by", ["process", "thread"])
def test_a_row_has_the_last_name(daemon, workload, by):
    task = workload()
    d = installed(daemon, set_of("s", f"pid = {task.pid}", f"by = {by}"))
    for last in "b", "c":
        task.run("renames", 100, "a", last)
        task.getppid(4)
        assert [row["name"] for row in d.read("s")["rows"]] == [last]
    assert_counted(d, "s", {task.pid: 8})


def test_a_new_set_finds_a_process_by_the_name_that_a_loop_left(daemon, workload):
    name, task = unique_name(), workload()
    old = set_of("old", f"process = {unique_name()}")
    d = installed(daemon, old)
    task.run("renames", 100, "a", name)
    d.reload(old + set_of("new", f"process = {name}"))
    d.wait_counting("new", "n")
    task.getppid(7)
    assert_counted(d, "new", 7)
