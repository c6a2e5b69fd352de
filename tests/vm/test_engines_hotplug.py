"""The rows of both engines while CPU 1 goes and returns. test_hotplug.py has the totals."""

import pytest

from harness import GETPPID, row_of

from .test_hotplug import cpu_comes_back, set_online, wait_until_seen  # noqa: F401


@pytest.mark.parametrize("lines, key", [
    ("cgroup = {cgroup}\nby = cgroup\nengine = perf", "{cgroup}"),
    ("cgroup = {cgroup}\nby = cgroup\nengine = bpf", "{cgroup}"),
    ("cgroup = {cgroup}\nby = cpu\nengine = perf", "1"),
    ("cgroup = {cgroup}\nby = cpu\nengine = bpf", "1"),
    ("by = process", "{pid}"),
], ids=["cgroup-perf", "cgroup-bpf", "cpu-perf", "cpu-bpf", "process"])
def test_a_cpu_that_comes_late_and_goes(lines, key, daemon, workload, cgroup):
    set_online(False)
    task = workload(cgroup=cgroup)
    lines, key = (text.format(cgroup=cgroup, pid=task.pid) for text in (lines, key))
    d = daemon(f"[set s]\nevents = page-faults, {GETPPID}\ninterval = 100ms\n{lines}\n")
    for _ in range(2):
        set_online(True)
        total = wait_until_seen(d, "s", task, key)
        task.getppid(1000)
        set_online(False)
        task.getppid(5)
        d.wait_total("s", GETPPID, total + (1000 if key == "1" else 1005), key)
        d.tick("s")
        d.tick("s")
        reason = row_of(d.tick("s"), key)["values"][GETPPID].get("reason")
        assert reason == ("offline" if key == "1" else None)
