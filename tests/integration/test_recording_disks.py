"""A disk that is full, read-only, hanging or damaged holds up no tick, and storing resumes."""

import sqlite3
from contextlib import closing

import pytest

from harness import wait_for
from harness.faults import Faults
from harness.file_systems import ext4, fill, frozen, mounted, remount, unanswered
from harness.prometheus import scrape
from harness.recording import (QUICK, assert_as_sent, assert_complete, noisy_set, rest_of, seqs,
                               store_of, take_until, ticks_of, wait_committed, wait_state,
                               with_store)
from harness.streams import exact_set, wait_ticks

pytestmark = pytest.mark.tracepoints

KEEP = "keep = 1d\n"
STOPPED, RESUMED = "history is not being stored", "again\n"


@pytest.fixture
def tmpfs(tmp_path):
    with mounted(tmp_path / "disk", "tmpfs", "size=8M") as disk:
        yield disk


@pytest.fixture
def freezable(tmp_path):
    with ext4(tmp_path / "disk") as disk:
        yield disk


def assert_goes_on(d, state):
    """Returns the reason, once ticks have come and waited while the store is in that state."""
    store = wait_state(d, state)
    wait_ticks(d, "exact", 20)
    assert store_of(d)["waitingTicks"] >= store["waitingTicks"] + 20
    assert f"store       {state}: {store['reason']}\n" in d.ctl("status").stdout
    assert d.log().count(STOPPED) == 1 and store["reason"] in d.log()
    return store["reason"]


def assert_resumes(d, sent, calls):
    wait_committed(d)
    store = wait_state(d, "storing")
    assert "reason" not in store and store["lostTicks"] == 0
    assert d.log().count(RESUMED) == 1
    # From the disk alone.
    d.kill()
    if hasattr(d, "store"):
        d.store.empty()
    d.start()
    assert_complete(ticks_of(d, epoch=sent[0]["epoch"]), sent, calls)


def test_a_full_disk(tmpfs, daemon, workload, port):
    task = workload()
    d = daemon(with_store(tmpfs / "store", f"prometheus = 127.0.0.1:{port}\n" +
                          exact_set(task, extra=KEEP)), env=QUICK)
    live = d.samples("exact")
    task.getppid(10)
    wait_committed(d)
    filler = fill(tmpfs)
    wait_for(lambda: fill(tmpfs) and store_of(d)["state"] == "full", "the disk to be full")
    assert "make room" in assert_goes_on(d, "full")
    page = scrape(port)
    assert page.get("counterd_store_state", state="full") == 1
    assert page.get("counterd_store_waiting_ticks") >= 20
    task.getppid(20)
    sent = take_until(live, d.tick("exact")["seq"])
    assert_complete(ticks_of(d), sent, 30)
    filler.unlink()
    assert_resumes(d, sent, 30)


def test_history_expires_on_a_full_disk_and_so_makes_room(tmpfs, daemon, workload):
    folder, exact = tmpfs / "store", exact_set(workload(), extra=KEEP)
    d = daemon(with_store(folder, noisy_set(KEEP), "4M"), env=QUICK)
    wait_for(lambda: len(list(folder.glob("ticks-*.db"))) > 4, "several files", timeout=60)
    d.reload(with_store(folder, noisy_set(KEEP + "enabled = no") + exact, "4M"))
    wait_for(lambda: fill(tmpfs) and store_of(d)["state"] == "full", "the disk to be full")
    # Packing says so if it is the first to find no room, but not once that is known.
    known = len(d.log())
    d.reload(with_store(folder, noisy_set("keep = 1s\nenabled = no") + exact, "4M"))
    assert wait_state(d, "storing")["lostTicks"] == 0
    assert "cannot pack" not in d.log()[known:]


def test_commits_that_never_pause_let_queries_and_expiry_through(tmp_path, daemon):
    faults = Faults(tmp_path / "faults")
    faults.slow_syncs(50_000)
    # The smallest ring is nearly always filling.
    d = daemon(with_store(tmp_path / "store", noisy_set("cpus = 0\nkeep = 1s\nhistory-max = 4K")),
               **faults.options)
    wait_for(lambda: d.sets()["noise"].get("kept", {}).get("ticksLimit") == "keep",
             lambda: f"ticks to expire: {store_of(d)}")
    assert ticks_of(d, "noise", sinceUsec=d.tick("noise")["timeUsec"] - 100_000)


def test_a_read_only_disk(tmpfs, service, workload):
    task = workload()
    d = service(with_store(tmpfs / "store", exact_set(task, extra=KEEP)), env=QUICK)
    live = d.samples("exact")
    task.getppid(10)
    wait_committed(d)
    # The kernel refuses while a file is open for writing.
    d.kill()
    remount(tmpfs, read_only=True)
    d.start()
    sent, live = rest_of(live), d.samples("exact")
    assert_goes_on(d, "read-only")
    task.getppid(20)
    sent += take_until(live, d.tick("exact")["seq"])
    assert_complete(ticks_of(d), sent, 30)
    remount(tmpfs, read_only=False)
    assert_resumes(d, sent, 30)


@pytest.mark.parametrize("how", ["reload", "kill"])
@pytest.mark.parametrize("new", ["removed", "keep removed"])
def test_ticks_whose_ring_has_gone_outlive_kills(tmpfs, service, workload, new, how):
    task, folder = workload(), tmpfs / "store"
    remount(tmpfs, read_only=True)
    d = service(with_store(folder, exact_set(task, extra=f"{KEEP}alert.always = seconds > 0\n")),
                env=QUICK)
    live = d.samples("exact")
    task.getppid(10)
    sent = take_until(live, wait_ticks(d, "exact", 20))
    d.write_config(with_store(folder, "" if new == "removed" else exact_set(task)))
    if how == "reload":
        d.reload()
    for _ in range(2):
        d.kill()
        d.start()
        assert store_of(d)["waitingTicks"] >= len(sent)
    remount(tmpfs, read_only=False)
    wait_for(lambda: store_of(d)["waitingTicks"] == 0, "the ticks to be stored")

    # Once they are on disk, the next process no longer inherits them.
    d.kill()
    remount(tmpfs, read_only=True)
    d.start()
    assert (store_of(d)["waitingTicks"], store_of(d)["lostTicks"]) == (0, 0)
    d.kill()
    d.store.empty()
    d.start()
    assert_complete(ticks_of(d, epoch=sent[0]["epoch"]), sent, 10)
    assert "always" in d.ctl("alerts", "--since", "1h").stdout


def test_a_disk_that_hangs(freezable, daemon, workload):
    task = workload()
    d = daemon(with_store(freezable / "store", exact_set(task, extra=KEEP)), env=QUICK)
    live = d.samples("exact")
    task.getppid(10)
    wait_committed(d)
    with frozen(freezable):
        since = d.tick("exact")["timeUsec"]
        asked_before = d.stream("History", set="exact")
        assert "has not answered" in assert_goes_on(d, "hanging")
        # Both are answered from the ring.
        assert [reply for reply in asked_before if "sample" in reply]
        assert ticks_of(d)[0]["seq"] > 1
        task.getppid(20)
        d.reload(with_store(freezable / "store", exact_set(task, "20ms", KEEP)))
        sent = take_until(live, d.tick("exact")["seq"])
        assert_as_sent(ticks_of(d, sinceUsec=since + 1),
                       [sample for sample in sent if sample["timeUsec"] > since])
    assert_resumes(d, sent, 30)


def test_a_folder_that_hangs_from_the_start(tmp_path, service, workload):
    task, dead = workload(), tmp_path / "dead"
    sets = exact_set(task, extra=KEEP)
    with unanswered(dead):
        # LeakSanitizer waits at the exit for every thread to stop.
        d = service(with_store(dead / "store", sets),
                    env={**QUICK, "ASAN_OPTIONS": "detect_leaks=0"})
        live = d.samples("exact")
        task.getppid(10)
        assert_goes_on(d, "hanging")
        d.stop()
        assert "ticks not stored, which only a restart under systemd keeps" in d.log()
        sent = rest_of(live)

        # Another folder is a way out, even while the first still hangs.
        d.start()
        d.reload(with_store(tmp_path / "store", sets))
        wait_committed(d)
        assert_complete(ticks_of(d), sent, 10)
    wait_ticks(d, "exact", 10)


def test_ticks_that_outgrow_history_max_are_counted_and_a_gap(tmpfs, daemon, workload):
    remount(tmpfs, read_only=True)
    sets = exact_set(workload(), "2ms", KEEP + "history-max = 16K")
    d = daemon(with_store(tmpfs / "store", sets), env=QUICK)
    live = d.samples("exact")
    wait_state(d, "read-only")
    wait_for(lambda: store_of(d)["lostTicks"] > 0, "ticks to be lost")
    assert "exact: losing ticks: history-max cannot hold all that wait" in d.log()
    remount(tmpfs, read_only=False)
    wait_state(d, "storing")
    d.reload(with_store(tmpfs / "store", ""))
    wait_for(lambda: store_of(d)["waitingTicks"] == 0, "the last ticks to be stored")

    sent, stored, lost = rest_of(live), ticks_of(d), store_of(d)["lostTicks"]
    assert len(stored) + lost == sent[-1]["seq"]
    assert_as_sent(stored, [sample for sample in sent if sample["seq"] in set(seqs(stored))])
    assert f"{lost:,} lost" in d.ctl("status").stdout
    assert lost == sum(int(line.split("gap of ")[1].split()[0])
                       for line in d.log().splitlines() if "gap of" in line)


def overwrite(path):
    path.write_bytes(b"damage" * 2000)


def make_newer(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1000")


@pytest.mark.parametrize("spoil, word", [(overwrite, "damaged"), (make_newer, "newer")])
def test_a_file_that_cannot_be_used_is_left_alone(tmp_path, daemon, workload, spoil, word):
    task, folder = workload(), tmp_path / "store"
    d = daemon(with_store(folder, exact_set(task, extra=KEEP)), env=QUICK)
    wait_committed(d)
    d.stop()
    [path] = folder.glob("ticks-*.db")
    spoil(path)
    before = path.read_bytes()

    d.start()
    live = d.samples("exact")
    task.getppid(10)
    sent = take_until(live, wait_committed(d))
    assert [line for line in d.log().splitlines() if path.name in line and word in line]
    d.stop()
    d.start()
    assert_complete(ticks_of(d, epoch=sent[0]["epoch"]), sent, 10)
    assert path.read_bytes() == before
