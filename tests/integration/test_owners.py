"""What happens in an interrupt or a kernel thread goes to whoever it is for, not to who ran."""

import contextlib
import os

import pytest

from harness.disk import LoopDevice
from harness.installed import installed
from harness.machine import TRACEFS
from harness.measures import Measured, active, despite_skips, set_with
from harness.perf import filtered, perf_counts
from harness.withheld import withheld

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

ISSUE, COMPLETE = "block:block_rq_issue", "block:block_rq_complete"
# Ethernet, IP and UDP.
HEADERS = 14 + 20 + 8


@contextlib.contextmanager
def bystanders(workload, cgroup):
    """An idle one, and a busy one on each of two CPUs for interrupts to fall on."""
    workload(cgroup=cgroup.child("idle"))
    with contextlib.ExitStack() as stack:
        for cpu in sorted(os.sched_getaffinity(0))[:2]:
            stack.enter_context(workload(cgroup=cgroup.child("busy"), cpu=cpu).spinning())
        yield


def by_cgroup(cgroup, events, *lines):
    return set_with("cgroup", events, f"cgroup = {cgroup}/*", "by = cgroup", *lines)


def read_and_write(disk, reader, writer, depth):
    """600 reads of 8 KiB beside 300 writes of 4 KiB. Returns how long each took over them."""
    before = disk.stat()
    reader.send("disk-reads", 600, 8192, depth, disk.path, 0)
    writer.send("disk-writes", 300, 4096, depth, disk.path, disk.SIZE // 2)
    elapsed = reader.wait(), writer.wait()
    assert disk.stat() - before == (600, 600 * 8192, 300, 300 * 4096)
    return elapsed


def assert_all_completed(reads, writes, unseen):
    assert reads <= 600 and writes <= 300 and unseen.explains(reads + writes, 900)


@pytest.mark.parametrize("scheduler, depth", [
    ("none", 4), ("none", 300), pytest.param("mq-deadline", 100, marks=pytest.mark.guest)])
def test_block_requests_go_to_who_asked(daemon, workload, cgroup, scheduler, depth):
    homes = cgroup.child("reader"), cgroup.child("writer")
    reader, writer = (workload(cgroup=home) for home in homes)
    with LoopDevice(scheduler) as disk:
        events = {name: f"{event} if dev == {disk.dev}" for name, event in {
            "bytes": f"{ISSUE}/sum=bytes,key=dev,hist/", "sectors": f"{COMPLETE}/sum=nr_sector/",
            "done": f"{COMPLETE}/owner/",
            "time": f"{ISSUE}/until={COMPLETE},match=dev+sector,hist/"}.items()}
        d = installed(daemon, by_cgroup(cgroup, events), set_with("machine", events),
                      set_with("process", events, "by = process"))
        by_worker = f'{ISSUE} if dev == {disk.dev} && comm ~ "kworker*"'
        with (perf_counts("-a", *filtered(by_worker)) as counts, bystanders(workload, cgroup),
              withheld(COMPLETE) as unseen):
            elapsed = read_and_write(disk, reader, writer, depth)
    assert counts[0] > 0 or scheduler == "none"
    machine = despite_skips(d, "machine")
    for name, keys in ("cgroup", homes), ("process", (reader.pid, writer.pid)):
        got = {event: active(rows) for event, rows in despite_skips(d, name).items()}
        assert all(rows.keys() == set(map(str, keys)) for rows in got.values()), got
        completed = [got["done"][str(key)].total for key in keys]
        assert_all_completed(*completed, unseen)
        for key, n, done, size, nsec in zip(map(str, keys), (600, 300), completed, (8192, 4096),
                                            elapsed):
            assert got["bytes"][key] == Measured.of(n * [(disk.name, size)])
            assert got["sectors"][key] == Measured(done * size // 512)
            assert got["done"][key] == Measured(done)
            time = got["time"][key]
            assert (time.count, time.marked) == (done, False) and 0 < time.total <= depth * nsec
    # The whole machine needs no owner, so a perf counter counts this, and nothing is withheld.
    assert machine["done"]["all"] == Measured(900)


@pytest.mark.guest
def test_requests_that_are_split_and_flushes(daemon, workload, cgroup):
    """A flush has no sector, and is issued for a request that completes without being issued."""
    task = workload(cgroup=cgroup.child("writer"))
    with LoopDevice() as disk, disk.path.open("r+b", buffering=0) as node:
        events = {"bytes": f"{ISSUE}/sum=bytes/ if dev == {disk.dev}",
                  "time": f"{ISSUE}/until={COMPLETE},match=dev+sector,hist/ if dev == {disk.dev}"}
        d = installed(daemon, by_cgroup(cgroup, events), set_with("machine", events))
        oracle = filtered(f"{ISSUE} if dev == {disk.dev} && bytes > 0",
                          f"{ISSUE} if dev == {disk.dev} && bytes == 0")
        with perf_counts("-a", *oracle) as counts, withheld(COMPLETE) as unseen:
            for _ in range(3):
                task.run("disk-writes", 1, 8 << 20, 1, disk.path, 0)
                os.fsync(node.fileno())
    writes, flushes = counts
    assert writes > 3 and flushes == 3
    for name, key, n in ("cgroup", f"{cgroup}/writer", writes), ("machine", "all", sum(counts)):
        got = despite_skips(d, name)
        assert active(got["bytes"]) == {key: Measured(3 * (8 << 20))}
        assert unseen.explains(got["time"][key].count, n) and not got["time"][key].marked, name


def totals(rows):
    assert not any(row.marked for row in rows.values()), rows
    return {key.rpartition("/")[2]: row.total for key, row in active(rows).items()}


@pytest.mark.parametrize("scheduler", [pytest.param("none", marks=pytest.mark.guest),
                                       "mq-deadline"])
def test_the_presets_give_bystanders_no_block_requests(daemon, workload, cgroup, scheduler):
    reader, writer = (workload(cgroup=cgroup.child(name)) for name in ("reader", "writer"))
    with LoopDevice(scheduler) as disk:
        d = installed(daemon, by_cgroup(cgroup, {}, "use = disk, io"))
        with bystanders(workload, cgroup), withheld(COMPLETE) as unseen:
            read_and_write(disk, reader, writer, 300)
    got, requests = despite_skips(d, "cgroup"), {"reader": 600, "writer": 300}
    assert totals(got["disk-read-bytes"]) == {"reader": 600 * 8192}
    assert totals(got["disk-write-bytes"]) == {"writer": 300 * 4096}
    assert totals(got["block-submits"]) == totals(got["block-requests"]) == requests
    assert totals(got["disk-time"]).keys() == requests.keys()
    completed = {name: got["disk-time"][f"{cgroup}/{name}"].count for name in requests}
    assert_all_completed(*completed.values(), unseen)
    assert totals(got["block-completions"]) == completed


@pytest.mark.guest
def test_packets_go_to_the_cgroup_of_their_socket(daemon, workload, cgroup):
    """One task makes the sockets in two cgroups, and then sends from a third."""
    task = workload(cgroup=cgroup.child("sender"))
    task.run("netns")
    sender = task.run("udp-socket", 1)
    cgroup.child("receiver").add(task.pid)
    task.run("udp-socket", 2)
    task.run("drop-all", task.run("udp-socket", 3))
    cgroup.child("runner").add(task.pid)
    d = installed(daemon, by_cgroup(cgroup, {}, "use = network, io"),
                  set_with("machine", {}, "use = network, io"),
                  set_with("process", {}, "use = network", f"pid = {task.pid}"))
    with bystanders(workload, cgroup):
        # Port 4 has no socket. The kernel's answers to that are not the sender's packets.
        for n, size, port in (10, 1000, 2), (20, 100, 3), (7, 10, 4):
            task.run("datagrams", n, size, sender, port)
    got, machine = despite_skips(d, "cgroup"), despite_skips(d, "machine")
    assert totals(got["sent-bytes"]) == {"sender": 12_070 + 37 * HEADERS}
    assert totals(got["packets-sent"]) == {"sender": 37}
    drops = machine["packet-drops"]["all"].parts
    assert drops["SOCKET_FILTER"] >= 20 and drops["NO_SOCKET"] >= 7
    assert machine["packets-received"]["all"].total >= 37
    # Before Linux 6.11 a drop does not say which socket the packet was for.
    if "rx_sk" in (TRACEFS / "events/skb/kfree_skb/format").read_text():
        assert active(got["packet-drops"]) == {
            f"{cgroup}/receiver": Measured.counting({"SOCKET_FILTER": 20})}
    else:
        assert totals(got["packet-drops"]) in ({}, {"receiver": 20})
    assert d.value("cgroup", "packets-received", f"{cgroup}/runner") == {"reason": "unsupported"}
    assert d.value("process", "sent-bytes") == {"reason": "unsupported"}


@pytest.mark.guest
def test_retransmits_go_to_the_cgroup_of_their_socket(daemon, workload, cgroup):
    task = workload(cgroup=cgroup.child("service"))
    task.run("netns")
    d = installed(daemon, by_cgroup(cgroup, {}, "use = network"))
    with bystanders(workload, cgroup), withheld("tcp:tcp_retransmit_skb") as unseen:
        n = task.run("retransmits", 1, 80)
    got = despite_skips(d, "cgroup")
    resent, received = totals(got["tcp-retransmits"]), totals(got["tcp-received-bytes"])
    assert unseen.explains(resent.pop("service", 0), n) and not resent
    assert totals(got["sent-bytes"]).keys() == {"service"}
    # It sends one byte, which can arrive more than once.
    assert 1 - unseen.count <= received.pop("service", 0) <= n and not received


@pytest.mark.guest
def test_a_wake_up_goes_to_the_task_that_is_woken(daemon, workload, cgroup):
    """By a timer, while a bystander runs, and by the test itself."""
    cpu, events = min(os.sched_getaffinity(0)), {"n": "sched:sched_waking/owner/"}
    task = workload(cgroup=cgroup.child("sleeper"), cpu=cpu)
    busy = workload(cgroup=cgroup.child("busy"), cpu=cpu)
    for each in task, busy:
        each.wait_asleep()
    d = installed(daemon, by_cgroup(cgroup, events),
                  set_with("thread", events, f"pid = {task.pid}", "by = thread"))
    woken = [f"sched:sched_waking if pid == {each.pid}" for each in (task, busy)]
    with (perf_counts("-a", *filtered(*woken)) as counts, withheld("sched:sched_waking") as unseen,
          busy.spinning()):
        for _ in range(30):
            task.run("sleep", 2000)
    assert counts[0] >= 30
    got = totals(despite_skips(d, "cgroup")["n"])
    assert got == {"sleeper": got["sleeper"], "busy": counts[1]}
    assert unseen.explains(got["sleeper"], counts[0])
    assert active(despite_skips(d, "thread")["n"]) == {str(task.tid): Measured(got["sleeper"])}
