"""Cgroups of the tests' own."""

import contextlib
import errno
import functools
import os
import re
import signal
import tempfile
from pathlib import Path

from .machine import cgroup1_mount, cgroup2_mount, in_guest
from .wait import wait_for


class Cgroup:
    """`path` is the directory; `name`, also str(), is what configs and row keys call it."""

    def __init__(self, path):
        self.path = Path(path)
        self.name = str(self.path.relative_to(cgroup2_mount()))

    @classmethod
    def create(cls):
        """A new subtree at the top of the cgroup2 mount."""
        path = tempfile.mkdtemp(prefix="counterd-test-", dir=cgroup2_mount())
        os.chmod(path, 0o755)
        return cls(path)

    def __str__(self):
        return self.name

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def child(self, name):
        """Makes it, with any cgroups between."""
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return Cgroup(self.path / name)

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def enable(self, *controllers):
        """Gives it these controllers. Only in the guest may that change the root cgroup."""
        root = cgroup2_mount()
        for parent in reversed(self.path.parents):
            if parent.is_relative_to(root) and (parent != root or in_guest()):
                (parent / "cgroup.subtree_control").write_text(
                    " ".join(f"+{name}" for name in controllers))

    def remove(self):
        """Kills what is left inside, and removes the whole subtree."""
        for directory, _, _ in os.walk(self.path, topdown=False):
            wait_for(lambda: _try_remove(Path(directory)), f"{directory} to empty")


def number(path, key):
    """From a file like cpu.stat or cpu.pressure. 0 if it lacks the key."""
    found = re.search(rf"\b{key}[= ](\d+)", Path(path).read_text())
    return int(found[1]) if found else 0


def throttled(cgroup):
    return number(cgroup.path / "cpu.stat", "throttled_usec") * 1000


@contextlib.contextmanager
def cpu_quota(cgroup, pid, *, quota_usec, period_usec, below=""):
    """Gives the cgroup a quota, and a weight by which nothing else holds it back.

    The process joins it, or its child `below`. Where cgroup v1 has the cpu controller, the process
    also joins a like cgroup there, and is killed with that after the block.

    Yields a function that gives the nanoseconds for which the kernel has throttled the cgroup.
    """
    home, root = cgroup.child(below), cgroup1_mount("cpu")
    if not root:
        home.enable("cpu")
        (cgroup.path / "cpu.max").write_text(f"{quota_usec} {period_usec}")
        for path in cgroup.path, *cgroup.path.parents:
            if (path / "cpu.weight").exists():
                (path / "cpu.weight").write_text("10000")
    home.add(pid)
    with contextlib.ExitStack() as stack:
        if root:
            path = Path(tempfile.mkdtemp(prefix="counterd-test-", dir=root))
            for directory in dict.fromkeys([path, path / below]):
                directory.mkdir(exist_ok=True)
                stack.callback(wait_for, functools.partial(_try_remove, directory),
                               f"{directory} to empty")
            (path / "cpu.cfs_period_us").write_text(str(period_usec))
            (path / "cpu.cfs_quota_us").write_text(str(quota_usec))
            (path / "cpu.shares").write_text(str(100 * 1024))
            (path / below / "cgroup.procs").write_text(str(pid))
        yield lambda: number(path / "cpu.stat", "throttled_time") if root else throttled(cgroup)


def _try_remove(directory):
    try:
        directory.rmdir()
        return True
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    for pid in map(int, (directory / "cgroup.procs").read_text().split()):
        assert pid not in (0, os.getpid()), f"the test runner or a stranger is in {directory}"
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
    return False
