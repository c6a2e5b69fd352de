"""What sets add to the machine's own work: to a switch, a system call and a program's start."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import Daemon, Workload, binary
from harness.fdstore import Service

from .cost import by_cgroup, tree_of
from .measure import EVENTS, compare, judge, show

BARE = "nothing counting"
SWITCH, SPAWN, READY = "ns a switch", "ns a fork, exec and exit", "s until ready"
MATCHED = "bench-matched"


@contextlib.contextmanager
def counting(target, n_sets, build=None):
    """Yields the seconds from the daemon's start to READY=1."""
    config = "".join(f"[set s{i}]\nevents = {EVENTS}\n{target}\n" for i in range(n_sets))
    with Service(config, start=False) as daemon:
        if build:
            # The shell puts the other build's daemon in place of the first word of the command.
            daemon.spawn = partial(Daemon.spawn, daemon)
            daemon.wrapper = ["sh", "-c", 'shift; exec "$0" "$@"', f"{build}/daemon/counterd"]
        start = time.monotonic()
        daemon.start()
        ready = time.monotonic() - start
        states = {entry["state"] for entry in daemon.sets().values()}
        assert states <= {"counting", "unmatched"}, daemon.sets()
        yield ready


def added(target, key, argv, sizes=(1, 50)):
    """Compares the figure that argv prints, and judges what the sets add to it."""
    def take(ready):
        # The host's noise only adds, and is larger than what is being measured.
        fastest = min(int(subprocess.check_output(argv)) for _ in range(5))
        return {key: fastest, **({READY: ready} if ready else {})}

    subjects = {BARE: contextlib.nullcontext}
    subjects.update({f"{n} set{'s' * (n > 1)}": partial(counting, target, n) for n in sizes})
    if baseline := os.environ.get("COUNTERD_BASELINE"):
        subjects["baseline, 1 set"] = partial(counting, target, 1, baseline)
    results = compare(subjects, take, more=4, fastest=key)
    cost = {name: result[key] - results[BARE][key] for name, result in results.items()}
    for name in list(subjects)[1:]:
        show(f"added by {name}", f"{cost[name]:,.0f} ns")
    if "50 sets" in results:
        judge("ns added by 50 sets", cost["50 sets"], at_most=round(1.5 * cost["1 set"]))
        judge("s until 50 sets are ready", results["50 sets"][READY], at_most=1)
    return cost


def judge_baseline(cost):
    if "baseline, 1 set" in cost:
        judge("ns added by 1 set", cost["1 set"], at_most=round(cost["baseline, 1 set"]))
    else:
        show("baseline", "none; COUNTERD_BASELINE names another build's folder")


def sets():
    """1 and 50 sets of the same 8 events: what they add to a switch, and to starting a program"""
    pingpong, spawn = binary("tests/bench/pingpong"), binary("tests/bench/spawn")
    true = shutil.which("true")
    process = f"process = {MATCHED}\nby = process"
    with tree_of(2) as (root, children), tempfile.TemporaryDirectory() as directory:
        def matched(program):
            link = Path(tempfile.mkdtemp(dir=directory), MATCHED)
            link.symlink_to(program)
            return link

        procs = [child.path / "cgroup.procs" for child in children]
        print(" between two cgroups")
        judge_baseline(added(by_cgroup(root, 1000), SWITCH, [pingpong, "8000", *procs]))
        for title, program in ("match", matched(pingpong)), ("do not match", pingpong):
            print(f" between two processes that {title}")
            judge_baseline(added(process, SWITCH, [program, "8000", procs[0], procs[0]]))
        for title, program in ("matches", matched(true)), ("does not match", true):
            print(f" starting a program that {title}")
            added(process, SPAWN, [spawn, "80", program], sizes=(1,))


def tracepoints():
    """What the watch for other tools' programs adds to every system call, and to the start"""
    names = ("acct", "chroot", "flock", "mincore", "mlock", "msync", "reboot", "swapon", "sync",
             "syslog")
    key, calls = "ns a getppid", 200_000

    def subject(engine, count):
        # `slots` keeps them on perf counters. With so many, none waits for its turn.
        events = "".join(f"event.{name} = syscalls:sys_enter_{name}\n" for name in names[:count])
        return counting(f"engine = {engine}\nslots = 32\n{events}", 1)

    def time_calls():
        start = time.monotonic_ns()
        task.getppid(calls)
        return (time.monotonic_ns() - start) / calls

    def take(ready):
        return {key: min(time_calls() for _ in range(5)), **({READY: ready} if ready else {})}

    with Workload(cpu=0) as task:
        compare({BARE: contextlib.nullcontext,
                 **{f"{count}, engine = {engine}": partial(subject, engine, count)
                    for count in (1, 10) for engine in ("perf", "auto")}}, take, fastest=key)
