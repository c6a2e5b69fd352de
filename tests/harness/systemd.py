"""The installed service under the guest's systemd."""

import json
import re
import shutil
import subprocess
import textwrap
import time
from pathlib import Path

from .paths import SOURCE
from .varlink import Queries
from .wait import TIMEOUT, wait_for


def run(*argv, status=0):
    """Asserts the exit status, and returns all that the command printed."""
    result = subprocess.run([str(word) for word in argv], text=True, timeout=TIMEOUT,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == status, f"{argv} ended with {result.returncode}:\n{result.stdout}"
    return result.stdout


def message_id(name):
    """From the manual, which is where people take them from."""
    row = re.search(rf"^\| {name} \| `(\w+)`", (SOURCE / "docs/counterd.md").read_text(), re.M)
    return f"MESSAGE_ID={row[1]}"


class Unit(Queries):
    """counterd.service, with the shipped config. Leaving the context stops it and undoes edits."""

    socket = Path("/run/counterd/io.counterd")
    config = Path("/etc/counterd/conf.d/test.conf")
    store = Path("/var/lib/counterd")
    drop_in = Path("/run/systemd/system/counterd.service.d/test.conf")

    def __enter__(self):
        self.began = time.time()
        return self

    def __exit__(self, *_):
        print(self.log())
        run("systemctl", "stop", "counterd.socket", "counterd.service")
        shutil.rmtree(self.store, ignore_errors=True)
        self.config.unlink(missing_ok=True)
        if self.drop_in.exists():
            self.drop_in.unlink()
            run("systemctl", "daemon-reload")

    def write_config(self, text):
        self.config.write_text(textwrap.dedent(text).lstrip("\n"))

    def write_drop_in(self, text):
        self.drop_in.parent.mkdir(exist_ok=True)
        self.drop_in.write_text(text)
        run("systemctl", "daemon-reload")

    def systemctl(self, verb, status=0):
        return run("systemctl", verb, "counterd.service", status=status)

    def show(self, name):
        return run("systemctl", "show", "--value", "-p", name, "counterd.service").strip()

    @property
    def pid(self):
        return int(self.show("MainPID"))

    def wait_replaced(self, pid):
        wait_for(lambda: self.pid not in (0, pid) and self.show("SubState") == "running", self.log)

    def journal(self, *matches):
        """The entries since the context began."""
        run("journalctl", "--sync")
        lines = run("journalctl", "-q", "-ojson", f"--since=@{self.began:.6f}", *matches)
        return [json.loads(line) for line in lines.splitlines()]

    def log(self):
        return "\n".join(entry["MESSAGE"] for entry in self.journal("-u", "counterd"))
