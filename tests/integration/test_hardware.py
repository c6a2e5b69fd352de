"""Hardware counters, on a host that has a PMU and in the guest, whose PMU has six."""

import json
import subprocess

import pytest

from harness import (GETPPID, TIMEOUT, counterctl, in_guest, read_line, row_of, wait_for,
                     workload_argv)
from harness.pmu import n_counters, pmu_taken, separate, share_left

pytestmark = [pytest.mark.pmu, pytest.mark.root, pytest.mark.guest]

# About a second, on a processor and on the guest's clock of one instruction a nanosecond.
TURNS = 500_000_000 if in_guest() else 4_000_000_000
SHORT = TURNS // 10


def instructions(turns, error=0.001):
    return pytest.approx(2 * turns, rel=error)


def names(n):
    return [f"i{i}" for i in range(n)]


def grouped(n, modifiers=""):
    members = ",".join(f"instructions/name={name}/u" for name in names(n))
    return f"events = {{{members}}}{modifiers}"


@pytest.fixture
def task(workload):
    return workload()


@pytest.fixture(params=["perf", "bpf"])
def engine(request):
    return request.param


@pytest.fixture
def start(daemon, task, engine):
    """start(LINE...) runs one set, "s", on the task unless another target is given."""
    def start(*lines, target=f"pid = {task.pid}", interval="100ms"):
        return daemon("\n".join(["[set s]", target, f"engine = {engine}",
                                 f"interval = {interval}", *lines, ""]))
    return start


def values_of(sample):
    return row_of(sample)["values"]


def run_loop(counterd, task, turns):
    """The values of every tick from before the loop until after it."""
    stream = counterd.samples("s")
    samples = [next(stream)]
    task.loop(turns)
    task.wait_asleep()
    last = counterd.tick("s")["seq"]
    while samples[-1]["seq"] < last:
        samples.append(next(stream))
    return [values_of(sample) for sample in samples]


def assert_never_falls(ticks):
    for name in ticks[0]:
        totals = [tick[name].get("total", 0) for tick in ticks]
        assert totals == sorted(totals), name


def estimates(ticks):
    """The totals of events that all count instructions, and take turns.

    A loop can end so soon after a tick that an event gets next to no turn in the last interval. Its
    count for that is then taken from the event that was measured longest.
    """
    last = [tick for tick in ticks if any(value.get("delta") for value in tick.values())][-1]
    shares = {name: value.get("coverage", 1) if "delta" in value else 0
              for name, value in last.items()}
    best = last[max(shares, key=shares.get)]["delta"]
    return {name: value["total"] + (best - last[name].get("delta", 0)) * (shares[name] < 0.1)
            for name, value in ticks[-1].items()}


def test_known_loop(start, task):
    counterd = start("events = instructions:u")
    totals = [counterd.wait_counting("s", "instructions:u")]
    for turns in SHORT, SHORT + 1234567:
        ticks = run_loop(counterd, task, turns)
        assert all(set(tick["instructions:u"]) == {"delta", "total"} for tick in ticks)
        totals.append(ticks[-1]["instructions:u"]["total"])
    first, second = totals[1] - totals[0], totals[2] - totals[1]
    assert first == instructions(SHORT)
    # A real processor adds an instruction for each interrupt.
    assert second - first == (2 * 1234567 if in_guest() else instructions(1234567, 0.01))


def test_ipc_preset(start, task):
    counterd = start("use = ipc", interval="1h")
    counterd.wait_counting("s", "instructions")
    task.loop(SHORT)
    row = row_of(counterd.read("s"))
    counts = {name: value.get("delta") for name, value in row["values"].items()}
    assert counts["instructions"] == instructions(SHORT, 0.02)
    assert row["metrics"]["ipc"] == pytest.approx(counts["instructions"] / counts["cycles"], 1e-4)


# In the guest, the longer loop ends before the last event has had its turn.
@pytest.mark.parametrize("kind, turns", [("pid", TURNS), ("pid", TURNS + TURNS // 100),
                                         ("cgroup", TURNS)], ids=["pid", "pid-longer", "cgroup"])
def test_twice_as_many_events_as_counters(kind, turns, start, task, cgroup):
    cgroup.add(task.pid)
    target = f"pid = {task.pid}" if kind == "pid" else f"cgroup = {cgroup}"
    counterd = start(*separate(2 * n_counters()), target=target)
    counterd.wait_counting("s", "i0")
    ticks = run_loop(counterd, task, turns)

    assert_never_falls(ticks)
    busy = [tick for tick in ticks if tick["i0"].get("delta", 0) > 0][1:-1]
    assert len(busy) > 2
    for name, total in estimates(ticks).items():
        assert (total, ticks[-1][name]["estimated"]) == (instructions(turns, 0.01), True), name
        shares = [tick[name].get("coverage", 0) for tick in busy]
        assert sum(shares) / len(shares) == pytest.approx(0.5, abs=0.1), name


def test_sets_with_the_same_event_share_a_counter(daemon, task):
    sets = [f"s{i}" for i in range(2 * n_counters())]
    counterd = daemon("".join(f"[set {name}]\npid = {task.pid}\nevent.i = instructions:u\n"
                              for name in sets))
    task.loop(SHORT)
    for name in sets:
        value = counterd.value(name, "i")
        assert (value["total"], "estimated" in value) == (instructions(SHORT), False), name


# One too many opens and then never runs; more than that does not open.
@pytest.mark.parametrize("excess", [1, 3])
def test_group_that_can_never_run_is_named(excess, start, task):
    size = n_counters() + excess
    counterd = start(grouped(size), "event.other = instructions:u")
    counterd.wait_counting("s", "other")
    # An estimate needs many of the kernel's turns to come within 1%.
    ticks = run_loop(counterd, task, TURNS)
    busy = [tick for tick in ticks if tick["other"].get("delta") != 0]

    other = ticks[-1]["other"]
    assert other["total"] == instructions(TURNS, 0.01 if "estimated" in other else 0.001)
    events = counterd.events("s")
    for name in names(size):
        assert all("reason" in tick[name] and "delta" not in tick[name] for tick in busy)
        assert "{" + ",".join(names(size)) + "}" in events[name]["reason"]


@pytest.mark.parametrize("excess", [1, 3])
def test_weak_group_is_split(excess, start, task):
    counterd = start(grouped(n_counters() + excess, ":W"))
    counterd.wait_counting("s", "i0")
    for name, total in estimates(run_loop(counterd, task, TURNS)).items():
        assert total == instructions(TURNS, 0.01), name


def test_group_that_just_fits_is_exact(start, task):
    counterd = start(grouped(n_counters()))
    counterd.wait_counting("s", "i0")
    for name, value in run_loop(counterd, task, SHORT)[-1].items():
        assert (value["total"], "estimated" in value) == (instructions(SHORT), False), name


@pytest.mark.parametrize("kind", ["machine", "cgroup", "pid"])
def test_it_stays_exact_through_reloads_and_restarts(kind, service, task, cgroup, engine):
    """A second copy of the group, even for a moment, would make the two take turns."""
    cgroup.add(task.pid)
    target = {"machine": "", "cgroup": f"cgroup = {cgroup}", "pid": f"pid = {task.pid}"}[kind]
    config = "\n".join(["[set s]", target, f"engine = {engine}", "interval = 1h",
                        "events = {" + ",".join(line.split(" = ")[1]
                                                for line in separate(n_counters())) + "}", ""])
    counterd = service(config)
    task.send("loop", 1000 * TURNS)
    counterd.reload()
    counterd.reload(config + "events = page-faults\n")
    # On the perf engine, any restart marks a process's counts.
    if (kind, engine) != ("pid", "perf"):
        counterd.stop()
        counterd.start()
    counterd.reload(config)
    row, = counterd.read("s")["rows"]
    assert len(row["values"]) == n_counters()
    for name, value in row["values"].items():
        assert value["total"] > 0 and set(value) == {"delta", "total"}, (name, value)


@pytest.mark.parametrize("events", ["event.i0 = instructions:u", "event.i0 = instructions:uD",
                                    grouped(2)], ids=["plain", "pinned", "group"])
@pytest.mark.parametrize("from_start", [False, True], ids=["later", "from-start"])
def test_starved_event_has_a_reason_and_recovers(events, from_start, start, task, engine):
    lines = [events, "events = task-clock"]
    counterd = None if from_start else start(*lines)
    with pmu_taken():
        counterd = counterd or start(*lines)
        counterd.wait_counting("s", "task-clock")
        starved = run_loop(counterd, task, SHORT)
    busy = [tick["i0"] for tick in starved if tick["task-clock"]["delta"] > 0]
    if engine == "bpf" and events.endswith("D") and not from_start:
        # Among pinned events of a CPU, the first keeps its counter.
        assert sum(value["delta"] for value in busy) == instructions(SHORT)
    else:
        assert busy and all("delta" not in value and "reason" in value for value in busy), busy

    wait_for(lambda: any(tick["i0"].get("delta") for tick in run_loop(counterd, task, SHORT)),
             "the event to count again")
    ticks = run_loop(counterd, task, SHORT)
    assert sum(tick["i0"]["delta"] for tick in ticks) == instructions(SHORT)
    assert_never_falls(starved + ticks)
    assert counterd.events("s")["i0"]["state"] == "counting"


def test_starved_time_is_estimated_later(start, task):
    counterd = start(*separate(1), interval="1s")
    counterd.wait_counting("s", "i0")
    with pmu_taken():
        run_loop(counterd, task, TURNS)
    ticks = [tick["i0"] for tick in run_loop(counterd, task, TURNS)]
    assert sum(tick.get("delta", 0) for tick in ticks) == instructions(TURNS)
    # The two loops need not run at one speed on a real processor.
    assert ticks[-1]["total"] == instructions(2 * TURNS, 0.01 if in_guest() else 0.3)
    assert ticks[-1]["estimated"]


def test_slots_leave_the_other_counters_alone(start, task):
    spare = n_counters() - 2
    greedy = start(*separate(6))
    greedy.wait_counting("s", "i0")
    assert share_left(task, spare, SHORT) < 1
    greedy.close()

    counterd = start(*separate(6), "slots = 2", "rotate = 5ms")
    counterd.wait_counting("s", "i0")
    assert share_left(task, spare, TURNS) == 1
    for name, value in values_of(counterd.tick("s")).items():
        assert (value["total"], value["estimated"]) == (instructions(TURNS, 0.05), True), name


def pause(counterd):
    stream = counterd.stream("Pause")
    next(stream)
    return stream


def wait_for_resume(counterd):
    wait_for(lambda: counterd.events("s")["i0"]["state"] == "counting", "the pause to end")


@pytest.mark.parametrize("kind", ["machine", "pid", "cgroup", "rotating"])
def test_pause_releases_every_counter(kind, start, task, cgroup):
    cgroup.add(task.pid)
    target = {"machine": "", "pid": f"pid = {task.pid}", "cgroup": f"cgroup = {cgroup}",
              "rotating": "slots = 1\nrotate = 2ms"}[kind]
    counterd = start(*separate(2), target=target)
    counterd.wait_counting("s", "i0")
    assert share_left(task, n_counters()) < 1

    first, second = pause(counterd), pause(counterd)
    assert share_left(task, n_counters()) == 1
    first.close()
    counterd.tick("s")
    assert share_left(task, n_counters()) == 1
    assert values_of(counterd.tick("s"))["i0"]["reason"] == "paused"

    second.close()
    wait_for_resume(counterd)
    assert share_left(task, n_counters()) < 1


def test_paused_time_is_not_estimated(start, task):
    counterd = start(*separate(1), f"events = {GETPPID}")
    counterd.wait_counting("s", "i0")
    task.loop(SHORT)
    paused = pause(counterd)
    task.loop(3 * SHORT)
    paused.close()
    wait_for_resume(counterd)
    value = run_loop(counterd, task, SHORT)[-1]["i0"]
    assert (value["total"], "estimated" in value) == (instructions(2 * SHORT), False)


@pytest.mark.parametrize("engine", ["auto"])
def test_pause_holds_through_reload_and_ends_with_a_killed_client(start, task):
    counterd = start(*separate(1), target="")
    with counterd.ctl_start("pause", "--", "sh", "-c", "echo held; exec cat",
                            stdin=subprocess.PIPE) as client:
        assert read_line(client.stdout) == "held\n"
        counterd.reload("\n".join(["[set s]", *separate(2), "[set new]", *separate(1), ""]))
        assert share_left(task, n_counters()) == 1
        client.kill()
        wait_for_resume(counterd)
    assert counterd.wait_counting("new", "i0") > 0


def test_stat_agrees_with_perf_stat():
    arguments = ["stat", "-x,", "-e", "instructions:u", "--", *workload_argv("loop", SHORT)]
    ours = counterctl(*arguments)
    theirs = subprocess.run(["perf", *arguments], capture_output=True, text=True, check=True,
                            timeout=TIMEOUT)
    ours, theirs = ours.stderr.split(","), theirs.stderr.split(",")
    assert (ours[1:3], ours[4]) == (theirs[1:3], theirs[4])
    assert int(ours[0]) == instructions(SHORT, 0.01)
    # The two environments differ, and the loader reads them.
    assert int(ours[0]) == pytest.approx(int(theirs[0]), abs=10_000)


def doctor(tmp_path):
    output = counterctl("--socket", tmp_path / "none", "doctor", "--json").stdout
    return {finding["check"]: finding for finding in map(json.loads, output.splitlines())}


def test_doctor_finds_the_counters(tmp_path):
    findings = doctor(tmp_path)
    assert findings["pmu"]["state"] == findings["counters"]["state"] == "ok"
    # Instructions may have a fixed counter as well.
    found = int(findings["counters"]["detail"].split()[0].rstrip(","))
    assert found == 6 if in_guest() else found in (n_counters(), n_counters() - 1)


def test_doctor_sees_a_pmu_that_is_taken(tmp_path):
    with pmu_taken():
        findings = doctor(tmp_path)
    assert findings["pmu"]["state"] == findings["counters"]["state"] == "limited"
    assert "gets no counter" in findings["pmu"]["detail"]
