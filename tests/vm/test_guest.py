"""The guest is the machine that the other tests take it for."""

import struct
import subprocess
from pathlib import Path

import pytest

from harness import machine, online_cpus


def test_is_stock_debian_under_systemd():
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    assert machine.paranoid() == 3
    assert online_cpus() == [0, 1]
    assert Path("/sys/kernel/btf/vmlinux").exists()
    units = subprocess.run(["systemctl", "--failed", "--no-legend"], capture_output=True, text=True)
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
            counts.append(struct.unpack("QQQ", counter.read(24))[0])
    assert counts[1] - counts[0] == 4_000_000
