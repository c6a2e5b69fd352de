"""History on disk under a real systemd, with real steps of the clock and a real power cut."""

import json
import os
import pwd
import random
import signal
import time
from pathlib import Path

import pytest

from harness import GETPPID, TIMEOUT, Workload
from harness.recording import (assert_as_sent, assert_complete, rest_of, seqs, take_until, ticks_of,
                               wait_state)
from harness.streams import exact_set, getppids
from harness.systemd import Unit, message_id, run

FOLDER = Path("/var/lib/counterd")
KEEP = "keep = 1d\n"
WITNESS = Path("/var/lib/before-the-power-cut.json")


@pytest.fixture
def unit():
    """Without the shipped sets, whose BPF programs take an emulated machine long to load."""
    with Unit() as service:
        service.write_drop_in(only_the_test_config())
        yield service


def only_the_test_config():
    return f"[Service]\nExecStart=\nExecStart=/usr/sbin/counterd --config {Unit.config}\n"


def plain_set(task):
    return exact_set(task, "100ms", KEEP + "engine = perf")


def test_nothing_is_lost_or_stored_twice_however_it_ends(unit, workload):
    task, sent = workload(), []
    unit.write_config(plain_set(task))
    unit.write_drop_in(only_the_test_config() + "Environment=COUNTERD_COMMIT_DELAY=300ms\n")
    unit.systemctl("start")
    assert wait_state(unit, "storing")["path"] == str(FOLDER)
    status = FOLDER.stat()
    assert (status.st_mode & 0o7777, status.st_uid) == (0o700, pwd.getpwnam("counterd").pw_uid)

    for ending in signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL:
        live, pid = unit.samples("exact"), unit.pid
        task.getppid(100)
        time.sleep(random.uniform(0.1, 0.8))
        os.kill(pid, ending)
        sent += rest_of(live)
        task.getppid(11)
        unit.wait_replaced(pid)
    task.getppid(1)
    unit.systemctl("stop")
    unit.systemctl("start")
    assert unit.read("exact")["epoch"] != sent[0]["epoch"]
    assert_complete(ticks_of(unit, epoch=sent[0]["epoch"]), sent, 445)
    assert unit.journal(message_id("Ticks were lost")) == []


def test_a_store_elsewhere_needs_the_documented_drop_in(unit, workload):
    folder = Path("/srv/history")
    run("install", "-d", "-o", "counterd", "-m", "700", folder)
    unit.write_config(f"[daemon]\nstore = {folder}\n{plain_set(workload())}")
    unit.systemctl("start")
    assert f"needs ReadWritePaths={folder}" in wait_state(unit, "read-only")["reason"]
    [entry] = unit.journal(message_id("History is not being stored"))
    assert (entry["COUNTERD_STORE"], entry["COUNTERD_STORE_STATE"]) == (str(folder), "read-only")

    unit.write_drop_in(only_the_test_config() + f"ReadWritePaths={folder}\n")
    unit.systemctl("restart")
    wait_state(unit, "storing")
    assert ticks_of(unit)[0]["seq"] == 1


def step_clock(seconds):
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


def test_real_steps_of_the_clock(unit, workload):
    task, sent = workload(), []
    unit.write_config(plain_set(task))
    unit.systemctl("start")
    live = unit.samples("exact")
    for seconds in 30 * 86400, -30 * 86400 - 3600, 3600:
        task.getppid(10)
        sent += take_until(live, unit.tick("exact")["seq"])
        step_clock(seconds)
    sent += take_until(live, unit.tick("exact")["seq"])
    unit.systemctl("stop")
    unit.systemctl("start")

    stored = ticks_of(unit, epoch=sent[0]["epoch"])
    steps = [sample.pop("clockStepUsec", 0) for sample in stored]
    assert_complete(stored, sent, 30)
    assert {round(step / 3600e6) for step in steps} == {0, -30 * 24, 1}
    times = [sample["timeUsec"] + step for sample, step in zip(stored, steps)]
    assert times == sorted(times) and times[-1] - times[0] < 1800e6


def count_until_the_power_is_cut(unit):
    """The witness is written early: syncing it later could take the store's writes along."""
    task = Workload()
    unit.write_config(plain_set(task))
    unit.systemctl("start")
    live = unit.samples("exact")
    task.getppid(1000)
    sent = take_until(live, unit.tick("exact")["seq"])
    cut_usec = sent[0]["timeUsec"] + 21_000_000
    WITNESS.write_text(json.dumps({"sent": sent, "cutUsec": cut_usec}))
    os.sync()
    while next(live)["timeUsec"] < cut_usec:
        task.getppid(1)
    Path("/dev/console").write_text("\nguest: cut the power\n")
    time.sleep(TIMEOUT)
    pytest.fail("tools/vm.sh did not cut the power")


@pytest.mark.power_cut
def test_a_power_cut_costs_at_most_10_s(unit):
    if not WITNESS.exists():
        count_until_the_power_is_cut(unit)
    before = json.loads(WITNESS.read_text())
    unit.write_config(f"[set exact]\npid = 1\nevents = {GETPPID}\nengine = perf\n{KEEP}")
    unit.systemctl("start")
    wait_state(unit, "storing")
    now = unit.tick("exact")

    stored = ticks_of(unit)
    old = [sample for sample in stored if sample["epoch"] == before["sent"][0]["epoch"]]
    assert before["cutUsec"] - old[-1]["timeUsec"] <= 10_000_000
    assert getppids(old[-1])["total"] > 1000
    assert_complete(old, before["sent"], getppids(old[-1])["total"])
    new = stored[len(old):]
    assert seqs(new) == list(range(1, len(new) + 1))
    assert_as_sent(new, [now])
    assert new[0]["timeUsec"] - new[0]["durationUsec"] > before["cutUsec"]
    assert unit.journal(message_id("Something about a file of history")) == []
