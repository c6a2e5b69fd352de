"""How counterctl shows incomplete and unmatched values, labels and targets."""

import re

import pytest

from harness.daemon import counterctl
from harness.output import csv_records
from harness.scripted import describe, sample, scripted, stream
from harness.terminal import Terminal

EXACT = {"delta": 7, "total": 7}
INCOMPLETE = {"delta": 5, "total": 5, "estimated": True, "incomplete": True}
NEAREST = 'no unit matches "ngnix.service"; did you mean "nginx.service"?'


def serving(description, rows, **fields):
    replies = stream({"sample": sample(1, rows, **fields)})
    return scripted(description, Read=replies, History=replies, Subscribe=replies, Alerts=[])


def tasks(cgroup="system.slice/web.service"):
    rows = [{"key": "11", "name": "ant", "labels": {"cgroup": cgroup, "pid": "10"},
             "values": {"e": INCOMPLETE}, "metrics": {"m": 3}},
            {"key": "12", "name": "bee", "values": {"e": EXACT}, "metrics": {"m": 4}}]
    return serving(describe(["e"], by="thread", metrics=["m"]), rows, targets=2)


def unmatched():
    description = {**describe(["e"], by="total"), "state": "unmatched", "reason": NEAREST}
    return serving(description, [{"key": "all", "values": {"e": {"reason": "unmatched"}}}],
                   targets=0)


def words(text):
    return [line.split() for line in text.splitlines()]


def test_read_marks_what_is_incomplete():
    with tasks() as path:
        assert words(counterctl("--socket", path, "read", "s").stdout)[1:] == [
            ["11", "ant", "e", "~5", "~5/s", "incomplete"], ["11", "ant", "m", "~3", "metric"],
            ["12", "bee", "e", "7", "7/s"], ["12", "bee", "m", "4", "metric"]]


def test_watch_marks_what_is_incomplete():
    with tasks() as path:
        result = counterctl("--socket", path, "watch", "s", "--count", "1")
    assert [line[1:] for line in words(result.stdout)[1:]] == [
        ["11", "ant", "~5", "~3", "incomplete"], ["12", "bee", "7", "4"]]
    assert result.stderr.count("may lack counts") == 1
    assert "part of the interval" not in result.stderr


def test_history_and_its_plot_mark_what_is_incomplete(tmp_path):
    with tasks() as path:
        out = counterctl("--socket", path, "history", "s", "--plot", tmp_path / "s.svg").stdout
    assert re.search(r"ant \(11\) +~5 +~5 +~5 ", out) and re.search(r"bee \(12\) +7 +7 +7 ", out)
    assert "may lack counts" in out
    plot = (tmp_path / "s.svg").read_text()
    assert "stroke-dasharray" in plot and "or incomplete" in plot


def test_one_incomplete_row_marks_0_throughout():
    rows = [{"key": "a", "values": {"e": {"delta": 0, "total": 0}}},
            {"key": "b", "values": {"e": {**INCOMPLETE, "delta": 0, "total": 0}}}]
    with serving(describe(["e"]), rows) as path:
        assert "e: ~0 throughout" in counterctl("--socket", path, "history", "s").stdout


def test_csv_has_the_mark_the_targets_and_the_labels():
    with tasks('=a,"b"\x1b') as path:
        records = csv_records(counterctl("--socket", path, "read", "s", "--csv").stdout)
    assert list(records[0])[19:] == ["metric", "value", "incomplete", "targets", "cgroup", "pid"]
    assert [list(record.values())[21:] for record in records] == [
        ["true", "2", '\\x3da,"b"\\x1b', "10"], ["", "2", '\\x3da,"b"\\x1b', "10"],
        ["", "2", "", ""], ["", "2", "", ""]]
    with serving(describe(["e"]), [{"key": "a", "values": {"e": EXACT}}]) as path:
        [record] = csv_records(counterctl("--socket", path, "read", "s", "--csv").stdout)
    assert record["targets"] == ""


@pytest.mark.parametrize("verb", [["top", "s"], ["watch", "s", "--count", "1"]], ids=lambda v: v[0])
@pytest.mark.parametrize("width, shown", [(120, True), (60, False)])
def test_a_task_shows_its_cgroup_where_there_is_room(verb, width, shown):
    with tasks("a\x1b[2J/web.service") as path, \
            Terminal("--socket", path, *verb, width=width) as terminal:
        screen = terminal.wait(lambda screen: re.search(r"ant.* ~5 +~3", screen))
    assert ("a\\x1b[2J/web.service" in screen) == shown
    assert ("cgroup" in screen.lower()) == shown


@pytest.mark.parametrize("verb", [["list"], ["read", "s"], ["watch", "s", "--count", "1"]],
                         ids=lambda v: v[0])
def test_unmatched_is_a_word_with_its_reason(verb):
    with unmatched() as path:
        result = counterctl("--socket", path, *verb)
    assert "unmatched" in words(result.stdout)[1]
    assert NEAREST in result.stdout + result.stderr


def test_history_and_top_explain_unmatched():
    with unmatched() as path:
        assert f"e: not counted: {NEAREST}" in counterctl("--socket", path, "history", "s").stdout
        with Terminal("--socket", path, "top", "s") as terminal:
            terminal.wait(lambda screen: NEAREST in screen and re.search(" e +unmatched", screen))
