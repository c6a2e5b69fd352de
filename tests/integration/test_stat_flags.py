"""The flags that counterctl stat takes from perf stat, and those that it adds."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import (GETPPID, NOBODY, TIMEOUT, counterctl, machine, online_cpus, workload_argv,
                     workload_path)
from harness.installed import unique_name
from harness.output import csv_records, json_lines
from harness.processors import SLOTS, TOPDOWN

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

WRITE = "syscalls:sys_enter_write"


def columns(text):
    return [line.split(";") for line in text.splitlines() if ";" in line and line[0] != "#"]


def stat(*arguments, run=counterctl, **options):
    return columns(run("stat", "-x;", *arguments, **options).stderr)


def perf(*arguments):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    return subprocess.run(["perf", *map(str, arguments)], text=True, capture_output=True,
                          check=True, timeout=TIMEOUT)


def inside(cgroup, *words):
    """A command that does that in a child born in the cgroup."""
    return workload_argv("in-cgroup", cgroup.path, *words)


@pytest.mark.parametrize("flags", [[], ["-x,"], ["-j"], ["-I", 1000]])
def test_the_commands_output_is_its_own(flags):
    result = counterctl("stat", *flags, "-e", "page-faults", "echo", "hello")
    assert result.stdout == "hello\n" and "page-faults" in result.stderr


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_our_own_formats_are_on_standard_output(flag):
    result = counterctl("stat", flag, "-e", "page-faults", "true")
    assert "page-faults" in result.stdout and result.stderr == ""


def test_log_fd(tmp_path):
    with open(tmp_path / "log", "a") as log:
        for _ in range(2):
            result = counterctl("stat", "-x;", "--log-fd", log.fileno(), "-e", GETPPID,
                                *workload_argv("getppid", 5), pass_fds=[log.fileno()])
            assert result.stdout + result.stderr == ""
    assert [line[0] for line in columns((tmp_path / "log").read_text())] == ["5", "5"]


@pytest.mark.parametrize("flags", [
    "-r 2", "-a -r 2", "-a --per-core", "-a --per-socket", "-a --per-node", "-C 0 --per-socket",
    "-a -A -I 1000", "-a --per-core -I 1000", "-p {pid} --per-thread", "-p {pid} -i", "-t {pid} -a",
    "-a -G {cgroup},", "-a --for-each-cgroup {cgroup}", "-a -A --for-each-cgroup {cgroup}",
    "-a --for-each-cgroup {cgroup}/[ab] -r 2", "--all-user", "--no-big-num", "-n", "-D 1 -S"])
def test_lines_have_perfs_fields(flags, workload, cgroup):
    def shape(line):
        return [re.sub(r"^[\s\d.]+|<not counted>", "", field) for field in line[:-2]], len(line)

    def members(line):
        names = {name: line.get(name) for name in ("event", "unit", "cgroup", "cpu", "thread",
                                                   "socket", "node", "aggregate-number")}
        return names, {name: type(value) in (int, float) for name, value in line.items()}

    w = workload(cgroup=cgroup.child("a"))
    cgroup.child("b")
    arguments = ["-e", "cpu-clock,page-faults", *flags.format(pid=w.pid, cgroup=cgroup).split(),
                 "sleep", "0.05"]
    assert list(map(shape, stat(*arguments))) == list(map(shape, stat(*arguments, run=perf)))
    ours, perfs = ([json.loads(line) for line in run("stat", "-j", *arguments).stderr.splitlines()
                    if line.startswith("{")] for run in (counterctl, perf))
    assert list(map(members, ours)) == list(map(members, perfs))


def test_repeats_give_the_mean_and_its_standard_error(tmp_path):
    """The runs make 1000, 2000 and 3000 calls."""
    script = f'echo >>"$0"; exec {workload_path()} writes $((1000 * $(wc -l <"$0"))) 7'
    arguments = ["-r", 3, "-e", WRITE, "--filter", "count == 7", "sh", "-c", script]
    line, = stat(*arguments, tmp_path / "a")
    assert (line[0], line[3]) == ("2000", "28.87%")
    table = counterctl("stat", *arguments, tmp_path / "b").stderr
    assert re.search(r"2,000 .* \+-28\.87%", table) and "the mean of 3 runs" in table
    records = csv_records(counterctl("stat", "--csv", *arguments, tmp_path / "c").stdout)
    assert [record["delta"] for record in records] == ["1000", "2000", "3000"]


def test_a_row_counts_0_in_the_runs_that_it_is_absent_from(cgroup, tmp_path):
    """The cgroup is made for the first two of four runs, and twice in each."""
    once = f'mkdir "$1"; {workload_path()} in-cgroup "$1" getppid 25; rmdir "$1";'
    script = f'echo >>"$0"; [ $(wc -l <"$0") -gt 2 ] || {{ {once} {once} }}'
    line, = stat("-r", 4, "-e", GETPPID, "-G", f"{cgroup}/*", "sh", "-c", script,
                 tmp_path / "runs", cgroup.path / "a")
    assert (line[0], line[4], line[6]) == ("25", "57.74%", "100.00")


def test_that_0_is_marked_if_the_run_may_have_missed_the_row(workload):
    """Without privilege, processes are found by scanning. This one ends in the first run."""
    if machine.paranoid() > 2:
        pytest.skip("needs counting without privilege")
    name = f"r{os.getpid()}"
    w = workload(name=name, uid=NOBODY)
    script = f'kill {w.pid}; until grep -q zombie /proc/{w.pid}/status; do sleep 0.01; done'
    line, = stat("-r", 2, "--process", name, "--per-process", "-e", "faults", "sh", "-c", script,
                 uid=NOBODY)
    assert line[6] == "99.99"


def test_a_small_mean_keeps_its_fraction(tmp_path):
    script = f'echo >>"$0"; exec {workload_path()} writes $(($(wc -l <"$0") % 4 == 0)) 7'
    arguments = ["-r", 4, "-e", WRITE, "--filter", "count == 7", "sh", "-c", script, tmp_path / "a"]
    assert " 0.25 " in counterctl("stat", *arguments).stderr
    assert '"0.250000"' in counterctl("stat", "-j", *arguments).stderr


def test_each_repeat_starts_as_the_first_did():
    script = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; exit 3"
    once, thrice = (counterctl("stat", "-r", n, "-e", "cs", "sh", "-c", script, status=3,
                               wrapper=["prlimit", "--nofile=500:"]).stdout for n in (1, 3))
    assert thrice == 3 * once


def test_detail_adds_perfs_events(double):
    pc = double("neoverse-v2")
    for flag in "-d", "-dd", "-ddd":
        arguments = [flag, "-e", "cs", "true"]
        assert [line[2] for line in stat(*arguments, run=pc.ctl)] == [
            line[2] for line in stat(*arguments, run=perf)]
    lines = stat("-d", *pc.argv({0x04: 800, 0x03: 80}), run=pc.ctl)
    assert [line[-2:] for line in lines if line[2] == "L1-dcache-load-misses"] == [
        ["10.000", "% of L1-dcache-loads"]]


@pytest.mark.parametrize("flags, expected", [
    (["-M", "IPC"], {"ipc": 2}),
    (["-e", "cycles", "-M", "cpi,branch-mpki"], {"cpi": .5, "branch-mpki": 5}),
    (["-M", "branch"], {"branch-miss-ratio": .25, "branch-mpki": 5}),
    (["-M", "tma_retiring"], {"retiring": .4}),
    (["--topdown"], {"pipeline-slots": 100, "retiring": .4, "bad-speculation": .1,
                     "frontend-bound": .2, "backend-bound": .3}),
])
def test_metrics(flags, expected, double):
    pc = double("sapphire-rapids")
    command = pc.argv({0x3c: 1000, 0xc0: 2000, 0xc4: 40, 0xc5: 10, SLOTS: 100,
                       **dict(zip(TOPDOWN.values(), [40, 10, 20, 30]))})
    assert {line[-1]: float(line[-2]) for line in stat(*flags, *command, run=pc.ctl)
            if not line[2]} == expected
    assert {line["metric-unit"]: line["metric-value"] for line in
            json_lines(pc.ctl("stat", "-j", *flags, *command).stderr)
            if "event" not in line} == expected


def test_uncore_events_beside_a_command_count_the_machine(double):
    pc = double("skylake-x")
    result = pc.ctl("stat", "-x;", "-e", "uncore_imc/event=4/,cycles",
                    *pc.argv({"uncore_imc_3": {4: 9}, "cpu": {0x3c: 5}}))
    assert [line[0] for line in columns(result.stderr)] == ["9", "5"]
    assert "count the whole machine" in result.stderr


def test_a_delay_leaves_out_the_start():
    """The command goes on once the first report shows that counting has begun."""
    script = (f"{workload_path()} getppid 1000; "
              f'until grep -q getppid "$0"; do sleep 0.01; done; exec {workload_path()} getppid 7')
    log = f"/dev/fd/{(fd := os.memfd_create('log'))}"
    with open(fd) as file:
        counterctl("stat", "-x;", "-D", 1000, "-I", 20, "-o", log, "-e", GETPPID,
                   "bash", "-c", script, log, pass_fds=[fd])
        assert sum(int(line[1]) for line in columns(file.read())) == 7


def test_a_timeout_ends_the_command_or_the_count(workload):
    assert stat("--timeout", 500, "-e", GETPPID,
                *workload_argv("getppid", 9, ",", "sleep", 600_000_000))[0][0] == "9"
    assert stat("--timeout=20", "-e", GETPPID, "-p", workload().pid)[0][0] == "0"


def test_no_inherit():
    command = workload_argv("getppid", 100, ",", "brief-children", 1, "getppid", 20, ",",
                            "brief-threads", 1, "getppid", 3)
    assert [stat(*flags, "-e", GETPPID, *command)[0][0] for flags in ([], ["-i"])] == ["123", "100"]


def test_a_null_run_has_only_the_time():
    assert re.fullmatch(r"[\d.]+ s elapsed, .* system\n", counterctl("stat", "-n", "true").stderr)


def test_a_null_run_still_has_its_targets(cgroup):
    assert "no cgroup" in counterctl("stat", "-n", "-G", f"{cgroup}/x", "true", status=1).stderr
    assert "no process" in counterctl("stat", "-n", "-p", 2**22 + 1, status=1).stderr
    assert json.loads(counterctl("stat", "-n", "--json", "true").stdout)["durationUsec"] > 0


@pytest.mark.parametrize("flags", [[], ["-A"], ["--per-process"], ["--per-thread"]])
def test_cgroups_that_are_not_there_are_told_of_whatever_the_lines(flags, cgroup, tmp_path):
    a, log = cgroup.child("a"), tmp_path / "log"
    result = counterctl("stat", *flags, "-e", "cs", "-G", f"{a},{cgroup}/b", "true", status=1)
    assert f'no cgroup "{cgroup}/b"' in result.stderr
    script = 'rmdir "$0"; until grep -q "not counted" "$1"; do sleep 0.01; done'
    result = counterctl("stat", "-x;", "-I", 20, "-o", log, *flags, "-e", "cs", "-G", a,
                        "sh", "-c", script, a.path, log)
    assert f"{a} has gone" in result.stderr
    assert {"<not counted>", str(a)} <= set(columns(log.read_text())[-1])


def test_a_brief_command_has_its_own_name():
    line, = stat("-i", "--per-process", "-e", "faults", "true")
    assert line[0].startswith("true-")


def test_the_signal_that_ends_a_command_is_named():
    result = counterctl("stat", "-o", "-", "-e", "cs", "sh", "-c", "kill -KILL $$", status=137)
    assert "elapsed" in result.stderr and "sh: Killed" in result.stderr


@pytest.mark.parametrize("flag, message", [
    ("--no-append", "leave out --append"), ("--all", "several options"), ("-D-1", "leaves out")])
def test_no_wild_suggestion(flag, message):
    assert message in counterctl("stat", flag, "true", status=2).stderr


def test_big_numbers():
    command = ["-e", GETPPID, *workload_argv("getppid", 1234)]
    assert " 1,234 " in counterctl("stat", "--no-big-num", "-B", *command).stderr
    assert " 1234 " in counterctl("stat", "--no-big-num", *command).stderr


def test_levels():
    def faults(*flags):
        lines = stat(*flags, "-e", "faults,faults:u,faults:k", *workload_argv("faults", 500))
        return [int(line[0]) for line in lines]

    both, user, kernel = faults()
    assert both == user + kernel and user >= 500 > kernel
    assert faults("--all-user")[0] >= 500 > faults("--all-kernel")[0]
    assert len(set(faults("--all-user")[:2])) == 1


def test_a_rate_in_the_table_is_by_the_time_that_is_shown():
    table = counterctl("stat", "-e", GETPPID, *workload_argv("getppid", 5, ",", "sleep", 200_000))
    rate, seconds = re.search(r"([\d.]+) +per second elapsed\n\n([\d.]+) s elapsed",
                              table.stderr).groups()
    assert float(rate) == pytest.approx(5 / float(seconds), rel=0.01)


def test_each_thread_of_a_command():
    lines = stat("--per-thread", "-e", GETPPID, *workload_argv(
        "getppid", 1, ",", "brief-threads", 1, "getppid", 30, ",",
        "brief-children", 1, "getppid", 20))
    assert [(line[0].split("-")[0], line[1]) for line in lines] == [
        ("workload", count) for count in ("30", "20", "1")]


@pytest.mark.group("writes")
@pytest.mark.parametrize("flag", ["--per-core", "--per-socket", "--per-node"])
def test_the_parts_of_the_machine_add_up(flag):
    lines = stat("-a", flag, "-e", WRITE, "--filter", "count == 54321",
                 *workload_argv("writes", 77, 54321))
    assert [sum(int(line[field]) for line in lines) for field in (1, 2)] == [len(online_cpus()), 77]


@pytest.mark.group("writes")
def test_an_empty_cgroup_is_the_machine(cgroup):
    a, b = cgroup.child("a"), cgroup.child("b")
    command = workload_argv("writes", 100, 54321, ",",
                            "in-cgroup", a.path, "writes", 20, 54321, ",",
                            "in-cgroup", b.path, "writes", 3, 54321)

    def counts(n_events, cgroups):
        lines = stat("-e", ",".join([WRITE] * n_events), "--filter", "count == 54321",
                     "-G", cgroups, *command)
        return [(line[0], line[3]) for line in lines]

    assert counts(3, f"{a},,{b}") == [("20", str(a)), ("123", ""), ("3", str(b))]
    assert counts(2, f"{a},") == counts(1, f"{a},") == [("20", str(a)), ("123", "")]
    assert counts(1, f"{b},{a}") == [("3", str(b)), ("20", str(a))]


@pytest.mark.group("writes")
@pytest.mark.parametrize("flags", [[], ["-a"], ["-C", ",".join(map(str, online_cpus()))]])
def test_events_after_the_last_cgroup_count_the_machine(cgroup, flags):
    event = "-e", WRITE, "--filter", "count == 54329"
    command = workload_argv("writes", 100, 54329, ",",
                            "in-cgroup", cgroup.path, "writes", 20, 54329)

    def counts(*arguments):
        return [(line[0], line[3]) for line in stat(*flags, *arguments, *command)]

    inside_only = [("20", str(cgroup))] * 2
    assert counts(*event, *event, "-G", cgroup, *event) == [*inside_only, ("120", "")]
    assert counts("-G", cgroup, *event, *event) == inside_only


def test_by_is_another_spelling(cgroup):
    def shape(*flags):
        return [len(line) for line in stat(*flags, "-e", "cs", "true")]

    for by, flags in ("cpu", ["-A"]), ("socket", ["--per-socket"]), ("total", []):
        assert shape("-a", "--by", by) == shape("-a", *flags)
    assert shape("-G", cgroup, "--by", "cgroup") == shape("-G", cgroup)
    assert shape("--by", "thread") == shape("--per-thread") != shape()


def test_the_deepest_level_of_top_down(double):
    pc = double("sapphire-rapids")
    command = pc.argv({SLOTS: 100, **dict.fromkeys(TOPDOWN.values(), 25)})
    for level, deep in (0, True), (1, False), (2, True):
        assert ("core-bound" in pc.ctl("stat", "--topdown", "--td-level", level,
                                       *command).stderr) == deep


def test_a_suggested_unit_resembles_the_name_and_not_its_suffix(cgroup):
    name = unique_name()
    cgroup.child(f"system.slice/{name}-server.service")
    cgroup.child("system.slice/vwxyz.service")
    for typed, advice in [(name, f'did you mean "{name}-server.service"?'),
                          ("vwyxz", 'did you mean "vwxyz.service"?'), ("qjqjq", "is it running?")]:
        assert advice in counterctl("stat", "--unit", typed, "true", status=1).stderr


def test_units_and_processes_by_name(cgroup):
    name = f"s{os.getpid()}"
    home = cgroup.child(f"system.slice/{name}.service")
    line, = stat("--unit", name, "-e", GETPPID, *inside(home, "getppid", 12))
    assert (line[0], line[3]) == ("12", str(home))
    line, = stat("--process", name, "-e", GETPPID, *workload_argv(
        "getppid", 100, ",", "name", name.encode().hex(), ",", "getppid", 5))
    assert line[0] == "5"


@pytest.mark.parametrize("flags, expected", [
    ([], "a:0 a:9 b:0 b:0 c:20 c:1"), (["--hide-zeros"], "a:9 c:20 c:1"),
    (["--sort", "count", "--hide-zeros"], "c:20 a:9 c:1"),
    (["--sort", WRITE], "a:0 a:9 c:20 c:1 b:0 b:0"),
    (["--sort", GETPPID], "c:20 c:1 a:0 a:9 b:0 b:0")])
def test_order_and_zeros(flags, expected, cgroup):
    a, _, c = map(cgroup.child, "abc")
    lines = stat(*flags, "-e", f"{GETPPID},{WRITE}", "-G", f"{cgroup}/*", *workload_argv(
        "in-cgroup", a.path, "writes", 9, 1, ",", "in-cgroup", c.path, "writes", 1, 1, ",",
        "in-cgroup", c.path, "getppid", 20))
    assert " ".join(f"{line[3][-1]}:{line[0]}" for line in lines) == expected


def test_every_flag_of_perf_is_taken_or_refused_as_perfs():
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    usage = subprocess.run(["perf", "stat", "-h"], text=True, capture_output=True, timeout=TIMEOUT)
    flags = [flag for match in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", usage.stderr, re.M)
             for flag in match if flag]
    assert len(flags) > 60
    for flag in flags:
        result = counterctl("stat", flag, "1", "--help", status=None)
        assert "unknown option" not in result.stderr and "did you mean" not in result.stderr, flag


def test_containers_and_pods_by_name(containers):
    p = f"s{os.getpid()}"
    app = containers.pod("shop", f"{p}-cart").container(f"{p}-app")
    containers.docker(f"{p}-idle")
    for flags, key in [(["--container", app.name], app.key),
                       (["--container", app.id[:12]], app.key),
                       (["--container", f"shop/{p}-cart/{p}-app"], app.key),
                       (["--pod", f"shop/{p}-cart"], os.path.dirname(app.key))]:
        line, = stat(*flags, "-e", GETPPID, *inside(app.cgroup, "getppid", 12),
                     wrapper=containers.wrapper)
        assert (line[0], line[3]) == ("12", key)
    for flag, names in ("container", f"{p}-idle,{p}-x"), ("pod", f"{p}-x"):
        refused = counterctl("stat", f"--{flag}", names, "true", wrapper=containers.wrapper,
                             status=1)
        assert f'no {flag} "{p}-x" is running' in refused.stderr
