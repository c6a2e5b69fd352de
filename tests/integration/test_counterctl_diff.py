"""counterctl diff: what changed around a time."""

import re

import pytest

from harness.daemon import counterctl
from harness.output import HOSTILE_NAMES, csv_records, json_lines
from harness.past import HOUR, MINUTE, REMAINDER, Past
from harness.wait import wait_for
from harness.workload import GETPPID

ENV = {"LC_ALL": "C.UTF-8", "TZ": "UTC"}
DEPLOY = "2026-03-01 03:12:00"
SET = "cgroup = *\nby = cgroup\nevents = cs, page-faults\n"


def before_deploy(keys=SET, minutes=12):
    past = Past("2026-03-01 03:12:00")
    past.gap(-minutes * MINUTE)
    past.set("s", keys)
    return past


@pytest.fixture
def diff(tmp_path):
    """Saves a past once, and runs diff on the file."""
    path = tmp_path / "past.db"

    def run(past, *options, around=DEPLOY, **how):
        if not path.exists():
            past.save(path)
        return counterctl("--file", path, "diff", "s", "--around", around, *options, env=ENV, **how)

    return run


def by_line(result):
    return {(line["row"], line.get("event") or line["metric"],
             *filter(None, [line.get("percentile")])): line for line in json_lines(result.stdout)}


def outcome(line):
    return line.get("before"), line.get("after"), line["verdict"]


def test_a_deploy_among_noisy_services(diff):
    past = before_deploy()
    for i in range(30):
        past.row("s", f"n{i}.service", {"cs": 5000, "page-faults": 100 * i}, jitter=0.9)
    past.row("s", "big.service", {"cs": 10000, "page-faults": 7}, jitter=0)
    past.row("s", "tiny.service", {"cs": 2})
    past.row("s", "old.service", {"cs": 300})
    past.row("s", "spiky.service", {"cs": 100})
    past.row("s", REMAINDER, {"cs": 1000})
    past.run(12 * MINUTE - 1)
    past.end_row("s", "old.service")
    past.end_row("s", "big.service")
    past.run(1)
    past.row("s", "big.service", {"cs": 15000, "page-faults": 7})
    past.row("s", "tiny.service", {"cs": 40})
    past.row("s", "fresh.service", {"cs": 600})
    past.row("s", REMAINDER, {"cs": 100})
    past.run(5 * MINUTE)
    past.burst("s", "spiky.service", {"cs": 60100})
    past.run(7 * MINUTE)

    lines = by_line(diff(past, "--json"))
    changes = [(row, *outcome(line)) for (row, event), line in lines.items()
               if line["verdict"] not in ("ordinary", "burst") and event == "cs"]
    assert changes == [("big.service", 10000, 15000, "changed"),
                       ("(remainder)", 1000, 100, "changed"),
                       ("fresh.service", None, 600, "new"),
                       ("old.service", 300, None, "ended"),
                       ("tiny.service", 2, 40, "changed")]
    assert lines["big.service", "cs"]["change"] == 0.5
    assert outcome(lines["big.service", "page-faults"]) == (7, 7, "ordinary")
    assert outcome(lines["spiky.service", "cs"]) == (100, 200, "burst")
    noisy = [line for (row, _), line in lines.items() if row.startswith("n")]
    assert len(noisy) == 60 and {line["verdict"] for line in noisy} == {"ordinary"}
    assert not any("beforeEstimated" in line or "afterEstimated" in line for line in lines.values())

    text = diff(past).stdout.splitlines()
    assert text[:2] == ["before  2026-03-01 03:02:00 UTC to 03:12:00 (10min)",
                        "after   2026-03-01 03:12:00 UTC to 03:22:00 (10min)"]
    assert text[4].split() == ["cs/s", "10k", "15k", "+50%", "9.8k..10.2k", "changed",
                               "big.service"]
    assert text[-1] == ("3 changed, 1 new, 1 ended, 1 burst, 60 ordinary, 6 idle; "
                        "--all shows them all")
    assert diff(past, "--all").stdout.count(".service") == 70

    records = csv_records(diff(past, "--csv", "--row", "big*", "--event", "cs").stdout)
    assert [(r["key"], r["unit"], r["before"], r["after"], r["verdict"]) for r in records] == [
        ("big.service", "/s", "10000", "15000", "changed")]


def test_metrics_and_quantiles_are_those_of_the_whole_window(diff):
    past = before_deploy(SET + "metric.each = page-faults / cs\n"
                         "event.wait = syscalls:sys_enter_read/sum=count,hist/")
    past.row("s", "a", {"cs": 10, "page-faults": 10, "wait": {"delta": 700, "buckets": {7: 100}}})
    past.run(12 * MINUTE)
    # The means of the steps would be about 9, and less than 1,023.
    past.row("s", "a", {"cs": 1, "page-faults": 10, "wait": {"delta": 9, "buckets": {1023: 100}}})
    past.run(9 * MINUTE)
    past.row("s", "a", {"cs": 91, "page-faults": 10, "wait": {"delta": 9, "buckets": {7: 100}}})
    past.run(3 * MINUTE)

    lines = by_line(diff(past, "--json"))
    assert outcome(lines["a", "each"]) == (1, 1, "changed")
    assert outcome(lines["a", "wait", "p99"]) == (7, 1023, "changed")
    assert "afterEstimated" not in lines["a", "each"]


def test_what_was_not_measured_is_no_zero_and_estimates_are_marked(diff):
    past = before_deploy()
    past.row("s", "a", {"cs": 100, "page-faults": 50})
    past.run(12 * MINUTE)
    past.set("s", SET + "events = major-faults")
    past.row("s", "a", {"cs": {"reason": "paused"}, "page-faults": {"delta": 50, "coverage": 0.5}})
    past.run(100)
    past.reboot(down=200)
    past.row("s", "a", {"cs": 100, "page-faults": 50, "major-faults": 3})
    past.run(10 * MINUTE)

    lines = by_line(diff(past, "--json"))
    assert outcome(lines["a", "cs"]) == (pytest.approx(100), pytest.approx(100), "ordinary")
    assert outcome(lines["a", "page-faults"]) == (50, 50, "ordinary")
    assert lines["a", "page-faults"]["afterEstimated"] and "afterEstimated" not in lines["a", "cs"]
    assert outcome(lines["a", "major-faults"]) == (None, 2.25, "unknown")
    assert "(6min 40s, and gaps of 3min 20s)" in diff(past).stdout


def test_tasks_and_containers_go_by_their_names(diff):
    past = before_deploy()
    for start, count in ((10, 100), (20, 400)):
        keys = [str(start), str(start + 1), f"docker/{start:064}"]
        past.row("s", keys[0], {"cs": count}, name="nginx", id=start)
        past.row("s", keys[1], {"cs": count}, name="nginx", id=start + 1)
        past.row("s", keys[2], {"cs": count}, labels={"container": "db",
                                                      "containerId": f"{start:064}"})
        past.run(12 * MINUTE - 1)
        for key in keys:
            past.end_row("s", key)
        past.run(1)

    lines = by_line(diff(past, "--json", "--event", "cs"))
    assert {row: outcome(line) for (row, _), line in lines.items()} == {
        "nginx": (200, 800, "changed"), "db": (100, 400, "changed")}


def test_the_sides_shrink_to_what_there_is(diff):
    past = before_deploy()
    past.row("s", "a", {"cs": 100})
    past.run(12 * MINUTE)
    past.row("s", "a", {"cs": 200})
    past.run(40)

    assert diff(past).stdout.count("(40s)") == 2
    assert outcome(by_line(diff(past, "--json", around="40s ago"))["a", "cs"]) == (
        100, 200, "changed")
    assert outcome(by_line(diff(past, "--json", "--window", "10min"))["a", "cs"]) == (
        100, 200, "unknown")


def test_names_stay_text(diff):
    past = before_deploy(minutes=1)
    names = {in_json for *_, in_json in HOSTILE_NAMES}
    for name in names:
        past.row("s", name, {"cs": 1})
    past.run(2 * MINUTE)

    assert {line["key"] for line in json_lines(diff(past, "--json").stdout)} == names
    assert len(csv_records(diff(past, "--csv").stdout)) == 2 * len(names)
    assert not re.search("[\x00-\x09\x0b-\x1f]", diff(past, "--all").stdout)


def test_nothing_to_compare_has_a_reason(diff):
    past = before_deploy()
    past.row("s", "a", {"cs": 1})
    past.run(12 * MINUTE)
    past.reboot(down=HOUR)
    past.row("s", "a", {"cs": 1})
    past.run(2 * MINUTE)

    for around, options, status, message in [
            (DEPLOY, (), 1, "after 2026-03-01 03:12:00 UTC: no samples in that time; it lies in a"),
            ("2026-02-01", (), 1, "before 2026-02-01 00:00:00 UTC: no samples in that time; the o"),
            ("03:06", ("--row", "b"), 1, "no row that matches --row"),
            ("03:06", ("--event", "b"), 1, "no event or metric that matches --event"),
            ("03:06", ("--window", "0"), 2, "--window"),
            ("03:06", ("--window", "1000000d"), 2, "--window"),
            ("teatime", (), 2, "--around: ")]:
        result = diff(past, *options, around=around, status=status)
        assert result.stdout == "" and message in result.stderr


@pytest.mark.tracepoints
def test_a_daemon_with_memory_alone(daemon, workload):
    task = workload()
    counterd = daemon(f"""
        [set s]
        pid = {task.pid}
        events = {GETPPID}
        interval = 50ms
        history = 1min
    """)
    counterd.wait_counting("s", GETPPID)

    def ticks():
        return json_lines(counterd.ctl("history", "s", "--json").stdout)

    def wait_for_ticks(count):
        wanted = len(ticks()) + count
        wait_for(lambda: len(ticks()) >= wanted)
        return ticks()

    around = wait_for_ticks(10)[-1]["timeUsec"]
    task.run("getppid", 5000)
    after = [tick for tick in wait_for_ticks(10) if tick["timeUsec"] > around]
    window = after[-1]["timeUsec"] - around
    line, = json_lines(counterd.ctl("diff", "s", "--json", "--around", f"@{around / 1e6:.6f}",
                                    "--window", f"{window}us").stdout)
    assert line["before"] == 0
    assert line["after"] * sum(tick["durationUsec"] for tick in after) / 1e6 == pytest.approx(5000)


@pytest.mark.parametrize("around, end", [
    ("2026-10-24 23:55", "23:55:00 CEST to 2026-10-25 00:05:00 CEST (10min)"),
    ("2026-10-25 02:55 CEST", "02:55:00 CEST to 2026-10-25 02:05:00 CET (10min)")])
def test_a_window_that_ends_on_another_day_or_in_another_zone_says_so(tmp_path, around, end):
    past = Past("2026-10-24 21:00:00")
    past.set("s", SET, interval=10)
    past.row("s", "a.service", {"cs": 10})
    past.run(5 * HOUR)
    assert end in counterctl("--file", past.save(tmp_path / "past.db"), "diff", "s", "--around",
                             around, env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}).stdout


@pytest.mark.parametrize("step, around, end", [
    (-15 * MINUTE, DEPLOY, "03:07:00"), (HOUR, DEPLOY, "04:22:00"), (HOUR, "20min", "04:22:00")])
def test_the_windows_go_on_through_a_step_of_the_clock(diff, step, around, end):
    past = before_deploy()
    past.row("s", "a.service", {"cs": 100})
    past.run(12 * MINUTE)
    past.row("s", "a.service", {"cs": 200})
    past.run(5 * MINUTE)
    past.step(step)
    past.run(15 * MINUTE)
    assert diff(past, around=around).stdout.splitlines()[:2] == [
        "before  2026-03-01 03:02:00 UTC to 03:12:00 (10min)",
        f"after   2026-03-01 03:12:00 UTC to {end} (10min)"]
    line = by_line(diff(past, "--json", around=around))["a.service", "cs"]
    assert outcome(line) == (100, 200, "changed")


def test_a_window_that_lies_in_a_gap_may_be_made_longer(diff):
    past = before_deploy()
    for rate in 100, 300:
        past.row("s", "a.service", {"cs": rate})
        past.run(12 * MINUTE)
        past.reboot(down=15 * MINUTE)
    assert "try a longer --window" in diff(past, status=1).stderr
    line = by_line(diff(past, "--json", "--window", "30min"))["a.service", "cs"]
    assert outcome(line) == (100, 300, "changed")
