"""The daemon of tests/faults, in which a call can be made to fail, and the clock be stepped."""

import contextlib
import functools
import itertools
import mmap
import os
import random
import secrets
import struct
import subprocess

from .measures import Measured
from .paths import SOURCE
from .varlink import row_of
from .wait import TIMEOUT

# As in `enum kind` and `struct control` of inject.c.
OWN_CALLS, SQLITE_ALLOCATIONS, SQLITE_OPENS, DISK_WRITES = range(4)
CONTROL_BYTES = 72
# In place of each sweep's own step. 1 tries every call.
STEP = int(os.environ.get("COUNTERD_FAULT_STEP", 0))
FIRST = int(os.environ.get("COUNTERD_FAULT_FIRST", 1))


@functools.cache
def sweep_seed():
    """The commit, so that each tries other calls. Without git, any."""
    if seed := os.environ.get("COUNTERD_FAULT_SEED"):
        return seed
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(["git", "-C", SOURCE, "rev-parse", "HEAD"], text=True,
                                       stderr=subprocess.DEVNULL, timeout=TIMEOUT)[:8]
    return secrets.token_hex(4)


def sum_of(samples, event, key="all"):
    total = Measured()
    for sample in samples:
        total.add(Measured.from_value(row_of(sample, key)["values"][event], "delta"))
    return total


class Faults:
    def __init__(self, path):
        path.write_bytes(bytes(CONTROL_BYTES))
        with path.open("r+b") as file:
            self.page = mmap.mmap(file.fileno(), CONTROL_BYTES)
        self.options = {
            "env": {"COUNTERD_FAULTS": path},
            "wrapper": ["bash", "-c", 'exec "${@/%daemon?counterd/tests/faults/counterd}"', "-"]}

    def n_calls(self):
        return struct.unpack_from("q", self.page, 8)[0]

    def has_failed(self):
        return self.page[16] != 0

    def step_clock(self, usec):
        """The daemon's wall clock is this far from the machine's from now on."""
        memoryview(self.page).cast("q")[6] = usec

    def slow_syncs(self, usec):
        memoryview(self.page).cast("q")[7] = usec

    def sweep(self, step, at_least):
        """Yields one number from each run of `step`, until failing() has found no such call.

        There must be `at_least` calls, or the sweep does not reach what it is meant to.
        """
        step, seed = STEP or step, sweep_seed()
        print(f"To try the same calls again: COUNTERD_FAULT_SEED={seed}")
        chance = random.Random(seed)
        for first in itertools.count(FIRST, step):
            yield (n := first + chance.randrange(step))
            if not self.failed:
                break
        assert n > at_least, f"there were fewer than {n} calls"

    @contextlib.contextmanager
    def failing(self, n, kind=OWN_CALLS):
        """The nth call from now fails. Afterwards self.failed names it, if there were so many."""
        self.page[16:48] = bytes(32)
        memoryview(self.page).cast("q")[8] = kind
        memoryview(self.page).cast("q")[0] = n
        try:
            yield
        finally:
            memoryview(self.page).cast("q")[0] = 0
            memoryview(self.page).cast("q")[8] = OWN_CALLS
            self.failed = self.page[16:48].rstrip(b"\0").decode()
            print(f"call {n}: {self.failed}")
