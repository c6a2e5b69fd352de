"""The shipped set `services`, on a made-up tree with every runtime's layout."""

import os

import pytest

from harness import SOURCE
from harness.machine import cgroup2_mount

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.group("containers")]

ID = "0123456789abcdef" * 4
UID = "8f5e1c2a-77b0-4c3d-9e61-0a1b2c3d4e5f"
U_ID = UID.replace("-", "_")
MANAGER = "user.slice/user-1000.slice/user@1000.service"
BURSTABLE = f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{U_ID}.slice"

# Each row, and the cgroups below it in which tasks run too.
ROWS = {
    "init.scope": [],
    "system.slice/cron.service": [],
    "system.slice/system-getty.slice/getty@tty1.service": [],
    "system.slice/a.slice/a-b.slice/deep.service": ["worker"],
    "system.slice/data.mount": [],
    "work.slice/batch.service": [],
    "user.slice/user-1000.slice/session-3.scope": [],
    f"{MANAGER}/init.scope": [],
    f"{MANAGER}/app.slice/editor.service": [],
    f"{MANAGER}/user.slice/libpod-{ID}.scope": ["container", "container/system.slice/a.service"],
    f"{MANAGER}/user.slice/user-libpod_pod_{ID}.slice/libpod-{ID}.scope": [],
    f"system.slice/docker-{ID}.scope": [
        "init.scope", "user.slice/user-0.slice/user@0.service/init.scope",
        f"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{U_ID}.slice/"
        f"cri-containerd-{ID}.scope"],
    f"docker/{ID}": [f"docker/{ID}", f"kubepods/pod{UID}/{ID}"],
    "docker/buildkit/x7k2": [],
    f"machine.slice/libpod-{ID}.scope": ["container"],
    f"machine.slice/libpod-conmon-{ID}.scope": [],
    f"machine.slice/machine-libpod_pod_{ID}.slice/libpod-{ID}.scope": ["container"],
    "system.slice/quadlet.service": [f"libpod-payload-{ID}", "runtime"],
    f"libpod_parent/libpod-{ID}": [],
    "libpod_parent/conmon": [],
    f"libpod_parent/{ID}/libpod-{ID}": [],
    f"{BURSTABLE}/cri-containerd-{ID}.scope": [],
    f"{BURSTABLE}/crio-{ID}.scope": ["container"],
    f"{BURSTABLE}/crio-conmon-{ID}.scope": [],
    f"kubepods.slice/kubepods-pod{U_ID}.slice/docker-{ID}.scope": [],
    f"kubepods/pod{UID}/{ID}": ["pod1"],
    f"kubepods/burstable/pod{UID}/crio-{ID}": [],
    f"kubepods/besteffort/pod{UID.replace('-', '')}/{ID}": [],
    "system.slice/containerd.service": [f"kubepods-pod{U_ID}.slice:cri-containerd:{ID}"],
    "machine.slice/machine-qemu\\x2d1\\x2dvm.scope": ["libvirt/vcpu0", "libvirt/emulator"],
    "machine/qemu-1-vm.libvirt-qemu": ["vcpu0"],
    "machine.slice/systemd-nspawn@box.service": ["payload/system.slice/cron.service"],
    "lxc.payload.box": ["system.slice/cron.service"],
    "lxc/100": ["ns/init.scope"],
    "made-by-hand": ["below"],
}
IN_NO_ROW = ["", "system.slice", "kubepods", BURSTABLE]


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_every_workload_is_in_one_row(daemon, workload, cgroup, engine):
    # The remainder sees the whole machine, where no other process seeks on this fd.
    fd = 800000 + os.getpid() % 100000
    places = [(key, f"{key}/{path}") for key, below in ROWS.items() for path in ["", *below]]
    places += [(None, path) for path in IN_NO_ROW]
    for _, path in places:
        cgroup.child(path)
    # The shipped set is the last in its file.
    d = daemon((SOURCE / "conf/counterd.conf").read_text() + f"""
        engine = {engine}
        event.seeks = syscalls:sys_enter_lseek if fd == {fd}
    """, wrapper=["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" "$1"; shift; exec "$@"',
                  cgroup.path, cgroup2_mount()])
    task, expected = workload(), dict.fromkeys([*ROWS, None], 0)
    for key in ROWS:
        d.wait_counting("services", "seeks", key)
    for count, (key, path) in enumerate(places, 1):
        cgroup.child(path).add(task.pid)
        task.seeks(count, fd, 0)
        expected[key] += count
    sample = d.read("services")
    left_over = expected.pop(None)
    assert d.sets()["services"]["engine"] == engine
    assert {row["key"]: row["values"]["seeks"]["total"] for row in sample["rows"]} == expected
    remainder = sample["remainder"]["values"]["seeks"]
    if engine == "bpf":
        assert remainder["total"] == left_over
    else:
        assert remainder == {"reason": "unsupported"}
