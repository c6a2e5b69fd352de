"""counterctl watch."""

import json
import signal

import pytest

from harness.daemon import counterctl
from harness.fdstore import Service
from harness.output import csv_records, json_lines, running
from harness.scripted import describe, sample, scripted, stream
from harness.terminal import Terminal
from harness.wait import TIMEOUT, read_line, wait_for
from harness.workload import GETPPID

SYSTEM = "[set system]\nevents = page-faults, task-clock\ninterval = 10ms\n"


def config(pid, extra=""):
    return f"[set work]\npid = {pid}\nevent.calls = {GETPPID}\ninterval = 10ms\n{extra}\n"


def samples_until(out, total):
    samples = [json.loads(out.next())]
    while samples[-1]["rows"][0]["values"]["calls"]["total"] < total:
        samples.append(json.loads(out.next()))
    return samples


def deltas(samples):
    return sum(s["rows"][0]["values"]["calls"]["delta"] for s in samples)


@pytest.mark.tracepoints
def test_deltas_add_up_exactly(daemon, workload):
    w = workload()
    d = daemon(config(w.pid))
    with running(d.ctl_start("watch", "work", "--json", "--interval", "30ms")) as (out, _):
        out.next()
        w.getppid(54321)
        samples = samples_until(out, 54321)
    assert deltas(samples) == 54321
    assert all(s["seq"] - s["firstSeq"] == 2 for s in samples)


@pytest.mark.root
def test_count_and_csv(daemon):
    d = daemon(SYSTEM + "metric.two = 2 + 0 * page-faults\n")
    records = csv_records(d.ctl("watch", "system", "--csv", "--count", "3").stdout)
    assert [r["event"] or r["metric"] for r in records] == ["page-faults", "task-clock", "two"] * 3
    assert (records[2]["value"], records[2]["partial"]) == ("2", "")
    assert int(records[3]["total"]) - int(records[0]["total"]) == int(records[3]["delta"])


@pytest.mark.root
def test_ends_when_output_does(daemon):
    d = daemon(SYSTEM)
    with d.ctl_start("watch", "system") as process:
        assert "page-faults/s" in read_line(process.stdout)
        process.stdout.close()
        assert process.wait(TIMEOUT) == 0
        assert process.stderr.read() == ""
    with open("/dev/full", "w") as full:
        assert "No space left" in d.ctl("watch", "system", stdout=full, status=1).stderr


@pytest.mark.tracepoints
@pytest.mark.parametrize("end", ["stop", "kill"])
def test_restart_loses_no_sample_of_the_new_daemon(daemon, workload, end):
    w = workload()
    d = daemon(config(w.pid, "history = 1h"))
    process = d.ctl_start("watch", "work", "--json")
    with running(process) as (out, err):
        old = json.loads(out.next())["epoch"]
        getattr(d, end)()
        err.until("lost the daemon")
        process.send_signal(signal.SIGSTOP)
        d.start()
        w.getppid(777)
        d.tick("work")
        d.tick("work")
        process.send_signal(signal.SIGCONT)
        samples = [s for s in samples_until(out, 777) if s["epoch"] != old]
        err.until("totals start again")
    assert [s["seq"] for s in samples] == list(range(1, len(samples) + 1))
    assert deltas(samples) == 777


@pytest.mark.tracepoints
@pytest.mark.parametrize("activated", [False, True])
def test_restart_under_systemd_gives_each_sample_once(workload, activated):
    w = workload()
    with Service(config(w.pid, "history = 1h"), activated=activated) as d, \
            running(d.ctl_start("watch", "work", "--json")) as (out, err):
        samples = [json.loads(out.next())]
        for turn, end in enumerate((d.stop, d.kill, d.kill, d.stop), 1):
            end()
            w.getppid(1000)
            d.start()
            samples += samples_until(out, 1000 * turn)
            err.until("the daemon is back")
    first = samples[0]
    assert [(s["epoch"], s["seq"]) for s in samples] == [
        (first["epoch"], first["seq"] + i) for i in range(len(samples))]
    assert deltas(samples) == 4000


@pytest.mark.root
def test_reload_changes_the_columns_and_removal_ends_it(daemon):
    d = daemon(SYSTEM)
    process = d.ctl_start("watch", "system")
    with running(process) as (out, err):
        out.next()
        d.reload(SYSTEM + "events = cpu-clock\n")
        out.until("cpu-clock (CPUs)")
        d.reload("")
        err.until('removed the set "system"')
        assert process.wait(TIMEOUT) == 1


@pytest.mark.tracepoints
def test_gone_and_omitted_rows(daemon, workload):
    workloads = [workload() for _ in range(3)]
    d = daemon(config(",".join(str(w.pid) for w in workloads), "by = process\nmax-rows = 2"))
    with running(d.ctl_start("watch", "work")) as (out, _):
        assert out.until("rows omitted").endswith("rows omitted: 1\n")
        key = d.read("work")["rows"][0]["key"]
        next(w for w in workloads if str(w.pid) == key).exit()
        assert out.until("gone").split()[1] == key


@pytest.mark.root
def test_rotation_is_marked(daemon):
    d = daemon("[set s]\nevents = task-clock, cpu-clock\nslots = 1\nrotate = 5ms\n"
               "interval = 100ms\n")
    with running(d.ctl_start("watch", "s")) as (out, err):
        out.until("~")
        err.until("~ marks an estimate")
    wait_for(lambda: "estimated" in d.ctl("read", "s").stdout)


@pytest.mark.root
def test_wide_sets_fit_the_terminal(daemon):
    d = daemon(SYSTEM + "events = context-switches, cpu-migrations, major-faults, minor-faults\n")
    with Terminal("--socket", d.socket, "watch", "system", "--count", "1", width=60) as terminal:
        assert terminal.status() == 0
        lines = terminal.wait(lambda s: len(s.strip().split("\n")) >= 6).split("\n")
    assert [line.startswith("TIME") for line in lines if line] == [True, False] * 3


def test_table():
    events = ["n", {"name": "clock", "unit": "s", "scale": 1e-9}, "guess", "off",
              {"name": "cycles", "state": "unsupported", "reason": "no PMU"}]
    values = {"n": {"delta": 6170}, "clock": {"delta": 125_000_000},
              "guess": {"delta": 499_900, "coverage": 0.5}, "off": {"reason": "paused"},
              "cycles": {"reason": "unsupported"}}
    rows = [{"key": "a", "values": values, "metrics": {"m": 0.5}}]
    replies = stream({"sample": sample(2, rows, 500_000)},
                     {"sample": sample(10, [], 500_000), "skipped": 7})
    with scripted(describe(events, metrics=["m", "x"]), Subscribe=replies) as path:
        result = counterctl("--socket", path, "watch", "s", "-n2", env={"TZ": "UTC"})
    assert result.stdout == (
        "TIME      CGROUP       n/s  clock (CPUs)   guess/s     off/s         m         x\n"
        "08:00:01  a          12.3k          0.25       ~1M    paused      ~0.5         -\n"
        "08:00:05  no rows: no cgroup matches the set\n")
    assert "cycles: not counted: no PMU" in result.stderr
    assert "not read in time: 7" in result.stderr


def test_a_set_that_counts_nothing_says_so_in_each_line():
    events = [{"name": name, "state": "unsupported"} for name in "ab"]
    rows = [{"key": "all", "values": dict.fromkeys("ab", {"reason": "unsupported"})}]
    replies = stream({"sample": sample(1, rows)})
    with scripted(describe(events, "total"), Subscribe=replies) as path:
        assert counterctl("--socket", path, "watch", "s", "-n1").stdout.count("unsupported") == 2


def test_resumes_from_its_cursor_and_reports_what_expired():
    cursors = []

    def subscribe(parameters):
        cursors.append((parameters.get("epoch"), parameters.get("afterSeq")))
        if cursors[-1][1] == 6:
            return [{"error": "io.counterd.CursorExpired",
                     "parameters": {"epoch": "e", "oldestSeq": 10}}]
        seq = parameters.get("afterSeq", 4) + 1
        return [{"parameters": {"sample": sample(seq, [])}, "continues": True}]

    with scripted(describe(["e"]), Subscribe=subscribe) as path:
        result = counterctl("--socket", path, "watch", "s", "--json", "--count", "3")
    assert cursors == [(None, None), ("e", 5), ("e", 6), ("e", 9)]
    assert [s["seq"] for s in json_lines(result.stdout)] == [5, 6, 10]
    assert "not in the set's history: 3" in result.stderr
    assert "totals start again" not in result.stderr


def test_merged_rates_hold_the_ticks_without_a_counter():
    values = [{"delta": 100, "total": 100}, {"delta": 25, "coverage": 0.25, "total": 200},
              {"reason": "unscheduled", "total": 200}, {"delta": 50, "coverage": 0.5, "total": 400}]
    replies = stream(*({"sample": sample(seq, [{"key": "a", "values": {"e": v}}], firstSeq=seq - 9)}
                       for seq, v in zip((10, 20, 30, 40), values)))
    with scripted(describe(["e"]), Subscribe=replies) as path:
        text = counterctl("--socket", path, "watch", "s", "--count", "4").stdout
    assert [line.split()[2] for line in text.splitlines() if line[0] != "T"] == [
        "100", "~100", "unscheduled", "~50"]


@pytest.mark.parametrize("closed", [">&-", "<&- >&-"])
def test_closed_standard_output_is_a_failure_and_not_the_connection(closed):
    replies = stream(*({"sample": sample(seq, [])} for seq in (1, 2)))
    with scripted(describe(["e"]), Subscribe=replies) as path:
        result = counterctl("--socket", path, "watch", "s", status=1,
                            wrapper=["sh", "-c", f'exec "$@" {closed}', "sh"])
    assert result.stderr == "counterctl: cannot write to standard output: Bad file descriptor\n"
