"""changedOnly: a stream that is rebuilt as the manual says equals the whole stream."""

import itertools
import json
import os
import random

import pytest

from harness import counterctl, row_of
from harness.interface import checked
from harness.streams import assert_contiguous, own_set, until, wait_ticks


def idle_row(row, idle):
    kept = {name: row[name] for name in ("key", "id", "name", "labels") if name in row}
    values = {event: {**value, **{name: row["values"][event][name]
                                  for name in ("total", "estimated")
                                  if name in row["values"][event]}}
              for event, value in idle["values"].items()}
    return {**kept, **idle, "values": values}


def all_rows(sample, rows_before):
    if not sample.get("changedOnly"):
        return sample["rows"]
    removed = set(sample.get("removed", []))
    rows = [idle_row(row, sample["idle"]) if "idle" in sample else None
            for place, row in enumerate(rows_before) if place not in removed]
    for row in map(dict, sample["rows"]):
        place, new = row.pop("index"), row.pop("new", False)
        rows[place:place + (not new)] = [row]
    return rows


def rebuilt(samples):
    rows = None
    for sample in samples:
        rows = all_rows(sample, rows)
        yield {**{name: member for name, member in sample.items()
                  if name not in ("changedOnly", "removed", "idle")}, "rows": rows}


def n_rows(samples):
    return sum(len(sample["rows"]) for sample in samples)


def threads_of(task, interval="20ms", extra=""):
    return (f"[set s]\npid = {task.pid}\nby = thread\nevents = page-faults, task-clock\n"
            f"metric.rate = 1 / seconds\ninterval = {interval}\nhistory = 1min\n{extra}\n")


def take_until(samples, seq):
    taken = [next(samples)]
    while taken[-1]["seq"] < seq:
        taken.append(next(samples))
    return taken


@pytest.mark.root
@pytest.mark.parametrize("engine", ["auto", "perf"])
def test_streams_and_history_are_rebuilt_exactly(daemon, workload, tmp_path, engine):
    task, chance = workload(), random.Random(1)
    threads = [task.thread() for _ in range(8)]
    config = threads_of(task, extra=f"engine = {engine}\nmax-rows = 10")
    d = checked(daemon(config))
    epoch = d.tick("s")["epoch"]
    asked = [{}, {"intervalUsec": 60_000}, {"epoch": epoch, "afterSeq": 0}]
    whole = [d.samples("s", **parameters) for parameters in asked]
    changes = [d.samples("s", changedOnly=True, **parameters) for parameters in asked]
    for step in range(30):
        chance.choice(threads).faults(3)
        if step % 4 == 0:
            threads.append(task.thread())
        if step % 6 == 1:
            threads.pop(chance.randrange(len(threads))).exit()
        if step % 7 == 2:
            chance.choice(threads).rename(f"name{step}")
        if step == 12:
            changes.append(d.samples("s", changedOnly=True))
        if step in (15, 17):
            d.call("Disable" if step == 15 else "Enable", set="s")
        if step == 22:
            d.reload(config.replace("max-rows = 10", "max-rows = 6"))
        last = wait_ticks(d, "s", 1)

    by_seq = [{sample["seq"]: sample for sample in take_until(samples, last)} for samples in whole]
    for samples, expected in zip(changes, itertools.cycle(by_seq)):
        got = take_until(samples, last)
        assert "changedOnly" not in got[0] and any("removed" in sample for sample in got)
        assert list(rebuilt(got)) == [expected[sample["seq"]] for sample in got]
        assert n_rows(got) < n_rows(expected[sample["seq"]] for sample in got) * 0.8

    end = by_seq[0][last]["timeUsec"]
    for parameters in {}, {"stepUsec": 60_000}, {"stepUsec": 60_000, "summaries": True}:
        expected, got = ([reply["sample"] for reply in d.stream(
            "History", set="s", untilUsec=end, changedOnly=on, **parameters)]
            for on in (False, True))
        assert list(rebuilt(got)) == expected
        assert n_rows(got) < n_rows(expected)

    d.ctl("save", tmp_path / "file")
    history = ["history", "s", "--json"]
    for result in d.ctl(*history), counterctl("--file", tmp_path / "file", *history):
        printed = [json.loads(line) for line in result.stdout.splitlines()]
        assert printed[:last] == [by_seq[2][seq] for seq in range(1, last + 1)]


@pytest.mark.root
def test_only_the_row_that_counted_is_sent(daemon, workload):
    task = workload()
    threads = [task.thread() for _ in range(4)]
    for thread in task, *threads:
        thread.wait_asleep()
    d = checked(daemon(threads_of(task)))
    wait_ticks(d, "s", 2)
    samples = d.samples("s", changedOnly=True)
    rows = next(samples)["rows"]
    threads[2].faults(1)
    sent = [row for sample in take_until(samples, wait_ticks(d, "s", 3)) for row in sample["rows"]]
    assert len(rows) == 5
    assert {rows[row["index"]]["key"] for row in sent} == {str(threads[2].tid)}
    assert all(row["values"]["task-clock"]["delta"] > 0 for row in sent)


def test_the_sample_after_skipped_ones_is_whole(daemon):
    d = checked(daemon(own_set(interval="1ms", events=100)))
    stalled = d.stream("Subscribe", set="own", changedOnly=True)
    wait_ticks(d, "own", 400)
    replies = []
    while not replies or "skipped" not in replies[-1]:
        replies.append(next(stalled))
    assert_contiguous(replies)
    assert [reply["sample"].get("changedOnly", False) for reply in replies] == [
        False, *[True] * (len(replies) - 2), False]
    assert until(stalled, lambda sample: "changedOnly" in sample)


def test_an_opened_set_takes_it_too(daemon):
    d = checked(daemon(own_set()))
    config = f"tid = {os.getpid()}\nevents = page-faults:u\ninterval = 10ms"
    samples = [reply["sample"]
               for reply in d.stream("Open", config=config, count=3, changedOnly=True)]
    assert ["changedOnly" in sample for sample in samples] == [False, True, True]
    assert all(row_of(sample) for sample in rebuilt(samples))
