"""Each kind of event, counted by the daemon on an exact workload."""

import os
import platform
import shutil
import time
from pathlib import Path

import pytest

from harness import binary, counterctl, machine, wait_for
from harness.workload import GETPPID, workload_path

pytestmark = pytest.mark.root
WRITE = "syscalls:sys_enter_write"
PAGE_FAULT_SLACK = 5


@pytest.fixture
def counting(daemon):
    """counting(target, name=event, ...) starts a daemon whose set `s` counts those events."""
    def start(target, **events):
        lines = "".join(f"event.{name} = {event}\n" for name, event in events.items())
        started = daemon(f"[set s]\n{target}\ninterval = 50ms\n{lines}")
        started.wait_counting("s", next(iter(events)))
        return started

    return start


def totals(started):
    row, = started.read("s")["rows"]
    return {name: value.get("total") for name, value in row["values"].items()}


@pytest.mark.tracepoints
def test_filters(counting, workload):
    w = workload(name="writer")
    d = counting(f"pid = {w.pid}", all=WRITE, big=f"{WRITE} if count > 4096",
                 band=f"{WRITE} if !(count < 100 || count > 0x1000)",
                 named=f'{WRITE} if comm ~ "wri*" && count == 1',
                 other=f'{WRITE} if comm == "reader"')
    w.writes(7, 1)
    w.writes(11, 4096)
    w.writes(13, 4097)
    assert totals(d) == {"all": 31, "big": 13, "band": 11, "named": 7, "other": 0}


@pytest.mark.tracepoints
@pytest.mark.parametrize("engine", ["auto", "perf"])
def test_a_glob_for_the_end_of_a_name(daemon, workload, engine):
    task = workload(name="my-web")
    filters = {"end": 'comm ~ "*web"', "two": "comm ~ '*x' || comm ~ '*-web'",
               "negated": 'comm ~ "!*web"', "middle": 'comm ~ "*we"', "both": 'comm ~ "*we*"'}
    d = daemon("\n".join([f"[set s]\npid = {task.pid}\nengine = {engine}", *(
        f"event.{name} = {GETPPID} if {text}" for name, text in filters.items())]))
    for name in filters:
        d.wait_counting("s", name)
    task.getppid(7)
    assert {name: d.total("s", name) for name in filters} == {
        "end": 7, "two": 7, "negated": 0, "middle": 0, "both": 7}


@pytest.mark.tracepoints
def test_a_filter_on_a_name_that_is_too_long_counts_the_rest(counting, workload):
    w = workload(name="writer")
    d = counting(f"pid = {w.pid}", either=f'{WRITE} if comm == "writer" || comm == "{"x" * 16}"')
    w.writes(7, 1)
    assert totals(d) == {"either": 7}
    assert f'with "{"x" * 15}"' in d.events("s")["either"]["reason"]
    assert "either: the kernel keeps 15 bytes" in d.ctl("check", d.config).stdout


@pytest.mark.tracepoints
def test_a_filter_that_the_kernel_refuses_counts_nothing(counting, workload):
    w = workload()
    # Only the kernel knows its symbols, so this one passes every check but the last.
    d = counting(f"pid = {w.pid}", all=WRITE, bad=f"{WRITE} if buf.function == no_such_function")
    w.writes(5, 1)
    assert totals(d) == {"all": 5, "bad": None}
    assert "filter" in d.events("s")["bad"]["reason"]


@pytest.mark.tracepoints
def test_a_wrong_field_is_a_config_error(tmp_path):
    (tmp_path / "c").write_text(f"[set s]\nevent.big = {WRITE} if cuont > 1\n")
    message = counterctl("check", tmp_path / "c", status=1).stderr
    assert "c:2: " in message and 'did you mean "count"?' in message


@pytest.mark.alone("puts a program on GETPPID_ON_PERF")
@pytest.mark.tracepoints
def test_globs_and_groups(daemon, workload):
    w = workload()
    watch = f"mem:{w.address():#x}/8:w:u"
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {{syscalls:*_getppid, {watch}, dummy}}")
    d.wait_counting("s", GETPPID)
    w.getppid(123)
    w.stores(45)
    assert totals(d) == {GETPPID: 123, "syscalls:sys_exit_getppid": 123, watch: 45, "dummy": 0}


def test_breakpoints_cover_later_threads_and_only_their_bytes(counting, workload):
    w = workload()
    address = w.address()
    d = counting(f"pid = {w.pid}", on=f"mem:{address:#x}/8:w:u", byte=f"mem:{address + 7}/1:rw:u",
                 kernel=f"mem:{address:#x}/8:w:k")
    w.stores(1000)
    w.thread().stores(234)
    assert totals(d) == {"on": 1234, "byte": 1234, "kernel": 0}


@pytest.mark.alone("needs breakpoint registers")
def test_a_breakpoint_too_many_has_its_reason(counting, workload):
    w = workload()
    d = counting(f"pid = {w.pid}", **{f"b{i}": f"mem:{w.address():#x}/8:w:u" for i in range(17)})
    w.stores(9)
    assert set(totals(d).values()) == {9, None}
    assert "no hardware breakpoint is free" in d.events("s")["b16"]["reason"]


def test_levels(counting, workload):
    w = workload()
    d = counting(f"pid = {w.pid}", both="faults", user="faults:u", kernel="faults:k",
                 grouped="{faults:k}:u")
    w.faults(3000)
    counts = totals(d)
    assert 3000 <= counts["user"] <= 3000 + PAGE_FAULT_SLACK
    assert counts["user"] + counts["kernel"] == counts["both"] == counts["grouped"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has the msr PMU")
def test_msr(counting, workload):
    w = workload()
    d = counting(f"pid = {w.pid}", tsc="msr/tsc/", clock="task-clock", user="msr/tsc/u")
    w.loop(100_000_000)
    counts = totals(d)
    assert 0.5 < counts["tsc"] / counts["clock"] < 10, "the TSC's rate, in GHz"
    assert counts["user"] is None and "remove the modifiers" in d.events("s")["user"]["reason"]


def test_duration_time_follows_the_clock(counting):
    def reading():
        return time.monotonic_ns(), d.total("s", "wall"), time.monotonic_ns()

    d = counting("", wall="duration_time")
    early, first, late = reading()
    list(d.samples("s", count=3))
    before, second, after = reading()
    assert before - late <= second - first <= after - early
    assert (d.events("s")["wall"]["unit"], d.events("s")["wall"]["scale"]) == ("s", 1e-9)


@pytest.fixture
def program(tmp_path):
    """A copy of the workload, so that no other test's calls are counted."""
    return Path(shutil.copy(workload_path(), tmp_path / "program"))


def probe(program, kind="uprobe"):
    return f"{kind}:{program}:workload_function"


@pytest.mark.guest
def test_uprobe_on_a_process_leaves_it_able_to_fork(counting, workload, program):
    w, stranger = workload(path=program), workload(path=program)
    d = counting(f"pid = {w.pid}", calls=probe(program), returns=probe(program, "uretprobe"))
    w.calls(1234)
    stranger.calls(5)
    assert totals(d) == {"calls": 1234, "returns": 1234}
    w.run("brief-threads", 3, "getppid", 1)
    w.run("brief-children", 3, "getppid", 1)
    w.child().thread().getppid(1)
    w.calls(1)
    assert totals(d) == {"calls": 1235, "returns": 1235}


@pytest.mark.guest
@pytest.mark.smp
@pytest.mark.cgroup2
@pytest.mark.parametrize("target", ["pid = {pid}", "pid = {pid}\nengine = perf",
                                    "cgroup = {cgroup}", ""],
                         ids=["pid", "pid-on-perf", "cgroup", "machine"])
def test_uprobe_on_a_thread_that_changes_cpu(counting, workload, program, cgroup, target):
    """Only a kernel that preempts its own code, as the guest's does, moves it inside a probe."""
    w = workload(path=program, cgroup=cgroup)
    d = counting(target.format(pid=w.pid, cgroup=cgroup), calls=probe(program),
                 returns=probe(program, "uretprobe"))
    cpus, made, moves = sorted(os.sched_getaffinity(0)), 0, 0
    while moves < 300 and made < 1_000_000:
        w.send("calls", 2000)
        while w.busy():
            os.sched_setaffinity(w.pid, {cpus[moves % 2]})
            moves += 1
            time.sleep(0.001)
        w.wait()
        made += 2000
    assert totals(d) == {"calls": made, "returns": made}


def test_uprobe_covers_the_threads_that_exist(counting, workload, program):
    w = workload(path=program)
    w.run("threads", 3)
    d = counting(f"pid = {w.pid}", calls=probe(program))
    w.run("each", "calls", 100)
    assert totals(d) == {"calls": 300}


@pytest.mark.cgroup2
@pytest.mark.parametrize("glob", ["", "/*"])
def test_uprobe_on_a_cgroup(counting, workload, program, cgroup, glob):
    w, stranger = workload(path=program, cgroup=cgroup.child("a")), workload(path=program)
    d = counting(f"cgroup = {cgroup}{glob}", calls=probe(program))
    w.calls(100)
    w.run("brief-children", 2, "calls", 10)
    stranger.calls(5)
    assert totals(d) == {"calls": 120}


def test_uprobe_on_the_machine_leaves_no_global_probe(counting, workload, program):
    d = counting("", calls=probe(program))
    workload(path=program).calls(70)
    workload(path=program).run("brief-threads", 3, "calls", 1)
    assert totals(d) == {"calls": 73}
    assert str(program) not in (machine.TRACEFS / "uprobe_events").read_text()


def libc_of(pid):
    return next(line.split()[-1] for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if line.endswith("/libc.so.6"))


@pytest.mark.guest
def test_uprobe_on_an_ifunc_counts_the_function(counting, workload):
    w = workload(path=binary("tests/workload/libc_calls"))
    d = counting(f"pid = {w.pid}", calls=f"uprobe:{libc_of(w.pid)}:strlen")
    w.run(1234)
    assert totals(d) == {"calls": 1234}


def test_an_ifunc_that_cannot_be_resolved_is_refused():
    event = f"uprobe:{binary('tests/workload/libc_calls')}:own_ifunc"
    assert "is an IFUNC" in counterctl("explain", event, status=1).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the versions are x86-64's")
def test_uprobe_takes_the_default_version(counting, workload):
    w = workload(path=binary("tests/workload/libc_calls"))
    event = f"uprobe:{libc_of(w.pid)}:sched_getaffinity"
    d = counting(f"pid = {w.pid}", plain=event, new=f"{event}@@GLIBC_2.3.4",
                 old=f"{event}@GLIBC_2.3.3")
    w.run(56)
    assert totals(d) == {"plain": 56, "new": 56, "old": 0}


def replace(path, source):
    Path(shutil.copy(source, f"{path}.new")).rename(path)


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_replaced_file_is_attached_again_or_reported(counting, workload, program, engine):
    d = counting(f"engine = {engine}", calls=probe(program))
    workload(path=program).calls(100)

    replace(program, binary("tests/workload/libc_calls"))
    wait_for(lambda: "has no function" in (d.events("s")["calls"].get("reason") or ""))
    assert "delta" not in d.tick("s")["rows"][0]["values"]["calls"]

    replace(program, workload_path())
    assert d.wait_counting("s", "calls") == 100
    workload(path=program).calls(20)
    assert totals(d) == {"calls": 120}


@pytest.mark.parametrize("engine", ["bpf", "perf"])
@pytest.mark.parametrize("down", [False, True], ids=["running", "down"])
def test_a_replaced_file_is_counted_through_restarts(service, workload, program, engine, down):
    d = service(f"[set s]\nengine = {engine}\ninterval = 50ms\nevent.calls = {probe(program)}")
    old = workload(path=program)
    old.calls(100)
    assert d.total("s", "calls") == 100
    if down:
        d.kill()
    replace(program, workload_path())
    if down:
        d.start()
    wait_for(lambda: "attached again" in (d.events("s")["calls"].get("reason") or ""))
    assert d.wait_counting("s", "calls") == 100
    assert d.value("s", "calls")["estimated"]

    d.stop()
    workload(path=program).calls(20)
    d.start()
    old.calls(5)
    workload(path=program).calls(3)
    assert totals(d) == {"calls": 123}


def test_uprobes_say_which_privilege_they_need(daemon, workload):
    w = workload(uid=machine.NOBODY)
    d = daemon(f"[set s]\npid = {w.pid}\nevents = faults:u\n"
               f"event.calls = {probe(workload_path())}:u", uid=machine.NOBODY)
    wait_for(lambda: d.events("s")["calls"]["state"] == "denied", lambda: d.events("s"))
    assert "CAP_SYS_ADMIN" in d.events("s")["calls"]["reason"]
