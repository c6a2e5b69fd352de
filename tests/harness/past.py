"""Makes a store, or a saved file, with a known past. tests/filler does the storing.

    past = Past("2026-03-01 03:00:00")
    past.set("web", "events = cs, page-faults")
    past.row("web", "a.service", {"cs": 100})
    past.run(600)
    when = past.burst("web", "a.service", {"cs": 9000})
    past.reboot(down=120)
    past.row("web", "a.service", {"cs": 50})
    past.run(60)
    past.store(folder)      # for `store = folder`; or past.save(path), for --file

Times and durations are in seconds, and `now` is the time that the past has reached.
"""

import datetime
import hashlib
import json
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

from .daemon import assert_no_sanitizer_report, environment
from .paths import binary

MINUTE, HOUR, DAY = 60, 3600, 86400
REMAINDER = "remainder"
REMAINDER_SERIAL = 2**63 - 1


def usec(seconds):
    return round(seconds * 1e6)


def this_clock():
    """The boot and the offset that a daemon would record now."""
    digits = Path("/proc/sys/kernel/random/boot_id").read_text().replace("-", "")[:16]
    offset = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return int.from_bytes(bytes.fromhex(digits), "big", signed=True), offset // 1000


class Past:
    """A script of what a daemon saw.

    start      seconds since 1970, or an ISO 8601 time, which is in UTC unless it names a zone
    this_boot  it happened in the running boot and on its clock, until a step() or reboot()
    commit     how often it is committed; a daemon does so every 8 s
    """

    def __init__(self, start, *, this_boot=False, commit=10 * MINUTE):
        if isinstance(start, str):
            moment = datetime.datetime.fromisoformat(start)
            start = moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()
        self.now_usec = usec(start)
        self.commit = commit
        self.commands = []
        self.sets = {}
        self.boot, self.offset_usec = this_clock() if this_boot else (1, self.now_usec)
        self._set_clock(0)

    @property
    def now(self):
        return self.now_usec / 1e6

    def _do(self, command, **fields):
        self.commands.append({"do": command, **fields})

    def _set_clock(self, step):
        self.now_usec += usec(step)
        self._do("clock", time=self.now_usec, boot=self.boot, offset=self.offset_usec)

    def _begin_epoch(self, name):
        epoch = hashlib.sha256(repr((name, self.now_usec, len(self.commands))).encode())
        self.sets[name].update(epoch=epoch.hexdigest()[:32], generation=0, rows={}, serials=0)

    def _configure(self, name):
        state = self.sets[name]
        state["generation"] += 1
        self._do("set", set=name, **{key: state[key]
                                     for key in ("config", "epoch", "generation", "keep")})

    def set(self, name, keys, *, interval=1, keep=30 * DAY):
        """Starts a set with those lines of config. Again, it is a reload: a new generation."""
        if name not in self.sets:
            self.sets[name] = {}
            self._begin_epoch(name)
        config = f"[set {name}]\ninterval = {usec(interval) // 1000}ms\n{textwrap.dedent(keys)}\n"
        self.sets[name].update(config=config, interval=interval, keep=usec(keep))
        self._configure(name)

    def remove(self, name):
        del self.sets[name]
        self._do("remove", set=name)

    def epoch(self, name):
        return self.sets[name]["epoch"]

    def row(self, set_name, key, counts=None, **fields):
        """Adds a row, or changes it. The key REMAINDER makes the set's remainder.

        counts  what each event gains in every tick from now on; 0 if it is left out. A count is a
                number, or a dict with any of: delta, coverage, incomplete, reason ("paused"),
                parts ({name: count}), buckets ({bound: count}) and late (for the total alone).
        fields  name, id, labels ({"unit": ...}), and jitter: 0.1 varies each count by up to 10%
        """
        state = self.sets[set_name]
        if key not in state["rows"]:
            state["serials"] += 1
            serial = REMAINDER_SERIAL if key == REMAINDER else state["serials"]
            state["rows"][key] = {"key": key, "serial": serial, "counts": {}}
        state["rows"][key].update(fields, **({} if counts is None else {"counts": counts}))
        self._do("row", set=set_name, **state["rows"][key])

    def end_row(self, set_name, key):
        """The next tick is its last. A later row with that key is another."""
        self._do("row", set=set_name, gone=True, **self.sets[set_name]["rows"].pop(key))

    def run(self, seconds):
        """Every set ticks for that long. Returns the time at the end."""
        self.now_usec += usec(seconds)
        self._do("run", until=self.now_usec, commit=usec(self.commit))
        return self.now

    def burst(self, set_name, key, counts):
        """One tick in which the row has those counts too. Returns the time of its end."""
        usual = self.sets[set_name]["rows"][key]["counts"]
        self.row(set_name, key, {**usual, **counts})
        self.run(self.sets[set_name]["interval"])
        self.row(set_name, key, usual)
        return self.now

    def gap(self, seconds):
        """Time passes without a tick, and then the sets go on."""
        self._set_clock(seconds)

    def step(self, seconds):
        """The wall clock is set forward, or back."""
        self.offset_usec += usec(seconds)
        self._set_clock(seconds)

    def restart(self, down=0):
        """The daemon is away for that long, and every set begins a new epoch, with no rows."""
        self.gap(down)
        for name in self.sets:
            self._begin_epoch(name)
            self._configure(name)

    def reboot(self, down=MINUTE, *, this_boot=False):
        """Like restart(), but in a new boot."""
        self.boot, self.offset_usec = (
            this_clock() if this_boot else (len(self.commands), self.now_usec + usec(down)))
        self.restart(down)

    def alert(self, set_name, number, firing, record):
        """Stores a record of an alert at this time. `record` becomes its JSON."""
        self._do("alert", set=set_name, epoch=self.epoch(set_name), number=number, firing=firing,
                 json=json.dumps(record))

    def _fill(self, folder, max_bytes, timeout, *last):
        script = "".join(json.dumps(command) + "\n" for command in (*self.commands, *last))
        result = subprocess.run([binary("tests/filler/filler"), folder, str(max_bytes)],
                                input=script, env=environment(), encoding="utf-8",
                                capture_output=True, timeout=timeout)
        assert_no_sanitizer_report(result.stderr)
        assert result.returncode == 0, result.stderr

    def store(self, folder, *, max_bytes=1 << 30, timeout=120):
        """Writes it to a store, which is made if it is missing. Returns the folder."""
        self._fill(folder, max_bytes, timeout)
        return folder

    def save(self, path, *, max_bytes=1 << 30, timeout=120):
        """Writes all that a store of it would hold to a saved file. Returns the path."""
        with tempfile.TemporaryDirectory(prefix="counterd-past-") as folder:
            self._fill(folder, max_bytes, timeout, {"do": "save", "path": str(path)})
        return path
