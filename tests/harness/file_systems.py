"""File systems of the tests' own, in their mount namespace: small, read-only and hanging ones."""

import contextlib
import ctypes
import fcntl
import os

from .disk import LoopDevice
from .machine import MNT_DETACH, MS_RDONLY, MS_REMOUNT, libc
from .systemd import run

FIFREEZE, FITHAW = 0xC0045877, 0xC0045878


def _mount(source, folder, kind, flags=0, options=""):
    if libc.mount(os.fsencode(source), os.fsencode(folder), kind.encode(), ctypes.c_ulong(flags),
                  options.encode()) < 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {source} on {folder}")


@contextlib.contextmanager
def mounted(folder, kind, options="", source="none"):
    folder.mkdir(exist_ok=True)
    _mount(source, folder, kind, options=options)
    try:
        yield folder
    finally:
        libc.umount2(os.fsencode(folder), MNT_DETACH)


def remount(folder, read_only):
    _mount("none", folder, "", MS_REMOUNT | (MS_RDONLY if read_only else 0))


def fill(folder):
    """Takes all the room that is left. Returns the file that has it."""
    path = folder / "filler"
    with path.open("ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))
    return path


@contextlib.contextmanager
def ext4(folder):
    with LoopDevice() as device:
        run("/sbin/mke2fs", "-q", "-t", "ext4", device.path)
        with mounted(folder, "ext4", source=device.path):
            yield folder


@contextlib.contextmanager
def frozen(folder):
    """Every write to an ext4() waits, and cannot be killed."""
    assert os.path.ismount(folder)
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.ioctl(fd, FIFREEZE, 0)
        try:
            yield
        finally:
            fcntl.ioctl(fd, FITHAW, 0)
    finally:
        os.close(fd)


@contextlib.contextmanager
def unanswered(folder):
    """Covers it with a FUSE mount that nobody serves. What waits there fails after the block."""
    with open("/dev/fuse", "r+b", buffering=0) as device, mounted(
            folder, "fuse", f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"):
        yield
