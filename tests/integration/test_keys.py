"""The parts of an event with key=, and filters on events that a BPF program measures."""

import os
import platform
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_for, workload_argv, workload_path
from harness.installed import installed
from harness.machine import softirqs
from harness.measures import SEEK, Measured, measured, new_tag, now, set_with
from harness.perf import filtered, perf_counts

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

ACCESS = "syscalls:sys_enter_faccessat"
EXEC = "sched:sched_process_exec"
SIGNAL = "signal:signal_generate"
# A process ignores these by default.
URG, WINCH = int(signal.SIGURG), int(signal.SIGWINCH)


def counting(daemon, task, events, *lines):
    task.wait_asleep()
    return installed(daemon, set_with("s", events, f"pid = {task.pid}", *lines))


def results(d):
    return {event: rows["all"] for event, rows in measured(d, "s").items()}


def run_as(task, path, n=1):
    """Runs the workload under another file name, in brief children."""
    path.symlink_to(workload_path())
    task.run("brief-children", n, "exec", path, "exit", 0)


@pytest.mark.guest
def test_system_calls_by_name(daemon, workload):
    task = workload()
    d = counting(daemon, task, {"in": "raw_syscalls:sys_enter/key=id/",
                                "out": "raw_syscalls:sys_exit/key=id/",
                                "failed": "raw_syscalls:sys_exit/key=id/ if ret < 0"})
    task.getppid(1000)
    task.seeks(30, new_tag(), 0)
    task.run("accesses", 4, "/")
    task.wait_asleep()
    calls = Measured.counting({"getppid": 1000, "lseek": 30, "faccessat": 4, "readv": 3,
                               "writev": 3})
    assert results(d) == {"in": calls, "out": calls, "failed": Measured.counting({"lseek": 30})}


def test_system_calls_agree_with_strace(daemon, workload, cgroup, tmp_path):
    argv = workload_argv("faults", 10_000, ",", "writes", 5, 10, ",", "sleep", 1, ",", "pin",
                         min(os.sched_getaffinity(0)))
    subprocess.run(["strace", "-c", "-U", "name,calls", "-o", tmp_path / "summary", *argv],
                   check=True, timeout=TIMEOUT)
    traced = {name: int(n) for name, n in re.findall(r"^(\w+) +(\d+)$",
                                                     (tmp_path / "summary").read_text(), re.M)}
    del traced["total"]
    task = workload()
    d = installed(daemon, set_with("s", {"n": "raw_syscalls:sys_enter/key=id/"},
                                   f"cgroup = {cgroup}"))
    task.run("in-cgroup", cgroup.path, "exec", *argv)
    # strace counts a call when it returns.
    assert results(d)["n"] == Measured.counting({**traced, "exit_group": 1})


def test_a_32_bit_call_is_not_taken_for_another(daemon, workload):
    """Its number for getppid() is that of semget() in a 64-bit program."""
    if platform.machine() != "x86_64" or subprocess.run(workload_argv("getppid32", 1),
                                                        timeout=TIMEOUT).returncode:
        pytest.skip("needs a processor and a kernel that run 32-bit x86 programs")
    task = workload()
    d = counting(daemon, task, {"n": "raw_syscalls:sys_enter/key=id/",
                                "semget": "syscalls:sys_enter_semget/key=nsems/"})
    task.run("getppid32", 25)
    got = results(d)
    assert [name for name, n in got["n"].parts.items() if n == 25] not in ([], ["semget"])
    assert got["semget"] == Measured()


@pytest.mark.group("hidden")
@pytest.mark.guest
def test_strings_as_keys(daemon, workload, tmp_path):
    """In an array, at the end of the record, and in the caller's memory."""
    task = workload(name="first")
    d = counting(daemon, task, {"array": "task:task_rename/key=newcomm/",
                                "dynamic": f"{EXEC}/key=filename/",
                                "user": f"{ACCESS}/key=filename/ if mode == 0",
                                "comm": f"{SEEK}/sum=offset,key=comm/"})
    # The second name is shorter: what is left of the first after its NUL must not split the part.
    task.run("renames", 7, "fifteen-letters", "ab")
    task.run("renames", 2, "another-long", "ab")
    task.seeks(2, new_tag(), 21)
    task.rename('é"\\ \n')
    task.rename(b"bad\xff")
    paths = {"/a": 3, "/a/b": 2, "/" + 200 * "x" + "1": 4, "/" + 200 * "x" + "2": 5}
    for path, n in paths.items():
        task.run("accesses", n, path)
    assert now(d, "s", "array") == Measured.counting(
        {"fifteen-letters": 4, "ab": 4, "another-long": 1, 'é"\\ \n': 1, "bad\\xff": 1})
    assert now(d, "s", "user") == Measured.counting(paths)
    assert now(d, "s", "comm") == Measured.counting({"ab": 42})
    programs = {tmp_path / "one": 2, tmp_path / "one-more": 3}
    for path, n in programs.items():
        run_as(task, path, n)
    assert results(d)["dynamic"] == Measured.counting(programs)


def test_strings_that_are_longer_than_a_key(daemon, workload):
    task, start = workload(), "/" + 300 * "x"
    d = counting(daemon, task, {"n": f"{ACCESS}/key=filename/"})
    task.run("accesses", 2, f"{start}/a")
    task.run("accesses", 3, f"{start}/b")
    assert results(d)["n"] == Measured.counting({start[:223]: 5})


@pytest.mark.guest
def test_a_string_in_a_page_that_is_not_mapped_yet(daemon, workload, tmp_path):
    """As is a constant of a program that has just started. BPF takes no page fault."""
    (tmp_path / "text").write_text("/cold")
    task = workload()
    d = counting(daemon, task, {"key": f"{ACCESS}/key=filename/",
                                "filter": f'{ACCESS}/key=mode/ if filename.ustring == "/cold"'})
    task.run("cold-accesses", 3, tmp_path / "text")
    got = results(d)
    assert got["key"].marked or got["key"] == Measured.counting({"/cold": 3})
    assert got["filter"].marked or got["filter"].total == 3


def test_symbolic_names_as_keys(daemon):
    before = softirqs()
    d = installed(daemon, set_with("s", {"n": "irq:softirq_entry/key=vec/"}))
    wait_for(lambda: now(d, "s", "n").parts["TIMER"], "one of the kernel's timers to expire")
    assert results(d)["n"].parts <= softirqs() - before


def test_integers_as_keys(daemon, workload):
    task, tag = workload(), new_tag()
    d = counting(daemon, task, {"wide": f"{SEEK}/key=offset/", "narrow": f"{SIGNAL}/key=sig/",
                                "summed": f"{SIGNAL}/sum=pid,key=sig,hist/"})
    offsets = {0: 1, 1: 2, 1 << 32: 3, (1 << 32) + 1: 4, (1 << 63) - 1: 5}
    for offset, n in offsets.items():
        task.seeks(n, tag, offset)
    task.run("signals", 6, task.pid, URG)
    task.run("signals", 7, task.pid, WINCH)
    assert results(d) == {"wide": Measured.counting(offsets),
                          "narrow": Measured.counting({URG: 6, WINCH: 7}),
                          "summed": Measured.of(6 * [(URG, task.pid)] + 7 * [(WINCH, task.pid)])}


@pytest.mark.parametrize("limit, lines", [(4, ["max-keys = 4"]), (512, [])])
def test_keys_past_the_limit_are_other(daemon, workload, cgroup, limit, lines):
    tag, crowded, quiet = new_tag(), cgroup.child("crowded"), cgroup.child("quiet")
    task, neighbour = workload(cgroup=crowded), workload(cgroup=quiet)
    d = installed(daemon, set_with("s", {"n": f"{SEEK}/sum=whence,key=offset,hist/"},
                                   f"cgroup = {cgroup}/*", "by = cgroup", *lines))
    task.seeks(limit, tag, 0, step=1, whence=3)
    assert measured(d, "s")["n"][str(crowded)] == Measured.of((i, 3) for i in range(limit))
    task.seeks(limit + 100, tag, 0, step=1, whence=5)
    neighbour.seeks(2, tag, limit + 7, whence=1)
    rows = measured(d, "s")["n"]
    assert rows[str(crowded)] == Measured.of(
        [(i, amount) for i in range(limit) for amount in (3, 5)] + 100 * [("other", 5)])
    assert rows[str(quiet)] == Measured.of(2 * [(limit + 7, 1)])


@pytest.mark.group("hidden")
def test_no_key_passes_for_the_part_other(daemon, workload):
    """Nor does a key pass for the escaped form of another."""
    parts = {"other": "./other", "./other": "././other", "././other": "./././other",
             "./a": "./a", "../other": "../other", "others": "others", "kernel": "kernel"}
    task = workload()
    d = counting(daemon, task, {"n": "task:task_rename/key=newcomm/"}, f"max-keys = {len(parts)}")
    for name in parts:
        task.rename(name)
    results(d)
    task.run("renames", 4, "late", "other")
    assert results(d)["n"] == Measured.counting(
        {**dict.fromkeys(parts.values(), 1), "./other": 3, "other": 2})


def assert_filters_agree(daemon, task, terms, filters, work):
    """With the kernel's own filter, which perf uses. `filters` is a list for each tracepoint."""
    cases = [(event, condition) for event in filters for condition in filters[event]]
    d = counting(daemon, task, {f"e{i}": f"{event}/{terms[event]}/ if {condition}"
                                for i, (event, condition) in enumerate(cases)})
    with perf_counts("-p", task.pid, *filtered(*map(" if ".join, cases))) as counts:
        work()
    got = results(d)
    assert len(set(counts)) > len(cases) / 3, "the work does not tell the filters apart"
    assert ({case: (got[f"e{i}"].total, got[f"e{i}"].marked) for i, case in enumerate(cases)} ==
            {case: (count, False) for case, count in zip(cases, counts, strict=True)})


@pytest.mark.guest
def test_filters_on_numbers(daemon, workload):
    def work():
        task.pin(cpu)
        task.seeks(40, tag, 0, step=1, whence=1)
        task.seeks(9, tag, 1 << 32, step=1 << 32, whence=2)
        task.seeks(3, tag, (1 << 64) - 5)
        task.writes(11, 10)
        task.run("occur", 13, tag, 1)
        task.run("signals", 17, task.pid, URG)
        task.run("signals", 19, task.pid, WINCH)

    task, tag, leave, cpu = workload(), new_tag(), "syscalls:sys_exit_write", os.cpu_count() - 1
    assert_filters_agree(daemon, task, {SEEK: "key=whence", leave: "key=ret", SIGNAL: "key=sig"}, {
        SEEK: ["offset == 7", "offset != 7", "offset < 10", "offset <= 10", "offset > 0x100000000",
               "offset >= 4294967296", "offset & 6", "!(offset & 1) && whence == 1",
               "whence == 2 || offset < 3 && whence == 1", f"CPU == {cpu}", f"CPU != {cpu}"],
        leave: ["ret < 0", "ret == -9", "ret > -9", "ret >= -9"],
        SIGNAL: [f"sig == {URG}", f"sig > {URG}", "code > -1", "errno < 0", "sig & 4 && group == 1",
                 f"common_pid == {task.pid} && sig != {URG}"]}, work)


@pytest.fixture
def folder():
    """Its path is short enough for a glob, which pytest's own need not be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as path:
        yield Path(path)


@pytest.mark.guest
def test_filters_on_strings(daemon, workload, folder):
    def work():
        for i, name in enumerate(["web", "web-1", "web-22", "my-web", "fifteen-letters", "w"]):
            task.rename(name)
            task.run("signals", 1 << i, task.pid, URG)
            task.run("accesses", 1 << i, f"/{name}")
        for i, name in enumerate(["tool", "tool.sh", "other-tool"]):
            run_as(task, folder / name, 1 << i)

    task = workload()
    terms = {SIGNAL: "key=sig", EXEC: "key=filename", ACCESS: "key=mode"}
    assert_filters_agree(daemon, task, terms, {
        # perf has let go of a child by the time that it sends SIGCHLD.
        SIGNAL: [f"sig == {URG} && {condition}" for condition in [
            'comm == "web"', 'comm != "web"', 'comm == "fifteen-letters"', 'comm ~ "web*"',
            'comm ~ "*eb-*"', 'comm ~ "web-?"', 'comm ~ "w*-[0-9]*2"', 'comm ~ "[!w]*"',
            'comm ~ "*"', '!(comm ~ "*e*")']],
        EXEC: [f'filename == "{folder}/tool"', f'filename != "{folder}/tool"',
               f'filename ~ "{folder}/tool*"', 'filename ~ "*tool"', 'filename ~ "*/tool.*"',
               'filename ~ "/*/o*-t??l"'],
        ACCESS: ['filename.ustring == "/web"', 'filename.ustring ~ "/web*"',
                 'filename.ustring ~ "*web"', 'comm ~ "web-*"']}, work)


@pytest.mark.group("hidden")
def test_a_glob_for_the_end_of_an_array(daemon, workload):
    """perf is no oracle here: the kernel looks at the end of the array, not of the text in it."""
    task = workload()
    d = counting(daemon, task, {"n": 'task:task_rename/key=newcomm/ if newcomm ~ "*web"'})
    task.run("renames", 4, "web", "web-1")
    task.rename("my-web")
    assert results(d)["n"] == Measured.counting({"web": 2, "my-web": 1})
