"""counterctl top in the past, through tmux."""

import contextlib
import re
import threading
import time

import pytest

from harness import truth
from harness.past import DAY, HOUR, MINUTE, Past, usec
from harness.scripted import START_USEC, describe, sample, scripted, stream
from harness.terminal import Terminal
from harness.wait import TIMEOUT
from harness.workload import GETPPID

CGROUPS = "cgroup = *\nby = cgroup\nevents = cs"
WEB = f"[set web]\n{CGROUPS}\nkeep = 30d\n".replace("*", "counterd-no-such-cgroup*")


def begin(start="2026-03-01 03:00:00", **options):
    past = Past(start, **options)
    past.set("web", CGROUPS)
    return past


def ticks(past, *rates):
    """One tick at each rate, by which the screen tells it from any other."""
    for rate in rates:
        past.row("web", "a.service", {"cs": rate})
        past.run(1)


def steady(past, rate, seconds):
    past.row("web", "a.service", {"cs": rate})
    past.run(seconds)


@pytest.fixture
def saved(tmp_path):
    """saved(PAST, ARGUMENT...) is top on a file of that past."""
    def start(past, *arguments, zone="UTC", width=120):
        path = tmp_path / "saved"
        return stack.enter_context(Terminal("--file", path if path.exists() else past.save(path),
                                            "top", *arguments, env={"TZ": zone}, width=width))

    with contextlib.ExitStack() as stack:
        yield start


def shows(terminal, clock, rate, *texts):
    return terminal.wait_for_all(rf"\A.*PAST .*{clock}", rf"^.a\.service +{rate} ",
                                 *(re.escape(text).replace(r"\ ", r"\s+") for text in texts))


def jump(terminal, text):
    terminal.press("j")
    terminal.press("-l", "--", text)
    terminal.press("Enter")


def walk(terminal, stops):
    """From the first of these (clock, rate) to the last with t, and back with T."""
    shows(terminal, *stops[0])
    for key, stop in [("t", stop) for stop in stops[1:]] + [("T", stop) for stop in stops[-2::-1]]:
        terminal.press(key)
        shows(terminal, *stop)


def test_a_file_opens_at_its_end_and_steps_to_both_ends(saved):
    past = begin()
    ticks(past, *range(101, 131))
    terminal = saved(past)
    shows(terminal, "2026-03-01 03:00:30 UTC", 130, "step 1s")
    terminal.press("t")
    shows(terminal, "03:00:30", 130, "Nothing is newer")
    terminal.press(*"T" * 12, "t")
    assert "newer" not in shows(terminal, "03:00:19", 119)
    terminal.wait_for_all(r"a\.service +119 +[▆▇█]{19}$")
    terminal.press(*"T" * 25)
    shows(terminal, "03:00:01", 101, "Nothing is older than this: recording began then.")
    for key, notice in [("l", "has no live screen"), ("Enter", "counted only while you watch")]:
        terminal.press(key)
        shows(terminal, "03:00:01", 101, notice)
    terminal.press("i")
    terminal.wait_for_all(r"cs +101/s +total 101$")
    terminal.quit()


def test_jumps(saved):
    past = begin()
    ticks(past, *range(101, 131))
    terminal = saved(past, "web", "--at", "03:00:07")
    shows(terminal, "03:00:07", 107)
    for text, *wanted in [("-10s", "03:00:20", 120), (f"@{past.now - 2:.0f}", "03:00:28", 128),
                          ("2026-03-01T04:00:04+01:00", "03:00:04", 104),
                          ("yesterday", "03:00:01", 101, "No sample at 2026-02-28", "is older"),
                          ("2030-01-01", "03:00:30", 130, "No sample at 2030-01-01", "is newer")]:
        jump(terminal, text)
        shows(terminal, *wanted)
    jump(terminal, "teatime")
    shows(terminal, "03:00:30", 130, '"teatime"', "jump to: teatime")
    terminal.press("C-u", *"03:00:09", "Enter")
    assert "teatime" not in shows(terminal, "03:00:09", 109, "q quit")
    terminal.press("j", "1", "Escape")
    shows(terminal, "03:00:09", 109, "q quit")
    terminal.quit()


def test_gaps_are_named_and_stepped_over(saved):
    past = begin()
    ticks(past, 101, 102)
    past.reboot(down=3 * DAY)
    ticks(past, 103, 104)
    past.gap(HOUR)
    ticks(past, 105)
    past.restart()
    ticks(past, 106)
    terminal = saved(past, "--at", "2026-03-02 12:00")
    reboot = "Gap of 3d, from 2026-03-01 03:00:02 UTC to 2026-03-04 03:00:02 UTC"
    anew = "At 2026-03-04 04:00:05 UTC, counting stopped and began anew."
    shows(terminal, "03-01 03:00:02", 102, "No sample at 2026-03-02 12:00:00 UTC", reboot)
    for key, *wanted in [("t", "03-04 03:00:03", 103, reboot), ("t", "03:00:04", 104),
                         ("t", "04:00:05", 105, "Gap of 1h", "nothing was counted"),
                         ("t", "04:00:06", 106, anew), ("T", "04:00:05", 105, anew),
                         ("T", "03:00:04", 104, "Gap of 1h"), ("T", "03:00:03", 103),
                         ("T", "03-01 03:00:02", 102, reboot)]:
        terminal.press(key)
        assert bool(re.search("Gap|anew", shows(terminal, *wanted))) == (len(wanted) > 2)
    # In a sparkline the hour is blank, where an idle one would be a low line.
    jump(terminal, "now")
    terminal.wait_for_all(r"a\.service +106 +██$")


@pytest.mark.parametrize("start, clocks", [
    ("2026-10-25 00:59:57", ["02:59:58 CEST", "02:59:59 CEST", "02:00:00 CET", "02:00:01 CET"]),
    ("2026-03-29 00:59:57", ["01:59:58 CET", "01:59:59 CET", "03:00:00 CEST", "03:00:01 CEST"])])
def test_daylight_saving(saved, start, clocks):
    past = begin(start)
    ticks(past, 101, 102, 103, 104)
    terminal = saved(past, "--at", f"{start[:10]} {clocks[0][:8]}", zone="Europe/Berlin")
    walk(terminal, list(zip(clocks, range(101, 105))))
    jump(terminal, f"{start[:10]} {clocks[3]}")
    assert "Gap" not in shows(terminal, clocks[3], 104)


def test_clock_steps_neither_loop_nor_skip(saved):
    past = begin()
    ticks(past, 101, 102, 103)
    past.step(-2)
    ticks(past, 104, 105)
    past.step(HOUR)
    ticks(past, 106)
    past.reboot(down=-2 * HOUR)
    ticks(past, 107, 108)
    terminal = saved(past, "--at", "2026-03-01 03:00:01")
    walk(terminal, [("03:00:01", 101), ("03:00:02", 102), ("03:00:03", 103),
                    ("03:00:02", 104), ("03:00:03", 105), ("04:00:04", 106),
                    ("02:00:05", 107), ("02:00:06", 108)])
    terminal.press(*"ttt")
    shows(terminal, "03:00:02", 104, "The clock was set back by 2s")
    terminal.press(*"tt")
    assert "Gap" not in shows(terminal, "04:00:04", 106, "The clock was set forward by 1h")
    # Earlier samples have later times, and are not the ones that were asked for.
    jump(terminal, "2026-03-01 02:00:05")
    shows(terminal, "02:00:05", 107)
    # Two of these longer steps lie in the same ten seconds of the clock.
    terminal.press(*"+TTT")
    walk(terminal, [("03:00:03", 102), ("03:00:03", "10[45]", "means over 2s"), ("04:00:04", 106),
                    ("02:00:06", "10[78]")])


def test_the_clock_is_set_between_two_steps():
    clock = {"step": 0}

    def history(call):
        shift = 0 if call.get("asRecorded") else clock["step"]
        found = [sample(seq, [{"key": "a.service", "values": {"cs": {"delta": 100 + seq}}}],
                        clockStepUsec=clock["step"]) for seq in range(1, 20)]
        return stream(*[{"sample": s} for s in found if call["sinceUsec"] <= s["timeUsec"] + shift
                        <= call.get("untilUsec", 2**63)] or [{}])

    with scripted(describe(["cs"]), History=history,
                  AlertHistory=stream({"firings": []})) as path, \
            Terminal("--socket", path, "top", "--at", f"@{START_USEC // 10**6 + 9}") as terminal:
        shows(terminal, "", 109)
        for step, key, rate in [(5, "t", 110), (-5, "t", 111), (HOUR, "T", 110), (0, "T", 109)]:
            clock["step"] = usec(step)
            terminal.press(key)
            assert "clock" not in shows(terminal, "", rate)


def test_longer_steps_show_means_and_keep_the_place(saved):
    past = begin()
    steady(past, 100, 2 * MINUTE + 14)
    ticks(past, 700)
    steady(past, 100, 75)
    past.reboot(down=10)
    steady(past, 300, 20)
    terminal = saved(past, "--at", "03:02:15")
    shows(terminal, "03:02:15", 700)
    for key, *wanted in [("+", "03:02:20", 160, "means over 10s, step 10s"),
                         ("+", "03:03:00", 110, "means over 1min, step 1min"),
                         ("-", "03:02:20", 160), ("-", "03:02:15", 700, "step 1s")]:
        terminal.press(key)
        shows(terminal, *wanted)
    terminal.press(*"++")
    walk(terminal, [("03:03:00", 110), ("03:03:30", 100, "means over 30s"),
                    ("03:04:00", 300, "means over 20s")])
    # The burst keeps its height beside the minutes before it.
    terminal.wait_for_all(r"a\.service +110 +▂▂█$")


def test_tabs_stay_at_the_time_and_columns_are_as_they_were(saved):
    past = begin()
    past.set("old", "events = page-faults")
    past.row("old", "all", {"page-faults": 55})
    ticks(past, 101, 102)
    past.remove("old")
    past.set("web", CGROUPS + ", minor-faults")
    ticks(past, 103)
    terminal = saved(past)
    shows(terminal, "03:00:03", 103, "minor-")
    terminal.press("T", "T")
    assert "minor-" not in shows(terminal, "03:00:01", 101)
    terminal.press("Tab")
    terminal.wait_for_all(r"\[old\].*PAST .*03:00:01", r"page-faults +55 /s +55 ")
    for width, height in ((30, 7), (50, 8), (400, 100)):
        terminal.resize(width, height)
        terminal.wait_for_all(r"\[old\].*PAST .*03:00:01", "T/t step")
    terminal.quit()


def test_the_sort_stays_with_its_column_across_reloads(saved):
    past = begin()
    for events in "cs, page-faults", "cs", "page-faults, minor-faults, cs", "cs, page-faults":
        past.set("web", CGROUPS.replace("= cs", f"= {events}"))
        past.row("web", "a.service", {"cs": 9, **({} if events == "cs" else {"page-faults": 1})})
        past.row("web", "b.service", {"cs": 1, **({} if events == "cs" else {"page-faults": 9})})
        past.run(1)
    terminal = saved(past)
    shows(terminal, "03:00:04", 9, "cs/s▼")
    for key, second, title, first in [(">", 4, "cs/s +faults/s▼", "b"),
                                      ("T", 3, "faults/s▼ +faults/s +cs/s", "b"),
                                      ("T", 2, "cs/s▼", "a"), ("T", 1, "cs/s +faults/s▼", "b")]:
        terminal.press(key)
        terminal.wait_for_all(f"03:00:0{second}",
                              rf"{title}.*\n.{first}\.service .*[▁-█]$")


def test_where_only_summaries_remain(daemon, top, tmp_path):
    start = (time.time() - DAY) // HOUR * HOUR
    past = begin(start)
    for rate in (101, 102, 103):
        steady(past, rate, MINUTE)
    past.restart(down=MINUTE)
    past.run(1)
    store = past.store(tmp_path / "store")
    for path in store.glob("ticks-*"):
        path.unlink()
    d = daemon(f"[daemon]\nstore = {store}\n{WEB}")
    d.tick("web")
    terminal = top(d, "web", "--at", f"@{start + 10:.0f}", env={"TZ": "UTC"})
    walk(terminal, [(f":0{n}:00", 100 + n, "Only summaries remain", "means over 1min")
                    for n in (1, 2, 3)])
    d.stop()
    terminal.press("t")
    shows(terminal, ":01:00", 101, "lost the daemon")
    d.start()
    assert "lost" not in shows(terminal, ":02:00", 102)
    terminal.press(*"tt")
    assert "summaries" not in terminal.wait_for_all("Gap of", "Nothing was counted in this set")
    terminal.quit()


def test_a_set_that_has_left_the_config_stays_in_the_past(daemon, top, tmp_path):
    past = begin(time.time() - HOUR)
    ticks(past, 101)
    d = daemon(f"[daemon]\nstore = {past.store(tmp_path / 'store')}\n"
               "[set other]\nevents = page-faults\ninterval = 100ms\nhistory = 1min")
    d.tick("other")
    terminal = top(d, "web", "--at", "now")
    shows(terminal, "", 101)
    terminal.press("l")
    shows(terminal, "", 101, "has left the config")
    terminal.press("Tab", "l")
    terminal.wait_for_all(r"\[other\]", "every 100ms")
    terminal.quit()


def work(w, extra=""):
    return (f"[set work]\npid = {w.pid}\nby = process\nevent.calls = {GETPPID}\n"
            f"interval = 100ms\nhistory = 1min\n{extra}\n")


@pytest.mark.tracepoints
def test_from_live_to_an_alert_and_back(daemon, workload, top, saved, tmp_path):
    w = workload(name="ant")
    d = daemon(work(w, "alert.busy = calls > 0"))
    list(d.samples("work", count=3))
    w.getppid(1)
    history = truth.history(d, "work", ticks=4)
    busy = [s["rows"][0]["values"]["calls"]["delta"] for s in history].index(1)
    terminal = top(d, "work", width=120, env={"TZ": "UTC"})
    terminal.wait("T past")
    terminal.press("/", *"ant", "Enter", "T")
    assert "ALERT" not in terminal.wait_for_all("PAST", r"^ ant \(", "step 100ms", "l live")

    def at(tick, *patterns):
        seconds, micro = divmod(history[tick]["timeUsec"], 10**6)
        clock = time.strftime("%T", time.gmtime(seconds)) + f".{micro // 1000:03}"
        return terminal.wait_for_all(clock, *patterns)

    jump(terminal, "@{}.{:06}".format(*divmod(history[busy - 1]["timeUsec"], 10**6)))
    assert "ALERT" not in at(busy - 1, r"^ ant \(\d+\) +0 ")
    terminal.press("t")
    at(busy, "ALERT busy in work", r"^!ant \(\d+\) +[1-9]")
    terminal.press("t")
    assert "ALERT" not in at(busy + 1, r"^ ant \(\d+\) +0 ")
    terminal.press("l")
    assert "PAST" not in terminal.wait_for_all('match "ant", every 100ms', r"^ ant \(")
    terminal.press("Enter")
    terminal.wait("work > ant")
    terminal.press("T")
    assert "PAST" not in terminal.wait("so it has no past")
    terminal.quit()

    d.ctl("save", tmp_path / "saved")
    terminal = saved(None, "--interval", "100ms")
    assert "ALERT" not in terminal.wait_for_all("PAST", r"^ ant \(")
    jump(terminal, "@{}.{:06}".format(*divmod(history[busy]["timeUsec"], 10**6)))
    assert "missing" not in at(busy, "ALERT busy in work", r"^!ant ")
    terminal.quit()


def test_a_set_without_history_says_so(daemon, top):
    d = daemon("[set bare]\nevents = page-faults\n" + WEB.replace("keep = 30d", "history = 1min"))
    terminal = top(d, "bare")
    terminal.wait("page-faults")
    terminal.press("T")
    assert "PAST" not in terminal.wait('"bare" keeps no history')
    terminal.press("Tab", "T")
    terminal.wait_for_all(r"\[web\].*PAST")
    terminal.press("Tab")
    terminal.wait_for_all(r"\[bare\].*PAST", '"bare" keeps no history')
    terminal.press("Escape")
    assert "PAST" not in terminal.wait("page-faults")
    terminal.quit()
    for arguments, status, message in [(["bare", "--at", "-1s"], 1, '"bare" keeps no history'),
                                       (["--at", "teatime"], 2, '--at: '),
                                       (["wbe", "--at", "-1s"], 1, 'no set "wbe"'),
                                       (["-e", "cs", "--at", "-1s"], 2, "cannot go with")]:
        terminal = top(d, *arguments)
        assert terminal.status() == status
        assert message in terminal.stderr()


def test_keys_work_while_history_does_not_answer():
    answer = threading.Event()
    rows = [{"key": "a.service", "values": {"cs": {"delta": 101, "total": 101}}}]

    def history(_):
        answer.wait(TIMEOUT)
        return stream({"sample": sample(1, rows)})

    with scripted(describe(["cs"]), History=history,
                  AlertHistory=[{"error": "io.counterd.Failed", "parameters": {}}]) as path, \
            Terminal("--socket", path, "top", "--at", f"@{START_USEC // 10**6 + 1}") as terminal:
        terminal.wait_for_all("PAST", "reading history")
        terminal.press("?")
        terminal.wait("jump to a time")
        terminal.press("?")
        answer.set()
        assert "reading" not in shows(terminal, "", 101, "Alerts of this time may be missing")
        terminal.quit()


def test_the_live_screen_loads_no_more_than_memory_holds():
    asked = []

    def history(parameters):
        asked.append(parameters["sinceUsec"])
        return stream({"sample": sample(1, [])})

    oldest = usec(time.time() - HOUR)
    with scripted({**describe(["cs"]), "keepUsec": usec(7 * DAY)}, History=history, Subscribe=[],
                  Alerts=[]) as path, \
            Terminal("--socket", path, "top", "s", "--interval", "1h") as terminal:
        terminal.wait(lambda _: asked)
    assert oldest <= asked[0] <= usec(time.time() - HOUR)
