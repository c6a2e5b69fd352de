"""./dev run shows counts, and leaves nothing behind however it ends."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, NOBODY, SOURCE, TIMEOUT, machine, wait_for
from harness.daemon import environment
from harness.terminal import Terminal
from harness.wait import WaitBudget


class Run:
    """./dev run on the build under test, piped or on a terminal, with a TMPDIR of its own."""

    def __init__(self, directory, terminal, uid):
        self.directory = directory
        self.output = ""
        self.fd, theirs = pty.openpty() if terminal else os.pipe()
        dev = machine.public_path(SOURCE / "dev")
        self.process = subprocess.Popen(
            ["setsid", *(["--ctty"] if terminal else []), dev, "run"],
            stdin=theirs if terminal else subprocess.DEVNULL, stdout=theirs, stderr=theirs,
            env=environment({"COUNTERD_BUILD": machine.public_path(BUILD), "TMPDIR": directory,
                             "TERM": "vt100"}), **machine.as_user(uid))
        os.close(theirs)

    def read_until(self, *texts):
        budget = WaitBudget()
        while not any(text in self.output for text in texts):
            with budget.waiting(lambda: f"{texts} in {self.output}"):
                assert select.select([self.fd], [], [], TIMEOUT)[0], self.output
            data = os.read(self.fd, 65536)
            assert data, self.output
            self.output += data.decode(errors="replace")

    def processes(self):
        """The name of each process that it started, by pid."""
        found = {}
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"TMPDIR={self.directory}\0".encode() in (path / "environ").read_bytes():
                    found[int(path.name)] = (path / "comm").read_text().strip()
        return found

    def assert_ends(self, status=0):
        assert self.process.wait(TIMEOUT) == status
        assert self.processes() == {}
        assert os.listdir(self.directory) == []


@pytest.fixture
def run():
    def end(started):
        for pid in started.processes():
            os.kill(pid, signal.SIGKILL)
        started.process.wait(TIMEOUT)
        os.close(started.fd)

    def start(terminal=False, uid=None):
        directory = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        os.chmod(directory, 0o1777)
        started = Run(directory, terminal, uid)
        stack.callback(end, started)
        return started

    with contextlib.ExitStack() as stack:
        yield start


@pytest.mark.root
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_piped_until_a_signal(run, kill, number):
    started = run()
    started.read_until("context-switches/s")
    kill(started.process.pid, number)
    started.assert_ends()


@pytest.mark.root
def test_it_stores_history_while_it_runs(run):
    started = run()
    wait_for(lambda: list(Path(started.directory).glob("*/store/ticks-*.db")), "a file of ticks")
    started.process.terminate()
    started.assert_ends()


@pytest.mark.root
def test_piped_until_the_reader_leaves(run):
    started = run()
    started.read_until("context-switches/s")
    with open(os.devnull) as null:
        os.dup2(null.fileno(), started.fd)
    started.assert_ends()


@pytest.mark.root
@pytest.mark.parametrize("key", [b"q", b"\x03", None], ids=["q", "ctrl-c", "sigterm"])
def test_on_a_terminal(run, key):
    started = run(terminal=True)
    started.read_until("on Enter")
    os.write(started.fd, b"\n")
    started.read_until("switches/s")
    if key:
        os.write(started.fd, key)
    else:
        started.process.terminate()
    started.assert_ends()


@pytest.mark.root
def test_enter_leads_to_threads(workload, cgroup):
    """From services where there are any, and else from processes."""
    workload(cgroup=cgroup).send("bursts", 100_000, 10_000, "burn", 5000)
    with Terminal("run", program=SOURCE / "dev", env={"COUNTERD_BUILD": BUILD}) as terminal:
        wait_for(lambda: "on Enter" in terminal.stderr(), terminal.stderr)
        terminal.press("Enter")
        screen = terminal.wait_for_all(r"\[(services|processes)\]", "Enter (processes|threads)")
        if "[services]" in screen:
            terminal.press("/", cgroup.name, "Enter", "Enter")
        else:
            terminal.press("/", "counterd", "Enter")
        terminal.wait("Enter threads")
        terminal.press("Enter")
        terminal.wait_for_all(r"^ [1-9]\d* threads?,", "CPUs▼")
        terminal.press("q")
        assert terminal.status() == 0


@pytest.mark.root
def test_no_daemon_outlives_a_killed_script(run):
    started = run()
    started.read_until("context-switches/s")
    assert "counterd" in started.processes().values()
    started.process.kill()
    wait_for(lambda: not started.processes(), lambda: f"{started.processes()} to end")


@pytest.mark.root
def test_says_when_the_daemon_dies(run):
    started = run()
    started.read_until("context-switches/s")
    [daemon] = [pid for pid, name in started.processes().items() if name == "counterd"]
    os.kill(daemon, signal.SIGKILL)
    started.read_until("counterd has ended")
    started.assert_ends(1)


def test_without_privilege_it_counts_what_it_may_or_says_what_to_do(run):
    started = run(uid=None if machine.lacks_root() else NOBODY)
    if machine.paranoid() > 0:
        started.read_until("run: sudo ./dev run")
    if "may count nothing" in started.output:
        assert machine.paranoid() > 2
        started.assert_ends(1)
    else:
        started.read_until("page-faults:u/s", "page-faults/s")
        assert "denied" not in started.output
        started.process.terminate()
        started.assert_ends()
