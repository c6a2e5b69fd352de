"""How counterctl shows parts and histograms, from made-up samples and from the daemon."""

import json
import re
import xml.etree.ElementTree as ElementTree
from collections import Counter

import pytest

from harness.daemon import counterctl
from harness.measures import SEEK, new_tag, set_with
from harness.output import HOSTILE_NAMES, csv_records, running
from harness.scripted import describe, sample, scripted, stream
from harness.terminal import Terminal

SVG = "{http://www.w3.org/2000/svg}"
CALLS = {"name": "calls", "keyed": True}
WAIT = {"name": "wait", "unit": "s", "scale": 1e-9, "keyed": True, "histogram": True}
SIZE = {"name": "size", "histogram": True}
MS_1, MS_10, MS_200 = 1 << 20, 10 << 20, 192 << 20


def counts(deltas, before=0):
    return {str(key): {"delta": delta, "total": before + delta} for key, delta in deltas.items()}


def value(parts=None, buckets=None, delta=None, **fields):
    delta = sum((parts or {}).values()) if delta is None else delta
    split = {"parts": counts(parts or {}), "buckets": counts(buckets or {})}
    return {"delta": delta, "total": delta, **{k: v for k, v in split.items() if v}, **fields}


def row(key, **values):
    return {"key": key, "values": values}


def serving(events, *ticks, by="cgroup"):
    replies = stream(*({"sample": sample(seq, rows)} for seq, rows in enumerate(ticks, 1)))
    return scripted(describe(events, by=by), Read=stream(replies[-1]["parameters"]),
                    History=replies, Subscribe=replies, Alerts=[])


def ctl(path, *arguments):
    return counterctl("--socket", path, *arguments, env={"LC_ALL": "C.UTF-8", "TZ": "UTC"}).stdout


def words(text):
    return [line.split() for line in text.splitlines()]


def web(**marks):
    return row("web", calls=value({"futex": 50, "read": 700, "write": 250}),
               wait=value({"self": 300_000_000, "db": 900_000_000},
                          {MS_200: 1, MS_10: 100}, **marks))


def db():
    return row("db", calls=value({"fsync": 20}), wait=value({"web": 3_000_000}, {MS_1: 3}))


def test_read_has_totals_and_rates():
    calls = {"delta": 5, "total": 1005, "parts": {
        "idle": {"delta": 0, "total": 900}, "read": {"delta": 3, "total": 100},
        "a": {"delta": 1, "total": 3}, "b": {"delta": 1, "total": 2}}}
    wait = {"delta": 1_000_000, "total": 2_000_000_000, "buckets": {
        str(MS_200): {"delta": 0, "total": 2}, str(MS_1): {"delta": 1, "total": 1},
        str(MS_10): {"delta": 0, "total": 97}}}
    with serving([CALLS, WAIT], [row("all", calls=calls, wait=wait)], by="total") as path:
        assert words(ctl(path, "read", "s", "--parts", "2"))[1:] == words("""\
            calls 1,005 5/s
            idle 900 0/s 90%
            read 100 3/s 10%
            and 2 more 5 2/s 0.5%
            wait 2s 1ms/s
            count 100 1/s
            p50 10.5ms 1.05ms
            p99 201ms 1.05ms
            max 201ms 1.05ms""")
        assert "idle" not in ctl(path, "read", "s", "--parts", "0")


def test_read_of_a_stopped_event_keeps_its_totals():
    size = {"reason": "disabled", "total": 8000, "buckets": {"4096": {"total": 2}}}
    with serving([SIZE], [row("all", size=size)], by="total") as path:
        assert words(ctl(path, "read", "s"))[1:4] == [
            ["size", "8,000", "-", "disabled"], ["count", "2", "-"], ["p50", "4,096", "-"]]


def test_watch_shows_each_tick_by_itself():
    idle = row("web", calls=value(), wait=value())
    with serving([CALLS, WAIT], [web()], [idle], [web(incomplete=True)]) as path:
        lines = ctl(path, "watch", "s", "--count", "3", "--parts", "2").splitlines()
    assert [" ".join(line[8:].split()) for line in lines] == [
        "CGROUP calls/s wait/s", "web 1k 1.2s", "calls: read 70%, write 25%, and 1 more",
        "wait: db 75%, self 25%", "wait: count 101, p50 10.5ms, p99 10.5ms, max 201ms",
        "web 0 0", "web 1k ~1.2s incomplete", "calls: read 70%, write 25%, and 1 more",
        "wait: db 75%, self 25%", "wait: count ~101, p50 ~10.5ms, p99 ~10.5ms, max ~201ms"]


def test_parts_that_are_estimates_are_marked_and_their_event_is_not():
    with serving([CALLS, WAIT], [web(partsSampled=True, partsEstimated=True)]) as path:
        for verb in ["read", "s"], ["watch", "s", "-n", "1"], ["history", "s"]:
            out = ctl(path, *verb)
            assert {word for word in out.replace(",", " ").split() if re.match(r"~\d", word)} - {
                "~900ms", "~300ms", "~900ms/s", "~300ms/s"} == {"~75%", "~25%"}, out
            assert {(record["part"], record["partsSampled"], record["partsEstimated"])
                    for record in csv_records(ctl(path, *verb, "--csv"))
                    if record["partsSampled"] or record["partsEstimated"]} == {
                ("self", "true", "true"), ("db", "true", "true")}


def test_watch_fits_parts_to_the_terminal():
    parts = {f"part-number-{i}": 100 - i for i in range(20)}
    with serving([CALLS], [row("web", calls=value(parts))]) as path, \
            Terminal("--socket", path, "watch", "s", "-n", "1", width=72) as terminal:
        screen = terminal.wait("more")
    assert "calls: part-number-0 5.5%, part-number-1 5.5%, and 18 more\n" in screen


@pytest.mark.parametrize("verb", [["read", "s"], ["watch", "s", "-n", "1"], ["history", "s"]],
                         ids=lambda verb: verb[0])
def test_exports(verb):
    wait = value({"-2": 7, "=x": 2, "": 1}, {1 << 63: 1, 10: 2, 0: 4}, incomplete=True)
    with serving([WAIT], [row("web", wait=wait)]) as path:
        records = csv_records(ctl(path, *verb, "--csv"))
        assert json.loads(ctl(path, *verb, "--json"))["rows"][0]["values"]["wait"] == wait
    fields = ["event", "delta", "total", "parent", "part", "bucket", "subDelta", "subTotal"]
    assert list(records[0])[26:33] == [*fields[3:], "partsSampled", "partsEstimated"]
    assert [",".join(record[field] for field in fields) for record in records] == [
        "wait,10,10,,,,,", ",,,wait,-2,,7,7", ",,,wait,\\x3dx,,2,2", ",,,wait,,,1,1",
        ",,,wait,,0,4,4", ",,,wait,,10,2,2", f",,,wait,,{1 << 63},1,1"]
    assert {(r["key"], r["incomplete"], r["metric"], r["value"]) for r in records} == {
        ("web", "true", "", "")}


def test_history_sums_what_the_ticks_leave_out():
    later = row("web", calls=value({"futex": 1000}), wait=value({"self": 10**8}, {MS_1: 102}))
    with serving([CALLS, WAIT], [later], [web()], [later]) as path:
        out = ctl(path, "history", "s", "--parts", "2")
    lines = [line.split() for line in out.splitlines() if line.startswith("    ")]
    assert lines == words("""\
        futex 2,050 683 68%
        read 700 233 23%
        and 1 more 250 83.3 8.3%
        db 900ms 300ms 64%
        self 500ms 167ms 36%
        count 305, p50 1.05ms, p99 10.5ms, max 201ms at 08:00:02""")


def cells(root):
    """The cells of all heat maps: left, top, right, bottom and fill."""
    return [(float(left), float(top), float(right), float(bottom), path.get("fill"))
            for path in root.iter(f"{SVG}path") if path.get("class") == "heat"
            for left, top, right, bottom in re.findall(r"M(\S+?) (\S+?)H(\S+?)V(\S+?)H",
                                                       path.get("d"))]


def labels(root):
    return {text.text: float(text.get("y")) for text in root.iter(f"{SVG}text")}


def plot(tmp_path, events, ticks, *options):
    with serving(events, *ticks) as path:
        ctl(path, "history", "s", "--plot", tmp_path / "s.svg", *options)
    return ElementTree.parse(tmp_path / "s.svg").getroot()


def test_heat_map_puts_one_outlier_in_its_place(tmp_path):
    ticks = [[row("web", wait=value({"self": 10**8}, {MS_1: 100}))] for _ in range(1000)]
    ticks[750] = [row("web", wait=value({"self": 10**8}, {MS_1: 100, 96 << 20: 1}))]
    root = plot(tmp_path, [WAIT], ticks)
    outlier, steady = sorted(cells(root), key=lambda cell: cell[1])
    assert (outlier[0] - steady[0]) / (steady[2] - steady[0]) == pytest.approx(0.75, abs=0.01)
    assert outlier[2] - outlier[0] >= 4 and outlier[4] > steady[4]
    # A label's baseline is 4 below its line. The bounds are 1.05 ms and 100.7 ms.
    at = labels(root)
    assert (steady[1], outlier[1]) == pytest.approx((at["1ms"] - 4, at["100ms"] - 4), abs=2)
    assert at["10ms"] == pytest.approx((at["1ms"] + at["100ms"]) / 2, abs=0.2)
    assert {"up to 1", "occurrences per second", "web: self 100%"} < set(at)


@pytest.mark.parametrize("options, maps", [([], "edc"), (["--rows", "4"], "edcb")])
def test_each_busy_row_has_a_heat_map(tmp_path, options, maps):
    rows = [row(key, size=value(None, {0: 1, 4096: 1, 1 << 63: n}, n))
            for n, key in enumerate("abcde", 1)]
    root = plot(tmp_path, [SIZE], [rows], *options)
    assert [text[-1] for text in labels(root) if "distribution in" in text] == list(maps)
    assert len(cells(root)) == 3 * len(maps)


@pytest.mark.parametrize("raw, shown, in_csv, in_json", HOSTILE_NAMES, ids=range(8))
def test_the_name_of_a_part_stays_text(tmp_path, raw, shown, in_csv, in_json):
    with serving([CALLS], [row("web", calls=value({in_json: 1}))]) as path:
        assert f"  {shown}  " in ctl(path, "read", "s")
        assert f"calls: {shown} 100%" in ctl(path, "watch", "s", "-n", "1")
        assert f"  {shown}  " in ctl(path, "history", "s", "--plot", tmp_path / "s.svg")
        assert csv_records(ctl(path, "read", "s", "--csv"))[1]["part"] == in_csv
        with Terminal("--socket", path, "top", "s") as terminal:
            terminal.wait(f"\n {shown} ")
    assert f"web: {shown} 100%" in labels(ElementTree.parse(tmp_path / "s.svg").getroot())


def test_a_cause_that_has_no_row_is_named_as_its_row_would_be():
    container = 4 * "4f3a1c9e07b2d5e8"
    names = {
        "system.slice/cron.service": "cron.service",
        "user.slice/user-7.slice/user@7.service/app.slice/x.scope": "user@7.service/x.scope",
        r"machine.slice/machine-qemu\x2d1\x2dweb.scope/libvirt/vcpu0": "qemu-1-web/libvirt/vcpu0",
        f"system.slice/docker-{container}.scope": container[:12],
        **{text: text for text in ("jobs/a.slice/b", "./kernel", "/sys/system.slice/a.service")}}
    wait = value({part: 1000 - place for place, part in enumerate(names)})
    with serving([WAIT], [row("web", wait=wait)]) as path:
        lines = words(ctl(path, "read", "s", "--parts", "9"))
        assert [line[1] for line in lines[2:2 + len(names)]] == list(names.values())
        assert "wait: cron.service 14%" in ctl(path, "watch", "s", "-n", "1")
        assert {record["part"] for record in csv_records(ctl(path, "read", "s", "--csv"))[1:]} == {
            *names}


def showing(*patterns):
    """For Terminal.wait(), since a screen can be captured when it is half drawn."""
    return lambda screen: all(re.search(pattern, screen) for pattern in patterns)


def test_top_shows_the_selected_row():
    def bars(screen):
        return [int(n) for n in re.findall(r"≤ +\S+ +(\d+)", screen) if n != "0"]

    with serving([CALLS, WAIT], [web(), db()], [web(), db()]) as path, \
            Terminal("--socket", path, "top", "s") as terminal:
        terminal.wait(showing("calls in web, last 1s", "Enter processes", "q quit",
                              r"read +700/s +70% █+.*\n write +250/s +25% █+.*\n futex"))
        assert re.search(r"\x1b\[7m[^\n]*web", terminal.screen(styles=True))
        terminal.press("Right")
        terminal.wait(showing("wait in web", r"db +900ms/s +75%", "count 101",
                              r"p50 10\.5ms  p99 10\.5ms  max 201ms"))
        terminal.wait(lambda screen: bars(screen) == [100, 1])
        terminal.press("Down")
        terminal.wait(lambda screen: "wait in db" in screen and "max 1.05ms" in screen)
        terminal.press("r")
        terminal.wait(lambda screen: "▲" in screen and "wait in db" in screen)
        terminal.press("End", "c")
        terminal.wait(lambda screen: "wait in web, sum of the last" in screen
                      and re.search(r"db +[\d.,]+s +75%", screen))
        terminal.press("d")
        terminal.wait(lambda screen: "wait in" not in screen and "q quit" in screen)


def test_top_scrolls_to_the_selection():
    rows = [row(f"row{i}", plain=value(delta=100 - i), wait=value(), calls=value({f"part{i}": 1}))
            for i in range(50)]
    with serving(["plain", WAIT, CALLS], rows) as path, \
            Terminal("--socket", path, "top", "s") as terminal:
        terminal.wait("calls in row0")
        terminal.press("End", "Up")
        terminal.wait(lambda screen: "\n row48 " in screen and "\n part48 " in screen)


def test_top_of_a_total_selects_an_event():
    with serving([CALLS, WAIT], [{**web(), "key": "all"}], by="total") as path, \
            Terminal("--socket", path, "top", "s") as terminal:
        terminal.wait("─ calls, last 1s")
        terminal.press("J")
        terminal.wait("─ wait, last 1s")


def test_top_at_every_size():
    wide = row("web", wait=value({f"a/long/path/{i}/x{i}": 10**6 * i for i in range(1, 100)},
                                 {0: 1, 1 << 63: 1, **{1 << i: i for i in range(5, 40)}}))
    with serving([WAIT], [wide]) as path, Terminal("--socket", path, "top", "s") as terminal:
        for width, height in [(200, 60), (30, 12), (80, 24), (50, 14), (60, 30), (80, 13)]:
            terminal.resize(width, height)
            terminal.wait(lambda screen: all(text in screen for text in ("x99", "more", "p50"))
                          and "q quit" in "".join(screen.splitlines()[height - 1:]))
        terminal.resize(30, 7)
        terminal.wait(lambda screen: "p50" not in screen and "web" in screen)
        terminal.press("q")
        assert (terminal.status(), terminal.stderr()) == (0, "")


@pytest.mark.tracepoints
def test_every_verb_on_the_real_daemon(daemon, workload, tmp_path):
    task, tag = workload(name="ant"), new_tag()
    d = daemon(set_with("s", {"e": f"{SEEK}/sum=offset,key=whence,hist/ if fd == {tag}"},
                        f"pid = {task.pid}", "by = process"))
    d.wait_counting("s", "e", str(task.pid))
    with running(d.ctl_start("watch", "s")) as (out, _):
        out.until("ant")
        # A tick could else fall between the call's amount and its bucket.
        with d.frozen():
            task.seeks(1, tag, 4000, whence=8)
        assert "e: 8 100%" in out.until("e: ")
        assert "count 1, p50 4,096, p99 4,096, max 4,096" in out.next()
    task.seeks(120, tag, 100, whence=7)
    list(d.samples("s", count=2))

    assert [line[2:4] for line in words(d.ctl("read", "s").stdout)[1:]] == [
        ["e", "16,000"], ["7", "12,000"], ["8", "4,000"], ["count", "121"], ["p50", "112"],
        ["p99", "112"], ["max", "4,096"]]
    text = d.ctl("history", "s", "--plot", tmp_path / "s.svg").stdout
    assert re.search(r"7 +12,000 .* 75%\n +8 +4,000 .* 25%\n", text)
    assert "count 121, p50 112, p99 112, max 4,096 at " in text
    assert len({cell[1] for cell in cells(ElementTree.parse(tmp_path / "s.svg").getroot())}) == 2
    sums = Counter()
    for record in csv_records(d.ctl("history", "s", "--csv").stdout):
        sums[record["event"], record["part"], record["bucket"]] += int(record["delta"]
                                                                       or record["subDelta"])
    assert sums == {("e", "", ""): 16000, ("", "7", ""): 12000, ("", "8", ""): 4000,
                    ("", "", "112"): 120, ("", "", "4096"): 1}
    with Terminal("--socket", d.socket, "top", "s") as terminal:
        terminal.wait("e in ant")
        terminal.press("c")
        terminal.wait(lambda screen: re.search(r"7 +12,000 +75%.* count 121", screen))
