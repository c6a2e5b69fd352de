"""The whole path, from a config file to a subscriber, with exact workloads."""

import itertools
import os
import re
import time
from pathlib import Path

import pytest

from harness import GETPPID, NOBODY, online_cpus, row_of, wait_for

pytestmark = pytest.mark.tracepoints

SOFTWARE = "page-faults, context-switches, cpu-migrations, task-clock"


@pytest.fixture(params=["auto", "perf"])
def engine(request):
    return request.param


@pytest.fixture
def daemon(daemon, engine):
    """Every test here runs twice, with all its sets on each engine."""
    return lambda config, **options: daemon(
        re.sub(r"\[set \w+\]", rf"\g<0>\nengine = {engine}", config), **options)


on_perf = pytest.mark.parametrize("engine", ["perf"])


def only(task):
    """A filter that keeps a machine-wide tracepoint to one task."""
    return f"{GETPPID} if common_pid == {task.tid}"


@pytest.mark.guest
def test_the_machine_by_cpu(daemon, workload, engine):
    w = workload()
    d = daemon(f"[set s]\nby = cpu\nevents = {SOFTWARE}\nevent.calls = {only(w)}")
    expected = {str(cpu): 1000 + cpu for cpu in online_cpus()}
    for cpu, n in expected.items():
        w.pin(cpu)
        w.getppid(n)
    for sample in d.read("s"), d.tick("s"):
        assert {r["key"]: r["values"]["calls"]["total"] for r in sample["rows"]} == expected
    if engine == "perf":
        assert d.sets()["s"]["fds"] == d.perf_fd_count() == 5 * len(expected)


@pytest.mark.smp
def test_a_cpu_list_counts_nowhere_else(daemon, workload):
    inside, outside = online_cpus()[-1], online_cpus()[0]
    w = workload()
    d = daemon(f"[set s]\ncpus = {inside}\nevent.calls = {only(w)}")
    for cpu, n in (inside, 300), (outside, 4000):
        w.pin(cpu)
        w.getppid(n)
    assert d.total("s", "calls") == 300


@pytest.mark.parametrize("by, key", [("core", r"S\d+-D\d+-C\d+"), ("socket", r"S\d+"),
                                     ("node", r"N\d+")])
def test_rows_by_topology(daemon, workload, by, key):
    w = workload()
    d = daemon(f"[set s]\nby = {by}\nevent.calls = {only(w)}")
    for cpu in online_cpus():
        w.pin(cpu)
        w.getppid(10)
    rows = d.read("s")["rows"]
    assert all(re.fullmatch(key, row["key"]) for row in rows)
    assert sum(row["values"]["calls"]["total"] for row in rows) == 10 * len(online_cpus())


@pytest.mark.guest
@pytest.mark.parametrize("others", ["", SOFTWARE])
def test_a_pid_with_old_and_new_threads_and_children(daemon, workload, others):
    w = workload()
    w.run("threads", 5)
    older_child = w.child()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}, {others}")
    w.getppid(1)
    w.run("each", "getppid", 2)
    w.thread().getppid(20)
    w.child().getppid(40)
    w.run("brief-threads", 4, "getppid", 100)
    w.run("brief-children", 5, "getppid", 1000)
    older_child.getppid(7)
    assert d.total("s", GETPPID) == 1 + 5 * 2 + 20 + 40 + 4 * 100 + 5 * 1000


def test_a_tid_is_that_thread_alone(daemon, workload):
    w = workload()
    thread = w.thread()
    d = daemon(f"[set s]\ntid = {thread.tid}\nevents = {GETPPID}")
    w.getppid(50)
    thread.getppid(123)
    assert d.total("s", GETPPID) == 123


def test_page_faults(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = page-faults, minor-faults:u, major-faults")
    w.faults(5000)
    values = row_of(d.read("s"))["values"]
    assert values["page-faults"]["total"] == values["minor-faults:u"]["total"] == 5000
    assert values["major-faults"] == {"delta": 0, "total": 0}


@pytest.mark.guest
@pytest.mark.parametrize("by", ["total", "thread"])
def test_threads_that_wake_after_any_length_of_sleep(daemon, workload, by):
    w = workload()
    threads = [w.thread() for _ in range(3)]
    for thread in threads:
        thread.faults(1)
    d = daemon(f"[set s]\npid = {w.pid}\nby = {by}\nevents = {SOFTWARE}\ninterval = 1h")

    def total():
        return sum(row["values"]["page-faults"]["total"] for row in d.read("s")["rows"])

    expected = 0
    for quiet_reads, thread in itertools.product(range(4), threads):
        thread.faults(7)
        expected += 7
        thread.wait_asleep()
        assert [total() for _ in range(1 + quiet_reads)] == [expected] * (1 + quiet_reads)


def test_a_sleeping_thread_has_what_its_heirs_count(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {SOFTWARE}\ninterval = 1h")
    heir = w.thread()
    heir.faults(1)
    for _ in range(3):
        before = d.total("s", "page-faults")
    heir.faults(100)
    assert d.total("s", "page-faults") == before + 100


@on_perf
def test_an_exit_keeps_the_total_and_frees_the_fds(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}, {SOFTWARE}\ninterval = 1h")
    w.getppid(77)
    w.exit()
    wait_for(lambda: d.perf_fd_count() == len(online_cpus()), "only the side band to be left")
    assert d.total("s", GETPPID) == 77
    assert d.sets()["s"]["fds"] == 0
    wait_for(lambda: "exited" in d.sets()["s"].get("reason", ""), "List to tell of the exit")


def test_deltas_add_up_and_reads_change_nothing(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}\ninterval = 5ms")
    samples = d.samples("s")
    seen = [next(samples)]
    for _ in range(20):
        w.getppid(501)
        assert d.call("Read", set="s")["sample"]["partial"]
    while row_of(seen[-1])["values"][GETPPID]["total"] < 10020:
        seen.append(next(samples))
    assert sum(row_of(s)["values"][GETPPID]["delta"] for s in seen) == 10020
    assert [s["seq"] for s in seen] == list(range(seen[0]["seq"], seen[0]["seq"] + len(seen)))


def test_late_ticks_merge_and_tell_their_duration(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}\ninterval = 10ms")
    samples = d.samples("s")
    last = next(samples)
    with d.frozen():
        w.getppid(42)
        time.sleep(0.2)
    while not row_of(sample := next(samples))["values"][GETPPID]["delta"]:
        last = sample
    after = next(samples)
    assert sample["seq"] == last["seq"] + 1
    assert row_of(sample)["values"][GETPPID]["delta"] == 42
    assert sample["durationUsec"] + after["durationUsec"] >= 200000
    assert d.call("Status")["lateTicks"] >= 18


@pytest.mark.alone("another daemon's program would mark it")
@pytest.mark.guest
def test_enable_and_disable(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {SOFTWARE}, {GETPPID}\nenabled = no\n"
               "interval = 20ms")
    assert d.sets()["s"]["state"] == "disabled" and d.sets()["s"]["fds"] > 0
    for total in 0, 100, 200:
        w.getppid(7)
        d.tick("s")
        assert row_of(d.tick("s"))["values"][GETPPID] == {"total": total, "reason": "disabled"}
        d.call("Enable", set="s")
        w.getppid(100)
        d.call("Disable", set="s")


def test_an_event_that_the_machine_lacks_has_a_reason(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = software/config=9999,name=absent/, "
               f"{{page-faults, {GETPPID}}}")
    w.getppid(9)
    values = row_of(d.read("s"))["values"]
    assert values["absent"] == {"reason": "unsupported"}
    assert values[GETPPID]["total"] == 9
    assert d.events("s")["absent"]["state"] == "unsupported" and d.events("s")["absent"]["reason"]
    assert d.sets()["s"]["state"] == "counting"


def test_sets_that_cannot_open_fail_alone(daemon, workload):
    w, dead = workload(), workload()
    dead.exit()
    d = daemon(f"""
        [set dead]
        events = page-faults
        pid = {dead.pid}
        [set nowhere]
        events = page-faults
        cpus = 0,8000
        [set s]
        pid = {w.pid}
        events = {GETPPID}
        """)
    sets = d.sets()
    assert sets["dead"]["state"] == sets["nowhere"]["state"] == "failed"
    assert str(dead.pid) in sets["dead"]["reason"]
    assert "CPU 8000 does not exist" in sets["nowhere"]["reason"]
    assert "counterd.conf:4: " in d.log() and "counterd.conf:8: " in d.log()
    assert d.value("dead", "page-faults") == {"reason": "failed"}
    w.getppid(5)
    assert d.total("s", GETPPID) == 5


def test_without_privilege_it_counts_what_is_allowed_and_says_so(daemon, workload):
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    w = workload(uid=NOBODY)
    d = daemon(f"""
        [set machine]
        events = page-faults
        [set own]
        pid = {w.pid}
        events = page-faults:u, page-faults
        """, uid=NOBODY)
    sets = d.sets()
    assert (sets["machine"]["state"] == "failed") == (paranoid > 0)
    if paranoid > 0:
        assert "perf_event_paranoid" in sets["machine"]["reason"]
    w.faults(100)
    for event, allowed in ("page-faults:u", paranoid <= 2), ("page-faults", paranoid <= 1):
        value = d.value("own", event)
        assert value.get("total", value) == (100 if allowed else {"reason": "denied"})


@pytest.mark.quiet("any fork wakes the daemon")
@on_perf
def test_every_counter_is_in_the_loop_and_an_idle_daemon_sleeps(daemon, workload):
    w = workload()
    w.run("threads", 150)
    d = daemon(f"[set a]\nevents = {SOFTWARE}\ninterval = 1h\n"
               f"[set b]\nevents = {SOFTWARE}\npid = {w.pid}\ninterval = 1h")
    proc = Path(f"/proc/{d.pid}")

    def fds(kind):
        return {fd for fd in os.listdir(proc / "fd") if
                os.path.realpath(proc / "fd" / fd).endswith(kind)}

    def registered():
        lines = (line.split() for fd in fds("anon_inode:[eventpoll]")
                 for line in (proc / "fdinfo" / fd).read_text().splitlines())
        return {words[1] for words in lines if words[0] == "tfd:"}

    def asleep():
        """Only briefly, as any process's fork or exit wakes a set of processes."""
        before = (proc / "schedstat").read_text()
        time.sleep(0.02)
        return ((proc / "schedstat").read_text() == before and
                "S (sleeping)" in (proc / "status").read_text())

    counters = fds("anon_inode:[perf_event]")
    assert len(counters) > 600
    wait_for(lambda: fds("anon_inode:[perf_event]") <= registered(), "every fd to be registered")
    wait_for(asleep, "the loop to stay asleep")
