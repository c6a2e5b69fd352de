"""Runs counterctl in a terminal: a tmux server of its own."""

import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .daemon import assert_no_sanitizer_report, counterctl_argv, environment
from .wait import TIMEOUT, wait_for


class Terminal:
    def __init__(self, *arguments, width=80, height=24, env=None, wrapper=(), program=None):
        self.directory = Path(tempfile.mkdtemp(prefix="counterd-", dir="/tmp"))
        self.status_path = self.directory / "status"
        self.stderr_path = self.directory / "stderr"
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        command = shlex.join(["env", *settings, *wrapper,
                              *counterctl_argv(*arguments, program=program)])
        self._start_server()
        # Both files are made first, since the program may end while its folder is being removed.
        self.tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c",
                  f"exec 3>{self.status_path}; {command} 2>{self.stderr_path} 3>&-; "
                  "echo $? >&3; read line")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        self.server.wait(TIMEOUT)
        stderr = self.stderr()
        shutil.rmtree(self.directory)
        assert_no_sanitizer_report(stderr)

    def _start_server(self):
        """As our child. An orphan would put the process targets of other tests in doubt."""
        def listens():
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self.directory / "tmux")) == 0

        self.server = subprocess.Popen(**self._command("-D"), stdin=subprocess.DEVNULL)
        wait_for(listens, "tmux to start")

    def _command(self, *words):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self.directory / "tmux", *words]
        return {"args": list(map(str, argv)),
                "env": environment({"LC_ALL": "C.UTF-8", "TMUX": None, "NO_COLOR": None})}

    def tmux(self, *words):
        return subprocess.run(**self._command(*words), check=True, stdout=subprocess.PIPE,
                              encoding="utf-8", timeout=TIMEOUT).stdout

    def stderr(self):
        return self.stderr_path.read_text() if self.stderr_path.exists() else ""

    def screen(self, styles=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if styles else []))

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def wait(self, wanted):
        """Waits until the screen holds some text, or satisfies a function. Returns the screen."""
        def shown():
            screen = self.screen()
            return screen if (wanted(screen) if callable(wanted) else wanted in screen) else None

        return wait_for(shown, lambda: f"{wanted!r} in:\n{self.screen()}{self.stderr()}")

    def status(self):
        """Waits for the program to end."""
        return int(wait_for(lambda: self.status_path.exists() and self.status_path.read_text(),
                            self.screen))

    def wait_for_all(self, *patterns):
        """For regular expressions. A screen can be captured when it is half drawn."""
        def showing(screen):
            return all(re.search(pattern, screen, re.M) for pattern in patterns)

        showing.__qualname__ = repr(patterns)
        return self.wait(showing)

    def quit(self):
        self.press("q")
        assert (self.status(), self.stderr()) == (0, "")
