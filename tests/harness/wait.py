"""Tests wait for conditions, never for a length of time."""

import os
import time

# Only a failing test waits this long.
TIMEOUT = float(os.environ.get("COUNTERD_TEST_TIMEOUT", 30))


def wait_for(condition, what=None, timeout=TIMEOUT):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what() if callable(what) else what
            raise AssertionError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
