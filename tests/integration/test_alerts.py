"""Alerts, through the real daemon. `quiet` holds for as long as a workload is left alone."""

import pytest

from harness import GETPPID, wait_for

pytestmark = pytest.mark.tracepoints


def config(target, *rules):
    return "\n".join(["[set a]", f"event.calls = {GETPPID}", "interval = 20ms", "history = 1min",
                      target, *rules])


def changes(stream):
    for reply in stream:
        yield from reply["alerts"]


def brief(alert):
    return alert["name"], alert["key"], alert["firing"]


def firing(d):
    return next(d.stream("Alerts"))["alerts"]


def wait_firing(d, count):
    wait_for(lambda: len(firing(d)) == count, lambda: f"{count} alerts: {firing(d)}")
    return firing(d)


def listen(d):
    stream = d.stream("Alerts")
    next(stream)
    return changes(stream)


def samples(d):
    return [reply["sample"] for reply in d.stream("History", set="a")]


def test_a_burst_fires_and_resolves_in_its_own_row(daemon, workload):
    busy, idle = workload(), workload()
    d = daemon(config(f"pid = {busy.pid}, {idle.pid}\nby = process", "alert.burst = calls > 0"))
    heard = listen(d)
    with d.frozen():
        busy.getppid(1)
    fired, resolved = next(heard), next(heard)
    assert (brief(fired), fired["value"], fired["set"]) == (("burst", str(busy.pid), True), 1, "a")
    assert (brief(resolved), resolved["value"]) == (("burst", str(busy.pid), False), 0)
    times = [sample["timeUsec"] for sample in samples(d)]
    assert times.index(resolved["timeUsec"]) == times.index(fired["timeUsec"]) + 1
    assert firing(d) == []
    assert d.log().count("burst") == 2


def test_for_counts_from_the_last_tick_that_did_not_hold(daemon, workload):
    task = workload()
    d = daemon(config(f"pid = {task.pid}", "alert.quiet = calls < 1 for 300ms"))
    wait_firing(d, 1)
    heard = listen(d)
    task.getppid(1)
    resolved, fired = next(heard), next(heard)
    assert (resolved["firing"], fired["firing"]) == (False, True)
    held = [sample["durationUsec"] for sample in samples(d)
            if resolved["timeUsec"] < sample["timeUsec"] <= fired["timeUsec"]]
    assert sum(held[:-1]) < 298000 <= sum(held)


def test_a_row_that_goes_resolves(daemon, workload, cgroup):
    first, second = cgroup.child("first"), cgroup.child("second")
    d = daemon(config(f"cgroup = {cgroup.name}/*\nby = cgroup", "alert.quiet = calls < 1"))
    assert {alert["key"] for alert in wait_firing(d, 2)} == {first.name, second.name}
    heard = listen(d)
    first.remove()
    gone = next(heard)
    assert brief(gone) == ("quiet", first.name, False) and "value" not in gone
    cgroup.child("first")
    assert brief(next(heard)) == ("quiet", first.name, True)


def test_an_unmeasured_value_changes_nothing(daemon, workload):
    task = workload()
    d = daemon(config(f"pid = {task.pid}", "event.absent = -no-such-event",
                      "alert.quiet = calls < 1", "alert.never = absent < 1"))
    before = wait_firing(d, 1)
    d.call("Disable", set="a")
    task.getppid(5)
    assert list(d.samples("a", count=3))[-1]["rows"][0]["values"]["calls"]["reason"] == "disabled"
    assert firing(d) == before and brief(before[0]) == ("quiet", "all", True)
    d.call("Enable", set="a")
    heard = listen(d)
    task.getppid(1)
    assert brief(next(heard)) == ("quiet", "all", False)


def test_a_reload_keeps_unchanged_rules_and_resolves_the_rest(daemon, workload):
    task = workload()
    target = f"pid = {task.pid}"
    rules = [f"alert.{name} = calls < 1" for name in ["kept", "changed", "cut"]]
    d = daemon(config(target, *rules))
    kept = wait_firing(d, 3)[0]
    heard = listen(d)
    d.reload(config(target, "events = cs", "alert.changed = calls < 2", "alert.kept = (calls)<1.0"))
    assert [brief(next(heard)) for _ in range(3)] == [
        ("changed", "all", False), ("cut", "all", False), ("changed", "all", True)]
    assert kept in firing(d)

    d.reload(config(f"{target}\nby = process", "alert.kept = calls < 1"))
    assert sorted(brief(next(heard)) for _ in range(3)) == [
        ("changed", "all", False), ("kept", str(task.pid), True), ("kept", "all", False)]
    d.reload("")
    assert brief(next(heard)) == ("kept", str(task.pid), False)
