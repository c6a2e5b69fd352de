"""The workload is every other test's ruler, so it is checked against perf."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import GETPPID, TIMEOUT, workload_argv
from harness.disk import LoopDevice
from harness.measures import new_tag
from harness.perf import filtered, perf_counts

pytestmark = pytest.mark.tracepoints


def test_one_task_is_exact(workload):
    task = workload()
    events = f"{GETPPID},syscalls:sys_enter_write,page-faults,mem:{task.address():#x}:wu"
    with perf_counts("-p", task.pid, "-e", events) as counts:
        task.getppid(1234)
        task.writes(56, 5000)
        task.faults(5000)
        task.stores(78)
    assert counts == [1234, 56, 5000, 78]


@pytest.mark.group("forks")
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


def test_fields_are_as_asked(workload):
    task, tag = workload(), new_tag()
    with perf_counts("-p", task.pid, *filtered(
            f"syscalls:sys_enter_lseek if fd == {tag} && whence == 7 && offset >= 150",
            f"syscalls:sys_enter_fallocate if fd == {tag} && offset < 150",
            "syscalls:sys_enter_faccessat",
            f"signal:signal_generate if sig == {signal.SIGURG:d}")) as counts:
        task.seeks(30, tag, 100, step=10, whence=7)
        task.run("allocates", 30, tag, 100, 10)
        task.run("accesses", 12, "/nowhere")
        task.run("signals", 9, task.pid, int(signal.SIGURG))
    assert counts == [25, 5, 12, 9]


def test_times_agree_with_schedstat(workload):
    cpu = min(os.sched_getaffinity(0))
    task, rival = workload(cpu=cpu), workload(cpu=cpu)
    assert task.run("sleep", 10_000) >= 10_000_000
    before = task.schedstat()
    with rival.spinning():
        task.run("burn", 50_000)
    task.wait_asleep()
    gain = task.schedstat() - before
    assert gain.ran >= 50_000_000 and gain.waited > 0


def test_disk_requests_agree_with_the_device(workload):
    task = workload()
    with LoopDevice() as disk:
        before = disk.stat()
        task.run("disk-reads", 300, 8192, 200, disk.path, 0)
        task.run("disk-writes", 20, 4096, 1, disk.path, 1 << 20)
        assert disk.stat() - before == (300, 300 * 8192, 20, 20 * 4096)


def test_packets_agree_with_the_namespace(workload):
    def snmp(protocol):
        names, numbers = (line.split()[1:] for line in (net / "snmp").read_text().splitlines()
                          if line.startswith(f"{protocol}:"))
        return dict(zip(names, map(int, numbers)))

    task = workload()
    net = Path(f"/proc/{task.pid}/net")
    task.run("netns")
    sender = task.run("udp-socket", 1)
    task.run("drop-all", task.run("udp-socket", 2))
    task.run("datagrams", 10, 100, sender, 2)
    task.run("datagrams", 3, 100, sender, 3)
    assert task.run("retransmits", 1, 4) == snmp("Tcp")["RetransSegs"] >= 1
    assert {"OutDatagrams": 13, "InErrors": 10, "NoPorts": 3}.items() <= snmp("Udp").items()
