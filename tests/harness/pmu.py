"""Another tool on the same PMU."""

import contextlib
import functools
import struct
from pathlib import Path

from .machine import online_cpus, open_instructions


def separate(n, modifiers="u"):
    """Config lines for n events of instructions. An ignored term keeps them on a counter each."""
    devices = Path("/sys/bus/event_source/devices")
    alias = min([*devices.glob("cpu*/events/instructions"), *devices.glob("*/events/inst_retired")])
    return [f"event.i{i} = {alias.parents[1].name}/{alias.name},config2={i}/{modifiers}"
            for i in range(n)]


def read_counter(counter):
    """(value, enabled, running), or None for a pinned event that found no counter."""
    data = counter.read(24)
    return struct.unpack("QQQ", data) if data else None


@contextlib.contextmanager
def rivals(n, **target):
    """n open counters of instructions. The arguments are those of open_instructions()."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(open_instructions(**target)) for _ in range(n)]


@functools.cache
def n_counters():
    """How many counters can count instructions at once."""
    with rivals(32, pinned=True) as counters:
        return sum(read_counter(counter) is not None for counter in counters)


@contextlib.contextmanager
def pmu_taken():
    """Holds all of those counters, on every CPU."""
    with contextlib.ExitStack() as stack:
        for cpu in online_cpus():
            stack.enter_context(rivals(n_counters(), pid=-1, cpu=cpu, pinned=True))
        yield


def share_left(task, n, turns=20_000_000):
    """The least share of a loop's time that any of n counters on the task gets."""
    with rivals(n, pid=task.pid) as counters:
        task.loop(turns)
        task.wait_asleep()
        return min(running / enabled for _, enabled, running in map(read_counter, counters))
