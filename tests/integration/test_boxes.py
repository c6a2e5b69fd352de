"""Uncore and hybrid PMUs, really opened: in a made-up sysfs they have the type of tracepoints."""

import pytest

from harness import GETPPID, machine, online_cpus
from harness.sysfs import write_tree

pytestmark = [pytest.mark.tracepoints, pytest.mark.smp]

DEVICES = "/sys/bus/event_source/devices"


@pytest.fixture
def start(daemon, workload, tmp_path):
    """Runs 100 calls on the first CPU and 3 on the second, and returns the totals by row."""
    def run(pmus, config):
        number = (machine.TRACEFS / "events" / GETPPID.replace(":", "/") / "id").read_text().strip()
        pmu = {"type": 2, "format": {"event": "config:0-31"},
               "events": {"calls": f"event={number}", "calls.scale": "0.5", "calls.unit": "MiB"}}
        write_tree(tmp_path, {name: {**pmu, **cpus} for name, cpus in pmus.items()})
        task = workload()
        d = daemon(f"[set s]\n{config}", wrapper=[
            "unshare", "-m", "sh", "-c", f'mount --bind "$0" {DEVICES} && exec "$@"', tmp_path])

        # They take no filter, so another process's calls count too. A quiet moment is exact.
        def gains():
            before = d.read("s")["rows"]
            for cpu, n in zip(online_cpus(), (100, 3)):
                task.pin(cpu)
                task.getppid(n)
            return {old["key"]: [new["values"][name].get("total", 0) - value.get("total", 0)
                                 if "reason" not in value else value["reason"]
                                 for name, value in old["values"].items()]
                    for old, new in zip(before, d.read("s")["rows"])}

        return d, [gains() for _ in range(5)]

    return run


def test_boxes_are_opened_on_their_cpumask_and_summed(start):
    first, second = online_cpus()[:2]
    d, tries = start({"uncore_imc_0": {"cpumask": first}, "uncore_imc_1": {"cpumask": first},
                      "uncore_imc_2": {"cpumask": second}},
                     "events = imc/calls/, uncore_imc_2/calls/")
    assert {"all": [203, 3]} in tries
    assert d.sets()["s"]["fds"] == 4
    assert d.events("s")["imc/calls/"] == {
        "name": "imc/calls/", "state": "counting", "unit": "MiB", "scale": 0.5}


def test_a_core_pmu_is_opened_only_on_its_own_cpus(start):
    first, second = online_cpus()[:2]
    d, tries = start({"cpu_core": {"cpus": first}, "cpu_atom": {"cpus": second}},
                     f"by = cpu\ncpus = {first},{second}\n"
                     "events = cpu_core/calls/, cpu_atom/calls/")
    assert {str(first): [100, "unsupported"], str(second): ["unsupported", 3]} in tries
    assert d.sets()["s"]["fds"] == 2
