"""The units as installed, under a real systemd, at Debian's perf_event_paranoid of 3."""

import grp
import json
import os
import pwd
import re
import shutil
import signal
import urllib.request
from pathlib import Path

import pytest

from harness import GETPPID, NOBODY, TIMEOUT, counterctl, wait_for, workload_path
from harness.capabilities import capabilities
from harness.recording import wait_state
from harness.systemd import Unit, message_id, run

from .test_hotplug import wait_until_seen

STRICT = Path("/usr/share/counterd/strict.conf")
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")


@pytest.fixture
def unit():
    with Unit() as service:
        yield service


@pytest.fixture
def paranoid_2():
    PARANOID.write_text("2")
    yield
    PARANOID.write_text("3")


def exposure():
    report = run("systemd-analyze", "security", "counterd.service")
    return float(re.search(r"Overall exposure level for counterd.service: ([\d.]+)", report)[1])


def test_a_client_starts_it_and_only_the_group_gets_in(unit):
    run("systemctl", "start", "counterd.socket")
    assert unit.pid == 0
    sample = json.loads(run("counterctl", "watch", "system", "--count", 1, "--json"))
    assert [row["key"] for row in sample["rows"]] == ["0", "1"]
    assert unit.show("StatusText") == "Counting 2 of 2 sets"
    assert unit.sets()["services"]["engine"] == "bpf"
    assert Path(f"/proc/{unit.pid}").stat().st_uid == pwd.getpwnam("counterd").pw_uid
    assert capabilities(unit.pid) == {"PERFMON", "SYS_ADMIN", "BPF", "DAC_READ_SEARCH"}
    assert exposure() <= 2.2
    wait_state(unit, "storing")
    assert unit.sets()["services"]["keepUsec"] == 7 * 86400 * 10**6
    assert len(unit.journal(message_id("The sets are counting"))) == 1

    member = {"uid": NOBODY, "groups": [grp.getgrnam("counterd").gr_gid]}
    assert "counterd" in counterctl("list", uid=NOBODY, status=1).stderr
    assert "system" in counterctl("list", **member).stdout
    counterctl("disable", "system", status=1, **member)
    assert unit.sets()["system"]["state"] == "counting"


def test_everything_works_in_the_sandbox(unit, workload, cgroup):
    home = Path("/home/private")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chown(home, NOBODY, NOBODY)
    program = shutil.copy(workload_path(), home)
    unit.write_config(f"""
        [daemon]
        prometheus = 127.0.0.1:9464
        [set uprobe]
        cgroup = {cgroup}
        event.n = uprobe:{program}:workload_function
        [set process]
        process = late-comer
        event.n = {GETPPID}
        [set everyone]
        by = process
        event.n = {GETPPID}
        [set cpus]
        by = cpu
        events = {GETPPID}, cycles
    """)
    unit.systemctl("start")
    task = workload(path=program, uid=NOBODY, cgroup=cgroup, name="late-comer")
    wait_for(lambda: unit.sets()["process"]["fds"] > 0, "the process to be found")
    unit.tick("process")
    unit.wait_counting("everyone", "n", task.pid)
    task.calls(12)
    task.getppid(34)
    assert unit.total("uprobe", "n") == 12
    assert unit.total("process", "n") == unit.total("everyone", "n", task.pid) == 34
    assert unit.events("cpus")["cycles"]["state"] == "counting"

    unit.tick("uprobe")
    with urllib.request.urlopen("http://127.0.0.1:9464/metrics", timeout=TIMEOUT) as reply:
        assert re.search(r'^counterd_events_total\{set="uprobe",event="n".*\} 12$',
                         reply.read().decode(), re.M)

    for state in "01":
        Path("/sys/devices/system/cpu/cpu1/online").write_text(state)
    before = wait_until_seen(unit, "cpus", task, 1)
    task.getppid(1000)
    assert 1000 <= unit.total("cpus", GETPPID, 1) - before < 1100
    shutil.rmtree(home)


def test_brief_processes_are_exact_with_no_scan_of_proc(unit, tmp_path):
    program = shutil.copy(workload_path(), tmp_path / "brief-job")
    unit.write_config(f"[set p]\nprocess = brief-job\nevent.n = {GETPPID}\n")
    unit.systemctl("start")
    assert unit.sets()["p"]["state"] == "unmatched"
    for _ in range(10):
        run(program, "getppid", 100)
    assert unit.value("p", "n").keys() == {"delta", "total"}
    assert unit.total("p", "n") == 1000
    assert (unit.sets()["p"]["engine"], unit.sets()["p"].get("reason")) == ("bpf", None)


def test_pid_1_is_counted_like_any_other(unit):
    unit.write_config("[set p]\npid = 1\nby = process\nevents = context-switches\n")
    unit.systemctl("start")
    assert unit.sets()["p"]["engine"] == "bpf"
    before = unit.total("p", "context-switches", 1)
    unit.systemctl("show")
    assert unit.total("p", "context-switches", 1) > before


def test_nothing_is_lost_however_it_ends(unit, workload, cgroup):
    task = workload(cgroup=cgroup)
    task.run("threads", 300)
    unit.write_config("".join(f"[set {name}]\nevents = {GETPPID}\nhistory = 1h\n{lines}\n"
                              for name, lines in {
                                  "pid": f"pid = {task.pid}\nevents = page-faults, task-clock",
                                  "perf": f"cgroup = {cgroup}\nengine = perf",
                                  "bpf": f"cgroup = {cgroup}\nengine = bpf"}.items()))
    unit.write_drop_in("[Service]\nWatchdogSec=15s\nLimitCORE=0\n")
    unit.systemctl("start")
    before = {name: unit.tick(name) for name in ("pid", "perf", "bpf")}

    def reexec_then_kill(pid):
        run("systemctl", "daemon-reexec")
        os.kill(pid, signal.SIGKILL)

    endings = [
        lambda _: run("systemctl", "--no-block", "restart", "counterd"),
        lambda pid: os.kill(pid, signal.SIGKILL),
        lambda pid: os.kill(pid, signal.SIGSTOP),
        reexec_then_kill,
    ]
    for done, end in enumerate(endings, 1):
        pid = unit.pid
        end(pid)
        task.getppid(1000)
        unit.wait_replaced(pid)
        for name, first in before.items():
            assert (unit.total(name, GETPPID), unit.read(name)["epoch"]) == (
                done * 1000, first["epoch"])
    assert "Watchdog timeout" in unit.log()
    assert next(unit.stream("History", set="bpf"))["sample"]["seq"] == 1
    wait_for(lambda: unit.show("NFileDescriptorStore") == "2")

    unit.systemctl("stop")
    unit.systemctl("start")
    assert unit.read("pid")["epoch"] != before["pid"]["epoch"]
    assert unit.journal(message_id("Saved state was not usable")) == []


def test_reload_waits_and_a_wrong_config_loses_nothing(unit, workload):
    task = workload()
    good = f"[set s]\npid = {task.pid}\nevents = {GETPPID}\n"
    unit.systemctl("start")
    unit.write_config(good)
    unit.systemctl("reload")
    task.getppid(5)
    assert (unit.total("s", GETPPID), unit.show("SubState")) == (5, "running")
    assert len(unit.journal(message_id("Reloaded"))) == 1

    unit.write_config(good + "intervall = 1s\n")
    unit.systemctl("reload", status=1)
    [problem] = unit.journal(message_id("A mistake in the config"))
    assert (problem["COUNTERD_FILE"], problem["COUNTERD_LINE"]) == (str(unit.config), "4")
    assert len(unit.journal(message_id("A reload failed"))) == 1
    assert unit.show("SubState") == "running"

    unit.systemctl("restart", status=1)
    task.getppid(10)
    # A start is tried every second, and one that found the file empty would drop the set.
    draft = unit.config.with_suffix(".new")
    draft.write_text(good)
    draft.replace(unit.config)
    unit.wait_replaced(0)
    assert unit.total("s", GETPPID) == 15


def test_alerts_and_failed_sets_have_journal_fields(unit, workload):
    task = workload()
    unit.write_config(f"""
        [set s]
        pid = {task.pid}
        event.n = {GETPPID}
        alert.busy = n > 0
        [set dead]
        pid = 4194303
        events = page-faults
    """)
    unit.systemctl("start")
    # Just one, which no tick can split.
    task.getppid(1)
    [resolved] = wait_for(lambda: unit.journal(message_id("An alert resolves")))
    [fired] = unit.journal(message_id("An alert fires"))
    for entry, value, priority in (fired, "1", "4"), (resolved, "0", "5"):
        assert {name[9:]: text for name, text in entry.items() if name.startswith("COUNTERD_")} == {
            "SET": "s", "ALERT": "busy", "KEY": "all", "ROW": "all", "RULE": "n > 0",
            "VALUE": value}
        assert entry["PRIORITY"] == priority
    assert [entry["COUNTERD_SET"] for entry in unit.journal(message_id("A set failed"))] == ["dead"]
    assert unit.show("StatusText") == "Counting 3 of 4 sets; failed: dead"


def test_at_level_2_it_drops_sys_admin(unit, paranoid_2):
    unit.systemctl("start")
    assert capabilities(unit.pid) == {"PERFMON", "BPF", "DAC_READ_SEARCH"}
    assert unit.sets()["services"]["engine"] == "bpf"
    unit.write_config("[set s]\nevents = uprobe:/usr/lib/aarch64-linux-gnu/libc.so.6:malloc\n")
    unit.systemctl("reload", status=1)
    assert "CAP_SYS_ADMIN is needed to place a uprobe" in unit.log()


def test_the_strict_drop_in(unit, paranoid_2, workload, cgroup):
    task = workload(cgroup=cgroup, name="watched")
    unit.write_config(f"[set c]\ncgroup = {cgroup}\nevents = page-faults\n"
                      "[set p]\nprocess = watched\nevents = page-faults\n")
    unit.write_drop_in(STRICT.read_text())
    unit.systemctl("start")
    assert exposure() <= 0.9
    wait_state(unit, "storing")
    assert capabilities(unit.pid) == {"PERFMON"}
    assert unit.show("StatusText") == "Counting 4 of 4 sets"
    task.faults(500)
    unit.systemctl("restart")
    for name in "cp":
        assert 500 <= unit.total(name, "page-faults") < 520


def test_process_notifications_with_the_documented_drop_in(unit):
    unit.write_config("[set p]\nprocess = systemd\nevents = page-faults\nengine = perf\n")
    unit.write_drop_in("[Service]\nAmbientCapabilities=CAP_NET_ADMIN\n"
                       "CapabilityBoundingSet=CAP_NET_ADMIN\n")
    unit.systemctl("start")
    assert "reason" not in unit.sets()["p"]
    unit.write_config("")
    unit.systemctl("restart")
    assert "NET_ADMIN" not in capabilities(unit.pid)
