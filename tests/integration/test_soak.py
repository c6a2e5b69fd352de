"""Everything at once. COUNTERD_SOAK_SECONDS and COUNTERD_SOAK_SEED make it longer, or another."""

import concurrent.futures
import contextlib
import http.client
import os
import random
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import TIMEOUT, VarlinkError, Workload, row_of, wait_for, workload_argv
from harness.measures import SEEK, Measured, new_tag, now
from harness.wait import TEST_TIME_LIMIT, machine_lock

SECONDS = float(os.environ.get("COUNTERD_SOAK_SECONDS", 15))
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


@pytest.fixture(autouse=True)
def one_at_a_time():
    with machine_lock(CALL, timeout=SECONDS + 2 * TIMEOUT):
        yield


class Soak:
    """Each method but config() is one step of something that goes on in a thread of its own."""

    def __init__(self, service, task, root):
        self.task, self.root = task, root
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
                              env={"ASAN_OPTIONS": "quarantine_size_mb=1"})

    def config(self, rng):
        def events():
            return (f"event.calls = {CALL} if common_pid == {self.task.pid}\n"
                    f"events = cpu-clock, {', '.join(rng.sample(OTHER_EVENTS, rng.randrange(4)))}\n"
                    f"interval = {rng.choice([20, 50, 100])}ms\nhistory = 2s\nhistory-max = 256K\n"
                    "metric.rate = calls / seconds\nalert.busy = rate > 1000\n")

        def measures():
            return (f"event.seeks = {SEEK}/sum=offset,key=whence,hist/ if fd == {self.tag}\n" +
                    rng.choice(["", "use = waiting\n", "use = disk\n"]))

        cgroups = f"cgroup = {self.root}/*\nby = cgroup"
        return (f"[daemon]\nprometheus = 127.0.0.1:{self.port}\n"
                f"[set machine]\n{events()}"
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
        counters = sum(each["fds"] for each in self.daemon.sets().values())
        return len(self.daemon.fds()) - counters, counters, self.daemon.rss()


def test_soak(service, workload, cgroup):
    soak = Soak(service, workload(cgroup=cgroup.child("steady")), cgroup)
    calm = [soak.work, soak.cgroups, soak.processes, soak.reload, soak.pause, soak.stall,
            soak.babble, soak.scrape, soak.follow]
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
    assert after[2] <= before[2] * 1.1 + (4 << 20)
