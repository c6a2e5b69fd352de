"""Drives tests/workload. Its main.c lists the commands."""

import contextlib
import math
import os
import select
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from .machine import as_user, public_path
from .paths import binary
from .wait import TIMEOUT, wait_for

GETPPID = "syscalls:sys_enter_getppid"
# Another daemon's BPF program on a tracepoint marks the counts of perf counters on it. So sets with
# `engine = perf` or `slots` count the same calls where other tests attach no program.
GETPPID_ON_PERF = "syscalls:sys_exit_getppid"


def getppid_event(engine):
    return GETPPID_ON_PERF if engine == "perf" else GETPPID


class Schedstat(NamedTuple):
    """Nanoseconds on a CPU and waiting for one, and how often it got one."""
    ran: int
    waited: int
    turns: int

    def __sub__(self, earlier):
        return Schedstat(*(now - then for now, then in zip(self, earlier)))


def workload_path():
    return public_path(binary("tests/workload/workload"))


def workload_argv(*words):
    """The one-shot form: workload_argv("getppid", 5, ",", "exit", 3)."""
    return [str(word) for word in (workload_path(), *words)]


class Task:
    """A thread or process that takes commands. Each method returns when the work is done."""

    def __init__(self, connection, pid=None):
        self.connection = connection
        self.connection.settimeout(TIMEOUT)
        self.tid = self.wait()
        self.pid = pid or self.tid
        self.tasks = []
        self.sent_at = time.monotonic()

    def send(self, *words):
        """Starts a command. Call wait() before the next."""
        self.connection.sendall(" ".join(map(str, words)).encode() + b"\n")
        self.sent_at = time.monotonic()

    def busy(self):
        """Whether the answer has yet to come. Fails after a time, which ends a loop on it."""
        if select.select([self.connection], [], [], 0)[0]:
            return False
        assert time.monotonic() - self.sent_at < 2 * TIMEOUT, f"task {self.tid} does not finish"
        return True

    def wait(self):
        reply = self.connection.recv(64)
        assert reply.endswith(b"\n"), "the workload has ended"
        return int(reply)

    def wait_asleep(self):
        """A task runs a few instructions after its answer. This waits for the last of them."""
        wait_for(lambda: _state(self.tid) == "S", f"task {self.tid} to sleep")

    def run(self, *words):
        """Any command, such as run("each", "getppid", 10). Returns the number in the reply."""
        self.send(*words)
        return self.wait()

    def getppid(self, n):
        self.run("getppid", n)

    def faults(self, n):
        self.run("faults", n)

    def writes(self, n, size):
        self.run("writes", n, size)

    def seeks(self, n, fd, offset, step=0, whence=0):
        """Calls lseek() on an fd that does not exist. Each offset is `step` more than the last."""
        self.run("seeks", n, fd, offset, step, whence)

    @contextlib.contextmanager
    def spinning(self):
        """It wants a CPU throughout the block, and is asleep afterwards."""
        self.run("spin")
        try:
            yield
        finally:
            self.run()
        self.wait_asleep()

    def schedstat(self):
        """Of this thread. It is up to date only while the thread sleeps."""
        text = Path(f"/proc/{self.pid}/task/{self.tid}/schedstat").read_text()
        return Schedstat(*map(int, text.split()))

    def address(self):
        """Of the 8 bytes that stores() writes. It is the same in every workload."""
        return self.run("address")

    def stores(self, n):
        self.run("stores", n)

    def calls(self, n):
        """Calls workload_function()."""
        self.run("calls", n)

    def loop(self, n):
        """2 * n instructions, and about a thousand for the command."""
        self.run("loop", n)

    def pin(self, cpu):
        self.run("pin", cpu)

    def rename(self, name):
        self.run("name", os.fsencode(name).hex() or "00")

    def leader_exit(self):
        """Leaves the leader a zombie. A new thread, self.tid, takes the commands."""
        self.tid = self.run("leader-exit")
        wait_for(lambda: _state(self.pid) == "Z", "the leader to exit")

    @contextlib.contextmanager
    def _starting(self, kind):
        with tempfile.TemporaryDirectory(dir="/tmp") as directory, \
                socket.socket(socket.AF_UNIX) as listener:
            path = f"{directory}/socket"
            listener.bind(path)
            listener.listen()
            listener.settimeout(TIMEOUT)
            os.chmod(directory, 0o711)
            os.chmod(path, 0o666)
            self.send(kind, path)
            yield
            self.wait()
            self.tasks.append(Task(listener.accept()[0], self.pid if kind == "thread" else None))

    def _start(self, kind):
        with self._starting(kind):
            pass
        return self.tasks[-1]

    def stuck_thread(self):
        """A new thread that stays in the kernel until the returned pid is killed."""
        thread = self.thread()
        thread.send("stick")
        children = Path(f"/proc/{self.pid}/task/{thread.tid}/children")
        wait_for(lambda: children.read_text() and _state(int(children.read_text())) == "S" and
                 _state(thread.tid) == "D", "the thread to stick")
        return int(children.read_text())

    @contextlib.contextmanager
    def half_a_fork(self):
        """A new thread is inside fork() throughout the block. Yields a list that gets the child.

        The process dies if the block takes longer than two waits. Mark the test `holds_fork`.
        """
        forker = self.thread()
        self.run("hold-fork", math.ceil(2 * TIMEOUT))
        with forker._starting("child"):
            wait_for(lambda: _state(forker.tid) == "D", "the fork to begin")
            yield forker.tasks
            self.run("release-fork")

    def thread(self):
        """A lasting thread, as a Task."""
        return self._start("thread")

    def child(self):
        """A lasting child, as a Task. It outlives exit() of its parent."""
        return self._start("child")

    def sibling(self):
        """Like child(), but its parent is this task's parent."""
        return self._start("sibling")

    def orphan(self):
        """Like child(), but by way of a process that has already exited."""
        return self._start("orphan")

    def exit(self):
        """Ends this task alone, and waits until it has. A child is left a zombie."""
        self.connection.close()
        wait_for(lambda: _state(self.tid) in (None, "Z", "X"), f"task {self.tid} to exit")

    def close(self):
        """Lets this task and all that it started end."""
        for task in self.tasks:
            task.close()
        self.connection.close()


class Workload(Task):
    """An exec'd, warmed-up workload process.

    It enters `cgroup`, takes `name` and moves to `cpu` before the constructor returns. `path` runs
    a copy of the program instead.
    """

    def __init__(self, *, cgroup=None, name=None, cpu=None, uid=None, path=None):
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen([path or workload_path()], stdin=theirs, stdout=theirs,
                                            **as_user(uid))
        super().__init__(ours)
        if cpu is not None:
            self.pin(cpu)
        if cgroup is not None:
            cgroup.add(self.pid)
        if name is not None:
            self.rename(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def exit(self):
        """Ends the process and reaps it."""
        self.connection.close()
        assert self.process.wait(TIMEOUT) == 0

    def close(self):
        super().close()
        self.process.kill()
        self.process.wait(TIMEOUT)


def _state(tid):
    try:
        return chr(Path(f"/proc/{tid}/stat").read_bytes().rpartition(b") ")[2][0])
    except (FileNotFoundError, ProcessLookupError):
        return None
