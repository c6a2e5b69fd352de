"""Sums, keys and histograms equal the workload's to the byte and the call, in every kind of row."""

import os
import re
import signal
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

from harness import GETPPID, row_of
from harness.installed import installed, new_slice, unique_name
from harness.measures import BOUNDS, SEEK, Measured, active, measured, new_tag, now, set_with
from harness.perf import filtered, perf_counts

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


class Seek(NamedTuple):
    """One call, and who made it where."""
    cgroup: str
    process: int
    thread: int
    cpu: int
    whence: int
    offset: int


def seek_events(tag):
    return {name: f"{SEEK}/{terms}/ if fd == {tag}" for name, terms in [
        ("sum", "sum=offset"), ("keyed", "key=whence"), ("all", "sum=offset,key=whence,hist")]}


def truth_of(seeks):
    """For each of seek_events()."""
    pairs = [(seek.whence, seek.offset) for seek in seeks]
    return {"sum": Measured.of(pairs, keyed=False, hist=False),
            "keyed": Measured.counting(Counter(seek.whence for seek in seeks)),
            "all": Measured.of(pairs)}


def is_within(seek, cgroup):
    return f"{seek.cgroup}/".startswith(f"{cgroup}/")


def assert_rows(d, name, seeks, by, cgroups):
    """`cgroups` are those that have rows, if it is by cgroup."""
    rows = defaultdict(list)
    for seek in seeks:
        if by == "cgroup":
            keys = [cgroup for cgroup in cgroups if is_within(seek, cgroup)]
        else:
            keys = ["all" if by == "total" else getattr(seek, by)]
        for key in keys:
            rows[str(key)].append(seek)
    assert rows, name
    for event, got in measured(d, name, ticks=0).items():
        truth = {key: truth_of(own)[event] for key, own in rows.items()}
        assert active(got) == truth, (name, event)
        assert {key: now(d, name, event, key) for key in truth} == truth, (name, event)


@pytest.mark.smp
@pytest.mark.parametrize("wanted, names", [
    pytest.param(".*", ["sum", "keyed", "all"], id="all"),
    pytest.param("machine-total|cgroup-cpu|units-cgroup|pid-thread", ["all"], id="some",
                 marks=pytest.mark.guest)])
def test_every_target_and_by(daemon, workload, wanted, names):
    name, tag, cpus = unique_name(), new_tag(), sorted(os.sched_getaffinity(0))[:2]
    with new_slice() as root:
        unit, other = root.child(f"{name}.service"), root.child("other")
        inner = unit.child("inner")
        main, stranger = workload(cgroup=unit, name=name), workload(cgroup=other)
        colleague, thread = workload(cgroup=inner), main.thread()

        def in_unit(seek):
            return is_within(seek, unit)

        def in_family(seek):
            return seek.process in (main.pid, child.pid)

        # A target's lines, its rows by cgroup (None if it has none, nor by CPU), and what it has.
        targets = {
            "machine": ("", [root, unit, inner, other], lambda seek: True),
            "cpus": (f"cpus = {cpus[1]}", [root, unit, inner, other],
                     lambda seek: seek.cpu == cpus[1]),
            "cgroup": (f"cgroup = {unit}, {unit}/*", [unit, inner], in_unit),
            "cgroup-cpus": (f"cgroup = {unit}\ncpus = {cpus[0]}", [unit],
                            lambda seek: in_unit(seek) and seek.cpu == cpus[0]),
            "unit": (f"unit = {name}", [unit], in_unit),
            "units": (f"unit = {name}, {root}", [root, unit], lambda seek: True),
            "process": (f"process = {name}", None, in_family),
            "pid": (f"pid = {main.pid}", None, in_family),
            "tid": (f"tid = {thread.tid}", None, lambda seek: seek.thread == thread.tid),
        }
        sets = {f"{target}-{by}": (by, *targets[target]) for target in targets
                for by in ("total", "cpu", "cgroup", "process", "thread")
                if (targets[target][1] or by not in ("cpu", "cgroup")) and
                re.fullmatch(wanted, f"{target}-{by}")}
        events = {event: seek_events(tag)[event] for event in names}
        d = installed(daemon, *(set_with(title, events, f"by = {by}", lines, interval="200ms")
                                for title, (by, lines, _, _) in sets.items()))
        child, seeks = main.child(), []
        child.rename("worker")
        for turn, (task, cgroup) in enumerate(2 * [(main, unit), (thread, unit), (child, unit),
                                                   (colleague, inner), (stranger, other)]):
            n, first, step, whence, cpu = 20 + turn, 7 ** turn, 3 ** turn, turn % 3, cpus[turn % 2]
            task.pin(cpu)
            task.seeks(n, tag, first, step, whence)
            task.seeks(5, tag + 1, first)
            seeks += [Seek(str(cgroup), task.pid, task.tid, cpu, whence, first + i * step)
                      for i in range(n)]
        # Waiting for each set's ticks in turn would take far longer.
        for stream in [d.samples(title, count=2) for title in sets]:
            list(stream)
        for title, (by, _, cgroups, covers) in sets.items():
            assert_rows(d, title, list(filter(covers, seeks)), by, cgroups)


def test_the_machine_by_core_socket_and_node(daemon, workload):
    task, tag = workload(cpu=max(os.sched_getaffinity(0))), new_tag()
    bys = "core", "socket", "node"
    d = installed(daemon, *(set_with(by, seek_events(tag), f"by = {by}") for by in bys))
    task.seeks(3, tag, 100)
    for by in bys:
        assert list(active(measured(d, by)["all"]).values()) == [Measured.of(3 * [(0, 100)])]


@pytest.mark.parametrize("by, command", [
    pytest.param("process", "brief-children", marks=pytest.mark.guest),
    ("thread", "brief-threads")])
def test_tasks_that_live_for_less_than_a_tick(daemon, workload, cgroup, by, command):
    task, tag = workload(cgroup=cgroup), new_tag()
    events = {"n": seek_events(tag)["all"]}
    d = installed(daemon, set_with("rows", events, f"pid = {task.pid}", f"by = {by}"),
                  set_with("pid", events, f"pid = {task.pid}"),
                  set_with("cgroup", events, f"cgroup = {cgroup}"))
    task.run(command, 100, "seeks", 3, tag, 100, 50, 2)
    each = [(2, 100), (2, 150), (2, 200)]
    assert list(active(measured(d, "rows")["n"]).values()) == 100 * [Measured.of(each)]
    for name in "pid", "cgroup":
        assert measured(d, name)["n"]["all"] == Measured.of(100 * each), name


def test_cgroups_that_come_and_go_leave_nothing_to_the_next(daemon, workload, cgroup):
    task, tag = workload(), new_tag()
    events = {"n": seek_events(tag)["all"]}
    d = installed(daemon, set_with("rows", events, f"cgroup = {cgroup}/*", "by = cgroup"),
                  set_with("total", events, f"cgroup = {cgroup}/*"))
    truth = {}
    for i in range(1, 61):
        brief = cgroup.child(f"c{i}")
        task.run("in-cgroup", brief.path, "seeks", 2, tag, i, 0, i % 4)
        brief.remove()
        truth[str(brief)] = 2 * [(i % 4, i)]
        if i % 10 == 0:
            list(d.samples("rows", count=3))
    assert active(measured(d, "rows")["n"]) == {key: Measured.of(own) for key, own in truth.items()}
    assert measured(d, "total")["n"]["all"] == Measured.of(sum(truth.values(), []))


def test_a_task_that_moves_leaves_its_sums_behind(daemon, workload, cgroup):
    first, second, tag = cgroup.child("first"), cgroup.child("second"), new_tag()
    task = workload(cgroup=first)
    d = installed(daemon, set_with("s", seek_events(tag), f"cgroup = {cgroup}/*", "by = cgroup"))
    task.seeks(3, tag, 10)
    task.run("join", second.path / "cgroup.procs")
    task.seeks(4, tag, 1000)
    assert active(measured(d, "s")["all"]) == {str(first): Measured.of(3 * [(0, 10)]),
                                               str(second): Measured.of(4 * [(0, 1000)])}


@pytest.mark.smp
def test_threads_that_add_to_one_sum_at_once(daemon, workload, cgroup):
    tag, task = new_tag(), workload(cgroup=cgroup)
    d = installed(daemon, set_with("s", seek_events(tag), f"cgroup = {cgroup}", interval="5ms"))
    threads = [task.thread() for _ in range(4)]
    for i, thread in enumerate(threads):
        thread.pin(sorted(os.sched_getaffinity(0))[i % 2])
    for thread in threads:
        thread.send("seeks", 50_000, tag, 0, 1, 1)
    for thread in threads:
        thread.wait()
    assert measured(d, "s")["all"]["all"] == Measured.of(4 * [(1, i) for i in range(50_000)])


def test_bytes_written_and_errors(daemon, workload):
    """A call that fails returns a negative number, which adds nothing and is in bucket 0."""
    task, leave = workload(), "syscalls:sys_exit_write"
    d = installed(daemon, set_with("s", {
        "all": f"{leave}/sum=ret,hist/", "good": f"{leave}/sum=ret,hist/ if ret > 0",
        "bad": f"{leave}/sum=ret,hist/ if ret < 0", "results": f"{leave}/key=ret/",
        "asked": "syscalls:sys_enter_write/sum=count/"}, f"pid = {task.pid}"))
    task.writes(100, 4096)
    task.writes(7, 1)
    task.writes(2, 0)
    task.run("occur", 30, new_tag(), 500)
    good = {4096: 100, 1: 7}
    assert {event: rows["all"] for event, rows in measured(d, "s").items()} == {
        "all": Measured(409_607, buckets={**good, 0: 32}),
        "good": Measured(409_607, buckets=good), "bad": Measured(0, buckets={0: 30}),
        "results": Measured.counting({**good, 0: 2, -9: 30}), "asked": Measured(424_607)}


def test_each_bucket_ends_at_its_bound(daemon, workload):
    task, tag = workload(), new_tag()
    d = installed(daemon, set_with("s", {"n": f"{SEEK}/sum=offset,hist/"}, f"pid = {task.pid}"))
    # The total must stay below 2^63.
    edges = [bound for bound in BOUNDS if 0 < bound <= 1 << 58]
    for bound in edges:
        task.seeks(3, tag, bound - 1, step=1)
    truth = Measured.of([(0, bound + i) for bound in edges for i in (-1, 0, 1)], keyed=False)
    assert measured(d, "s")["n"]["all"] == now(d, "s", "n") == truth
    assert sorted(truth.buckets)[:14] == [0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20]


def test_the_largest_buckets(daemon, workload):
    tag, amounts = new_tag(), [1 << 62, (1 << 62) + 1, 7 << 60, (1 << 63) - 1]
    tasks = [workload() for _ in amounts]
    d = installed(daemon, set_with("s", {"n": f"{SEEK}/sum=offset,hist/ if fd == {tag}"},
                                   "by = process"))
    for task, amount in zip(tasks, amounts):
        task.seeks(1, tag, amount)
    assert active(measured(d, "s")["n"]) == {
        str(task.pid): Measured(amount, buckets={bound: 1})
        for task, amount, bound in zip(tasks, amounts, [1 << 62, 5 << 60, 7 << 60, 1 << 63])}


def test_functions_of_a_histogram(daemon, workload):
    task, tag = workload(), new_tag()
    expected = {"count": 1000, "mean": 204.8, "min": 10, "p50": 112, "p99": 1024, "p999": 1024,
                "max": 98_304}
    d = installed(daemon, set_with(
        "s", {"n": f"{SEEK}/sum=offset,hist/"}, f"pid = {task.pid}",
        *(f"metric.the-{function} = {function}(n)" for function in expected), interval="1h"))
    assert row_of(d.read("s"))["metrics"] == {"the-count": 0}
    for n, amount in (100, 9), (880, 100), (19, 1000), (1, 96_900):
        task.seeks(n, tag, amount)
    assert row_of(d.read("s"))["metrics"] == pytest.approx(
        {f"the-{function}": value for function, value in expected.items()})


@pytest.mark.guest
def test_our_programs_hide_nothing_from_perf(daemon, workload):
    """Neither what they count, nor what their filters refuse, nor what is in no row."""
    task, outsider, tag = workload(), workload(), new_tag()
    send = "signal:signal_generate"
    events = {"sum": f"{SEEK}/sum=offset/", "refused": f"{SEEK}/key=whence/ if fd == 1",
              "pair": f"{GETPPID}/until=syscalls:sys_exit_getppid/",
              "raw": "raw_syscalls:sys_enter/until=raw_syscalls:sys_exit,key=id/",
              "classic": f"{send}/key=sig/", "classic-refused": f"{send}/sum=sig/ if sig == 1",
              "woken": "sched:sched_waking/owner/", "waiting": "cpu-wait/key=cause/"}
    d = installed(daemon, set_with("s", events, f"pid = {task.pid}"))
    for each in task, outsider:
        with perf_counts("-p", each.pid, *filtered(
                SEEK, GETPPID, "syscalls:sys_exit_getppid", send,
                f"raw_syscalls:sys_exit if ret == {os.getpid()}")) as counts:
            each.seeks(100, tag, 3)
            each.getppid(200)
            each.run("signals", 50, each.pid, int(signal.SIGURG))
        assert counts == [100, 200, 200, 50, 200]
    assert (now(d, "s", "sum"), now(d, "s", "classic").total) == (Measured(300), 50)
