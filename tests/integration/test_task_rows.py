"""The processes and threads of a cgroup or unit, and the labels of a task's row."""

import os
import subprocess

import pytest

from harness import TIMEOUT, row_of, wait_for, workload_argv
from harness.installed import installed, new_slice, set_of, unique_name
from harness.truth import assert_counted, history

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


def live(samples):
    return {int(row["key"]) for row in samples[-1]["rows"] if not row.get("gone")}


@pytest.mark.parametrize("kind", [pytest.param("unit", marks=pytest.mark.guest), "cgroup"])
def test_the_tasks_of_a_unit(daemon, workload, kind):
    name = unique_name()
    with new_slice() as root:
        unit = root.child(f"{name}.service")
        old, stranger = workload(cgroup=unit), workload(cgroup=root.child("other"))
        old_thread = old.thread()
        old.getppid(9000)
        target = f"unit = {name}" if kind == "unit" else f"cgroup = {unit}"
        d = installed(daemon, set_of("process", target, "by = process"),
                      set_of("thread", target, "by = thread"))
        new_thread, below = old.thread(), workload(cgroup=unit.child("below"))
        for task, calls in (old, 1), (old_thread, 20), (new_thread, 300), (below, 4), (stranger, 5):
            task.getppid(calls)
        brief = stranger.run("in-cgroup", unit.path, "getppid", 60)
        others = {below.pid: 4, brief: 60}
        samples = assert_counted(d, "process", {old.pid: 321, **others})
        assert live(samples) == {old.pid, below.pid}
        assert_counted(d, "thread", {old.tid: 1, old_thread.tid: 20, new_thread.tid: 300, **others})


@pytest.mark.parametrize("by", ["process", "thread"])
def test_rows_follow_moves(daemon, workload, cgroup, by):
    a, b = cgroup.child("a"), cgroup.child("b")
    task = workload(cgroup=a)
    d = installed(daemon, set_of("a", f"cgroup = {a}", f"by = {by}"),
                  set_of("b", f"cgroup = {b}", f"by = {by}"),
                  set_of("both", f"cgroup = {cgroup}", f"by = {by}"))
    task.getppid(1)
    b.add(task.pid)
    task.getppid(20)
    assert not live(assert_counted(d, "a", {task.pid: 1}))
    a.add(task.pid)
    task.getppid(300)
    assert_counted(d, "a", {task.pid: 301})
    assert not live(assert_counted(d, "b", {task.pid: 20}))
    samples = assert_counted(d, "both", {task.pid: 321})
    assert not any(row.get("gone") for sample in samples for row in sample["rows"])


def test_counts_are_split_where_a_running_task_moves(daemon, cgroup):
    a, b = cgroup.child("a"), cgroup.child("b")
    d = installed(daemon, set_of("a", f"cgroup = {a}", "by = process"),
                  set_of("b", f"cgroup = {b}", "by = thread"),
                  set_of("cgroups", f"cgroup = {cgroup}/*", "by = cgroup"))
    words = ["getppid", 5000]
    for child, calls in (a, 1), (b, 20), (a, 300):
        words += [",", "join", child.path / "cgroup.procs", ",", "getppid", calls]
    with d.frozen():
        mover = subprocess.Popen(workload_argv(*words))
        assert mover.wait(TIMEOUT) == 0
    assert_counted(d, "a", {mover.pid: 301})
    assert_counted(d, "b", {mover.pid: 20})
    assert_counted(d, "cgroups", {a: 301, b: 20})


def labels(d, name, task):
    task.getppid(1)
    row = row_of(d.tick(name), task.tid) or {}
    return {key: row.get("labels", {}).get(key) for key in ("cgroup", "pid")}


@pytest.mark.parametrize("kind, engine", [("machine", "auto"), ("cgroup", "auto"),
                                          ("process", "auto"), ("pid", "auto"), ("pid", "perf")])
def test_labels(daemon, workload, cgroup, kind, engine):
    name, first = unique_name(), cgroup.child("a/b")
    task = workload(cgroup=first, name=name)
    thread = task.thread()
    target = {"machine": "", "cgroup": f"cgroup = {cgroup}", "process": f"process = {name}",
              "pid": f"pid = {task.pid}"}[kind]
    d = installed(daemon, set_of("process", target, "by = process", engine=engine),
                  set_of("thread", target, "by = thread", engine=engine),
                  set_of("cgroups", f"cgroup = {cgroup}/**", "by = cgroup", engine=engine))

    def wait_labels(key):
        for title, who in ("process", task), ("thread", task), ("thread", thread):
            wait_for(lambda: labels(d, title, who) == {"cgroup": key, "pid": str(task.pid)},
                     lambda: f"{key} in {labels(d, title, who)}")

    thread.getppid(1)
    history(d, "thread")
    assert labels(d, "thread", thread)["pid"] == str(task.pid)
    wait_labels(first.name)
    if engine == "auto":
        cgroup.child(os.fsdecode(b'odd "\xff')).add(task.pid)
        key = f'{cgroup}/odd "\\xff'
        wait_labels(key)
        assert row_of(d.tick("cgroups"), key)


def test_labels_of_a_task_whose_cgroup_has_gone_too(daemon, workload, cgroup):
    starter = workload()
    d = installed(daemon, set_of("s", f"cgroup = {cgroup}", "by = process"))
    with d.frozen(), cgroup.child("job") as job:
        pid = starter.run("in-cgroup", job.path, "getppid", 10)
    last = [row for sample in assert_counted(d, "s", {pid: 10}) for row in sample["rows"]][-1]
    assert last["gone"]
    assert (last["labels"]["cgroup"], last["labels"]["pid"]) == (job.name, str(pid))
