"""CPU 1 goes offline and returns."""

import time
from pathlib import Path

import pytest

from harness import GETPPID, machine, row_of, wait_for

# With cycles there are two groups. Going offline splits a group, so the one counted is no leader.
EVENTS = f"events = page-faults, {GETPPID}, cycles"

engines = pytest.mark.parametrize("engine", ["perf", "bpf"])


def set_online(online):
    Path("/sys/devices/system/cpu/cpu1/online").write_text(str(int(online)))


@pytest.fixture(autouse=True)
def cpu_comes_back():
    yield
    set_online(True)


def wait_until_seen(counterd, name, task, key="all", kept=None):
    """Reopening takes a moment, in which events are lost. Returns the total once it is over.

    The total must then be `kept` and some of the tries: a counter runs before the loop has it.
    """
    tries = 0

    def seen():
        nonlocal tries
        tries += 1
        before = counterd.total(name, GETPPID, key)
        task.getppid(1)
        return before is not None and counterd.total(name, GETPPID, key) == before + 1

    assert counterd.sets()[name]["state"] != "failed"
    task.pin(1)
    wait_for(seen, lambda: f"CPU 1 to be counted: {counterd.read(name)} {counterd.sets()}")
    total = counterd.total(name, GETPPID, key)
    assert kept is None or 1 <= total - kept <= tries
    return total


@pytest.mark.parametrize("interval", ["50ms", "1h"])
@pytest.mark.parametrize("lines, key", [
    ("by = total\nengine = perf", "all"),
    ("by = cpu\nengine = perf", "1"),
    ("cpus = 1\nengine = perf", "all"),
    ("by = cpu\nengine = bpf", "1"),
    ("cgroup = /\nengine = bpf", "all"),
    ("cgroup = {cgroup}\nengine = perf", "all"),
    ("cgroup = {cgroup}\nengine = bpf", "all"),
], ids=["machine", "by-cpu", "cpus", "by-cpu-bpf", "root-bpf", "cgroup-perf", "cgroup-bpf"])
def test_totals_are_kept(lines, key, interval, daemon, workload, cgroup):
    task = workload(cgroup=cgroup)
    counterd = daemon(f"[set s]\n{EVENTS}\ninterval = {interval}\n{lines.format(cgroup=cgroup)}\n")
    total = wait_until_seen(counterd, "s", task, key)
    # The start's trial events may not all be closed yet.
    at_most, in_use = counterd.perf_fd_count(), counterd.sets()["s"]["fds"]

    for _ in range(2):
        task.getppid(1000)
        set_online(False)
        assert counterd.total("s", GETPPID, key) == total + 1000
        set_online(True)
        total = wait_until_seen(counterd, "s", task, key, kept=total + 1000)

    cycles = counterd.total("s", "cycles", key)
    # With BPF the tracepoint is counted at once, before the perf events are open again.
    wait_for(lambda: task.loop(1_000_000) or counterd.total("s", "cycles", key) > cycles, "cycles")
    wait_for(lambda: counterd.perf_fd_count() <= at_most, "the old fds to close")
    wait_for(lambda: counterd.sets()["s"]["fds"] == in_use, "the set to have its fds again")


@engines
def test_offline_row_has_a_reason_and_the_others_count(daemon, workload, engine):
    task = workload(cpu=1)
    counterd = daemon(f"[set s]\nengine = {engine}\n{EVENTS}\nby = cpu\ninterval = 50ms\n")
    total = wait_until_seen(counterd, "s", task, "1")
    set_online(False)
    wait_for(lambda: "reason" in row_of(counterd.tick("s"), 1)["values"][GETPPID], "a reason")
    assert row_of(counterd.tick("s"), 1)["values"][GETPPID] == {"reason": "offline", "total": total}

    before = counterd.total("s", GETPPID, 0)
    task.getppid(500)
    assert counterd.total("s", GETPPID, 0) == before + 500


def test_cpu_that_is_offline_at_the_start(daemon, workload):
    set_online(False)
    counterd = daemon(f"[set s]\n{EVENTS}\nby = cpu\ninterval = 50ms\n")
    counterd.wait_counting("s", GETPPID, 0)
    set_online(True)
    task = workload()
    total = wait_until_seen(counterd, "s", task, "1")
    task.getppid(700)
    assert counterd.total("s", GETPPID, 1) == total + 700


@engines
def test_change_that_the_daemon_sleeps_through(daemon, workload, engine):
    """The CPU is online whenever the daemon looks, but its counters are dead."""
    task = workload()
    counterd = daemon(f"[set s]\nengine = {engine}\n{EVENTS}\ninterval = 50ms\n")
    total = wait_until_seen(counterd, "s", task)
    with counterd.frozen():
        task.getppid(1000)
        set_online(False)
        set_online(True)
    wait_until_seen(counterd, "s", task, kept=total + 1000)


def test_change_while_no_daemon_runs(service, workload, cgroup):
    task = workload(cgroup=cgroup, cpu=1)
    sets = {"machine": "engine = perf", "perf": f"cgroup = {cgroup}\nengine = perf",
            "bpf": f"cgroup = {cgroup}\nengine = bpf"}
    counterd = service("".join(f"[set {name}]\n{EVENTS}\nby = cpu\n{lines}\n"
                               for name, lines in sets.items()))
    counterd.kill()
    task.getppid(1000)
    set_online(False)
    set_online(True)
    counterd.start()
    task.pin(1)
    task.getppid(20)
    for name in sets:
        value = counterd.value(name, GETPPID, 1)
        # A program counts the tracepoint through it all. Perf events die with the CPU.
        assert (value["total"], "estimated" in value) == (1020, name != "bpf"), name
        assert counterd.value(name, "page-faults", 1)["estimated"], name
        assert "estimated" not in counterd.value(name, "page-faults", 0), name


@engines
@pytest.mark.parametrize("by, key", [("total", "all"), ("cpu", "1")])
def test_cpu_that_leaves_while_no_daemon_runs(by, key, engine, service, workload, cgroup):
    task = workload(cgroup=cgroup, cpu=1)
    counterd = service(f"[set s]\n{EVENTS}\ncgroup = {cgroup}\nengine = {engine}\nby = {by}\n")
    counterd.kill()
    task.getppid(1000)
    set_online(False)
    counterd.start()
    assert row_of(counterd.tick("s"), key)["values"][GETPPID]["total"] == 1000


def test_a_resume_has_the_cpus_looked_at(daemon, tmp_path):
    """The guest cannot suspend. To the daemon that is a change with no uevent, and a clock step."""
    online, fake = b"/sys/devices/system/cpu/online", tmp_path / "online"
    counterd = daemon(f"[set s]\n{EVENTS}\nby = cpu\ninterval = 50ms\n")
    fake.write_text("0\n")
    machine.mount(fake, online, "", machine.MS_BIND)
    try:
        time.clock_settime(time.CLOCK_REALTIME, time.time() + 1)
        wait_for(lambda: counterd.value("s", GETPPID, 1).get("reason") == "offline", "CPU 1 to go")
    finally:
        machine.libc.umount2(online, machine.MNT_DETACH)
    time.clock_settime(time.CLOCK_REALTIME, time.time() + 1)
    counterd.wait_counting("s", GETPPID, 1)


@engines
def test_task_loses_nothing(daemon, workload, engine):
    task = workload(cpu=1)
    counterd = daemon(f"[set s]\nengine = {engine}\n{EVENTS}\npid = {task.pid}\n"
                      "interval = 50ms\n")
    counterd.wait_counting("s", GETPPID)
    task.send("bursts", 300, 10_000, "getppid", 10)
    set_online(False)
    set_online(True)
    task.wait()
    sample = counterd.read("s")
    assert row_of(sample)["values"][GETPPID]["total"] == 3000, f"{sample}\n{counterd.sets()}"


@engines
def test_disabled_set_stays_stopped_on_a_returning_cpu(daemon, workload, engine):
    task = workload()
    counterd = daemon(f"[set s]\nengine = {engine}\n{EVENTS}\ninterval = 50ms\n"
                      f"[set witness]\nengine = {engine}\n{EVENTS}\n")
    total = wait_until_seen(counterd, "s", task)
    counterd.call("Disable", set="s")
    set_online(False)
    set_online(True)
    wait_until_seen(counterd, "witness", task)
    task.getppid(1000)
    assert counterd.total("s", GETPPID) == total
    counterd.call("Enable", set="s")
    wait_until_seen(counterd, "s", task, kept=total)
