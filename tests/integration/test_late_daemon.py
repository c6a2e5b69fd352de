"""Targets that are born while the daemon is stalled or down."""

import time
from pathlib import Path

import pytest

from harness import in_guest
from harness.installed import away, installed, program_named, set_of, unique_name
from harness.truth import assert_counted, overlaps, values

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.parametrize("engine", ["auto", "perf"]),
              pytest.mark.parametrize("how", ["frozen", "killed"])]


@pytest.mark.group("cgroups")
@pytest.mark.guest
def test_cgroups_made_meanwhile(service, workload, cgroup, engine, how):
    d = installed(service, set_of("rows", f"cgroup = {cgroup}/*", "by = cgroup", engine=engine),
                  set_of("sum", f"cgroup = {cgroup}/*", engine=engine))
    starter, truth = workload(), {}
    d.tick("rows")
    with away(d, how):
        for number in range(8 if in_guest() else 200):
            child = cgroup.child(f"g{number}")
            truth[child] = 10 + number
            starter.run("in-cgroup", child.path, "getppid", truth[child])
        removed = list(truth)[::4]
        for child in removed:
            child.remove()
    assert_counted(d, "rows", truth, engine, optional=removed)
    assert_counted(d, "sum", sum(truth.values()), engine)


def test_processes_started_meanwhile(service, workload, tmp_path, engine, how):
    name = unique_name()
    program = program_named(tmp_path, name)
    d = installed(service, set_of("rows", f"process = {name}", "by = process", engine=engine),
                  set_of("sum", f"process = {name}", engine=engine))
    truth = {}
    d.tick("rows")
    with away(d, how):
        tasks = [workload(path=program) for _ in range(10)]
        for number, task in enumerate(tasks):
            truth[task.pid] = 10 + number
            task.getppid(10 + number)
        for task in tasks[::2]:
            task.exit()
    assert_counted(d, "rows", truth, engine, optional=[task.pid for task in tasks[::2]])
    assert_counted(d, "sum", sum(truth.values()), engine)


def cpu_nsec(task):
    return int(Path(f"/proc/{task.pid}/schedstat").read_text().split()[0])


def test_counts_are_in_the_tick_that_spans_them(service, workload, cgroup, engine, how):
    """The service is idle once the daemon is back, so no jitter in a tick can look like a peak."""
    name = unique_name()
    targets = {"cgroups": [f"cgroup = {cgroup}/*", "by = cgroup"], "sum": [f"cgroup = {cgroup}/*"],
               "processes": [f"process = {name}", "by = process"]}
    d = installed(service, *(
        set_of(title, *lines, "events = task-clock", "alert.runaway = task-clock / seconds > 1.5",
               "alert.called = n > 0", engine=engine) for title, lines in targets.items()))
    d.tick("processes")
    # The loop answers only between ticks, so the stall does not begin inside one.
    d.sets()
    with away(d, how):
        start = time.time()
        child = cgroup.child("new")
        task = workload(cgroup=child, name=name)
        task.getppid(1000)
        while cpu_nsec(task) < 200e6:
            task.loop(10**7)
        task.wait_asleep()
        end = time.time()

    for title, key in ("cgroups", child), ("sum", "all"), ("processes", task.pid):
        samples = assert_counted(d, title, {key: 1000}, engine)
        clocks = [(sample, value.get("delta", 0))
                  for sample, value in values(samples, key, "task-clock")]
        for sample, nsec in clocks:
            assert nsec <= sample["durationUsec"] * 1000 * 1.05, sample
        if engine == "auto":
            assert sum(nsec for sample, nsec in clocks if overlaps(sample, start, end)) > 150e6
    assert "runaway" not in d.log()
    assert engine == "perf" or "called" in d.log()
