"""counterctl --file: any user can read a saved history, and a bad one gets a clear error."""

import gzip
import json
import os
import random
import re
import shutil
import sqlite3

import pytest

from harness import NOBODY, SOURCE, counterctl
from harness.past import MINUTE, Past
from harness.saved import eventful_past, from_file, public_folder, records
from harness.terminal import Terminal

START = "2026-03-01 03:00:00"
PAGE = 1024


@pytest.fixture(scope="module")
def saved():
    with public_folder() as folder:
        path = eventful_past(START, 4 * MINUTE).save(folder / "incident.db")
        path.chmod(0o444)
        yield path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copyfile(saved, tmp_path / "copy.db")


def refusal(path, **options):
    result = from_file(path, "list", status=1, **options)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1
    assert str(path) in result.stderr
    return result.stderr


@pytest.mark.root
@pytest.mark.parametrize("arguments", [
    ["list"], ["list", "web"], ["history", "web"], ["history", "host", "--csv"],
    ["alerts", "--since", "1h"], ["diff", "web", "--around", "03:08", "--window", "3min"]])
def test_it_needs_no_privilege_and_leaves_nothing_behind(saved, arguments):
    before = saved.read_bytes()
    theirs, ours = from_file(saved, *arguments, uid=NOBODY), from_file(saved, *arguments)
    assert (theirs.stdout, theirs.stderr) == (ours.stdout, ours.stderr)
    assert ours.stdout
    assert os.listdir(saved.parent) == [saved.name] and saved.read_bytes() == before


def test_top_opens_at_a_time_in_the_file(saved):
    with Terminal("--file", saved, "top", "web", "--at", "03:04:05", env={"TZ": "UTC"}) as top:
        top.wait_for_all("2026-03-01 03:04:05", r"a\.service +169k")
        top.quit()


def test_times_are_read_against_the_end_of_the_file(saved):
    ticks = records(from_file(saved, "history", "web", "--json"))
    assert records(from_file(saved, "history", "web", "--json", "--since", "59s")) == ticks[-12:]
    assert "peak 169k/s at 03:04:05" in from_file(
        saved, "history", "web", "--since", "03:03", "--until", "03:05").stdout


def test_a_time_just_after_the_end_is_not_of_the_day_before(tmp_path):
    past = Past("2026-03-01 03:00:00")
    for name in "web", "old":
        past.set(name, "events = cs", interval=MINUTE)
        past.row(name, "all", {"cs": 60})
    past.run(22 * 60 * MINUTE)
    past.remove("old")
    past.run(131 * MINUTE)
    path = past.save(tmp_path / "crash.db")
    for name, since, end in [("web", "03:12", "03:11"), ("old", "03:05", "01:00"),
                             ("old", "1h", "01:00")]:
        result = from_file(path, "history", name, "--since", since)
        assert not result.stdout and f"is from 2026-03-02 {end}:00" in result.stderr
    assert "after 2026-03-02 03:12:00" in from_file(
        path, "diff", "web", "--around", "03:12", status=1).stderr
    with Terminal("--file", path, "top", "web", "--at", "03:20", env={"TZ": "UTC"}) as top:
        top.wait_for_all("PAST +2026-03-02 03:11:00", "No sample at 2026-03-02 03:20:00")
        top.press("j", *"03:30", "Enter")
        top.wait_for_all("PAST +2026-03-02 03:11:00", "No sample at 2026-03-02 03:30:00")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("arguments", [["list"], ["history", "web"], ["alerts", "--since", "1h"]])
def test_nothing_is_asked_of_the_machine_that_reads_it(saved, tmp_path, arguments):
    trace = tmp_path / "trace"
    from_file(saved, *arguments, env={"ASAN_OPTIONS": "detect_leaks=0"},
              wrapper=["strace", "-f", "-o", trace, "-e", "trace=%file,connect,perf_event_open"])
    calls = trace.read_text().split(f'"{saved}"', 2)[2]
    assert str(saved) in calls
    assert not re.findall(
        r'connect\(|perf_event_open\(|"/(?:sys|run|var|etc/passwd|proc/(?!self)).*', calls)


def test_times_are_as_the_clock_showed_them(tmp_path):
    past = Past(START)
    past.set("web", "events = cs")
    past.row("web", "all", {"cs": 1})
    past.run(299)
    since = round(past.burst("web", "all", {"cs": 500}) * 1e6)
    past.alert("web", 1, 1, {"name": "storm", "rule": "cs > 100", "key": "all", "state": "fired",
                             "sinceUsec": since, "value": 500, "lastValue": 500, "checkpoint": 1})
    past.run(300)
    past.step(-10 * MINUTE)
    past.run(240)
    path = past.save(tmp_path / "stepped.db")
    for bounds in [], ["--since", "10min"], ["--since", "03:01"]:
        assert "\n03:05:00 " in from_file(path, "alerts", *bounds).stdout
        text = from_file(path, "history", "web", *bounds).stdout
        assert "500/s at 03:05:00" in text and "lost" not in text
    assert "gap of 8min 59s after 03:02:00: the clock showed times outside" in from_file(
        path, "history", "web", "--since", "03:01", "--until", "03:02").stdout


def test_the_dated_peaks_of_rows_fit_a_narrow_terminal(tmp_path):
    name = "a-service-with-quite-a-long-name.service"
    past = Past(START)
    past.set("web", "cgroup = *\nby = cgroup\nevents = cs", interval=10 * MINUTE)
    past.row("web", name, {"cs": 60000})
    past.run(1500 * MINUTE)
    past.end_row("web", name)
    past.run(20 * MINUTE)
    text = from_file(past.save(tmp_path / "day.db"), "history", "web", "--sort", "peak",
                     env={"TZ": "UTC", "LC_ALL": "C.UTF-8"}).stdout
    [line] = [line for line in text.splitlines() if "(gone)" in line]
    assert len(line) <= 80 and " 03-01 03:10:00 " in line
    assert f"{name}: lived until" in text


def test_a_slip_of_the_arguments_writes_nothing(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copyfile(saved, tmp_path / "incident")
    assert "overwrite" in from_file(path, "history", "web", "--plot", path, status=2).stderr
    for arguments in ["web"], ["web", "part.db"]:
        assert "save FILE web" in from_file(path, "save", *arguments, status=2).stderr
    assert os.listdir() == [path.name] and path.read_bytes() == saved.read_bytes()
    from_file(path, "save", "./web")
    assert from_file("web", "list").stdout


def test_a_file_that_is_missing_or_no_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.db")
    assert "no history" in refusal(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "needs a regular file" in refusal(tmp_path / "pipe")
    assert os.listdir(tmp_path) == ["pipe"]


@pytest.mark.root
def test_a_file_that_the_user_may_not_read(saved):
    with public_folder() as folder:
        shutil.copyfile(saved, folder / "private.db").chmod(0o600)
        message = refusal(folder / "private.db", uid=NOBODY)
    assert "Permission denied" in message and "chmod" in message


@pytest.mark.parametrize("contents", [b"", b"x", b"[set web]\nevents = cs\n" * 500, bytes(8192)],
                         ids=["empty", "byte", "text", "zeros"])
def test_a_foreign_file(tmp_path, contents):
    (tmp_path / "other").write_bytes(contents)
    assert "is not a file of counterd's history" in refusal(tmp_path / "other")
    assert (tmp_path / "other").read_bytes() == contents


def test_the_database_of_another_program(tmp_path):
    other = sqlite3.connect(tmp_path / "other.db")
    other.executescript("CREATE TABLE records(a)")
    other.close()
    assert "is not a file of counterd's history" in refusal(tmp_path / "other.db")


def test_a_newer_file(copy):
    sqlite3.connect(copy).executescript("PRAGMA user_version = 1000").connection.close()
    before = copy.read_bytes()
    assert "from a newer version" in refusal(copy)
    assert copy.read_bytes() == before


def test_a_file_that_is_cut_short(copy):
    size = copy.stat().st_size
    lengths = {size - 1, size - PAGE, *range(100, size, size // 12), PAGE}
    for length in sorted(lengths, reverse=True):
        os.truncate(copy, length)
        assert "damaged or cut short" in refusal(copy), length


def test_damage_is_told_or_changes_nothing(saved, copy):
    def read():
        return from_file(copy, "history", "web", "--json", status=None)

    whole, original, dice, told = read(), saved.read_bytes(), random.Random(1), 0
    harms = [(page + dice.randrange(limit), 1)
             for page in range(0, len(original), PAGE) for limit in (16, PAGE)]
    harms += [(page, PAGE) for page in range(0, len(original), PAGE)]
    for offset, length in harms:
        damaged = bytearray(original)
        damaged[offset:offset + length] = (
            bytes(length) if length > 1 else [original[offset] ^ 1 << dice.randrange(8)])
        copy.write_bytes(damaged)
        result = read()
        if result.returncode == 0:
            assert (result.stdout, result.stderr) == (whole.stdout, ""), (offset, length)
        else:
            told += 1
            assert result.returncode == 1 and result.stdout == "", (offset, length)
            assert re.fullmatch(f"counterctl: {copy} is (damaged|not a file of|from a newer).*\n",
                                result.stderr), (offset, length)
    assert told > len(harms) / 2


def test_a_copy_of_the_folder_is_read_as_far_as_it_can_be(saved, tmp_path):
    folder = eventful_past(START, 4 * MINUTE).store(tmp_path / "store")
    whole = from_file(saved, "history", "web", "--json").stdout
    assert from_file(folder, "history", "web", "--json").stdout == whole

    harmed = next(folder.glob("minutes-*.db"))
    harmed.write_bytes(harmed.read_bytes()[:PAGE + 7])
    result = from_file(folder, "history", "web", "--json")
    assert result.stdout == whole and f"{harmed} is damaged" in result.stderr


def test_a_part_of_a_store_is_not_taken_for_all_of_it(tmp_path):
    folder = eventful_past(START, 4 * MINUTE).store(tmp_path / "store")
    paths = sorted(folder.glob("*.db"))
    assert len(paths) >= 3
    for path in paths:
        assert "only a part of a store; name its folder" in refusal(path)


def test_a_folder_that_cannot_be_read_says_why(tmp_path):
    folder = eventful_past(START, 30).store(tmp_path / "store")
    for path in folder.glob("*.db"):
        sqlite3.connect(path).executescript("PRAGMA user_version = 1000").connection.close()
    assert re.search("no file of history .* from a newer version",
                     from_file(folder, "list", status=1).stderr)


def test_an_unknown_set_gets_the_names_in_the_file(saved):
    assert 'did you mean "web"' in from_file(saved, "history", "wbe", status=1).stderr


@pytest.mark.parametrize("arguments, message", [
    (["read", "web"], "read does not work with --file"),
    (["reload"], "reload does not work with --file"),
    (["alerts", "--follow"], "needs a running daemon"),
    (["list", "--socket", "/nonexistent"], "choose one of --file and --socket")])
def test_what_needs_a_daemon_is_refused(saved, arguments, message):
    assert message in counterctl("--file", saved, *arguments, status=2).stderr


def known_part(new, old):
    """Without the members that were added since."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(new[key], old[key]) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_part, new, old))
    return new


@pytest.mark.parametrize("name", ["saved-1"])
def test_the_file_of_a_released_version_shows_what_its_daemon_did(name):
    path = SOURCE / f"tests/state/{name}.db"
    for shown in json.loads(gzip.decompress(path.with_suffix(".json.gz").read_bytes())):
        result = from_file(path, *shown["arguments"], "--json")
        assert known_part(records(result), shown["records"]) == shown["records"] != []
