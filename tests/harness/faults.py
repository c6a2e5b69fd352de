"""The daemon of tests/faults, in which a call can be made to fail, and the clock be stepped."""

import contextlib
import mmap
import struct


class Faults:
    def __init__(self, path):
        path.write_bytes(bytes(64))
        with path.open("r+b") as file:
            self.page = mmap.mmap(file.fileno(), 64)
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

    @contextlib.contextmanager
    def failing(self, n):
        """The nth call from now fails. Afterwards self.failed names it, if there were so many."""
        self.page[16:48] = bytes(32)
        struct.pack_into("q", self.page, 0, n)
        try:
            yield
        finally:
            struct.pack_into("q", self.page, 0, 0)
            self.failed = self.page[16:48].rstrip(b"\0").decode()
            print(f"call {n}: {self.failed}")
