"""perf stat, as an oracle."""

import contextlib
import os
import subprocess

from .wait import TIMEOUT


@contextlib.contextmanager
def perf_counts(*arguments):
    """Yields a list that holds, after the block, what perf stat counted during it."""
    control_read, control_write = os.pipe()
    ack_read, ack_write = os.pipe()
    perf = subprocess.Popen(
        ["perf", "stat", "-x;", "-D-1", f"--control=fd:{control_read},{ack_write}",
         *map(str, arguments), "--", "cat"],
        stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        pass_fds=(control_read, ack_write))
    os.close(control_read)
    os.close(ack_write)
    counts = []
    try:
        os.write(control_write, b"enable\n")
        assert os.read(ack_read, 16).startswith(b"ack")
        yield counts
    finally:
        output = perf.communicate(timeout=TIMEOUT)[1]
        os.close(control_write)
        os.close(ack_read)
    counts += [int(line.split(";")[0]) for line in output.splitlines() if ";" in line]


def filtered(*events):
    """perf's arguments for events that are written as in a config: EVENT [if FILTER]."""
    arguments = []
    for event in events:
        name, _, condition = event.partition(" if ")
        arguments += ["-e", name, *(["--filter", condition] if condition else [])]
    return arguments
