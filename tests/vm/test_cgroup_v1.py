"""The perf_event controller is taken from cgroup2 by a v1 hierarchy, as on older distributions."""

import subprocess
from pathlib import Path

import pytest

from harness import GETPPID, TIMEOUT, counterctl, machine, wait_for, workload_argv


def is_on_cgroup2():
    return "\nperf_event\t0\t" in Path("/proc/cgroups").read_text()


@pytest.fixture
def on_v1(tmp_path):
    subprocess.run(["mount", "-t", "cgroup", "-o", "perf_event", "none", tmp_path], check=True,
                   timeout=TIMEOUT)
    try:
        assert not is_on_cgroup2()
        yield
    finally:
        machine.libc.umount2(bytes(tmp_path), 0)
        wait_for(is_on_cgroup2, "the controller to return")


def test_perf_events_name_the_cause_and_bpf_counts(on_v1, daemon, workload, cgroup):
    task = workload(cgroup=cgroup)
    d = daemon("".join(f"[set {engine}]\ncgroup = {cgroup}\nengine = {engine}\n"
                       f"events = {GETPPID}, cs\n" for engine in ("perf", "auto")))
    task.getppid(12)
    assert d.total("auto", GETPPID) == 12
    assert d.total("perf", GETPPID) is None
    assert "perf_event controller is not on cgroup2" in d.sets()["perf"]["reason"]
    assert "lacks" not in d.log() + d.ctl("list").stdout
    result = counterctl("stat", "-x;", "-G", cgroup, "-e", GETPPID,
                        *workload_argv("in-cgroup", cgroup.path, "getppid", 7))
    assert result.stderr.split(";")[0] == "7"
