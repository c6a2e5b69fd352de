"""Another tool's BPF program that returns 0 hides a tracepoint from all perf counters."""

import contextlib
import re
import select
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, binary, wait_for
from harness.installed import away, installed, set_of
from harness.machine import TRACEFS
from harness.truth import assert_counted, counted, history, overlaps, values

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

# The whole machine loses them, so no other test may count these.
RENAME = "task:task_rename"
NAME = "sys_enter_sched_rr_get_interval"
EVENT = f"syscalls:{NAME}"


@pytest.fixture(autouse=True)
def one_at_a_time():
    """Another checkout may be running this file. An abstract socket's name is the lock."""
    def take():
        with contextlib.suppress(OSError):
            lock.bind(f"\0counterd-test-{NAME}")
            return True

    with socket.socket(socket.AF_UNIX) as lock:
        wait_for(take, "another run of this file to let go of the tracepoint")
        yield


@contextlib.contextmanager
def hidden(event=EVENT):
    number = (TRACEFS / "events" / event.replace(":", "/") / "id").read_text().strip()
    tool = subprocess.Popen([binary("tests/workload/hide_tracepoint"), number],
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    try:
        assert select.select([tool.stdout], [], [], TIMEOUT)[0]
        assert tool.stdout.readline() == b"attached\n"
        yield
    finally:
        tool.kill()
        tool.communicate(timeout=TIMEOUT)


def start(daemon, target, task, cgroup, engine):
    line = {"cgroup": f"cgroup = {cgroup}", "pid": f"pid = {task.pid}", "machine": ""}[target]
    return installed(daemon, set_of("plain", line, event=EVENT, engine=engine),
                     set_of("filtered", line, event=f"{EVENT} if pid == 1", engine=engine))


def call(task):
    """Returns what each set should gain."""
    task.run("rr-intervals", 1000, 0)
    task.run("rr-intervals", 2, 1)
    return {"plain": 1002, "filtered": 2}


@pytest.mark.parametrize("engine", ["auto", "perf"])
@pytest.mark.parametrize("attached", ["before", "after"])
@pytest.mark.parametrize("target", [pytest.param("cgroup", marks=pytest.mark.guest), "pid",
                                    "machine"])
def test_counts_under_another_program(daemon, workload, cgroup, engine, attached, target):
    task = workload(cgroup=cgroup)
    if attached == "after":
        d = start(daemon, target, task, cgroup, engine)
    with hidden():
        if attached == "before":
            d = start(daemon, target, task, cgroup, engine)
        began = time.time()
        truth = call(task)
        ended = time.time()
        for name, right in truth.items():
            samples = assert_counted(d, name, right, engine)
            assert counted(samples)["all"].total == right or any(
                value.get("incomplete") for sample, value in values(samples)
                if overlaps(sample, began, ended))

    seen = {name: history(d, name) for name in truth}
    for name, right in call(task).items():
        later = [value for _, value in values(history(d, name)[len(seen[name]):])]
        assert sum(value["delta"] for value in later) == right
        assert not later[-1].get("incomplete")


def times_woken(d):
    status = Path(f"/proc/{d.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])


@pytest.mark.parametrize("enabled", ["yes", "no"])
def test_a_program_that_comes_and_goes_within_an_interval(daemon, workload, cgroup, enabled):
    task = workload(cgroup=cgroup)
    d = daemon(f"[set s]\ncgroup = {cgroup}\nevent.n = {EVENT}\nengine = perf\ninterval = 1h\n"
               f"enabled = {enabled}\n")
    d.ctl("enable", "s")
    assert not d.value("s", "n").get("incomplete")
    with hidden():
        call(task)
        # Nobody asks, so apart from the last client's leaving, only a look wakes the daemon.
        before = times_woken(d)
        wait_for(lambda: times_woken(d) > before + 2, "the daemon to look")
    assert d.value("s", "n")["incomplete"]


@pytest.mark.parametrize("how", ["frozen", "killed"])
@pytest.mark.parametrize("target, tracepoint, suffix", [
    pytest.param("cgroup", RENAME, ' if newcomm == "a"', marks=pytest.mark.guest),
    ("machine", RENAME, ' if newcomm == "a"'),
    ("cgroup", EVENT, ":D"),
])
def test_a_program_that_no_look_can_find(service, workload, cgroup, how, target, tracepoint,
                                         suffix):
    """These events are perf counters on the BPF engine too."""
    def occur():
        task.run("renames", 20, "a", "b")
        task.run("rr-intervals", 10, 0)

    task = workload(cgroup=cgroup)
    line = f"cgroup = {cgroup}" if target == "cgroup" else ""
    # Neither the daemon's own program on the tracepoint nor one on another is a reason to mark.
    d = installed(service, set_of("s", line, event=tracepoint + suffix),
                  set_of("own", line, event=tracepoint))
    with away(d, how), hidden(EVENT if tracepoint == RENAME else RENAME):
        occur()
    assert_counted(d, "s", 10)

    with away(d, how), hidden(tracepoint):
        occur()
    row = counted(history(d, "s"))["all"]
    assert (row.total, row.incomplete, row.estimated) == (10, True, True)

    seen = len(history(d, "s"))
    occur()
    row = counted(history(d, "s")[seen:])["all"]
    assert (row.deltas, row.incomplete) == (10, False)


def test_the_daemon_hides_nothing_from_other_tools(daemon, workload, cgroup):
    task = workload(cgroup=cgroup)
    d = start(daemon, "cgroup", task, cgroup, "auto")
    other = start(daemon, "pid", task, cgroup, "perf")
    for name, right in call(task).items():
        assert (d.total(name, "n"), other.total(name, "n")) == (right, right)


def test_its_own_program_marks_no_perf_set(daemon, workload, cgroup):
    """The unit's capabilities do not allow asking whose a program is."""
    task = workload(cgroup=cgroup)
    d = installed(daemon, *(set_of(engine, f"cgroup = {cgroup}", event=EVENT, engine=engine)
                            for engine in ("bpf", "perf")))
    seen = {name: len(history(d, name)) for name in ("bpf", "perf")}
    right = call(task)["plain"]
    for name in seen:
        later = [value for _, value in values(history(d, name)[seen[name]:])]
        assert sum(value["delta"] for value in later) == right
        assert not later[-1].get("incomplete")
