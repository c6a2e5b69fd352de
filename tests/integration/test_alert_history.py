"""Each firing is in history once, across stops, kills, reloads, reboots and steps of the clock."""

import random
import time

import pytest

from harness import GETPPID, counterctl, wait_for
from harness.faults import Faults
from harness.file_systems import ext4, frozen
from harness.interface import INTERFACE
from harness.output import csv_records, json_lines, running
from harness.past import HOUR, Past, usec
from harness.recording import (NEVER, QUICK, store_of, ticks_of, wait_committed, wait_state,
                               with_store)
from harness.streams import exact_set, refused, wait_ticks

pytestmark = pytest.mark.tracepoints

KEEP = "keep = 1d\n"
CALLS = f"event.calls = {GETPPID}\n"
BURST = "alert.burst = calls > 0\n"
ALWAYS = "alert.always = calls > -1\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


def alerting(task, *lines, interval="10ms"):
    return f"[set exact]\npid = {task.pid}\ninterval = {interval}\n{CALLS}{''.join(lines)}"


def answer(d, **parameters):
    """The last reply, with the firings of all."""
    replies = list(d.stream("AlertHistory", **parameters))
    for reply in replies:
        INTERFACE.check_reply("AlertHistory", {"parameters": reply})
    return {**replies[-1], "firings": [each for reply in replies for each in reply["firings"]]}


def firings(d, name=None, **parameters):
    return [each for each in answer(d, **parameters)["firings"] if name in (None, each["name"])]


def burst(d, task, count):
    """Makes one firing with that value, and waits for its end."""
    wait_ticks(d, "exact", 1)
    with d.frozen():
        task.getppid(count)
    wait_ticks(d, "exact", 3)


def bursts_in(ticks):
    """What BURST makes of them: when it fired, with what value, and when it resolved."""
    found, before = [], 0
    for tick in ticks:
        calls = tick["rows"][0]["values"]["calls"].get("delta", before)
        if calls and not before:
            found.append([tick["timeUsec"], calls])
        elif before and not calls:
            found[-1].append(tick["timeUsec"])
        before = calls
    return found


def brief(found):
    return [[each["sinceUsec"], each["value"], each["untilUsec"]] for each in found]


def forget_memory(d):
    d.stop()
    d.store.empty()
    d.start()


def test_memory_answers_without_a_store(daemon, workload):
    task = workload()
    d = daemon(alerting(task, BURST, ALWAYS, "history = 1min\n") + "[set plain]\nevents = cs")
    for count in 3, 5, 7:
        burst(d, task, count)
    ticks = ticks_of(d)
    always, *bursts = firings(d)
    assert brief(bursts) == bursts_in(ticks) and [each["value"] for each in bursts] == [3, 5, 7]
    assert (always["state"], always["sinceUsec"]) == ("firing", ticks[0]["timeUsec"])
    since, until = bursts[1]["sinceUsec"], bursts[1]["untilUsec"]
    assert bursts[1] == {
        "set": "exact", "name": "burst", "rule": "calls > 0", "key": "all", "state": "resolved",
        "epoch": ticks[0]["epoch"], "number": 4, "sinceUsec": since, "untilUsec": until,
        "durationUsec": until - since, "value": 5, "lastValue": 0}

    for instant, inside in (since - 1, False), (since, True), (until, True), (until + 1, False):
        found = firings(d, set="exact", sinceUsec=instant, untilUsec=instant)
        assert [each["number"] for each in found] == [1, 4][:1 + inside]
    assert list(answer(d)["keptSinceUsec"]) == ["exact"]
    assert answer(d, set="plain") == {"firings": [], "keptSinceUsec": {}}
    with refused("NoSuchSet"):
        answer(d, set="none")


def test_a_clean_stop_keeps_all_and_leaves_open_what_fired(daemon, workload, folder):
    task = workload()
    d = daemon(with_store(folder, alerting(task, BURST, ALWAYS, KEEP)), env=NEVER)
    burst(d, task, 4)
    (before,) = firings(d, "burst")
    d.stop()
    d.start()
    wait_ticks(d, "exact", 1)
    old, kept, new = firings(d)
    last_tick = ticks_of(d, epoch=old["epoch"])[-1]["timeUsec"]
    assert kept == before
    assert (old["state"], old["untilUsec"], "lastValue" in old) == ("unknown", last_tick, False)
    assert new["state"] == "firing" and new["epoch"] != old["epoch"]
    assert firings(d, sinceUsec=last_tick, untilUsec=last_tick) == [old]
    assert firings(d, sinceUsec=last_tick + 1, untilUsec=new["sinceUsec"] - 1) == []
    with refused("NoSuchSet"):
        answer(d, set="none")


@pytest.mark.parametrize("delay", ["5ms", "9min"])
def test_kills_lose_no_firing_and_repeat_none(service, workload, folder, delay):
    task, chance = workload(), random.Random()
    d = service(with_store(folder, alerting(task, BURST, ALWAYS, KEEP, interval="2ms")),
                env={"COUNTERD_COMMIT_DELAY": delay})
    epoch = d.tick("exact")["epoch"]
    for turn in range(6):
        burst(d, task, 1)
        for _ in range(chance.randrange(8)):
            time.sleep(chance.uniform(0, 0.008))
            task.getppid(2)
        (d.stop if turn == 3 else d.kill)()
        d.start()
    wait_ticks(d, "exact", 3)
    before = firings(d, "burst")
    assert len(firings(d, "always")) == 1
    forget_memory(d)
    assert firings(d, "burst") == before and len(before) >= 6
    assert brief(before) == bursts_in(ticks_of(d, epoch=epoch))
    assert "lostRecords" not in answer(d)


def test_a_reload_ends_only_the_firings_of_rules_and_sets_that_go(daemon, workload, folder):
    task, brief_rule = workload(), "alert.brief = calls > -2\n"
    d = daemon(with_store(folder, alerting(task, ALWAYS, brief_rule, KEEP)), env=NEVER)
    wait_for(lambda: len(firings(d)) == 2, "both to fire")
    d.reload(with_store(folder, alerting(task, BURST, ALWAYS, KEEP)))
    burst(d, task, 2)
    assert [(each["name"], each["state"]) for each in firings(d)] == [
        ("always", "firing"), ("brief", "resolved"), ("burst", "resolved")]

    d.reload(with_store(folder, ""))
    removed = firings(d)
    assert [each["state"] for each in removed] == ["resolved"] * 3
    d.stop()
    d.start()
    assert firings(d, set="exact") == removed
    assert json_lines(d.ctl("alerts", "exact", "--since", "1h", "--json").stdout) == removed


def test_what_waits_is_stored_though_the_next_config_lacks_the_set(service, workload, folder):
    task = workload()
    d = service(with_store(folder, alerting(task, BURST, KEEP)), env=NEVER)
    burst(d, task, 6)
    before = firings(d)
    d.write_config(with_store(folder, ""))
    d.kill()
    d.start()
    forget_memory(d)
    assert firings(d) == before and [each["value"] for each in before] == [6]


@pytest.mark.parametrize("step", [-usec(HOUR), usec(720 * HOUR)], ids=["back", "forward"])
def test_a_step_of_the_clock_is_in_no_duration(service, workload, folder, tmp_path, step):
    task, faults = workload(), Faults(tmp_path / "faults")
    d = service(with_store(folder, alerting(task, BURST, ALWAYS, KEEP)), **faults.options)
    burst(d, task, 1)
    faults.step_clock(step)
    burst(d, task, 2)
    for _ in "memory", "disk":
        always, first, second = firings(d)[:3]
        assert abs(first["clockStepUsec"] - step) < 100_000 and "clockStepUsec" not in second
        assert always["durationUsec"] == (
            always["untilUsec"] - always["sinceUsec"] - always["clockStepUsec"])
        assert 0 < always["durationUsec"] < usec(HOUR) / 2
        then = {"sinceUsec": first["sinceUsec"], "untilUsec": first["untilUsec"]}
        now = {key: value + first["clockStepUsec"] for key, value in then.items()}
        for found in firings(d, **then, asRecorded=True), firings(d, **now):
            assert [each["number"] for each in found] == [always["number"], first["number"]]
        assert firings(d, **then) == []
        forget_memory(d)


def test_a_hanging_disk_drops_the_oldest_records_and_counts_them(daemon, workload, tmp_path):
    task, n_rules = workload(), 250
    rules = "".join(f"alert.a{i} = calls{' ' * 400}> 0\n" for i in range(n_rules))
    with ext4(tmp_path / "disk") as disk:
        d = daemon(with_store(disk / "store", alerting(task, rules, KEEP, interval="50ms")),
                   env=QUICK)
        try:
            wait_committed(d)
            with frozen(disk):
                wait_state(d, "hanging")
                start = time.time_ns() // 1000
                for _ in range(6):
                    last = time.time_ns() // 1000
                    task.getppid(1)
                    wait_ticks(d, "exact", 3)
                assert len(firings(d, sinceUsec=last)) == n_rules
                with refused("Failed"):
                    answer(d, sinceUsec=start)
            wait_committed(d)
            got = answer(d)
            assert {each["state"] for each in got["firings"]} == {"resolved"}
            # A firing that has lost only its first record is still whole.
            assert len(got["firings"]) == 6 * n_rules - sum(
                number // n_rules % 2 for number in range(got["lostRecords"]))
            assert f"exact: history lacks {got['lostRecords']} records of alerts" in d.log()
            assert f"{got['lostRecords']:,} records were dropped" in d.ctl(
                "alerts", "--since", "1h").stderr
        finally:
            d.close()


def record(state, since, value, last, **more):
    return {"name": "storm", "rule": "cs > 100", "key": "/a.service", "state": state,
            "sinceUsec": usec(since), "value": value, "lastValue": last, "checkpoint": 1, **more}


@pytest.fixture
def crash():
    """A storm that passed at 03:05, and one from 03:12 until the machine went down at 03:15."""
    past = Past("2026-03-01 03:00:00")
    past.set("web", "events = cs", keep=3650 * 24 * HOUR)
    past.row("web", "/a.service", {"cs": 1})
    since = past.run(240)
    past.alert("web", 1, 1, record("fired", since, 500, 500))
    past.run(60)
    past.alert("web", 2, 1, record("resolved", since, 500, 7))
    since = past.run(420)
    past.alert("web", 3, 3, record("fired", since, 9000, 9000))
    past.run(180)
    past.reboot(down=300)
    past.row("web", "/a.service", {"cs": 1})
    past.run(600)
    return past


CRASH_TABLE = """\
SINCE       LASTED  STATE     SET  ALERT  VALUE  ROW
2026-03-01 CET
04:04:00      1min  resolved  web  storm    500  a.service
04:12:00     3min+  unknown   web  storm     9k  a.service

web: alert.storm = cs > 100
unknown: it fired for at least that long, and its end was not recorded
"""


def test_what_fired_before_a_reboot(daemon, folder, crash):
    d = daemon(with_store(crash.store(folder), "[set plain]\nevents = cs"))
    wait_for(lambda: store_of(d)["state"] != "opening", "the store to open")

    def alerts(since, until, *more):
        return d.ctl("alerts", "--since", f"2026-03-01 {since}", "--until", f"2026-03-01 {until}",
                     *more, env={"TZ": "CET-1"})

    result = alerts("04:00", "05:00")
    assert (result.stdout, result.stderr) == (CRASH_TABLE, "")
    (last,) = csv_records(alerts("04:14:59", "04:30", "web", "--csv").stdout)
    assert [last[key] for key in ("state", "durationUsec", "value", "lastValue", "rule")] == [
        "unknown", "180000000", "9000", "", "cs > 100"]
    assert "known only from 2026-03-01 04:00:00 CET" in alerts("03:00", "04:05").stderr

    for arguments, reason in [
            (("04:06", "04:11"), "no alert fired in that time\n"),
            (("04:16", "04:19"), "when counterd was not running"),
            (("01:00", "02:00"), "nothing is known of that time"),
            (("04:00", "05:00", "plain"), 'the set "plain" has no alerts')]:
        assert reason in alerts(*arguments).stdout
        result = alerts(*arguments, "--json")
        assert result.stdout == "" and reason in result.stderr


def test_a_saved_file_tells_the_same(daemon, folder, crash, tmp_path):
    d = daemon(with_store(crash.store(folder), ""))
    path, zone = tmp_path / "saved", {"TZ": "CET-1"}
    d.ctl("save", path, "--since", "2026-03-01 04:04:30", "--until", "2026-03-01 04:13", env=zone)
    assert counterctl("--file", path, "alerts", env=zone).stdout == CRASH_TABLE


def test_records_that_make_no_sense_are_passed_over(daemon, folder):
    past = Past("2026-03-01 03:00:00")
    past.set("web", "events = cs", keep=3650 * 24 * HOUR)
    good = record("resolved", past.run(5), 1, 0, key="a\x1b[2J", rule="\x1b]0;x\a")
    for number, bad in enumerate([[], {}, {**good, "state": "x"}, {**good, "sinceUsec": -1},
                                  {**good, "name": 5}], 1):
        past.alert("web", number, number, bad)
    past.alert("web", 6, 6, good)
    d = daemon(with_store(past.store(folder), ""))
    assert [each["number"] for each in firings(d)] == [6]
    text = d.ctl("alerts", "--since", "2026-01-01").stdout
    assert "storm" in text and "\x1b" not in text


def test_following_shows_each_change_once_through_an_outage(service, workload):
    task = workload()
    d = service(alerting(task, BURST, ALWAYS) + exact_set(task).replace("exact", "other") +
                "\nalert.other = seconds > 0\n")
    burst(d, task, 1)
    with running(d.ctl_start("alerts", "exact", "--since", "1h", "-f", "--json")) as (out, _):
        def until_resolved(value):
            seen = []
            while seen[-1:] != [("burst", value, "resolved")]:
                (each,) = json_lines(out.next())
                seen.append((each["name"], each["value"], each["state"]))
            return [each for each in seen if each != ("burst", value, "firing")]

        assert until_resolved(1) == [("always", 0, "firing"), ("burst", 1, "resolved")]
        burst(d, task, 2)
        assert until_resolved(2) == [("burst", 2, "resolved")]
        d.kill()
        task.getppid(3)
        d.start()
        assert until_resolved(3) == [("burst", 3, "resolved")]
    assert [each["name"] for each in json_lines(d.ctl("alerts", "other", "--json").stdout)] == [
        "other"]


@pytest.mark.parametrize("arguments, status, message", [
    (["--since", "1h", "--until", "1min", "-f"], 2, "leave out --until"),
    (["--since", "teatime"], 2, "--since"),
    (["exakt", "--since", "1h"], 1, 'did you mean "exact"'),
    (["exakt"], 1, 'did you mean "exact"'),
])
def test_mistakes(daemon, arguments, status, message):
    d = daemon("[set exact]\nevents = cs")
    assert message in d.ctl("alerts", *arguments, status=status).stderr
