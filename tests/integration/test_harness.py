"""The harness loses no sample, and no wait in it or test on it can last for ever."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from harness import SOURCE, TIMEOUT
from harness.streams import own_set, wait_ticks

HANGING_TESTS = """
    import subprocess
    import pytest
    from harness import read_line
    from harness.output import running
    from harness.scripted import describe, sample, scripted
    from harness.varlink import Client

    def test_stream():
        ticks = ({"parameters": {"sample": sample(n, [])}, "continues": True} for n in range(10**9))
        with scripted(describe(["e"]), Subscribe=ticks) as path, Client(path) as client:
            next(reply for reply in client.stream("Subscribe") if reply["sample"]["rows"])

    def test_lines():
        with running(subprocess.Popen(["sh", "-c", "while sleep 0.01; do echo; done"], text=True,
                                      stdout=subprocess.PIPE, stderr=subprocess.PIPE)) as (out, _):
            out.until("never")

    def test_pipe():
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
            read_line(cat.stdout)

    @pytest.mark.time_limit(0.2)
    def test_loop_that_catches_errors():
        while True:
            try:
                sum(range(10**5))
            except Exception:
                pass

    def test_next_one_still_runs():
        assert sum(range(3)) == 3
"""

FAILING_TESTS = """
    import pytest
    from harness.scripted import describe, scripted
    from harness.varlink import Client

    @pytest.mark.group("any")
    @pytest.mark.parametrize("value", ["incomplete", "estimated", "total"])
    def test_wrong(value):
        with scripted(describe(["e"]), Read=[{"parameters": {value: True}}]) as path:
            with Client(path) as client:
                assert not client.call("Read")
"""


def run_pytest(folder, tests, *options, **env):
    (folder / "test_inner.py").write_text(textwrap.dedent(tests))
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "conftest", "-p", "no:cacheprovider", "--tb=line",
         "-c", SOURCE / "tests/pytest.ini", f"--rootdir={folder}", *options, folder], cwd=folder,
        env={**os.environ, "PYTHONPATH": SOURCE / "tests", **env},
        stdout=subprocess.PIPE, text=True, timeout=2 * TIMEOUT)


def test_only_a_failure_after_a_mark_is_put_off_and_then_it_counts(tmp_path):
    listed = f"--disturbed={tmp_path / 'disturbed'}"
    beside = run_pytest(tmp_path, FAILING_TESTS, listed, "-n", "1", "--dist=loadgroup").stdout
    assert "1 failed, 2 skipped" in beside and "test_wrong[total]" in beside, beside
    alone = run_pytest(tmp_path, FAILING_TESTS, listed, "-m", "quiet").stdout
    assert "2 failed, 1 deselected" in alone and "test_wrong[total]" not in alone, alone


def test_what_hangs_fails(tmp_path):
    result = run_pytest(tmp_path, HANGING_TESTS, COUNTERD_TEST_TIMEOUT="1")
    for text in ("waited 1 s in all for a stream", "waited 1 s in all for output",
                 "reading a line took more than 1 s", "catches_errors took more than 0.2 s",
                 "4 failed, 1 passed"):
        assert text in result.stdout, result.stdout


def test_a_subscription_is_in_place_before_the_daemon_is_stopped(daemon):
    d = daemon(own_set(interval="20ms", extra="history = 1min"))
    for _ in range(20):
        samples = d.samples("own")
        with d.frozen():
            stopped_usec = time.time() * 1e6
            # A tick is then due as soon as the daemon goes on.
            time.sleep(0.025)
        first = next(samples)["seq"]
        assert all(reply["sample"]["timeUsec"] <= stopped_usec
                   for reply in d.stream("History", set="own") if reply["sample"]["seq"] < first)


def test_samples_are_kept_for_a_test_that_reads_late(daemon):
    d = daemon(own_set(interval="5ms", events=20))
    samples, lagging = d.samples("own"), d.stream("Subscribe", set="own")
    first = next(samples)["seq"]
    last = wait_ticks(d, "own", 400)
    assert any("skipped" in next(lagging) for _ in range(400))
    assert [next(samples)["seq"] for _ in range(first, last)] == list(range(first + 1, last + 1))


@pytest.mark.root
@pytest.mark.holds_fork
def test_a_held_fork_ends_by_itself(workload):
    w = workload()
    forker = w.thread()
    w.run("hold-fork", 1)
    forker.send("brief-children", 1, "getppid", 0)
    assert w.process.wait(TIMEOUT) == -signal.SIGALRM
