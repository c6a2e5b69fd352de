"""A tick looks only at the rows that changed, and misses nothing by that.

The daemon is that of tests/audit, which also goes through every row and aborts on a difference.
"""

import collections
import os
import random
import re
import statistics
import threading
from pathlib import Path

import pytest

from harness import GETPPID, binary, wait_for
from harness.varlink import row_of

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.guest]

FD = 700 + os.getpid() % 100_000
SEEKS = f"syscalls:sys_enter_lseek/key=whence/ if fd == {FD}"


def audited(service, config, **options):
    return service(config, program=binary("tests/audit/counterd"), **options)


def rest(d, name="s"):
    """Lets enough ticks pass for the rows that do nothing to be left alone."""
    list(d.samples(name, count=4))


def test_a_tick_among_idle_rows_reads_and_saves_little(service, workload, cgroup):
    children = [cgroup.child(f"g{i}") for i in range(200)]
    d = audited(service, f"""
        [set s]
        cgroup = {cgroup}/*
        by = cgroup
        events = {GETPPID}, page-faults
        event.seeks = {SEEKS}
        interval = 20ms
        history = 1h
        alert.busy = page-faults > 1000000
    """, env={"COUNTERD_AUDIT_WORK": 1})
    task = workload(cgroup=children[0])
    for child in children:
        child.add(task.pid)
        task.seeks(1, FD, 0)
    rest(d)
    start = len(d.log())
    for _ in range(30):
        task.getppid(1)
        task.seeks(1, FD, 0)
        d.tick("s")
    work = collections.defaultdict(list)
    for what, count in re.findall(r"^work: (\w+) (\d+)$", d.log()[start:], re.M):
        work[what].append(int(count))
    whole = max(map(int, re.findall(r"^work: bytes (\d+)$", d.log(), re.M)))

    # Medians, since a loss elsewhere on the machine marks all rows for a tick.
    assert statistics.median(work["rows"]) <= 1
    assert statistics.median(work["accounts"]) <= 1
    assert statistics.median(work["bytes"]) < whole / 10
    assert d.total("s", GETPPID, str(children[-1])) == 30


class Tree:
    """Cgroups that come and go, with one task that visits them, and what each must count."""

    def __init__(self, rng, root, task):
        self.rng, self.root, self.task = rng, root, task
        self.living, self.truth = [], {}
        for _ in range(20):
            self.make()

    def make(self):
        child = self.root.child(f"g{len(self.truth)}")
        self.living.append(child)
        self.truth[str(child)] = {"n": 0, "seeks": 0}

    def remove(self):
        if len(self.living) > 5:
            self.living.pop(self.rng.randrange(len(self.living))).remove()

    def work(self):
        child, n = self.rng.choice(self.living), self.rng.randrange(1, 50)
        child.add(self.task.pid)
        self.task.getppid(n)
        self.task.seeks(n + 1, FD, 0, whence=n % 3)
        self.root.add(self.task.pid)
        self.truth[str(child)]["n"] += n
        self.truth[str(child)]["seeks"] += n + 1


@pytest.mark.parametrize("seed", [1, 2])
def test_rows_that_wake_now_and_then_are_exact_across_kills(service, workload, cgroup, seed):
    rng = random.Random(seed)
    tree = Tree(rng, cgroup, workload(cgroup=cgroup))
    config = f"""
        [set s]
        cgroup = {cgroup}/*
        by = cgroup
        event.n = {GETPPID}
        event.seeks = {SEEKS}
        metric.rest = seconds - n
        interval = 10ms
        history = 1h
    """
    d = audited(service, config)
    d.wait_counting("s", "seeks", str(tree.living[0]))
    steps = {tree.work: 20, tree.make: 3, tree.remove: 3, lambda: d.tick("s"): 10,
             lambda: d.read("s"): 1,
             lambda: d.reload(config + f"max-rows = {rng.randrange(100, 9999)}"): 1}
    for _ in range(3):
        for step in rng.choices(list(steps), list(steps.values()), k=40):
            step()
        d.kill()
        tree.work()
        d.start()
    rest(d)

    got = {key: {"n": 0, "seeks": 0} for key in tree.truth}
    for reply in d.stream("History", set="s"):
        for row in reply.get("sample", {}).get("rows", []):
            for event, value in row["values"].items():
                got[row["key"]][event] += value.get("delta", 0)
    assert got == tree.truth


def shown(d, key):
    """From a tick, since Read looks at every row."""
    return row_of(d.tick("s"), str(key))


@pytest.mark.parametrize("by", ["process", "thread"])
def test_a_sleeping_task_follows_its_moves_and_renames(service, workload, cgroup, by):
    first, second = cgroup.child("first"), cgroup.child("second")
    process = workload(cgroup=first)
    thread = process.thread()
    key = thread.tid if by == "thread" else process.pid
    d = audited(service, f"[set s]\npid = {process.pid}\nby = {by}\nevents = {GETPPID}\n"
                "interval = 10ms")
    thread.getppid(1)
    rest(d)
    assert shown(d, key)["labels"]["cgroup"] == str(first)

    second.add(process.pid)
    wait_for(lambda: shown(d, key)["labels"]["cgroup"] == str(second), "the new cgroup")
    rest(d)
    process.rename("renamed")
    wait_for(lambda: "renamed" in (shown(d, key)["name"], shown(d, key)["labels"].get("process")),
             "the new name")


def test_a_thread_that_another_renames_gets_its_name(service):
    """Only a thread of the same process may do that, so they are this one's."""
    done = threading.Event()
    sleeper = threading.Thread(target=done.wait)
    d = audited(service, f"[set s]\npid = {os.getpid()}\nby = thread\nevents = {GETPPID}\n"
                "interval = 10ms")
    sleeper.start()
    try:
        rest(d)
        Path(f"/proc/self/task/{sleeper.native_id}/comm").write_text("from-outside")
        wait_for(lambda: shown(d, sleeper.native_id)["name"] == "from-outside", "the new name")
    finally:
        done.set()
        sleeper.join()
