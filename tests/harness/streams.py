"""What the tests of the socket API share."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from .varlink import VarlinkError, row_of
from .wait import TIMEOUT, wait_for
from .workload import GETPPID


def own_set(name="own", interval="10ms", events=1, extra=""):
    """A set that any user can count: this process's page faults, under as many names as asked."""
    named = "".join(f"event.faults{i} = page-faults:u\n" for i in range(events))
    return f"[set {name}]\ntid = {os.getpid()}\n{named}interval = {interval}\n{extra}\n"


def exact_set(task, interval="10ms", extra=""):
    return f"[set exact]\npid = {task.pid}\nevents = {GETPPID}\ninterval = {interval}\n{extra}\n"


def getppids(sample):
    return row_of(sample)["values"][GETPPID]


def first_seq(sample):
    return sample.get("firstSeq", sample["seq"])


def span(sample):
    return sample["seq"] - first_seq(sample) + 1


def assert_contiguous(replies, after=None):
    """Every tick is in one sample, or is counted in `skipped`."""
    for reply in replies:
        if after is not None:
            assert first_seq(reply["sample"]) == after + 1 + reply.get("skipped", 0), (after, reply)
        after = reply["sample"]["seq"]


def until(replies, condition):
    """The replies up to and including the first whose sample meets the condition."""
    taken = []
    for reply in replies:
        taken.append(reply)
        if condition(reply["sample"]):
            return taken
    raise AssertionError("the stream ended first")


def wait_ticks(daemon, name, count):
    """Returns the last tick's number."""
    def seq():
        return daemon.call("Read", set=name)["sample"]["seq"]

    goal = seq() + count
    return wait_for(lambda: (now := seq()) >= goal and now, f"{count} ticks")


def wait_clients(daemon, count):
    """Besides the one that asks."""
    wait_for(lambda: daemon.call("Status")["clients"] == count + 1, f"{count} clients")


def assert_log_is_limited(daemon):
    """After a flood of one kind of message: 20 in each 10 s, and two lines about the rest."""
    lines = sum("warning" in line or "suppress" in line for line in daemon.log().splitlines())
    assert 20 < lines <= 22 * (1 + daemon.call("Status")["uptimeUsec"] // 10_000_000)


@contextlib.contextmanager
def refused(error, **parameters):
    """The block must raise that error, with at least these parameters. Yields all of them."""
    got = {}
    with pytest.raises(VarlinkError) as raised:
        yield got
    got.update(raised.value.parameters)
    assert raised.value.error == (error if "." in error else f"io.counterd.{error}")
    assert parameters.items() <= got.items()


@contextlib.contextmanager
def system_calls(daemon):
    """Yields a list, which holds a line for each system call of the loop once the block ends."""
    lines = []
    with tempfile.NamedTemporaryFile("r") as log:
        tracer = subprocess.Popen(["strace", "-q", "-s0", "-o", log.name, "-p", str(daemon.pid)])
        try:
            wait_for(lambda: Path(log.name).stat().st_size > 0, "strace to attach")
            yield lines
        finally:
            tracer.send_signal(signal.SIGINT)
            tracer.wait(TIMEOUT)
        lines += [line for line in log if " = " in line]
