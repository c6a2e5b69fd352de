"""Parts and buckets of real events in subscriptions, history and alerts."""

import collections

import pytest

from harness import wait_for
from harness.interface import checked
from harness.streams import first_seq, until

pytestmark = pytest.mark.tracepoints

WRITTEN = "syscalls:sys_enter_write/sum=count,key=fd,hist/"
# How many writes, to which fd, of which size.
WORK = [(60, 1001, 100), (39, 1002, 7), (1, 1001, 5000)]
PARTS = {"1001": 11000, "1002": 273}
BUCKETS = {"7": 39, "112": 60, "5120": 1}
METRICS = {"n": 100, "mean": 112.73, "p39": 7, "p99": 112, "least": 7, "most": 5120}


def config(task, *lines):
    return "\n".join(["[set s]", f"pid = {task.pid}", f"event.w = {WRITTEN}", "interval = 20ms",
                      "history = 1h", "metric.n = count(w)", "metric.mean = mean(w)",
                      "metric.p39 = p39(w)", "metric.p99 = p99(w)", "metric.least = min(w)",
                      "metric.most = max(w)", *lines])


def start(daemon, task, *lines):
    d = checked(daemon(config(task, *lines)))
    d.wait_counting("s", "w")
    return d


def work(d, task):
    """Each step falls in ticks of its own. Returns the number of a tick after the last."""
    for step in WORK:
        task.run("occur", *step)
        d.tick("s")
    return d.tick("s")["seq"]


def value(sample):
    return sample["rows"][0]["values"]["w"]


def deltas(samples, member):
    sums = collections.Counter()
    for sample in samples:
        sums.update({key: each["delta"] for key, each in value(sample).get(member, {}).items()})
    return sums


def history(d, **parameters):
    return [reply["sample"] for reply in d.stream("History", set="s", **parameters)]


def take_until(samples, seq):
    replies = until(({"sample": sample} for sample in samples), lambda one: one["seq"] >= seq)
    return [reply["sample"] for reply in replies]


def test_list_tells_which_events_have_them(daemon, workload):
    d = start(daemon, workload(), "events = page-faults")
    events = d.events("s")
    assert events["w"]["keyed"] is True and events["w"]["histogram"] is True
    assert not {"keyed", "histogram"} & set(events["page-faults"])


def test_a_tick_has_what_changed_and_read_has_all(daemon, workload):
    task = workload()
    d = start(daemon, task)
    work(d, task)
    idle = d.tick("s")
    assert value(idle) == {"delta": 0, "total": 11273}
    assert idle["rows"][0]["metrics"] == {"n": 0}
    for member, totals in ("parts", PARTS), ("buckets", BUCKETS):
        assert d.value("s", "w")[member] == {key: {"delta": 0, "total": total}
                                             for key, total in totals.items()}


def test_history_and_a_resumed_subscription_repeat_what_was_live(service, workload):
    task = workload()
    d = start(service, task)
    stream = d.samples("s")
    work(d, task)
    live = take_until(stream, work(d, task))
    stream.close()
    assert deltas(live, "parts") == {name: 2 * count for name, count in PARTS.items()}
    assert deltas(live, "buckets") == {bound: 2 * count for bound, count in BUCKETS.items()}

    d.reload(config(task, "events = page-faults"))
    d.kill()
    d.start()
    work(d, task)
    kept = history(d)
    assert kept[live[0]["seq"] - 1:live[-1]["seq"]] == live
    assert list(d.samples("s", epoch=live[0]["epoch"], afterSeq=live[0]["seq"],
                          count=len(live) - 1)) == live[1:]
    totals = collections.Counter()
    for sample in kept:
        for name, part in value(sample).get("parts", {}).items():
            totals[name] += part["delta"]
            assert part["total"] == totals[name]
    assert totals == {name: 3 * count for name, count in PARTS.items()}


def test_metrics_of_a_step_come_from_its_merged_buckets(daemon, workload):
    task = workload()
    d = start(daemon, task)
    work(d, task)
    [sample] = history(d, stepUsec=3600 * 10**6)
    for member, totals in ("parts", PARTS), ("buckets", BUCKETS):
        assert value(sample)[member] == {key: {"delta": total, "total": total}
                                         for key, total in totals.items()}
    assert sample["rows"][0]["metrics"] == METRICS


def test_a_merged_subscription_equals_the_same_span_of_history(daemon, workload):
    task = workload()
    d = start(daemon, task)
    stream = d.samples("s", intervalUsec=100_000)
    live = take_until(stream, work(d, task))
    assert deltas(live, "parts") == PARTS and deltas(live, "buckets") == BUCKETS
    assert list(d.samples("s", epoch=live[0]["epoch"], afterSeq=first_seq(live[0]) - 1,
                          intervalUsec=100_000, count=len(live))) == live


def test_an_alert_on_a_percentile(daemon, workload):
    def firing():
        d.tick("s")
        return [(alert["name"], alert["value"]) for alert in next(d.stream("Alerts"))["alerts"]]

    task = workload()
    d = start(daemon, task, "alert.large = p99(w) > 1000")
    task.run("occur", 50, 1001, 100)
    assert firing() == []
    task.run("occur", 1, 1001, 5000)
    assert firing() == [("large", 5120)]
    # Ticks without an occurrence have no percentile, and so change nothing.
    assert firing() == [("large", 5120)]
    task.run("occur", 1, 1001, 100)
    wait_for(lambda: not firing())


def test_a_service_that_never_started_has_a_count_of_0(daemon, cgroup):
    d = daemon(f"""
        [set s]
        cgroup     = {cgroup}/absent
        event.w    = {WRITTEN}
        interval   = 20ms
        alert.idle = count(w) < 1
        alert.fast = p50(w) < 1
    """)
    assert value(d.tick("s")) == {"reason": "unmatched"}
    assert [alert["name"] for alert in next(d.stream("Alerts"))["alerts"]] == ["idle"]
