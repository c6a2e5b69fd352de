"""Runs counterctl stat beside a test, and reads its columns."""

import contextlib
import subprocess

from .daemon import assert_no_sanitizer_report, counterctl_argv, environment
from .wait import TIMEOUT, read_line


def columns(text):
    return [line.split(";") for line in text.splitlines() if not line.startswith("#")]


@contextlib.contextmanager
def running(*arguments):
    """A stat -x -I that has printed its first line, and so is counting."""
    with subprocess.Popen(counterctl_argv("stat", "-x;", "--log-fd", 1, "-I", 20, *arguments),
                          text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env=environment()) as process:
        try:
            assert read_line(process.stdout), process.stderr.read()
            yield process
        finally:
            process.kill()


def rest(process, status=0):
    """Waits for its end, and returns the lines after the first."""
    assert process.wait(TIMEOUT) == status
    assert_no_sanitizer_report(process.stderr.read())
    return columns(process.stdout.read())
