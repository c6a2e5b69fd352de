"""Sets that count the same event share its counters and the BPF programs, and nothing else."""

from collections import Counter

import pytest

from harness.installed import installed, set_of, unique_name
from harness.truth import assert_counted

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


def kernel_fds(d):
    return Counter(fd for fd in d.fds() if "perf_event" in fd or "bpf" in fd or "btf" in fd)


@pytest.mark.parametrize("kind", ["cgroup", "process"])
def test_fifty_sets_take_the_fds_of_one(daemon, workload, cgroup, kind):
    name = unique_name()
    sets = [set_of(f"s{i}", "events = page-faults, task-clock",
                   f"cgroup = {cgroup}/{i}-*" if kind == "cgroup" else f"process = {name}-{i}")
            for i in range(50)]
    tasks = {i: workload(cgroup=cgroup.child(f"{i}-a"), name=f"{name}-{i}") for i in (0, 31, 49)}
    one, fifty = installed(daemon, sets[0]), installed(daemon, *sets)
    for d in one, fifty:
        d.tick("s0")
    few = kernel_fds(one)
    assert few["anon_inode:[perf_event]"] >= 3
    assert kernel_fds(fifty) == few

    one.reload("".join(sets))
    for i, task in tasks.items():
        task.getppid(100 + i)
    for d in one, fifty:
        for i in tasks:
            assert_counted(d, f"s{i}", 100 + i)
    assert kernel_fds(one) == few


@pytest.mark.guest
def test_one_set_comes_and_goes_without_a_trace_in_the_others(daemon, workload, cgroup):
    name = unique_name()
    task = workload(cgroup=cgroup, name=name)
    first, twin, process, late = (set_of(title, target) for title, target in [
        ("first", f"cgroup = {cgroup}"), ("twin", f"cgroup = {cgroup}"),
        ("process", f"process = {name}"), ("late", f"process = {name}")])
    d = installed(daemon, first, twin, process)
    task.getppid(1)
    d.call("Disable", set="first")
    task.getppid(20)
    d.call("Enable", set="first")
    task.getppid(300)
    assert_counted(d, "first", 301)

    task.send("bursts", 200, 1000, "getppid", 20)
    d.call("Disable", set="first")
    assert d.reload(twin + process)["removed"] == ["first"]
    task.wait()
    d.reload(twin + process + late)
    task.getppid(1000)
    for title, right in ("twin", 5321), ("process", 5321), ("late", 1000):
        assert_counted(d, title, right)

    d.reload(late)
    task.getppid(5)
    assert_counted(d, "late", 1005)
    assert d.sets()["late"]["engine"] == "bpf"
