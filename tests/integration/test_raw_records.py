"""A raw program makes its record from the arguments, and must get what the kernel's record has."""

import ctypes
import fcntl
import mmap
import os
import platform
import struct

import pytest

from harness.disk import LoopDevice
from harness.installed import installed
from harness.machine import TRACEFS, libc
from harness.measures import Measured, measured, despite_skips, set_with
from harness.perf import filtered, perf_counts
from harness.withheld import withheld

pytestmark = [pytest.mark.tracepoints, pytest.mark.guest]

BLKDISCARD, BLKZEROOUT = 0x1277, 0x127f
SYS_FACCESSAT = {"x86_64": 269, "aarch64": 48}


def in_this_thread(daemon, events, *lines):
    return installed(daemon, set_with("s", events, f"tid = {os.getpid()}", *lines))


def results(d):
    return {event: rows["all"] for event, rows in despite_skips(d, "s").items()}


def test_each_argument_of_a_system_call(daemon):
    fields = "fd_in", "off_in", "fd_out", "off_out", "len", "flags"
    values = 1001, 1002, 1003, 1004, 1005, 1006
    d = in_this_thread(daemon, {"ret": "syscalls:sys_exit_splice/key=ret/", **{
        field: f"syscalls:sys_enter_splice/sum={field}/" for field in fields}})
    for _ in range(3):
        assert libc.splice(*map(ctypes.c_long, values)) == -1
        error = ctypes.get_errno()
    assert results(d) == {"ret": Measured.counting({-error: 3}),
                          **{field: Measured(3 * value) for field, value in zip(fields, values)}}


def test_calls_whose_events_have_other_names(daemon):
    calls = {"newuname": os.uname,
             "sendfile64": lambda: libc.sendfile(-1, -1, None, 0),
             "umount": lambda: libc.umount2(b"", 0),
             "fadvise64": lambda: libc.posix_fadvise(-1, 0, 0, 0)}
    if (TRACEFS / "events/syscalls/sys_enter_fadvise64_64").exists():
        calls["fadvise64_64"] = calls.pop("fadvise64")
    d = in_this_thread(daemon, {name: f"syscalls:sys_enter_{name}/owner/" for name in calls})
    for n, call in enumerate(calls.values(), 1):
        for _ in range(n):
            call()
    assert results(d) == {name: Measured(n) for n, name in enumerate(calls, 1)}


def test_the_number_of_a_call_takes_a_classic_program(daemon):
    d = in_this_thread(daemon, {"n": "syscalls:sys_enter_getppid/key=__syscall_nr/"})
    for _ in range(5):
        os.getppid()
    assert results(d) == {"n": Measured.counting({"getppid": 5})}


def make_requests_of_all_kinds(disk):
    with disk.path.open("r+b", buffering=0) as cached:
        cached.read(4096)
        cached.write(bytes(4096))
        os.fsync(cached.fileno())
        fcntl.ioctl(cached, BLKDISCARD, struct.pack("QQ", 1 << 20, 1 << 20))
    fd = os.open(disk.path, os.O_RDWR | os.O_DIRECT | os.O_DSYNC)
    with open(fd, "r+b", buffering=0) as direct, mmap.mmap(-1, 8192) as aligned:
        direct.readinto(aligned)
        direct.write(aligned)


@pytest.mark.parametrize("tracepoint", ["block:block_rq_issue", "block:block_rq_complete"])
def test_the_fields_of_block_requests(daemon, tracepoint):
    candidates = {"rwbs": ["R", "RA", "RS", "W", "WS", "WFS", "FF", "FWS", "FWFS", "D", "DS", "N"],
                  "nr_sector": [0, 8, 16, 32, 64, 128, 256, 2048]}
    with LoopDevice() as disk:
        of_disk = f"dev == {disk.dev}"
        d = installed(daemon, set_with("s", {
            field: f"{tracepoint}/key={field}/ if {of_disk}" for field in candidates}))
        cases = [(field, value) for field in candidates for value in candidates[field]]
        oracle = filtered(*(f"{tracepoint} if {of_disk} && {field} == {value!r}"
                            for field, value in cases))
        with perf_counts("-a", *oracle) as counts, withheld(tracepoint) as unseen:
            make_requests_of_all_kinds(disk)
            disk.stat()
        got = results(d)
    truth = dict(zip(cases, counts, strict=True))
    assert len(got["rwbs"].parts) >= 5 - unseen.count
    for field, values in candidates.items():
        whole = Measured.counting({value: truth[field, value] for value in values})
        assert got[field] == Measured.counting(got[field].parts & whole.parts), whole
        assert unseen.explains(got[field].total, whole.total), (got[field], whole)


def test_the_preset_counts_every_kind_of_write_as_the_disk_does(daemon):
    """Kernels differ in their letters for writing zeroes."""
    with LoopDevice() as disk, disk.path.open("r+b", buffering=0) as device:
        d = in_this_thread(daemon, {"n": "block:block_rq_issue/key=rwbs/"}, "use = disk")
        before = disk.stat()
        fcntl.ioctl(device, BLKZEROOUT, struct.pack("QQ", 2 << 20, 4096))
        make_requests_of_all_kinds(disk)
        gain, got = disk.stat() - before, results(d)
    assert any(name.startswith("WZ") for name in got["n"].parts), got
    assert got["disk-write-bytes"] == Measured(gain.written_bytes)


def test_a_request_does_not_end_a_pair_of_another_at_its_address(daemon, workload):
    task = workload()
    with LoopDevice() as disk:
        d = installed(daemon, set_with("s", {
            "n": "block:block_rq_complete/until=block:block_rq_issue,match=dev+sector,hist/"
                 f' if dev == {disk.dev} && rwbs ~ "W*"'}))
        task.run("disk-writes", 20, 4096, 1, disk.path, 0)
        task.run("disk-reads", 20, 4096, 1, disk.path, disk.SIZE // 2)
        assert results(d) == {"n": Measured()}


def test_a_string_that_is_not_in_memory_marks_only_its_owner(daemon, workload):
    access, bystander = "syscalls:sys_enter_faccessat", workload()
    events = {"key": f"{access}/key=filename/", "equal": f'{access}/owner/ if filename == "a"',
              "glob": f'{access}/owner/ if filename ~ "a*"'}
    d = installed(daemon, set_with("s", events, f"pid = {os.getpid()}"),
                  set_with("other", events, f"pid = {bystander.pid}"))
    with mmap.mmap(-1, mmap.PAGESIZE) as untouched:
        address = ctypes.addressof(ctypes.c_char.from_buffer(untouched))
        libc.syscall(SYS_FACCESSAT[platform.machine()], -1, ctypes.c_void_p(address), 0)
    assert all(result.marked for result in results(d).values())
    assert not any(rows["all"].marked for rows in measured(d, "other").values())
