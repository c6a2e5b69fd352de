"""Reload is all or nothing, and unchanged events miss not one count."""

import contextlib
import random
import resource
import signal
import threading

import pytest

from harness import GETPPID, VarlinkError, row_of, wait_for
from harness.opened import Opened
from harness.streams import exact_set

pytestmark = pytest.mark.tracepoints

OTHERS = ["page-faults", "context-switches", "task-clock", "minor-faults", "sched:sched_switch"]


@contextlib.contextmanager
def calling(task):
    """Keeps the task making calls. Afterwards, the list holds how many it made."""
    made, stop = [0], threading.Event()

    def run():
        while not stop.is_set():
            task.getppid(1000)
            made[0] += 1000

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield made
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("target", ["machine", "pid", "cgroup"])
def test_no_count_is_missed_while_other_events_come_and_go(daemon, workload, cgroup, target):
    group = cgroup.child("a")
    w = workload(cgroup=group)
    scope = {"machine": "", "pid": f"pid = {w.pid}", "cgroup": f"cgroup = {group.name}"}[target]
    rng = random.Random(5)

    def config(n):
        others = rng.sample(OTHERS, rng.randrange(len(OTHERS) + 1))
        cut = rng.randrange(len(others) + 1)
        return "\n".join([f"[set s]\n{scope}\ninterval = {10 + n}ms",
                          *(f"events = {event}" for event in others[:cut]),
                          f"event.calls = {GETPPID} if common_pid == {w.pid}",
                          *(f"events = {event}" for event in others[cut:])])

    d = daemon(config(0))
    samples = d.samples("s")
    seen = [next(samples)]
    with calling(w) as made:
        for n in range(1, 13):
            assert d.reload(config(n)) == {"added": [], "changed": ["s"], "removed": []}
    while row_of(seen[-1])["values"]["calls"]["total"] < made[0] or seen[-1]["generation"] < 13:
        seen.append(next(samples))

    values = [row_of(sample)["values"]["calls"] for sample in seen]
    assert values[-1] == {"delta": values[-1]["delta"], "total": made[0]}
    assert sum(value["delta"] for value in values) == made[0]
    assert len({sample["epoch"] for sample in seen}) == 1
    assert [s["seq"] - seen[0]["seq"] for s in seen] == list(range(len(seen)))
    wait_for(lambda: d.perf_fd_count() <= d.sets()["s"]["fds"] + 2, "dropped events to close")


def test_a_gained_event_covers_children_that_were_born_before_it(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = page-faults")
    child, thread = w.child(), w.thread()
    d.reload(f"[set s]\npid = {w.pid}\nevents = page-faults, {GETPPID}")
    w.getppid(1)
    thread.getppid(20)
    child.getppid(300)
    assert d.total("s", GETPPID) == 321


@pytest.mark.parametrize("change", ["by = process", "event.calls = {0} if common_pid > 0"])
def test_another_meaning_starts_from_zero(daemon, workload, change):
    w = workload()
    plain = f"event.calls = {GETPPID}"
    d = daemon(f"[set s]\npid = {w.pid}\n{plain}")
    w.getppid(500)
    change = change.format(GETPPID)
    d.reload(f"[set s]\npid = {w.pid}\n{change}\n{plain if change.startswith('by') else ''}")
    w.getppid(7)
    sample = d.read("s")
    assert sample["generation"] == 2
    assert [row["values"]["calls"]["total"] for row in sample["rows"]] == [7]


def test_sets_are_added_kept_and_removed(daemon):
    d = daemon("[set kept]\nevents = cs\n[set removed]\nevents = cs\ninterval = 1h")
    stream = d.samples("removed")
    d.call("Disable", set="kept")
    reply = d.reload("# moved\n[set new]\nevents = cs\n[set kept]\nEVENTS=cs,")
    assert reply == {"added": ["new"], "changed": [], "removed": ["removed"]}
    with pytest.raises(VarlinkError, match="SetRemoved"):
        next(stream)
    assert d.read("kept")["generation"] == 1
    assert {name: s["state"] for name, s in d.sets().items()} == {
        "new": "counting", "kept": "disabled"}


def test_disable_outlasts_a_reload_unless_the_config_says_otherwise(daemon):
    d = daemon("[set s]\nevents = cs")
    d.call("Disable", set="s")
    for config, state in [("events = cs, faults", "disabled"),
                          ("events = cs\nenabled = no", "disabled"),
                          ("events = cs\nenabled = yes", "counting")]:
        d.reload(f"[set s]\n{config}")
        assert d.sets()["s"]["state"] == state


def test_a_wrong_config_changes_nothing(daemon, workload):
    w = workload()
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}")
    before = d.sets()
    w.getppid(10)
    with pytest.raises(VarlinkError, match="InvalidConfig") as error:
        d.reload("[set fine]\nevents = cs\n[set s]\nevents = page-fault\nintervall = 1s")
    assert [problem["line"] for problem in error.value.parameters["problems"]] == [4, 5]
    w.getppid(5)
    assert d.sets() == before
    assert d.total("s", GETPPID) == 15


def test_sighup(daemon):
    d = daemon("[set a]\nevents = cs")
    d.write_config("[set a]\nevent = cs")
    d.process.send_signal(signal.SIGHUP)
    d.wait_log("nothing has changed")
    d.write_config("[set b]\nevents = cs")
    d.process.send_signal(signal.SIGHUP)
    wait_for(lambda: list(d.sets()) == ["b"], "the reload")


def test_overlapping_requests_are_all_answered(daemon):
    d = daemon("[set a]\nevents = cs")
    d.write_config(f"[set a]\nevents = cs, {GETPPID}")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(d.connect()) for _ in range(8)]
        for client in clients:
            client.send("Reload")
        clients.pop().close()
        replies = [client.receive()["parameters"] for client in clients]
    assert ["a"] in [reply["changed"] for reply in replies]
    assert d.read("a")["generation"] == 2


def test_a_set_near_the_fd_limit_can_change(daemon, workload):
    w = workload()
    w.run("threads", 599)
    d = daemon(f"[set s]\npid = {w.pid}\nevents = {GETPPID}",
               rlimits={resource.RLIMIT_NOFILE: (256, 1024)})
    w.run("each", "getppid", 1)
    d.reload(f"[set s]\npid = {w.pid}\nevents = {GETPPID}\ninterval = 2s")
    w.run("each", "getppid", 1)
    assert d.total("s", GETPPID) == 2 * 599


@pytest.mark.alone("needs breakpoint registers")
def test_breakpoints_can_all_be_replaced(daemon, workload):
    w = workload()

    def config(generation):
        return f"[set s]\npid = {w.pid}\n" + "".join(
            f"event.b{generation}_{i} = mem:{w.address():#x}/8:w:u\n" for i in range(4))

    d = daemon(config(0))
    for generation in range(1, 4):
        d.reload(config(generation))
        before = d.wait_counting("s", f"b{generation}_3")
        w.stores(10)
        assert d.total("s", f"b{generation}_3") == before + 10


def test_tracepoints_outlast_the_capability_that_mounted_tracefs(daemon, workload):
    task = workload()
    unmounted = ["unshare", "-m", "sh", "-ec", 'umount -a -l -t tracefs,debugfs; exec "$@"', "-"]
    d = daemon(exact_set(task), wrapper=unmounted)
    d.wait_counting("exact", GETPPID)
    task.getppid(10)
    d.reload()
    with Opened(d, f"pid = {task.pid}\nevents = {GETPPID}\ninterval = 10ms") as opened:
        task.getppid(5)
        assert opened.totals() == {"all": 5}
    assert d.total("exact", GETPPID) == 15
