"""What check, explain and events say of measures and built-in events, with the real tracefs."""

import csv
import json

import pytest

from harness import NOBODY, counterctl, wait_for
from harness.measures import now, set_with

pytestmark = pytest.mark.tracepoints

DISK = "block:block_rq_issue/until=block:block_rq_complete,match=dev+sector,key=rwbs,hist/"


def test_each_mistake_has_its_line_and_the_fields_that_exist():
    result = counterctl("check", "-", status=1, input="""[set a]
        event.a = syscalls:sys_exit_write/sum=count/
        event.b = net:net_dev_queue/sum=name/
        events  = page-faults, \\
                  block:block_rq_issue/until=block:block_rq_complete,match=dev+bytes/
        event.c = syscalls:sys_enter_read/until=syscalls:sys_exit_raed/
        event.d = raw_syscalls:sys_enter/key=id/ \\
                  if common_flags & 1
        event.e = cpu-wiat/hist/
        event.f = page-faults/key=comm/
        max-keys = 0
        metric.m = p99(a) + b
    """)
    lines = result.stderr.splitlines()
    expected = [
        '2: syscalls:sys_exit_write has no field "count"; it has ret',
        "3: sum= needs an integer, but the field name of net:net_dev_queue is text; it can take "
        "skbaddr, len",
        '5: block:block_rq_complete has no field "bytes"; it has dev, sector, nr_sector, error',
        '6: until=: unknown event "syscalls:sys_exit_raed"; did you mean "syscalls:sys_exit_read"?',
        "8: with sum=, until=, key= or owner, a filter cannot read common_flags",
        '9: unknown event "cpu-wiat"; did you mean "cpu-wait"?',
        '10: the term "key" is for tracepoints, and page-faults is none',
        "11: max-keys"]
    assert len(lines) == len(expected), lines
    for line, start in zip(lines, expected):
        assert line.startswith(f"<stdin>:{start}")


def test_an_optional_event_that_lacks_something_keeps_its_metrics_valid():
    result = counterctl("check", "-", input="""[set a]
        event.a = -syscalls:sys_exit_write/sum=none,hist/
        event.b = -no:such/until=no:end,hist/
        event.c = -syscalls:sys_exit_write/sum=ret,hist/ if none > 0
        metric.m = p99(a) + mean(b) + max(c)
    """)
    assert ':2: a: not counted: syscalls:sys_exit_write has no field "none"' in result.stdout
    assert ':3: b: not counted: unknown event "no:such"' in result.stdout
    assert ':4: c: not counted: syscalls:sys_exit_write has no field "none"' in result.stdout


def test_without_access_to_tracefs_the_terms_are_taken_on_trust():
    result = counterctl("explain", DISK, uid=NOBODY, status=1)
    assert "not counted: tracefs is not readable" in result.stderr
    counterctl("explain", "block:block_rq_issue/hist/", uid=NOBODY, status=2)


def test_explain_shows_the_terms():
    events = [DISK, "syscalls:sys_exit_write/sum=ret/", "sched:sched_waking/owner/",
              "sched:sched_waking", "cpu-wait/key=cause/", "cgroup-read-bytes"]
    notes = [line.split(None, 5)[5:] for line in counterctl("explain", *events).stdout.splitlines()]
    assert notes[1:] == [
        ["time until block:block_rq_complete with the same dev+sector; parts by rwbs; histogram; "
         "needs BPF; x 1e-09 s"],
        ["sum of ret; needs BPF"], ["counted for its owner; needs BPF"], [],
        ["parts by cause; needs BPF; x 1e-09 s"], ["read from a file of each cgroup; x 1 B"]]

    names = "sum", "until", "match", "key", "hist", "owner"
    records = map(json.loads, counterctl("explain", "--json", *events).stdout.splitlines())
    assert [{name: record[name] for name in names if name in record} for record in records] == [
        {"until": "block:block_rq_complete", "match": "dev+sector", "key": "rwbs", "hist": True,
         "owner": True}, {"sum": "ret", "owner": True}, {"owner": True}, {}]
    [record] = csv.DictReader(counterctl("explain", "--csv", DISK).stdout.splitlines())
    assert (record["match"], record["unit"]) == ("dev+sector", "s")


def test_events_lists_the_built_in_ones():
    def names(pattern):
        lines = counterctl("events", "--json", pattern).stdout.splitlines()
        return [json.loads(line)["name"] for line in lines]

    assert names("scheduler") == ["cpu-wait"]
    assert names("cgroup") == [f"cgroup-{name}" for name in (
        "throttled", "cpu-stall", "memory-stall", "io-stall", "read-bytes", "write-bytes")]


def test_a_sets_own_plain_count_stands_in_for_that_of_a_preset(workload):
    config = (f"[set a]\npid = {workload().pid}\nengine = perf\nuse = scheduler\n"
              "event.wakeups = sched:sched_wak")
    assert "not counted" not in counterctl("check", "-", input=config + "ing").stdout
    assert "gives that name to another" in counterctl(
        "check", "-", input=config + "eup", status=1).stderr


def test_check_allows_for_parts_and_buckets_in_history():
    config = "".join(f"[set s{i}]\nevents = cpu-wait/{terms}/\nhistory = 100s\nmax-keys = 3\n"
                     for i, terms in enumerate(["", "key=cause", "hist"]))
    sets = json.loads(counterctl("check", "--json", "-", input=config).stdout)["sets"]
    plain, keyed, hist = (entry["historyBytes"] for entry in sets)
    # Four bytes in each of 100 samples: for three parts and `other`, or for 24 buckets.
    assert (keyed - plain, hist - plain) == (400 * 4, 400 * 24)


def test_parts_have_the_names_of_the_real_format_files(daemon, workload):
    task = workload()
    d = daemon(set_with("s", {"dfd": "syscalls:sys_enter_openat/key=dfd/",
                              "call": "syscalls:sys_exit_write/key=__syscall_nr/",
                              "state": "sched:sched_switch/key=prev_state/"}, f"pid = {task.pid}"))
    task.writes(5, 1)
    assert now(d, "s", "dfd").parts == {"-100": 1}
    assert now(d, "s", "call").parts == {"write": 5}
    wait_for(lambda: "S" in now(d, "s", "state").parts, "the task to leave its CPU")
