"""Another tool's BPF program that returns 0 hides a tracepoint from all perf counters."""

import contextlib
import os
import re
import select
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, binary, wait_for
from harness.installed import away, installed, program_named, set_of, unique_name
from harness.kernel_objects import open_objects
from harness.machine import TRACEFS
from harness.truth import assert_counted, counted, history, overlaps, values
from harness.wait import machine_lock

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.group("hidden")]

# The whole machine loses them, so no other test may count these.
RENAME = "task:task_rename"
NAME = "sys_enter_sched_rr_get_interval"
EVENT = f"syscalls:{NAME}"


@pytest.fixture(autouse=True)
def one_at_a_time():
    with machine_lock(NAME):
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


@pytest.mark.alone("any new cgroup wakes the daemon")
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


def assert_a_brief_program_marks(d, how, tracepoint, occur):
    """occur() adds 10 to the set `s`, which has counted as many."""
    assert_counted(d, "s", 10)
    with away(d, how), hidden(tracepoint):
        occur()
    row = counted(history(d, "s"))["all"]
    assert (row.total, row.incomplete, row.estimated) == (10, True, True)

    seen = len(history(d, "s"))
    occur()
    row = counted(history(d, "s")[seen:])["all"]
    assert (row.deltas, row.incomplete) == (10, False)


@pytest.mark.parametrize("how, target, tracepoint, suffix, engine", [
    *(case for how in ("frozen", "killed") for case in [
        pytest.param(how, "cgroup", RENAME, ' if newcomm == "a"', "bpf", marks=pytest.mark.guest),
        (how, "cgroup", EVENT, ":D", "bpf"),
        (how, "machine", RENAME, ' if newcomm == "a"', "perf"),
        (how, "slots", EVENT, "", "perf")]),
    # A restart marks a process on the perf engine in any case.
    ("frozen", "breakpoint", EVENT, "", "perf"),
])
def test_a_program_that_no_look_can_find(service, workload, cgroup, how, target, tracepoint,
                                         suffix, engine):
    """All of these events are perf counters, whichever engine `auto` takes."""
    def occur():
        task.run("renames", 20, "a", "b")
        task.run("rr-intervals", 10, 0)

    task = workload(cgroup=cgroup)
    line = {"cgroup": f"cgroup = {cgroup}", "machine": "", "slots": "slots = 4",
            "breakpoint": f"pid = {task.pid}\nevent.b = mem:{task.address():#x}/8:w:u"}[target]
    # Neither the daemon's own program on the tracepoint nor one on another is a reason to mark.
    d = installed(service, set_of("s", line, event=tracepoint + suffix),
                  set_of("own", f"cgroup = {cgroup}", event=tracepoint))
    assert d.sets()["s"]["engine"] == engine
    with away(d, how), hidden(EVENT if tracepoint == RENAME else RENAME):
        occur()
    assert_a_brief_program_marks(d, how, tracepoint, occur)


@pytest.fixture
def probe(tmp_path):
    """(program, event): a uprobe made in tracefs, on workload_function() in a copy of its own."""
    def write(line):
        # Without O_TRUNC, which would remove everybody's probes.
        with open(os.open(TRACEFS / "dynamic_events", os.O_WRONLY), "wb", buffering=0) as events:
            return events.write(line.encode())

    def remove():
        with contextlib.suppress(OSError):
            return write(f"-:{group}/call")

    group = f"counterd_test_{unique_name()}"
    program = program_named(tmp_path, "probed")
    listing = subprocess.check_output(
        ["objdump", "--file-offsets", "--disassemble=workload_function", program], text=True)
    offset = re.search(r"<workload_function> \(File Offset: (\w+)\):", listing)[1]
    write(f"p:{group}/call {program}:{offset}")
    yield program, f"{group}:call"
    wait_for(remove, "the probe's last counter to be closed")


@pytest.mark.parametrize("how", ["frozen", "killed"])
@pytest.mark.parametrize("target, engine", [("cgroup", "bpf"), ("machine", "perf")])
def test_a_brief_program_on_a_probe_made_in_tracefs(probe, service, workload, cgroup, how, target,
                                                    engine):
    program, event = probe
    task = workload(cgroup=cgroup, path=program)
    d = installed(service, set_of("s", f"cgroup = {cgroup}" * (target == "cgroup"), event=event))
    assert d.sets()["s"]["engine"] == engine
    task.calls(10)
    assert_a_brief_program_marks(d, how, event, lambda: task.calls(10))


def test_a_reload_keeps_what_was_seen_for_each_event(daemon, workload):
    task = workload()
    renames = f'event.renames = {RENAME} if newcomm == "{unique_name()}"'
    d = installed(daemon, f"[set s]\nslots = 4\ninterval = 1h\nevent.n = {EVENT}\n{renames}\n")
    with d.frozen(), hidden():
        call(task)
    d.reload(f"[set s]\nslots = 4\ninterval = 1h\n{renames}\nevent.n = {EVENT}\n")
    assert d.value("s", "n")["incomplete"]
    assert not d.value("s", "renames").get("incomplete")


@pytest.mark.guest
@pytest.mark.parametrize("edge", ["enter", "exit"])
def test_system_calls_share_programs_and_not_marks(service, workload, edge):
    task = workload()
    d = installed(service, "[set s]\nslots = 100\ninterval = 1h\n"
                           "events = syscalls:sys_*_sched_rr_*, syscalls:sys_*_sched_get_*\n")
    assert len(d.events("s")) >= 6
    assert sum(kind == "link" for kind, _ in open_objects(d.pid)) == 2
    event = EVENT.replace("enter", edge)
    with away(d, "killed"), hidden(event):
        call(task)
    (row,) = d.read("s")["rows"]
    assert [name for name, value in row["values"].items() if value.get("estimated")] == [event]


@pytest.mark.parametrize("before, after, leaves", [
    ("auto", "bpf", True), ("auto", "perf", True), ("perf", "bpf", False)])
def test_a_change_of_engine_keeps_the_mark(service, workload, before, after, leaves):
    task = workload()
    d = installed(service, set_of("s", "slots = 4", event=EVENT, engine=before))
    assert d.sets()["s"]["engine"] == "perf"
    d.kill()
    d.write_config(set_of("s", "slots = 4", event=EVENT, engine=after))
    with contextlib.ExitStack() as tool:
        tool.enter_context(hidden())
        call(task)
        if leaves:
            tool.close()
        d.start()
        row = counted(history(d, "s"))["all"]
    assert (row.total, row.incomplete, row.estimated) == (0, True, True)


def test_a_program_that_leaves_while_no_daemon_runs(service, workload, cgroup):
    task = workload(cgroup=cgroup)
    d = installed(service, set_of("s", f"cgroup = {cgroup}", event=EVENT, engine="perf"))
    assert {kind for kind, _ in open_objects(d.pid)} == {"perf_event"}
    with hidden():
        history(d, "s")
        d.kill()
        began = time.time()
        call(task)
    d.start()
    assert any(value.get("incomplete") for sample, value in values(history(d, "s"))
               if overlaps(sample, began, time.time()))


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


@pytest.mark.parametrize("terms", ["", "/sum=pid/"])
def test_its_own_program_marks_nothing_while_it_is_being_attached(daemon, terms):
    plain = ("[set keeps-bpf]\npid = 1\nevents = cs\n"
             f"[set s]\nengine = perf\ninterval = 1ms\nevent.n = {EVENT}\n")
    d = installed(daemon, plain)
    for pid in range(20):
        d.reload(f"{plain}[set new]\nevent.n = {EVENT}{terms} if pid == {pid}\n")
        assert d.sets()["new"]["engine"] == "bpf"
    assert not d.value("s", "n").get("estimated")
