"""The guest is the machine that the other tests take it for."""

import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, machine, online_cpus
from harness.pmu import n_counters, pmu_taken, read_counter, share_left


def test_is_stock_debian_under_systemd():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert machine.paranoid() == 3
    assert online_cpus() == [0, 1]
    assert Path("/sys/kernel/btf/vmlinux").exists()
    units = subprocess.run(["systemctl", "--failed", "--no-legend"], capture_output=True, text=True,
                           timeout=TIMEOUT)
    assert (units.returncode, "systemd-" in units.stdout) == (0, False), units


@pytest.mark.pmu
def test_pmu_counts_a_loop_exactly(workload):
    task = workload()
    counts = []
    task.wait_asleep()
    for turns in 1_000_000, 3_000_000:
        with machine.open_instructions(task.pid) as counter:
            task.loop(turns)
            task.wait_asleep()
            counts.append(read_counter(counter)[0])
    assert counts[1] - counts[0] == 4_000_000


@pytest.mark.pmu
def test_pmu_has_six_counters_and_multiplexes(workload):
    task = workload()
    assert n_counters() == 6
    assert share_left(task, 6) == 1
    assert share_left(task, 12, 200_000_000) == pytest.approx(0.5, abs=0.05)
    with pmu_taken():
        assert share_left(task, 1) == 0
