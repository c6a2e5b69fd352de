"""Sums, parts and buckets go on through reloads, kills and a full table, or are marked."""

import contextlib
import os
import time
from collections import Counter

import pytest

from harness import GETPPID, NOBODY, row_of, wait_for
from harness.capabilities import granting
from harness.installed import away, installed, killed, wait_open
from harness.kernel_objects import exists, free_cells, open_objects, stored_objects
from harness.measures import (ALLOCATE, SEEK, Measured, active, despite_skips, measured, new_tag,
                              now, set_with)
from harness.withheld import count_runs

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

ALL = f"{SEEK}/sum=offset,key=whence,hist/"
PAIR = f"{SEEK}/until={ALLOCATE},match=fd+offset,hist/"


class Seeker:
    """Makes calls that differ each time, and remembers them as (whence, offset)."""

    def __init__(self, task):
        self.task, self.tag, self.made = task, new_tag(), []

    def work(self):
        """Returns the place in `made` where the next work begins."""
        first, whence = 1 + 10 * len(self.made), len(self.made) % 7
        self.task.seeks(10, self.tag, first, step=3, whence=whence)
        self.made += [(whence, first + 3 * i) for i in range(10)]
        return len(self.made)


def test_reloads_add_change_and_remove_an_event(daemon, workload, cgroup):
    def config(**events):
        return set_with("s", {"kept": ALL, **events}, f"cgroup = {cgroup}")

    seeker = Seeker(workload(cgroup=cgroup))
    d = installed(daemon, config())
    since = seeker.work()
    for event, truth in [
            (f"{SEEK}/sum=offset,hist/", lambda made: Measured.of(made, keyed=False)),
            (f"{SEEK}/key=whence/", lambda made: Measured.counting(Counter(k for k, _ in made))),
            (f"{SEEK}/key=whence/ if offset & 1",
             lambda made: Measured.counting(Counter(k for k, offset in made if offset & 1))),
            (None, None),
            (f"{SEEK}/sum=offset,hist/", lambda made: Measured.of(made, keyed=False))]:
        d.reload(config(**{"n": event} if event else {}))
        wait_open(d)
        until = seeker.work()
        if event:
            assert now(d, "s", "n") == truth(seeker.made[since:]), event
        assert now(d, "s", "kept") == Measured.of(seeker.made)
        since = until


def test_reloads_under_way_lose_no_call(daemon, workload, cgroup):
    task, tag = workload(cgroup=cgroup), new_tag()
    configs = [set_with("s", {"kept": ALL, **more}, f"cgroup = {cgroup}", interval="10ms")
               for more in ({}, {"a": f"{SEEK}/key=fd/"}, {"b": PAIR, "c": "cpu-wait"})]
    d = installed(daemon, configs[0])
    for config in 2 * configs[::-1]:
        task.send("bursts", 100, 1000, "seeks", 20, tag, 1, 1, 4)
        d.reload(config)
        task.wait()
    assert now(d, "s", "kept") == Measured.of(600 * [(4, i) for i in range(1, 21)])


def test_two_sets_share_an_event(daemon, workload, cgroup):
    seeker = Seeker(workload(cgroup=cgroup))
    first = set_with("first", {"n": ALL}, f"cgroup = {cgroup}")
    second = set_with("second", {"n": ALL}, f"cgroup = {cgroup}", interval="70ms")
    d = installed(daemon, first)
    programs = {item for item in open_objects(d.pid) if item[0] == "prog"}
    since = seeker.work()
    d.reload(first + second)
    wait_open(d)
    assert {item for item in open_objects(d.pid) if item[0] == "prog"} == programs
    seeker.work()
    assert measured(d, "first")["n"]["all"] == Measured.of(seeker.made)
    seeker.work()
    d.reload(second)
    seeker.work()
    assert measured(d, "second")["n"]["all"] == Measured.of(seeker.made[since:])


def test_disable_and_enable(daemon, workload, cgroup):
    seeker = Seeker(workload(cgroup=cgroup))
    d = installed(daemon, set_with("s", {"n": ALL, "own": f"{SEEK}/sum=offset,hist/"},
                                   f"cgroup = {cgroup}"),
                  set_with("steady", {"n": ALL}, f"cgroup = {cgroup}"))
    stop = seeker.work()
    d.call("Disable", set="s")
    start = seeker.work()
    d.tick("steady")
    assert d.value("s", "n")["reason"] == "disabled"
    d.call("Enable", set="s")
    seeker.work()
    wanted = seeker.made[:stop] + seeker.made[start:]
    assert now(d, "s", "n") == Measured.of(wanted)
    assert now(d, "s", "own") == Measured.of(wanted, keyed=False)
    assert measured(d, "steady")["n"]["all"] == Measured.of(seeker.made)


@pytest.mark.parametrize("how", [pytest.param("kill", marks=pytest.mark.guest), "stop"])
def test_work_while_no_daemon_runs(service, workload, cgroup, how):
    steady = cgroup.child("steady")
    task = workload(cgroup=steady)
    seeker, events = Seeker(task), {"n": ALL}
    d = installed(service, set_with("cgroups", events, f"cgroup = {cgroup}/*", "by = cgroup"),
                  set_with("pid", events, f"pid = {task.pid}"),
                  set_with("threads", events, f"pid = {task.pid}", "by = thread"))
    brief, threads = {}, {}
    for i in range(3):
        seeker.work()
        d.tick("cgroups")
        seeker.work()
        getattr(d, how)()
        seeker.work()
        child = cgroup.child(f"brief{i}")
        pid = task.run("in-cgroup", child.path, "seeks", 2, seeker.tag, 50 + i, 0, 9)
        brief[str(child)] = threads[str(pid)] = Measured.of(2 * [(9, 50 + i)])
        child.remove()
        d.start()
    own = Measured.of(seeker.made)
    assert active(measured(d, "cgroups")["n"]) == {str(steady): own, **brief}
    assert active(measured(d, "threads")["n"]) == {str(task.tid): own, **threads}
    assert now(d, "cgroups", "n", steady) == own
    assert measured(d, "pid")["n"]["all"] == now(d, "pid", "n") == Measured.of(
        seeker.made + [(9, 50 + i) for i in range(3) for _ in range(2)])


def test_kills_among_calls_and_ticks(service, workload, cgroup):
    task, tag = workload(cgroup=cgroup), new_tag()
    d = installed(service, set_with("s", {"n": ALL}, f"cgroup = {cgroup}", interval="2ms"))
    for i in range(15):
        task.send("bursts", 50, 1000, "seeks", 10, tag, 1, 100, i)
        time.sleep(i / 500)
        d.kill()
        d.start()
        task.wait()
    truth = Measured.of(50 * [(i, 1 + 100 * j) for i in range(15) for j in range(10)])
    assert measured(d, "s")["n"]["all"] == now(d, "s", "n") == truth


@pytest.mark.parametrize("how", ["reload", "kill"])
def test_a_pair_spans_the_change(service, workload, how):
    task, tag = workload(), new_tag()
    config = set_with("s", {"matched": PAIR, "thread": f"{SEEK}/until={ALLOCATE},hist/"},
                      f"pid = {task.pid}")
    d = installed(service, config)
    earliest = time.monotonic_ns()
    task.seeks(1, tag, 0)
    began = time.monotonic_ns()
    if how == "reload":
        d.reload(config + "events = faults\n")
    else:
        d.kill()
        d.start()
    least = time.monotonic_ns() - began
    task.run("allocates", 1, tag, 0, 0)
    most = time.monotonic_ns() - earliest
    for event in "matched", "thread":
        got = now(d, "s", event)
        assert (got.count, got.marked) == (1, False) and least <= got.total <= most


def test_nothing_is_left_behind(service, workload, cgroup):
    def kinds():
        return Counter(kind for kind, _ in open_objects(d.pid)) + Counter(fds=d.fd_count())

    def left(objects):
        return [item for item in objects if item[0] != "perf_event" and exists(*item)]

    seeker = Seeker(workload(cgroup=cgroup))
    plain = set_with("s", {"calls": GETPPID}, f"cgroup = {cgroup}")
    full = plain + set_with("more", {
        "n": ALL, "pair": PAIR, "classic": "signal:signal_generate/key=comm/",
        "disk": "block:block_rq_issue/sum=bytes/", "waiting": "cpu-wait/key=cause,hist/"},
        f"cgroup = {cgroup}")
    d = installed(service, plain)
    # A daemon that follows a kill has one more fd, for its count of crashes.
    d.kill()
    d.start()
    list(d.samples("s", count=3))
    before, seen = kinds(), set()
    for kill in False, True, False:
        d.reload(full)
        wait_open(d)
        since = len(seeker.made)
        with killed(d) if kill else contextlib.nullcontext():
            seeker.work()
        assert now(d, "more", "n").total == sum(offset for _, offset in seeker.made[since:])
        seen |= open_objects(d.pid)
        d.reload(plain)
        wait_for(lambda: kinds() <= before, lambda: f"{kinds()} to be {before} again")
    wait_for(lambda: stored_objects(d) <= open_objects(d.pid), "the store to let go")
    wait_for(lambda: not left(seen - open_objects(d.pid)), "the kernel to free what was closed")
    d.stop()
    d.store.empty()
    wait_for(lambda: not left(seen), lambda: f"the kernel to free {left(seen)}")


def many_keys(fixture, cgroup, *lines):
    """Each key's part is a multiple of the key."""
    return installed(fixture, set_with("s", {"n": f"{SEEK}/sum=offset,key=offset/", "few": ALL},
                                       f"cgroup = {cgroup}", *lines, interval="20ms"))


def wait_room(d):
    """For a batch of 4,000 keys. A thread replaces tables, and ticks do not wait for it."""
    wait_for(lambda: free_cells(d.pid) > 5000, "a table of cells to be replaced")


@pytest.mark.parametrize("n, kills", [(100_000, False), (100_000, True),
                                      pytest.param(20_000, True, marks=pytest.mark.guest)])
def test_more_keys_than_the_table_holds(service, workload, cgroup, n, kills):
    task, tag = workload(cgroup=cgroup), new_tag()
    d = many_keys(service, cgroup)
    for batch, first in enumerate(range(1, n, 4000)):
        with killed(d) if kills and batch % 3 == 1 else contextlib.nullcontext():
            task.seeks(4000, tag, first, step=1)
        if kills and batch % 3 == 0:
            d.kill()
            d.start()
        list(d.samples("s", count=2))
        wait_room(d)
    # Keys of a table that has been replaced come again.
    task.seeks(4000, tag, 1, step=1)
    rows = measured(d, "s")
    offsets, got = [*range(1, n + 1), *range(1, 4001)], rows["n"]["all"]
    assert rows["few"]["all"] == Measured.of((0, offset) for offset in offsets)
    assert (got.total, got.marked, len(got.parts)) == (sum(offsets), False, 513)
    assert all(total == 2 * int(key) for key, total in got.parts.items() if key != "other")


def test_the_table_is_replaced_while_calls_go_on(daemon, workload, cgroup):
    steady, filler, tag = workload(cgroup=cgroup), workload(cgroup=cgroup), new_tag()
    d = many_keys(daemon, cgroup)
    for first in range(1, 60_000, 4000):
        steady.send("seeks", 50_000, tag, 1, 0, 1)
        filler.seeks(4000, tag, first, step=1)
        list(d.samples("s", count=2))
        steady.wait()
        wait_room(d)
    got = measured(d, "s")["few"]["all"]
    assert (got.parts, got.count, got.marked) == (
        {"0": sum(range(60_001)), "1": 750_000}, 810_000, False)


@pytest.mark.parametrize("how", ["frozen", "killed"])
def test_a_table_that_fills_while_the_daemon_is_away_is_marked(service, workload, cgroup, how):
    task, tag = workload(cgroup=cgroup), new_tag()
    d = many_keys(service, cgroup)
    with away(d, how):
        task.seeks(100_000, tag, 1, step=1)
    before = measured(d, "s")["n"]["all"]
    assert before.marked and 0 < before.total <= sum(range(100_001))
    wait_room(d)
    assert "incomplete" not in row_of(d.tick("s"))["values"]["n"]
    task.seeks(100, tag, 1 << 20, step=1)
    assert now(d, "s", "n").total - before.total == sum(range(1 << 20, (1 << 20) + 100))


@pytest.mark.guest
def test_runs_that_the_kernel_skips_are_marked(daemon, workload):
    """It skips a classic program in an interrupt that comes during a call on a BPF map."""
    def falls_short():
        task.run("map-lookups", 500_000)
        least = raw_runs() - before
        return now(d, "s", "n").total - first.total < least

    task = workload()
    d = installed(daemon, set_with("s", {"n": "timer:hrtimer_expire_entry/key=function/"}))
    with contextlib.ExitStack() as stack:
        raw_runs = count_runs("hrtimer_expire_entry", stack)
        # The daemon's span is a little longer at both ends. The skipped ticks soon outweigh that.
        first, before = now(d, "s", "n"), raw_runs()
        wait_for(falls_short, "the kernel to skip a run")
    assert measured(d, "s")["n"]["all"].marked
    wait_for(lambda: "incomplete" not in row_of(d.tick("s"))["values"]["n"], "a tick with no mark")


@pytest.mark.group("hidden")
@pytest.mark.guest
@pytest.mark.smp
def test_a_run_that_a_tick_interrupts_is_not_taken_for_skipped(daemon, workload):
    """With slow programs on a tracepoint, most ticks find the other CPU among them."""
    cpus, task, n_each = sorted(os.sched_getaffinity(0)), workload(), 0
    slow = " && ".join(f'!(newcomm ~ "*#{i}*")' for i in range(30))
    events = {f"e{i}": f"task:task_rename/key=newcomm/ if pid == {task.pid} && {slow} && pid > {i}"
              for i in range(3)}
    d = installed(daemon, set_with("s", events, interval="10ms"),
                  wrapper=["taskset", "-c", str(cpus[0])])
    task.pin(cpus[-1])
    last = d.tick("s")["seq"] + 50
    while d.tick("s")["seq"] < last:
        task.run("renames", 2000, "this", "that")
        n_each += 1000
    assert despite_skips(d, "s") == dict.fromkeys(
        events, {"all": Measured.counting({"this": n_each, "that": n_each})})


@pytest.mark.parametrize("lacks", ["engine", "capability"])
def test_without_bpf_they_have_a_reason_and_the_rest_count(daemon, workload, cgroup, lacks):
    task = workload(cgroup=cgroup)
    measures = {"sum": ALL, "pair": PAIR, "waiting": "cpu-wait",
                "woken": "sched:sched_waking/owner/"}
    d = daemon(set_with("s", {**measures, "calls": GETPPID}, f"cgroup = {cgroup}",
                        "engine = perf" if lacks == "engine" else ""), start=False,
               wrapper=granting(NOBODY, ("PERFMON", "DAC_READ_SEARCH")) * (lacks == "capability"))
    d.directory.chmod(0o777)
    d.start()
    d.wait_counting("s", "calls")
    task.getppid(12)
    task.seeks(3, new_tag(), 100)
    assert d.total("s", "calls") == 12
    for name in measures:
        value = d.value("s", name)
        assert value.keys() == {"reason"} and value["reason"] in ("unsupported", "denied")
        assert "BPF" in d.events("s")[name]["reason"]
