"""Hardware events in cgroups and tasks, with both engines."""

import pytest

from harness import GETPPID, in_guest, row_of, wait_for
from harness.pmu import n_counters, pmu_taken, separate, share_left

pytestmark = [pytest.mark.pmu, pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.guest]

# About half a second, on a processor and on the guest's clock of one instruction a nanosecond.
TURNS = 250_000_000 if in_guest() else 2_000_000_000


@pytest.fixture
def tasks(workload, cgroup):
    return {group: workload(cgroup=group) for group in map(cgroup.child, "ab")}


@pytest.fixture(params=["perf", "bpf"])
def start(request, daemon, cgroup, tasks):
    def started(*lines, interval="100ms"):
        d = daemon("\n".join(["[set s]", f"engine = {request.param}", f"cgroup = {cgroup}/*",
                              "by = cgroup", f"interval = {interval}", *lines, ""]))
        assert d.sets()["s"]["engine"] == request.param
        return d
    return started


def run_together(d, tasks):
    """Runs loops of TURNS and 2 * TURNS at once. Yields each row's values and its true count."""
    for factor, task in enumerate(tasks.values(), 1):
        task.send("loop", factor * TURNS)
    for task in tasks.values():
        task.wait()
    d.tick("s")
    sample = d.tick("s")
    for factor, group in enumerate(tasks, 1):
        yield row_of(sample, group)["values"], 2 * factor * TURNS


def test_counts_that_fit_are_exact(start, tasks):
    d = start("events = {instructions:u,cycles:u}")
    for values, expected in run_together(d, tasks):
        assert values["instructions:u"] == {"delta": 0, "total": pytest.approx(expected, rel=1e-3)}
        assert values["cycles:u"]["total"] > 0 and "estimated" not in values["cycles:u"]


def test_multiplexed_counts_are_scaled(start, tasks):
    d = start(*separate(2 * n_counters()), f"event.exact = {GETPPID}", interval="1s")
    for task in tasks.values():
        task.getppid(7)
    for values, expected in run_together(d, tasks):
        assert values.pop("exact") == {"delta": 0, "total": 7}
        assert all(value["estimated"] for value in values.values())
        # On one CPU the two tasks take turns in step with the counters, which widens the error.
        assert [value["total"] for value in values.values()] == [
            pytest.approx(expected, rel=0.03)] * len(values)


def test_slots_leave_counters_to_others(start, tasks):
    d = start(*separate(4), "slots = 2", "rotate = 5ms", interval="1s")
    # Without a row's own times, it is chance how much of each of some 200 turns was the row's.
    error = 0.25 if "whole machine's coverage" in d.sets()["s"].get("reason", "") else 0.05
    for values, expected in run_together(d, tasks):
        assert all(value["estimated"] for value in values.values())
        assert [value["total"] for value in values.values()] == [
            pytest.approx(expected, rel=error)] * 4
    assert share_left(next(iter(tasks.values())), n_counters() - 2) > 0.99


def test_pause_releases_the_counters_and_estimates_nothing(start, tasks):
    d = start(*separate(n_counters() - 1))
    group, task = next(iter(tasks.items()))
    with d.connect() as client:
        next(client.stream("Pause"))
        assert share_left(task, n_counters()) > 0.99
    wait_for(lambda: d.sets()["s"]["state"] == "counting", "the pause to end")
    task.loop(TURNS // 10)
    d.tick("s")
    assert row_of(d.tick("s"), group)["values"]["i0"] == {
        "delta": 0, "total": pytest.approx(TURNS // 5, rel=1e-3)}


@pytest.mark.parametrize("modifiers", ["u", "uD"])
def test_a_starved_event_has_a_reason_and_recovers(start, tasks, modifiers):
    group, task = next(iter(tasks.items()))
    with pmu_taken():
        d = start(*separate(1, modifiers), interval="1h")
        task.loop(TURNS // 10)
        assert d.value("s", "i0", group).get("reason") == "unscheduled"

    def counts():
        task.loop(TURNS // 10)
        return d.value("s", "i0", group).get("delta")

    wait_for(counts, "the event to get a counter")
    assert d.value("s", "i0", group)["coverage"] < 1


def test_the_machine_by_process(daemon, tasks):
    d = daemon("[set s]\nevents = instructions:u\nby = process\ninterval = 100ms\n")
    by_pid = {task.pid: task for task in tasks.values()}
    for values, expected in run_together(d, by_pid):
        assert values["instructions:u"] == {"delta": 0, "total": pytest.approx(expected, rel=1e-3)}
