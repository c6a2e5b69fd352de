"""Everything at once. COUNTERD_SOAK_SECONDS and COUNTERD_SOAK_SEED make it longer, or another."""

import concurrent.futures
import contextlib
import http.client
import os
import platform
import random
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import TIMEOUT, VarlinkError, Workload, row_of, wait_for, workload_argv
from harness.containers import labels_of
from harness.faults import sum_of
from harness.file_systems import fill, mounted
from harness.installed import unique_name
from harness.kernel_objects import live_accounts, table_fds
from harness.machine import NOBODY, cgroup2_mount, libc
from harness.measures import SEEK, Measured, new_tag, now
from harness.recording import assert_as_sent, seqs, ticks_of, wait_state, with_store
from harness.wait import START_TIMEOUT, TEST_TIME_LIMIT, machine_lock

SECONDS = float(os.environ.get("COUNTERD_SOAK_SECONDS", 9))
SEED = int(os.environ.get("COUNTERD_SOAK_SEED", 1))

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.time_limit(SECONDS + TEST_TIME_LIMIT)]

# No other test may count it. The daemon cannot tell another daemon's BPF program from one that
# hides the tracepoint, and so would mark the set `perf`.
CALL = "syscalls:sys_exit_faccessat"
EXACT_SETS = {"machine": "all", "pid": "all", "perf": "{steady}", "bpf": "{steady}"}
OTHER_EVENTS = ["faults", "cs", "task-clock", "minor-faults", "migrations"]
GARBAGE = [b"{\0", b"[]\0", b"\xff\xfe\0", b"[" * 5000 + b"\0", b'{"method":1}\0', b"x" * 200000,
           b'{"method":"io.counterd.Read","parameters":{"set":7}}\0' * 200]
# A client of a daemon that is being killed may see anything.
INTERRUPTED = (OSError, VarlinkError, AssertionError, http.client.HTTPException, StopIteration)
STORE_MAX_FDS = 16
SYS_SETRESUID = {"x86_64": 117, "aarch64": 147}


@contextlib.contextmanager
def as_user(uid):
    """For this thread alone, where libc would change them all."""
    def change(euid):
        assert libc.syscall(SYS_SETRESUID[platform.machine()], -1, euid, -1) == 0

    change(uid)
    try:
        yield
    finally:
        change(0)


@pytest.fixture
def disk(tmp_path):
    """It has room for every tick of the set `kept`."""
    with mounted(tmp_path / "disk", "tmpfs", f"size={4000 + 30 * int(SECONDS)}k") as folder:
        yield folder


@pytest.fixture(autouse=True)
def one_at_a_time():
    with machine_lock(CALL, timeout=SECONDS + 2 * TIMEOUT):
        yield


class Soak:
    """Each method but config() is one step of something that goes on in a thread of its own."""

    def __init__(self, service, workload, containers, disk):
        self.host, self.root, self.disk = containers, containers.cgroup, disk
        self.task = workload(cgroup=self.root.child("steady"))
        self.asked = workload(cgroup=self.root.child("asked"))
        self.starter, self.prefix = workload(), unique_name()
        self.sent = []
        self.made = 0
        self.tag, self.sought = new_tag(), Measured()
        self.steps = {}
        self.last = {}
        self.turn = threading.Lock()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        # The quarantine would look like a leak.
        self.daemon = service(self.config(random.Random(SEED)), activated=True,
                              wrapper=containers.wrapper,
                              env={"ASAN_OPTIONS": "quarantine_size_mb=1",
                                   "COUNTERD_COMMIT_DELAY": "200ms"})
        self.daemon.socket.chmod(0o666)

    def seeks(self, name="seeks"):
        return f"event.{name} = {SEEK}/sum=offset,key=whence,hist/ if fd == {self.tag}\n"

    def config(self, rng):
        def events():
            return (f"event.calls = {CALL} if common_pid == {self.task.pid}\n"
                    f"events = cpu-clock, {', '.join(rng.sample(OTHER_EVENTS, rng.randrange(4)))}\n"
                    f"interval = {rng.choice([20, 50, 100])}ms\nhistory = 2s\nhistory-max = 256K\n"
                    "metric.rate = calls / seconds\nalert.busy = rate > 1000\n")

        def measures():
            return self.seeks() + rng.choice(["", "use = waiting\n", "use = disk\n"])

        cgroups = f"cgroup = {self.root}/*\nby = cgroup"
        return (with_store(self.disk / "store", f"prometheus = 127.0.0.1:{self.port}\n") +
                f"[set machine]\n{events()}"
                f"[set kept]\npid = {self.task.pid}\nkeep = 1d\n{self.seeks()}"
                f"interval = {rng.choice([50, 100])}ms\nalert.odd = seeks / seconds > 2000000\n"
                f"[set named]\ncontainer = {self.prefix}-*\nby = cgroup\n{self.seeks()}"
                "interval = 50ms\nkeep = 2s\n"
                f"[set pid]\npid = {self.task.pid}\n{events()}{measures()}"
                f"[set perf]\n{cgroups}\nengine = perf\n{events()}"
                f"[set bpf]\n{cgroups}\nengine = bpf\n{events()}{measures()}"
                f"[set names]\nprocess = soak-*\nby = process\n{events()}"
                f"[set tasks]\nby = process\n{events()}" +
                rng.choice(["", f"[set turns]\nslots = 1\nrotate = 10ms\n{events()}"]))

    def work(self, rng):
        n = rng.randrange(1, 20000)
        self.task.run("accesses", n, "/")
        self.made += n
        self.task.seeks(10, self.tag, n, whence=n % 20)
        self.sought.add(Measured.of(10 * [(n % 20, n)]))

    def cgroups(self, rng):
        children = [self.root.child(f"c{i}") for i in rng.sample(range(8), 4)]
        with Workload(cgroup=children[0], name="soak-\033\"") as visitor:
            visitor.run("brief-threads", 3, "faults", 10)
            time.sleep(rng.random() / 10)
        for child in children:
            child.remove()

    def processes(self, rng):
        subprocess.run(workload_argv("name", b"soak-\xff".hex(), ",", "brief-children",
                                     rng.randrange(1, 9), "sleep", 5000), check=True,
                       timeout=TIMEOUT)

    def containers(self, rng):
        """Its name comes before its work or after, and it is counted from its birth either way."""
        def has_all():
            with contextlib.suppress(*INTERRUPTED):
                sample = self.daemon.read("named")
                return labels_of(sample, container.key) == container.labels and sample

        name, n = f"{self.prefix}-{rng.randrange(1000)}", rng.randrange(1, 20000)
        pod, late = self.host.pod("soak", name, named=False, started=False), rng.random() < 0.3
        container = rng.choice([self.host.docker, self.host.podman, pod.container])(
            name, named=not late)
        self.starter.run("in-cgroup", container.cgroup.path, "seeks", 3, self.tag, n, 0, n % 20)
        container.write()
        sample = wait_for(has_all, lambda: f"{container.labels} in {self.daemon.read('named')}",
                          START_TIMEOUT)
        value = row_of(sample, container.key)["values"]["seeks"]
        assert Measured.from_value(value) == Measured.of(3 * [(n % 20, n)]), sample
        container.remove()
        if container.key.startswith(pod.key):
            self.root.child(pod.path).remove()
        time.sleep(rng.random() / 5)

    def open_set(self, uid, n):
        """What a set counts that is open for three calls of lseek()."""
        config = "by = process\n" + self.seeks("again")
        parameters = {"config": config + f"pid = {self.asked.pid}"} if uid == 0 else {
            "config": config, "like": "bpf", "row": f"{self.root}/asked"}
        with as_user(uid):
            client = self.daemon.connect()
        with client:
            name = next(client.stream("Open", firstAfterUsec=1, **parameters))["set"]["name"]
            self.asked.seeks(3, self.tag, n, whence=n % 20)
            return self.daemon.value(name, "again", self.asked.pid)

    def ask(self, rng):
        n, value = rng.randrange(1, 20000), None
        with contextlib.suppress(*INTERRUPTED):
            value = self.open_set(rng.choice([0, NOBODY]), n)
        if value is not None:
            assert Measured.from_value(value) == Measured.of(3 * [(n % 20, n)]), value
            self.steps["answered"] = self.steps.get("answered", 0) + 1

    def fill_disk(self, rng):
        """For so short a time that the rings hold all that waits."""
        time.sleep(rng.random() * 2)
        until = time.monotonic() + rng.random() * 2
        while time.monotonic() < until:
            fill(self.disk)
            time.sleep(0.1)
        (self.disk / "filler").unlink(missing_ok=True)

    def recall(self, rng):
        """Whether a tick is in the ring, on disk or on its way, History has it as it was sent."""
        sent, stored = [], None
        with contextlib.suppress(*INTERRUPTED):
            sent.extend(self.daemon.samples("kept", count=3))
            time.sleep(rng.random())
            stored = ticks_of(self.daemon, "kept", sinceUsec=sent[0]["timeUsec"])
        if stored is not None:
            assert_as_sent(stored, sent)
        self.sent += sent

    def reload(self, rng):
        time.sleep(rng.random())
        wrong = rng.random() < 0.2
        with self.turn:
            config = self.config(rng)
            with pytest.raises(VarlinkError) if wrong else contextlib.nullcontext():
                self.daemon.reload(config + "nonsense" * wrong)
            self.daemon.write_config(config)

    def kill(self, rng):
        time.sleep(rng.random() * 2)
        with self.turn:
            if rng.random() < 0.3:
                # In the middle of a reload.
                self.daemon.write_config(self.config(rng))
                self.daemon.process.send_signal(signal.SIGHUP)
                time.sleep(rng.random() / 20)
            assert self.daemon.process.poll() is None, self.daemon.log()
            self.daemon.kill()
            self.daemon.start()

    def pause(self, rng):
        with contextlib.suppress(*INTERRUPTED), self.daemon.connect() as client:
            next(client.stream("Pause"))
            time.sleep(rng.random() / 5)

    def stall(self, rng):
        with contextlib.suppress(*INTERRUPTED), self.daemon.connect() as client:
            client.send(rng.choice(["Subscribe", "History"]), {"set": "tasks"}, more=True)
            time.sleep(rng.random() * 2)

    def babble(self, rng):
        with contextlib.suppress(*INTERRUPTED), self.daemon.connect() as client:
            client.socket.sendall(rng.choice(GARBAGE))

    def scrape(self, _):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        with contextlib.suppress(*INTERRUPTED), contextlib.closing(connection):
            connection.request("GET", "/metrics")
            connection.getresponse().read()

    def follow(self, rng):
        name, samples = rng.choice(list(EXACT_SETS)), []
        with contextlib.suppress(*INTERRUPTED):
            samples.extend(self.daemon.samples(name, count=5))
        for sample in samples:
            seen = sample["epoch"], sample["seq"], self.calls(sample)["total"]
            last = self.last.get(name, (seen[0], 0, 0))
            assert seen[0] == last[0] and seen[1] > last[1] and seen[2] >= last[2], (last, sample)
            self.last[name] = seen

    def calls(self, sample):
        key = EXACT_SETS[sample["set"]].format(steady=f"{self.root}/steady")
        return row_of(sample, key)["values"]["calls"]

    def run(self, seconds, *activities):
        def repeat(activity):
            count = self.steps.get(activity.__name__, 0)
            rng = random.Random(f"{SEED} {activity.__name__} {count}")
            try:
                while not stop.wait(0.02):
                    activity(rng)
                    self.steps[activity.__name__] = count = count + 1
            finally:
                stop.set()

        stop = threading.Event()
        with concurrent.futures.ThreadPoolExecutor(len(activities)) as pool:
            futures = [pool.submit(repeat, activity) for activity in activities]
            try:
                stop.wait(seconds)
            finally:
                stop.set()
        for future in futures:
            future.result()

    def footprint(self):
        """Fds and memory, back on the first config and with the churn gone."""
        self.daemon.reload(self.config(random.Random(SEED)))
        time.sleep(1)
        counters = self.daemon.perf_fd_count()
        # The store keeps a few files open, whichever it has used last.
        others = [fd for fd in self.daemon.fds() if not fd.startswith(str(self.disk))]
        assert len(self.daemon.fds()) - len(others) <= STORE_MAX_FDS
        # Any burst of tasks on the machine makes the tables grow. spare_accounts() shows a leak.
        return len(others) - counters - table_fds(self.daemon.pid), counters, self.daemon.rss()

    def spare_accounts(self):
        """Those beyond one for each process and cgroup of the machine."""
        return (live_accounts(self.daemon.pid) - sum(map(str.isdigit, os.listdir("/proc"))) -
                sum(1 for _ in os.walk(cgroup2_mount())))


def check_store(soak):
    """With the daemon's memory gone, the disk alone has every tick, part and bucket."""
    d = soak.daemon
    epoch = d.read("kept")["epoch"]
    wait_state(d, "storing")
    d.stop()
    d.store.empty()
    d.start()
    stored = ticks_of(d, "kept", epoch)
    assert seqs(stored) == list(range(1, len(stored) + 1))
    assert_as_sent(stored, soak.sent or stored)
    assert sum_of(stored, "seeks") == soak.sought
    summaries = ticks_of(d, "kept", epoch, summaries=True, stepUsec=60_000_000)
    assert sum_of(summaries, "seeks") == soak.sought
    assert "damaged" not in d.log() and "history has a gap" not in d.log()


def test_soak(disk, service, workload, cgroup, containers):
    soak = Soak(service, workload, containers, disk)
    calm = [soak.work, soak.cgroups, soak.processes, soak.containers, soak.reload, soak.pause,
            soak.stall, soak.babble, soak.scrape, soak.follow, soak.ask, soak.fill_disk,
            soak.recall]
    soak.run(SECONDS / 2, *calm, soak.kill)

    # A kill would hide a leak, so the last process lives through the second half.
    soak.run(SECONDS / 6, *calm)
    before = soak.footprint()
    soak.run(SECONDS / 3, *calm)
    after = soak.footprint()
    print(f"{soak.made} calls; steps {soak.steps}; other fds, counters, bytes: {before} to {after}")

    for name in EXACT_SETS:
        value = soak.calls(soak.daemon.tick(name))
        assert (value["total"], value.get("estimated")) == (soak.made, None), name
    assert now(soak.daemon, "pid", "seeks") == soak.sought
    assert now(soak.daemon, "bpf", "seeks", f"{cgroup}/steady") == soak.sought
    assert "new epoch" not in soak.daemon.log()
    # A removed event stays open if it leads a group, one for each CPU and target at most.
    assert after[1] <= before[1] + 8 * os.cpu_count()
    wait_for(lambda: soak.footprint()[0] <= before[0], lambda: f"{before}: {soak.daemon.fds()}")
    wait_for(lambda: soak.spare_accounts() <= 8 * os.cpu_count(),
             lambda: f"{soak.spare_accounts()} accounts to be freed")
    assert after[2] <= before[2] * 1.1 + (4 << 20)
    # A kill or a reload may end an opened set, but now there is none.
    for uid in 0, NOBODY:
        assert Measured.from_value(soak.open_set(uid, 7)) == Measured.of(3 * [(7, 7)])
    check_store(soak)
