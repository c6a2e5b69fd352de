"""Names perf events and BPF objects by the kernel's ids, which are the same in every process."""

import ctypes
import fcntl
import mmap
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
BPF_OBJ_GET_INFO_BY_FD = 15
# Of struct account_header: its size, and where `live` is.
HEADER_SIZE, HEADER_LIVE = 128, 122


def bpf(command, layout, *fields):
    """The system call, with its attributes as for struct.pack(). A ctypes object is its address."""
    attr = struct.pack(layout, *(field if isinstance(field, int) else ctypes.addressof(field)
                                 for field in fields))
    # For some commands the kernel writes into them.
    writable = ctypes.create_string_buffer(attr)
    result = libc.syscall(SYS_BPF[platform.machine()], command, writable, len(attr))
    assert result >= 0, os.strerror(ctypes.get_errno())
    return result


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


def _fdinfo(fd):
    return dict(re.findall(r"^(\w+):\s*(.*)", Path(f"/proc/self/fdinfo/{fd}").read_text(), re.M))


def map_bytes(pid):
    """The kernel's memory for the BPF maps that the process has open."""
    return sum(int(info["memlock"]) for info in map(_fdinfo, open_fds(pid)) if "map_type" in info)


def skipped_runs(pid):
    """How often the kernel did not run one of the process's programs, as it was running already."""
    return sum(int(_fdinfo(fd).get("recursion_misses", 0)) for fd in open_fds(pid))


def _map_name(fd):
    info = ctypes.create_string_buffer(40)
    assert bpf(BPF_OBJ_GET_INFO_BY_FD, "IIQ", fd, len(info), info) == 0
    return info.raw[24:].rstrip(b"\0")


def _maps_named(pid, *names):
    return (fd for fd in open_fds(pid) if "map_type" in _fdinfo(fd) and _map_name(fd) in names)


def table_fds(pid):
    """How many fds the daemon has for its tables of accounts, which grow and never shrink."""
    return sum(1 for _ in _maps_named(pid, b"counterd_header", b"counterd_names", b"counterd_sums"))


def live_accounts(pid):
    """The slots of those tables that are in use."""
    def live(fd):
        with mmap.mmap(fd, int(_fdinfo(fd)["max_entries"]) * HEADER_SIZE,
                       prot=mmap.PROT_READ) as headers:
            return sum(headers[HEADER_LIVE::HEADER_SIZE])

    return sum(map(live, _maps_named(pid, b"counterd_header")))


def free_cells(pid):
    """In the daemon's fullest table of cells. One that is being replaced still counts."""
    def free(fd):
        with mmap.mmap(fd, mmap.PAGESIZE, prot=mmap.PROT_READ) as table_head:
            n_cells, capacity = struct.unpack_from("QQ", table_head)
        return capacity - n_cells

    return min(map(free, _maps_named(pid, b"counterd_cells")), default=0)
