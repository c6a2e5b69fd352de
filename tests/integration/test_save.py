"""counterctl save, and the method Export: the file shows what the daemon shows."""

import os
import random
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import threading
import time

import pytest

from harness import GETPPID, NOBODY, TIMEOUT, Daemon, counterctl, wait_for
from harness.daemon import counterctl_argv, environment
from harness.file_systems import ext4, frozen
from harness.interface import checked
from harness.opened import MEMBER, OTHER_MEMBER, ROOT, Opened, connect
from harness.past import HOUR, MINUTE, Past
from harness.recording import NEVER, QUICK, wait_committed, wait_state, with_store
from harness.saved import UTC, at, eventful_past, from_file, public_folder, records
from harness.scripted import describe, scripted, stream
from harness.streams import exact_set, getppids, own_set, refused, wait_ticks

STRETCH = 25 * MINUTE
START = (int(time.time()) // HOUR - 5) * HOUR - 7 * MINUTE
DESCRIPTION = describe(["cs"])
VIEWS = [[], ["--step", "1min", "--summaries"], ["--step", "1h", "--summaries"]]


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    """A daemon that counts nothing, with eventful_past() in its store."""
    folder = eventful_past(START, STRETCH).store(tmp_path_factory.mktemp("stocked") / "store")
    with Daemon(with_store(folder, "")) as d:
        yield d


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/saved.db"


def as_recorded(result):
    """A file does not know how the clock was stepped after its end."""
    return [{key: value for key, value in record.items() if key != "clockStepUsec"}
            for record in records(result)]


def ticks(path, name):
    return records(from_file(path, "history", name, "--json"))


def test_the_whole_history(stocked, path):
    said = {record["set"]: record for record in records(stocked.ctl("save", path, "--json"))}
    assert os.listdir(path.parent) == [path.name] and set(said) == {"host", "web"}
    assert records(from_file(path, "list", "--json")) == stocked.call("List")["pastSets"]
    for name, record in said.items():
        for view in VIEWS:
            arguments = "history", name, "--json", *view
            assert from_file(path, *arguments).stdout == stocked.ctl(*arguments).stdout
        saved = ticks(path, name)
        assert (record["sinceUsec"], record["untilUsec"], record["ticks"]) == (
            START * 10**6, saved[-1]["timeUsec"], len(saved))
    assert from_file(path, "history", "web").stdout == stocked.ctl("history", "web", env=UTC).stdout


@pytest.mark.parametrize("seed", range(4))
def test_a_range_has_its_ticks_and_no_others(stocked, path, seed):
    dice = random.Random(seed)
    since, until = sorted(START + dice.randrange(5 * STRETCH) for _ in range(2))
    bounds = "--since", at(since), "--until", at(until + 10 * MINUTE)
    stocked.ctl("save", path, "web", *bounds)
    assert [entry["name"] for entry in records(from_file(path, "list", "--json"))] == ["web"]
    for view in VIEWS:
        expected = as_recorded(stocked.ctl("history", "web", "--json", *view, *bounds))
        assert as_recorded(from_file(path, "history", "web", "--json", *view)) == expected != []


def test_it_says_what_it_wrote_and_the_file_why_it_has_no_more(stocked, path):
    def date(seconds):
        return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))

    result = stocked.ctl("save", path, "--since", at(START + 61), "--until", at(START + 180),
                         env=UTC)
    assert [line.split() for line in result.stdout.splitlines()[:3]] == [
        "SET FROM TO TICKS ALERTS".split(),
        f"host {date(START + 60)} {date(START + 180)} 4 0".split(),
        f"web {date(START + 60)} {date(START + 180)} 24 0".split()]
    assert result.stdout.endswith(f" to {path}\n") and result.stderr == ""
    assert "nothing older was saved" in from_file(
        path, "history", "web", "--until", at(START + 30)).stderr


def test_a_file_can_be_cut_further(stocked, path, tmp_path):
    bounds = "--since", at(START + 100), "--until", at(START + 4000)
    stocked.ctl("save", path)
    from_file(path, "save", tmp_path / "part.db", "host", *bounds)
    assert ticks(tmp_path / "part.db", "host") == as_recorded(
        from_file(path, "history", "host", "--json", *bounds))


def test_summaries_are_saved_where_the_ticks_have_gone(daemon, tmp_path, path):
    past = Past(START)
    past.set("web", "cgroup = *\nby = cgroup\nevents = cs")
    for row in range(40):
        past.row("web", f"{row}.service", {"cs": 10**12}, jitter=0.9)
    past.run(30 * MINUTE)
    past.burst("web", "7.service", {"cs": 10**15})
    past.run(80 * MINUTE)
    d = daemon(with_store(past.store(tmp_path / "store", max_bytes=1 << 20), "", "1M"))
    bounds = "--since", at(START + 10 * MINUTE + 30), "--until", at(START + 40 * MINUTE + 30)
    assert "only summaries" in d.ctl("save", path, *bounds).stdout
    expected = records(d.ctl("history", "web", "--json", *bounds))
    assert ticks(path, "web") == expected and all(sample["summary"] for sample in expected)


@pytest.mark.tracepoints
@pytest.mark.parametrize("keys, env", [
    ("history = 1h", {}), ("keep = 1d", NEVER), ("keep = 1d\nhistory = 200ms", QUICK)],
    ids=["memory", "not-yet-stored", "both"])
def test_a_running_set_is_saved_without_a_seam(daemon, workload, tmp_path, path, keys, env):
    task = workload()
    d = daemon(with_store(tmp_path / "store", exact_set(task, extra=keys)), env=env)
    task.getppid(1000)
    wait_ticks(d, "exact", 40)
    d.reload(with_store(tmp_path / "store", exact_set(task, extra=keys + "\nmetric.one = 1")))
    task.getppid(234)
    last = wait_committed(d) if env is QUICK else d.tick("exact")["seq"]
    assert d.ctl("save", path).stderr == ""

    saved = ticks(path, "exact")
    assert [tick["seq"] for tick in saved] == list(range(1, len(saved) + 1)) and len(saved) >= last
    assert sum(getppids(tick)["delta"] for tick in saved) == 1234
    assert saved == records(d.ctl("history", "exact", "--json"))[:len(saved)]


@pytest.mark.tracepoints
@pytest.mark.parametrize("keys", ["history = 1h", "keep = 1d", ""])
def test_alerts_are_saved(daemon, workload, tmp_path, path, keys):
    def firings(result):
        return [firing for firing in records(result) if firing["name"] == "busy"]

    task = workload()
    rules = f"event.calls = {GETPPID}\nalert.busy = calls > 0\nalert.always = seconds > 0\n"
    d = daemon(with_store(tmp_path / "store", exact_set(task, extra=rules + keys)), env=QUICK)
    for _ in range(3):
        task.getppid(1)
        wait_ticks(d, "exact", 3)
    assert records(d.ctl("save", path, "--json"))[0]["alerts"] == 4

    arguments = "alerts", "--since", "@1", "--json"
    saved = from_file(path, *arguments)
    assert firings(saved) == firings(d.ctl(*arguments)) and len(firings(saved)) == 3
    assert sorted(firing["state"] for firing in records(saved)) == ["firing", *3 * ["resolved"]]


@pytest.mark.root
def test_while_the_disk_hangs_what_memory_has_can_be_saved(daemon, tmp_path, path):
    with ext4(tmp_path / "disk") as disk:
        d = daemon(with_store(disk / "store", own_set(extra="keep = 1d\nhistory = 1h")), env=QUICK)
        wait_committed(d, "own")
        with frozen(disk):
            first = d.tick("own")
            wait_state(d, "hanging")
            assert "--since" in d.ctl("save", path, status=1).stderr
            assert os.listdir(path.parent) == []
            d.ctl("save", path, "--since", at(first["timeUsec"] / 1e6 - 0.000001))
        d.close()
    assert ticks(path, "own")[0] == first


def test_a_store_that_cannot_be_opened_is_not_left_out_in_silence(daemon, tmp_path, path):
    (tmp_path / "store").touch()
    d = daemon(with_store(tmp_path / "store", own_set(extra="keep = 1d\nhistory = 1h")), env=QUICK)
    wait_state(d, "failed")
    d.tick("own")
    first = d.tick("own")
    message = d.ctl("save", path, status=1).stderr
    assert str(tmp_path / "store") in message and "--since" in message
    assert os.listdir(path.parent) == []
    d.ctl("save", path, "--since", at(first["timeUsec"] / 1e6 - 0.000001))
    assert ticks(path, "own")[0] == first


def test_export_keeps_to_the_interface(daemon):
    d = checked(daemon(own_set(extra="history = 1h\nalert.always = seconds > 0")))
    wait_ticks(d, "own", 3)
    replies = list(d.stream("Export", set="own"))
    assert {key for reply in replies for key in reply} == {"run", "block", "alert"}
    assert replies[-1] == {} and list(d.stream("Export", set="own", untilUsec=1)) == [{}]
    with refused("NoSuchSet"):
        list(d.stream("Export", set="other"))


@pytest.mark.root
def test_an_opened_set_is_exported_only_to_those_who_may_see_it(daemon, path):
    d = daemon("[set base]\nevents = page-faults\ninterval = 10ms\nhistory = 1h\n")
    with Opened(d, like="base", uid=MEMBER) as opened:
        for uid in ROOT, MEMBER:
            with connect(d, uid) as client:
                assert list(client.stream("Export", set=opened.name))[-1] == {}
        with connect(d, OTHER_MEMBER) as client, refused("NoSuchSet"):
            list(client.stream("Export", set=opened.name))
        assert [record["set"] for record in records(d.ctl("save", path, "--json"))] == ["base"]


@pytest.mark.root
def test_a_member_of_the_group_can_save_and_the_file_is_private(stocked):
    with public_folder() as folder:
        stocked.ctl("save", folder / "mine.db", wrapper=stocked.member(), umask=0)
        status = (folder / "mine.db").stat()
        assert (status.st_uid, stat.S_IMODE(status.st_mode)) == (NOBODY, 0o600)
        assert from_file(folder / "mine.db", "history", "web", "--json", uid=NOBODY).stdout == (
            stocked.ctl("history", "web", "--json").stdout)


def test_a_saved_file_is_replaced_even_if_damaged(stocked, path, tmp_path):
    stocked.ctl("save", path, "web")
    os.truncate(path, 2000)
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    stocked.ctl("save", tmp_path / "link", "host", umask=0o022)
    assert [entry["name"] for entry in records(from_file(path, "list", "--json"))] == ["host"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o640 and (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("kind", ["text", "database", "newer", "of a store"])
def test_no_other_file_is_overwritten(stocked, path, tmp_path, kind):
    if kind == "text":
        path.write_text("notes\n")
    elif kind == "of a store":
        folder = eventful_past(START, 30).store(tmp_path / "s")
        shutil.copyfile(next(folder.glob("ticks-*.db")), path)
    else:
        if kind == "newer":
            stocked.ctl("save", path, "host")
        sqlite3.connect(path).executescript("PRAGMA user_version = 1000").connection.close()
    before = path.read_bytes()
    assert f"{path} exists, and is not a saved" in stocked.ctl("save", path, status=1).stderr
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("arguments, status, message", [
    (["."], 1, "is a folder"),
    (["missing/saved.db"], 1, "cannot write missing/saved.db: No such file"),
    (["-"], 2, "needs the name of a file"),
    (["saved.db", "web", "hots"], 1, 'did you mean "host"'),
    (["saved.db", "--since", "teatime"], 2, "--since"),
    (["saved.db", "--until", "@1000"], 1, "nothing to save")])
def test_a_mistake_writes_nothing(stocked, tmp_path, arguments, status, message):
    assert message in stocked.ctl("save", *arguments, status=status, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == []


def test_a_failed_write_leaves_the_old_file(stocked, path):
    stocked.ctl("save", path, "host")
    before = path.read_bytes()
    result = stocked.ctl("save", path, status=1, preexec_fn=lambda: resource.setrlimit(
        resource.RLIMIT_FSIZE, (4096, 4096)))
    assert result.stderr.startswith(f"counterctl: cannot write {path}: ")
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("replies, message", [
    ([], "closed the connection"),
    (stream({"run": 1, "block": "AAAA"}, {}), "is damaged"),
    (stream({"run": 1, "block": "not base64!"}, {}), "is damaged"),
    ([{"error": "org.varlink.service.MethodNotFound", "parameters": {}}], "older than")])
def test_a_daemon_that_fails_midway_leaves_no_file(tmp_path, replies, message):
    with scripted(DESCRIPTION, Export=replies) as socket:
        assert message in counterctl("--socket", socket, "save", tmp_path / "f", status=1).stderr
    assert os.listdir(tmp_path) == []


def test_an_interrupted_save_leaves_no_file(tmp_path):
    ended = threading.Event()
    with scripted(DESCRIPTION, Export=lambda _: ended.wait(TIMEOUT) and []) as socket:
        with subprocess.Popen(counterctl_argv("--socket", socket, "save", tmp_path / "f"),
                              env=environment()) as process:
            wait_for(lambda: os.listdir(tmp_path), "the temporary file")
            process.send_signal(signal.SIGINT)
            status = process.wait(TIMEOUT)
        ended.set()
    assert status == -signal.SIGINT and os.listdir(tmp_path) == []
