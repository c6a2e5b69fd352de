"""counterctl history: its text and its plot."""

import re
from xml.etree import ElementTree

import pytest

from harness.daemon import counterctl
from harness.output import HOSTILE_NAMES, csv_records, json_lines
from harness.scripted import START_USEC, describe, sample, scripted, stream
from harness.wait import wait_for
from harness.workload import GETPPID

ENV = {"LC_ALL": "C.UTF-8", "TZ": "UTC"}


class Plot:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.texts = [element.text for element in self.all("text")]

    def all(self, tag):
        return self.root.findall("{http://www.w3.org/2000/svg}" + tag)

    def shaded(self, kind):
        """The x ranges in the panels, which are higher than the legend's swatch."""
        return [(float(r.get("x")), float(r.get("x")) + float(r.get("width")))
                for r in self.all("rect") if r.get("class") == kind and float(r.get("height")) > 20]


@pytest.fixture
def show(tmp_path):
    """Plays samples to counterctl, and returns its text and its plot."""
    def run(description, samples, *options):
        with scripted(description, History=stream(*({"sample": s} for s in samples))) as path:
            result = counterctl("--socket", path, "history", "s", "--plot", tmp_path / "p.svg",
                                *options, env=ENV)
        return result.stdout, Plot(tmp_path / "p.svg")

    return run


def row(key, delta, **fields):
    return {"key": key, "values": {"e": {"delta": delta}}, **fields}


@pytest.mark.tracepoints
def test_finds_an_exact_burst(daemon, workload, tmp_path):
    workloads = [workload(name=names[0]) for names in HOSTILE_NAMES[:7]]
    d = daemon(f"""
        [set work]
        pid = {",".join(str(w.pid) for w in workloads)}
        by = process
        event.calls = {GETPPID}
        interval = 20ms
        history = 1h
        """)
    for w in workloads:
        w.getppid(1)
    workloads[0].getppid(49_999)
    d.tick("work")

    text = d.ctl("history", "work", "--since", "1h", "--rows", "7", "--plot", tmp_path / "p.svg",
                 env=ENV).stdout
    label = f"{HOSTILE_NAMES[0][1]} ({workloads[0].pid})"
    assert re.search(rf"^calls: peak \S+/s at [\d:.]+ in {re.escape(label)}", text, re.M)
    assert re.search(rf"^  {re.escape(label)} +50,000 .*█", text, re.M)
    texts = Plot(tmp_path / "p.svg").texts
    for w, names in zip(workloads, HOSTILE_NAMES):
        assert f"{names[1]} ({w.pid})" in texts

    records = csv_records(d.ctl("history", "work", "--csv").stdout)
    assert sum(int(r["delta"]) for r in records) == 50_006
    merged = json_lines(d.ctl("history", "work", "--json", "--step", "1h").stdout)
    assert [sum(r["values"]["calls"]["delta"] for r in s["rows"]) for s in merged] == [50_006]
    assert "no samples in that time" in d.ctl("history", "work", "--until", "1h").stderr
    for path in ("/dev/full", tmp_path / "no/such.svg"):
        assert f"cannot write {path}" in d.ctl("history", "work", "--plot", path, status=1).stderr
    assert "writes SVG" in d.ctl("history", "work", "--plot", tmp_path / "p.png", status=2).stderr
    assert not (tmp_path / "p.png").exists()


@pytest.mark.root
def test_set_without_history(daemon):
    d = daemon("[set s]\nevents = page-faults\n")
    assert 'add "history = 15min"' in d.ctl("history", "s", status=1).stderr


@pytest.mark.parametrize("at", [1, 2501, 5000])
def test_one_tick_in_thousands_keeps_its_height(show, at):
    samples = [sample(seq, [row("burst", 10_000 * (seq == at)), row("steady", 50)], 10_000)
               for seq in range(1, 5001)]
    text, plot = show(describe(["e"], interval=10_000), samples)
    assert (f"e: peak 1M/s at 08:00:{at / 100:06.3f} in burst (10,000 in 10ms)") in text
    assert re.search(r"burst +10,000 +200 +1M  ▁*█▁*\n", text)
    assert re.search(r"steady +250,000 +5k +5k  ▂+\n", text)
    [peak] = plot.all("circle")
    assert f"V{peak.get('cy')}" in plot.all("path")[-1].get("d")
    assert {"1M", "events per second", "time (UTC)", "08:00:10", "burst"} <= set(plot.texts)
    assert plot.shaded("gap") == plot.shaded("estimate") == []


def test_gaps_and_estimates(show):
    values = {seq: {"delta": 5} for seq in (1, 2, 5, 6, 9, 10)}
    values.update({3: {"reason": "paused"}, 4: {"reason": "paused"},
                   5: {"delta": 7, "coverage": 0.5}})
    samples = [sample(seq, [{"key": "a", "values": {"e": value, "x": {"reason": "denied"}}}])
               for seq, value in sorted(values.items())]
    text, plot = show(describe(["e", {"name": "x", "state": "denied", "reason": "why"}]), samples)
    assert re.search(r"a +~32 +~5.33 +~7  ▆+ +█+▆+ +▆+\n", text)
    assert "x: not counted: why" in text and "x: not counted: why" in plot.texts
    left, tick = 76, 68
    assert plot.shaded("gap") == [(left + 2 * tick, left + 4 * tick),
                                  (left + 6 * tick, left + 8 * tick)]
    assert plot.shaded("estimate") == [(left + 4 * tick, left + 5 * tick)]
    assert [(path.get("d").count("M"), "stroke-dasharray" in path.attrib)
            for path in plot.all("path")] == [(3, False), (1, True)]


def test_clock_set_back(show):
    samples = [sample(1, [row("a", 0)]), sample(2, [row("a", 9)], timeUsec=START_USEC - 10**10)]
    text, plot = show(describe(["e"]), samples)
    assert text.startswith("s: 2s up to")
    assert re.search("▁+█+\n", text)
    assert plot.shaded("gap") == []


def test_reused_key_is_a_new_row_and_steady_rows_are_kept(show):
    samples = [sample(1, [row("a", 100, gone=True), row("steady", 60), row("b", 70), row("c", 1)]),
               sample(2, [row("a", 80), row("steady", 60)], omittedRows=2)]
    text, _ = show(describe(["e"]), samples, "--rows", "3")
    assert re.findall(r"^  (\S+(?: \(gone\)| #2)?) +(\d+) .*[▁-█]", text, re.M) == [
        ("a (gone)", "100"), ("steady", "120"), ("a #2", "80")]
    assert "and 2 more" in text and "rows omitted: up to 2" in text


@pytest.mark.parametrize("value", [-3.5, 1e-300, 1e300])
def test_any_metric_can_be_drawn(show, value):
    samples = [sample(seq, [row("a", 0, metrics={"m": value * seq})]) for seq in (1, 2)]
    text, plot = show(describe(["e"], metrics=["m"]), samples)
    assert "m: peak" in text and "e: 0 throughout" in text
    assert not re.search("nan|inf", ElementTree.tostring(plot.root, "unicode"))
    assert len(plot.all("path")) == 1


def rotated(*ticks):
    """Rows whose deltas leave out the ticks without a counter, from (delta or None, total)."""
    return [[{"key": "a", "values": {"e": {
        "total": total, "estimated": True,
        **({"reason": "unscheduled"} if delta is None else {"delta": delta})}}}]
        for delta, total in ticks]


@pytest.mark.parametrize("ticks, numbers", [
    ([(10, 510), (None, 510), (None, 510), (10, 540)], "~40 +~10 +10"),
    ([(10, 10), (None, 10), (0, 10), (10, 30)], "~30 +~7.5 +10"),
    ([(10, 10), (None, 10)], "~10 +~10 +10"),
    ([(None, 10), (10, 9000), (10, 9010)], "20 +10 +10"),
], ids=["steady", "bursty", "still-owed", "owed-from-before"])
def test_total_and_mean_hold_the_ticks_without_a_counter(show, ticks, numbers):
    text, _ = show(describe(["e"]), [sample(*s) for s in enumerate(rotated(*ticks), 1)])
    assert re.search(rf"^  a +{numbers} ", text, re.M), text


@pytest.mark.parametrize("second", [{"seq": 5}, {"seq": 2, "generation": 2}])
def test_a_rise_across_a_gap_or_a_reload_is_no_estimate(show, second):
    before, after = rotated((10, 10), (10, 9000))
    text, _ = show(describe(["e"]), [sample(1, before), sample(rows=after, **second)])
    assert re.search(r"^  a +20 +10 +10 ", text, re.M), text


@pytest.mark.tracepoints
def test_total_under_rotation_is_the_daemons(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevent.calls = {GETPPID}\ninterval = 5ms\nhistory = 1h\n"
               "events = page-faults, minor-faults\nslots = 1\nrotate = 5ms\n")

    def ticks():
        return [r["sample"]["rows"][0]["values"]["calls"] for r in d.stream("History", set="s")]

    def has_estimated_a_tick():
        w.run("bursts", 10, 7000, "getppid", 100)
        d.tick("s")
        values = ticks()
        return values[-1].get("total", 0) > sum(value.get("delta", 0) for value in values)

    wait_for(lambda: d.tick("s")["rows"][0]["values"]["calls"].get("delta") == 0)
    wait_for(has_estimated_a_tick)
    d.call("Disable", set="s")
    total = d.tick("s")["rows"][0]["values"]["calls"]["total"]
    assert re.search(rf"^calls: .*\n  all +~{total:,} ", d.ctl("history", "s").stdout, re.M)


def test_samples_from_before_a_reload(show):
    old = [sample(seq, [{"key": "all", "values": {"task-clock": {"delta": 5}}}], 100_000)
           for seq in range(1, 10)]
    new = sample(10, [row("0", 1)], generation=2, timeUsec=START_USEC + 1_900_000)
    text, plot = show(describe(["e"], by="cpu"), [*old, new])
    assert "in 10 samples of 190ms on average\n" in text
    peak = ("peak 50/s at 08:00:00.100 in all (5 in 100ms); "
            "no longer in the set, so in the kernel's own unit")
    assert f"task-clock: {peak}\n" in text and peak in plot.texts
    assert "e: peak 1/s at 08:00:01 in CPU 0\n" in text


def test_an_answer_without_the_disk_says_so():
    kept = {"sinceUsec": START_USEC, "untilUsec": START_USEC + 10**6, "limit": "disk"}
    replies = stream({"sample": sample(1, [row("a", 1)]), "set": {**describe(["e"]), "kept": kept}})
    with scripted(describe(["e"]), History=replies) as path:
        table, records = (counterctl("--socket", path, "history", "s", "--since", "@1", *form,
                                     env=ENV) for form in ([], ["--csv"]))
    assert "no samples before 08:00:00: the disk does not answer\n" in table.stdout
    assert "only what counterd has in memory" in records.stderr
