"""Restarts and kills lose nothing, with a stand-in for systemd's fd store."""

import json
import random
import resource
import shutil
import threading
import time

import pytest

from harness import GETPPID, TIMEOUT, online_cpus, row_of, wait_for, workload_path
from harness.output import running

pytestmark = pytest.mark.tracepoints


def config(target, *more, interval="20ms"):
    return "\n".join([f"[set s]\nevents = {GETPPID}\ninterval = {interval}", target, *more, ""])


class Witness(threading.Thread):
    """Subscribes again and again, and keeps every sample that any process sent."""

    def __init__(self, daemon):
        super().__init__(daemon=True)
        self.service = daemon
        self.samples = []
        self.done = False

    def run(self):
        while not self.done:
            try:
                for sample in self.service.samples("s"):
                    self.samples.append(sample)
                    if self.done:
                        return
            except (ConnectionError, AssertionError):
                pass


@pytest.mark.parametrize("engine", ["perf", "bpf"])
def test_kills_at_random_instants(service, workload, cgroup, engine):
    task = workload(cgroup=cgroup)
    began = time.monotonic()
    d = service(config(f"cgroup = {cgroup}", f"engine = {engine}", "history = 10min",
                       interval="2ms"), activated=True)
    start_up = time.monotonic() - began
    epoch, expected, rng = d.tick("s")["epoch"], 0, random.Random(5)
    witness = Witness(d)
    witness.start()
    try:
        for _ in range(100):
            if not task.busy() or not expected:
                if expected:
                    task.wait()
                task.send("bursts", 200, 1000, "getppid", 50)
                expected += 200 * 50
            # Half fall in start-up or near it, and half among the ticks.
            if rng.random() < 0.5:
                d.kill()
                d.spawn()
                time.sleep(rng.uniform(0, start_up))
            else:
                d.kill()
                d.start()
                time.sleep(rng.uniform(0, 0.02))
        d.kill()
        task.wait()
        d.start()
        assert d.total("s", GETPPID) == expected
        wait_for(lambda: total_of(witness.samples[-1]) == expected, "the last counts")
    finally:
        witness.done = True
        witness.join(TIMEOUT)

    seen = witness.samples
    assert {sample["epoch"] for sample in seen} == {epoch}
    for before, after in zip(seen, seen[1:]):
        assert before["seq"] < after["seq"] and total_of(before) <= total_of(after)

    kept = [reply["sample"] for reply in d.stream("History", set="s")]
    assert [sample["seq"] for sample in kept] == list(range(1, len(kept) + 1))
    assert sum(row_of(sample)["values"][GETPPID]["delta"] for sample in kept) == expected
    assert all(total_of(kept[sample["seq"] - 1]) == total_of(sample)
               for sample in seen if sample["seq"] <= len(kept))
    assert len(d.store.names()) == 2
    assert "new epoch" not in d.log()


def total_of(sample):
    return row_of(sample)["values"][GETPPID]["total"]


TARGETS = {
    "pid": ("pid = {pid}", "all"),
    "tid": ("tid = {pid}", "all"),
    "pid by process": ("pid = {pid}\nby = process", "{pid}"),
    "pid by thread": ("pid = {pid}\nby = thread", "{pid}"),
    "process": ("process = {name}", "all"),
    "process by process": ("process = {name}\nby = process", "{pid}"),
    "cgroup": ("cgroup = {cgroup}", "all"),
    "cgroup by cpu": ("cgroup = {cgroup}\nby = cpu", "{cpu}"),
    "glob": ("cgroup = {top}/*", "all"),
    "glob by cgroup": ("cgroup = {top}/*\nby = cgroup", "{cgroup}"),
    "unit": ("unit = {name}.service", "all"),
    "machine": ("", "all"),
    "machine by cpu": ("by = cpu", "{cpu}"),
    "machine by process": ("by = process", "{pid}"),
    "machine by thread": ("by = thread", "{pid}"),
}
BPF_ONLY = {"machine by process", "machine by thread"}
# The perf engine cannot tell whether a match came and went while it was away, or a task made an
# exec that took its counters.
MARKED_ON_PERF = {"glob", "unit", "pid", "tid", "pid by process", "pid by thread", "process",
                  "process by process"}


@pytest.mark.parametrize("target, engine", [
    pytest.param(target, engine, marks=[pytest.mark.group("forks")] * (engine == "perf"))
    for target in TARGETS for engine in ("bpf", "perf")
    if engine == "bpf" or target not in BPF_ONLY])
def test_every_target_counts_while_the_daemon_is_away(service, workload, cgroup, target, engine):
    name = cgroup.name[-13:]
    inner = cgroup.child(f"{name}.service")
    cpu = online_cpus()[-1]
    task = workload(cgroup=inner, name=name, cpu=cpu)
    lines, key = (text.format(pid=task.pid, name=name, cgroup=inner, top=cgroup, cpu=cpu)
                  for text in TARGETS[target])
    # A size that no one else on the machine writes.
    size = 100_000 + task.pid
    # As for GETPPID_ON_PERF.
    event = "sys_exit_write if ret" if engine == "perf" else "sys_enter_write if count"
    d = service(f"[set s]\nevent.w = syscalls:{event} == {size}\n"
                f"interval = 20ms\nengine = {engine}\n{lines}\n")
    task.writes(1, size)
    d.wait_total("s", "w", 1, key)
    before = d.tick("s")

    d.kill()
    task.writes(20, size)
    d.start()
    assert d.total("s", "w", key) == 21
    d.stop()
    task.writes(300, size)
    d.start()
    task.writes(4000, size)

    after = d.tick("s")
    marks = {"estimated"} if engine == "perf" and target in MARKED_ON_PERF else set()
    assert d.value("s", "w", key).keys() == {"delta", "total"} | marks
    assert d.total("s", "w", key) == 4321
    assert (after["epoch"], after["generation"]) == (before["epoch"], before["generation"])
    assert row_of(after, key).get("id") == row_of(before, key).get("id")
    assert after["seq"] > before["seq"]


def test_breakpoints_and_uprobes_go_on(service, workload, cgroup):
    task = workload(cgroup=cgroup)
    d = service(f"""
        [set b]
        pid = {task.pid}
        event.n = mem:{task.address():#x}/8:w:u
        [set u]
        cgroup = {cgroup}
        event.n = uprobe:{workload_path()}:workload_function
    """)
    for _ in range(5):
        d.kill()
        task.stores(7)
        task.calls(9)
        d.start()
    assert (d.total("b", "n"), d.total("u", "n")) == (35, 45)


def test_first_sample_has_its_true_duration(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}", "history = 1min"))
    d.tick("s")
    d.kill()
    left = time.monotonic()
    task.getppid(77)
    time.sleep(0.3)
    away = time.monotonic() - left
    d.start()
    d.tick("s")

    kept = [reply["sample"] for reply in d.stream("History", set="s")]
    [first] = [sample for sample in kept if row_of(sample)["values"][GETPPID]["delta"]]
    assert row_of(first)["values"][GETPPID] == {"delta": 77, "total": 77}
    assert first["durationUsec"] >= away * 1e6
    previous = kept[kept.index(first) - 1]
    assert first["timeUsec"] - previous["timeUsec"] == pytest.approx(first["durationUsec"], rel=0.2)


@pytest.mark.parametrize("engine", ["perf", "bpf"])
def test_targets_that_come_and_go_meanwhile(service, workload, cgroup, engine):
    stays, ends, late = (cgroup.child(name) for name in ("stays", "ends", "late"))
    d = service(config(f"cgroup = {cgroup}/*", "by = cgroup", f"engine = {engine}",
                       "history = 1min"))
    added = cgroup.child("added")
    d.wait_counting("s", GETPPID, added)
    d.tick("s")
    tasks = [workload(cgroup=group) for group in (stays, ends, added)]
    d.wait_stored(4 * len(online_cpus()) if engine == "perf" else 0)
    d.kill()
    for task in tasks:
        task.getppid(11)
    tasks[1].exit()
    ends.remove()
    new = cgroup.child("new")
    d.start()

    task = workload(cgroup=new)
    d.wait_counting("s", GETPPID, new)
    task.getppid(5)
    assert [d.total("s", GETPPID, key) for key in (stays, added, late, new)] == [11, 11, 0, 5]
    wait_for(lambda: not row_of(d.tick("s"), ends), "the ended row to go")
    last = [row for reply in d.stream("History", set="s") for row in reply["sample"]["rows"]
            if row.get("gone")]
    assert [(row["key"], row["values"][GETPPID]["total"]) for row in last] == [(ends.name, 11)]


@pytest.mark.parametrize("engine", ["perf", "bpf"])
@pytest.mark.parametrize("ends", ["before", "after"])
def test_a_kill_in_the_interval_of_a_brief_cgroup(service, workload, cgroup, engine, ends):
    d = service(config(f"cgroup = {cgroup}/*", "by = cgroup", f"engine = {engine}", interval="1h"))
    brief = cgroup.child("brief")
    d.wait_counting("s", GETPPID, brief)
    if engine == "perf":
        d.wait_saved(brief.name)
        d.wait_stored(len(online_cpus()))
    task = workload(cgroup=brief)
    task.getppid(100)
    if ends == "after":
        d.kill()
    task.exit()
    brief.remove()
    d.kill()
    d.start()
    assert d.total("s", GETPPID, brief) == 100


@pytest.mark.parametrize("engine", ["perf", "bpf"])
@pytest.mark.parametrize("by", ["total", "cgroup"])
def test_a_first_match_that_nobody_has_asked_about(service, workload, cgroup, engine, by):
    """No tick and no query comes between the match and the kill."""
    d = service(config(f"cgroup = {cgroup}/*", f"by = {by}", f"engine = {engine}", interval="1h"))
    brief = cgroup.child("brief")
    if engine == "perf":
        d.wait_stored(len(online_cpus()))
    d.kill()
    task = workload(cgroup=brief)
    task.getppid(100)
    task.exit()
    brief.remove()
    d.start()
    assert d.total("s", GETPPID, brief if by == "cgroup" else "all") == 100


def test_a_process_that_ends_meanwhile_leaves_its_counts(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}"))
    d.kill()
    task.run("brief-children", 3, "getppid", 10)
    task.getppid(4)
    task.exit()
    d.start()
    assert d.total("s", GETPPID) == 34


@pytest.mark.parametrize("engine", ["perf", "bpf"])
def test_a_thread_that_execs_meanwhile_is_counted_as_the_leader(service, workload, tmp_path,
                                                                engine):
    child = workload().child()
    thread = child.thread()
    d = service(config(f"pid = {child.pid}", "by = thread", f"engine = {engine}"))
    child.getppid(5)
    d.kill()
    thread.send("exec", shutil.copy(workload_path(), tmp_path / "other"))
    child.wait()
    d.start()
    child.getppid(1000)
    value = d.value("s", GETPPID, child.pid)
    assert (value["total"], "estimated" in value) == (1005, engine == "perf")


@pytest.mark.group("forks")
def test_thousands_of_fds(service, workload):
    threads, hard = 1500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    task = workload()
    task.run("threads", threads)
    d = service(config(f"pid = {task.pid}", "events = page-faults, context-switches, task-clock",
                       "engine = perf", interval="200ms"),
                rlimits={resource.RLIMIT_NOFILE: (1024, hard)})
    fds = d.perf_fd_count()
    assert fds >= 4 * threads
    for _ in range(3):
        d.kill()
        task.run("each", "getppid", 2)
        d.start()
    assert d.total("s", GETPPID) == 6 * threads
    wait_for(lambda: d.perf_fd_count() == fds, "no counter to be open twice")
    assert len(d.store.fds) <= 3


def test_config_changed_meanwhile(service, workload):
    task = workload()

    def sets(*names, extra=""):
        return "".join(f"[set {name}]\npid = {task.pid}\nevents = {GETPPID}\ninterval = 20ms\n"
                       + (extra if name == "changed" else "") for name in names)

    d = service(sets("same", "changed", "removed"))
    before = {name: d.tick(name) for name in d.sets()}
    d.kill()
    task.getppid(10)
    d.write_config(sets("added", "changed", "same", extra="event.w = syscalls:sys_enter_write\n"))
    d.start()
    task.getppid(1)
    task.writes(3, 1)

    assert {name: d.total(name, GETPPID) for name in d.sets()} == {
        "same": 11, "changed": 11, "added": 1}
    assert d.total("changed", "w") == 3
    for name, generation in ("same", 1), ("changed", 2):
        after = d.tick(name)
        assert (after["epoch"], after["generation"]) == (before[name]["epoch"], generation)

    d.kill()
    d.write_config(sets("removed"))
    d.start()
    assert d.total("removed", GETPPID) == 0
    assert d.tick("removed")["epoch"] != before["removed"]["epoch"]


def test_a_kill_straight_after_a_reload(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}", interval="1h"))
    d.reload(config(f"pid = {task.pid}", "event.w = syscalls:sys_enter_write", interval="1h"))
    d.kill()
    task.getppid(2)
    task.writes(3, 1)
    d.start()
    assert (d.total("s", GETPPID), d.total("s", "w"), d.read("s")["generation"]) == (2, 3, 2)


def test_a_start_with_a_wrong_config_loses_nothing(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}"))
    d.stop()
    d.write_config("[set s]\nevnets = page-faults\n")
    d.spawn()
    assert d.wait() == 1
    task.getppid(8)
    d.write_config(config(f"pid = {task.pid}"))
    d.start()
    assert d.total("s", GETPPID) == 8


def test_enabled_and_disabled_are_kept(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}", interval="1h"))
    task.getppid(5)
    for method, state, total in ("Disable", "disabled", 5), ("Enable", "counting", 105):
        d.call(method, set="s")
        d.kill()
        task.getppid(100)
        d.start()
        assert (d.sets()["s"]["state"], d.total("s", GETPPID)) == (state, total)


def test_a_firing_alert_is_kept_and_not_announced_again(service, workload):
    task = workload()
    d = service(config(f"pid = {task.pid}", f'alert.idle = "{GETPPID}" < 1'))
    d.wait_log("alert idle firing")
    before = next(d.stream("Alerts"))["alerts"]
    d.tick("s")
    d.kill()
    d.start()
    d.tick("s")
    assert next(d.stream("Alerts"))["alerts"] == before != []
    assert d.log().count("alert idle") == 1


@pytest.mark.parametrize("activated", [False, True])
def test_watch_goes_on(service, workload, activated):
    task = workload()
    d = service(config(f"pid = {task.pid}", "history = 1min"), activated=activated)
    samples = []
    with running(d.ctl_start("watch", "s", "--json")) as (out, _):
        for end, total in (d.kill, 6), (d.stop, 12), (d.kill, 18):
            samples.append(json.loads(out.next()))
            end()
            task.getppid(6)
            d.start()
            while total_of(samples[-1]) < total:
                samples.append(json.loads(out.next()))
    assert [sample["seq"] - samples[0]["seq"] for sample in samples] == list(range(len(samples)))
    assert sum(row_of(sample)["values"][GETPPID]["delta"] for sample in samples) == 18
