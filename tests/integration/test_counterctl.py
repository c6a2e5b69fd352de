"""The command line, and the verbs that ask the daemon one thing."""

import os
import re
import signal
import subprocess
import sys

import pytest

from harness.daemon import counterctl, counterctl_argv, environment
from harness.machine import NOBODY
from harness.output import HOSTILE_NAMES, csv_records, json_lines, running
from harness.paths import SOURCE
from harness.scripted import describe, sample, scripted
from harness.wait import TIMEOUT, wait_for
from harness.workload import GETPPID

VERBS = ("list status read watch history top alerts enable disable reload pause "
         "check events explain doctor stat").split()
UTF8 = {"LC_ALL": "C.UTF-8"}
SYSTEM = "[set system]\nevents = page-faults, task-clock\ninterval = 20ms\n"


def counting(pids, extra=""):
    return (f"[set work]\npid = {pids}\nevent.calls = {GETPPID}\ninterval = 20ms\n"
            f"history = 1h\n{extra}\n")


def complete(*words):
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _counterctl; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    return subprocess.run(["bash", "-c", script, SOURCE / "cli/counterctl.bash",
                           counterctl("--version").args[0], *map(str, words)],
                          check=True, capture_output=True, text=True,
                          timeout=TIMEOUT).stdout.split()


@pytest.mark.parametrize("verb", VERBS)
def test_help_manual_and_completion_agree(verb):
    text = counterctl(verb, "--help").stdout
    manual = (SOURCE / "docs/counterctl.md").read_text()
    assert text.startswith(f"usage: counterctl {verb}")
    assert f"\n  {verb} " in counterctl("--help").stdout
    assert f"\n### {verb}" in manual or f", {verb}\n" in manual
    assert max(map(len, text.splitlines())) <= 80
    assert verb in complete("")
    if verb != "stat":
        options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))
        assert options == set(complete(verb, "--"))
        assert [option for option in options if option not in manual] == []


@pytest.mark.parametrize("arguments, message", [
    ([], "a verb is missing"),
    (["wacth"], 'did you mean "watch"?'),
    (["watch", "s", "--cuont", "1"], 'did you mean "--count"?'),
    (["watch", "s", "--count"], "--count needs a value"),
    (["watch", "s", "--count", "0"], "--count takes a whole number from 1"),
    (["watch", "s", "--interval", "5 parsecs"], 'unknown time unit "parsecs"'),
    (["watch"], "usage: counterctl watch SET"),
    (["history"], "name one of the sets that counterctl list shows"),
    (["restart"], "use systemctl"),
    (["history", "s", "--unit", "a"], "history has no --unit; choose rows with --row"),
    (["diff", "s", "-p", "1"], "diff has no -p; choose rows with --row"),
    (["top", "--since=1h"], "top has no --since; use --at"),
    (["watch", "--json", "-Aa"], "watch has no -A; use --by cpu"),
    (["stat", "--interval", "1s"], "use -I"),
    (["list", "--row"], "unknown option --row (see"),
    (["status", "extra"], 'unexpected argument "extra"'),
    (["list", "--json=1"], "--json takes no value"),
    (["--json", "list", "--csv"], "choose one of"),
    (["history", "s", "--since", "1s", "--until", "2s"], "--since must be longer ago"),
    (["pause", "--"], "an argument is missing"),
    (["\x1b[2J"], r"\x1b[2J"),
])
def test_wrong_usage(tmp_path, arguments, message):
    result = counterctl("--socket", tmp_path / "none", *arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("flag, verbs", [
    *((flag, "stat watch top") for flag in (
        "--event -e --filter --use --metrics -M --unit --container --pod --cgroup -G --process "
        "--pid -p --tid -t --cpu -C --by").split()),
    *((flag, "history diff") for flag in ("--event", "-e", "--row"))])
def test_verbs_share_their_flags(flag, verbs):
    for verb in verbs.split():
        assert f"{flag} needs a value" in counterctl(verb, flag, status=2).stderr


@pytest.mark.parametrize("zone, known", [
    ("Europe/Berln", False), (":Berlin", False), ("Etc/GMT+99", False), ("Europe/Berlin", True),
    (":Etc/GMT+1", True), ("CET-1CEST,M3.5.0,M10.5.0/3", True), ("<+03>-3", True), ("UTC", True),
    (":/etc/localtime", True), ("", True)])
def test_an_unknown_time_zone_is_named(tmp_path, zone, known):
    result = counterctl("--socket", tmp_path / "none", "history", "s", env={"TZ": zone}, status=1)
    assert (f"TZ={zone} is not a known time zone" in result.stderr) != known


def test_write_error_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "No space left" in counterctl("--version", stdout=full, status=1).stderr


@pytest.mark.parametrize("arguments", [["list"], ["watch", "s"], ["alerts", "--follow"],
                                       ["pause", "echo", "ran"]])
def test_missing_socket_says_what_to_do(arguments):
    result = counterctl(*arguments, env={"COUNTERD_SOCKET": "/nonexistent/socket"}, status=1)
    assert "not running at /nonexistent/socket" in result.stderr
    assert "systemctl start counterd" in result.stderr
    assert result.stdout == ""


def test_peer_that_is_not_counterd():
    with scripted(describe([]), Status=["hello"]) as path:
        result = counterctl("--socket", path, "status", status=1)
    assert "does not answer as counterd does" in result.stderr


@pytest.mark.root
def test_access(daemon):
    d = daemon(SYSTEM)
    assert "join the group counterd" in d.ctl("list", uid=NOBODY, status=1).stderr
    d.socket.chmod(0o666)
    assert "system" in d.ctl("list", uid=NOBODY).stdout
    for arguments in (["enable", "system"], ["disable", "system"], ["reload"],
                      ["pause", "--", "echo", "ran"]):
        result = d.ctl(*arguments, uid=NOBODY, status=1)
        assert "only root and the daemon's own user" in result.stderr
        assert result.stdout == ""


@pytest.mark.root
def test_unknown_set_suggests_the_nearest(daemon):
    d = daemon(SYSTEM)
    for verb in ("list", "read", "watch", "history", "enable", "disable"):
        assert 'did you mean "system"?' in d.ctl(verb, "sytem", status=1).stderr
    for verb in ("read", "enable"):
        assert "there are: system" in d.ctl(verb, os.fsdecode(b"\xff"), status=1).stderr
    assert complete("--socket", d.socket, "watch", "sy") == ["system"]
    assert complete("--socket", d.socket, "top", "--pod", "cart", "--by", "th") == ["thread"]
    assert complete("--socket", d.socket, "top", "--pod", "cart", "sy") == ["system"]
    assert complete("--socket", "=", d.socket, "history", "--since", "2m", "") == ["system"]


@pytest.mark.root
def test_list_and_status(daemon):
    d = daemon(SYSTEM + "[set dead]\npid = 4194303\nevents = page-faults\n")
    sets = d.sets()
    assert json_lines(d.ctl("list", "--json").stdout) == list(sets.values())
    assert [(r["name"], r["state"]) for r in csv_records(d.ctl("list", "--csv").stdout)] == [
        ("system", "counting"), ("dead", "failed")]
    text = d.ctl("list").stdout
    assert re.search(r"^system +counting +total +perf +20ms +- +\d+ +2$", text, re.M)
    assert f"dead: {sets['dead']['reason']}" in text
    assert re.search(r"^task-clock +counting +s$", d.ctl("list", "system").stdout, re.M)
    assert json_lines(d.ctl("list", "system", "--json").stdout) == [sets["system"]]
    assert csv_records(d.ctl("list", "system", "--csv").stdout)[1] == {
        "name": "task-clock", "state": "counting", "reason": "", "unit": "s", "scale": "1e-09",
        "keyed": "", "histogram": ""}
    for verb in (["read"], ["watch", "--count", "1"]):
        assert d.ctl(*verb, "dead", status=1).stderr == (
            f"counterctl: the set \"dead\" has failed: {sets['dead']['reason']}\n")

    status = d.call("Status")
    assert json_lines(d.ctl("--json", "status").stdout)[0].keys() == status.keys()
    [record] = csv_records(d.ctl("status", "--csv").stdout)
    assert {key for key in record if not key.startswith("store")} == status.keys() - {"store"}
    assert (record["fdLimit"], record["storeState"]) == (str(status["fdLimit"]), "off")
    assert f"of {status['fdLimit']:,}\n" in d.ctl("status").stdout


@pytest.mark.tracepoints
def test_read_enable_and_disable(daemon, workload):
    w = workload()
    d = daemon(counting(w.pid))
    w.getppid(12000)
    d.ctl("disable", "work")
    w.getppid(5)
    d.ctl("enable", "work")
    w.getppid(345)
    d.wait_total("work", "calls", 12345)
    assert re.search(r"^calls +12,345 ", d.ctl("read", "work").stdout, re.M)
    [read] = json_lines(d.ctl("read", "work", "--json").stdout)
    assert read["partial"] and read["rows"][0]["values"]["calls"]["total"] == 12345
    [record] = csv_records(d.ctl("read", "work", "--csv").stdout)
    assert (record["total"], record["partial"]) == ("12345", "true")


def test_large_integers_stay_exact(tmp_path):
    reading = sample(1, [{"key": "a", "values": {"e": {"delta": 2**53 + 1, "total": 2**63 - 1}}}])
    with scripted(describe(["e"]), Read=[{"parameters": {"sample": reading}}]) as path:
        def read(*options, **more):
            return counterctl("--socket", path, "read", "s", *options, **more).stdout

        assert json_lines(read("--json")) == [reading]
        assert "9,223,372,036,854,775,807" in read()
        with (tmp_path / "csv").open("w") as file:
            read("--csv", stdout=file)
    assert (tmp_path / "csv").read_bytes().endswith(
        b",%d,%d,,,,,,,,,,,,,,,,,\r\n" % (2**53 + 1, 2**63 - 1))


def test_csv_cannot_overwrite_a_line_or_start_a_formula(tmp_path):
    keys = {"a\rb": rb"a\x0db", "a\r\nb": b'"a\r\nb"', "\r\n=1": b'"\\x0d\n=1"', "a\r": rb"a\x0d",
            **{f"{c}1": rb"\x%02x1" % ord(c) for c in "=+-@\t\r"}}
    reading = sample(1, [{"key": key, "values": {"e": {"delta": 1}}} for key in keys])
    with scripted(describe(["e"]), Read=[{"parameters": {"sample": reading}}]) as path, \
            (tmp_path / "csv").open("w") as file:
        counterctl("--socket", path, "read", "s", "--csv", stdout=file)
    written = re.findall(rb",0,(.*?),,,,e,", (tmp_path / "csv").read_bytes(), re.S)
    assert written == list(keys.values())


def test_the_root_cgroup_is_a_slash_for_people_only():
    replies = [{"parameters": {"sample": sample(1, [{"key": ".", "values": {"e": {"delta": 1}}}])}}]
    with scripted(describe(["e"]), Read=replies, Subscribe=replies, History=replies) as path:
        for verb in (["read"], ["watch", "--count", "1"], ["history"]):
            arguments = ["--socket", path, *verb, "s"]
            assert "/" in counterctl(*arguments).stdout.split()
            assert csv_records(counterctl(*arguments, "--csv").stdout)[0]["key"] == "."


@pytest.mark.tracepoints
def test_hostile_names_stay_text(daemon, workload):
    workloads = [workload(name=names[0]) for names in HOSTILE_NAMES]
    d = daemon(counting(",".join(str(w.pid) for w in workloads), "by = process"))
    for w in workloads:
        w.getppid(10)
    d.tick("work")
    _, shown, in_csv, in_json = map(set, zip(*HOSTILE_NAMES))
    for verb in (["read"], ["watch", "--count", "1"], ["history", "--rows", "9"]):
        text = d.ctl(*verb, "work", "--json").stdout
        assert text.isascii()
        assert {row["name"] for row in json_lines(text)[-1]["rows"]} == in_json
        assert {r["name"] for r in csv_records(d.ctl(*verb, "work", "--csv").stdout)} == in_csv
        text = d.ctl(*verb, "work", env=UTF8).stdout
        assert all(line.isprintable() for line in text.split("\n"))
        assert [name for name in shown if name not in text] == []
        assert d.ctl(*verb, "work", env={"LC_ALL": "C"}).stdout.isascii()
    table = d.ctl("watch", "work", "--count", "1", env=UTF8).stdout.replace("日本語", "......")
    assert len({len(line) for line in table.splitlines()}) == 1


@pytest.mark.root
def test_reload(daemon):
    d = daemon(SYSTEM + "[set old]\nevents = page-faults\n")
    assert d.ctl("reload").stdout == "no set has changed\n"
    d.write_config("[set system]\nevents = page-fault\n")
    assert re.search(r'counterd.conf:2: .*"page-faults"', d.ctl("reload", status=1).stderr)
    d.write_config(SYSTEM + "by = cpu\n[set new]\npid = 4194303\nevents = page-faults\n")
    result = d.ctl("reload")
    assert result.stdout.split() == "SET CHANGE new added system changed old removed".split()
    assert 'the set "new" has failed' in result.stderr
    d.write_config(SYSTEM + "by = cpu\n")
    assert csv_records(d.ctl("reload", "--csv").stdout) == [{"set": "new", "change": "removed"}]
    assert json_lines(d.ctl("reload", "--json").stdout) == [
        {"added": [], "changed": [], "removed": []}]


@pytest.mark.root
def test_pause_passes_on_the_status_and_nothing_else(daemon):
    d = daemon(SYSTEM)
    d.ctl("pause", "--", "sh", "-c", "exit 7", status=7)
    d.ctl("pause", "--", "sh", "-c", "kill -9 $$", status=128 + 9)
    d.ctl("pause", "--", "/nonexistent", status=127)
    d.ctl("pause", "--", "/dev/null", status=126)
    for probe in (["ls", "/proc/self/fd"], ["grep", "^Sig[BI]", "/proc/self/status"]):
        assert d.ctl("pause", "--", *probe).stdout == subprocess.check_output(probe, text=True,
                                                                              timeout=TIMEOUT)


@pytest.mark.root
def test_pause_lasts_as_long_as_the_command(daemon):
    d = daemon(SYSTEM)
    process = d.ctl_start("pause", sys.executable, "-uc", "print('ready'); input()",
                          stdin=subprocess.PIPE)
    with running(process) as (out, err):
        out.until("ready")
        wait_for(lambda: d.call("Status")["clients"] == 2)
        d.stop()
        d.start()
        err.until("paused again")
        process.send_signal(signal.SIGTERM)
        assert process.wait(TIMEOUT) == 128 + signal.SIGTERM
    wait_for(lambda: d.call("Status")["clients"] == 1)


@pytest.mark.root
@pytest.mark.parametrize("verb", [["pause"], ["stat", "-e", "cs", "-o", os.devnull]])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGUSR1])
def test_a_command_hears_of_its_terminal_and_of_signals(daemon, tmp_path, verb, number):
    """As under ssh -t, counterctl leads the session, so the kernel tells only it of a hangup."""
    os.mkfifo(fifo := tmp_path / "never")
    argv = counterctl_argv("--socket", daemon(SYSTEM).socket, *verb, "--", "cat",
                           "/proc/version", fifo)
    ours, theirs = (open(fd, "r+b", buffering=0) for fd in os.openpty())
    with ours, theirs:
        process = subprocess.Popen(["env", "--default-signal", "setsid", "--ctty", *argv],
                                   stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   text=True, env=environment())
        with running(process) as (out, _):
            out.until("Linux")
            if number == signal.SIGHUP:
                ours.close()
            elif number == signal.SIGINT:
                ours.write(b"\x03")
            else:
                process.send_signal(number)
            assert process.wait(TIMEOUT) == 128 + number


@pytest.mark.tracepoints
def test_alerts(daemon, workload):
    w = workload()
    d = daemon(counting(w.pid, "alert.quiet = calls < 1"))
    wait_for(lambda: d.ctl("alerts", "--json").stdout)
    assert re.search(r" firing +work +quiet +0 +all$", d.ctl("alerts").stdout)
    [record] = csv_records(d.ctl("alerts", "--csv").stdout)
    assert (record["name"], record["firing"], record["value"]) == ("quiet", "true", "0")

    with running(d.ctl_start("alerts", "--follow", "--json")) as (out, _):
        def change():
            [alert] = json_lines(out.next())
            return alert["firing"], alert.get("value")

        assert change() == (True, 0)
        w.getppid(1)
        assert change() == (False, 1)
        assert change() == (True, 0)
        d.kill()
        d.write_config(counting(w.pid))
        d.start()
        assert change() == (False, None)
    assert d.ctl("alerts").stdout == "no alert is firing\n"


def test_read_says_that_it_scales_nothing():
    value = {"delta": 25, "total": 900, "coverage": 0.25, "estimated": True}
    reading = sample(1, [{"key": "a", "values": {"e": value}}], partial=True)
    with scripted(describe(["e"]), Read=[{"parameters": {"sample": reading}}]) as path:
        text = counterctl("--socket", path, "read", "s").stdout
    assert "~25/s  estimated, NOW is unscaled from 25% of the time\n" in text
