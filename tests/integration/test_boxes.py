"""Uncore and hybrid PMUs, really opened: in a made-up sysfs they have the type of tracepoints."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import machine, online_cpus
from harness.sysfs import write_tree

pytestmark = [pytest.mark.tracepoints, pytest.mark.smp, pytest.mark.group("hidden")]

DEVICES = "/sys/bus/event_source/devices"
# These events count for the whole machine and take no filter, so the call is one that nothing uses.
RARE_CALL = "syscalls/sys_enter_sched_rr_get_interval"


def call_on(cpu, times):
    os.sched_setaffinity(0, {cpu})
    for _ in range(times):
        os.sched_rr_get_interval(0)


@pytest.fixture
def start(daemon, tmp_path):
    """Makes 100 calls on the first CPU and 3 on the second, and returns the totals by row."""
    def run(pmus, config):
        number = (machine.TRACEFS / "events" / RARE_CALL / "id").read_text().strip()
        pmu = {"type": 2, "format": {"event": "config:0-31"},
               "events": {"calls": f"event={number}", "calls.scale": "0.5", "calls.unit": "MiB"}}
        write_tree(tmp_path, {name: {**pmu, **cpus} for name, cpus in pmus.items()})
        d = daemon(f"[set s]\n{config}", wrapper=[
            "unshare", "-m", "sh", "-c", f'mount --bind "$0" {DEVICES} && exec "$@"', tmp_path])
        with ThreadPoolExecutor(1) as thread:
            list(thread.map(call_on, online_cpus(), (100, 3)))
        return d, {row["key"]: [value.get("reason") or value["total"]
                                for value in row["values"].values()]
                   for row in d.read("s")["rows"]}

    return run


def test_boxes_are_opened_on_their_cpumask_and_summed(start):
    first, second = online_cpus()[:2]
    d, totals = start({"uncore_imc_0": {"cpumask": first}, "uncore_imc_1": {"cpumask": first},
                       "uncore_imc_2": {"cpumask": second}},
                      "events = imc/calls/, uncore_imc_2/calls/")
    assert totals == {"all": [203, 3]}
    assert d.sets()["s"]["fds"] == 4
    assert d.events("s")["imc/calls/"] == {
        "name": "imc/calls/", "state": "counting", "unit": "MiB", "scale": 0.5}


def test_a_core_pmu_is_opened_only_on_its_own_cpus(start):
    first, second = online_cpus()[:2]
    d, totals = start({"cpu_core": {"cpus": first}, "cpu_atom": {"cpus": second}},
                      f"by = cpu\ncpus = {first},{second}\n"
                      "events = cpu_core/calls/, cpu_atom/calls/")
    assert totals == {str(first): [100, "unsupported"], str(second): ["unsupported", 3]}
    assert d.sets()["s"]["fds"] == 2
