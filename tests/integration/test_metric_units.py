"""Metrics and alerts that are times: people read "4.19ms", and programs get seconds."""

import json
import re
import xml.etree.ElementTree as ElementTree

import pytest

from harness import row_of, wait_for
from harness.daemon import counterctl
from harness.measures import set_with
from harness.output import csv_records
from harness.scripted import START_USEC, describe, sample, scripted, stream
from harness.terminal import Terminal

CALL = "syscalls:sys_enter_clock_nanosleep"
EVENTS = {"nap": f"{CALL}/until=syscalls:sys_exit_clock_nanosleep,hist/",
          "size": f"{CALL}/sum=flags,hist/"}
TIMES = ["p99(nap)", "P99.9 ( nap )", "mean(nap)", "min(nap)", '(max("nap"))', "time-0", "time-5",
         "or_zero(time-0)"]
OTHERS = ["count(nap)", "p99(size)", "1000 * p99(nap)", "p99(nap) / p50(nap)", "nap / seconds",
          "other-2", "max(nap, 1)", "1"]
SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


def ctl(path, *arguments):
    return counterctl("--socket", path, *arguments, env={"LC_ALL": "C.UTF-8", "TZ": "UTC"}).stdout


def serving(by="cgroup"):
    """Two metrics with one value, of which `slow` is a time."""
    metrics = {"slow": 0.00419, "share": 0.00419}
    rows = [{"key": "all", "values": {"n": {"delta": 1, "total": 1}}, "metrics": metrics}]
    replies = stream(*({"sample": sample(seq, rows)} for seq in (1, 2)))
    alert = {"set": "s", "key": "all", "firing": True, "value": 0.00419, "timeUsec": START_USEC}
    alerts = [{**alert, "name": "slow", "unit": "s"}, {**alert, "name": "share"}]
    return scripted({**describe(["n"], by=by, metrics=metrics), "metricUnits": {"slow": "s"}},
                    Read=stream(replies[-1]["parameters"]), History=replies, Subscribe=replies,
                    Alerts=[{"parameters": {"alerts": alerts}, "continues": True}])


@pytest.mark.parametrize("command, expected", [
    ("list s", r"slow +metric +s\nshare +metric\n"),
    ("read s", r"slow +4\.19ms +metric\n.*share +0\.0042 +metric\n"),
    ("watch s -n 1", r"slow +share\n.* 4\.19ms +0\.0042\n"),
    ("history s", r"slow: peak 4\.19ms at .*\n.* 4\.19ms +4\.19ms .*\n+"
                  r"share: peak 0\.0042 at .*\n.* 0\.0042 +0\.0042 "),
    ("alerts", r"slow +4\.19ms .*\n.*share +0\.0042 ")])
def test_tables(command, expected):
    with serving() as path:
        text = ctl(path, *command.split())
    assert re.search(expected, text), text


@pytest.mark.parametrize("command", ["read s", "watch s -n 1", "history s", "alerts"])
def test_exports_keep_seconds(command):
    with serving() as path:
        records = csv_records(ctl(path, *command.split(), "--csv"))
        text = ctl(path, *command.split(), "--json")
    assert {record["value"] for record in records} - {""} == {"0.00419"}
    assert "0.00419" in text and "4.19" not in text


@pytest.mark.parametrize("by, expected", [("cgroup", r"all .* 4\.19ms +0\.0042"),
                                          ("total", r"slow +4\.19ms .*\n share +0\.0042")])
def test_top(by, expected):
    with serving(by) as path, Terminal("--socket", path, "top", "s") as terminal:
        terminal.wait(lambda screen: re.search(expected, screen))


def test_plot(tmp_path):
    with serving() as path:
        ctl(path, "history", "s", "--plot", tmp_path / "s.svg")
    texts = set(ElementTree.parse(tmp_path / "s.svg").getroot().itertext())
    assert {"time", "4ms", "peak 4.19ms", "value", "0.004", "peak 0.0042"} <= texts


def config(task, *lines):
    return set_with("s", EVENTS, f"pid = {task.pid}", *lines)


@pytest.mark.tracepoints
def test_which_expressions_are_times(daemon, workload):
    task = workload()
    times = {f"time-{i}": text for i, text in enumerate(TIMES)}
    others = {f"other-{i}": text for i, text in enumerate(OTHERS)}
    formulas = {**times, **others}
    d = daemon(config(task, *(f"metric.{name} = {text}\nalert.{name} = {text} > -1"
                              for name, text in reversed(formulas.items()))))
    assert d.sets()["s"]["metricUnits"] == dict.fromkeys(times, "s")
    assert sorted(d.sets()["s"]["metrics"]) == sorted(formulas)

    def all_firing():
        task.run("sleep", 1000)
        alerts = [json.loads(line) for line in d.ctl("alerts", "--json").stdout.splitlines()]
        return len(alerts) == len(formulas) and alerts

    units = {alert["name"]: alert.get("unit") for alert in wait_for(all_firing, "every alert")}
    assert units == {**dict.fromkeys(times, "s"), **dict.fromkeys(others)}

    d.reload(config(task, "metric.time-0 = count(nap)"))
    assert "metricUnits" not in d.sets()["s"]


@pytest.mark.tracepoints
def test_a_real_time_is_shown_as_it_was_measured(daemon, workload):
    task = workload()
    d = daemon(config(task, "metric.slow = max(nap)", "alert.late = slow > 0"))
    d.wait_counting("s", "nap")
    samples = d.samples("s")
    task.run("sleep", 5000)
    slow = next(filter(None, (row_of(s).get("metrics") for s in samples)))["slow"]
    d.wait_log("alert late firing")
    for text, before in [(d.log(), r"\(now "), (d.ctl("alerts").stdout, "late +"),
                         (d.ctl("history", "s").stdout, "slow: peak ")]:
        number, unit = re.search(before + r"([\d.]+)([num]?s)\b", text).groups()
        assert float(number) * SECONDS[unit] == pytest.approx(slow, rel=0.005), text


@pytest.mark.tracepoints
def test_top_follows_a_reload_that_changes_the_unit(daemon, workload):
    task = workload()
    d = daemon(config(task, "metric.m = 0.25"))
    with Terminal("--socket", d.socket, "top", "s") as terminal:
        terminal.wait(lambda screen: re.search(r"\n m +0\.25 ", screen))
        d.reload(config(task, "metric.m = max(nap)"))

        def shows_a_time(screen):
            task.run("sleep", 1000)
            return re.search(r"\n m +[\d.]+m?s ", screen)

        terminal.wait(shows_a_time)
