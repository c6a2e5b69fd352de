"""The workload is every other test's ruler, so it is checked against perf."""

import contextlib
import os
import subprocess

import pytest

from harness import GETPPID, TIMEOUT, workload_argv

pytestmark = pytest.mark.tracepoints


@contextlib.contextmanager
def perf_counts(*arguments):
    """Yields a list that holds, after the block, what perf stat counted during it."""
    control_read, control_write = os.pipe()
    ack_read, ack_write = os.pipe()
    perf = subprocess.Popen(
        ["perf", "stat", "-x;", "-D-1", f"--control=fd:{control_read},{ack_write}",
         *map(str, arguments), "--", "cat"],
        stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        pass_fds=(control_read, ack_write))
    os.close(control_read)
    os.close(ack_write)
    counts = []
    try:
        os.write(control_write, b"enable\n")
        assert os.read(ack_read, 16).startswith(b"ack")
        yield counts
    finally:
        output = perf.communicate(timeout=TIMEOUT)[1]
        os.close(control_write)
        os.close(ack_read)
    counts += [int(line.split(";")[0]) for line in output.splitlines() if ";" in line]


def test_one_task_is_exact(workload):
    task = workload()
    events = f"{GETPPID},syscalls:sys_enter_write,page-faults,mem:{task.address():#x}:wu"
    with perf_counts("-p", task.pid, "-e", events) as counts:
        task.getppid(1234)
        task.writes(56, 5000)
        task.faults(5000)
        task.stores(78)
    assert counts == [1234, 56, 5000, 78]


def test_threads_and_children_are_exact(workload):
    task = workload()
    with perf_counts("-p", task.pid, "-e", GETPPID) as counts:
        task.run("threads", 3)
        assert task.run("each", "getppid", 1) == 3
        task.run("brief-threads", 2, "getppid", 10)
        task.run("brief-children", 4, "getppid", 100)
        task.run("bursts", 5, 1000, "getppid", 1000)
        for other in task.thread(), task.child(), task.orphan():
            other.getppid(10000)
            other.exit()
        task.run("churn", 2, 200)
        assert task.run("churn-getppid", 100000) == 200000
        assert task.run("churn-stop") >= 2
        task.leader_exit()
        task.getppid(4)
    assert counts == [235427]


def test_one_shot_form_is_exact():
    result = subprocess.run(
        ["perf", "stat", "-x;", "-e", GETPPID, "--",
         *workload_argv("getppid", 5, ",", "brief-threads", 2, "getppid", 10, ",", "exit", 3)],
        stderr=subprocess.PIPE, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stderr.split(";")[0]) == (3, "25")


def test_name_and_cgroup(workload, cgroup):
    inner = cgroup.child("a/b")
    task = workload(cgroup=inner, name=b"a \xff\n")
    with open(f"/proc/{task.pid}/comm", "rb") as comm, open(f"/proc/{task.pid}/cgroup") as groups:
        assert comm.read() == b"a \xff\n\n"
        assert f"0::/{inner}\n" in groups.read()
