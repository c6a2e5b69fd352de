"""A set that a client opens leaves nothing behind, and costs the configured sets nothing."""

import contextlib
import resource
import subprocess
import sys
import time

import pytest

from harness import GETPPID, kernel_objects, online_cpus
from harness.opened import (MEMBER, OTHER_MEMBER, ROOT, Opened, connect, opened_names, refusal,
                            wait_closed)
from harness.prometheus import free_port, scrape
from harness.streams import refused
from harness.varlink import VarlinkError, row_of
from harness.wait import TIMEOUT, wait_for

pytestmark = pytest.mark.tracepoints

FAST = "interval = 20ms\n"
KEEP = "[daemon]\nkeep-capabilities = yes\n"
# A perf event, a program that counts and a measurement, with an account for each thread.
GREEDY = ("by = thread\nevents = minor-faults, syscalls:sys_enter_getpid\n"
          f"event.calls = raw_syscalls:sys_enter/key=id/\n{FAST}")

CLIENT = """
import json, socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect(sys.argv[1])
call = {"method": "io.counterd.Open", "parameters": {"config": sys.argv[2]}, "more": True}
s.sendall(json.dumps(call).encode() + b"\\0")
print(flush=True)
sys.stdin.read()
"""


def services(cgroup):
    return f"[set services]\ncgroup = {cgroup}/*\nby = cgroup\nevents = {GETPPID}\n{FAST}"


def grow_tables(daemon):
    """The core's tables grow by maps, and keep them while any set is on BPF."""
    Opened(daemon, "by = thread\nevents = cs\ninterval = 1ms").close()
    wait_closed(daemon)


def wait_gone(objects):
    wait_for(lambda: not any(kernel_objects.exists(*each) for each in objects
                             if each[0] != "perf_event"), "the kernel to drop the BPF objects")


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared-core"])
def test_all_is_freed_when_the_client_is_killed_at_any_point(daemon, cgroup, shared):
    counterd = daemon(KEEP + (services(cgroup) if shared else ""))
    if shared:
        grow_tables(counterd)
    before = kernel_objects.open_objects(counterd.pid)
    for delay in 0, 0.005, 0.02, 0.1, None:
        with subprocess.Popen([sys.executable, "-c", CLIENT, counterd.socket, GREEDY],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            client.stdout.readline()
            if delay is None:
                wait_for(lambda: opened_names(counterd) == [f"open:{client.pid}"], "the set")
                added = kernel_objects.open_objects(counterd.pid) - before
            else:
                time.sleep(delay)
            client.kill()
            client.wait(TIMEOUT)
    assert {kind for kind, _ in added} == {"perf_event", "prog", "link", "map"}
    wait_closed(counterd)
    wait_for(lambda: kernel_objects.open_objects(counterd.pid) <= before,
             lambda: f"{kernel_objects.open_objects(counterd.pid) - before} to be closed")
    wait_gone(added)


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared-core"])
@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_nothing_of_it_is_stored_or_outlives_the_daemon(service, cgroup, workload, shared, stop):
    task = workload(cgroup=cgroup.child("a"))
    counterd = service(KEEP + (services(cgroup) if shared else "[set idle]\nevents = cs"))
    if shared:
        grow_tables(counterd)
    counterd.reload()
    before = kernel_objects.stored_objects(counterd)
    with Opened(counterd, GREEDY) as opened:
        task.getppid(10)
        # It stores all that there is to store.
        counterd.reload()
        added = kernel_objects.open_objects(counterd.pid) - before
        assert kernel_objects.stored_objects(counterd) <= before
        with counterd.stored() as fds:
            for fd in (fd for fd, target in fds.items() if target.startswith("/memfd:")):
                with open(f"/proc/self/fd/{fd}", "rb") as state:
                    assert opened.name.encode() not in state.read()
        getattr(counterd, stop)()
        if stop == "stop":
            opened.ends_with("ShuttingDown")
    assert len(added) > 5
    wait_gone(added)
    task.getppid(200)
    counterd.start()
    assert not opened_names(counterd) and "cannot" not in counterd.log()
    wait_for(lambda: kernel_objects.open_objects(counterd.pid) <= before, "the same objects")
    if shared:
        value = counterd.value("services", GETPPID, f"{cgroup}/a")
        assert value["total"] == 210 and "estimated" not in value


def test_a_counter_is_stored_once_a_configured_set_shares_it(service, cgroup, workload):
    task = workload(cgroup=cgroup.child("a"))
    lines = f"cgroup = {cgroup}/*\nevents = {GETPPID}\nuse = syscalls\n{FAST}"
    counterd = service(KEEP)
    with Opened(counterd, lines) as opened:
        task.getppid(1)
        counterd.reload(f"{KEEP}[set later]\n{lines}")
        task.getppid(20)
        assert opened.totals() == {"all": 21}
    wait_closed(counterd)
    counterd.kill()
    task.getppid(300)
    counterd.start()
    assert counterd.total("later", GETPPID) == 320
    assert counterd.value("later", "syscalls")["parts"]["getppid"]["total"] == 320


def test_the_configured_sets_stay_exact_while_sets_come_and_go(daemon, cgroup, workload):
    task = workload(cgroup=cgroup.child("a"), name="open-steady")
    targets = {"cgroups": f"cgroup = {cgroup}/*", "names": "process = open-steady",
               "cpus": f"cgroup = {cgroup}/*\nby = cpu"}
    lines = f"events = {GETPPID}, cs, cpu-wait\nuse = syscalls\n{FAST}"
    counterd = daemon("".join(f"[set {name}]\n{text}\n{lines}" for name, text in targets.items()))
    streams = {name: counterd.samples(name) for name in targets}
    made = 0
    for config in (GREEDY, f"events = {GETPPID}, sched:sched_switch\nby = cpu\n{FAST}",
                   f"event.n = {GETPPID}/key=common_pid/\nprocess = open-*\nby = thread\n{FAST}",
                   f"events = {GETPPID}\nengine = perf\n{FAST}", GREEDY):
        task.send("bursts", 100, 2000, "getppid", 10)
        Opened(counterd, config).close()
        task.wait()
        made += 1000
    wait_for(lambda: not opened_names(counterd), "the last set to go")
    for name, stream in streams.items():
        last = counterd.read(name)["seq"] + 1
        while (sample := next(stream))["seq"] < last:
            assert "incomplete" not in str(sample), name
        assert "estimated" not in str(sample), name
        assert sum(row["values"][GETPPID]["total"] for row in sample["rows"]) == made, name


@pytest.mark.alone("fills other daemons' tables")
def test_more_threads_than_the_table_holds_mark_no_configured_set(daemon, cgroup, workload):
    task, crowd = workload(name="open-steady"), workload(cgroup=cgroup)
    # Each waits for a CPU, so on a busy machine all of them take longer than one command may.
    for _ in range(17):
        crowd.run("threads", 1000)
    counterd = daemon(f"[set s]\nprocess = open-steady\nevents = {GETPPID}\n{FAST}")
    with Opened(counterd, f"cgroup = {cgroup}\nby = thread\nmax-rows = 1\nevents = cs") as opened:
        assert opened.sample["omittedRows"] == 17000
        task.getppid(5)
    value = row_of(counterd.tick("s"))["values"][GETPPID]
    assert value["total"] == 5 and "estimated" not in value


def test_it_is_not_exported_and_raises_no_alert(daemon, tmp_path):
    (tmp_path / "noisy.conf").write_text("events = cs\nalert.always = cs > -1\n")
    port = free_port()
    counterd = daemon(f"[daemon]\nprometheus = {port}\n[set idle]\nevents = page-faults\n{FAST}",
                      env={"COUNTERD_PRESET_DIR": tmp_path})
    with Opened(counterd, f"use = noisy\n{FAST}") as opened:
        opened.totals("cs")
        page = scrape(port).text
        assert 'set="idle"' in page and opened.name not in page
        assert next(counterd.stream("Alerts")) == {"alerts": []}
        assert "always" not in counterd.log()


def test_it_obeys_pause(daemon, double):
    counterd = daemon("", **double("skylake-x").options)
    with Opened(counterd, f"events = cycles\n{FAST}") as early:
        with counterd.connect() as pauser:
            next(pauser.stream("Pause"))
            with Opened(counterd, f"events = instructions\n{FAST}") as late:
                assert late.value("instructions")["reason"] == "paused"
                assert counterd.events(early.name)["cycles"]["state"] == "paused"
        wait_for(lambda: "delta" in early.value("cycles"), "the counter to go on")


def test_it_takes_no_hardware_counter_from_a_configured_set(daemon, double, cgroup, workload):
    pc, task = double("skylake-x-smt"), workload(cgroup=cgroup.child("a"))
    many = f"[set many]\ncgroup = {cgroup}/*\nby = cgroup\nevents = r1c2, r2c2, r3c2\n{FAST}"
    counterd = daemon(many, **pc.options)
    with Opened(counterd, "by = process", like="many", uid=MEMBER) as shares, \
            Opened(counterd, f"events = r4c2\n{FAST}") as fits, \
            Opened(counterd, f"events = r5c2, r6c2, cs\n{FAST}") as crowds:
        pc.occur(task, {0x1c2: 7, 0x4c2: 9})
        assert shares.totals("r1c2") == {str(task.pid): 7}
        assert fits.totals("r4c2") == {"all": 9}
        assert [each["state"] for each in crowds.set["events"]] == ["denied", "denied", "counting"]
        assert "take turns" in crowds.events()["r5c2"]["reason"]
        counterd.reload(many + "events = r7c2")
        assert "hardware counters" in fits.ends_with("Failed")["message"]
        assert opened_names(counterd) == [shares.name, crowds.name]
    counterd.call("Disable", set="many")
    with Opened(counterd, f"events = r5c2, r6c2\n{FAST}") as opened:
        assert opened.events()["r5c2"]["state"] == "counting"


def test_what_cannot_be_split_by_task_keeps_its_column(daemon, double):
    counterd = daemon(f"{KEEP}[set all]\nuse = topdown-level1\nevents = cs, power/energy-pkg/\n"
                      + FAST, **double("skylake-x-smt").options)
    assert {event["state"] for event in counterd.events("all").values()} == {"counting"}
    with Opened(counterd, "by = process", like="all", row="all", uid=MEMBER) as opened:
        events = opened.events()
        assert list(events) == list(counterd.events("all")) and events["cs"]["state"] == "counting"
        assert "whole socket" in events["power/energy-pkg/"]["reason"]
        assert "whole cores" in events["core-cycles"]["reason"]
        assert opened.set["metrics"] == counterd.sets()["all"]["metrics"]


def limit(daemon, config="", **options):
    got = refusal(daemon, "LimitExceeded", config, **options)
    return got["limit"], got["value"]


def test_the_number_of_sets_is_bounded_for_each_uid_and_in_all(daemon):
    counterd = daemon(f"[set s]\nevents = page-faults\n{FAST}")
    with contextlib.ExitStack() as stack:
        def open_all(uid):
            clients = [stack.enter_context(connect(counterd, uid)) for _ in range(16)]
            for replies in [client.stream("Open", config="", like="s") for client in clients]:
                next(replies)
            return clients

        first = open_all(MEMBER)
        assert limit(counterd, like="s", uid=MEMBER) == ("openSets", 16)
        open_all(OTHER_MEMBER)
        open_all(OTHER_MEMBER - 1)
        assert limit(counterd, like="s", uid=OTHER_MEMBER - 2) == ("openSetsInAll", 48)
        open_all(ROOT)
        assert limit(counterd, like="s") == ("openSets", 16)
        first[0].close()
        wait_for(lambda: len(opened_names(counterd)) == 63, "one set to go")


def test_the_rate_of_calls_is_bounded(daemon):
    counterd = daemon("[set s]\nevents = page-faults")
    with connect(counterd, MEMBER) as client:
        def is_limited():
            with pytest.raises(VarlinkError) as raised:
                next(client.stream("Open", config="", like="none"))
            return raised.value.parameters == {"limit": "opensPerSecond", "value": 10}

        assert not any(is_limited() for _ in range(50))
        assert any(is_limited() for _ in range(1000))
    assert refusal(counterd, "NoSuchSet", like="none", uid=OTHER_MEMBER)


def test_the_size_of_a_set_is_bounded(daemon, cgroup):
    counterd = daemon(services(cgroup))
    before = kernel_objects.open_objects(counterd.pid)
    seeks = "event.n{0} = syscalls:sys_enter_lseek{1} if fd == {0}\n"
    assert limit(counterd, "events = syscalls:sys_enter_*") == ("openEvents", 128)
    assert limit(counterd, "max-rows = 50001", like="services", uid=MEMBER) == ("openRows", 50000)
    assert limit(counterd, "events = cs\nmax-keys = 4097") == ("openKeys", 4096)
    assert limit(counterd, f"unit = {'*a' * 257}", like="services", uid=MEMBER) == (
        "openGlobBytes", 512)
    assert limit(counterd, "".join(seeks.format(n, "/key=whence/") for n in range(33))) == (
        "openBpfPrograms", 32)
    assert limit(counterd, "engine = bpf\nslots = 1\n" + "".join(
        seeks.format(n, "") for n in range(43))) == ("openBpfSums", 128)
    assert kernel_objects.open_objects(counterd.pid) == before


def test_a_set_ends_when_its_rows_take_too_much_memory(daemon, cgroup, workload):
    task = workload(cgroup=cgroup)
    names = "".join(f"event.n{n} = major-faults\n" for n in range(1000))
    counterd = daemon(f"[set wide]\ncgroup = {cgroup}\n{names}interval = 200ms")
    with Opened(counterd, "by = thread\nmax-rows = 1", like="wide", uid=MEMBER) as opened:
        task.run("threads", 800)
        task.run("each", "getppid", 1)
        assert opened.ends_with("LimitExceeded") == {"limit": "openBytes", "value": 128 << 20}
    with Opened(counterd, like="wide", uid=MEMBER) as opened:
        assert row_of(opened.sample)


def test_it_leaves_half_of_the_fds_to_the_configured_sets(daemon):
    counterd = daemon("", rlimits={resource.RLIMIT_NOFILE: (400, 400)})
    events = "".join(f"event.n{n} = major-faults\n" for n in range(140 // len(online_cpus())))
    with refused("Failed") as got:
        Opened(counterd, f"{events}{FAST}").close()
    assert "too few fds" in got["message"]
    counterd.reload(f"[set s]\n{events}")
    assert counterd.sets()["s"]["state"] == "counting"
