"""A daemon in a cgroup, pid or time namespace gives the real counts, or says that it has none."""

import os
import time

import pytest

from harness import machine
from harness.installed import installed, new_slice, prepare, set_of, unique_name, wait_open
from harness.truth import assert_counted, counted, faults, history

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.parametrize("engine", ["auto", "perf"])]


def assert_real_or_unmatched(d, name, truth):
    got, entry = counted(history(d, name)), d.sets()[name]
    if got["all"].reason == "unmatched":
        assert entry["state"] == "unmatched", entry
    else:
        assert not faults(got, {"all": truth}, entry["engine"]), (name, entry)


@pytest.mark.parametrize("mount", ["the host's", "its own"])
def test_a_cgroup_namespace(cgroup, daemon, workload, engine, mount):
    """The daemon runs inside `cgroup`, so that fixture comes first and ends last."""
    name, home, top = unique_name(), cgroup.child("home"), machine.cgroup2_mount()
    remount = f"umount {top} && mount -t cgroup2 none {top} && " if mount == "its own" else ""
    wrapper = ["sh", "-c", f'echo 0 >{home.path}/cgroup.procs && exec "$@"', "sh",
               "unshare", "--cgroup", "--mount", "sh", "-c", f'{remount}exec "$@"', "sh"]
    with new_slice() as root:
        unit = root.child(f"{name}.service")
        task = workload(cgroup=unit)
        inside = "inside" if mount == "its own" else f"{home}/inside"
        targets = {"unit": f"unit = {name}", "literal": f"cgroup = {unit}",
                   "glob": f"cgroup = {root}/*", "inside": f"cgroup = {inside}*"}
        d = installed(daemon, *(set_of(title, line, engine=engine)
                                for title, line in targets.items()), wrapper=wrapper)
        task.getppid(1000)
        task.run("in-cgroup", home.child("inside").path, "getppid", 30)
        for title in "unit", "literal", "glob":
            assert_real_or_unmatched(d, title, 1000)
        if mount == "its own":
            assert_counted(d, "inside", 30, engine)
        else:
            assert_real_or_unmatched(d, "inside", 30)


def test_a_pid_namespace(daemon, workload, cgroup, engine):
    name = unique_name()
    task = workload(cgroup=cgroup.child("a"), name=name)
    d = prepare(daemon, set_of("process", f"process = {name}", engine=engine),
                set_of("cgroup", f"cgroup = {cgroup}/*", engine=engine),
                wrapper=["unshare", "--mount-proc"])
    with machine.children_in_a_new_pid_namespace():
        d.start()
    wait_open(d)
    task.getppid(1000)
    assert_real_or_unmatched(d, "process", 1000)
    assert_counted(d, "cgroup", 1000, engine)


@pytest.mark.parametrize("connector", [False, True], ids=["unit", "connector"])
@pytest.mark.parametrize("clocks", ["ahead", "behind"])
def test_a_time_namespace(daemon, workload, engine, clocks, connector):
    """The kernel stamps its notifications with the host's clock."""
    name, offset = unique_name(), 100_000 if clocks == "ahead" else -int(time.monotonic() / 2)
    parent = workload(name=name)
    d = installed(daemon, set_of("sum", f"process = {name}", engine=engine),
                  set_of("rows", f"process = {name}", "by = process", engine=engine),
                  wrapper=machine.with_clocks_shifted(offset), connector=connector)
    assert os.readlink(f"/proc/{d.pid}/ns/time") != os.readlink("/proc/self/ns/time")
    d.wait_counting("sum", "n")
    children = [parent.child() for _ in range(3)]
    # Long enough for a scan of /proc to find the children, and take them for new matches.
    history(d, "sum", ticks=6)
    for child in children:
        child.getppid(1000)
    assert_counted(d, "sum", 3000, engine)
    assert_counted(d, "rows", {child.pid: 1000 for child in children}, engine)
