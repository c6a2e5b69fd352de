"""Where `auto` takes BPF, what that spares the daemon, and that the choice changes no count."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from harness import GETPPID, TIMEOUT, wait_for
from harness.installed import installed, new_slice, set_of, unique_name
from harness.machine import MNT_DETACH, libc, mount
from harness.truth import assert_counted, history

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


@pytest.mark.guest
def test_auto_takes_bpf_for_every_kind_of_target(daemon, workload):
    name = unique_name()
    with new_slice() as root:
        unit = root.child(f"{name}.service")
        task = workload(cgroup=unit, name=name)
        targets = {"process": name, "pid": task.pid, "tid": task.tid, "cgroup": unit, "unit": name}
        d = installed(daemon, *(set_of(key, f"{key} = {item}") for key, item in targets.items()))
        task.getppid(10)
        assert {key: (entry["engine"], entry.get("reason"), d.total(key, "n"))
                for key, entry in d.sets().items()} == dict.fromkeys(targets, ("bpf", None, 10))


@contextlib.contextmanager
def without_btf():
    mount("none", "/sys/kernel/btf", "tmpfs")
    try:
        yield
    finally:
        libc.umount2(b"/sys/kernel/btf", MNT_DETACH)


@pytest.mark.alone("another daemon's program would mark it")
@pytest.mark.parametrize("engine, more, then", [
    ("auto", "", "bpf"), ("auto", "metric.twice = 2 * n", "bpf"), ("perf", "", "perf")],
    ids=["unchanged", "changed", "perf"])
def test_a_reload_after_a_fall_back(daemon, workload, cgroup, engine, more, then):
    task = workload(cgroup=cgroup.child("a"))
    with without_btf():
        d = installed(daemon, set_of("s", f"cgroup = {cgroup}/*"))
    entry = d.sets()["s"]
    assert entry["engine"] == "perf" and "not using BPF" in entry["reason"]
    assert "hides a tracepoint" in entry["reason"]
    task.getppid(100)
    assert_counted(d, "s", 100)
    d.reload(set_of("s", f"cgroup = {cgroup}/*", more, event=GETPPID, engine=engine))
    entry = d.sets()["s"]
    assert (entry["engine"], entry.get("reason")) == (then, None)
    task.getppid(20)
    assert d.total("s", "n") == 120


@pytest.mark.parametrize("kind", ["pid", "cgroup"])
def test_sched_waking_counts_alike(daemon, workload, cgroup, kind):
    """The kernel gives this event to the counters of the woken task too."""
    task = workload(cgroup=cgroup)
    task.run("threads", 1)
    (member,) = set(map(int, os.listdir(f"/proc/{task.pid}/task"))) - {task.pid}
    woken = {"main": task.pid, "member": member, "outsider": os.getpid()}
    lines = [f"pid = {task.pid}" if kind == "pid" else f"cgroup = {cgroup}*",
             *(f"event.{who} = sched:sched_waking if pid == {tid}" for who, tid in woken.items())]
    task.wait_asleep()
    d = installed(daemon, *(set_of(engine, *lines, engine=engine) for engine in ("perf", "auto")))
    for _ in range(20):
        task.run("each", "sleep", 1000)
        task.wait_asleep()
    perf, auto = ({who: d.total(name, who) for who in woken} for name in ("perf", "auto"))
    assert perf == auto
    assert all(auto.values())
    assert d.sets()["auto"]["engine"] == "bpf"


def test_an_idle_process_set_reads_nothing_in_proc(daemon, workload, tmp_path):
    name, log = unique_name(), tmp_path / "strace"
    workload(name=name)
    stranger = workload()
    d = installed(daemon, set_of("found", f"process = {name}", "by = thread"),
                  set_of("missing", f"process = {unique_name()}"))
    history(d, "found")
    log.touch()
    # -y names the file behind each fd, which shows an openat() below /proc too.
    tracer = subprocess.Popen(["strace", "-qfy", "-s0", "-o", log, "-p", str(d.pid)])
    try:
        wait_for(lambda: log.stat().st_size, "strace to attach")
        stranger.child()
        history(d, "found", ticks=12)
    finally:
        tracer.send_signal(signal.SIGINT)
        tracer.wait(TIMEOUT)
    lines = log.read_text().splitlines()
    assert sum("epoll_" in line for line in lines) >= 12
    assert not [line for line in lines if re.search(r"/proc/\d|getdents.*</proc>", line)][:5]
