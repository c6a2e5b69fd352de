"""The state of every released version opens whole. tests/state has recordings of each."""

import base64
import configparser
import contextlib
import fcntl
import itertools
import json
import os
import re
import socket
import struct
import time
import zlib

import pytest

from harness import SOURCE, row_of, wait_for
from harness.every_set import as_released
from harness.fdstore import Service
from harness.prometheus import free_port, scrape
from state.journal import count_change_records
from state.surroundings import kernel_numbers, one_boot, probed_file

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

NEWEST = int(re.search(r"#define STATE_VERSION (\d+)",
                       (SOURCE / "lib/state/format.h").read_text())[1])
NAMES = sorted(path.stem for path in (SOURCE / "tests/state").glob("version-*.json"))
EVERY_SET_RECORDINGS = [name for name in NAMES if name.endswith("-every-set")]
# pytest shares a replay between tests only if it has the same place in both lists.
RECORDINGS = EVERY_SET_RECORDINGS + [name for name in NAMES if name not in EVERY_SET_RECORDINGS]


def version_of(name):
    return int(name.split("-")[1])


def fd_bundle(version, files):
    fds = [os.memfd_create("recorded", os.MFD_ALLOW_SEALING) for _ in files]
    for fd, file in zip(fds, files):
        os.write(fd, zlib.decompress(base64.b64decode(file["contents"])))
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, file["seals"])
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        socket.send_fds(theirs, [struct.pack(f"8sQQ{len(fds)}Q", b"cntrfds", version, len(fds),
                                             *(file["token"] for file in files))], fds)
    for fd in fds:
        os.close(fd)
    return ours.detach()


def clocks_after(recording):
    away = recording.get("seconds_away", 2)
    offsets = (round(recording[name] - time.clock_gettime(clock)) + away for name, clock in
               [("monotonic", time.CLOCK_MONOTONIC), ("boottime", time.CLOCK_BOOTTIME)])
    return "unshare --time --kill-child --monotonic={} --boottime={}".format(*offsets).split()


class Replay:
    """This build, started on a recording. The recorded tasks and cgroups no longer exist."""

    def __init__(self, stack, name):
        self.recording = json.loads((SOURCE / f"tests/state/{name}.json").read_text())
        self.version = version_of(name)
        self.seen = self.recording["history"]
        self.port = free_port()
        config = re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{self.port}", self.recording["config"])
        self.config = configparser.ConfigParser(interpolation=None)
        self.config.read_string(config)
        # Under other numbers tracepoints and uprobes are other events, and rightly start afresh.
        self.same_events = self.recording.get("kernel_numbers") in (None, kernel_numbers())

        stack.enter_context(probed_file())
        stack.enter_context(one_boot())
        d = self.daemon = stack.enter_context(Service(config, start=False))
        d.store.fds.append(("parcel-1", fd_bundle(self.version, self.recording["files"])))
        d.wrapper = clocks_after(self.recording)
        # unshare passes no other signal on.
        stack.callback(d.kill)
        d.start()
        for stream in [d.samples(name, count=2) for name in self.seen]:
            list(stream)
        self.kept = {name: self.history(name) for name in self.seen}

    def history(self, name):
        return [reply["sample"] for reply in self.daemon.stream("History", set=name)]

    def alerts(self):
        return next(self.daemon.stream("Alerts"))["alerts"]

    def may_have_risen(self, name):
        """Whether the set counts something on this machine, or estimates."""
        keys = self.config[f"set {name}"]
        if "slots" in keys:
            return True
        if task := keys.get("pid") or keys.get("tid"):
            return os.path.exists(f"/proc/{task}")
        return not {"cgroup", "unit", "process"} & set(keys)


@pytest.fixture(scope="module")
def replay(request):
    with contextlib.ExitStack() as stack:
        yield Replay(stack, request.param)


def replays(names):
    return pytest.mark.parametrize("replay", names, indirect=True)


def test_every_version_is_recorded():
    assert set(map(version_of, EVERY_SET_RECORDINGS)) == set(range(1, NEWEST + 1))


@replays(EVERY_SET_RECORDINGS)
def test_a_recording_has_a_journal_to_replay(replay):
    """The other tests then check the totals that only its records of changes have."""
    counts = count_change_records(replay.recording["files"])
    assert counts.keys() >= replay.seen.keys()
    assert replay.version == 1 or counts["journal"] > 0


@replays(RECORDINGS)
def test_epochs_and_history_go_on(replay):
    for name, seen in replay.seen.items():
        kept = replay.kept[name]
        first = kept[0]["seq"]
        # Only a ring that was full drops samples.
        assert first == 1 or 1 < seen[0]["seq"] <= first < seen[-1]["seq"], name
        old = [as_released(sample) for sample in seen if sample["seq"] >= first]
        # The wall clock is not set back with the others, so it seems to have been stepped.
        for sample in kept:
            sample.pop("clockStepUsec", None)
        assert list(map(as_released, kept[:len(old)])) == old, name
        assert [sample["seq"] for sample in kept] == list(range(first, first + len(kept))), name
        assert kept[-1]["seq"] > seen[-1]["seq"], name
        assert kept[-1]["epoch"] == seen[0]["epoch"], name
        assert kept[-1]["generation"] == seen[-1]["generation"] + (not replay.same_events), name
    assert "new epoch" not in replay.daemon.log()


@replays(RECORDINGS)
def test_totals_go_on_and_rows_that_ended_are_reported(replay):
    events = {"page-faults", "writes", "probed"} if replay.same_events else {"page-faults"}
    for name, seen in replay.seen.items():
        later = [row for sample in replay.kept[name] if sample["seq"] > seen[-1]["seq"]
                 for row in sample["rows"]]
        for old in (row for row in seen[-1]["rows"] if not row.get("gone")):
            rows = [row for row in later
                    if (row["key"], row.get("id")) == (old["key"], old.get("id"))]
            assert rows, (name, old)
            # Just after recording, a task of the machine may be alive, and get a second row.
            last = next((row for row in rows if row.get("gone")), rows[-1])
            for event in events & set(old["values"]):
                was, now = (row["values"][event].get("total", 0) for row in (old, last))
                assert now >= was if replay.may_have_risen(name) else now == was, (name, old, rows)
            if "id" in old and not replay.may_have_risen(name):
                assert [row for row in rows if row.get("gone")] == rows[-1:], (name, rows)


@replays(RECORDINGS)
def test_alerts_go_on_firing(replay):
    def lasting(alerts):
        return {(alert["set"], alert["name"], alert["timeUsec"]) for alert in alerts
                if alert["key"] == "all"}

    assert lasting(replay.alerts()) >= lasting(replay.recording["alerts"]) != set()
    firings = [{**firing, "timeUsec": firing["sinceUsec"]}
               for reply in replay.daemon.stream("AlertHistory") for firing in reply["firings"]
               if firing["state"] == "firing"]
    assert lasting(firings) >= lasting(replay.recording["alerts"])


@replays(EVERY_SET_RECORDINGS)
def test_a_pending_alert_fires_on_time(replay):
    [alert] = wait_for(lambda: [alert for alert in replay.alerts() if alert["name"] == "slow"])
    samples = replay.history("pending")
    held = itertools.accumulate(sample["durationUsec"] for sample in samples)
    # An alert may be a tenth of an interval early.
    due = replay.recording["pending_seconds"] * 1_000_000 - 100_000
    assert alert["timeUsec"] == next(sample["timeUsec"] for sample, usec in zip(samples, held)
                                     if usec >= due)


@replays(EVERY_SET_RECORDINGS)
def test_disabled_sets_stay_disabled(replay):
    assert [name for name, each in replay.daemon.sets().items()
            if each["state"] == "disabled"] == replay.recording["disabled"] != []


@replays(EVERY_SET_RECORDINGS)
def test_a_series_keeps_what_it_took_over_from_an_earlier_row(replay):
    page, exported = scrape(replay.port), replay.recording["exported"]
    for name, total in exported["page-faults"].items():
        row = row_of(replay.seen[name][-1], exported["cgroup"])
        assert page.get("counterd_events_total", set=name, event="page-faults",
                        cgroup=exported["cgroup"]) == total > row["values"]["page-faults"]["total"]
