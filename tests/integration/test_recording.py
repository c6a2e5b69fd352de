"""Every tick reaches the disk once, across stops, kills, reloads and steps of the clock."""

import os
import random
import time

import pytest

from harness import GETPPID, NOBODY, wait_for
from harness.faults import Faults
from harness.opened import Opened
from harness.recording import (NEVER, QUICK, assert_as_sent, assert_complete, noisy_set, rest_of,
                               seqs, store_of, take_until, ticks_of, wait_committed, wait_state,
                               with_store)
from harness.streams import exact_set, refused, wait_ticks
from harness.wait import repeating

pytestmark = pytest.mark.tracepoints

KEEP = "keep = 1d\n"
HOUR = 3_600_000_000


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.mark.parametrize("interval", ["10ms", "1h"])
def test_a_clean_stop_stores_the_interval_in_progress_too(daemon, workload, folder, interval):
    task = workload()
    d = daemon(with_store(folder, exact_set(task, interval, KEEP)), env=NEVER)
    epoch, live = d.read("exact")["epoch"], d.samples("exact")
    task.getppid(1234)
    d.stop()
    sent = rest_of(live)

    d.start()
    stored = ticks_of(d, epoch=epoch)
    assert_complete(stored, sent, 1234)
    assert stored[-1] == sent[-1]
    assert "history" not in d.log()


def test_time_with_no_daemon_is_a_gap(daemon, workload, folder):
    d = daemon(with_store(folder, exact_set(workload(), extra=KEEP)))
    d.stop()
    stopped = time.time_ns() // 1000
    d.start()
    epoch = d.tick("exact")["epoch"]
    stored = ticks_of(d)
    assert len({sample["epoch"] for sample in stored}) == 2
    for sample in stored:
        assert (sample["timeUsec"] - sample["durationUsec"] > stopped if sample["epoch"] == epoch
                else sample["timeUsec"] < stopped)


def test_a_stop_leaves_other_sets_their_interval(service, workload, folder):
    task = workload()
    d = service(with_store(folder, exact_set(task, "1h")))
    task.getppid(5)
    d.stop()
    d.start()
    assert (d.read("exact")["seq"], d.total("exact", GETPPID)) == (0, 5)


def test_kills_and_restarts_lose_nothing_and_store_nothing_twice(service, workload, folder):
    task, sent, chance = workload(), [], random.Random()
    d = service(with_store(folder, exact_set(task, "2ms", KEEP)),
                env={"COUNTERD_COMMIT_DELAY": "5ms"})
    for turn in range(12):
        live = d.samples("exact")
        task.getppid(100)
        time.sleep(chance.uniform(0, 0.06))
        (d.stop if turn % 3 == 2 else d.kill)()
        sent += rest_of(live)
        task.getppid(11)
        d.start()
    wait_committed(d)
    assert store_of(d)["lostTicks"] == 0
    epoch = d.read("exact")["epoch"]
    d.kill()
    d.store.empty()
    d.start()
    assert_complete(ticks_of(d, epoch=epoch), sent, 12 * 111)


CHANGES = {
    "removed": lambda task: "",
    "keep removed": lambda task: exact_set(task, "2ms"),
    "keep changed": lambda task: exact_set(task, "2ms", "keep = 2d"),
    "ring shrunk": lambda task: exact_set(task, "50ms", KEEP + "history-max = 4K"),
    "event added": lambda task: exact_set(task, "2ms", KEEP + "events = page-faults"),
}


@pytest.mark.parametrize("how", ["reload", "kill"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_new_config_loses_no_tick_that_waits(service, workload, folder, change, how):
    task = workload()
    d = service(with_store(folder, exact_set(task, "2ms", KEEP)), env=NEVER)
    live = d.samples("exact")
    task.getppid(77)
    # More than the smallest ring holds.
    sent = take_until(live, wait_ticks(d, "exact", 400))
    assert store_of(d)["waitingTicks"] >= 400

    d.write_config(with_store(folder, CHANGES[change](task)))
    if how == "reload":
        d.reload()
    else:
        d.kill()
        d.start()
    if change == "removed" or how == "kill":
        sent += rest_of(live)
    assert store_of(d)["lostTicks"] == 0
    d.stop()
    d.store.empty()
    d.start()
    stored = ticks_of(d, epoch=sent[0]["epoch"])
    assert_complete(stored, sent, 77)
    if change == "keep changed":
        assert {sample["generation"] for sample in stored} == {1}


def test_a_removed_set_stores_its_last_interval(daemon, workload, folder):
    task = workload()
    d = daemon(with_store(folder, exact_set(task, "1h", KEEP)))
    live = d.samples("exact")
    task.getppid(9)
    d.reload(with_store(folder, ""))
    wait_for(lambda: store_of(d)["waitingTicks"] == 0, "the last tick to be stored")
    assert_complete(ticks_of(d), rest_of(live), 9)


def test_reloads_turn_the_store_on_move_it_and_turn_it_off(daemon, workload, tmp_path):
    task, first, second = workload(), tmp_path / "first", tmp_path / "second"
    sets = exact_set(task, extra=KEEP + "history = 1h")
    d = daemon(sets, env=QUICK)
    live = d.samples("exact")
    assert store_of(d)["state"] == "off" and "keep has no effect" in d.log()
    assert "store       off: the daemon has no store" in d.ctl("status").stdout

    task.getppid(3)
    d.reload(with_store(first, sets))
    wait_committed(d)
    d.reload(with_store(second, sets, "2M"))
    wait_committed(d)
    assert {"path": str(second), "maxBytes": 2 << 20}.items() <= store_of(d).items()
    sent = take_until(live, d.tick("exact")["seq"])
    d.reload(with_store("off", sets))
    assert wait_state(d, "off")["lostTicks"] == 0
    wait_for(lambda: not [fd for fd in d.fds() if fd.startswith(str(tmp_path))], d.fds)

    stored = {}
    for folder in first, second:
        d.reload(with_store(folder, ""))
        stored |= {sample["seq"]: sample for sample in ticks_of(d)}
    assert_complete(list(stored.values()), sent, 3)


def test_the_default_store_is_the_state_directory(daemon, workload, folder):
    d = daemon(exact_set(workload(), extra=KEEP), env={"STATE_DIRECTORY": f"{folder}:/other"})
    assert wait_state(d, "storing")["path"] == str(folder)
    assert f"  folder    {folder}\n" in d.ctl("status").stdout
    assert f",{folder},storing,," in d.ctl("status", "--csv").stdout
    d.reload("[daemon]\nstore = off\n")
    wait_state(d, "off")


def test_with_no_store_keep_holds_nothing(daemon, workload):
    d = daemon(exact_set(workload(), extra=KEEP))
    wait_ticks(d, "exact", 3)
    assert ticks_of(d) == []
    assert "counterd-disk" not in [open(f"/proc/{d.pid}/task/{tid}/comm").read().strip()
                                   for tid in os.listdir(f"/proc/{d.pid}/task")]


def test_an_opened_set_cannot_be_kept(daemon, folder):
    d = daemon(with_store(folder, ""))
    with refused("InvalidConfig") as got:
        Opened(d, "events = page-faults\nkeep = 1d")
    assert "keeps no history; remove keep" in got["problems"][0]["message"]


def test_root_is_told_that_it_overrides_no_permissions(daemon, workload, folder):
    folder.mkdir(0o700)
    os.chown(folder, NOBODY, NOBODY)
    d = daemon(with_store(folder, exact_set(workload(), extra=KEEP)), env=QUICK)
    assert "the folder must belong to uid 0" in wait_state(d, "failed")["reason"]
    os.chown(folder, 0, 0)
    goal = wait_committed(d)
    assert seqs(ticks_of(d))[:goal] == list(range(1, goal + 1))


def test_a_ring_that_is_filling_is_committed_early(daemon, workload, folder):
    d = daemon(with_store(folder, exact_set(workload(), "1ms", KEEP + "history-max = 32K")),
               env=NEVER)
    wait_committed(d)
    assert store_of(d)["lostTicks"] == 0


def test_a_sample_that_no_ring_can_hold_is_counted_as_lost(daemon, workload, folder):
    task = workload()
    task.run("threads", 300)
    d = daemon(with_store(folder, exact_set(task, "1h", KEEP + "by = thread\nhistory-max = 4K")))
    d.stop()
    assert "exact: losing ticks: history-max cannot hold even one" in d.log()
    assert "exact: history has a gap of 1 tick:" in d.log()


@pytest.mark.parametrize("step", [-HOUR, 24 * 30 * HOUR], ids=["back", "forward"])
def test_a_step_of_the_clock_loses_and_disorders_nothing(service, workload, folder, tmp_path, step):
    task, faults = workload(), Faults(tmp_path / "faults")
    d = service(with_store(folder, exact_set(task, extra=KEEP)), **faults.options)
    d.env.update(QUICK)
    live = d.samples("exact")
    task.getppid(10)
    sent = take_until(live, wait_ticks(d, "exact", 5))
    faults.step_clock(step)
    task.getppid(20)
    sent += take_until(live, wait_ticks(d, "exact", 5))
    d.kill()
    d.start()
    wait_committed(d)
    d.stop()
    d.store.empty()
    d.start()

    stored = ticks_of(d, epoch=sent[0]["epoch"])
    steps = [sample.pop("clockStepUsec", 0) for sample in stored]
    assert_complete(stored, sent, 30)
    n_before = steps.index(0)
    assert n_before >= 5 and not any(steps[n_before:]) and len(set(steps[:n_before])) == 1
    assert abs(steps[0] - step) < 100_000
    times = [sample["timeUsec"] + by for sample, by in zip(stored, steps)]
    assert times == sorted(times) and times[-1] - times[0] < HOUR / 2


def folder_bytes(folder):
    """The larger of sizes and blocks. None unless two looks agree, since files come and go."""
    def look():
        return {entry.name: max(entry.stat().st_size, entry.stat().st_blocks * 512)
                for entry in os.scandir(folder)}

    try:
        sizes = look()
        return sum(sizes.values()) if sizes == look() else None
    except FileNotFoundError:
        return None


def test_the_folder_never_exceeds_store_max(daemon, workload, folder):
    task, sizes = workload(), []
    d = daemon(with_store(folder, noisy_set(KEEP) + exact_set(task, extra=KEEP), "1M"), env=QUICK)
    live = d.samples("exact")

    def look():
        sizes.append(folder_bytes(folder) or 0)
        time.sleep(0.001)

    with repeating(look):
        wait_for(lambda: d.sets()["noise"].get("kept", {}).get("ticksLimit") == "store-max",
                 lambda: f"ticks to give way: {store_of(d)}", timeout=120)
    assert 1 << 19 < max(sizes) <= 1 << 20
    sent = take_until(live, d.tick("exact")["seq"])
    assert (store_of(d)["state"], store_of(d)["lostTicks"]) == ("storing", 0)
    assert_as_sent(ticks_of(d), sent[-3:])


def test_a_commit_that_fails_anywhere_loses_nothing(daemon, workload, folder, tmp_path):
    task, faults = workload(), Faults(tmp_path / "faults")
    d = daemon(with_store(folder, exact_set(task, "5ms", KEEP)), start=False, **faults.options)
    d.env["COUNTERD_COMMIT_DELAY"] = "5ms"
    d.start()
    live = d.samples("exact")
    task.getppid(8)
    sent = take_until(live, wait_committed(d))
    live.close()
    # Nothing but commits allocates meanwhile.
    for n in range(1, 120):
        with faults.failing(n):
            wait_for(faults.has_failed, "a call to fail")
    wait_committed(d)
    assert store_of(d)["lostTicks"] == 0
    assert_complete(ticks_of(d), sent, 8)
