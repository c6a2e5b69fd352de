"""Each recorded store in tests/state opens whole, in the daemon and in counterctl."""

import re
import shutil

import pytest

from harness import SOURCE, counterctl, row_of
from harness.past import HOUR, MINUTE, usec
from state.store import START, recorded_past

RECORDINGS = sorted((SOURCE / "tests/state").glob("store-*"))
N_TICKS = 75 * MINUTE
BURST_USEC = usec(START + 10 * MINUTE)
TOTAL = (72 * MINUTE - 1) * 100 + 9000 + 3 * MINUTE * 50

recordings = pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.name)


def samples(d, name, **parameters):
    return [reply["sample"] for reply in d.stream("History", set=name, **parameters)]


def switches(sample):
    return row_of(sample, "a.service")["values"]["cs"]


def test_this_version_has_a_recording():
    header = (SOURCE / "lib/history/store/database.h").read_text()
    version = re.search(r"#define DATABASE_VERSION (\d+)", header)[1]
    assert f"store-{version}" in [path.name for path in RECORDINGS]


@recordings
def test_the_daemon_has_all_of_a_recorded_store(daemon, tmp_path, recording):
    d = daemon(f"[daemon]\nstore = {shutil.copytree(recording, tmp_path / 'old')}\n")
    fresh = daemon(f"[daemon]\nstore = {recorded_past().store(tmp_path / 'new')}\n")

    ticks = samples(d, "web")
    assert len(ticks) == N_TICKS
    assert sum(switches(tick)["delta"] for tick in ticks) == TOTAL
    assert ticks == samples(fresh, "web")
    assert [row_of(tick, "all")["values"]["page-faults"]["delta"]
            for tick in samples(d, "host")] == [7] * (72 * MINUTE // 10)

    for step in MINUTE, HOUR:
        summaries = samples(d, "web", summaries=True, stepUsec=usec(step))
        assert sum(switches(summary)["delta"] for summary in summaries) == TOTAL
        assert summaries == samples(fresh, "web", summaries=True, stepUsec=usec(step))

    firings = [firing for reply in d.stream("AlertHistory") for firing in reply["firings"]]
    assert [(firing["name"], firing["sinceUsec"], firing["durationUsec"])
            for firing in firings] == [("busy", BURST_USEC, usec(10))]
    assert "damaged" not in d.log_path.read_text()


@recordings
def test_counterctl_reads_a_recorded_store_in_place(recording):
    before = {path: path.read_bytes() for path in recording.iterdir()}
    result = counterctl("--file", recording, "history", "web", "--since", f"@{START}",
                        env={"TZ": "UTC"})
    assert f"in {N_TICKS:,} samples" in result.stdout
    assert "peak 9k/s at 03:10:00 in a.service" in result.stdout
    assert f"{TOTAL:,}" in result.stdout
    assert result.stderr == ""
    assert {path: path.read_bytes() for path in recording.iterdir()} == before
