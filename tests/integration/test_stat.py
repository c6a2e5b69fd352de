"""counterctl stat, on exact workloads and beside perf stat."""

import csv
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import counterctl, machine, read_line, wait_for
from harness.stat import columns, rest, running
from harness.wait import TIMEOUT
from harness.workload import GETPPID, workload_argv, workload_path

pytestmark = pytest.mark.root


def stat(*arguments, **options):
    return columns(counterctl("stat", "-x;", *arguments, **options).stderr)


def perf_stat(*arguments):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    return columns(subprocess.run(["perf", "stat", "-x;", "--log-fd", "1", *map(str, arguments)],
                                  text=True, stdout=subprocess.PIPE, check=True,
                                  timeout=TIMEOUT).stdout)


@pytest.mark.tracepoints
def test_counts_equal_perfs(workload):
    arguments = [
        "-e", f"{GETPPID},syscalls:sys_enter_execve,syscalls:sys_exit_execve,{GETPPID}",
        "-e", "syscalls:sys_enter_write", "--filter", "count > 9",
        "-e", f"mem:{workload().address():#x}/8:w:u,raw_syscalls:sys_exit", "--",
        *workload_argv("getppid", 1000, ",", "brief-children", 3, "getppid", 7, ",",
                       "writes", 5, 10, ",", "writes", 6, 9, ",", "stores", 42)]
    ours, perfs = stat(*arguments), perf_stat(*arguments)
    # Counting starts inside the exec: its return is seen, and its call is not.
    assert [int(line[0]) for line in ours[:6]] == [1021, 0, 1, 1021, 5, 42]
    assert [(line[0], line[1], line[4], len(line)) for line in ours] == [
        (line[0], line[1], line[4], len(line)) for line in perfs]
    assert [line[2] for line in ours[:5]] == [line[2] for line in perfs[:5]]


@pytest.mark.parametrize("flags", [[], ["-a"], ["-a", "-A"], ["-C", "0", "-A"]])
def test_columns_are_perfs(flags):
    def shape(lines):
        return [[field.strip("0123456789") for field in line[:-2]] + [len(line)] for line in lines]

    arguments = [*flags, "-e", "task-clock,cs", "--", "true"]
    assert shape(stat(*arguments)) == shape(perf_stat(*arguments))


def test_interval_columns():
    lines = stat("-a", "-A", "-I", 10, "--interval-count", 3, "-e", "cs")
    cpus = [f"CPU{cpu}" for cpu in machine.online_cpus()]
    assert [line[1] for line in lines] == cpus * 3
    times = [float(line[0]) for line in lines[::len(cpus)]]
    assert times == sorted(set(times)) and times[0] >= 0.01
    assert {(len(line[0]), line[4], line[6], len(line)) for line in lines} == {
        (16, "cs", "100.00", 9)}


def test_clocks():
    clock, wall = stat("-e", "task-clock,duration_time", *workload_argv("loop", 20_000_000))
    assert (clock[1], clock[6], wall[1]) == ("msec", "CPUs utilized", "ns")
    assert float(clock[0]) == pytest.approx(int(clock[3]) / 1e6, abs=0.1)
    assert int(wall[0]) >= int(clock[3])


@pytest.mark.pmu
@pytest.mark.guest
def test_instructions_equal_perfs():
    arguments = ["-e", "instructions:u", "--", *workload_argv("loop", 5_000_000)]
    ours, perfs = int(stat(*arguments)[0][0]), int(perf_stat(*arguments)[0][0])
    assert 10_000_000 < ours < 10_500_000
    assert ours == pytest.approx(perfs, rel=0.001)


def test_default_events_and_the_table():
    result = counterctl("stat", "true")
    for name in "task-clock", "page-faults", "cycles", "branch-misses", "s elapsed":
        assert name in result.stderr
    if machine.lacks_pmu():
        assert "<not supported>" in result.stderr and "not counted: " in result.stderr


def test_an_event_that_is_lacking_does_not_stop_the_command():
    assert stat("-e", "-nope", *workload_argv("exit", 3), status=3) == [
        ["<not supported>", "", "nope", "0", "100.00", "", ""]]


@pytest.mark.tracepoints
def test_json_and_csv(tmp_path):
    command = ["-e", f"{GETPPID},{GETPPID}", *workload_argv("getppid", 12)]
    sample = json.loads(counterctl("stat", "--json", *command).stdout)
    assert (sample["set"], sample["seq"]) == ("stat", 1)
    assert sample["rows"] == [{"key": "all", "values": dict.fromkeys(
        (GETPPID, f"{GETPPID}#2"), {"delta": 12, "total": 12})}]

    (tmp_path / "out").write_text("old\n")
    for flags in [], ["--append"]:
        assert not counterctl("stat", "--csv", "-o", tmp_path / "out", *flags, *command).stdout
    with open(tmp_path / "out", newline="") as file:
        assert [(row["event"], row["delta"]) for row in csv.DictReader(file)] == [
            (GETPPID, "12")] * 4


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -KILL $$"], 137),
    (["no-such-command"], 127), (["/"], 126)])
def test_exit_status(command, status):
    lines = stat("-e", "cs", "--", *command, status=status)
    assert [line[2] for line in lines if len(line) > 1] == ["cs"] * (status not in (126, 127))


def test_the_command_inherits_nothing_of_ours():
    script = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n"
    limit = ["prlimit", "--nofile=500:"]
    alone = subprocess.run([*limit, "sh", "-c", script], capture_output=True, text=True,
                           timeout=TIMEOUT).stdout
    assert counterctl("stat", "-o", "/dev/null", "sh", "-c", script, wrapper=limit).stdout == alone


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signals_are_passed_on(number):
    with running("-e", "cs", "--", "env", "--default-signal", "sleep", 600) as process:
        wait_for(lambda: Path(f"/proc/{child_of(process)}/comm").read_text() == "sleep\n")
        process.send_signal(number)
        assert rest(process, 128 + number)


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


@pytest.mark.parametrize("arguments, status, message", [
    (["-e", "page-fault"], 1, "did you mean"),
    (["-e", "{cs"], 2, "closing }"),
    (["-e", "cs", "--filter", "a == 1"], 2, "only tracepoints"),
    (["-C", "8000"], 1, "CPU 8000"),
    (["-p", "2000000000"], 1, "2000000000"),
    (["-p", "1", "-G", "a"], 2, "choose one"),
    (["--per-core"], 2, "use -a or -C"),
    (["--by", "cgroup"], 2, "needs --unit"),
    (["--by", "total", "-G", "a"], 2, "use counterctl watch --by total"),
    (["--by", "total", "-aA"], 2, "choose one"),
    (["--by", "thraed"], 2, "thread"),
    (["--all-user", "--all-kernel"], 2, "choose one"),
    (["-r", "-1"], 2, "-r"),
    (["-M", "ipx"], 1, 'did you mean "ipc"'),
    (["--sort", "task-clok"], 2, 'did you mean "task-clock"'),
    (["--log-fd", "99"], 1, "Bad file descriptor"),
    (["--metric-only"], 2, "--metric-only is a flag of perf stat that counterctl stat leaves out"),
    (["--pre", "true"], 2, "--pre is a flag of perf stat"),
    (["-T"], 2, "-T is a flag of perf stat"),
    pytest.param(["--unit", "no-such-unit"], 1, "is it running", marks=pytest.mark.cgroup2),
    pytest.param(["--for-each-cgroup", "("], 2, "regular expression", marks=pytest.mark.cgroup2),
    (["-A"], 2, "needs -a"),
    (["-I", "0"], 2, "from 1"),
    (["-x,", "--json"], 2, "choose one"),
    (["-o", "/no/such/folder"], 1, "cannot write"),
    pytest.param(["-G", "no-such-cgroup"], 1, "no cgroup", marks=pytest.mark.cgroup2),
    pytest.param(["-A", "-G", "no-such-cgroup"], 1, "no cgroup", marks=pytest.mark.cgroup2),
    pytest.param(["-e", "syscalls:sys_enter_write", "--filter", "buf.function == no_such"], 1,
                 "filter", marks=pytest.mark.tracepoints),
])
def test_the_command_never_runs_when_set_up_fails(tmp_path, arguments, status, message):
    # The pipes close only once the child has gone too, so the file cannot come later.
    result = counterctl("stat", *arguments, "--", "touch", tmp_path / "ran", status=status)
    assert message in result.stderr and not result.stdout
    assert not (tmp_path / "ran").exists()


def test_a_full_disk_is_a_failure():
    assert "No space" in counterctl("stat", "-o", "/dev/full", "true", status=1).stderr


def test_it_stops_when_its_reader_leaves():
    with running("-a", "-e", "cs") as process:
        process.stdout.close()
        assert process.wait(TIMEOUT) == 0


def summed(lines, key=lambda line: None):
    sums = {}
    for line in lines:
        sums[key(line)] = sums.get(key(line), 0) + int(line[1])
    return sums


@pytest.mark.tracepoints
def test_it_ends_with_the_last_process(workload):
    first, second = workload(), workload()
    thread = first.thread()
    first.getppid(1000)
    with running("-e", GETPPID, "-p", f"{first.pid},{second.pid}") as process:
        thread.getppid(20)
        first.close()
        second.getppid(3)
        second.exit()
        assert summed(rest(process)) == {None: 23}


@pytest.mark.tracepoints
def test_it_ends_with_its_thread(workload):
    w = workload()
    thread = w.thread()
    with running("-e", GETPPID, "-t", thread.tid) as process:
        thread.getppid(20)
        w.getppid(3)
        thread.exit()
        assert summed(rest(process)) == {None: 20}


@pytest.mark.tracepoints
@pytest.mark.parametrize("pattern", ["{0}/*", "{0}/a,{0}/b;c"])
def test_cgroups_until_interrupted(workload, cgroup, pattern):
    a, b = workload(cgroup=cgroup.child("a")), workload(cgroup=cgroup.child("b;c"))
    with running("-e", GETPPID, "-G", pattern.format(cgroup)) as process:
        a.getppid(10)
        b.getppid(200)
        os.getppid()
        process.send_signal(signal.SIGINT)
        assert summed(rest(process), lambda line: line[4]) == {
            f"{cgroup}/a": 10, f"{cgroup}/b\\x3bc": 200}


@pytest.mark.cgroup2
@pytest.mark.parametrize("pattern", ["{}/a", "{}/*"])
def test_a_cgroup_that_is_removed_still_gets_its_lines(cgroup, pattern):
    child = cgroup.child("a")
    with running("-e", "cs", "-G", pattern.format(cgroup)) as process:
        child.remove()
        for _ in range(3):
            wait_for(lambda: "<not counted>" in read_line(process.stdout))
        assert "has gone" in read_line(process.stderr)


def test_a_target_that_is_left_out_is_explained(workload):
    small, large = workload(), workload()
    for _ in range(40):
        large.thread()
    result = counterctl("stat", "-e", "cs", "-p", f"{small.pid},{large.pid}", "true",
                        wrapper=["prlimit", "--nofile=100"])
    assert "targets left out: 1; too few fds" in result.stderr


@pytest.mark.cgroup2
def test_a_glob_that_matches_nothing_says_so(cgroup):
    arguments = "stat", "-x;", "-e", "cs", "-G", f"{cgroup}/*", "true"
    result = counterctl(*arguments)
    assert columns(result.stderr) == [] and "no cgroup matched" in result.stderr
    cgroup.child("a")
    assert "no cgroup matched" not in counterctl(*arguments).stderr


def test_uprobe_on_a_command_that_forks():
    line, = stat("-e", f"uprobe:{workload_path()}:workload_function",
                 *workload_argv("calls", 70, ",", "brief-children", 2, "getppid", 1, ",",
                                "brief-threads", 2, "getppid", 1, ",", "calls", 7))
    assert line[0] == "77"


def test_without_privilege():
    command = workload_argv("faults", 2000)
    result = counterctl("stat", "-x;", "-e", "faults,cs", *command, uid=machine.NOBODY, status=None)
    if machine.paranoid() > 2 and result.returncode:
        assert "perf_event_paranoid is" in result.stderr
        return
    faults, switches = columns(result.stderr)
    assert 2000 <= int(faults[0]) < 2200
    if machine.paranoid() >= 2:
        assert (faults[2], switches[0], switches[2]) == ("faults:u", "<not counted>", "cs")
        assert "user space only" in result.stderr and "add :u" not in result.stderr
    if machine.paranoid() >= 1:
        result = counterctl("stat", "-a", "-e", "cs", "true", uid=machine.NOBODY, status=1)
        assert "CAP_PERFMON" in result.stderr
