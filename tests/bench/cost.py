"""What counting costs, beside perf stat and the floor."""

import contextlib
import os
import subprocess
import time
from functools import partial

from harness import SOURCE, Cgroup, Daemon, Workload, binary, online_cpus
from harness.fdstore import Service

from .measure import (BPF_PERF, EVENTS, compare, counterd, cpu_usec, floor, judge, perf_stats,
                      perfs, rss_mb, running, show)

TICK = "us a tick"
STORED = "counterd, state stored"


def ours(config, **options):
    return {"counterd": partial(counterd, config, **options),
            STORED: partial(counterd, config, stored=True, **options)}


def cost_for(seconds):
    return lambda subject: subject.cost(seconds)


def system_perf(results, key=TICK):
    return results[next(iter(perfs()))][key]


def judge_ours(results, what, figure, **goal):
    judge(what, figure(results["counterd"]), **goal)
    judge(f"{what}, stored", figure(results[STORED]), **goal)


def host_perfs():
    return perf_stats(10, len(online_cpus()), "-a", "-A")


def host():
    """the machine by cpu, 8 events, every 10 ms"""
    results = compare({**ours("by = cpu\ninterval = 10ms"), "floor": partial(floor, 10),
                       **host_perfs()}, cost_for(0.5), more=10)
    judge_ours(results, "times the floor", lambda run: run[TICK] / results["floor"][TICK],
               at_most=1.3)
    judge_ours(results, "times less than perf stat",
               lambda run: system_perf(results) / run[TICK], at_least=6)
    judge_ours(results, "MB resident", lambda run: run["MB"], at_most=8)


@contextlib.contextmanager
def process_of(n_threads, waking=False):
    with Workload() as process:
        process.run("threads", n_threads - 1)
        if waking:
            process.send("bursts", 10**6, 50_000, "each", "getppid", 1)
        yield process.pid


def compare_threads(waking):
    with process_of(500, waking) as pid:
        results = compare({**ours(f"pid = {pid}\ninterval = 100ms"),
                           "floor": partial(floor, 100, os.listdir(f"/proc/{pid}/task")),
                           **perf_stats(100, 1, "-p", pid)}, cost_for(1), more=2)
    judge_ours(results, "times less than perf stat",
               lambda run: system_perf(results) / run[TICK], at_least=3)


def threads():
    """one process of 500 sleeping threads, every 100 ms"""
    compare_threads(waking=False)


def awake():
    """the threads case, with every thread running in every interval"""
    compare_threads(waking=True)


@contextlib.contextmanager
def tree_of(n_cgroups):
    with Cgroup.create() as root:
        yield root, [root.child(f"g{i}") for i in range(n_cgroups)]


def by_cgroup(root, interval_ms):
    return f"cgroup = {root}/*\nby = cgroup\ninterval = {interval_ms}ms"


def perf_by_cgroup(children, interval_ms):
    return perf_stats(interval_ms, len(children), "-a", "--for-each-cgroup",
                      ",".join(map(str, children)), with_bpf=True)


@contextlib.contextmanager
def busy_in(children, period_ms):
    """In each of these cgroups, a process makes one system call in each period."""
    with contextlib.ExitStack() as stack:
        for child in children:
            task = stack.enter_context(Workload(cgroup=child))
            task.send("bursts", 10**6, period_ms * 1000, "getppid", 1)
        yield


def has_bpf_perf(results):
    if BPF_PERF not in results:
        show(BPF_PERF, "not measured: it could not be built")
    return BPF_PERF in results


def cgroups():
    """500 cgroups by cgroup, every 250 ms"""
    with tree_of(500) as (root, children):
        results = compare({
            **ours(by_cgroup(root, 250)),
            "counterd, engine = perf": partial(counterd, by_cgroup(root, 250) + "\nengine = perf"),
            **perf_by_cgroup(children, 250)}, cost_for(2))
    judge_ours(results, "times less than perf stat",
               lambda run: system_perf(results) / run[TICK], at_least=200)
    judge("perf fds a CPU", results["counterd"]["perf fds"] / len(online_cpus()), at_most=49)
    if has_bpf_perf(results):
        judge_ours(results, "times less than --bpf-counters",
                   lambda run: results[BPF_PERF][TICK] / run[TICK], at_least=150)


def busy():
    """the cgroups case, with a process running in each cgroup in every interval"""
    with tree_of(500) as (root, children), busy_in(children, 200):
        results = compare({**ours(by_cgroup(root, 250)), **perf_by_cgroup(children, 250)},
                          cost_for(2))
    if has_bpf_perf(results):
        for name in "counterd", STORED:
            show(name, f"{results[BPF_PERF][TICK] / results[name][TICK]:.0f} times less than "
                       "--bpf-counters")


def switch_between(children):
    procs = [child.path / "cgroup.procs" for child in children[:2]]
    argv = [binary("tests/bench/pingpong"), "100000", *procs]
    return {"ns a switch": int(subprocess.check_output(argv))}


def tax():
    """a switch between two of 500 counted cgroups"""
    with tree_of(500) as (root, children):
        results = compare({"nothing counting": contextlib.nullcontext,
                           "counterd": partial(counterd, by_cgroup(root, 1000)),
                           **perf_by_cgroup(children, 1000)}, lambda _: switch_between(children),
                          more=3, fastest="ns a switch")
    added = {name: run["ns a switch"] - results["nothing counting"]["ns a switch"]
             for name, run in results.items()}
    judge("share of what perf stat adds", added["counterd"] / added[next(iter(perfs()))],
          at_most=0.7)
    if has_bpf_perf(results):
        judge("share of what --bpf-counters adds", added["counterd"] / added[BPF_PERF], at_most=0.6)


def fanout():
    """the host case to 100 subscribers, beside one perf stat"""
    results = compare({**ours("by = cpu\ninterval = 10ms", subscribers=100), **host_perfs()},
                      cost_for(2))
    judge_ours(results, "times one perf stat", lambda run: run[TICK] / system_perf(results),
               at_most=1.25)
    judge_ours(results, "MB resident", lambda run: run["MB"], at_most=8)


def share_of_a_cpu(daemon):
    time.sleep(1.5)
    before = cpu_usec(daemon.pid)
    time.sleep(5)
    return {"% of a CPU": (cpu_usec(daemon.pid) - before) / 5e4, "MB": rss_mb(daemon.pid)}


@contextlib.contextmanager
def shipped(n_services):
    with Cgroup.create() as root:
        for i in range(n_services):
            root.child(f"system.slice/s{i}.service")
        config = (SOURCE / "conf/counterd.conf").read_text()
        with Service(config.replace("= *\n", f"= {root}/*\n")) as daemon:
            yield daemon


def idle():
    """the shipped config with its state stored, 30 services and no client"""
    results = compare({"counterd": partial(shipped, 30)}, share_of_a_cpu)
    judge("% of a CPU", results["counterd"]["% of a CPU"], at_most=0.1)


@contextlib.contextmanager
def scanning(n_sleepers):
    """A network namespace takes the proc connector away, as a lack of CAP_NET_ADMIN does."""
    with contextlib.ExitStack() as stack:
        for _ in range(n_sleepers):
            stack.enter_context(running(["sleep", "1h"]))
        daemon = stack.enter_context(Daemon(
            f"[set s]\nevents = {EVENTS}\nprocess = no-such-name\nengine = perf",
            wrapper=["unshare", "--net"]))
        assert "scanning" in daemon.sets()["s"]["reason"]
        yield daemon


def scan():
    """waiting for a process with engine = perf, which scans /proc, among more sleeping ones"""
    compare({f"{n} more": partial(scanning, n) for n in (0, 300, 3000)}, share_of_a_cpu)
