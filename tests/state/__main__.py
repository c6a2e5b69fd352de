"""Records what a build leaves for the next process, and what clients had seen of it by then.

Run it for each new STATE_VERSION, as root, and never change a released recording:

    PYTHONPATH=tests python3 -m state > tests/state/version-N-every-set.json

COUNTERD_BUILD names the build. The rows of the whole machine name a few of its cgroups and tasks.
"""

import base64
import contextlib
import fcntl
import json
import os
import struct
import sys
import time
import zlib

from harness import Cgroup, Workload, machine, row_of, wait_for
from harness.every_set import EVERY_SET
from harness.fdstore import Service, messages
from harness.prometheus import free_port, scrape

from .journal import count_change_records
from .surroundings import PROBED_FILE, kernel_numbers, one_boot, probed_file

WRITE_SIZE = 4093
PENDING_SECONDS = 60
IDLE_CGROUPS = 200
EVENTS = f"""events = page-faults, task-clock
event.writes = syscalls:sys_enter_write if count == {WRITE_SIZE}
metric.rate = page-faults / seconds
history = 1h
"""


def config(port, root, ring_interval, **targets):
    glob = f"cgroup = {root}/system.slice/*\nby = cgroup\n"
    uprobe = f"event.probed = uprobe:{PROBED_FILE}:workload_function\n"
    # A replay's machine may have other CPUs. Few rows keep a recording small.
    machine_lines = "cpus = 0\nmax-rows = 4\n"
    sets = [kind.lines(**targets) + (machine_lines if kind.target == "machine" else
                                     "cpus = 0\n" if kind.by == "cpu" else "")
            for kind in EVERY_SET]
    for engine in "perf", "bpf":
        sets += [f"[set {name}-{engine}]\nengine = {engine}\n{glob}{lines}" for name, lines in [
            ("uprobe", uprobe), ("rotating", "slots = 1\n"), ("disabled", ""),
            ("never-enabled", "enabled = no\n"), ("omitting", "max-rows = 1\n")]]
    sets += [f"[set uprobe-process]\nprocess = recorded\n{uprobe}",
             "[set rotating-machine]\ncpus = 0\nslots = 1\n",
             "[set omitting-process]\nprocess = recorded\nby = thread\nmax-rows = 1\n",
             f"[set pending]\ncpus = 0\nalert.slow = seconds > 0 for {PENDING_SECONDS}s\n"]
    return (f"[daemon]\nprometheus = 127.0.0.1:{port}\n" +
            "".join(f"{lines}{EVENTS}history-max = 64K\nalert.quiet = seconds > 0\n"
                    for lines in sets) +
            f"[set full-ring]\ncpus = 0\n{EVENTS}history-max = 4K\ninterval = {ring_interval}\n"
            f"[set journal]\nengine = bpf\ncgroup = {root}/many/*\nby = cgroup\n"
            f"max-rows = 3\n{EVENTS}history-max = 64K\n")


def files(daemon):
    """Counters and BPF objects cannot be recorded. The daemon goes on without those it lacks."""
    for data, fds in messages(fd for name, fd in daemon.store.fds if name.startswith("parcel-")):
        for token, fd in zip(struct.unpack_from(f"{len(fds)}Q", data, 24), fds):
            if "memfd:" in os.readlink(f"/proc/self/fd/{fd}"):
                contents = zlib.compress(os.pread(fd, os.fstat(fd).st_size, 0), 9)
                yield {"token": token, "seals": fcntl.fcntl(fd, fcntl.F_GET_SEALS),
                       "contents": base64.b64encode(contents).decode()}


def history(daemon, name):
    return [reply["sample"] for reply in daemon.stream("History", set=name)]


def tick(daemon):
    """Waits until every set has published all that has happened."""
    for stream in [daemon.samples(name, count=2) for name in daemon.sets()]:
        list(stream)


def work(*tasks):
    for n, task in enumerate(tasks, 1):
        task.faults(1000 * n)
        task.writes(100 * n, WRITE_SIZE)
        task.calls(10 * n)


def record(stack):
    def start(cgroup, name):
        return stack.enter_context(Workload(cgroup=cgroup, name=name, cpu=0, path=PROBED_FILE))

    stack.enter_context(probed_file())
    stack.enter_context(one_boot())
    root, port = stack.enter_context(Cgroup.create()), free_port()
    home, again = (root.child(f"system.slice/{name}.service") for name in ("recorded", "again"))
    master, first_run = start(home, "recorded"), start(again, "again")
    late, resting = (start(root.child(f"many/{name}"), name) for name in ("late", "resting"))
    leaving_home = root.child("many/leaving")
    leaving = start(leaving_home, "leaving")
    thread = master.thread()
    targets = {"cgroup": home, "process": "recorded", "pid": master.pid, "tid": thread.tid}
    daemon = stack.enter_context(Service(config(port, root, "2ms", **targets)))

    # Among so many idle rows, a save has only the changes.
    for n in range(IDLE_CGROUPS):
        root.child(f"many/idle-{n}")
    work(late, resting, leaving)

    helper, brief = master.child(), master.child()
    helper.rename("helper")
    for name in "process-process-perf", "pid-thread-auto":
        daemon.wait_counting(name, "writes", brief.pid)
    work(master, thread, helper, brief, first_run)
    wait_for(lambda: history(daemon, "full-ring")[0]["seq"] > 1, "the ring to be full")
    final_config = config(port, root, "1s", **targets)
    daemon.reload(final_config)

    # Rows end, and one comes back under its key, which Prometheus adds to the old series.
    brief.exit()
    first_run.exit()
    again.remove()
    tick(daemon)
    second_run = start(root.child("system.slice/again.service"), "again")
    daemon.wait_counting("glob-cgroup-perf", "writes", again)
    work(second_run, master, late)
    leaving.exit()
    leaving_home.remove()
    for engine in "perf", "bpf":
        daemon.call("Disable", set=f"disabled-{engine}")
    tick(daemon)

    page = scrape(port)
    exported = {name: page.get("counterd_events_total", set=name, event="page-faults",
                               cgroup=again.name)
                for name in ("glob-cgroup-perf", "glob-cgroup-auto")}
    seen = {name: history(daemon, name) for name in daemon.sets()}
    for name, total in exported.items():
        assert total > row_of(seen[name][-1], again)["values"]["page-faults"]["total"] > 0
        assert any(row.get("gone") for sample in seen[name] for row in sample["rows"])
    assert all(seen[name][-1]["omittedRows"] for name in seen if name.startswith("omitting"))
    alerts = next(daemon.stream("Alerts"))["alerts"]
    assert {alert["name"] for alert in alerts} == {"quiet"}, "too slow: the pending alert fired"
    disabled = [name for name, each in daemon.sets().items() if each["state"] == "disabled"]
    daemon.stop()
    daemon.store.sync()

    recorded = list(files(daemon))
    assert count_change_records(recorded)["journal"] >= 5, "it was just saved whole: try again"
    held = sum(sample["durationUsec"] for sample in seen["pending"]) / 1e6
    return {"config": final_config, "files": recorded, "history": seen, "alerts": alerts,
            "disabled": disabled, "exported": {"cgroup": again.name, "page-faults": exported},
            "pending_seconds": PENDING_SECONDS, "kernel_numbers": kernel_numbers(),
            # A replay starts so much later that the pending alert is soon due.
            "seconds_away": max(2, round(PENDING_SECONDS - held) - 2),
            "monotonic": time.monotonic(), "boottime": time.clock_gettime(time.CLOCK_BOOTTIME)}


def main():
    machine.enter_namespace()
    with contextlib.ExitStack() as stack:
        recording = record(stack)
    json.dump(recording, sys.stdout, separators=(",", ":"))
    print()


main()
