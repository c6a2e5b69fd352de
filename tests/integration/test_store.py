"""The hand-over to the fd store, and state that cannot be used."""

import mmap
import os
import resource
import signal
import socket
import struct

import pytest

from harness import GETPPID, online_cpus, wait_for
from harness.recording import seqs, ticks_of

pytestmark = pytest.mark.tracepoints

NO_CORE = {resource.RLIMIT_CORE: (0, 0)}


def two_sets(task, more=""):
    return "".join(f"[set {name}]\npid = {task.pid}\nevents = {GETPPID}\ninterval = 20ms\n"
                   for name in ("a", "b")) + more


@pytest.fixture
def task(workload):
    return workload()


def epochs(d):
    return {name: d.read(name)["epoch"] for name in d.sets()}


def damage_state(d, name, damage):
    """Calls damage(memory, offset of the current record) on a set's state file."""
    with d.stored() as fds:
        for fd, target in fds.items():
            if "counterd-state" in target:
                with mmap.mmap(fd, 0) as memory:
                    if memory[16:].startswith(name.encode() + b"\0"):
                        return damage(memory, struct.unpack_from("I", memory, 8)[0])
    raise AssertionError(f"set {name} has no state file")


@pytest.mark.parametrize("offset, message", [
    (lambda record: record + 30, "set a cannot be used: it is damaged"),
    (lambda record: record + 15, "set a cannot be used: it is damaged"),
    (lambda record: 9, "set a cannot be used: it is damaged"),
    (lambda record: record + 1, "set a cannot be used: it is of an unknown version"),
    (lambda record: 0, "a set cannot be used: it is damaged"),
], ids=["contents", "size", "pointer", "version", "magic"])
def test_a_bad_state_costs_only_its_set(service, task, offset, message):
    def flip(memory, record):
        memory[offset(record)] ^= 0x10

    d = service(two_sets(task))
    before = epochs(d)
    d.kill()
    task.getppid(3)
    damage_state(d, "a", flip)
    d.start()
    after = epochs(d)
    assert (after["a"] == before["a"], after["b"] == before["b"]) == (False, True)
    assert (d.total("a", GETPPID), d.total("b", GETPPID)) == (0, 3)

    d.kill()
    task.getppid(4)
    d.start()
    assert (epochs(d), d.total("a", GETPPID)) == (after, 4)
    assert d.log().count(message) == 1


def junk_socket(payload):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        theirs.send(payload)
    return ours.detach()


@pytest.mark.parametrize("name, payload, reason", [
    ("parcel-9", b"junk", "it is damaged"),
    ("parcel-9", struct.pack("8sQQ", b"cntrfds", 1000, 0), "it is of an unknown version"),
    ("from-the-future", b"junk", "it is of an unknown version"),
])
def test_a_bad_bundle_gives_a_new_epoch_and_leaves_the_store(service, task, name, payload, reason):
    d = service(two_sets(task), start=False)
    d.store.fds.append((name, junk_socket(payload)))
    d.start()
    assert f"{reason}; starting a new epoch" in d.log()
    assert name not in d.store.names()
    d.kill()
    task.getppid(3)
    d.start()
    assert d.total("a", GETPPID) == 3


def test_the_newest_whole_bundle_wins(service, task):
    d = service(two_sets(task))
    oldest = [(name, os.dup(fd)) for name, fd in d.store.fds if name.startswith("parcel-")]
    d.reload(two_sets(task, "event.w = syscalls:sys_enter_write\n"))
    d.kill()
    d.store.sync()
    d.store.fds += [*oldest, ("parcel-1000", junk_socket(b"cut short"))]
    task.writes(6, 1)
    d.start()
    assert d.total("b", "w") == 6
    assert len(d.store.names()) == 2


def test_each_bundle_is_stored_before_the_last_is_removed(service, task):
    d = service(two_sets(task))
    d.reload(two_sets(task, "events = page-faults\n"))
    d.stop()
    d.start()
    stored, removals = [], 0
    for notice in d.store.notices:
        if "FDSTORE" in notice and notice["FDNAME"] != "crashes":
            stored.append(notice["FDNAME"])
        elif "FDSTOREREMOVE" in notice:
            stored.remove(notice["FDNAME"])
            removals += 1
        assert stored or not ({"READY", "FDSTOREREMOVE"} & set(notice))
    assert removals >= 2


def with_history(task, size):
    return two_sets(task, f"history = 1h\nhistory-max = {size}\n" if size else "history = 0\n")


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize("old, new", [("1M", "2M"), ("2M", "1M"), (None, "1M")])
def test_a_new_ring_survives_a_kill_before_its_bundle_is_stored(service, task, old, new, how):
    d = service(with_history(task, old))
    d.tick("b")
    with d.store.keeping_its_bundle():
        d.write_config(with_history(task, new))
        if how == "reload":
            d.reload()
        else:
            d.kill()
            d.start()
        d.tick("b")
        before = seqs(ticks_of(d, "b"))
        d.kill()
    d.start()
    assert before[0] == 1 or not old
    assert seqs(ticks_of(d, "b"))[:len(before)] == before
    wait_for(lambda: len(d.store.names()) == 2, "one bundle to replace all that was stored")


def test_a_replaced_bundle_is_held_until_systemd_has_let_go(service, task):
    d = service(two_sets(task))
    with d.store.stalled():
        [old] = [os.readlink(f"/proc/self/fd/{fd}") for name, fd in d.store.fds
                 if name.startswith("parcel-")]
        d.reload(two_sets(task, "events = page-faults\n"))
        d.tick("a")
        assert old in d.fds()
    wait_for(lambda: old not in d.fds(), "the replaced bundle to be closed")


def test_a_stalled_systemd_stalls_nothing_and_then_gets_the_newest(service, task, cgroup):
    d = service(f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\nengine = perf\n"
                f"events = {GETPPID}\ninterval = 20ms\n")
    with d.store.stalled():
        # Three messages for each would fill the socket's queue, which holds ten by default.
        for number in range(6):
            d.wait_counting("s", GETPPID, last := cgroup.child(str(number)))
            for _ in range(10):
                d.tick("s")
    d.wait_stored(6 * len(online_cpus()))
    d.tick("s")
    d.kill()
    last.add(task.pid)
    task.getppid(6)
    d.start()
    assert d.total("s", GETPPID, last) == 6


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGBUS])
def test_state_that_crashes_each_start_is_given_up(service, task, number):
    d = service(two_sets(task), rlimits=NO_CORE,
                env={"ASAN_OPTIONS": "handle_segv=0:handle_sigbus=0"})
    before = epochs(d)
    for _ in range(3):
        assert epochs(d) == before
        d.process.send_signal(number)
        assert d.wait() == -number
        d.start()
    after = epochs(d)
    assert not set(after.values()) & set(before.values())
    assert "has died after each start with it; starting a new epoch" in d.log()

    d.process.send_signal(number)
    d.wait()
    d.start()
    assert epochs(d) == after


def test_kills_are_not_crashes(service, task):
    d = service(two_sets(task), rlimits=NO_CORE)
    before = epochs(d)
    for _ in range(4):
        d.process.send_signal(signal.SIGABRT)
        assert d.wait() == -signal.SIGABRT
        d.start()
    assert epochs(d) == before


def test_state_that_is_killed_in_each_start_is_given_up(service, task):
    d = service(two_sets(task))
    before = epochs(d)
    for unfinished, kept in (49, True), (50, False):
        d.kill()
        os.pwrite(dict(d.store.fds)["crashes"], struct.pack("II", 0, unfinished), 0)
        d.start()
        assert (epochs(d) == before) == kept


def test_the_limit_on_fds_in_flight_is_explained_and_loses_no_totals(service, workload):
    # A user of its own, since the limit is on all that a user has in flight.
    uid = 200_000 + os.getpid()
    task = workload(uid=uid)
    task.run("threads", 600)
    text = f"[set s]\npid = {task.pid}\nevents = page-faults:u, minor-faults:u\n"
    d = service(text, uid=uid, rlimits={resource.RLIMIT_NOFILE: (2000, 2000)})
    epoch = d.read("s")["epoch"]
    d.kill()
    d.start()
    assert "raise LimitNOFILE" in d.log()
    d.kill()
    d.start()
    assert d.read("s")["epoch"] == epoch
