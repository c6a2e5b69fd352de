"""cpu-wait against /proc/PID/schedstat, and its causes against the neighbours' time on the CPU.

Whatever else the machine runs is among the causes too, so each bound holds whatever that takes.
A wait goes on while the hypervisor has the CPU. So does task-clock, but not schedstat's run time.
"""

import contextlib
import ctypes
import os
import struct
import time
from pathlib import Path

import pytest

from harness.cgroup import cpu_quota
from harness.installed import installed, killed, prepare, wait_open
from harness.machine import (cgroup2_mount, children_in_a_new_pid_namespace, libc, open_task_clock,
                             with_clocks_shifted)
from harness.measures import measured, now, set_with
from harness.prometheus import free_port, scrape
from harness.truth import history
from harness.wait import wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

SYS_IO_URING_SETUP, IORING_SETUP_SQPOLL = 425, 2

EVENTS = {"plain": "cpu-wait", "n": "cpu-wait/key=cause,hist/"}
CPU, OTHER_CPU = max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))


def by_cgroup(cgroup):
    return set_with("cgroup", EVENTS, f"cgroup = {cgroup}/*", "by = cgroup")


@contextlib.contextmanager
def schedstats(*tasks):
    """Yields a dict that has, after the block, what each task's schedstat gained in it."""
    def read():
        for task in tasks:
            task.wait_asleep()
        return [task.schedstat() for task in tasks]

    gains, before = {}, read()
    yield gains
    gains.update((task, after - earlier) for task, after, earlier in zip(tasks, read(), before))


def burn_behind(victim, usec, *neighbours):
    """Has the victim burn. Returns, for it and each neighbour, bounds on their time on the CPU.

    A neighbour's is the time while the victim waited. Its clock also runs for the moments in which
    the victim sleeps, before and after.
    """
    def read():
        return [struct.unpack("QQQ", clock.read(24))[0] for clock in clocks]

    with contextlib.ExitStack() as stack:
        clocks = [stack.enter_context(open_task_clock(task.tid)) for task in (victim, *neighbours)]
        start, before = time.monotonic_ns(), read()
        with schedstats(victim) as gains:
            victim.run("burn", usec)
        own, *held = (after - earlier for after, earlier in zip(read(), before))
        slept = time.monotonic_ns() - start - own - gains[victim].waited
    return {victim: (own, own),
            **{task: (max(nsec - slept, 0), nsec) for task, nsec in zip(neighbours, held)}}


def assert_within_10_points(part, whole, least, most):
    assert least - 0.1 * whole <= part <= most + 0.1 * whole


def stolen(cpu):
    """The nanoseconds that the hypervisor has kept that CPU from running."""
    [ticks] = (line.split()[8] for line in Path("/proc/stat").read_text().splitlines()
               if line.startswith(f"cpu{cpu} "))
    return int(ticks) * 10**9 // os.sysconf("SC_CLK_TCK")


def asleep(*tasks):
    for task in tasks:
        task.wait_asleep()


def assert_waited(got, *gains):
    assert not got.marked
    assert got.total == pytest.approx(sum(gain.waited for gain in gains), rel=0.01)


@pytest.mark.guest
def test_it_agrees_with_schedstat(daemon, workload, cgroup):
    """For a thread that is preempted, one that waits after each wake-up, and one that migrates."""
    ours, theirs = cgroup.child("ours"), cgroup.child("theirs")
    busy, rival = workload(cgroup=ours, cpu=CPU), workload(cgroup=theirs, cpu=CPU)
    sleepy, roaming = busy.thread(), workload(cgroup=ours)
    tasks = busy, sleepy, roaming, rival
    asleep(*tasks)
    d = installed(daemon, by_cgroup(cgroup), set_with("total", EVENTS, f"cgroup = {cgroup}"),
                  set_with("process", EVENTS, f"cgroup = {cgroup}", "by = process"),
                  set_with("thread", EVENTS, f"pid = {busy.pid}", "by = thread"))
    with schedstats(*tasks) as gains, rival.spinning():
        busy.send("burn", 200_000)
        sleepy.send("bursts", 100, 3000, "burn", 500)
        for cpu in 5 * [CPU, OTHER_CPU]:
            roaming.pin(cpu)
            roaming.run("burn", 10_000)
        busy.wait()
        sleepy.wait()
    for name, rows in {
            "total": {"all": tasks}, "cgroup": {ours: tasks[:3], theirs: [rival]},
            "process": {busy.pid: tasks[:2], roaming.pid: [roaming], rival.pid: [rival]},
            "thread": {busy.tid: [busy], sleepy.tid: [sleepy]}}.items():
        got = measured(d, name)
        for key, members in rows.items():
            for event in EVENTS:
                assert_waited(got[event][str(key)], *(gains[task] for task in members))
            # One occurrence for each turn on a CPU that came after a wait.
            assert 0 < got["n"][str(key)].count <= sum(gains[task].turns for task in members)


def test_a_new_task_waits_from_its_birth(daemon, workload, cgroup):
    parent, rival = workload(cgroup=cgroup, cpu=CPU), workload(cpu=CPU)
    d = installed(daemon, set_with("s", EVENTS, f"pid = {parent.pid}", "by = process"))
    with rival.spinning():
        children = [parent.child() for _ in range(5)]
    asleep(*children)
    rows = measured(d, "s")["n"]
    for child in children:
        assert_waited(rows[str(child.pid)], child.schedstat())


def test_waits_while_no_daemon_runs(service, workload, cgroup):
    victim, rival = (workload(cgroup=cgroup.child(name), cpu=CPU) for name in ("victim", "rival"))
    asleep(victim)
    d = installed(service, by_cgroup(cgroup))
    with schedstats(victim) as gains, rival.spinning():
        victim.run("burn", 50_000)
        with killed(d):
            victim.run("burn", 100_000)
        victim.run("burn", 50_000)
    got = measured(d, "cgroup")["n"][f"{cgroup}/victim"]
    assert_waited(got, gains[victim])
    assert got.parts[f"{cgroup}/rival"] > 100_000_000


@pytest.mark.guest
@pytest.mark.smp
def test_neighbours_get_their_shares(daemon, workload, cgroup):
    tasks = {name: workload(cgroup=cgroup.child(name), cpu=OTHER_CPU if name == "far" else CPU)
             for name in ("victim", "heavy", "light", "far", "earlier")}
    victim, heavy, light, far, earlier = tasks.values()
    os.setpriority(os.PRIO_PROCESS, light.pid, os.getpriority(os.PRIO_PROCESS, 0) + 5)
    asleep(*tasks.values())
    d = installed(daemon, by_cgroup(cgroup),
                  set_with("process", EVENTS, f"cgroup = {cgroup}", "by = process"),
                  set_with("alone", EVENTS, f"cgroup = {cgroup}/victim"))
    # It has the victim's CPU only while the victim sleeps.
    earlier.run("burn", 100_000)
    asleep(earlier)
    with schedstats(victim) as gains, far.spinning(), heavy.spinning(), light.spinning():
        held = burn_behind(victim, 400_000, heavy, light)
    cgroups = {task: f"{cgroup}/{name}" for name, task in tasks.items()}
    pids = {task: str(task.pid) for task in cgroups}
    # A neighbour that has no row in the set goes by its cgroup.
    for name, key, names in [("cgroup", cgroups[victim], cgroups), ("process", pids[victim], pids),
                             ("alone", "all", cgroups)]:
        got = measured(d, name)["n"][key]
        assert_waited(got, gains[victim])
        share = {task: got.parts[part] / got.total for task, part in names.items()}
        # Of what the two had together, which is stricter when others have had much.
        of_both = got.parts[names[heavy]] + got.parts[names[light]]
        for task in heavy, light:
            assert_within_10_points(got.parts[names[task]], of_both, *held[task])
        assert max(share[far], share[earlier], got.parts["self"] / got.total,
                   got.parts["throttled"] / got.total) < 0.02, got


def test_threads_of_one_row_wait_for_self(daemon, workload, cgroup):
    first = workload(cgroup=cgroup.child("a"), cpu=CPU)
    second = first.thread()
    asleep(first, second)
    d = installed(daemon, by_cgroup(cgroup), set_with("pid", EVENTS, f"pid = {first.pid}"),
                  set_with("thread", EVENTS, f"pid = {first.pid}", "by = thread"))
    with schedstats(first, second) as gains, second.spinning():
        held = burn_behind(first, 300_000, second)
    for name, key in ("cgroup", f"{cgroup}/a"), ("pid", "all"):
        got = measured(d, name)["n"][key]
        assert_waited(got, *gains.values())
        assert_within_10_points(got.parts["self"], got.total, *map(sum, zip(*held.values())))
        assert key not in got.parts
    got = now(d, "thread", "n", first.tid)
    assert_within_10_points(got.parts[str(second.tid)], got.total, *held[second])
    assert got.parts["self"] < 0.02 * got.total


def test_no_cgroup_passes_for_another_cause(cgroup, daemon, workload):
    """`cgroup` is the daemon's root, so that fixture comes first and ends last."""
    victim, top = workload(cgroup=cgroup.child("victim"), cpu=CPU), cgroup2_mount()
    names = "self", "kernel", "throttled", "other", str(victim.pid)
    rivals = [workload(cgroup=cgroup.child(name), cpu=CPU) for name in names]
    wrapper = ["sh", "-c", f'echo 0 >{cgroup.path}/cgroup.procs && exec "$@"', "sh",
               "unshare", "--cgroup", "--mount", "sh", "-c",
               f'umount {top} && mount -t cgroup2 none {top} && exec "$@"', "sh"]
    d = installed(daemon, set_with("rows", EVENTS, "cgroup = *", "by = cgroup"),
                  set_with("tasks", EVENTS, "cgroup = victim", "by = process"), wrapper=wrapper)
    escaped = {f"./{name}" for name in names}

    def waited_behind_all():
        victim.run("burn", 10_000)
        return escaped <= set(now(d, "tasks", "n", victim.pid).parts)

    with contextlib.ExitStack() as stack:
        for rival in rivals:
            stack.enter_context(rival.spinning())
        wait_for(waited_behind_all, "the victim to wait behind each rival")
    assert str(victim.pid) not in now(d, "tasks", "n", victim.pid).parts
    # Where no row is a task, a number can only be a cgroup.
    assert {*escaped - {f"./{victim.pid}"}, str(victim.pid)} <= set(
        now(d, "rows", "n", "victim").parts)


def sampled_share(d, key):
    """How much of the row's wait was in ticks that have partsSampled."""
    values = [row["values"]["n"] for sample in history(d, "cgroup", 2) for row in sample["rows"]
              if row["key"] == key]
    sampled = sum(value["delta"] for value in values if value.get("partsSampled"))
    return sampled / values[-1]["total"]


@pytest.mark.guest
def test_a_wait_behind_many_is_shared_by_estimate_and_says_so(service, workload, cgroup):
    """With 20 holders on the CPU, each wait spans more than are told apart."""
    victim = workload(cgroup=cgroup.child("victim"), cpu=CPU)
    crowd = [workload(cgroup=cgroup.child(f"crowd{i}"), cpu=CPU) for i in range(20)]
    # With a ninth of their weight, it waits while each of them has several turns.
    os.setpriority(os.PRIO_PROCESS, victim.pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)
    key, port = f"{cgroup}/victim", free_port()
    asleep(victim)
    d = installed(service, f"[daemon]\nprometheus = 127.0.0.1:{port}\n", by_cgroup(cgroup))
    with schedstats(victim) as gains, contextlib.ExitStack() as stack:
        for task in crowd:
            stack.enter_context(task.spinning())
        victim.run("burn", 12_000)
    got = measured(d, "cgroup")["n"][key]
    assert_waited(got, gains[victim])
    assert sampled_share(d, key) > 0.5
    with killed(d):
        pass
    d.tick("cgroup")
    values = {event: d.value("cgroup", event, key) for event in EVENTS}
    assert [name for name, value in values.items() if "partsEstimated" in value] == ["n"]
    assert not {"partsSampled", "estimated"} & set(values["n"])
    assert scrape(port).get("counterd_event_parts_estimated", set="cgroup", event="n",
                            cgroup=key) == 1


@pytest.mark.guest
def test_a_wait_behind_one_is_shared_exactly(daemon, workload, cgroup):
    victim, rival = (workload(cgroup=cgroup.child(name), cpu=CPU) for name in ("victim", "rival"))
    d = installed(daemon, by_cgroup(cgroup))

    def an_exact_tick():
        victim.run("burn", 20_000)
        return sampled_share(d, f"{cgroup}/victim") < 1

    with rival.spinning():
        wait_for(an_exact_tick, "a tick in which no stranger crowded the CPU")


@pytest.mark.parametrize("cpu_is, below", [
    pytest.param("idle", "", marks=pytest.mark.guest), ("busy", ""),
    pytest.param("busy", "inner", marks=pytest.mark.guest)])
def test_a_quota_shows_as_throttled(daemon, workload, cgroup, cpu_is, below):
    """Also where a neighbour takes the time that it may not use, or the quota is its parent's."""
    limited = cgroup.child("limited")
    task, rival = workload(cpu=CPU), workload(cgroup=cgroup.child("rival"), cpu=CPU)
    with cpu_quota(limited, task.pid, quota_usec=4000, period_usec=100_000,
                   below=below) as throttled:
        asleep(task)
        d = installed(daemon, by_cgroup(cgroup))
        start, held, steal = time.monotonic_ns(), throttled(), stolen(CPU)
        with schedstats(task) as gains, (rival.spinning() if cpu_is == "busy" else
                                         contextlib.nullcontext()):
            task.run("burn", 40_000)
        held, steal = throttled() - held, stolen(CPU) - steal
        slept = time.monotonic_ns() - start - gains[task].ran - gains[task].waited
        got = measured(d, "cgroup")["n"][str(limited)]
    assert held > 10 * gains[task].ran
    assert_waited(got, gains[task])
    # Less than all of the wait is throttling: after a refill, the task waits behind others.
    # cpu.stat can have more than counterd, which sees only waits: the cgroup may be throttled while
    # its task sleeps. And counterd's estimate uses a clock that leaves out stolen time.
    assert 0.9 * (held - slept - steal) <= got.parts["throttled"] <= 1.01 * held, got
    # The first throttling that it sees is an estimate on every kernel.
    assert d.value("cgroup", "n", str(limited))["partsEstimated"]


@pytest.mark.guest
def test_a_thread_of_io_uring_is_followed_like_any_other(daemon):
    """The kernel makes it without a fork."""
    def pollers():
        return [row for row in d.read("s")["rows"] if row["name"].startswith("iou-sqp")]

    d = installed(daemon, set_with("s", EVENTS, f"pid = {os.getpid()}", "by = thread"))
    parameters = (ctypes.c_uint32 * 30)(0, 0, IORING_SETUP_SQPOLL)
    with open(libc.syscall(SYS_IO_URING_SETUP, 1, parameters), "rb", buffering=0):
        [row] = wait_for(pollers, "the polling thread to run")
        got = measured(d, "s")["n"][row["key"]]
    assert got.count > 0 and not got.marked


@pytest.mark.guest
def test_a_daemon_in_a_pid_namespace_has_the_wait_or_a_reason(daemon, workload, cgroup):
    task, rival = workload(cgroup=cgroup.child("ours"), cpu=CPU), workload(cpu=CPU)
    asleep(task)
    d = prepare(daemon, by_cgroup(cgroup), wrapper=["unshare", "--mount-proc"])
    with children_in_a_new_pid_namespace():
        d.start()
    wait_open(d)
    if d.events("cgroup")["n"]["state"] == "unsupported":
        assert "PID namespace" in d.events("cgroup")["n"]["reason"]
        return
    task.run("getppid", 1)
    asleep(task)
    first = now(d, "cgroup", "plain", f"{cgroup}/ours")
    with schedstats(task) as gains, rival.spinning():
        task.run("burn", 100_000)
    last = now(d, "cgroup", "plain", f"{cgroup}/ours")
    assert not last.marked
    assert last.total - first.total == pytest.approx(gains[task].waited, rel=0.01)


def test_a_daemon_whose_clock_is_behind_adds_no_earlier_wait(daemon, workload, cgroup):
    task, rival = workload(cgroup=cgroup.child("ours"), cpu=CPU), workload(cpu=CPU)
    with rival.spinning():
        task.run("burn", 100_000)
    asleep(task)
    d = installed(daemon, by_cgroup(cgroup),
                  wrapper=with_clocks_shifted(-int(time.monotonic() / 2)))
    with schedstats(task) as gains, rival.spinning():
        task.run("burn", 100_000)
    assert_waited(now(d, "cgroup", "plain", f"{cgroup}/ours"), gains[task])
