"""What the tests of `save` and `--file` share."""

import contextlib
import json
import tempfile
from pathlib import Path

from .daemon import counterctl
from .past import MINUTE, REMAINDER, Past

UTC = {"TZ": "UTC"}


def from_file(path, *arguments, **options):
    return counterctl("--file", path, *arguments, **{"env": UTC, **options})


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def at(seconds):
    """A time, as --since takes it."""
    return f"@{seconds:.6f}"


@contextlib.contextmanager
def public_folder():
    """One that any user may write to."""
    with tempfile.TemporaryDirectory(prefix="counterd-", dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


def eventful_past(start, stretch):
    """The sets `web` and `host`, in five stretches of so many seconds, with all that can happen."""
    past = Past(start)
    keys = "cgroup = *\nby = cgroup\nevents = cs, page-faults\nmetric.ratio = cs / page-faults\n"

    def add_rows():
        past.row("web", "a.service", {"cs": 500, "page-faults": 70}, jitter=0.2)
        past.row("web", REMAINDER, {"cs": 9, "page-faults": {"delta": 4, "coverage": 0.5}})
        past.row("host", "all", {"cs": 100000}, jitter=0.1)

    past.set("web", keys, interval=5)
    past.set("host", "events = cs", interval=30)
    add_rows()
    past.row("web", "brief.service", {"cs": 3, "page-faults": {"reason": "paused"}})
    past.run(stretch)
    past.end_row("web", "brief.service")
    past.burst("web", "a.service", {"cs": 900000})
    past.run(stretch)
    past.set("web", keys + "metric.twice = 2 * cs\n", interval=5)
    past.run(stretch)
    past.step(-2 * MINUTE)
    past.run(stretch)
    past.reboot(down=7 * MINUTE)
    add_rows()
    past.run(stretch)
    return past
