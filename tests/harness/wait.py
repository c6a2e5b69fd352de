"""Tests wait for conditions, never for a length of time, and never for ever."""

import concurrent.futures
import contextlib
import os
import signal
import socket
import threading
import time

# Only a failing test waits this long.
TIMEOUT = float(os.environ.get("COUNTERD_TEST_TIMEOUT", 30))
# The daemon answers once the kernel has verified all its programs, which emulation makes slow.
START_TIMEOUT = 3 * TIMEOUT
# For the whole of a test's setup, call or teardown, unless it has the marker time_limit.
TEST_TIME_LIMIT = 10 * TIMEOUT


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


@contextlib.contextmanager
def repeating(action):
    """Calls it over and over on another thread, for the length of a block."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        calls = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    calls.result()


@contextlib.contextmanager
def machine_lock(name, timeout=TIMEOUT):
    """Keeps out the tests of another checkout. An abstract socket's name is the lock."""
    def take():
        with contextlib.suppress(OSError):
            lock.bind(f"\0counterd-test-{name}")
            return True

    with socket.socket(socket.AF_UNIX) as lock:
        wait_for(take, f"another run to let go of {name}", timeout)
        yield


class WaitBudget:
    """Bounds the sum of the waits on one stream.

    A timeout for each read is not enough: a set ticks for ever, also when the row that a test is
    looking for never comes.
    """

    def __init__(self, seconds=TIMEOUT):
        self.seconds = seconds
        self.spent = 0

    @contextlib.contextmanager
    def waiting(self, what):
        """Wraps one read. what() is called for the message, once the budget is spent."""
        assert self.spent < self.seconds, f"waited {self.seconds:g} s in all for {what()}"
        began = time.monotonic()
        try:
            yield
        finally:
            self.spent += time.monotonic() - began


class TimeLimitExceeded(BaseException):
    """Not an Exception, so that a loop that catches errors and tries again ends too."""


@contextlib.contextmanager
def time_limit(seconds, what):
    """Interrupts a block that takes too long. Only for the main thread. Limits may nest.

    The interruption repeats, since the clean-up on the way out of the block may hang as well.
    """
    def expire(*_):
        raise TimeLimitExceeded(f"{what} took more than {seconds:g} s")

    outer_left, outer_repeat = signal.getitimer(signal.ITIMER_REAL)
    if 0 < outer_left <= seconds:
        yield
        return
    began = time.monotonic()
    outer_handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds, min(seconds, TIMEOUT))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        if outer_left:
            left = max(outer_left - (time.monotonic() - began), 0.001)
            signal.setitimer(signal.ITIMER_REAL, left, outer_repeat)


def read_line(pipe):
    with time_limit(TIMEOUT, "reading a line"):
        return pipe.readline()
