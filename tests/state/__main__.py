"""Records what this build leaves for the next process, and what clients had seen of it by then.

Run it once for each new STORE_VERSION, as root, and never change a released recording:

    PYTHONPATH=tests python3 -m state > tests/state/version-N.json
"""

import base64
import fcntl
import json
import os
import struct
import sys
import time
import zlib

from harness import Cgroup, Workload, machine, wait_for
from harness.fdstore import Service, messages


def config(root):
    rest = ("events = page-faults, task-clock\ninterval = 200ms\nhistory = 1h\nhistory-max = 256K\n"
            "metric.rate = page-faults / seconds\nalert.quiet = rate < 1e12\n")
    targets = {
        "machine": "cpus = 0",
        "turns": "cpus = 0\nslots = 1",
        "perf": f"cgroup = {root}/*\nengine = perf",
        "bpf": f"cgroup = {root}/*\nengine = bpf",
        "perf-rows": f"cgroup = {root}/*\nby = cgroup\nengine = perf",
        "bpf-rows": f"cgroup = {root}/*\nby = cgroup\nengine = bpf",
        "processes": "process = recorded\nby = process",
    }
    return "".join(f"[set {name}]\n{target}\n{rest}" for name, target in targets.items())


def files(daemon):
    """Counters and BPF objects cannot be recorded. The daemon goes on without those it lacks."""
    for data, fds in messages(fd for name, fd in daemon.store.fds if name.startswith("parcel-")):
        for token, fd in zip(struct.unpack_from(f"{len(fds)}Q", data, 24), fds):
            if "memfd:" in os.readlink(f"/proc/self/fd/{fd}"):
                contents = zlib.compress(os.pread(fd, os.fstat(fd).st_size, 0), 9)
                yield {"token": token, "seals": fcntl.fcntl(fd, fcntl.F_GET_SEALS),
                       "contents": base64.b64encode(contents).decode()}


def main():
    machine.enter_namespace()
    with Cgroup.create() as root, Workload(cgroup=root.child("a"), name="recorded") as task, \
            Service(config(root)) as daemon:
        task.faults(1000)
        wait_for(lambda: all(daemon.read(name)["seq"] >= 3 for name in daemon.sets()))
        seen = {"alerts": next(daemon.stream("Alerts"))["alerts"],
                "history": {name: [reply["sample"] for reply in daemon.stream("History", set=name)]
                            for name in daemon.sets()}}
        daemon.stop()
        daemon.store.sync()
        recording = {"config": config(root), "files": list(files(daemon)), **seen,
                     "monotonic": time.monotonic(),
                     "boottime": time.clock_gettime(time.CLOCK_BOOTTIME)}
    json.dump(recording, sys.stdout, separators=(",", ":"))
    print()


main()
