"""`slots` and `rotate` on the real kernel. How near the estimates come is for ./dev bench."""

import pytest

from harness import GETPPID, GETPPID_ON_PERF, row_of, wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.alone("other programs slow its calls")]

NAMES = "abcd"


def config(task, rest, scope=None):
    events = "".join(f"event.{name} = {GETPPID_ON_PERF} if common_pid == {task.pid}\n"
                     for name in NAMES)
    return f"[set s]\n{f'pid = {task.pid}' if scope is None else scope}\n{events}{rest}"


def values(sample):
    return row_of(sample)["values"]


@pytest.mark.parametrize("scope", [None, ""], ids=["pid", "machine"])
@pytest.mark.parametrize("slots", [1, 2])
def test_the_budget_is_kept_and_estimates_are_marked(daemon, workload, slots, scope):
    w = workload()
    d = daemon(config(w, f"slots = {slots}\nrotate = 2ms\ninterval = 1h", scope))
    n = 3000000
    w.getppid(n)
    now = values(d.read("s"))
    # A Read holds raw counts only, and no call can be seen by more events than there are slots.
    assert n * slots / 2 < sum(now[name].get("delta", 0) for name in NAMES) <= n * slots
    assert all(now[name]["estimated"] and 0 < now[name]["coverage"] < 1 for name in NAMES)


def test_totals_never_fall_and_unmeasured_intervals_are_made_up_for(daemon, workload):
    w = workload()
    d = daemon(config(w, "slots = 1\nrotate = 20ms\ninterval = 5ms"))
    samples = d.samples("s")
    n = 4000000
    w.getppid(n)
    last = d.tick("s")["seq"]
    seen = []
    while not seen or seen[-1]["seq"] < last:
        seen.append(next(samples))
    for name in NAMES:
        series = [values(sample)[name] for sample in seen]
        totals = [value["total"] for value in series if "total" in value]
        unmeasured = [value for value in series if "reason" in value]
        assert totals == sorted(totals)
        assert unmeasured and all(
            value["reason"] == "unscheduled" and "delta" not in value for value in unmeasured)
        assert totals[-1] > sum(value.get("delta", 0) for value in series)
    assert 0.5 < sum(values(seen[-1])[name]["total"] for name in NAMES) / (4 * n) < 1.5


def test_events_that_fit_are_exact(daemon, workload):
    w = workload()
    d = daemon(config(w, "slots = 4\nevents = software/config=9999/\nrotate = 1ms"))
    w.getppid(200000)
    assert {d.total("s", name) for name in NAMES} == {200000}
    assert "estimated" not in d.value("s", "a")


def test_a_metrics_inputs_take_their_turns_together(daemon, workload):
    w = workload()
    d = daemon(config(w, "slots = 2\nrotate = 2ms\ninterval = 1h\nmetric.m = a / c\nengine = perf"))

    def all_have_run():
        w.getppid(200000)
        return all(value.get("delta") for value in values(d.read("s")).values())

    wait_for(all_have_run, "every event to have had a turn")
    row = row_of(d.read("s"))
    assert row["values"]["a"]["coverage"] == row["values"]["c"]["coverage"]
    # A turn can end while a call is on its way from one counter to the other.
    assert row["metrics"] == {"m": pytest.approx(1, rel=0.005)}


def test_disabled_time_is_not_estimated(daemon, workload):
    w = workload()
    d = daemon(config(w, "slots = 1\nrotate = 2ms\ninterval = 20ms"))
    w.getppid(300000)
    d.call("Disable", set="s")
    d.tick("s")
    before = values(d.tick("s"))
    w.getppid(3000000)
    d.call("Enable", set="s")
    d.tick("s")
    after = values(d.tick("s"))
    assert [after[name]["total"] for name in NAMES] == [before[name]["total"] for name in NAMES]


@pytest.mark.parametrize("event, command, n", [(GETPPID, "getppid", 1000000),
                                               ("page-faults", "faults", 50000)])
@pytest.mark.parametrize("engine", ["auto", "perf"])
def test_other_sets_stay_exact_while_events_start_and_stop(daemon, workload, event, command, n,
                                                           engine):
    """Starting an event reschedules its PMU's groups, which must not reorder any event's list."""
    w = workload()
    companions = ["task-clock, cpu-clock", "cpu-clock", "cs, migrations", "sched:sched_wakeup"]
    d = daemon("".join(f"[set s{i}]\npid = {w.pid}\nevents = {others}, {event}\nengine = {engine}\n"
                       for i, others in enumerate(companions)) +
               f"[set machine]\nevents = cpu-clock, {event}\nengine = {engine}\n"
               f"[set turns]\nslots = 1\nrotate = 1ms\nevents = {', '.join(companions[::2])}")
    for _ in range(4):
        w.run(command, n)
    assert [d.total(f"s{i}", event) for i in range(len(companions))] == [4 * n] * len(companions)
