"""History, and subscriptions that resume from it."""

import itertools
import random

import pytest

from harness import wait_for
from harness.interface import checked
from harness.streams import (assert_contiguous, exact_set, first_seq, getppids, own_set, refused,
                             span, until, wait_ticks)

KEEP = "history = 1h"


def history(daemon, name="own", **parameters):
    return [reply.get("sample") for reply in daemon.stream("History", set=name, **parameters)]


def resume(daemon, sample, **parameters):
    return daemon.stream("Subscribe", set=sample["set"], epoch=sample["epoch"],
                         afterSeq=sample["seq"], **parameters)


def test_history_repeats_what_subscribers_got(daemon):
    d = checked(daemon(own_set(extra=f"{KEEP}\nmetric.rate = faults0 / seconds")))
    live = list(d.samples("own", count=10))
    kept = history(d)
    assert [sample["seq"] for sample in kept] == list(range(1, len(kept) + 1))
    assert kept[live[0]["seq"] - 1:live[-1]["seq"]] == live


def test_a_range_selects_by_the_end_of_each_tick(daemon):
    d = checked(daemon(own_set(extra=KEEP)))
    live = list(d.samples("own", count=12))

    def between(index):
        return (live[index]["timeUsec"] + live[index + 1]["timeUsec"]) // 2

    assert history(d, sinceUsec=between(2), untilUsec=between(8)) == live[3:9]
    assert history(d, sinceUsec=live[3]["timeUsec"], untilUsec=live[8]["timeUsec"]) == live[3:9]
    assert history(d, sinceUsec=0, untilUsec=2**63 - 1)[0]["seq"] == 1
    for empty in ({"untilUsec": 1}, {"sinceUsec": 2**63 - 1},
                  {"sinceUsec": between(8), "untilUsec": between(2)}):
        assert history(d, **empty) == [None]


def test_a_set_that_keeps_none_has_an_empty_history(daemon):
    d = checked(daemon(own_set() + own_set("unticked", "1h", extra=KEEP)))
    wait_ticks(d, "own", 2)
    assert history(d) == history(d, "unticked") == [None]


@pytest.mark.tracepoints
def test_steps_sum_ticks_and_stop_at_generations(daemon, workload):
    task = workload()
    d = checked(daemon(exact_set(task, extra=KEEP)))
    task.getppid(300)
    wait_ticks(d, "exact", 9)
    d.reload(exact_set(task, "20ms", KEEP))
    task.getppid(45)
    wait_ticks(d, "exact", 5)
    steps = history(d, "exact", stepUsec=35_000)
    assert_contiguous([{"sample": sample} for sample in steps], after=0)
    assert sum(getppids(sample)["delta"] for sample in steps) == 345
    for generation, ticks in ((1, 4), (2, 2)):
        *whole, last = (span(sample) for sample in steps if sample["generation"] == generation)
        assert set(whole) == {ticks} and last <= ticks


@pytest.mark.tracepoints
@pytest.mark.parametrize("ticks", [1, 3])
def test_a_subscriber_that_keeps_reconnecting_gets_each_tick_once(daemon, workload, ticks):
    task = workload()
    d = checked(daemon(exact_set(task, "5ms", KEEP)))
    chance = random.Random(1)
    # Its spans are out of step with some of those below.
    other = d.stream("Subscribe", set="exact", intervalUsec=5000 * ticks)
    next(other)
    replies = [{"sample": d.tick("exact")}]
    for _ in range(25):
        task.getppid(100)
        wait_ticks(d, "exact", chance.randrange(8))
        replies += resume(d, replies[-1]["sample"], count=chance.randint(1, 20),
                          intervalUsec=5000 * ticks)
    replies += until(resume(d, replies[-1]["sample"], intervalUsec=5000 * ticks),
                     lambda sample: getppids(sample)["total"] == 2500)
    assert_contiguous(replies)
    assert not any("skipped" in reply for reply in replies)
    assert {span(reply["sample"]) for reply in replies[1:]} == {ticks}
    assert sum(getppids(reply["sample"])["delta"] for reply in replies) == 2500


def test_a_long_reply_is_paced_by_its_reader(daemon):
    d = checked(daemon(own_set(interval="1ms", events=100, extra=KEEP)))
    start = d.tick("own")
    wait_ticks(d, "own", 400)
    past, resumed = d.stream("History", set="own"), resume(d, start)
    end = wait_ticks(d, "own", 100)
    for replies, after in ((list(past), 0),
                           (list(itertools.islice(resumed, end - start["seq"])), start["seq"])):
        assert len(replies) >= 400 and not any("skipped" in reply for reply in replies)
        assert_contiguous(replies, after)


def test_a_reader_that_the_ring_overtakes_is_told(daemon):
    d = checked(daemon(own_set(interval="1ms", events=100, extra=KEEP)))
    start = d.tick("own")
    wait_ticks(d, "own", 400)
    past, resumed = d.stream("History", set="own"), resume(d, start, count=300)
    # A first reply shows that the call has been taken up, and its range fixed.
    past, resumed = (itertools.chain([next(stream)], stream) for stream in (past, resumed))
    end = wait_ticks(d, "own", 2)
    d.reload(own_set(interval="1ms", events=100, extra="history = 10ms"))
    wait_for(lambda: next(d.stream("History", set="own"))["sample"]["seq"] > end)

    *samples, last = past
    assert_contiguous(samples)
    assert last["skipped"] > 0 and "sample" not in last
    replies = list(resumed)
    assert_contiguous(replies, start["seq"])
    assert any("skipped" in reply for reply in replies)


def test_cursors_that_cannot_be_honoured(daemon):
    d = checked(daemon(own_set(extra="history = 50ms") + own_set("bare")))
    own, bare = d.tick("own"), d.tick("bare")
    wait_ticks(d, "own", 20)
    for cursor in (own, {**own, "seq": 2**63 - 1}, {**d.tick("own"), "epoch": "other"}):
        with refused("CursorExpired", epoch=own["epoch"]) as error:
            next(resume(d, cursor))
        assert error["oldestSeq"] > own["seq"] + 1
    with refused("CursorExpired") as error:
        next(resume(d, bare))
    assert error == {"epoch": bare["epoch"]}


def test_a_cursor_at_the_present_needs_no_history(daemon):
    d = checked(daemon(own_set(interval="1h")))
    resumed = resume(d, d.read("own"))
    d.call("Status")
    d.reload(own_set())
    assert first_seq(next(resumed)["sample"]) == 1


def test_a_set_removed_in_the_middle_of_a_reply(daemon):
    d = checked(daemon(own_set(interval="1ms", events=100, extra=KEEP)))
    wait_ticks(d, "own", 400)
    past = d.stream("History", set="own")
    next(past)
    d.reload(own_set("other"))
    with refused("SetRemoved", set="own"):
        assert_contiguous(past)
