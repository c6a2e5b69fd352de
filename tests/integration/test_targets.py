"""Process, thread and unit targets on the perf engine, with exact workloads."""

import contextlib
import csv
import io
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (GETPPID_ON_PERF, NOBODY, binary, online_cpus, read_line, row_of, wait_for,
                     workload_path)
from harness.fdstore import Service

pytestmark = [pytest.mark.tracepoints, pytest.mark.group("forks")]

# A network namespace has no proc connector.
SCANNING = ["unshare", "--net"]
serials = itertools.count()


@pytest.fixture
def name():
    """A command name that nothing else has."""
    return f"t{os.getpid()}-{next(serials)}"


@pytest.fixture(params=[[], SCANNING], ids=["notified", "scanning"])
def wrapper(request):
    return request.param


def config(*lines):
    return "\n".join(["[set s]", f"event.calls = {GETPPID_ON_PERF}", "engine = perf",
                      "interval = 20ms", *lines, ""])


def wait_fds(d, count):
    """A total has no row for each target, but an fd for each thread that it has opened."""
    wait_for(lambda: d.sets()["s"]["fds"] == count, lambda: f"{count} fds: {d.sets()['s']}")


def wait_counted(d, task, key="all"):
    before = d.total("s", "calls", key) or 0
    wait_for(lambda: task.getppid(1) or (d.total("s", "calls", key) or 0) > before,
             f"task {task.tid} to be counted")


def catch_up(d, workload, name, tasks):
    """Waits until the daemon has dealt with all that went before. Returns what that added."""
    before = d.total("s", "calls") or 0
    marker = workload(name=name)
    # By the time a later match counts, all is decided. Some may still be being opened again.
    for task in marker, *tasks:
        wait_counted(d, task)
    marker.exit()
    return d.total("s", "calls") - before


def final_row(samples, key):
    return next(row for sample in samples for row in sample["rows"]
                if row["key"] == str(key) and row.get("gone"))


def keys(d):
    return {row["key"] for row in d.read("s")["rows"] if not row.get("gone")}


@pytest.mark.guest
def test_a_process_is_followed_through_restarts(daemon, workload, name, wrapper):
    d = daemon(config(f"process = {name}*"), wrapper=wrapper)
    assert ("scanning /proc" in d.sets()["s"].get("reason", "")) == bool(wrapper)
    workload().getppid(999)
    for round_ in 1, 2, 3:
        w = workload(name=f"{name}x")
        wait_fds(d, 1)
        w.getppid(100)
        w.exit()
        wait_fds(d, 0)
        assert d.total("s", "calls") == 100 * round_


def test_workers_count_once(daemon, workload, name, wrapper):
    master = workload(name=name)
    older, stranger = master.child(), master.child()
    stranger.rename("other")
    master.run("threads", 3)
    d = daemon(config(f"process = {name}"), wrapper=wrapper)
    later = master.child()
    tasks = [master, older, later, later.child(), older.child(), master.orphan(), later.thread()]
    noise = catch_up(d, workload, name, tasks)
    for task in [*tasks, stranger]:
        task.getppid(1000)
    master.run("each", "getppid", 10)
    master.run("brief-children", 20, "getppid", 1)
    assert d.total("s", "calls") == 7050 + noise


@pytest.mark.parametrize("key", ["pid", "tid"])
def test_an_id_listed_twice_counts_once(daemon, workload, key):
    w = workload()
    d = daemon(config(f"{key} = {w.pid}, {w.pid}"))
    w.getppid(11)
    assert d.total("s", "calls") == 11


def test_a_listed_parent_and_child_count_once(daemon, workload):
    parent = workload()
    child = parent.child()
    d = daemon(config(f"pid = {parent.pid}, {child.pid}"))
    for task in parent, child, child.child():
        task.getppid(11)
    assert d.total("s", "calls") == 33


@pytest.mark.alone("a stranger's orphan would mark it")
@pytest.mark.parametrize("key", ["pid", "process"])
def test_descendants_outlive_their_parent(daemon, workload, name, wrapper, key):
    parent = workload(name=name)
    d = daemon(config(f"{key} = {parent.pid if key == 'pid' else name}"), wrapper=wrapper)
    d.tick("s")
    with d.frozen():
        orphan = parent.orphan()
        parent.exit()
    wait_for(lambda: "anon_inode:[pidfd]" not in d.fds())
    for _ in range(20):
        d.tick("s")
        orphan.getppid(7)
    assert d.total("s", "calls") == 140
    orphan.exit()
    wait_fds(d, 0)
    value = d.value("s", "calls")
    assert value["total"] == 140
    assert key == "process" or not value.get("estimated")


@pytest.mark.alone("a stranger's orphan would mark it")
def test_brief_children_of_a_pid_are_exact_and_unmarked(daemon, workload, wrapper):
    w = workload()
    d = daemon(config(f"pid = {w.pid}"), wrapper=wrapper)
    for _ in range(10):
        w.run("brief-children", 50, "getppid", 3)
        d.tick("s")
    value = d.value("s", "calls")
    assert (value["total"], value.get("estimated")) == (1500, None)


@pytest.mark.alone("a stranger's orphan would mark it")
def test_the_workers_of_a_process_have_unmarked_intervals(daemon, workload, name, wrapper):
    master = workload(name=name)
    d = daemon(config(f"process = {name}"), wrapper=wrapper)
    for _ in range(10):
        master.run("brief-children", 5, "getppid", 2)
        workload().run("brief-children", 5, "exec", workload_path(), "getppid", 1)
        d.tick("s")
    # A scan cannot rule out a match that came and went.
    value = d.value("s", "calls")
    assert (value["total"], value.get("estimated", False)) == (100, bool(wrapper))


def test_a_daemon_that_forks_before_it_is_noticed(daemon, workload, name, wrapper):
    d = daemon(config(f"process = {name}"), wrapper=wrapper)
    with d.frozen():
        parent = workload(name=name)
        child = parent.orphan()
        parent.exit()
    wait_fds(d, 1)
    child.getppid(42)
    assert d.total("s", "calls") == 42


def test_an_orphan_that_cannot_be_traced_counts_once(daemon, workload, name):
    _, parent = [workload(name=name, uid=NOBODY) for _ in range(2)]
    d = daemon(config(f"process = {name}"), wrapper=SCANNING)
    with d.frozen():
        orphan = parent.orphan()
    noise = catch_up(d, workload, name, [parent, orphan])
    orphan.getppid(100)
    parent.getppid(1)
    assert d.total("s", "calls") == 101 + noise


def test_process_rows(daemon, workload, name, wrapper):
    parent = workload(name=name)
    d = daemon(config(f"process = {name}", "by = process"), wrapper=wrapper)
    child = parent.child()
    child.rename("helper")
    d.wait_counting("s", "calls", child.pid)
    parent.thread().getppid(5)
    child.getppid(70)
    assert d.total("s", "calls", parent.pid) == 5
    wait_for(lambda: row_of(d.read("s"), child.pid)["name"] == "helper")

    samples = d.samples("s")
    d.tick("s")
    child.getppid(7)
    child.exit()
    assert final_row(samples, child.pid)["values"]["calls"]["total"] == 77
    assert [row["key"] for row in next(samples)["rows"]] == [str(parent.pid)]
    wait_fds(d, 1)


def test_thread_rows(daemon, workload, wrapper):
    w = workload()
    early = w.thread()
    d = daemon(config(f"pid = {w.pid}", "by = thread"), wrapper=wrapper)
    tasks = [w, early, w.thread(), w.child()]
    for count, task in enumerate(tasks, 1):
        d.wait_counting("s", "calls", task.tid)
        task.getppid(count)
    assert [d.total("s", "calls", task.tid) for task in tasks] == [1, 2, 3, 4]
    samples = d.samples("s")
    d.tick("s")
    early.exit()
    assert final_row(samples, early.tid)["values"]["calls"]["total"] == 2


def test_a_tid_stands_alone(daemon, workload):
    w = workload()
    thread = w.thread()
    d = daemon(config(f"tid = {thread.tid}"))
    for task in w, thread, thread.thread(), thread.child():
        task.getppid(9)
    thread.exit()
    wait_fds(d, 0)
    assert d.total("s", "calls") == 9


def test_a_thread_is_no_pid(daemon, workload):
    w = workload()
    thread = w.thread()
    entry = daemon(config(f"pid = {thread.tid}")).sets()["s"]
    assert entry["state"] == "failed"
    assert f"{thread.tid} is a thread of process {w.pid}" in entry["reason"]


@pytest.mark.parametrize("by", ["total", "process"])
def test_attaching_under_thread_churn(daemon, workload, name, by):
    d = daemon(config(f"process = {name}", f"by = {by}", "events = page-faults, task-clock"))
    for round_ in range(1, 6):
        w = workload()
        w.run("churn", 4, 2000)
        w.rename(name)
        wait_for(lambda: d.sets()["s"]["fds"] > 0, lambda: f"{d.fds()} {d.read('s')} {d.sets()}")
        key = w.pid if by == "process" else "all"
        w.run("churn-getppid", 250)
        for sample in d.samples("s", count=5):
            assert "reason" not in row_of(sample, key)["values"]["calls"]
        w.run("churn-stop")
        value = d.value("s", "calls", key)
        assert value["total"] == 1000 * (round_ if by == "total" else 1)
        # It was running before it was noticed.
        assert value["estimated"]
        w.exit()
        wait_fds(d, 0)


def test_a_process_that_never_holds_still_is_exact_or_marked(daemon, workload):
    w = workload()
    # Opening these takes long enough for the others to be replaced many times.
    w.run("threads", 1000)
    w.run("churn", 64, 100)
    d = daemon(config(f"pid = {w.pid}"))
    calls = w.run("churn-getppid", 10)
    w.run("churn-stop")
    value = d.value("s", "calls")
    if value.get("estimated"):
        assert value["total"] <= calls
        assert f"process {w.pid} " in d.sets()["s"]["reason"]
    else:
        assert value["total"] == calls


def test_attaching_under_fork_churn(daemon, workload, name):
    d = daemon(config(f"process = {name}"))
    w = workload()
    w.rename(name)
    children = [w.child() for _ in range(30)]
    noise = catch_up(d, workload, name, [w, *children])
    for child in children:
        child.getppid(10)
    assert d.total("s", "calls") == 300 + noise


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_zombie_leader(daemon, workload, wrapper, when):
    w = workload()
    if when == "before":
        w.leader_exit()
    d = daemon(config(f"pid = {w.pid}", "by = process"), wrapper=wrapper)
    if when == "after":
        w.leader_exit()
    samples = d.samples("s")
    d.tick("s")
    w.getppid(31)
    w.exit()
    assert final_row(samples, w.pid)["values"]["calls"]["total"] == 31


def test_a_thread_that_execs_becomes_the_leader(daemon, workload, wrapper):
    child = workload().child()
    thread = child.thread()
    d = daemon(config(f"pid = {child.pid}", "by = thread"), wrapper=wrapper)
    thread.send("exec", workload_path())
    child.wait()
    wait_counted(d, child, child.pid)
    wait_for(lambda: keys(d) == {str(child.pid)})


def test_a_thread_that_execs_before_it_is_seen(daemon, workload, wrapper):
    child = workload().child()
    d = daemon(config(f"pid = {child.pid}", "by = thread"), wrapper=wrapper)
    with d.frozen():
        child.thread().send("exec", workload_path())
        child.wait()
    wait_counted(d, child, child.pid)
    assert d.value("s", "calls", child.pid)["estimated"]


@pytest.mark.parametrize("stalled", [False, True])
def test_a_child_of_clone_parent_counts_once(daemon, workload, name, wrapper, tmp_path, stalled):
    """It has the counters of the process that made it, but that one's parent."""
    program = shutil.copy(workload_path(), tmp_path / name)
    maker = workload().child()
    maker.rename(name)
    d = daemon(config(f"process = {name}"), wrapper=wrapper)
    with d.frozen() if stalled else contextlib.nullcontext():
        sibling = maker.sibling()
        sibling.run("exec", workload_path())
        sibling.run("exec", program)
    noise = catch_up(d, workload, name, [maker, sibling])
    sibling.getppid(100)
    maker.getppid(1)
    assert d.total("s", "calls") == 101 + noise


def test_a_reused_pid_is_a_new_row(daemon, workload, name, wrapper, tmp_path):
    program = shutil.copy(workload_path(), tmp_path / name)
    first = workload(path=program)
    d = daemon(config(f"process = {name}", "by = process"), wrapper=wrapper)
    old = row_of(d.tick("s"), first.pid)["id"]
    samples = d.samples("s")
    d.tick("s")
    first.getppid(30)
    with d.frozen():
        first.exit()
        second = subprocess.Popen([binary("tests/workload/with_pid"), str(first.pid), program],
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert int(read_line(second.stdout)) == first.pid
    with second:
        assert final_row(samples, first.pid)["values"]["calls"]["total"] == 30
        assert d.wait_counting("s", "calls", first.pid) == 0
        second.stdin.write(b"getppid 4\n")
        d.wait_total("s", "calls", 4, first.pid)
        assert row_of(d.read("s"), first.pid)["id"] != old


def test_a_pid_namespace_where_the_connector_is_silent(daemon):
    d = daemon(config("process = counterd", "by = process"),
               wrapper=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    assert "scanning /proc" in d.sets()["s"]["reason"]
    # The daemon is a process like any other.
    assert keys(d) == {"1"}
    os.kill(int(Path(f"/proc/{d.pid}/task/{d.pid}/children").read_text()), signal.SIGTERM)
    assert d.wait() == 0


def test_a_long_name_matches_what_the_kernel_keeps(daemon, workload, name):
    long = name.ljust(14, "x") + "é-server"
    w = workload(name=long)
    d = daemon(config(f"process = {long}", "by = process"))
    assert row_of(d.read("s"), w.pid)["name"] == long[:14] + "\\xc3"


def test_hostile_names(daemon, workload):
    names = [b'"a",b', b"\x1b[2J\x07", b"\xff\xc3", b") R 1 (", b"a\nb\r", b"\\", b"=1+1"]
    w = workload()
    d = daemon(config(f"pid = {w.pid}", "by = thread"))
    expected = {}
    for raw in names:
        thread = w.thread()
        thread.rename(raw)
        expected[str(thread.tid)] = raw.decode(errors="backslashreplace")

    def shown(sample):
        return {row["key"]: row["name"] for row in sample["rows"] if row["key"] in expected}

    wait_for(lambda: shown(d.read("s")) == expected, lambda: shown(d.read("s")))
    assert shown(json.loads(d.ctl("read", "s", "--json").stdout)) == expected
    assert not set(d.ctl("read", "s").stdout) & set("\x1b\x07\r")
    rows = list(csv.reader(io.StringIO(d.ctl("read", "s", "--csv").stdout)))
    assert len(rows) == len(names) + 2 and len(set(map(len, rows))) == 1


def test_children_born_while_the_daemon_was_dead(workload, name, wrapper):
    master = workload(name=name)
    with Service(config(f"process = {name}"), wrapper=wrapper) as d:
        tasks = [master, master.child()]
        d.tick("s")
        d.tick("s")
        d.kill()
        tasks += [master.child(), master.orphan(), tasks[1].child()]
        for task in tasks:
            task.getppid(100)
        d.start()
        noise = catch_up(d, workload, name, tasks)
        for task in tasks:
            task.getppid(1)
        assert d.total("s", "calls") == 505 + noise


def test_a_reload_adds_events_to_descendants(daemon, workload, name, wrapper):
    master = workload(name=name)
    older = master.child()
    older.rename("other")
    d = daemon(config(f"process = {name}"), wrapper=wrapper)
    tasks = [master, master.child(), master.orphan()]
    noise = catch_up(d, workload, name, tasks)
    d.reload(config(f"process = {name}", "event.writes = syscalls:sys_enter_write"))
    tasks.append(tasks[1].child())
    for task in [*tasks, older]:
        task.getppid(2)
        task.writes(3, 1)
    assert (d.total("s", "calls"), d.total("s", "writes")) == (8 + noise, 12)


def test_units(daemon, workload, cgroup, name):
    early = cgroup.child(f"system.slice/{name}.service")
    d = daemon(config(f"unit = {name}, {name}@*.service", "by = cgroup"))
    cgroup.child(f"machine.slice/box.scope/system.slice/{name}.service")
    late = cgroup.child(f"system.slice/system-a\\x2db.slice/{name}@a\\x2db.service")
    d.wait_counting("s", "calls", late)
    workload(cgroup=early.child("payload")).getppid(3)
    workload(cgroup=late).getppid(40)
    assert {row["key"]: row["values"]["calls"]["total"] for row in d.read("s")["rows"]} == {
        early.name: 3, late.name: 40}


def test_without_cgroup2_only_those_sets_fail(daemon, cgroup):
    hide = 'umount -a -l -t cgroup2 && exec "$@"'
    d = daemon(config("unit = *.service") + "[set other]\nevents = page-faults\n",
               wrapper=["unshare", "--mount", "--propagation=private", "sh", "-c", hide, "sh"])
    assert "cgroup2 is not mounted" in d.sets()["s"]["reason"]
    assert [entry["state"] for entry in d.sets().values()] == ["failed", "counting"]


def test_max_rows(daemon, workload, name):
    processes = {str(w.pid): w for w in [workload(name=name) for _ in range(5)]}
    d = daemon(config(f"process = {name}", "by = process", "max-rows = 3"))
    sample = d.tick("s")
    assert (len(sample["rows"]), sample["omittedRows"]) == (3, 2)
    assert "max-rows" in d.sets()["s"]["reason"]
    wait_for(lambda: d.perf_fd_count() <= 4 + len(online_cpus()),
             "an fd for each row, the tracepoint's anchor, and a ring for each CPU")
    for key in list(keys(d))[:2]:
        processes.pop(key).exit()
    wait_for(lambda: keys(d) == set(processes))
    wait_for(lambda: not d.tick("s").get("omittedRows"))


def test_the_fd_limit(daemon, workload, name):
    master = workload(name=name)
    children = [master.child() for _ in range(99)]
    d = daemon(config(f"process = {name}", "by = process", "events = page-faults, minor-faults"),
               rlimits={resource.RLIMIT_NOFILE: (64, 256)})
    sample = d.tick("s")
    assert 64 < 3 * len(sample["rows"]) < 256 - 64
    assert len(sample["rows"]) + sample["omittedRows"] == 100
    assert "fds" in d.sets()["s"]["reason"]
    for stream in [d.samples("s") for _ in range(10)]:
        assert next(stream)["omittedRows"] > 0

    for child in children[:80]:
        child.exit()
    wait_for(lambda: len(keys(d)) == 20 and not d.tick("s").get("omittedRows"))
    for child in children[80:]:
        d.wait_counting("s", "calls", child.pid)
        child.getppid(6)
    assert [row["values"]["calls"]["total"] for row in d.read("s")["rows"]].count(6) == 19


@pytest.mark.alone("fills other daemons' tables")
@pytest.mark.parametrize("engine", ["perf", "bpf"])
@pytest.mark.parametrize("by", ["total", "process", "thread"])
def test_churn_leaves_nothing_behind(daemon, workload, by, engine):
    def fd_count():
        # The BPF tables grow with whatever else the machine does.
        return d.fd_count() - d.fds().count("anon_inode:bpf-map")

    w = workload()
    w.run("threads", 10)
    # Freed memory must come back at once, for the size to mean anything.
    d = daemon(f"[set s]\nevents = page-faults\npid = {w.pid}\nby = {by}\ninterval = 20ms\n"
               f"engine = {engine}\n",
               env={"ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"})
    rows = len(d.tick("s")["rows"])
    fds = fd_count()

    def churn(count):
        for _ in range(count // 500):
            w.run("each", "brief-children", 50, "sleep", 1000)
            # Each time, so that no backlog is larger than those of the warm-up could be.
            wait_for(lambda: len(d.tick("s")["rows"]) == rows and fd_count() <= fds)
        return d.rss()

    warm = churn(1000)
    assert churn(10000 if by == "process" else 2000) - warm < 1 << 20


def test_an_idle_daemon_sleeps(daemon, workload, cgroup):
    w = workload()
    d = daemon(f"[set s]\nevents = page-faults\ninterval = 1h\ncgroup = {cgroup}/*\nengine = perf")

    def wakeups():
        return Path(f"/proc/{d.pid}/schedstat").read_text().split()[2]

    def rests():
        before = wakeups()
        w.run("brief-children", 5, "sleep", 240000)
        return wakeups() == before

    wait_for(rests)
