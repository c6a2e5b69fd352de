"""A set whose ticks cost too much for its interval. tests/unit/test_pacer.c has the logic."""

import re

import pytest

from harness import GETPPID, row_of, wait_for
from harness.prometheus import config, scrape
from harness.streams import until

EFFECTIVE = "counterd_set_effective_interval_seconds"


@pytest.mark.tracepoints
@pytest.mark.group("forks")
def test_a_costly_set_gets_longer_ticks_and_returns_to_its_interval(daemon, workload, port):
    task = workload()
    # Each takes a system call in every tick, and so many do not fit in half an interval.
    task.run("threads", 4000)
    d = daemon(config(port, f"pid = {task.pid}", "engine = perf", "interval = 1ms",
                      f"events = {GETPPID}", "[set other]", "events = cs", "interval = 50ms"))
    d.wait_log("warning: s: ticks come every ")

    sets = d.sets()
    assert sets["s"]["intervalUsec"] == 1000 < sets["s"]["effectiveIntervalUsec"]
    assert "instead of every 1ms" in sets["s"]["reason"]
    assert not {"effectiveIntervalUsec", "reason"} & sets["other"].keys()
    assert re.search(r"(?s) 1ms \(now \w+.*\ns: ticks come every", d.ctl("list").stdout)
    page = scrape(port)
    assert page.get(EFFECTIVE, set="s") > 0.001 and page.get(EFFECTIVE, set="other") == 0.05
    assert page.get("counterd_set_late_ticks_total", set="s") > 0

    replies = d.stream("Subscribe", set="s")
    next(replies)
    task.run("getppid", 1234)
    samples = [reply["sample"] for reply in until(
        replies, lambda sample: row_of(sample)["values"][GETPPID]["total"] == 1234)]
    replies.close()
    assert sum(row_of(sample)["values"][GETPPID]["delta"] for sample in samples) == 1234
    assert min(sample["durationUsec"] for sample in samples) > 1000

    # Longer ticks fill a subscriber's interval sooner.
    for sample in d.samples("s", intervalUsec=200_000, count=2):
        assert sample["seq"] - sample.get("firstSeq", sample["seq"]) < 100

    task.exit()
    d.wait_log("s: ticks come every 1ms again")
    wait_for(lambda: "effectiveIntervalUsec" not in d.sets()["s"], "the set to keep its interval")
    assert d.log().count("ticks come every") == 2
