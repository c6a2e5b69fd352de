"""Columns with a measure among others: on plain perf events they say why they are not counted."""

import pytest

from harness import GETPPID, NOBODY
from harness.measures import SEEK, Measured, measured, new_tag, now, set_with

pytestmark = pytest.mark.tracepoints

KEYED = "syscalls:sys_enter_write/sum=count,key=fd,hist/"


@pytest.mark.parametrize("lines, way_out", [
    ("engine = perf", "engine = perf; remove that line"),
    ("engine = perf\nslots = 1", "engine = perf; remove that line"),
    ("event.store = mem:{address:#x}:wu", "give the breakpoint a set of its own"),
])
def test_the_other_columns_count(daemon, workload, lines, way_out):
    task = workload()
    d = daemon(f"[set s]\npid = {task.pid}\nevent.bytes = {KEYED}\nevents = cpu-wait, faults\n" +
               lines.format(address=task.address()))
    before = d.wait_counting("s", "faults")
    task.faults(100)
    task.writes(3, 10)
    value = d.value("s", "faults")
    assert value["total"] == before + 100 and "estimated" not in value
    for event in "bytes", "cpu-wait":
        assert d.value("s", event) == {"reason": "unsupported"}
        assert way_out in d.events("s")[event]["reason"]
    assert d.sets()["s"]["state"] == "counting"


@pytest.mark.parametrize("target", ["", "by = cpu", "cgroup = {cgroup}\nby = cgroup"])
def test_a_set_with_nothing_else_has_its_rows(daemon, cgroup, target):
    d = daemon("[set s]\nengine = perf\ninterval = 20ms\nevents = cpu-wait\n" +
               target.format(cgroup=cgroup))
    rows = d.tick("s")["rows"]
    assert rows and all(row["values"] == {"cpu-wait": {"reason": "unsupported"}} for row in rows)


def test_on_bpf_it_takes_no_turns(daemon, workload):
    task, tag = workload(), new_tag()
    d = daemon(set_with("s", {"n": f"{SEEK}/sum=offset/ if fd == {tag}", "a": "faults", "b": "cs"},
                        f"pid = {task.pid}", "slots = 1"))
    d.wait_counting("s", "n")
    task.seeks(1000, tag, 3)
    assert measured(d, "s")["n"]["all"] == Measured(3000)


def test_without_privilege_it_is_denied(daemon):
    d = daemon("[set s]\nevents = cpu-wait, duration_time\n", uid=NOBODY)
    d.wait_counting("s", "duration_time")
    assert d.value("s", "cpu-wait") == {"reason": "denied"}
    assert "CAP_BPF" in d.events("s")["cpu-wait"]["reason"]


def test_reloads_between_the_engines_keep_the_parts(daemon, workload, cgroup):
    def config(engine, *lines):
        events = {"n": f"{SEEK}/sum=offset,key=whence,hist/ if fd == {tag}", "calls": GETPPID}
        # The other set makes the daemon keep CAP_BPF.
        return (set_with("s", events, f"cgroup = {cgroup}", f"engine = {engine}", *lines) +
                set_with("other", {"n": "cs"}, "engine = bpf"))

    task, tag = workload(cgroup=cgroup), new_tag()
    d = daemon(config("perf"))
    d.wait_counting("s", "calls")
    task.seeks(5, tag, 1)
    d.reload(config("bpf"))
    d.wait_counting("s", "n")
    for whence in 1, 2, 3:
        task.seeks(whence, tag, 8, whence=whence)
    assert now(d, "s", "n") == Measured(48, {"1": 8, "2": 16, "3": 24}, {8: 6})

    d.reload(config("perf"))
    task.seeks(5, tag, 1)
    assert d.value("s", "n")["reason"] == "unsupported"
    d.reload(config("bpf", "max-keys = 2"))
    d.wait_counting("s", "n")
    task.seeks(1, tag, 8, whence=4)
    assert now(d, "s", "n") == Measured(56, {"2": 16, "3": 24, "other": 16}, {8: 7}, marked=True)
