"""A reload moves sets from perf events to BPF. No count is lost or repeated without a mark."""

import os

import pytest

from harness import GETPPID, wait_for
from harness.installed import installed, set_of
from harness.wait import repeating

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.alone("another daemon's program would mark it")]

N_SETS = 16
ROUNDS = 5


@pytest.mark.smp
@pytest.mark.parametrize("event", [GETPPID, "raw_syscalls:sys_enter"], ids=["classic", "raw"])
def test_an_occurrence_that_only_one_side_has_seen_yet(daemon, workload, cgroup, event):
    """The kernel runs the program, then the task's counters, and then those of its cgroup. With
    thousands on the task, most of its time is spent between the new counter and the old."""
    cpus = sorted(os.sched_getaffinity(0))
    task = workload(cgroup=cgroup, cpu=cpus[0])
    truth = set_of("truth", f"tid = {task.tid}", event=event, engine="bpf")
    delay = "".join(set_of(f"delay{i}", f"tid = {task.tid}",
                           *(f"event.e{k} = {event} if common_pid != {k}" for k in range(60)),
                           event=event, engine="perf", interval="1h") for i in range(50))
    d = installed(daemon, truth)
    os.sched_setaffinity(d.pid, [cpus[-1]])

    for turn in range(ROUNDS):
        names = [f"s{turn}-{i}" for i in range(N_SETS)]
        old, new = (truth + delay + "".join(set_of(name, f"cgroup = {cgroup}", event=event,
                                                   engine=engine) for name in names)
                    for engine in ("perf", "bpf"))
        task.wait_asleep()
        d.reload(old)
        before = d.total("truth", "n")
        with repeating(lambda: task.getppid(100)):
            wait_for(lambda: d.total("truth", "n") > before, "the calls to begin")
            d.reload(new)
        task.wait_asleep()
        made = d.total("truth", "n") - before
        moved = [d.value(name, "n") for name in names]
        assert not [each for each in moved if each["total"] != made and not each.get("estimated")]


@pytest.mark.parametrize("by", ["cgroup", pytest.param("cpu", marks=pytest.mark.smp)])
def test_a_row_at_rest_is_exact_and_not_marked_beside_a_busy_one(daemon, workload, cgroup, by):
    cpus = sorted(os.sched_getaffinity(0))
    homes = cgroup.child("resting"), cgroup.child("busy")
    resting, busy = workload(cgroup=homes[0], cpu=cpus[0]), workload(cgroup=homes[1], cpu=cpus[-1])
    key = cpus[0] if by == "cpu" else homes[0]
    old, new = (set_of("s", f"cgroup = {homes[0]}, {homes[1]}", f"by = {by}", event=GETPPID,
                       engine=engine) +
                set_of("keeps-cap-bpf", engine="bpf") for engine in ("perf", "bpf"))
    d = installed(daemon, old)

    with repeating(lambda: busy.getppid(100)):
        resting.getppid(1000)
        d.reload(new)
        resting.getppid(234)
    assert d.sets()["s"]["engine"] == "bpf"
    value = d.value("s", "n", key)
    assert (value["total"], value.get("estimated")) == (1234, None)
