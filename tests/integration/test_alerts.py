"""Alerts, through the real daemon. `quiet` holds for as long as a workload is left alone."""

import time

import pytest

from harness import GETPPID, GETPPID_ON_PERF, wait_for
from harness.installed import unique_name, wait_open

pytestmark = pytest.mark.tracepoints


def config(target, *rules):
    calls = GETPPID_ON_PERF if "engine = perf" in target else GETPPID
    return "\n".join(["[set a]", f"event.calls = {calls}", "interval = 20ms", "history = 1min",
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


def test_a_storm_in_bursts_fires_over_a_window(daemon, workload):
    task = workload()
    d = daemon(f"[set a]\npid = {task.pid}\nevents = page-faults\ninterval = 100ms\n"
               "history = 1min\nalert.storm = page-faults / seconds > 5000 over 2s\n"
               "alert.ticks = page-faults / seconds > 5000 for 2s")
    began, n_bursts = time.monotonic(), 0

    def storm():
        """8,816 faults a second, in two bursts."""
        nonlocal n_bursts
        while n_bursts < (time.monotonic() - began) * 2:
            task.faults(4408)
            n_bursts += 1
        return firing(d)

    heard = listen(d)
    wait_for(storm)
    fired = next(heard)
    assert brief(fired) == ("storm", "all", True)
    window = [sample for sample in samples(d) if sample["timeUsec"] <= fired["timeUsec"]]
    rates, count, usec = [], 0, 0
    for sample in reversed(window):
        count += sample["rows"][0]["values"]["page-faults"]["delta"]
        usec += sample["durationUsec"]
        if usec >= 1_990_000:
            rates.append(count / usec * 1e6)
    # A late tick makes the next one short, and that shares its step.
    assert pytest.approx(fired["value"], rel=1e-12) in (rates[:2] or [count / 2])
    assert brief(next(heard)) == ("storm", "all", False)


@pytest.mark.parametrize("engine", ["perf", "bpf"])
def test_a_window_outlasts_a_reload_and_a_kill(service, workload, cgroup, engine):
    task = workload(cgroup=cgroup)
    target = f"cgroup = {cgroup}\nengine = {engine}"
    rules = ["alert.many = calls / calls > 0 over 2s", "alert.dead = targets < 1"]
    d = service(config(target, "alert.full = calls < 1 over 2s", *rules), activated=True)
    wait_firing(d, 1)
    d.reload(config(target, "events = cs", *rules))
    d.tick("a")
    d.kill()
    d.start()
    wait_open(d)
    heard = listen(d)
    with d.frozen():
        task.getppid(1)
    fired = next(heard)
    # A window that had started again would still be filling, and a ratio waits for that.
    assert [(fired["name"], fired["timeUsec"])] == [
        ("many", sample["timeUsec"]) for sample in samples(d)
        if sample["rows"][0]["values"]["calls"].get("delta")]
    d.kill()
    d.start()
    d.wait_log("alert many resolved")
    assert [d.log().count(f"alert {name} firing") for name in ("many", "dead")] == [1, 0]


@pytest.mark.parametrize("engine, by", [
    ("perf", "total"), ("perf", "cpu"), ("perf", "cgroup"), ("bpf", "cgroup"), ("bpf", "thread")])
def test_targets_tells_of_a_dead_service(daemon, workload, cgroup, engine, by):
    d = daemon(config(f"cgroup = {cgroup}/web\nby = {by}\nengine = {engine}",
                      "alert.dead = targets < 1 for 100ms"))
    assert [brief(alert) for alert in wait_firing(d, 1)] == [("dead", "all", True)]
    heard = listen(d)
    web = cgroup.child("web")
    workload(cgroup=web).thread()
    back = next(heard)
    assert (brief(back), back["value"]) == (("dead", "all", False), 1)
    web.remove()
    assert brief(next(heard)) == ("dead", "all", True)
    d.wait_log("alert dead resolved in set a: targets < 1 for 100ms (now 1)")
    assert len(firing(d)) == 1


@pytest.mark.parametrize("engine", ["perf", "bpf"])
@pytest.mark.parametrize("kind", ["process", "cgroup"])
def test_a_set_that_is_still_opening_has_no_dead_service(service, workload, cgroup, engine, kind):
    name = unique_name()
    workload(name=name, cgroup=cgroup)

    def watching(*more):
        return config(f"{kind} = {name if kind == 'process' else cgroup}\nengine = {engine}",
                      "alert.dead = targets < 1", *more).replace("20ms", "1ms")

    d = service(watching(), activated=True)
    for step in (lambda: d.reload(watching(f"{kind} = {name}x")), lambda: (d.kill(), d.start()),
                 lambda: d.call("Disable", set="a")):
        wait_for(lambda: d.tick("a").get("targets") == 1)
        step()
    list(d.samples("a", count=5))
    assert "alert dead" not in d.log()
    assert {reply["sample"].get("targets", 1) for reply in d.stream("History", set="a")} == {1}
