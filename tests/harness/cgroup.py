"""Cgroups of the tests' own."""

import errno
import os
import signal
import tempfile
from pathlib import Path

from .machine import cgroup2_mount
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

    def remove(self):
        """Kills what is left inside, and removes the whole subtree."""
        for directory, _, _ in os.walk(self.path, topdown=False):
            wait_for(lambda: _try_remove(Path(directory)), f"{directory} to empty")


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
