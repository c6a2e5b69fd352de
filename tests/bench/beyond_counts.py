"""What sums, keys, timed pairs and cpu-wait cost, beside bpftrace and runqlat."""

import contextlib
import re
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

from harness import TIMEOUT, Workload, binary, online_cpus, read_line
from harness.disk import LoopDevice
from harness.fdstore import Service

from .cost import by_cgroup, tree_of
from .measure import compare, cpu_usec, judge, rss_mb, running, show

BARE = "nothing counting"
CALL, SWITCH = "ns a write", "ns a switch"
RESIDENT, MAPS = "MB resident", "MB of BPF maps"
CALLS, RUNS, SIZE = 100_000, 7, 100

ENTER, EXIT = "syscalls:sys_enter_write", "syscalls:sys_exit_write"
CALLS_BY_NAME = "tracepoint:raw_syscalls:sys_enter { @[cgroup, args->id] = count(); }"


@contextlib.contextmanager
def counterd(root, keys, verify=None):
    """Afterwards verify(daemon) must hold, so that no figure is of a set that measured nothing."""
    with Service(f"[set s]\n{by_cgroup(root, 1000)}\n{keys}\n") as daemon:
        assert daemon.sets()["s"]["engine"] == "bpf", daemon.sets()
        yield daemon
        assert not verify or verify(daemon), daemon.read("s")


@contextlib.contextmanager
def peer(argv, ready, expected):
    """Yields once it has printed `ready`. What it prints at its end must match `expected`."""
    with running(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0) as process:
        before = b""
        while ready not in (line := read_line(process.stdout)):
            assert line, f"{argv} has ended: {before}"
            before += line
        yield process
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=TIMEOUT)[0].decode()
        assert re.search(expected, output), output


def bpftrace(program, expected):
    # It prints nothing of a probe's until all are attached.
    ready = 'interval:ms:100 /!@told/ { @told = 1; printf("attached\\n"); }'
    return peer(["bpftrace", "-e", f"{program} {ready}"], b"attached", expected)


def runqlat():
    return peer(["stdbuf", "-oL", "runqlat"], b"Tracing", r"-> \d+ +: [1-9]")


def added_to(results, key, base=BARE):
    return {name: result[key] - results[base][key] for name, result in results.items()}


def per_hit(event, is_right, program, expected, at_most):
    """is_right(value) judges the event's value in the workload's row, after all of the calls."""
    def time_calls():
        start = time.monotonic_ns()
        task.writes(CALLS, SIZE)
        return (time.monotonic_ns() - start) / CALLS

    with tree_of(1) as (root, [home]), Workload(cgroup=home, cpu=online_cpus()[0]) as task:
        cgroup_id = str(home.path.stat().st_ino)
        results = compare({
            BARE: contextlib.nullcontext,
            "counterd": partial(counterd, root, f"event.e = {event}",
                                lambda daemon: is_right(daemon.value("s", "e", str(home)))),
            "bpftrace": partial(bpftrace, program, expected.replace("ID", cgroup_id))},
            lambda _: {CALL: min(time_calls() for _ in range(RUNS))}, more=2, fastest=CALL)
    added = added_to(results, CALL)
    for name in "counterd", "bpftrace":
        show(f"added by {name}", f"{added[name]:,.0f} ns")
    judge("share of what bpftrace adds", added["counterd"] / added["bpftrace"], at_most=at_most)


def totals(items):
    return [item["total"] for item in items.values()]


def sums():
    """what the sum of a field by cgroup adds to a hit, beside bpftrace"""
    per_hit(f"{ENTER}/sum=count/", lambda value: value["total"] == CALLS * RUNS * SIZE,
            f"tracepoint:{ENTER} {{ @[cgroup] = sum(args->count); }}",
            rf"@\[ID\]: {CALLS * RUNS * SIZE}\n", at_most=0.8)


def keys():
    """what a count by cgroup and key adds to a hit, beside bpftrace"""
    def is_right(value):
        return max(totals(value["parts"])) == CALLS * RUNS

    expected = rf"@\[ID, \d+\]: {CALLS * RUNS}\n"
    print(" every system call, by its number")
    per_hit("raw_syscalls:sys_enter/key=id/", is_right, CALLS_BY_NAME, expected, at_most=1)
    print(" writes, by their fd")
    per_hit(f"{ENTER}/key=fd/", is_right,
            f"tracepoint:{ENTER} {{ @[cgroup, args->fd] = count(); }}", expected, at_most=1)


def pairs():
    """what a histogram of the time between two tracepoints, by cgroup, adds; beside bpftrace"""
    per_hit(f"{ENTER}/until={EXIT},hist/",
            lambda value: sum(totals(value["buckets"])) == CALLS * RUNS,
            f"tracepoint:{ENTER} {{ @begin[tid] = nsecs; }} "
            f"tracepoint:{EXIT} {{ $begin = @begin[tid]; "
            "if ($begin) { @[cgroup] = hist(nsecs - $begin); delete(@begin[tid]); } }",
            r"@\[ID\]: *\n\[", at_most=1)


def waits():
    """what cpu-wait with causes and a histogram adds to a switch, beside runqlat"""
    waiting = "event.e = cpu-wait/key=cause,hist/"
    counts = "events = task-clock, context-switches, page-faults, major-faults"
    rounds = 8000

    def take(_):
        argv = [binary("tests/bench/pingpong"), str(rounds),
                *(child.path / "cgroup.procs" for child in children)]
        return {SWITCH: min(int(subprocess.check_output(argv)) for _ in range(RUNS))}

    def blames_the_other(daemon):
        value = daemon.value("s", "e", str(children[0]))
        return str(children[1]) in value["parts"] and sum(totals(value["buckets"])) >= rounds

    with tree_of(2) as (root, children):
        results = compare({
            BARE: contextlib.nullcontext,
            "cpu-wait": partial(counterd, root, waiting, blames_the_other),
            "4 counts": partial(counterd, root, counts),
            "4 counts and cpu-wait": partial(counterd, root, f"{counts}\n{waiting}",
                                             blames_the_other),
            "runqlat": runqlat}, take, more=10, fastest=SWITCH)
    added = added_to(results, SWITCH)
    on_top = added_to(results, SWITCH, "4 counts")["4 counts and cpu-wait"]
    show("added by cpu-wait, in all", f"{added['cpu-wait']:,.0f} ns")
    show("added by it to 4 counts", f"{on_top:,.0f} ns")
    show("added by runqlat", f"{added['runqlat']:,.0f} ns")
    judge("share of what runqlat adds, in all", added["cpu-wait"] / added["runqlat"], at_most=1)
    judge("share of what runqlat adds, over 4 counts", on_top / added["runqlat"], at_most=1)


def maps_mb(pid):
    """Of the maps that it has an fd for. The kernel does not tell the size of task storage."""
    sizes = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            fields = dict(re.findall(r"^(map_id|memlock):\s*(\d+)", path.read_text(), re.M))
            if "map_id" in fields:
                sizes[fields["map_id"]] = int(fields["memlock"])
    return sum(sizes.values()) / 1e6


@contextlib.contextmanager
def services(children):
    """Yields a function that has all of them, at once, do a little of everything."""
    def work():
        for command in commands:
            for task in tasks:
                task.send(*command)
            for task in tasks:
                task.wait()

    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(LoopDevice())
        tasks = [stack.enter_context(Workload(cgroup=child)) for child in children]
        for task in tasks:
            task.run("netns")
            fd = task.run("udp-socket", 1)
            task.run("drop-all", fd)
        commands = [("burn", 1000), ("disk-reads", 8, 4096, 2, disk.path, 0),
                    ("disk-writes", 8, 4096, 2, disk.path, 0), ("datagrams", 10, 500, fd, 1),
                    ("brief-threads", 1, "faults", 10), ("sleep", 1000),
                    ("brief-children", 1, "exec", "/bin/sh", "-c", ":")]
        yield work


def presets():
    """memory with the five presets on 100 busy services, beside one bpftrace"""
    names, seconds = "waiting, syscalls, disk, network, pressure", 8

    def take(subject):
        start, usec, most = time.monotonic(), cpu_usec(subject.pid), {RESIDENT: 0, MAPS: 0}
        while time.monotonic() < start + seconds:
            work()
            most = {RESIDENT: max(most[RESIDENT], rss_mb(subject.pid)),
                    MAPS: max(most[MAPS], maps_mb(subject.pid))}
        most["% of a CPU"] = (cpu_usec(subject.pid) - usec) / (time.monotonic() - start) / 1e4
        if isinstance(subject, Service):
            rows = subject.read("s")["rows"]
            values = [value for row in rows for value in row["values"].values()]
            for member in "parts", "buckets":
                most[member] = sum(len(value.get(member, ())) for value in values)
        return most

    def all_were_busy(daemon):
        rows = daemon.read("s")["rows"]
        return len(rows) == len(children) and all(
            row["values"][event]["total"] > 0 for row in rows
            for event in ("waiting", "syscalls", "disk-time", "sent-bytes"))

    with tree_of(100) as (root, children), services(children) as work:
        results = compare({"counterd": partial(counterd, root, f"use = {names}", all_were_busy),
                           "bpftrace": partial(bpftrace, CALLS_BY_NAME, r"@\[\d+, \d+\]")}, take)
    judge("MB resident", results["counterd"][RESIDENT], at_most=16)
