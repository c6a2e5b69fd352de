"""Reading what counterctl and the examples print."""

import contextlib
import csv
import io
import json
import queue
import threading

from .daemon import assert_no_sanitizer_report
from .wait import TIMEOUT, WaitBudget

# Names that a process may give itself, and how a terminal, a CSV file and JSON must each show them.
HOSTILE_NAMES = [
    (b'a,"b" c', 'a,"b" c', 'a,"b" c', 'a,"b" c'),
    (b"\x1b[2J\x07x", r"\x1b[2J\x07x", r"\x1b[2J\x07x", "\x1b[2J\x07x"),
    (b"two\nlines", r"two\x0alines", "two\nlines", "two\nlines"),
    (b"\xff\xc3(", r"\xff\xc3(", r"\xff\xc3(", r"\xff\xc3("),
    (b"</text>&%n", "</text>&%n", "</text>&%n", "</text>&%n"),
    (b"=1+1", "=1+1", r"\x3d1+1", "=1+1"),
    ("\u202e\x9bz".encode(), r"\xe2\x80\xae\xc2\x9bz", r"\xe2\x80\xae\xc2\x9bz", "\u202e\x9bz"),
    ("日本語".encode(), "日本語", "日本語", "日本語"),
]


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def csv_records(text):
    header, *records = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert all(len(record) == len(header) for record in records), text
    return [dict(zip(header, record)) for record in records]


class Lines:
    """The lines of a pipe, which are awaited for TIMEOUT in all."""

    def __init__(self, pipe):
        self.seen = []
        self.budget = WaitBudget()
        self.queue = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self.thread.start()

    def _read(self, pipe):
        for line in pipe:
            self.seen.append(line)
            self.queue.put(line)
        self.queue.put(None)

    def next(self):
        with self.budget.waiting(lambda: "output that ends:\n" + "".join(self.seen[-10:])):
            line = self.queue.get(timeout=TIMEOUT)
        assert line is not None, "the output ended:\n" + "".join(self.seen)
        return line

    def until(self, text):
        while text not in (line := self.next()):
            pass
        return line


@contextlib.contextmanager
def running(process):
    """Yields the Lines of standard output and standard error, and ends the process afterwards."""
    with process:
        out, err = Lines(process.stdout), Lines(process.stderr)
        try:
            yield out, err
        finally:
            process.kill()
            out.thread.join(TIMEOUT)
            err.thread.join(TIMEOUT)
    assert_no_sanitizer_report("".join(err.seen))
