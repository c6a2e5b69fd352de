"""Records a saved file, and beside it what the daemon showed of the same history.

Run it as root for each new DATABASE_VERSION, and never change a released recording:

    PYTHONPATH=tests python3 -m state.saved tests/state/saved-N.db
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from harness import Daemon, Workload, machine
from harness.past import MINUTE
from harness.recording import with_store
from harness.saved import at, eventful_past, records
from harness.streams import wait_ticks

LIVE = """
[set live]
pid = {pid}
by = thread
interval = 100ms
history = 1h
event.writes = syscalls:sys_enter_write/sum=count,key=fd,hist/
event.calls = syscalls:sys_enter_getppid
metric.mean = mean(writes)
alert.busy = calls > 0
"""
VIEWS = [[], ["--step", "1min", "--summaries"], ["--step", "1h", "--summaries"]]


def record(path, folder, task):
    past = eventful_past("2026-03-01 03:50:00", 4 * MINUTE)
    with Daemon(with_store(past.store(folder), LIVE.format(pid=task.pid))) as d:
        d.wait_counting("live", "writes", task.pid)
        for size in 100, 4093:
            task.writes(10, size)
            task.getppid(7)
            wait_ticks(d, "live", 3)
        until = "--until", at(d.tick("live")["timeUsec"] / 1e6)
        d.ctl("save", path, *until)
        questions = [["history", name, *view] for name in ("web", "host", "live") for view in VIEWS]
        return [{"arguments": arguments, "records": records(d.ctl(*arguments, *until, "--json"))}
                for arguments in [*questions, ["alerts", "--since", "@1"]]]


def main():
    path = Path(sys.argv[1])
    machine.enter_namespace()
    with tempfile.TemporaryDirectory() as folder, Workload(name="recorded") as task:
        shown = record(path, Path(folder) / "store", task)
    path.chmod(0o644)
    path.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(shown).encode(), mtime=0))


main()
