"""Runs counterd and counterctl from the build."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

from .machine import NOBODY, as_user, public_path
from .paths import SOURCE, binary
from .varlink import Queries
from .wait import START_TIMEOUT, TIMEOUT, wait_for

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")
# What the caller's own service manager or shell may have set.
NOT_INHERITED = ("NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_", "JOURNAL_STREAM", "COUNTERD_SOCKET",
                 "STATE_DIRECTORY")
MEMBERS_GID = 61000


def environment(extra=None):
    """For any of the project's programs. A value of None in `extra` removes a variable."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(NOT_INHERITED)}
    env["COUNTERD_PRESET_DIR"] = public_path(SOURCE / "conf/presets")
    env.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    env.update(extra or {})
    return {key: str(value) for key, value in env.items() if value is not None}


def assert_no_sanitizer_report(text):
    assert not SANITIZER_REPORT.search(text), text


def counterctl_argv(*arguments, program=None):
    return [str(word) for word in (program or public_path(binary("cli/counterctl")), *arguments)]


def counterctl(*arguments, status=0, env=None, uid=None, groups=(), wrapper=(), program=None,
               **popen):
    """Runs it to its end and asserts its exit status, unless that is None. Output is text."""
    popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 2 * TIMEOUT,
             **as_user(uid, groups), **popen}
    result = subprocess.run([*wrapper, *counterctl_argv(*arguments, program=program)],
                            env=environment(env), encoding="utf-8", **popen)
    assert_no_sanitizer_report(result.stderr or "")
    assert status in (None, result.returncode), (
        f"exit status {result.returncode}, not {status}:\n{result.stdout}{result.stderr}")
    return result


class Daemon(Queries):
    """A private counterd, with its config, socket and log in self.directory.

    config   text (dedented) or bytes (as they are)
    env      variables to add
    uid      the user to run as, with `groups`
    rlimits  such as {resource.RLIMIT_NOFILE: (soft, hard)}
    wrapper  a command that execs its arguments, such as setpriv
    program  another counterd than the build's
    start    False leaves it to the caller to call start() or spawn()

    Other arguments go to subprocess.Popen.
    """

    def __init__(self, config="", *, env=None, uid=None, groups=(), rlimits=None, wrapper=(),
                 program=None, start=True, **popen):
        # Not under pytest's tmp_path: a socket's path holds 107 bytes, and other users come here.
        self.directory = Path(tempfile.mkdtemp(prefix="counterd-", dir="/tmp"))
        self.directory.chmod(0o755)
        if uid is not None:
            os.chown(self.directory, uid, uid)
        self.config = self.directory / "counterd.conf"
        self.socket = self.directory / "socket"
        self.log_path = self.directory / "log"
        self.log_path.touch()
        self.env = dict(env or {})
        self.rlimits = rlimits or {}
        self.wrapper = list(wrapper)
        self.program = program
        self.popen = {**as_user(uid, groups), **popen}
        self.process = None
        self.write_config(config)
        if start:
            try:
                self.start()
            except BaseException:
                self.kill()
                shutil.rmtree(self.directory)
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    def write_config(self, config):
        if isinstance(config, str):
            config = textwrap.dedent(config).lstrip("\n").encode()
        self.config.write_bytes(config)

    def _set_limits(self):
        for kind, limits in self.rlimits.items():
            resource.setrlimit(kind, limits)

    def spawn(self):
        """Starts the process and waits for nothing."""
        argv = [*self.wrapper, self.program or public_path(binary("daemon/counterd")),
                "--config", self.config, "--socket", self.socket]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(argv, **{
                "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log,
                "env": environment(self.env),
                "preexec_fn": self._set_limits if self.rlimits else None, **self.popen})

    def _answers(self):
        assert self.process.poll() is None, (
            f"counterd ended with status {self.process.returncode}:\n{self.log()}")
        try:
            with self.connect() as client:
                client.socket.settimeout(START_TIMEOUT)
                return client.call("org.varlink.service.GetInfo")
        except (FileNotFoundError, ConnectionError):
            return None

    def start(self):
        """Starts it, again if need be, and waits until it answers."""
        self.spawn()
        wait_for(self._answers, lambda: f"counterd to answer:\n{self.log()}")

    def wait(self):
        """Waits for it to end, and returns its exit status."""
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.kill()

    def stop(self):
        """SIGTERM, which must end it cleanly."""
        self.process.send_signal(signal.SIGTERM)
        status = self.wait()
        assert status == 0, f"counterd ended with status {status}:\n{self.log()}"

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait(TIMEOUT)
            self.process = None

    def close(self):
        """Fails if the daemon has died unnoticed, ends badly, or had a sanitizer report."""
        if not self.directory.exists():
            return
        try:
            if self.process:
                self.stop()
            assert_no_sanitizer_report(self.log())
        finally:
            shutil.rmtree(self.directory)

    @contextlib.contextmanager
    def frozen(self):
        """Keeps the process stopped for the length of a block."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: os.waitpid(self.pid, os.WUNTRACED | os.WNOHANG)[0], "counterd to stop")
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def log(self):
        return self.log_path.read_text(errors="backslashreplace")

    def wait_log(self, text):
        wait_for(lambda: text in self.log(), lambda: f"{text!r} in the log:\n{self.log()}")

    def reload(self, config=None):
        """Replaces the config, if one is given, and returns the reply to Reload."""
        if config is not None:
            self.write_config(config)
        return self.call("Reload")

    def ctl(self, *arguments, **options):
        """counterctl() on this daemon's socket."""
        return counterctl("--socket", self.socket, *arguments, **options)

    def member(self):
        """A wrapper that runs a client as a user whose one privilege is the socket's group."""
        os.chown(self.socket, -1, MEMBERS_GID)
        self.socket.chmod(0o660)
        return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups={MEMBERS_GID}"]

    def ctl_start(self, *arguments, env=None, **popen):
        """Starts counterctl with its output piped. The caller ends it."""
        return subprocess.Popen(counterctl_argv("--socket", self.socket, *arguments), **{
            "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8",
            "env": environment(env), **popen})

    def fds(self):
        """What each open fd refers to, as /proc names it."""
        targets = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                targets.append(os.readlink(link))
            except FileNotFoundError:
                pass
        return targets

    def fd_count(self):
        """Leaves out sockets, since the daemon closes a connection a moment after its client."""
        return sum(not target.startswith("socket:") for target in self.fds())

    def perf_fd_count(self):
        return self.fds().count("anon_inode:[perf_event]")

    def rss(self):
        """Resident memory in bytes."""
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize()
