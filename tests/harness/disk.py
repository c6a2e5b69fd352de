"""Block devices of the tests' own."""

import contextlib
import ctypes
import fcntl
import lzma
import os
import secrets
import struct
from pathlib import Path
from typing import NamedTuple

from .machine import in_guest, libc
from .paths import SOURCE
from .wait import wait_for

LOOP_CONTROL = Path("/dev/loop-control")
LOOP_CONFIGURE, LOOP_CTL_ADD, LOOP_CTL_REMOVE = 0x4C0A, 0x4C80, 0x4C81
LO_FLAGS_AUTOCLEAR = 4
SECTOR = 512


class DiskStat(NamedTuple):
    """Completed requests, and their bytes."""
    reads: int
    read_bytes: int
    writes: int
    written_bytes: int

    def __sub__(self, earlier):
        return DiskStat(*(now - then for now, then in zip(self, earlier)))


def _load_modules():
    """tools/vm.sh leaves those of the guest's kernel here."""
    for path in (SOURCE / "build/modules").iterdir():
        image = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        if libc.init_module(image, ctypes.c_ulong(len(image)), b"") < 0:
            raise OSError(ctypes.get_errno(), f"cannot load {path}")


class LoopDevice:
    """A new loop device over memory, so that its requests cause no others. Use it in `with`.

    `path` is its node, and `dev` its number as tracepoints have it.
    """

    SIZE = 64 << 20

    def __init__(self, scheduler="none"):
        if in_guest() and not LOOP_CONTROL.exists():
            _load_modules()
        with contextlib.ExitStack() as stack:
            control = stack.enter_context(LOOP_CONTROL.open("rb"))
            number = fcntl.ioctl(control, LOOP_CTL_ADD, 1000 + secrets.randbelow(9000))
            stack.callback(wait_for, lambda: _try_remove(control, number), "a loop device to go")
            self.name = f"loop{number}"
            self.path = Path("/dev") / self.name
            self._sysfs = Path("/sys/block") / self.name
            major, minor = map(int, (self._sysfs / "dev").read_text().split(":"))
            self.dev = major << 20 | minor
            # The device lets go of its memory when this, its last opener, closes it.
            holder = stack.enter_context(self.path.open("r+b", buffering=0))
            with open(os.memfd_create(self.name), "r+b") as backing:
                backing.truncate(self.SIZE)
                fcntl.ioctl(holder, LOOP_CONFIGURE,
                            struct.pack("I56xI240x", backing.fileno(), LO_FLAGS_AUTOCLEAR))
            if scheduler != "none":
                # With so few tags the scheduler holds requests back, for a worker to issue.
                (self._sysfs / "queue/scheduler").write_text("none")
                (self._sysfs / "queue/nr_requests").write_text("4")
            (self._sysfs / "queue/scheduler").write_text(scheduler)
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def stat(self):
        """Once no request is under way."""
        def idle():
            fields = list(map(int, (self._sysfs / "stat").read_text().split()))
            return fields[8] == 0 and fields

        fields = wait_for(idle, f"{self.name} to be idle")
        return DiskStat(fields[0], fields[2] * SECTOR, fields[4], fields[6] * SECTOR)


def _try_remove(control, number):
    with contextlib.suppress(OSError):
        fcntl.ioctl(control, LOOP_CTL_REMOVE, number)
        return True
