"""Processes that are born or renamed while the BPF engine's table of tasks is full."""

import contextlib
import resource

import pytest

from harness import wait_for
from harness.installed import away, installed, set_of, unique_name
from harness.truth import COUNTED, IGNORED, MARKED, counted, history, outcome, wait_mended

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.alone("fills other daemons' tables")]

# STRAY_LIMIT in abi.h.
STRAYS = 2048


@contextlib.contextmanager
def full_table(d, filler, how="frozen"):
    """After the block, it waits until every set has been marked and the loss is mended."""
    with away(d, how):
        filler.run("brief-children", 2000, "renames", 16, "a", "b")
        yield
    wait_mended(d)


def test_children_of_a_process_that_comes_to_match(daemon, workload):
    name, parent, filler = unique_name(), workload(), workload()
    d = installed(daemon, set_of("s", f"process = {name}"))
    earlier = parent.child()
    with full_table(d, filler):
        parent.rename(name)
        later = parent.child()
        later.rename("worker")
    assert outcome(d, "s", earlier) == IGNORED
    assert outcome(d, "s", later) == MARKED
    assert outcome(d, "s", parent) == COUNTED


@pytest.mark.parametrize("how", ["frozen", "killed"])
@pytest.mark.parametrize("born", ["before", "during"])
@pytest.mark.parametrize("end", ["exit", "rename"])
def test_a_match_that_is_over_before_there_is_room(service, workload, how, born, end):
    name, filler = unique_name(), workload()
    task = workload() if born == "before" else None
    d = installed(service, set_of("s", f"process = {name}"),
                  set_of("other", f"process = {unique_name()}"))
    with full_table(d, filler, how):
        task = task or workload()
        stranger = filler.child()
        task.rename(name)
        child = task.child()
        child.rename("worker")
        grandchild = child.orphan()
        if end == "exit":
            task.exit()
        else:
            task.rename("plain")
    for survivor in [child, grandchild] + [task] * (end == "rename"):
        assert outcome(d, "s", survivor) == MARKED
        assert outcome(d, "other", survivor) == IGNORED
    assert outcome(d, "s", stranger) == IGNORED


@pytest.mark.parametrize("how", ["frozen", "killed"])
def test_orphans_of_a_member_are_counted_wherever_they_go(service, workload, cgroup, how):
    name, filler = unique_name(), workload()
    member = workload(name=name, cgroup=cgroup.child("first"))
    d = installed(service, set_of("name", f"process = {name}"),
                  set_of("pid", f"pid = {member.pid}"))
    with full_table(d, filler, how):
        child = member.child()
        child.rename("worker")
        orphan = child.orphan()
        cgroup.child("second").add(orphan.pid)
        stranger = filler.orphan()
        child.exit()
        member.exit()
    for title in "name", "pid":
        assert outcome(d, title, orphan) == COUNTED
        assert outcome(d, title, stranger) == IGNORED


def test_a_member_that_exits_in_a_loss_has_its_last_row(daemon, workload):
    member, filler = workload(), workload()
    d = installed(daemon, set_of("s", f"pid = {member.pid}", "by = process"))
    with d.frozen():
        filler.run("brief-children", 2000, "renames", 16, "a", "b")
        child = member.child()
        member.getppid(7)
        member.exit()
    wait_for(lambda: [row["key"] for row in d.read("s")["rows"]] == [str(child.pid)],
             "the member's row to give way to its child's")
    assert counted(history(d, "s"))[str(member.pid)].total == 7


@pytest.mark.parametrize("alive", [False, True])
def test_more_children_than_can_be_traced(daemon, workload, cgroup, alive):
    member, filler = workload(cgroup=cgroup.child("first")), workload()
    d = installed(daemon, set_of("s", f"pid = {member.pid}"))
    with full_table(d, filler), contextlib.ExitStack() as crowd:
        if alive:
            limits = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
            crowd.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
            for _ in range(STRAYS):
                crowd.callback(member.child().close)
        else:
            member.run("brief-children", 2 * STRAYS, "getppid", 0)
        orphan = member.orphan()
        cgroup.child("second").add(orphan.pid)
    assert outcome(d, "s", orphan) == (MARKED if alive else COUNTED)
