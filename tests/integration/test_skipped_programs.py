"""Forks and renames whose BPF program the kernel has skipped.

Only a kernel that preempts programs does that, and not on demand. So the tests write to the
daemon's control map: they have the programs return early, and then move the count of skipped runs.
"""

import contextlib
import ctypes
import mmap
from pathlib import Path

import pytest

from harness.installed import installed, set_of, unique_name
from harness.kernel_objects import open_fds
from harness.truth import COUNTED, IGNORED, MARKED, history, outcome, wait_mended

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

# Of struct bpf_control, as test_bpf_abi.c has them.
SIZE, TASK_DETAIL, N_SKIPPED = 39616, 33, 2688


def control_of(d):
    for fd in open_fds(d.pid):
        if f"value_size:\t{SIZE}\n" in Path(f"/proc/self/fdinfo/{fd}").read_text():
            return mmap.mmap(fd, SIZE)
    pytest.fail("the daemon has no map of the size of struct bpf_control")


@contextlib.contextmanager
def late(d):
    """Freezes the daemon. Yields a context manager, in which forks and renames are skipped."""
    @contextlib.contextmanager
    def skipping():
        detail, control[TASK_DETAIL] = control[TASK_DETAIL], 0
        yield
        control[TASK_DETAIL] = detail
        ctypes.c_uint64.from_buffer(control, N_SKIPPED).value -= 1

    # A loss is taken to reach back 0.1 s before the last tick. What is here already is older.
    history(d, next(iter(d.sets())), ticks=5)
    with d.frozen(), control_of(d) as control:
        yield skipping
    wait_mended(d)


@pytest.mark.group("forks")
@pytest.mark.guest
def test_children_whose_forks_were_skipped(daemon, workload, cgroup):
    name, outsider = unique_name(), workload()
    member = workload(name=name, cgroup=cgroup.child("first"))
    d = installed(daemon, set_of("name", f"process = {name}"), set_of("pid", f"pid = {member.pid}"))
    # It has no account, like the children below.
    stranger = outsider.child()
    with late(d) as skipping:
        with skipping():
            child, sibling, orphan = member.child(), member.sibling(), member.orphan()
            for task in child, sibling, orphan:
                task.rename("worker")
        cgroup.child("second").add(orphan.pid)
    for title in "name", "pid":
        assert outcome(d, title, child) == COUNTED
        assert outcome(d, title, sibling) == MARKED
        assert outcome(d, title, orphan) == MARKED
        assert outcome(d, title, stranger) == IGNORED
        assert outcome(d, title, outsider) == IGNORED


@pytest.mark.parametrize("has_account", [True, False])
@pytest.mark.parametrize("then", ["stays", "goes on", "goes back"])
def test_a_match_that_was_skipped(daemon, workload, has_account, then):
    name, task, other = unique_name(), workload(name="plain"), workload()
    d = installed(daemon, set_of("s", f"process = {name}"))
    task = task if has_account else task.child()
    with late(d) as skipping:
        other.run("brief-children", 1, "getppid", 0)
        with skipping():
            task.rename(name)
        if then != "stays":
            task.rename("plain" if then == "goes back" else "next")
    assert outcome(d, "s", task) == (COUNTED if then == "stays" else MARKED)
    assert outcome(d, "s", other) == IGNORED
    assert outcome(d, "s", workload()) == IGNORED
