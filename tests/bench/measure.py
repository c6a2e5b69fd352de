"""Starts counterd and its peers alike, and measures what a tick costs each."""

import contextlib
import functools
import os
import socket
import statistics
import subprocess
import time
from pathlib import Path

from harness import Daemon, binary, wait_for
from harness.fdstore import Service

EVENTS = ("page-faults,context-switches,cpu-migrations,minor-faults,major-faults,"
          "alignment-faults,emulation-faults,task-clock")
N_EVENTS = len(EVENTS.split(","))
BPF_PERF = "perf stat --bpf-counters"

rounds = 3


def cpu_usec(pid):
    """CPU time of all its threads so far."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1000


def stolen_seconds():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def rss_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def perf_fds(pid):
    return sum("perf_event" in os.path.realpath(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())


@contextlib.contextmanager
def running(argv, **popen):
    with subprocess.Popen([str(word) for word in argv], **popen) as process:
        try:
            yield process
        finally:
            process.kill()


class Subject:
    """A process whose output is being drained. `per_tick` is how many delimiters a tick holds."""

    def __init__(self, pid, drain, per_tick):
        self.pid, self.drain, self.per_tick = pid, drain, per_tick

    def ticks(self):
        os.write(self.drain.stdin.fileno(), b"?")
        return int(self.drain.stdout.readline()) / self.per_tick

    def _next_tick(self):
        """Ticks and CPU time just after a tick has come out whole."""
        goal = int(self.ticks()) + 1
        while (ticks := self.ticks()) < goal:
            time.sleep(0.002)
        return ticks, cpu_usec(self.pid)

    def cost(self, seconds):
        ticks, usec = self._next_tick()
        time.sleep(seconds)
        more_ticks, more_usec = self._next_tick()
        return {"us a tick": (more_usec - usec) / (more_ticks - ticks),
                "MB": rss_mb(self.pid), "perf fds": perf_fds(self.pid)}


@contextlib.contextmanager
def drained(pid, sockets, delimiter, per_tick):
    fds = [each.fileno() for each in sockets]
    with running([binary("tests/bench/drain"), ord(delimiter), *fds], pass_fds=fds,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE) as drain:
        subject = Subject(pid, drain, per_tick)
        wait_for(lambda: subject.ticks() >= 3, "the first ticks", timeout=120)
        yield subject


@contextlib.contextmanager
def counterd(config, subscribers=1, stored=False, **subscription):
    """With `stored`, it also saves its state on every tick, as it does under systemd."""
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(
            (Service if stored else Daemon)(f"[set s]\nevents = {EVENTS}\n{config}"))
        status = daemon.sets()["s"]
        assert status["state"] == "counting" and "omittedRows" not in daemon.read("s"), status
        clients = [stack.enter_context(daemon.connect()) for _ in range(subscribers)]
        for client in clients:
            client.send("Subscribe", {"set": "s", **subscription}, more=True)
        yield stack.enter_context(
            drained(daemon.pid, [client.socket for client in clients], "\0", subscribers))


@contextlib.contextmanager
def writing_lines(argv, lines_a_tick):
    ours, theirs = socket.socketpair()
    with ours, theirs, running(argv, stdout=theirs, stderr=theirs) as process, \
            drained(process.pid, [ours], "\n", lines_a_tick) as subject:
        yield subject


def floor(interval_ms, tids=()):
    return writing_lines([binary("tests/bench/floor"), interval_ms * 1000, *tids], 1)


@functools.cache
def perfs():
    """The command for each perf that there is, by its name in the results."""
    commands = [["perf"]]
    if tree := os.environ.get("COUNTERD_TRIXIE"):
        commands.append([f"{tree}/run-in-tree", "perf"])
    versions = (subprocess.check_output([*command, "--version"], text=True).split()[2]
                for command in commands)
    return {"perf stat " + ".".join(version.split(".")[:2]): command
            for version, command in zip(versions, commands)}


def perf_stats(interval_ms, n_rows, *arguments, with_bpf=False):
    def start(command, *more):
        return writing_lines([*command, "stat", "-x,", "-I", interval_ms, "-e", EVENTS, *more,
                              *arguments], n_rows * N_EVENTS)

    subjects = {name: functools.partial(start, command) for name, command in perfs().items()}
    if with_bpf and (program := os.environ.get("COUNTERD_BPF_PERF")):
        subjects[BPF_PERF] = functools.partial(start, [program], "--bpf-counters")
    return subjects


def compare(subjects, take, more=1, fastest=None):
    """Starts each subject in turn, round after round, and prints the medians of take(subject).

    Of the key `fastest` it takes the least instead.
    """
    results = {name: [] for name in subjects}
    for _ in range(rounds * more):
        for name, start in subjects.items():
            with start() as subject:
                results[name].append(take(subject))
    medians = {}
    for name, runs in results.items():
        medians[name] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        if fastest:
            medians[name][fastest] = min(run[fastest] for run in runs)
        first = [next(iter(run.values())) for run in runs]
        show(name, ", ".join(f"{number(value)} {key}" for key, value in medians[name].items()) +
             f"  (runs {number(min(first))} to {number(max(first))})")
    return medians


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(name, text):
    print(f"  {name:<28}{text}", flush=True)


def judge(what, value, at_most=None, at_least=None):
    met = value <= at_most if at_least is None else value >= at_least
    goal = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"  {'ok  ' if met else 'MISS'}  {what}: {number(value)} ({goal})", flush=True)
