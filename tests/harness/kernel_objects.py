"""Names perf events and BPF objects by the kernel's ids, which are the same in every process."""

import ctypes
import fcntl
import os
import platform
import re
import struct
from pathlib import Path

from .machine import libc

PERF_EVENT_IOC_ID = 0x80082407
SYS_PIDFD_GETFD = 438
SYS_BPF = {"x86_64": 321, "aarch64": 280}
BPF_GET_NEXT_ID = {"prog": 11, "map": 12, "link": 31}


def object_of(fd):
    """Such as ("perf_event", 12) or ("map", 7). None for any other file."""
    if os.readlink(f"/proc/self/fd/{fd}") == "anon_inode:[perf_event]":
        return "perf_event", struct.unpack("Q", fcntl.ioctl(fd, PERF_EVENT_IOC_ID, bytes(8)))[0]
    match = re.search(r"^(map|prog|link)_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{fd}").read_text(),
                      re.M)
    return match and (match[1], int(match[2]))


def stored_objects(service):
    with service.stored() as fds:
        return set(map(object_of, fds)) - {None}


def open_fds(pid):
    """Yields a copy of each of the process's fds, which is closed before the next."""
    with open(os.pidfd_open(pid), "rb", buffering=0) as pidfd:
        for number in os.listdir(f"/proc/{pid}/fd"):
            # The process may have closed it meanwhile.
            if (fd := libc.syscall(SYS_PIDFD_GETFD, pidfd.fileno(), int(number), 0)) >= 0:
                try:
                    yield fd
                finally:
                    os.close(fd)


def open_objects(pid):
    return set(map(object_of, open_fds(pid))) - {None}


def exists(kind, number):
    """Whether the kernel still has that BPF object. Asking takes no reference to it."""
    attr = (ctypes.c_uint32 * 3)(number - 1)
    return (libc.syscall(SYS_BPF[platform.machine()], BPF_GET_NEXT_ID[kind], attr, 12) == 0 and
            attr[1] == number)


def map_bytes(pid):
    """The kernel's memory for the BPF maps that the process has open."""
    infos = [Path(f"/proc/self/fdinfo/{fd}").read_text() for fd in open_fds(pid)]
    return sum(int(re.search(r"^memlock:\s*(\d+)", info, re.M)[1])
               for info in infos if "map_id:" in info and "map_type:" in info)
