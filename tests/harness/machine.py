"""What this machine and user allow. Each lacks_*() gives the reason to skip a test, or None."""

import atexit
import contextlib
import ctypes
import functools
import os
import platform
import struct
import tempfile
from collections import Counter
from pathlib import Path

from .paths import BUILD, SOURCE

NOBODY = 65534
TRACEFS = Path("/sys/kernel/tracing")

CLONE_NEWNS, CLONE_NEWPID = 0x20000, 0x20000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 4096, 16384, 1 << 18
MNT_DETACH = 2
PERF_FLAG_FD_CLOEXEC = 8
SYS_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}

libc = ctypes.CDLL(None, use_errno=True)
_public_paths = {}


def mount(source, target, kind, flags=0):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(), flags, None) < 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {source} on {target}")


def _publish(tree):
    view = tempfile.mkdtemp(prefix="counterd-view-")
    atexit.register(os.rmdir, view)
    mount(tree, view, "", MS_BIND)
    atexit.register(libc.umount2, view.encode(), MNT_DETACH)
    mount(tree, view, "", MS_BIND | MS_REMOUNT | MS_RDONLY)
    return Path(view)


@functools.cache
def enter_namespace():
    """Moves this process to a mount namespace of its own, with tracefs. False if it may not."""
    if os.geteuid() != 0 or libc.unshare(CLONE_NEWNS) < 0:
        return False
    mount("none", "/", "", MS_REC | MS_PRIVATE)
    if TRACEFS.is_dir() and not (TRACEFS / "events").exists():
        mount("tracefs", TRACEFS, "tracefs")
    for tree in BUILD, SOURCE:
        if tree.exists() and any(not up.stat().st_mode & 0o001 for up in tree.parents):
            _public_paths[tree] = _publish(tree)
    return True


def public_path(path):
    """A name for a file of the checkout that any user can reach, even if it is under /root."""
    for tree, view in _public_paths.items():
        if path.is_relative_to(tree):
            return view / path.relative_to(tree)
    return path


def as_user(uid, groups=()):
    """Arguments for subprocess.Popen that run a program as that user. None is the caller."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": list(groups)}


def in_guest():
    """Whether this is the throw-away machine of ./dev vm, where a test may change anything."""
    return "counterd.guest=" in Path("/proc/cmdline").read_text()


def online_cpus():
    cpus = []
    for part in Path("/sys/devices/system/cpu/online").read_text().split(","):
        first, _, last = part.partition("-")
        cpus += range(int(first), int(last or first) + 1)
    return cpus


def paranoid():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def softirqs():
    """How many of each kind have run since the boot."""
    rows = map(str.split, Path("/proc/softirqs").read_text().splitlines()[1:])
    return Counter({name.rstrip(":"): sum(map(int, counts)) for name, *counts in rows})


def cgroup2_mount():
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[fields.index("-") + 1] == "cgroup2":
            return Path(fields[4])
    return None


def cgroup1_mount(controller):
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[fields.index("-") + 1] == "cgroup" and controller in fields[-1].split(","):
            return Path(fields[4])
    return None


def _open_event(kind, config, flags, pid=0, cpu=-1):
    times_enabled_and_running = 3
    attr = struct.pack("IIQQQQQ", kind, 64, config, 0, 0, times_enabled_and_running, flags)
    fd = libc.syscall(SYS_PERF_EVENT_OPEN[platform.machine()], attr.ljust(64, b"\0"), pid, cpu, -1,
                      PERF_FLAG_FD_CLOEXEC)
    return open(fd, "rb", buffering=0) if fd >= 0 else None


def open_instructions(pid=0, cpu=-1, pinned=False):
    """Takes a hardware counter for instructions:u as another tool would. A file, or None."""
    hardware, instructions, exclude_kernel_and_hv, pin = 0, 1, 0b1100000, 0b100
    return _open_event(hardware, instructions, exclude_kernel_and_hv | (pin if pinned else 0),
                       pid, cpu)


def open_task_clock(tid):
    """The thread's time on a CPU from now on, as a file."""
    software, task_clock = 1, 1
    return _open_event(software, task_clock, 0, tid)


def _open_tracepoint(name, *arguments):
    tracepoint = 2
    return _open_event(tracepoint, int((TRACEFS / "events" / name / "id").read_text()), *arguments)


def open_tracepoint(name):
    """A stopped event, such as of "sched/sched_switch", as a file."""
    stopped = 1
    return _open_tracepoint(name, stopped)


def count_tracepoint(name, cpu):
    """Like open_tracepoint(), but it counts all that happens on that CPU."""
    flags, any_task = 0, -1
    return _open_tracepoint(name, flags, any_task, cpu)


def hold_static_keys():
    """Opens stopped events that keep the kernel's counting code patched in. Returns their files.

    Otherwise each daemon's start and end rewrite kernel text, and under QEMU 7.2 with two CPUs a
    task's or cgroup's counter then sometimes never counts.
    """
    software, stopped = 1, 1
    return [*(open_tracepoint(f"syscalls/sys_{edge}_getppid") for edge in ("enter", "exit")),
            *(_open_event(software, config, stopped) for config in range(2, 7))]


def lacks_root():
    return None if os.geteuid() == 0 else "needs root"


def lacks_tracepoints():
    if os.access(TRACEFS / "events/syscalls/sys_enter_getppid/id", os.R_OK):
        return lacks_root()
    return lacks_root() or "needs tracefs with the syscalls tracepoints"


def lacks_cgroup2():
    root = cgroup2_mount()
    return lacks_root() or (None if root and os.access(root, os.W_OK) else
                            "needs a writable cgroup2 mount")


@functools.cache
def lacks_pmu():
    if counter := open_instructions():
        with counter:
            if struct.unpack("QQQ", counter.read(24))[0] > 0:
                return None
    return "needs a hardware PMU; ./dev vm has one"


def lacks_smp():
    return None if len(os.sched_getaffinity(0)) > 1 else "needs two CPUs"


def with_clocks_shifted(seconds):
    """A wrapper for a new time namespace. On Linux 6.1 an exec alone does not enter it."""
    return ["unshare", "--time", f"--boottime={seconds}", f"--monotonic={seconds}",
            "nsenter", "--time=/proc/self/ns/time_for_children", "--no-fork"]


@contextlib.contextmanager
def children_in_a_new_pid_namespace():
    with open("/proc/self/ns/pid") as ours:
        assert libc.unshare(CLONE_NEWPID) == 0
        try:
            yield
        finally:
            assert libc.setns(ours.fileno(), CLONE_NEWPID) == 0
