"""What a set's rows leave over of the machine."""

import os
import re
import time

import pytest

from harness import Cgroup, online_cpus, row_of, wait_for
from harness.machine import cgroup2_mount

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.alone("a move anywhere on the machine can mark it")]

# No other process seeks on this fd.
FD = 700000 + os.getpid() % 100000
SEEKS = f"event.seeks = syscalls:sys_enter_lseek if fd == {FD}"
OFFSETS = f"event.offsets = syscalls:sys_enter_lseek/sum=offset,key=whence,hist/ if fd == {FD}"


def config(cgroups, more="remainder = yes"):
    return f"""
        [set s]
        cgroup = {cgroups}
        by = cgroup
        interval = 50ms
        history = 5min
        {SEEKS}
        {OFFSETS}
        metric.mean = offsets / seeks
        {more}
    """


def seek(task, cgroup, count):
    cgroup.add(task.pid)
    task.seeks(count, FD, 10)


def remainder_of(sample, event, field="total"):
    """It must be exact, and agree with its parts."""
    values = sample["remainder"]["values"]
    assert not any("estimated" in value or "reason" in value for value in values.values())
    offsets = values["offsets"]
    assert sum(part["delta"] for part in offsets.get("parts", {}).values()) == offsets["delta"]
    return values[event][field]


def left_over(sample):
    """The remainder's seeks, which agree with its sum unless a row was let in while it sought."""
    assert remainder_of(sample, "offsets") == 10 * remainder_of(sample, "seeks")
    return remainder_of(sample, "seeks")


def whole(sample, event, field="total"):
    return sum(row["values"][event][field] for row in [*sample["rows"], sample["remainder"]])


def history(d, **parameters):
    d.tick("s")
    return [reply["sample"] for reply in d.stream("History", set="s", **parameters)]


@pytest.mark.guest
def test_rows_and_remainder_add_up_to_the_machine(daemon, workload, cgroup):
    d = daemon(config(f"{cgroup}/row-*", "remainder = yes\nmax-rows = 2") + f"""
        [set machine]
        engine = perf
        {SEEKS}
    """)
    task = workload()
    seek(task, Cgroup(cgroup2_mount()), 1)
    unmatched = d.read("s")
    assert (unmatched["rows"], left_over(unmatched)) == ([], 1)
    first, second, omitted = (cgroup.child(f"row-{name}") for name in "abc")
    seek(task, first, 20)
    seek(task, second.child("below"), 300)
    seek(task, omitted, 4000)
    with d.frozen():
        for name, count in ("brief", 500), ("row-omitted-and-brief", 60):
            brief = cgroup.child(name)
            seek(task, brief, count)
            cgroup.add(task.pid)
            brief.remove()
    sample = d.read("s")
    assert [row["values"]["seeks"]["total"] for row in sample["rows"]] == [20, 300]
    assert left_over(sample) == 4561
    assert whole(sample, "seeks") == d.total("machine", "seeks") == 4881

    # A row that is let in takes its counts from the remainder, from one interval to the next.
    omitted.add(task.pid)
    first.remove()
    batches = 0
    while not row_of(d.read("s"), str(omitted)) or batches < 20:
        task.seeks(7, FD, 10)
        batches += 1
    machine = d.total("machine", "seeks")
    assert machine == 4881 + 7 * batches
    ticks, merged = history(d), history(d, stepUsec=10**9)
    # A tick reads one event after the other, so only each by itself must add up.
    left = {event: remainder_of(d.read("s"), event) for event in ("seeks", "offsets")}
    assert len(merged) == 1
    assert merged[0]["remainder"]["metrics"] == {
        "mean": pytest.approx(left["offsets"] / left["seeks"])}
    assert merged[0]["remainder"]["key"] not in [row["key"] for row in merged[0]["rows"]]
    for samples in ticks, merged:
        for event, total in left.items():
            assert sum(remainder_of(sample, event, "delta") for sample in samples) == total
        assert sum(whole(sample, "seeks", "delta") for sample in samples) == machine
        assert sum(whole(sample, "offsets", "delta") for sample in samples) == 10 * machine


def test_with_nested_rows_it_is_what_no_row_covers(daemon, workload, cgroup):
    outer, inner = cgroup.child("a"), cgroup.child("a/b")
    d = daemon(config(f"{cgroup}/**") + config("/").replace("[set s]", "[set root]"))
    task = workload()
    for place, count in (cgroup, 1), (outer, 20), (inner, 300):
        seek(task, place, count)
    assert [d.total("s", "seeks", str(row)) for row in (outer, inner)] == [320, 300]
    assert left_over(d.read("s")) == 1
    assert (d.total("root", "seeks", "."), left_over(d.read("root"))) == (321, 0)


def test_tables_end_in_it_and_csv_keeps_its_rows(daemon, workload, cgroup):
    row = cgroup.child("row")
    d = daemon(config(row))
    seek(workload(), cgroup, 123)
    assert re.search(r"^\(remainder\) +seeks +123 +\S+/s", d.ctl("read", "s").stdout, re.M)
    assert d.ctl("watch", "s", "-n", 1).stdout.count(" (remainder) ") == 1
    csv = d.ctl("watch", "s", "-n", 1, "--csv").stdout
    assert str(row) in csv and "remainder" not in csv


def test_it_outlasts_reloads_and_a_kill(service, workload, cgroup):
    row, task = cgroup.child("row"), workload()
    d = service(config(row, ""))
    seek(task, cgroup, 5000)
    assert "remainder" not in d.tick("s")

    d.reload(config(row))
    wait_for(lambda: "delta" in d.read("s")["remainder"]["values"]["seeks"], "it to begin")
    seek(task, cgroup, 1)
    d.reload(config(row, "remainder = yes\nevents = page-faults"))
    seek(task, cgroup, 20)
    d.tick("s")
    d.kill()
    seek(task, cgroup.child("born-meanwhile"), 300)
    seek(task, row, 4000)
    d.start()
    assert (left_over(d.tick("s")), d.total("s", "seeks", str(row))) == (321, 4000)
    assert sum(sample["remainder"]["values"]["seeks"].get("delta", 0)
               for sample in history(d) if "remainder" in sample) == 321

    d.reload(config(row, "remainder = no"))
    seek(task, cgroup, 1)
    assert "remainder" not in d.tick("s") and d.total("s", "seeks", str(row)) == 4000


def test_a_set_that_does_not_ask_tells_only_what_others_cover(daemon, workload, cgroup):
    row, task = cgroup.child("row"), workload()
    others = f"""
        [set machine]
        {SEEKS}
        [set uncovered]
        cgroup = {row}
        by = cgroup
        {OFFSETS}
        [set every]
        by = cgroup
        events = page-faults, cgroup-cpu-stall
    """
    d = daemon(config(row, "") + others)
    assert "remainder" not in d.read("s")
    assert ["delta" in value for value in d.tick("every")["remainder"]["values"].values()] == [
        True, False]
    d.reload(config(row, "") + others + "remainder = yes")
    wait_for(lambda: "delta" in d.read("s")["remainder"]["values"]["seeks"], "it to begin")
    seek(task, cgroup, 3)
    values = d.read("s")["remainder"]["values"]
    assert (values["seeks"]["total"], values["offsets"]) == (3, {"reason": "denied"})
    for verb in ["read", "s"], ["watch", "s", "-n", 1]:
        text = d.ctl(*verb).stdout
        assert re.search(r"\(remainder\) .* excluded", text) and "denied" not in text
    assert "remainder" not in d.read("uncovered")


def idle_nsec():
    with open("/proc/stat") as file:
        return sum(map(int, file.readline().split()[4:6])) * 10**9 // os.sysconf("SC_CLK_TCK")


@pytest.mark.quiet("compares counts of the whole machine")
@pytest.mark.guest
def test_idle_time_is_left_out_and_its_switches_are_not(daemon, workload, cgroup):
    events = "events = task-clock, context-switches"
    d = daemon(config(cgroup, f"remainder = yes\n{events}") + f"""
        [set machine]
        engine = perf
        {events}, sched:sched_switch
        [set root]
        cgroup = /
        {events}
    """)
    task = workload()

    def read():
        sample = d.read("s")
        return {event: whole(sample, event) for event in ("task-clock", "context-switches")}

    def oracle():
        return {"wall": d.total("machine", "task-clock"), "idle": idle_nsec(),
                "root": d.total("root", "task-clock"), "own": task.schedstat()[0],
                "switches": d.total("machine", "context-switches"),
                "reported": d.total("machine", "sched:sched_switch")}

    before, start, after_start = oracle(), read(), oracle()
    for _ in range(100):
        task.getppid(5000)
        time.sleep(0.005)
    before_end, end, after = oracle(), read(), oracle()
    inner = {name: before_end[name] - after_start[name] for name in before}
    outer = {name: after[name] - before[name] for name in before}
    busy, switches = (end[event] - start[event] for event in start)

    # These two differ only on a kernel that does not report every switch to the tracepoint.
    assert min(inner["switches"], inner["reported"]) <= switches <= outer["switches"]
    # /proc/stat rounds to clock ticks, and draws the line around an interrupt elsewhere.
    slack = 50 * 10**6 * len(online_cpus())
    assert inner["own"] <= busy <= outer["wall"] - inner["idle"] + slack
    assert outer["root"] >= inner["wall"] - slack, "the root cgroup has the idle tasks, as in perf"
