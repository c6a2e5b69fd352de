"""History and List, for what is on disk as well as in memory."""

import contextlib
import fcntl
import itertools
import os
import time

import pytest

from harness import NOBODY, VarlinkError, row_of, wait_for
from harness.faults import Faults
from harness.file_systems import ext4, frozen, unanswered
from harness.interface import checked, connect_as
from harness.past import DAY, HOUR, MINUTE, Past, usec
from harness.recording import QUICK, seqs, wait_committed, wait_state, with_store
from harness.streams import (assert_contiguous, exact_set, first_seq, getppids, own_set, refused,
                             span, wait_clients, wait_ticks)

KEEP = "keep = 1d\n"
START = 1_700_000_000 // DAY * DAY


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


def replies_of(d, name, **parameters):
    return list(d.stream("History", set=name, **parameters))


def samples_of(d, name, **parameters):
    replies = replies_of(d, name, **parameters)
    assert not any("skipped" in reply for reply in replies)
    return [reply["sample"] for reply in replies if "sample" in reply]


def switches(sample):
    return row_of(sample, "a")["values"]["cs"]


def web(start=START, interval=1, **options):
    past = Past(start, **options)
    past.set("web", "events = cs\nby = cgroup\ncgroup = *", interval=interval)
    past.row("web", "a", {"cs": 100})
    return past


def long_past(folder):
    """Its ticks take far more than a socket and a batch hold. Returns how many it has."""
    past = web()
    for row in range(20):
        past.row("web", f"row{row}", {"cs": row})
    past.run(2000)
    past.store(folder)
    return 2000


@pytest.mark.tracepoints
def test_each_tick_once_across_epochs_generations_and_the_ring(daemon, workload, folder):
    task, keys = workload(), KEEP + "history = 50ms\n"
    d = checked(daemon(with_store(folder, exact_set(task, extra=keys)), env=QUICK))
    task.getppid(100)
    d.stop()
    d.start()
    task.getppid(2000)
    wait_committed(d)
    d.reload(with_store(folder, exact_set(task, extra=keys + "events = page-faults")))
    task.getppid(30000)
    wait_committed(d)
    last = wait_ticks(d, "exact", 10)

    replies = replies_of(d, "exact")
    ticks = [reply["sample"] for reply in replies]
    assert ticks[-1]["seq"] >= last
    for _, epoch in itertools.groupby(ticks, lambda tick: tick["epoch"]):
        numbers = seqs(epoch)
        assert numbers == list(range(1, len(numbers) + 1))
    described = [(reply["set"]["state"], len(reply["set"]["events"]), reply["set"]["keepUsec"])
                 for reply in replies if "set" in reply]
    assert described == [("ended", 1, usec(DAY)), ("ended", 1, usec(DAY)),
                         ("counting", 2, usec(DAY))]

    end = {"untilUsec": ticks[-1]["timeUsec"]}
    for options in ({}, {"stepUsec": 70_000}, {"stepUsec": 70_000, "summaries": True},
                    {"summaries": True, "asRecorded": True}):
        samples = samples_of(d, "exact", **end, **options)
        assert sum(map(span, samples)) == len(ticks)
        assert [sum(getppids(sample)["delta"] for sample in run) for _, run in itertools.groupby(
            samples, lambda sample: (sample["epoch"], sample["generation"]))] == [100, 2000, 30000]
    for first in range(0, len(ticks), 3):
        wanted = ticks[first:first + 12]
        assert samples_of(d, "exact", sinceUsec=wanted[0]["timeUsec"],
                          untilUsec=wanted[-1]["timeUsec"]) == wanted


def test_summaries_have_exact_edges_and_true_peaks(daemon, folder):
    past = web()
    past.run(2 * HOUR + 777)
    burst = past.burst("web", "a", {"cs": 9000})
    past.run(2 * HOUR)
    d = checked(daemon(with_store(past.store(folder), "")))
    since, until = START + 1234, START + 4 * HOUR + 321

    for step in 90, 10 * MINUTE, HOUR, DAY:
        samples = samples_of(d, "web", sinceUsec=usec(since), untilUsec=usec(until),
                             stepUsec=usec(step), summaries=True)
        assert [sample["timeUsec"] for sample in samples] == [
            usec(end) for end in (*range(START + step, until, step), until) if end >= since]
        assert_contiguous([{"sample": sample} for sample in samples], after=1233)
        for sample in samples:
            value, bursts = switches(sample), first_seq(sample) <= burst - START <= sample["seq"]
            assert value["delta"] == 100 * span(sample) + 8900 * bursts
            assert (value["peak"]["delta"], value["peak"]["timeUsec"]) == (
                (9000, usec(burst)) if bursts else (100, usec(START + first_seq(sample))))


def test_summaries_stand_in_where_store_max_took_the_ticks(daemon, folder):
    past = web()
    for row in range(10):
        past.row("web", f"noise{row}", {"cs": 10**15}, jitter=0.9)
    past.run(99)
    burst = past.burst("web", "a", {"cs": 9000})
    end = past.run(5 * HOUR - 100)
    d = checked(daemon(with_store(past.store(folder, max_bytes=1 << 20), "", "1M")))

    kept = d.call("List")["pastSets"][0]["kept"]
    assert (kept["sinceUsec"], kept["untilUsec"]) == (usec(START), usec(end))
    assert kept["limit"] == "start"
    assert kept["ticksSinceUsec"] > usec(burst) and kept["ticksLimit"] == "store-max"
    samples = samples_of(d, "web", stepUsec=usec(30))
    assert_contiguous([{"sample": sample} for sample in samples], after=0)
    assert sum(switches(sample)["delta"] for sample in samples) == 100 * 5 * HOUR + 8900
    for sample in samples:
        began = sample["timeUsec"] - sample["durationUsec"]
        assert ("summary" in sample) == (began < kept["ticksSinceUsec"])
    [around] = samples_of(d, "web", sinceUsec=usec(burst), untilUsec=usec(burst))
    assert switches(around)["peak"] == {"delta": 9000, "durationUsec": usec(1),
                                        "timeUsec": usec(burst)}


def test_both_clocks_after_a_step(daemon, folder):
    """The clock was an hour ahead for 100 ticks, and then set right."""
    start = int(time.time()) - 1000
    past = web(start, this_boot=True)
    past.step(HOUR)
    past.run(100)
    past.step(-HOUR)
    past.run(100)
    d = checked(daemon(with_store(past.store(folder), "")))

    def within(since, until, **options):
        return samples_of(d, "web", sinceUsec=usec(since), untilUsec=usec(until), **options)

    ticks = within(start + 90.5, start + 110)
    assert seqs(ticks) == list(range(91, 111))
    for tick in ticks:
        step = -HOUR if tick["seq"] <= 100 else 0
        assert tick["timeUsec"] == usec(start + tick["seq"] - step)
        # The test and the daemon each read the two clocks for themselves.
        assert tick.get("clockStepUsec", 0) == pytest.approx(usec(step), abs=100_000)
        now = tick["timeUsec"] + tick.get("clockStepUsec", 0)
        assert samples_of(d, "web", sinceUsec=now, untilUsec=now) == [tick]
    assert seqs(within(start + 91, start + 110, asRecorded=True)) == list(range(101, 111))
    assert seqs(within(start + HOUR + 1, start + HOUR + 5, asRecorded=True)) == [1, 2, 3, 4, 5]
    assert within(start + HOUR + 1, start + HOUR + 5) == []
    kept = d.call("List")["pastSets"][0]["kept"]
    assert (kept["sinceUsec"], kept["untilUsec"]) == (
        usec(start + HOUR) + ticks[0]["clockStepUsec"], usec(start + 200))


def test_a_set_that_is_in_no_config(daemon, folder):
    past = web()
    past.run(10)
    past.reboot(down=HOUR)
    past.set("web", "events = cs, faults\nby = cgroup\ncgroup = *\nmetric.rate = cs / seconds")
    past.run(10)
    d = checked(daemon(with_store(past.store(folder), own_set())))

    listed = d.call("List")
    [described] = listed["pastSets"]
    assert [entry["name"] for entry in listed["sets"]] == ["own"]
    assert (described["name"], described["state"]) == ("web", "ended")
    assert described["metrics"] == ["rate"]
    assert [event["name"] for event in described["events"]] == ["cs", "faults"]
    assert replies_of(d, "web", sinceUsec=usec(START + 11), untilUsec=usec(START + HOUR)) == [
        {"set": described}]
    with refused("NoSuchSet", set="other"):
        replies_of(d, "other")

    d.reload(with_store(folder, own_set("web")))
    assert "pastSets" not in d.call("List")
    assert len(samples_of(d, "web")) == 20


def test_kept_says_what_cut_a_history_in_memory(daemon):
    d = checked(daemon(
        own_set("whole", "2ms", extra="history = 1h") +
        own_set("aged", "2ms", extra="history = 20ms") +
        own_set("full", "2ms", 100, "history = 1h\nhistory-max = 16K") + own_set("none")))
    wait_for(lambda: d.sets()["full"].get("kept", {}).get("limit") == "history-max")
    wait_ticks(d, "aged", 20)
    assert "kept" not in d.sets()["none"]
    for name, limit in ("whole", "start"), ("aged", "history"), ("full", "history-max"):
        first = next(d.stream("History", set=name))
        kept, oldest = first["set"]["kept"], first["sample"]
        assert kept["limit"] == kept["ticksLimit"] == d.sets()[name]["kept"]["limit"] == limit
        assert (oldest["seq"] == 1) == (name == "whole")
        assert kept["sinceUsec"] == kept["ticksSinceUsec"] < oldest["timeUsec"] <= kept["untilUsec"]


def test_a_reader_that_the_ring_overtakes_goes_on_from_the_disk(daemon, folder):
    def config(history):
        return with_store(folder, own_set(interval="1ms", events=100,
                                          extra=f"{KEEP}history = {history}"))

    d = checked(daemon(config("1h"), env=QUICK))
    end = wait_ticks(d, "own", 400)
    past = d.stream("History", set="own")
    first = next(past)
    d.reload(config("10ms"))
    cursor = d.tick("own")

    def has_left_the_ring():
        try:
            next(d.stream("Subscribe", set="own", epoch=cursor["epoch"], afterSeq=cursor["seq"]))
        except VarlinkError as error:
            return error.error == "io.counterd.CursorExpired"
        return False

    wait_for(has_left_the_ring)
    replies = [first, *past]
    assert not any("skipped" in reply for reply in replies)
    assert_contiguous(replies, after=0)
    assert end <= len(replies) < cursor["seq"]


def test_a_reader_that_waits_holds_up_nobody(daemon, folder):
    count = long_past(folder)
    d = checked(daemon(with_store(folder, own_set(extra=KEEP)), env=QUICK))
    slow, gone = d.stream("History", set="web"), d.stream("History", set="web")
    first, _ = next(slow), next(gone)
    gone.close()
    wait_committed(d, "own")
    assert seqs(samples_of(d, "web", sinceUsec=usec(START + count))) == [count]
    assert seqs(reply["sample"] for reply in (first, *slow)) == list(range(1, count + 1))


def test_another_store_ends_a_call_that_read_the_first(daemon, folder, tmp_path):
    long_past(folder)
    d = checked(daemon(with_store(folder, "")))
    past = d.stream("History", set="web")
    next(past)
    d.reload(with_store(tmp_path / "other", ""))
    with refused("Failed", message="a reload has changed the store; ask again"):
        assert_contiguous(past)


@pytest.mark.root
def test_limits_on_calls_that_read_the_store(daemon, folder):
    long_past(folder)
    d = daemon(with_store(folder, own_set(extra="history = 1h")))
    d.tick("own")

    def ask(uid, name="web"):
        return next(stack.enter_context(connect_as(d, uid)).stream("History", set=name))["sample"]

    with contextlib.ExitStack() as stack:
        for uid in range(NOBODY - 3, NOBODY):
            assert [ask(uid)["seq"] for _ in range(16)] == [1] * 16
            with refused("LimitExceeded", limit="diskQueries", value=16):
                ask(uid)
        with refused("LimitExceeded", limit="diskQueriesInAll", value=48):
            ask(NOBODY)
        assert ask(0)["seq"] == ask(NOBODY - 1, "own")["seq"] == 1
    wait_clients(d, 0)
    with contextlib.ExitStack() as stack:
        assert ask(NOBODY - 1)["seq"] == 1


def test_a_call_that_runs_out_of_memory_anywhere_fails_or_is_right(daemon, folder, tmp_path):
    past, faults = web(interval=20), Faults(tmp_path / "faults")
    past.run(HOUR + 5 * MINUTE)
    past.reboot()
    past.run(MINUTE)
    d = daemon(with_store(past.store(folder), ""), **faults.options)

    def ask():
        return replies_of(d, "web", sinceUsec=usec(START + 30), stepUsec=usec(HOUR), summaries=True)

    right, n_failed = ask(), 0
    for n in itertools.count(1, int(os.environ.get("COUNTERD_FAULT_STEP", 3))):
        with faults.failing(n):
            try:
                assert ask() == right
            except (VarlinkError, ConnectionError):
                n_failed += 1
        if not faults.failed:
            break
    assert n_failed > 20 and ask() == right


def test_calls_wait_for_the_store_to_open(daemon, folder):
    past = web()
    past.run(10)
    lock = os.open(past.store(folder), os.O_RDONLY)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock)
        # As a daemon that is dying holds it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        d = checked(daemon(with_store(folder, "")))
        history, client = d.stream("History", set="web"), stack.enter_context(d.connect())
        client.send("List")
        with d.connect() as impatient:
            impatient.send("List")
        assert d.call("Status")["store"]["state"] == "opening"
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert [entry["name"] for entry in client.receive()["parameters"]["pastSets"]] == ["web"]
    assert seqs(reply["sample"] for reply in history) == list(range(1, 11))


def test_a_store_that_cannot_be_opened_is_not_taken_for_empty(daemon, folder):
    folder.touch()
    d = checked(daemon(with_store(folder, own_set(extra=KEEP) +
                                  own_set("unstored", extra="history = 1h")), env=QUICK))
    wait_state(d, "failed")
    d.tick("own")
    d.tick("unstored")
    assert [entry["kept"]["limit"] for entry in d.sets().values()] == ["disk", "start"]
    assert replies_of(d, "own")[0]["set"]["kept"]["limit"] == "disk"
    folder.unlink()
    wait_state(d, "storing")
    assert d.sets()["own"]["kept"]["limit"] == "start"


@pytest.mark.tracepoints
def test_memory_answers_while_the_disk_hangs(daemon, workload, tmp_path):
    task = workload()
    with ext4(tmp_path / "disk") as disk:
        d = checked(daemon(with_store(disk / "store", exact_set(task, extra=KEEP)), env=QUICK))
        old = d.tick("exact")
        d.stop()
        d.start()
        wait_committed(d)
        with frozen(disk):
            start = wait_ticks(d, "exact", 30)
            task.getppid(123)
            wait_ticks(d, "exact", 2)
            # The first is made before the hang is known, and the second after.
            for _ in range(2):
                replies = replies_of(d, "exact")
                assert_contiguous(replies)
                assert replies[0]["set"]["kept"]["limit"] == "disk"
                assert replies[0]["sample"]["seq"] <= start
                assert sum(getppids(reply["sample"])["delta"] for reply in replies) == 123
            assert d.sets()["exact"]["kept"]["limit"] == "disk"
            with refused("Failed") as error:
                replies_of(d, "exact", untilUsec=old["timeUsec"])
            assert "has not answered" in error["message"]
        wait_state(d, "storing")
        assert old in samples_of(d, "exact")
        assert d.sets()["exact"]["kept"]["limit"] == "start"
        d.stop()


@pytest.mark.tracepoints
def test_summaries_of_a_long_ring_do_not_need_the_disk(daemon, workload, tmp_path):
    task = workload()
    with ext4(tmp_path / "disk") as disk:
        config = with_store(disk / "store", exact_set(task, "2ms", KEEP + "history = 1h"))
        d = checked(daemon(config, env=QUICK))
        task.getppid(456)
        wait_ticks(d, "exact", 400)
        end = {"untilUsec": d.tick("exact")["timeUsec"], "summaries": True}
        wait_committed(d)
        [stored] = samples_of(d, "exact", **end)
        assert getppids(stored)["delta"] == 456
        with frozen(disk):
            wait_ticks(d, "exact", 100)
            assert samples_of(d, "exact", **end) == [stored]
        d.stop()


@pytest.mark.root
def test_a_store_that_hangs_before_it_is_open(daemon, tmp_path):
    with unanswered(tmp_path / "disk"):
        d = checked(daemon(with_store(tmp_path / "disk/store", own_set(extra=KEEP))))
        tick = d.tick("own")
        assert d.sets()["own"]["kept"]["limit"] == "disk"
        assert tick in samples_of(d, "own")
        with refused("Failed"):
            replies_of(d, "web")
