"""Each allocation and acquiring system call fails in turn. tests/faults/inject.c does it."""

import contextlib
import dataclasses
import itertools
import os
import re
import time

import pytest

from harness import GETPPID, VarlinkError, wait_for
from harness.faults import Faults
from harness.measures import SEEK, Measured, new_tag, now
from harness.opened import MEMBER, ROOT, Opened, wait_closed
from harness.prometheus import free_port
from harness.recording import NEVER, with_store
from harness.wait import TEST_TIME_LIMIT

# 1 tries every call, which takes minutes. Steps that share no factor try different ones.
STEP = int(os.environ.get("COUNTERD_FAULT_STEP", 7))

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.time_limit(TEST_TIME_LIMIT * max(1, 14 / STEP))]


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path / "faults")


def sets(task, cgroup, extra=""):
    calls = f"event.calls = {GETPPID} if common_pid == {task.pid}\ninterval = 1h\n{extra}"
    return (f"[set machine]\n{calls}\n[set pid]\npid = {task.pid}\n{calls}\n"
            f"[set plain]\npid = {task.pid}\nengine = perf\n{calls}\n"
            f"[set perf]\ncgroup = {cgroup}/*\nengine = perf\n{calls}\n"
            f"[set auto]\ncgroup = {cgroup}/*\nhistory = 1min\n{calls}\n")


# On the perf engine, a glob may miss a brief cgroup whenever its watch is down.
MAY_BE_MARKED = {"perf"}


def try_reload(d, config):
    """Whether it succeeded; None if the connection did not live to tell."""
    try:
        return bool(d.reload(config))
    except VarlinkError as error:
        refused = error.error.endswith("InvalidConfig") or "cannot reload" in str(error)
        return False if refused else None
    except ConnectionError:
        return None


def test_a_reload_that_fails_anywhere_loses_and_leaks_nothing(service, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    old = sets(w, cgroup)
    new = (sets(w, cgroup, "events = faults, cs\nmetric.m = faults / cs\nalert.a = m > 1") +
           f"[set added]\npid = {w.pid}\nby = thread\nevents = faults, cs\nslots = 1")
    d = service(old, **faults.options)
    d.reload(new)
    d.reload(old)
    before, made, refused = d.sets(), 0, 0

    n_fds = d.fd_count()
    for n in itertools.count(1, STEP):
        last = d.sets()
        with faults.failing(n):
            succeeded = try_reload(d, new)
        if not faults.failed:
            break
        if succeeded is False:
            refused += 1
            assert d.sets() == last
            # That moves with each reload that succeeds, which ticks out of turn.
            last["auto"]["kept"] = before["auto"]["kept"] = None
            assert last == before
        else:
            d.reload(old)
        w.getppid(10)
        made += 10
        for name in before:
            value = d.value(name, "calls")
            assert value.get("total") == made, name
            assert name in MAY_BE_MARKED or "estimated" not in value, name

    assert succeeded and refused > 100 // STEP
    d.reload(old)
    wait_for(lambda: d.fd_count() <= n_fds, lambda: f"{d.fds()} to be {n_fds} again")


@pytest.mark.parametrize("uid", [ROOT, MEMBER], ids=["root", "member"])
def test_an_open_that_fails_anywhere_loses_and_leaks_nothing(daemon, workload, cgroup, faults, uid):
    w, made = workload(cgroup=cgroup.child("a")), 0
    d = daemon(f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\nevent.calls = {GETPPID}\n"
               "use = ipc\nmetric.m = 2 * calls\ninterval = 5ms", **faults.options)
    config = f"by = process\nevent.again = {GETPPID}\nuse = ipc"

    for n in itertools.count(1, STEP):
        with faults.failing(n), contextlib.suppress(VarlinkError, ConnectionError):
            Opened(d, config, like="s", row=f"{cgroup}/a", uid=uid).close()
        if not faults.failed:
            break
        w.getppid(10)
        made += 10
        assert d.total("s", "calls", f"{cgroup}/a") == made
        # No call is refused for its rate, which would end the loop early.
        time.sleep(0.1 * (n > 40 * STEP))
    assert n > 100
    wait_closed(d)


def has_ended_or_is_ready(d):
    # The call that fails may be the one that makes the line saying so.
    return d.process.poll() is not None or re.search("ready|: out of memory$", d.log())


def start_and_stop(d, faults, n):
    """The nth call of the start fails. Returns the exit status."""
    d.log_path.write_text("")
    with faults.failing(n):
        d.spawn()
        wait_for(lambda: has_ended_or_is_ready(d), d.log)
    d.process.terminate()
    status = d.wait()
    assert status in (0, 1) and "Sanitizer" not in d.log(), d.log()
    return status


def test_a_start_that_fails_anywhere_leaks_nothing(daemon, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    d = daemon(sets(w, cgroup).replace(GETPPID, "faults #"), start=False, **faults.options)

    for n in itertools.count(1, STEP):
        status = start_and_stop(d, faults, n)
        assert d.log()
        if not faults.failed:
            break
    assert n > 200 and status == 0


def test_a_restart_that_fails_anywhere_loses_nothing(service, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    d = service(sets(w, cgroup), **faults.options)
    epochs, made = {name: d.read(name)["epoch"] for name in d.sets()}, 0
    for n in itertools.count(1, STEP):
        d.kill()
        w.getppid(10)
        made += 10
        start_and_stop(d, faults, n)
        d.start()
        for name, epoch in epochs.items():
            value = d.value(name, "calls")
            assert (d.read(name)["epoch"], value.get("total")) == (epoch, made), d.log()
            # Plain events on a process are marked by any restart.
            assert name in MAY_BE_MARKED | {"plain"} or "estimated" not in value, (name, d.log())
        if not faults.failed:
            break
    assert n > 200


@pytest.mark.parametrize("change", ["reload", "restart"])
def test_parts_and_buckets_outlast_a_failure_anywhere(service, workload, cgroup, faults, change):
    w, tag, truth = workload(cgroup=cgroup), new_tag(), Measured()
    old = (f"[set s]\ncgroup = {cgroup}\ninterval = 1h\n"
           f"event.n = {SEEK}/sum=offset,key=whence,hist/\n")
    new = old + f"event.pair = {SEEK}/until=syscalls:sys_exit_lseek,key=fd/ if whence > 1\n"
    d = service(old, **faults.options)
    for n in itertools.count(1, STEP):
        w.seeks(2, tag, n, whence=n % 5)
        truth.add(Measured.of(2 * [(n % 5, n)]))
        if change == "reload":
            with faults.failing(n):
                try_reload(d, new)
            d.reload(old)
        else:
            d.kill()
            start_and_stop(d, faults, n)
            d.start()
        # A table that cannot be read at once marks the value, but its counts still arrive.
        assert dataclasses.replace(now(d, "s", "n"), marked=False) == truth, d.log()
        if not faults.failed:
            break
    assert n > 50


def test_a_tick_with_known_parts_and_buckets_allocates_nothing(service, workload, cgroup, faults):
    w, tag = workload(cgroup=cgroup.child("a")), new_tag()
    d = service(f"[daemon]\nprometheus = 127.0.0.1:{free_port()}\n"
                f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\ninterval = 2ms\nhistory = 1min\n"
                f"event.n = {SEEK}/sum=offset,key=whence,hist/\nmetric.slow = p99(n)\n",
                **faults.options)
    streams = d.samples("s"), d.samples("s", intervalUsec=4000)

    def is_steady():
        before = faults.n_calls()
        for i in range(100):
            w.seeks(20, tag, 1, step=50, whence=i % 4)
            for stream in streams[0], streams[0], streams[1]:
                next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")


@pytest.mark.parametrize("target", ["by = cpu", "pid = {pid}", "cgroup = {cgroup}/*\nby = cgroup"],
                         ids=["machine", "pid", "cgroups"])
def test_a_steady_tick_allocates_and_opens_nothing(service, workload, cgroup, faults, target):
    w = workload(cgroup=cgroup.child("a"))
    d = service(f"[set s]\nevents = faults, cs, {GETPPID}\ninterval = 2ms\nhistory = 1min\n"
                "metric.rate = faults / seconds\nalert.never = rate < 0\n" +
                target.format(pid=w.pid, cgroup=cgroup), **faults.options)
    streams = d.samples("s"), d.samples("s", intervalUsec=4000)

    def is_steady():
        before = faults.n_calls()
        for _ in range(100):
            w.faults(1)
            for stream in streams[0], streams[0], streams[1]:
                next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")


def test_a_tick_that_waits_for_the_disk_allocates_nothing(service, faults, tmp_path):
    sets = "[set s]\nevents = faults\ninterval = 2ms\nkeep = 1d"
    d = service(with_store(tmp_path / "store", sets),
                env={**faults.options["env"], **NEVER}, wrapper=faults.options["wrapper"])
    stream = d.samples("s")

    def is_steady():
        before = faults.n_calls()
        for _ in range(200):
            next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")
    assert d.call("Status")["store"]["waitingTicks"] >= 200
