"""The released daemon counts and ends, and this build goes on from its live fds and BPF maps."""

import collections
import contextlib
import itertools
import os
import shutil
import subprocess
from typing import NamedTuple

import pytest

from harness import (GETPPID, SOURCE, Cgroup, Workload, machine, online_cpus, row_of,
                     wait_for, workload_path)
from harness.every_set import EVERY_SET, as_released
from harness.fdstore import Service
from harness.kernel_objects import open_objects, stored_objects
from harness.sysfs import write_tree
from harness.wait import repeating

RELEASE = "f49b2c1a653979067ae0aabe0f6b95e037d05317"
# The first run builds it.
BUILD_SECONDS = 900

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.time_limit(BUILD_SECONDS),
              pytest.mark.alone("another daemon's program would mark it")]

# As under the installed unit, where the released daemon scans /proc.
WITHOUT_NET_ADMIN = ["setpriv", "--bounding-set=-net_admin"]
# Only this test writes so many bytes at once, which makes the whole machine's count exact.
WRITE_SIZE = 900_001 + 2 * (os.getpid() % 50_000)
TOPOLOGY = ("core", "socket", "node")
WITH_UPROBE = ("machine-total-auto", "cgroup-total-auto", "glob-cgroup-auto", "tid-total-auto")
serials = itertools.count()


@pytest.fixture(scope="module")
def released():
    result = subprocess.run([SOURCE / "tools/released.sh", RELEASE], stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, text=True, timeout=BUILD_SECONDS)
    if result.returncode == 3:
        pytest.skip(f"builds commit {RELEASE[:7]}, and this tree has no git history")
    result.check_returncode()
    return result.stdout.strip()


class Worker(NamedTuple):
    """A task, where it runs, and the kinds of target that cover it."""
    task: object
    cpu: int
    cgroup: Cgroup
    targets: frozenset

    def row_key(self, by):
        keys = {"cpu": self.cpu, "cgroup": self.cgroup, "process": self.task.pid,
                "thread": self.task.tid}
        return str(keys.get(by, "all"))


class Upgrade(contextlib.ExitStack):
    """A service with a family of tasks, a stranger, the released daemon, and the true counts."""

    def begin(self, released, directory, kinds=EVERY_SET, wrapper=WITHOUT_NET_ADMIN):
        self.kinds, self.workers, self.made = kinds, [], collections.Counter()
        self.name = f"u{os.getpid()}-{next(serials)}"
        self.program = shutil.copy(workload_path(), directory / "workload")
        self.root = self.enter_context(Cgroup.create())
        self.home = self.root.child(f"system.slice/{self.name}.service")
        self.family = {"machine", "cgroup", "glob", "unit", "process", "pid"}

        self.master = self.start_worker(self.home, self.family, self.name)
        self.thread = self.add(self.master.task.thread(), self.home, self.family | {"tid"})
        self.start_worker(self.root.child("stranger"), {"machine"})
        self.daemon = self.enter_context(Service(
            "".join(map(self.config, kinds)), program=released, wrapper=wrapper))
        self.callback(lambda: print(*(line for line in self.daemon.log().splitlines()
                                      if "alert always" not in line), sep="\n"))

        self.add_child(self.master)
        self.add_child(self.master).task.rename("helper")
        # Nothing in /proc will tie this orphan to the target: neither its name nor its parent.
        parent = self.add_child(self.master)
        self.add_child(parent).task.rename("orphan")
        self.wait_for_rows()
        self.workers.remove(parent)
        parent.task.exit()

        self.work(1)
        # A mark from before the upgrade would excuse any count after it.
        assert_none(self.wrong(marks="forbidden"))
        # A kill would lose the counters that have not reached the store.
        wait_for(lambda: self.tick() and self.unstored() == 0, "all counters to be stored")

    def config(self, kind):
        uprobe = f"event.probed = uprobe:{self.program}:workload_function\n"
        return (kind.lines(cgroup=self.home, process=self.name, pid=self.master.task.pid,
                           tid=self.thread.task.tid) +
                f"event.writes = syscalls:sys_enter_write if count == {WRITE_SIZE}\n" +
                ("" if kind.target == "machine" else f"event.calls = {GETPPID}\n") +
                (uprobe if kind.name in WITH_UPROBE else "") +
                "events = page-faults\ninterval = 250ms\nhistory = 1h\n" +
                # Not for each of the machine's tasks, which would be slow.
                ("" if kind.target == "machine" and kind.by in ("process", "thread") else
                 "alert.always = seconds > 0\n"))

    def add(self, task, cgroup, targets):
        cpus = sorted(os.sched_getaffinity(0) & set(online_cpus()))
        worker = Worker(task, cpus[len(self.workers) % len(cpus)], cgroup, frozenset(targets))
        task.pin(worker.cpu)
        self.workers.append(worker)
        return worker

    def start_worker(self, cgroup, targets, name=None):
        task = self.enter_context(Workload(cgroup=cgroup, name=name, path=self.program))
        return self.add(task, cgroup, targets)

    def add_child(self, parent):
        return self.add(parent.task.child(), parent.cgroup, parent.targets)

    def rows_of(self, kind):
        """The workers in each row that the test knows the counts of."""
        rows = collections.defaultdict(list)
        for worker in self.workers:
            if kind.target in worker.targets:
                rows[worker.row_key(kind.by)].append(worker)
        return rows

    def wait_for_rows(self):
        # With BPF, a task of the machine has no row until it runs.
        for worker in self.workers:
            worker.task.address()
        for kind in self.kinds:
            if kind.by in ("process", "thread"):
                for key in self.rows_of(kind):
                    self.daemon.wait_counting(kind.name, "writes", key)

    def unstored(self):
        """How many more fds the sets have than the store. The daemon has some of its own."""
        stored = len(stored_objects(self.daemon))
        return max(0, sum(each["fds"] for each in self.daemon.sets().values()) - stored)

    def work(self, scale, workers=None):
        """Each worker makes a number of its own of each event."""
        for worker in workers or self.workers:
            n = scale * (1 + self.workers.index(worker))
            worker.task.writes(n, WRITE_SIZE)
            worker.task.getppid(n)
            self.made[worker, "writes"] += n
            self.made[worker, "calls"] += n
            if worker is self.thread:
                worker.task.calls(n)
                self.made[worker, "probed"] += n

    def end_released(self, how):
        getattr(self.daemon, how)()
        self.daemon.program = None

    def tick(self):
        """A sample of each set, by name, from a tick that begins after this call."""
        streams = {kind.name: self.daemon.samples(kind.name, count=2) for kind in self.kinds}
        return {name: list(stream)[-1] for name, stream in streams.items()}

    def history(self):
        return {kind.name: [reply["sample"] for reply in self.daemon.stream("History",
                                                                            set=kind.name)]
                for kind in self.kinds}

    def alerts(self):
        """Since when each has fired, for the rows that last."""
        lasting = {(kind.name, key) for kind in self.kinds for key in self.rows_of(kind)}
        return {(alert["set"], alert["key"]): alert["timeUsec"]
                for alert in next(self.daemon.stream("Alerts"))["alerts"]
                if (alert["set"], alert["key"]) in lasting}

    def wrong(self, marks="ignored"):
        """The totals that are not the truth, as {"SET ROW EVENT": (truth, value)}.

        A mark of doubt on a total is "forbidden", "ignored", or an "excuse" for a wrong count.
        """
        samples, wrong = self.tick(), {}
        for kind in self.kinds:
            events = ["writes", *["calls"] * (kind.target != "machine"),
                      *["probed"] * (kind.name in WITH_UPROBE)]
            for (key, workers), event in itertools.product(self.rows_of(kind).items(), events):
                truth = sum(self.made[worker, event] for worker in workers)
                value = value_of(samples[kind.name], kind, key, event)
                marked = value.get("estimated") or value.get("incomplete")
                exact = value.get("total") == truth
                if not {"forbidden": exact and not marked, "ignored": exact,
                        "excuse": exact or marked}[marks]:
                    wrong[f"{kind.name} {key} {event}"] = truth, value
        return wrong


def value_of(sample, kind, key, event):
    """The rows of cores, sockets and nodes are added up, as the test does not know their CPUs."""
    if kind.by in TOPOLOGY:
        values = [row["values"][event] for row in sample["rows"]]
        return {"total": sum(value["total"] for value in values),
                "estimated": any(value.get("estimated") for value in values)}
    return (row_of(sample, key) or {"values": {event: {}}})["values"][event]


def assert_none(wrong):
    assert not wrong, "\n".join(f"{where}: {what}" for where, what in wrong.items())


@pytest.fixture
def upgrade(released, tmp_path):
    def begin(kinds=EVERY_SET, **options):
        started.begin(released, tmp_path, kinds, **options)
        return started

    with Upgrade() as started:
        yield begin


@pytest.mark.parametrize("how, wrapper", [("stop", WITHOUT_NET_ADMIN), ("kill", [])],
                         ids=["stop-scanning", "kill-notified"])
def test_totals_are_exact_before_during_and_after(upgrade, how, wrapper):
    u = upgrade(wrapper=wrapper)
    before = u.tick()
    u.end_released(how)
    u.work(100)
    u.thread.task.faults(5000)
    u.daemon.start()
    assert_none(u.wrong())

    after = u.tick()
    for kind in u.kinds:
        key = u.thread.row_key(kind.by)
        old, new = (value_of(samples[kind.name], kind, key, "page-faults")["total"]
                    for samples in (before, after))
        # Cold code faults too, so this is not exact. It shows what is lost or counted twice.
        assert 5000 <= new - old, kind.name
        assert new - old < 6000 or kind.target == "machine", kind.name

    u.work(1000)
    assert_none(u.wrong())

    # What this build saves must hold all that it took over, the members of each target too.
    u.daemon.kill()
    u.work(7)
    u.daemon.start()
    assert_none(u.wrong())


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_epochs_history_and_alerts_go_on(upgrade, how):
    u = upgrade()
    alerts, seen = u.alerts(), u.history()
    u.end_released(how)
    u.work(100)
    u.daemon.start()
    u.tick()

    assert u.alerts() == alerts != {}
    for kind, (name, kept) in zip(u.kinds, u.history().items()):
        old = seen[name]
        assert list(map(as_released, kept[:len(old)])) == old, name
        assert {(sample["epoch"], sample["generation"]) for sample in kept} == {
            (old[0]["epoch"], 1)}, name
        assert [sample["seq"] for sample in kept] == list(range(1, len(kept) + 1)), name
        for key in u.rows_of(kind) if kind.by not in TOPOLOGY else ():
            rows = [row for sample in kept if (row := row_of(sample, key))]
            assert len({row.get("id") for row in rows}) == 1, (name, key)
            assert not any(row.get("gone") for row in rows), (name, key)
            assert (sum(row["values"]["writes"].get("delta", 0) for row in rows) ==
                    rows[-1]["values"]["writes"]["total"]), (name, key)
    assert "new epoch" not in u.daemon.log()


def test_a_cgroup_made_while_no_daemon_runs_is_exact_or_marked(upgrade):
    u = upgrade([kind for kind in EVERY_SET if kind.target == "glob" or
                 (kind.target, kind.by) == ("machine", "cgroup")])
    u.end_released("stop")
    u.start_worker(u.root.child("system.slice/late.service"), {"machine", "glob"})
    u.work(100)
    u.daemon.start()
    assert_none(u.wrong(marks="excuse"))


def test_tasks_born_while_no_daemon_runs_are_exact_or_marked(upgrade):
    u = upgrade([kind for kind in EVERY_SET if kind.target in ("process", "pid")])
    u.end_released("stop")
    u.add_child(u.master).task.rename("late")
    u.start_worker(u.home, {"process"}, u.name)
    u.work(100)
    u.daemon.start()
    u.wait_for_rows()
    u.work(1000)
    assert_none(u.wrong(marks="excuse"))


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_work_across_the_seam_is_exact_or_marked(upgrade, how):
    u = upgrade()

    def write():
        u.thread.task.writes(1000, WRITE_SIZE)
        u.made[u.thread, "writes"] += 1000

    with repeating(write):
        wait_for(lambda: u.made[u.thread, "writes"] > 1000, "the work to begin")
        u.end_released(how)
        u.daemon.start()
        u.tick()
    assert_none(u.wrong(marks="excuse"))


def test_the_old_counters_and_maps_are_closed(upgrade):
    u = upgrade([kind for kind in EVERY_SET if kind.engine != "perf" and kind.by != "cpu" and
                 (kind.target != "machine" or kind.by in ("cgroup", "process", "thread"))])
    old = stored_objects(u.daemon)
    assert {kind for kind, _ in old} >= {"perf_event", "map"}
    u.end_released("stop")
    u.work(100)
    u.daemon.start()
    assert {name: each["engine"] for name, each in u.daemon.sets().items()} == {
        kind.name: "bpf" for kind in u.kinds}

    def left():
        held, stored = open_objects(u.daemon.pid), stored_objects(u.daemon)
        assert held and stored
        return {"open": sorted(old & held), "stored": sorted(old & stored)}

    wait_for(lambda: not any(left().values()), lambda: f"the old fds to be closed: {left()}")
    assert_none(u.wrong())


def test_energy_keeps_its_joules_in_the_coarser_unit(released, service, workload, tmp_path):
    """The meter is a tracepoint that hardly any program fires, at 2^-32 J a call."""
    number = (machine.TRACEFS / "events/syscalls/sys_enter_sched_rr_get_interval/id").read_text()
    write_tree(tmp_path, {"power": {
        "type": 2, "cpumask": online_cpus()[0], "format": {"event": "config:0-31"},
        "events": {"energy-pkg": f"event={int(number)}", "energy-pkg.unit": "Joules",
                   "energy-pkg.scale": 2**-32}}})
    task = workload(cpu=online_cpus()[0])
    d = service("[set s]\nevent.e = power/energy-pkg/\ninterval = 20ms", program=released, wrapper=[
        "unshare", "-m", "sh", "-c", 'mount --bind "$0" /sys/bus/event_source/devices && exec "$@"',
        tmp_path])

    def add_and_read():
        task.run("rr-intervals", 3 * 4096, 0)
        return d.total("s", "e") * d.events("s")["e"]["scale"] * 2**32

    assert add_and_read() == pytest.approx(3 * 4096)
    d.stop()
    d.program = None
    for times in 2, 3:
        d.start()
        assert add_and_read() == pytest.approx(times * 3 * 4096)
        d.stop()
