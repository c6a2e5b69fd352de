"""Targets that are gone before user space could open a counter on them."""

import os
import threading

import pytest

from harness import TIMEOUT, counterctl, in_guest
from harness.installed import (AS_THE_UNIT, installed, new_slice, program_named, set_of,
                               unique_name)
from harness.truth import assert_counted, counted, history

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]
engines = pytest.mark.parametrize("engine", ["auto", "perf"])


@engines
@pytest.mark.parametrize("runs, usec", [(300, 2000), (4, 100_000),
                                        pytest.param(5, 0, marks=pytest.mark.guest)])
def test_brief_processes_count_from_each_exec(daemon, workload, tmp_path, engine, runs, usec):
    name = unique_name()
    d = installed(daemon, set_of("s", f"process = {name}", engine=engine),
                  set_of("rows", f"process = {name}", "by = process", engine=engine))
    workload().run("brief-children", runs, "exec", program_named(tmp_path, name),
                   "getppid", 1000, ",", "sleep", usec)
    assert_counted(d, "s", runs * 1000, engine)
    if engine == "auto":
        rows = [row for sample in history(d, "rows") for row in sample["rows"] if row.get("gone")]
        assert [(row["name"], row["values"]["n"]["total"]) for row in rows] == [(name, 1000)] * runs


@engines
@pytest.mark.guest
def test_brief_runs_of_a_literal_cgroup_or_unit(daemon, workload, engine):
    name, starter, runs = unique_name(), workload(), 4 if in_guest() else 40
    with new_slice() as root:
        path = f"{root}/{name}.service"
        d = installed(daemon, set_of("cgroup", f"cgroup = {path}", engine=engine),
                      set_of("unit", f"unit = {name}", engine=engine),
                      set_of("cpus", f"unit = {name}", "by = cpu", engine=engine))
        cpu = max(os.sched_getaffinity(0))
        starter.pin(cpu)
        for _ in range(runs):
            with root.child(f"{name}.service") as unit:
                starter.run("in-cgroup", unit.path, "bursts", 5, 1000, "getppid", 200)
        assert_counted(d, "cgroup", runs * 1000, engine)
        assert_counted(d, "unit", runs * 1000, engine)
        assert_counted(d, "cpus", {cpu: runs * 1000}, engine)


@pytest.mark.group("cgroups")
@engines
def test_brief_jobs_among_unrelated_cgroups(daemon, workload, cgroup, engine):
    jobs, others, starter = cgroup.child("jobs"), cgroup.child("others"), workload()
    d = installed(daemon, set_of("s", f"cgroup = {jobs}/*", engine=engine),
                  set_of("rows", f"cgroup = {jobs}/*", "by = cgroup", engine=engine))
    done = threading.Event()

    def make_others():
        for number in range(3000):
            others.child(f"steady{number}")
            if done.wait(0.01):
                break

    maker = threading.Thread(target=make_others)
    maker.start()
    truth = {}
    try:
        for number in range(30):
            # These bring the number of new cgroups to what some seconds of the steady ones would.
            for burst in range(20):
                others.child(f"burst{number}-{burst}")
            with jobs.child(f"job{number}") as job:
                starter.run("in-cgroup", job.path, "bursts", 1, 1000, "getppid", 1000)
            truth[job] = 1000
    finally:
        done.set()
        maker.join(TIMEOUT)
    assert_counted(d, "s", 30_000, engine)
    assert_counted(d, "rows", truth, engine, optional=truth)


@engines
@pytest.mark.parametrize("key", ["process", "pid"])
def test_a_uprobe_in_brief_children_and_threads(daemon, workload, tmp_path, engine, key):
    name = unique_name()
    program = program_named(tmp_path, name)
    server = workload(path=program)
    d = installed(daemon, set_of("s", f"{key} = {name if key == 'process' else server.pid}",
                                 event=f"uprobe:{program}:workload_function", engine=engine))
    d.wait_counting("s", "n")
    server.run("brief-children", 100, "calls", 10)
    server.run("brief-threads", 10, "calls", 10)
    samples = assert_counted(d, "s", 1100, engine)
    server.calls(5)
    assert d.total("s", "n") == counted(samples)["all"].total + 5


@pytest.mark.parametrize("kind", ["brief-threads", "brief-children"])
def test_stat_with_a_uprobe_in_a_brief_task(tmp_path, kind):
    program = program_named(tmp_path, unique_name())
    for _ in range(5):
        result = counterctl("stat", "-x;", "-e", f"uprobe:{program}:workload_function", "--",
                            program, kind, 1, "calls", 100, wrapper=AS_THE_UNIT)
        assert result.stderr.split(";")[0] == "100", result
