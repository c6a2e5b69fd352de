"""counterctl history and list, from a daemon whose store has a known past."""

import datetime
import re
import time
from xml.etree import ElementTree

import pytest

from harness.daemon import counterctl
from harness.output import csv_records, json_lines
from harness.past import DAY, HOUR, MINUTE, REMAINDER, Past, usec
from harness.wait import wait_for

EVENTS = "cgroup = *\nby = cgroup\nevents = cs, page-faults\n"
RELEASED_COLUMNS = (
    "set,epoch,generation,firstSeq,seq,timeUsec,durationUsec,partial,omittedRows,key,id,name,gone,"
    "event,delta,total,coverage,estimated,reason,metric,value,incomplete,targets,cgroup,pid,"
    "sampleIncomplete,parent,part,bucket,subDelta,subTotal,partsSampled,partsEstimated,")


@pytest.fixture
def serve(daemon, tmp_path):
    """Starts a daemon on a store of that past, and returns a way to run counterctl."""
    def start(past, **limits):
        d = daemon(f"[daemon]\nstore = {past.store(tmp_path / 'store', **limits)}\n")

        def run(*arguments, zone="UTC", status=0):
            result = d.ctl(*arguments, env={"LC_ALL": "C.UTF-8", "TZ": zone}, status=status)
            print(result.stdout, result.stderr)
            return result

        return run

    return start


def begin(start="2026-03-01 03:00:00", keys=EVENTS, interval=1, **options):
    past = Past(start, **options)
    past.set("web", keys, interval=interval, keep=36500 * DAY)
    return past


def rows(text):
    """Each line of a row, as its title, total, mean and peak."""
    return re.findall(r"^  (\S+(?: #\d)?(?: \(gone\))?) +(~?[\d,]+) +(\S+) +(\S+) .*[▁-█]",
                      text, re.M)


def plot_texts(path):
    return [e.text for e in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def three_services():
    past = begin(keys=EVENTS + "metric.twice = 2 * cs\n")
    past.row("web", "steady.service", {"cs": 100, "page-faults": 1})
    past.row("web", "bursty.service", {"cs": 1})
    past.row("web", "small.service", {"cs": 10})
    past.row("web", REMAINDER, {"cs": 5})
    past.run(12 * MINUTE)
    when = past.burst("web", "bursty.service", {"cs": 9001})
    past.run(8 * MINUTE - 1)
    return past, when


def test_a_short_burst_keeps_its_height_and_time(serve, tmp_path):
    past = begin(interval=0.05)
    past.row("web", "a.service", {"cs": 1})
    past.run(12 * MINUTE + 7.2)
    past.burst("web", "a.service", {"cs": 15_001})
    past.run(HOUR - 12 * MINUTE - 7.25)
    text = serve(past)("history", "web", "--plot", tmp_path / "p.svg").stdout
    assert text.startswith("web: 1h up to 2026-03-01 04:00:00 UTC, in 72,000 samples of 50ms\n")
    peak = "peak 300k/s at 03:12:07.250 in a.service (15,001 in 50ms)"
    assert f"cs: {peak}\n" in text and peak in plot_texts(tmp_path / "p.svg")
    assert rows(text) == [("a.service", "87,000", "24.2", "300k")]
    assert re.search("  ▂+█▂+\n", text)


def test_a_week_of_summaries_has_true_peaks(serve):
    past = begin("2026-03-01 00:00:00", interval=10, commit=6 * HOUR)
    past.row("web", "a.service", {"cs": 10})
    past.run(2 * DAY + 3 * HOUR + 12 * MINUTE)
    past.burst("web", "a.service", {"cs": 70_010})
    past.run(5 * DAY - 3 * HOUR - 12 * MINUTE - 10)
    ctl = serve(past)
    text = ctl("history", "web", zone="Asia/Kolkata").stdout
    assert "cs: peak 7k/s at 2026-03-03 08:42:10 IST in a.service\n" in text
    assert re.search("PEAK  03-01 05:30 +03-08 05:30\n", text)
    assert rows(text) == [("a.service", "674,800", "1.12", "7k")]
    assert len(json_lines(ctl("history", "web", "--json", "--summaries").stdout)) == 168


def test_a_reboot_is_a_named_gap_in_one_row(serve, tmp_path):
    past = begin()
    past.row("web", "a.service", {"cs": 100}, id=11)
    past.row("web", "before.service", {"cs": 7}, id=12)
    past.run(10 * MINUTE)
    past.reboot(down=5 * MINUTE)
    past.row("web", "a.service", {"cs": 100}, id=12)
    past.run(5 * MINUTE)
    ctl = serve(past)
    text = ctl("history", "web", "--plot", tmp_path / "p.svg").stdout
    assert rows(text) == [("a.service", "90,000", "100", "100"),
                          ("before.service (gone)", "4,200", "7", "7")]
    assert re.search("  █+ +█+\n", text) and "▁" not in text
    notes = ["before.service: lived until 03:10:00 or later",
             "gap of 5min after 03:10:00: counterd or the set was not running"]
    assert text.splitlines()[-2:] == notes == plot_texts(tmp_path / "p.svg")[-2:]

    for since, until, note in [
            ("03:12", "03:16", "no samples before 03:15:00: the range begins in a gap"),
            ("03:08", "03:12", "no samples after 03:10:00: the range ends in a gap"),
            ("02:00", "03:01", "no samples before 03:00:00: recording began then"),
            ("03:19", "04:00", "no samples after 03:20:00: recording ended then")]:
        assert note in ctl("history", "web", "--since", f"2026-03-01 {since}",
                           "--until", until).stdout
    for since, until, reason in [
            ("03:11", "03:14", "it lies in a gap"),
            ("01:00", "02:00", "is from 2026-03-01 03:00:00 UTC, since recording began then"),
            ("05:00", "06:00", 'the newest of "web" is from 2026-03-01 03:20:00 UTC')]:
        for form in [], ["--json"]:
            result = ctl("history", "web", "--since", f"2026-03-01 {since}", "--until", until,
                         *form)
            assert result.stdout == "" and reason in result.stderr


def test_the_longest_gaps_are_named(serve):
    past = begin()
    past.row("web", "a.service", {"cs": 3})
    for seconds in 10, 70, 20, 60, 50, 40, 30:
        past.run(MINUTE)
        past.gap(seconds)
    past.run(MINUTE)
    text = serve(past)("history", "web").stdout
    assert rows(text) == [("a.service", "1,440", "3", "3")]
    assert re.findall("^gap of (.*) after .*asleep", text, re.M) == [
        "1min 10s", "1min", "50s", "40s", "30s"]
    assert "and 2 more gaps, of 30s in all\n" in text


def test_an_ended_row_shows_when_it_lived(serve):
    past = begin()
    past.row("web", "a.service", {"cs": 1})
    past.run(10 * MINUTE + 2)
    past.row("web", "backup.service", {"cs": 50})
    past.run(161)
    past.end_row("web", "backup.service")
    for life in range(5):
        past.run(MINUTE)
        past.row("web", "cron.service", {"cs": 20}, id=100 + life)
        past.run(2)
        past.end_row("web", "cron.service")
    past.run(HOUR)
    text = serve(past)("history", "web").stdout
    assert ("backup.service (gone)", "8,100", "50", "50") in rows(text)
    assert ("cron.service (gone)", "300", "20", "20") in rows(text)
    assert "backup.service: lived from 03:10:02 until 03:12:44\n" in text
    assert "cron.service: lived 5 times from 03:13:43 until 03:17:54\n" in text


@pytest.mark.parametrize("step, way", [(DAY, "forward"), (-DAY, "back")])
def test_a_minute_is_a_minute_across_a_clock_step(serve, step, way):
    """The step is to the clock of the running boot."""
    past = begin(int(time.time()) - 10 * MINUTE - step, this_boot=True)
    past.step(-step)
    past.gap(step)
    past.row("web", "a.service", {"cs": 1})
    past.run(5 * MINUTE)
    when = past.burst("web", "a.service", {"cs": 1001})
    past.run(4 * MINUTE + 54)
    past.step(step)
    past.run(5)
    ctl = serve(past)
    before = time.time()
    text = ctl("history", "web", "--since", "1min").stdout
    [(_, total, mean, _)] = rows(text)
    assert past.now + 60 - time.time() - 1 <= int(total) <= past.now + 60 - before + 1
    assert mean == "1" and "gap" not in text
    assert re.match(rf"web: {'1min' if total == '60' else total + 's'} up to", text)
    assert f"the clock was set {way} by 1d after" in text

    text = ctl("history", "web", "--since", f"@{when - 10:.0f}",
               "--until", f"@{when + 10:.0f}").stdout
    assert f"peak 1k/s at {datetime.datetime.utcfromtimestamp(when):%T} in" in text


def test_times_are_right_across_daylight_saving(serve, tmp_path):
    past = begin("2025-10-25 22:00:00", interval=10)
    past.row("web", "first.service", {"cs": 0})
    past.row("web", "second.service", {"cs": 0})
    past.run(2.5 * HOUR - 10)
    past.burst("web", "first.service", {"cs": 5000})
    past.run(HOUR - 10)
    past.burst("web", "second.service", {"cs": 7000})
    past.run(8.5 * HOUR)
    ctl = serve(past)

    def history(*options):
        return ctl("history", "web", *options, zone="Europe/Berlin").stdout

    text = history("--sort", "peak", "--plot", tmp_path / "p.svg")
    assert text.startswith("web: 12h up to 2025-10-26 11:00:00 CET")
    assert re.search("first.service .* 500  2025-10-26 02:30:00 CEST ", text)
    assert re.search("second.service .* 700   2025-10-26 02:30:00 CET ", text)
    texts = plot_texts(tmp_path / "p.svg")
    assert "time (CEST, then CET)" in texts
    assert [t for t in texts if re.fullmatch(r"\d\d:\d\d:\d\d", t)] == [
        "00:00:00", "02:00:00", "04:00:00", "06:00:00", "08:00:00", "10:00:00"]
    assert history("--since", "2025-10-26 01:00", "--until", "04:00").startswith("web: 4h up to")
    assert [row[0] for row in rows(history("--since", "2025-10-26 02:15 CET"))] == [
        "second.service"]


def test_the_remainder_comes_last_and_hides_no_row(serve, tmp_path):
    past = begin()
    past.row("web", "a.service", {"cs": 1})
    past.row("web", "b.service", {"cs": 1})
    past.row("web", REMAINDER, {"cs": 9000, "page-faults": 3})
    past.run(30)
    past.burst("web", "a.service", {"cs": 50})
    past.run(29)
    ctl = serve(past)
    text = ctl("history", "web", "-e", "cs", "--rows", "1", "--plot", tmp_path / "p.svg").stdout
    assert re.search(r"cs: peak 50/s at \S+ in a.service\n.*▂█▂.*\n  and 1 more", text)
    assert [row[0] for row in rows(text)] == ["a.service", "(remainder)"]
    assert not any("remainder" in text for text in plot_texts(tmp_path / "p.svg") if text)
    # It ranks if it is alone, or asked for.
    assert rows(ctl("history", "web", "-e", "page-faults").stdout) == [
        ("(remainder)", "180", "3", "3")]
    assert rows(ctl("history", "web", "--row", "*").stdout)[0][0] == "(remainder)"


def test_a_name_in_the_wrong_form_gets_advice(serve):
    ctl = serve(three_services()[0])
    assert "write --row '*small*'" in ctl("history", "web", "--row", "small", status=1).stderr
    assert "write --event '*page*'" in ctl("history", "web", "-e", "page", status=1).stderr
    assert "or --process to match" in ctl("watch", "-e", "cs", "-p", "small", status=2).stderr
    assert "history SET --row" in ctl("history", "small.service", status=1).stderr


def test_selection_and_order(serve):
    ctl = serve(three_services()[0])

    def names(*options):
        return [row[0] for row in rows(ctl("history", "web", "--event", "cs", *options).stdout)]

    assert names("--sort", "peak") == [
        "bursty.service", "steady.service", "small.service", "(remainder)"]
    assert names("--sort", "total") == [
        "steady.service", "small.service", "bursty.service", "(remainder)"]
    assert names("--row", "s*", "--row", "(remainder)") == [
        "steady.service", "small.service", "(remainder)"]
    text = ctl("history", "web", "--sort", "total", "--rows", "1", "--event", "[ct]*").stdout
    assert re.findall(r"^(\S+): peak (\S+) at 03:12:01 in bursty", text, re.M) == [
        ("cs", "9k/s"), ("twice", "18k")]
    assert "page-faults" not in text and rows(text) == [
        ("steady.service", "120,000", "100", "100"), ("(remainder)", "6,000", "5", "5")]

    chosen = "--event", "cs", "--row", "bursty*", "--row", "remainder"
    samples = json_lines(ctl("history", "web", "--json", *chosen).stdout)
    assert {(row["key"], *row["values"], *row.get("metrics", ())) for sample in samples
            for row in (*sample["rows"], sample["remainder"])} == {
        ("bursty.service", "cs"), ("remainder", "cs")}
    records = csv_records(ctl("history", "web", "--csv", *chosen).stdout)
    assert len(records) == 2 * len(samples) == 2400
    assert sum(int(record["delta"]) for record in records) == 10_200 + 6000
    for form in [], ["--json"], ["--csv"]:
        for option, message in ("--event", "no event or metric"), ("--row", "no row with"):
            assert message in ctl("history", "web", option, "x", *form, status=1).stderr


def test_csv_has_peaks_behind_the_released_columns(serve):
    past, when = three_services()
    ctl = serve(past)
    text = ctl("history", "web", "--csv", "--summaries", "--step", "10min").stdout
    assert text.startswith(RELEASED_COLUMNS)
    records = {(r["key"], r["event"] or r["metric"]): r for r in csv_records(text)
               if r["timeUsec"] == str(usec(past.now))}
    assert {key for key, _ in records} == {"steady.service", "bursty.service", "small.service"}
    columns = ("summary delta countedUsec peakDelta peakDurationUsec peakValue peakTimeUsec "
               "peakEstimated").split()
    assert [[records["bursty.service", name][column] for column in columns]
            for name in ("cs", "page-faults", "twice")] == [
        ["true", "9600", "600000000", "9001", "1000000", "", str(usec(when)), ""],
        ["true", "0", "600000000", "", "", "", "", ""],
        ["true", "", "", "", "", "18002", str(usec(when)), ""]]
    ticks = csv_records(ctl("history", "web", "--csv", "--until", "2026-03-01 03:00:05").stdout)
    assert {record[column] for record in ticks for column in ("summary", "peakDelta")} == {""}
    assert "cs: peak 100/s" in ctl("history", "web", "--step", "10min").stdout


def test_marks_and_reloads(serve):
    past = begin(keys=EVENTS + "event.load = page-faults\n")
    past.row("web", "rough.service", {"cs": 2, "load": 4})
    past.row("web", "exact.service", {"cs": 3})
    past.run(10 * MINUTE)
    past.burst("web", "rough.service", {"cs": {"delta": 802, "coverage": 0.5}})
    past.run(10 * MINUTE - 1)
    past.set("web", EVENTS + "event.load = task-clock\n", keep=36500 * DAY)
    past.row("web", "rough.service", {"cs": 2, "load": 500_000_000})
    past.run(10 * MINUTE)
    text = serve(past)("history", "web").stdout
    assert rows(text)[:2] == [("rough.service", "~4,400", "~2.44", "~802"),
                              ("exact.service", "5,400", "3", "3")]
    assert "load (as it was until 03:20:00): peak 4/s at 03:00:01" in text
    assert "load: peak 500ms/s at 03:20:01" in text
    assert "~ marks an estimate\n" in text and "gap" not in text


def test_summaries_give_the_totals_and_means_of_their_ticks(serve):
    """For rows that take turns at a counter, or live or count for a part of a summary."""
    def take_turns(key, turns):
        for _ in range(turns):
            past.row("web", key, {"cs": {"delta": 100, "late": 100}})
            past.run(1)
            past.row("web", key, {"cs": {"reason": "unscheduled"}})
            past.run(1)
        past.row("web", key, {"cs": {"delta": 100, "late": 100}})
        past.end_row("web", key)
        past.run(1)

    def table(*arguments):
        text = ctl("history", "web", "--since", "2026-03-01 03:00:31", *arguments).stdout
        return [re.sub(r"[~▁-█]", "", line).split()
                for line in text.splitlines() if re.match(r"  \w+\.service", line)]

    past = begin(keys=EVENTS + "metric.rate = cs / seconds\nmetric.twice = 2 * cs\n")
    past.row("web", "bursty.service", {"cs": 10})
    take_turns("first.service", 50)
    past.run(2 * MINUTE)
    past.burst("web", "bursty.service", {"cs": 50_000})
    take_turns("later.service", 10)
    past.row("web", "brief.service", {"cs": 30})
    past.run(4)
    past.row("web", "brief.service", {"cs": {"reason": "paused"}})
    past.end_row("web", "brief.service")
    past.run(2 * HOUR)
    ctl = serve(past)
    ticks = table("--step", "1s")
    assert ["later.service", "(gone)", "2,100", "100", "100"] in ticks
    for step in "20s", "10min", "1h":
        assert table("--summaries", "--step", step) == ticks


def test_list_has_past_sets(serve):
    ctl = serve(three_services()[0])
    for arguments in [], ["web"]:
        text = ctl("list", *arguments).stdout
        assert re.search(r"^web +ended +cgroup .* 36500d ", text, re.M)
        assert re.search(r"^web +2026-03-01 03:00:00 UTC +20min +recording began then$", text, re.M)
    assert ctl("list", "--json").stdout == ""
    assert [found["state"] for found in json_lines(ctl("list", "--json", "--all").stdout)] == [
        "ended"]
    [record] = csv_records(ctl("list", "--csv", "--all").stdout)
    assert (int(record["untilUsec"]) - int(record["sinceUsec"]), record["limit"]) == (
        usec(20 * MINUTE), "start")


def test_where_only_summaries_are_left(serve):
    past = begin(commit=MINUTE)
    for number in range(20):
        past.row("web", f"{number}.service", {"cs": 10**6, "page-faults": 10**6}, jitter=0.9)
    past.row("web", "a.service", {"cs": 1})
    past.run(12 * MINUTE + 6)
    past.burst("web", "a.service", {"cs": 9001})
    past.run(6 * HOUR)
    ctl = serve(past, max_bytes=2 << 20)
    assert re.search(r"^web +2026-03-01 03:00:00 UTC .* recording began then\n"
                     r"  ticks +2026-03-01 0[4-9]:.* store-max is reached$",
                     ctl("list").stdout, re.M)
    text = ctl("history", "web", "--since", "2026-03-01 03:10:30", "--until", "03:14:30",
               "--row", "a.service").stdout
    assert "cs: peak 9k/s at 03:12:07 in a.service\n" in text
    assert rows(text) == [("a.service", "9,300", "31", "9k")]
    assert "until 03:15:00 only summaries are kept, of up to 1min each\n" in text


@pytest.mark.root
def test_list_tells_that_history_max_has_cut_a_history(daemon):
    d = daemon("[set s]\nevents = page-faults\ninterval = 2ms\nhistory = 1d\nhistory-max = 4K\n")
    wait_for(lambda: d.sets()["s"].get("kept", {}).get("limit") == "history-max")
    assert re.search(r"^s +[\d-]+ [\d:]+ \S+ +[\d.]+m?s +history-max is reached$",
                     d.ctl("list").stdout, re.M)
    assert ": history-max is reached\n" in d.ctl("history", "s", "--since", "1h").stdout
    assert "since history-max is reached" in d.ctl("history", "s", "--until", "1h").stderr


@pytest.mark.parametrize("options, message", [
    (["--since", "25:00"], "a time of day goes from"),
    (["--until", "soon"], '--until: "soon" is not a time'),
    (["--sort", "mean"], "--sort takes peak or total"),
    (["--sort", "peak", "--csv"], "--sort is for the table and the plot"),
    (["--row", "a"] * 65, "at most 64 times")])
def test_mistakes_are_named(options, message):
    assert message in counterctl("--socket", "/nonexistent", "history", "s", *options,
                                 status=2).stderr
