"""How punctual and how near the truth counterd is."""

import contextlib
import itertools
import json
import statistics
import subprocess
import time
import urllib.request

from harness import GETPPID, SOURCE, Cgroup, Daemon, Workload, row_of, wait_for
from harness.fdstore import Service
from harness.prometheus import free_port

from .cost import process_of, tree_of
from .measure import EVENTS, drained, judge, number, show

OTHER = "[set other]\nevents = cs\ninterval = 10ms\nhistory = 1h\n"


def quantiles(usecs):
    p99 = statistics.quantiles(usecs, n=100)[98]
    return (f"median {number(statistics.median(usecs))} us, 99th percentile {number(p99)} us, "
            f"worst {number(max(usecs))} us")


def lateness_of(daemon, name, interval_usec):
    """How long after its deadline each tick so far came. Deadlines count from the set's start."""
    samples = [reply["sample"] for reply in daemon.stream("History", set=name)]
    assert samples[0]["seq"] == 1
    ends = [0, *itertools.accumulate(sample["durationUsec"] for sample in samples)]
    return [end - (last // interval_usec + 1) * interval_usec
            for last, end in itertools.pairwise(ends)]


def lateness():
    """the host case for 10 s: from deadline to tick, and from tick to a Python subscriber"""
    for usec in 10000, 1000:
        config = f"[set s]\nevents = {EVENTS}\nby = cpu\ninterval = {usec}us\nhistory = 1min"
        with Daemon(config) as daemon:
            delays = [time.time_ns() / 1000 - sample["timeUsec"]
                      for sample in daemon.samples("s", count=10**7 // usec)]
            merged = daemon.call("Status")["lateTicks"]
            late = lateness_of(daemon, "s", usec)[:len(delays)]
        show(f"{usec // 1000} ms, lateness", f"{quantiles(late)}; {merged} ticks merged")
        show(f"{usec // 1000} ms, to the subscriber", quantiles(delays))
        drift = statistics.median(late[-200:]) - statistics.median(late[:200])
        judge("us of drift in 10 s", abs(drift), at_most=100)


def discovery():
    """from making a target to its row being counted, 20 times"""
    def wait_row(daemon, key):
        start = time.monotonic()
        while not row_of(daemon.call("Read", set="s")["sample"], key):
            time.sleep(0.001)
        return (time.monotonic() - start) * 1e3

    for engine in "bpf", "perf":
        with Cgroup.create() as root, Daemon(
                f"[set s]\nevents = {EVENTS}, {GETPPID}\ncgroup = {root}/*\nby = cgroup\n"
                f"engine = {engine}") as daemon:
            worst = max(wait_row(daemon, root.child(f"g{i}")) for i in range(20))
        judge(f"ms for a cgroup, engine = {engine}, at worst", worst, at_most=100)

    with Daemon(f"[set s]\nevents = {EVENTS}, {GETPPID}\nprocess = bench-new\nby = process") as d:
        waits = []
        for _ in range(20):
            with Workload(name="bench-new") as process:
                waits.append(wait_row(d, process.pid))
    judge("ms for a process, at worst", max(waits), at_most=250)


def churn():
    """10,000 targets made and removed, beside a set that ticks every 10 ms"""
    def cgroups(n):
        for batch in range(n // 100):
            children = [root.child(f"g{batch}-{i}") for i in range(100)]
            wait_for(lambda: row_of(daemon.read("s"), children[-1]), "the cgroups to be counted")
            for child in children:
                child.path.rmdir()

    def processes(n):
        for _ in range(n // 1000):
            parent.run("brief-children", 1000, "sleep", 1000)

    def settled():
        time.sleep(1.5)
        return daemon.fd_count(), daemon.rss() / 1e6

    with Cgroup.create() as root, Workload(name="bench-churn") as parent:
        by_cgroup = f"cgroup = {root}/*\nby = cgroup\nengine = "
        for name, target, make in [("cgroups, bpf", by_cgroup + "bpf", cgroups),
                                   ("cgroups, perf", by_cgroup + "perf", cgroups),
                                   ("processes", "process = bench-churn\nby = process", processes)]:
            with Daemon(f"[set s]\nevents = {EVENTS}\ninterval = 100ms\n{target}\n"
                        f"{OTHER}") as daemon, Daemon(OTHER) as control:
                make(2000)
                before = settled()
                make(10000)
                after = settled()
                late, alone = (lateness_of(each, "other", 10000) for each in (daemon, control))
            show(name, f"fds {before[0]} to {after[0]}, MB {before[1]:.1f} to {after[1]:.1f}; "
                       f"the other set: {quantiles(late)}")
            show("that set in its own daemon", quantiles(alone))
            judge("ms that the other set was late, at worst", max(late) / 1000, at_most=20)


def reload():
    """a large set changed 10 times with its state stored, beside a set that ticks every 10 ms"""
    with process_of(1500) as pid, tree_of(2000) as (root, _):
        for name, target in [("1,500 threads", f"pid = {pid}"),
                             ("2,000 cgroups", f"cgroup = {root}/*\nby = cgroup\nmax-rows = 2000")]:
            config = f"{OTHER}[set s]\nevents = {EVENTS}\n{target}\n"
            with Service(config) as daemon:
                first = daemon.tick("other")["seq"]
                for seconds in range(2, 12):
                    daemon.reload(f"{config}interval = {seconds}s")
                    time.sleep(0.5)
                late = lateness_of(daemon, "other", 10000)[first:]
                show(name, f"{daemon.sets()['s']['fds']} fds; the other set: {quantiles(late)}")
            judge("ms that the other set was late, at worst", max(late) / 1000, at_most=20)


def seconds_for(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def overload():
    """20,000 rows at 1 ms, stored, exported and watched, beside a set that ticks every 10 ms"""
    def scrape():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as page:
            page.read()

    fifths = [f"*[{i}{i + 5}]" for i in range(5)]
    with tree_of(20000) as (root, _):
        for name, globs in ("one set", ["*"]), ("five sets", fifths):
            port = free_port()
            config = f"[daemon]\nprometheus = 127.0.0.1:{port}\n{OTHER}" + "".join(
                f"[set s{i}]\nevents = {EVENTS}\ncgroup = {root}/{glob}\nby = cgroup\n"
                "max-rows = 20000\ninterval = 1ms\n" for i, glob in enumerate(globs))
            with Service(config) as daemon, Daemon(OTHER) as control, \
                    contextlib.ExitStack() as stack:
                clients = [stack.enter_context(daemon.connect()) for _ in globs]
                for i, client in enumerate(clients):
                    client.send("Subscribe", {"set": f"s{i}"}, more=True)
                stack.enter_context(
                    drained(daemon.pid, [client.socket for client in clients], "\0", len(globs)))
                first = daemon.tick("other")["seq"]
                time.sleep(3)
                waits = {"a call": seconds_for(daemon.sets), "a scrape": seconds_for(scrape),
                         "a reload": seconds_for(lambda: daemon.reload(
                             f"{config}[set new]\nevents = cs\n"))}
                period = daemon.sets()["s0"].get("effectiveIntervalUsec", 1000)
                late = lateness_of(daemon, "other", 10000)[first:]
                alone = lateness_of(control, "other", 10000)
            show(name, f"a tick every {number(period / 1000)} ms; " + ", ".join(
                f"{what} {number(seconds * 1000)} ms" for what, seconds in waits.items()))
            show("the other set", quantiles(late))
            show("that set in its own daemon", quantiles(alone))
            judge("ms that the other set was late, at worst", max(late) / 1000, at_most=20)


# A CPU can go idle between the daemon's look and its interrupt, so the first 100 us count as busy.
INTERRUPTS = """
tracepoint:power:cpu_idle { @since[(uint64)cpu] = args->state == 0xffffffff ? (uint64)0 : nsecs; }
tracepoint:csd:csd_queue_cpu /pid == $1/ {
    $since = @since[(uint64)args->cpu];
    if ($since && $since + 100000 < nsecs) { @idle = count(); } else { @busy = count(); }
}
tracepoint:sched:sched_waking /pid == $1/ { @woken = count(); }
interval:s:5 { exit(); }
"""


def wakeups():
    """the shipped sets, ticking every 50 ms: the other CPUs that they interrupt (Linux 6.5)"""
    shipped = (SOURCE / "conf/counterd.conf").read_text()
    shipped = shipped.replace("\nby ", "\ninterval = 50ms\nby ")
    plain = shipped.replace("engine  = prefer-bpf\n", "").replace("\nby ", "\nengine = perf\nby ")
    idle = []
    for name, config in ("engine = perf", plain), ("as shipped", shipped):
        with Service(config) as daemon:
            output = subprocess.check_output(
                ["bpftrace", "-f", "json", "-e", INTERRUPTS, str(daemon.pid)], text=True)
        counts = {"@idle": 0, "@busy": 0, "@woken": 0}
        for line in filter(str.strip, output.splitlines()):
            counts |= json.loads(line)["data"]
        show(name, f"in 100 ticks: {counts['@idle']} interrupts of an idle CPU, {counts['@busy']} "
                   f"of a busy one, {counts['@woken']} tasks woken")
        idle.append(counts["@idle"])
    judge("idle CPUs woken with engine = perf, to show that some were idle", idle[0], at_least=20)
    judge("idle CPUs woken as shipped", idle[1], at_most=0)


def rotation():
    """4 events on 1 slot, 5 ms turns, a burst every 20 ms, 30 s"""
    bursts, calls = 1500, 5000
    with Workload() as task:
        events = "".join(f"event.{name} = {GETPPID} if common_pid == {task.pid}\n"
                         for name in "abcd")
        rest = f"{events}slots = 1\nrotate = 5ms\n"
        with Daemon(f"[set machine]\n{rest}[set process]\npid = {task.pid}\n{rest}") as daemon:
            for _ in range(3):
                task.run("bursts", bursts // 3, 20000, "getppid", calls)
            for name in "machine", "process":
                errors = [100 * (value["total"] / (bursts * calls) - 1)
                          for value in row_of(daemon.tick(name))["values"].values()]
                show(f"on the {name}", "errors " + ", ".join(f"{e:+.1f}%" for e in errors))
                judge("% off, at worst", max(map(abs, errors)), at_most=10)
