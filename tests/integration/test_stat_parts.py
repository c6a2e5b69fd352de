"""counterctl stat with sums, keys, histograms and the cgroup-* events, on the real kernel."""

import json
import os
from collections import Counter

import pytest

from harness import NOBODY, counterctl, read_line
from harness.measures import SEEK, new_tag
from harness.output import csv_records, json_lines
from harness.stat import rest, running
from harness.workload import GETPPID, workload_argv

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

TAG = new_tag()
EVENTS = ["-e", f"{SEEK}/sum=offset,key=whence,hist,name=s/", "--filter", f"fd == {TAG}"]
WORK = ["seeks", 98, TAG, 100, 0, 7, ",", "seeks", 2, TAG, 4000, 0, 8, ",",
        "seeks", 1, TAG, 1, 0, 9]
FIGURES = {"s[7]": 9800, "s[8]": 8000, "s[9]": 1,
           "count(s)": 101, "p50(s)": 112, "p99(s)": 4096, "max(s)": 4096}


def stat(*arguments, run=counterctl, separator=";", **options):
    text = run("stat", f"-x{separator}", *arguments, **options).stderr
    lines = [line.split(separator) for line in text.splitlines() if not line.startswith("#")]
    assert len({len(line) for line in lines}) == 1, text
    return lines


def figures(lines, count_column=0):
    """The sum of the counts, and the sums of the lines that have none."""
    sums = Counter()
    for line in lines:
        if not line[count_column] and line[-2]:
            sums[line[-1]] += float(line[-2])
    return sum(float(line[count_column] or 0) for line in lines), dict(sums)


@pytest.mark.parametrize("target", ["command", "-i", "-a", "-G", "--unit", "-r"])
def test_exact_for_each_target(target, cgroup):
    unit = f"p{os.getpid()}.service"
    home = cgroup.child(f"system.slice/{unit}")
    flags = {"command": [], "-G": ["-G", home], "--unit": ["--unit", unit], "-r": ["-r", 2]}
    join = ["join", home.path / "cgroup.procs", ","] * (target in ("-G", "--unit"))
    lines = stat(*flags.get(target, [target]), *EVENTS, *workload_argv(*join, *WORK))
    assert figures(lines) == (17801, FIGURES)


def test_intervals_of_a_process_add_up(workload):
    task = workload()
    with running("-p", task.pid, *EVENTS) as process:
        lines = []
        for whence in 7, 7, 8:
            task.seeks(10, TAG, 100, whence=whence)
            lines.append(read_line(process.stdout).strip().split(";"))
        task.exit()
        total, sums = figures(lines + rest(process), count_column=1)
    assert (total, sums["s[7]"], sums["s[8]"], sums["count(s)"]) == (3000, 2000, 1000, 30)


def test_a_command_is_counted_from_its_exec():
    command = workload_argv("getppid", 12, ",", "writes", 10, 7)
    lines = stat("-e", "raw_syscalls:sys_enter/key=id,name=c/,syscalls:sys_exit_write/sum=ret/",
                 *command)
    plain, = stat("-e", "raw_syscalls:sys_enter", *command)
    parts = figures(lines)[1]
    assert (parts["c[getppid]"], parts["c[write]"], lines[-1][0]) == (12, 10, "70")
    assert sum(parts.values()) == int(lines[0][0]) == int(plain[0])


def test_table():
    text = counterctl("stat", "--parts", 1, *EVENTS, *workload_argv(*WORK)).stderr
    assert [line.split()[:5] for line in text.splitlines()[2:8]] == [
        ["9,800", "7", "55%"], ["8,001", "and", "2", "more", "45%"], ["101", "count"],
        ["112", "p50"], ["4,096", "p99"], ["4,096", "max"]]


def test_perfs_json():
    lines = json_lines(counterctl("stat", "-j", *EVENTS, *workload_argv(*WORK)).stderr)
    assert [line["counter-value"] for line in lines if "event" in line] == ["17801.000000"]
    assert {line["metric-unit"]: line["metric-value"] for line in lines[1:]} == FIGURES


def test_csv():
    records = csv_records(counterctl("stat", "--csv", *EVENTS, *workload_argv(*WORK)).stdout)
    fields = "event", "delta", "value", "parent", "part", "bucket", "subDelta"
    assert [",".join(record[field] for field in fields) for record in records] == [
        "s,17801,,,,,", ",,,s,7,,9800", ",,,s,8,,8000", ",,,s,9,,1",
        ",,,s,,1,1", ",,,s,,112,98", ",,,s,,4096,2"]


def test_json():
    sample = json.loads(counterctl("stat", "--json", *EVENTS, *workload_argv(*WORK)).stdout)
    value = sample["rows"][0]["values"]["s"]
    assert [{key: item["delta"] for key, item in value[member].items()}
            for member in ("parts", "buckets")] == [{"7": 9800, "8": 8000, "9": 1},
                                                    {"1": 1, "112": 98, "4096": 2}]


def test_repeats_have_mean_parts_and_the_percentiles_of_all(tmp_path):
    first, later = (" ".join(map(str, workload_argv("seeks", *words)))
                    for words in ([30, TAG, 8, 0, 7], [10, TAG, 64, 0, 8]))
    script = f"if mkdir {tmp_path}/once 2>/dev/null; then {first}; else {later}; fi"
    assert figures(stat("-r", 2, *EVENTS, "sh", "-c", script)) == (440, {
        "s[7]": 120, "s[8]": 320, "count(s)": 20, "p50(s)": 8, "p99(s)": 64, "max(s)": 64})


def test_separators_in_names_add_no_columns():
    lines = stat("-e", "syscalls:sys_enter_faccessat/key=filename/,cpu-wait/key=cause,hist/",
                 *workload_argv("accesses", 3, "a,b\x1b"), separator=",")
    assert figures(lines)[1]["syscalls:sys_enter_faccessat/key=filename/[a\\x2cb\\x1b]"] == 3
    assert "cpu-wait/key=cause\\x2chist/" in [line[2] for line in lines]


def test_times_and_the_metrics_of_a_preset():
    sleeps = "syscalls:sys_enter_{0}/until=syscalls:sys_exit_{0},hist,name=t/"
    arguments = ["--use", "waiting", "-e", sleeps.format("clock_nanosleep"),
                 *workload_argv("sleep", 20_000)]
    lines = stat(*arguments)
    values, sums = {line[2]: line for line in lines}, figures(lines)[1]
    slept, waited = float(values["t"][0]), float(values["waiting"][0])
    assert values["t"][1] == "msec" and 20 <= slept <= sums["max(t)"] + 0.01 <= 1.26 * slept
    assert sum(n for name, n in sums.items() if "[" in name) == pytest.approx(waited, abs=0.006)
    assert sums["waiting-p99"] * 1000 == pytest.approx(sums["p99(waiting)"])
    table = {words[-1]: words[:2] for line in counterctl("stat", *arguments).stderr.splitlines()
             if (words := line.split())}
    assert table["waiting-p99"] == table["p99"] and table["p99"][1].endswith("sec")


def test_an_uncore_event_does_not_keep_bpf_away(double):
    pc = double("skylake-x")
    lines = stat("-a", "-e", "uncore_imc/event=4/", *EVENTS, *workload_argv(*WORK), run=pc.ctl)
    assert lines[0][0].isdigit() and figures(lines[1:]) == (17801, FIGURES)


def test_without_bpf_there_is_a_reason():
    result = counterctl("stat", "-x;", "-e", "duration_time,cpu-wait/hist/", "true", uid=NOBODY,
                        status=None)
    assert "cpu-wait/hist/: not counted: it needs BPF" in result.stderr
    assert "count(" not in result.stderr


@pytest.mark.parametrize("target", ["-G", "--unit", "-a"])
def test_cgroup_events(target, cgroup, workload):
    unit = f"p{os.getpid()}.service"
    home = cgroup.child(unit)
    pressure = home.path / "cpu.pressure"
    if not pressure.exists():
        pytest.skip("needs pressure figures")

    def stalled_msec():
        return int(pressure.read_text().split()[4].partition("=")[2]) / 1000

    first, second = (workload(cgroup=home, cpu=min(os.sched_getaffinity(0))) for _ in range(2))
    flags = {"-G": [home], "--unit": [unit], "-a": []}[target]
    before = stalled_msec()
    with running(target, *flags, "-e", "cgroup-cpu-stall") as process:
        began = stalled_msec()
        with first.spinning():
            second.run("burn", 50_000)
        least = stalled_msec() - began
        process.terminate()
        lines = rest(process)
    total, rounding = sum(float(line[1]) for line in lines), 0.01 * len(lines)
    assert least > 0 and total > 0
    if target != "-a":
        assert least - rounding <= total <= stalled_msec() - before + rounding


def test_a_command_has_no_cgroup_events():
    result = counterctl("stat", "-x;", "-e", f"cgroup-cpu-stall,{GETPPID}", "true")
    assert result.stderr.startswith("<not supported>;")
    assert "cgroup-cpu-stall: not counted: " in result.stderr
