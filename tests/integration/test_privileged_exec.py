"""At some execs the kernel takes a task's perf events away. BPF counts on; perf marks the loss."""

import contextlib
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import NOBODY, counterctl, machine, read_line, wait_for, workload_argv, workload_path
from harness.daemon import counterctl_argv, environment
from harness.installed import away, installed, set_of, unique_name
from harness.truth import assert_counted, counted, history, values

pytestmark = [pytest.mark.root, pytest.mark.tracepoints]

# Neither root nor nobody, so that it is another user to both.
STRANGER = 65533
sources = pytest.mark.parametrize("connector", [True, False], ids=["notified", "scanning"])


@pytest.fixture
def program():
    """Makes a copy of the workload, on a mount of its own as /tmp may be nosuid."""
    def make(kind):
        path = shutil.copy(workload_path(), Path(directory, kind))
        os.chown(path, STRANGER, STRANGER)
        os.chmod(path, {"setuid": 0o4755, "setgid": 0o2755, "unreadable": 0o711}.get(kind, 0o755))
        if kind == "capabilities":
            # Revision 2, effective, with CAP_NET_BIND_SERVICE permitted.
            os.setxattr(path, "security.capability",
                        struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0))
        return path

    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        machine.mount("none", directory, "tmpfs")
        yield make
        machine.libc.umount2(directory.encode(), machine.MNT_DETACH)


def every_target(fixture, task, name, engine, **options):
    """Sets that all have `task`. Returns the daemon, and each set's key for that task."""
    sets = {"process": [f"process = {name}"], "pid": [f"pid = {task.pid}"],
            "tid": [f"tid = {task.pid}"], "processes": [f"pid = {task.pid}", "by = process"],
            "threads": [f"pid = {task.pid}", "by = thread"]}
    d = installed(fixture, *[set_of(key, *lines, engine=engine) for key, lines in sets.items()],
                  **options)
    return d, {key: task.pid if len(lines) > 1 else "all" for key, lines in sets.items()}


@pytest.mark.parametrize("engine, connector", [("auto", False), ("perf", False), ("perf", True)],
                         ids=["bpf", "scanning", "notified"])
@pytest.mark.parametrize("who", ["target", "child"])
@pytest.mark.parametrize("kind, how", [("setuid", "frozen"), ("setgid", "frozen"),
                                       ("capabilities", "frozen"), ("unreadable", "frozen"),
                                       ("setuid", "killed")])
def test_a_program_that_ends_unseen(service, workload, program, engine, connector, who, kind, how):
    name = unique_name()
    parent = workload(name=name, uid=NOBODY)
    d, keys = every_target(service, parent, name, engine, connector=connector)
    parent.getppid(1000)
    with away(d, how):
        if who == "child":
            parent.run("brief-children", 1, "exec", program(kind), "getppid", 50)
        else:
            parent.run("exec", program(kind))
            parent.getppid(50)
            parent.exit()
    for set_name in ("process", "pid") if who == "child" else keys:
        assert_counted(d, set_name, {keys[set_name]: 1050}, engine, optional=[parent.pid])
    if who == "child":
        assert_counted(d, "tid", 1000, engine)


def wait_counted(d, task, set_name, key):
    before = d.total(set_name, "n", key)
    wait_for(lambda: task.getppid(1) or d.total(set_name, "n", key) > before,
             f"task {task.tid} to be counted in {set_name}")


@sources
@pytest.mark.parametrize("kind, how", [("setuid", "running"), ("capabilities", "running"),
                                       ("unreadable", "running"), ("setuid", "killed")])
def test_a_program_that_lives_on_is_opened_again(service, workload, program, connector, kind, how):
    name = unique_name()
    w = workload(name=name, uid=NOBODY)
    d, keys = every_target(service, w, name, "perf", connector=connector)
    with away(d, how) if how == "killed" else contextlib.nullcontext():
        w.run("exec", program(kind))
    for set_name, key in keys.items():
        wait_counted(d, w, set_name, key)
    before = {set_name: d.total(set_name, "n", key) for set_name, key in keys.items()}
    w.getppid(50)
    for set_name, key in keys.items():
        value = d.value(set_name, "n", key)
        assert (value["total"], value["estimated"]) == (before[set_name] + 50, True), set_name


@sources
def test_a_child_that_gives_up_its_privilege_is_opened_again(daemon, workload, program, connector):
    """As under sudo: by the time that it is looked at, it is like any other process."""
    w = workload(uid=NOBODY)
    d = installed(daemon, set_of("s", f"pid = {w.pid}", engine="perf"), connector=connector)
    with d.frozen():
        child = w.child()
        child.run("exec", program("unreadable"))
        child.run("exec", workload_path())
    wait_counted(d, child, "s", "all")
    before = d.total("s", "n")
    child.getppid(50)
    w.getppid(5)
    value = d.value("s", "n")
    assert (value["total"], value["estimated"]) == (before + 55, True)


@pytest.mark.group("forks")
@sources
@pytest.mark.parametrize("how", ["frozen", "killed"])
def test_an_unrecorded_exec_that_leaves_no_trace(service, workload, program, connector, how):
    """The process ends up with the name and the privileges that it had."""
    name = unique_name()
    cpu = machine.online_cpus()[0]
    w, filler = workload(name=name, uid=NOBODY, cpu=cpu), workload(cpu=cpu)
    # A thread that is there again after the exec must not vouch for the process.
    w.thread()
    d, keys = every_target(service, w, name, "perf", connector=connector)
    with away(d, how):
        filler.run("brief-threads", 2000, "getppid", 0)
        w.run("exec", program("unreadable"))
        w.run("exec", workload_path())
        w.rename(name)
        w.thread()
    for set_name, key in keys.items():
        wait_counted(d, w, set_name, key)


@pytest.mark.group("forks")
@sources
@pytest.mark.parametrize("execs", [False, True], ids=["no-exec", "exec"])
def test_a_busy_process_keeps_its_counters_only_if_they_run(daemon, workload, program, connector,
                                                            execs):
    name = unique_name()
    cpu = machine.online_cpus()[0]
    w, filler = workload(name=name, uid=NOBODY, cpu=cpu), workload(cpu=cpu)
    d, keys = every_target(daemon, w, name, "perf", connector=connector)
    with d.frozen():
        filler.run("brief-threads", 2000, "getppid", 0)
        if execs:
            w.run("exec", program("unreadable"))
            w.run("exec", workload_path())
            w.rename(name)
        # It lasts past the second for which counters stay open in any case.
        w.send("bursts", 20_000, 100, "getppid", 10)
    # An orphan that anything else on the machine has just left may be sharing the counters.
    doubted = set()
    while w.busy():
        doubted |= {title for title, entry in d.sets().items()
                    if "started unobserved" in entry.get("reason", "")}
    w.wait()
    for set_name, key in keys.items():
        # A listed thread's counters are always opened again.
        if not execs and set_name != "tid":
            value = d.value(set_name, "n", key)
            excused = set_name in doubted and value.get("estimated")
            assert value["total"] == 200_000 or excused, set_name
    for set_name, key in keys.items():
        wait_counted(d, w, set_name, key)


@pytest.mark.group("forks")
@sources
def test_an_orphan_of_unknown_ancestry_that_lost_its_counters(service, workload, program,
                                                              connector):
    w = workload(uid=NOBODY)
    d = installed(service, set_of("s", f"pid = {w.pid}", engine="perf"), connector=connector)
    with away(d, "killed"):
        orphan = w.orphan()
        orphan.run("exec", program("unreadable"))
    seen = len(history(d, "s", ticks=6))
    orphan.getppid(10)
    later = counted(history(d, "s")[seen:])["all"]
    assert later.deltas == 10 or later.incomplete


@pytest.mark.alone("a stranger's orphan would mark it")
@sources
def test_other_execs_mark_nothing(daemon, workload, program, connector):
    w = workload()
    d = installed(daemon, set_of("s", f"pid = {w.pid}", engine="perf"), connector=connector)
    subprocess.run([program("setuid"), "getppid", "1"], check=True, timeout=60)
    w.run("brief-children", 20, "exec", workload_path(), "getppid", 1)
    for task in w.child(), w:
        task.run("exec", workload_path())
        task.getppid(10)
    # Long enough for several scans.
    history(d, "s", ticks=10)
    assert_counted(d, "s", 40)


@pytest.mark.group("forks")
@sources
def test_lost_records_mark_their_interval(daemon, workload, program, connector):
    w = workload(cpu=machine.online_cpus()[0])
    d = installed(daemon, set_of("s", f"pid = {w.pid}", engine="perf"), connector=connector)
    with d.frozen():
        # A fork and an exit take 80 bytes, of a ring's 128 KiB.
        w.run("brief-threads", 2000, "getppid", 1)
        w.run("brief-children", 1, "exec", program("setuid"), "getppid", 50)
    assert_counted(d, "s", 2050, "perf")
    wait_for(lambda: not values(history(d, "s", ticks=1))[-1][1].get("incomplete"),
             "an interval without the mark")


def may_count(uid):
    if uid and machine.paranoid() > 2:
        pytest.skip("perf_event_paranoid lets only root count")


@pytest.mark.parametrize("uid", [0, NOBODY], ids=["root", "nobody"])
@pytest.mark.parametrize("who", ["command", "child"])
@pytest.mark.parametrize("kind", ["setuid", "capabilities", "unreadable", "plain"])
def test_stat_says_so(program, uid, who, kind):
    may_count(uid)
    command = [program(kind), "faults", 10]
    if who == "child":
        command = workload_argv("brief-children", 1, "exec", *command)
    result = counterctl("stat", "-e", "faults:u", *command, uid=uid)
    # Root may read any file, and has every capability already.
    loses = kind == "setuid" or (uid != 0 and kind != "plain")
    assert result.stderr.count("incomplete") == loses, result.stderr


@pytest.mark.parametrize("uid", [0, NOBODY], ids=["root", "nobody"])
@pytest.mark.parametrize("kind", ["setuid", "plain"])
def test_stat_on_a_process_says_so(workload, program, uid, kind):
    may_count(uid)
    w = workload(uid=uid)
    thread = w.thread()
    with subprocess.Popen(counterctl_argv("stat", "-x;", "--log-fd", 1, "-I", 20, "-e", "faults:u",
                                          "-p", w.pid),
                          env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True, **machine.as_user(uid)) as process:
        try:
            assert read_line(process.stdout)
            thread.run("brief-children", 1, "exec", program(kind), "faults", 10)
        finally:
            process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert errors.count("incomplete") == (kind == "setuid"), errors
