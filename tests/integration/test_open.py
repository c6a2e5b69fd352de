"""Open, for root: a set's lines, drill-down with `like` and `row`, and what is refused to all."""

import json
import os

import pytest

from harness import GETPPID, SOURCE
from harness.interface import checked
from harness.opened import MEMBER, ROOT, Opened, refusal
from harness.streams import assert_contiguous, refused
from harness.varlink import row_of
from harness.wait import wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.group("open-names")]

FAST = "interval = 20ms\n"
BOTH = pytest.mark.parametrize("uid", [ROOT, MEMBER], ids=["root", "member"])


def services(cgroup, extra=""):
    return f"[set services]\ncgroup = {cgroup}/*\nby = cgroup\nevents = {GETPPID}\n{FAST}{extra}"


def test_a_set_lives_as_long_as_its_call(daemon, cgroup, workload):
    task = workload(cgroup=cgroup.child("open-test.service"))
    counterd = checked(daemon("[daemon]\nkeep-capabilities = yes"))
    config = f"unit = open-test\nevent.calls = raw_syscalls:sys_enter/key=id/\n{FAST}"
    with Opened(counterd, config) as opened:
        assert opened.set["owner"] == {"uid": 0, "pid": os.getpid()}
        assert opened.events()["calls"]["keyed"]
        assert counterd.sets() == {opened.name: opened.set}
        task.getppid(1234)
        assert counterd.value(opened.name, "calls")["parts"]["getppid"]["total"] == 1234
        assert "set" not in next(opened.replies)
        others = counterd.stream("Subscribe", set=opened.name)
        with refused("Failed"):
            counterd.call("Disable", set=opened.name)
        assert list(counterd.stream("History", set=opened.name)) == [{"set": opened.set}]
    with refused("SetRemoved", set=opened.name):
        list(others)
    assert counterd.sets() == {}

    replies = list(counterd.stream("Open", config=f"use = system\n{FAST}", count=3))
    assert [reply["sample"]["seq"] for reply in replies] == [1, 2, 3]
    assert "page-faults" in row_of(replies[0]["sample"])["values"]


def test_mistakes_are_named_with_their_lines(daemon):
    counterd = daemon("[set idle]\nevents = page-faults")
    for config, line, words in [
        ("\nevents = page-fault", 2, 'did you mean "page-faults"'),
        ("[set x]\nevents = cs", 1, "without a header"),
        ("events = cs\n[daemon]\nprometheus = 9464", 2, "without a header"),
        ("events = cs\ninclude = /etc/passwd", 2, 'unknown key "include"'),
        ("events = cs\nhistory = 1h", 2, "keeps no history"),
        ("events = cs\nkeep = 1d", 2, "keeps no history"),
        ("events = cs\nHistory-Max = 1M", 2, "keeps no history"),
        ("events = cs\nexport = yes", 2, "never exported"),
        ("events = cs\nby = cgroup\nremainder = yes", 3, "has no remainder"),
        ("events = cs\nenabled = no", 2, "as long as the call lasts"),
        ("events = cs\nalert.a = cs > 1", 2, "raises no alerts"),
        ("events = cs\nengine = perf\npid = 4194305", 3, "4194305"),
        ("events = cs\ncpus = 8000", 2, "CPU 8000 does not exist"),
        ("events = cs\nby = process", 2, "keep-capabilities = yes"),
        ("", None, "has no events"),
    ]:
        problem, = refusal(counterd, "InvalidConfig", config)["problems"]
        assert (problem["file"], problem.get("line")) == ("config", line), problem
        assert words in problem["message"]
    assert refusal(counterd, "NoSuchSet", like="busy") == {"set": "busy"}
    assert refusal(counterd, "NoSuchRow", like="idle", row="7") == {"set": "idle", "row": "7"}
    assert refusal(counterd, "org.varlink.service.InvalidParameter", row="all")
    problem, = refusal(counterd, "InvalidConfig", "pid = 1", like="idle", row="all")["problems"]
    assert "the row is the target" in problem["message"]
    with Opened(counterd, "\ufeff# a comment\r\nEvents = cs\r\ninterval = 10ms\r\n") as opened:
        assert list(opened.events()) == ["cs"]


@BOTH
def test_from_a_cgroup_to_its_processes_and_threads(daemon, cgroup, workload, uid):
    web, other = cgroup.child("web"), workload(cgroup=cgroup.child("db"))
    first, second = workload(cgroup=web.child("a")), workload(cgroup=web.child("b"))
    thread = first.thread()
    more = f'events = cgroup-cpu-stall\nmetric.twice = 2 * "{GETPPID}"'
    counterd = daemon(services(cgroup, more))
    like = {"like": "services", "row": web.name, "uid": uid}
    with Opened(counterd, "by = process", **like) as processes, \
            Opened(counterd, "by = thread", **like) as threads:
        for task, count in (first, 100), (thread, 20), (second, 3), (other, 4000):
            task.getppid(count)
        assert processes.totals() == {str(first.pid): 120, str(second.pid): 3}
        assert threads.totals() == {str(first.pid): 100, str(thread.tid): 20, str(second.pid): 3}
        assert processes.set["intervalUsec"] == 20000 and processes.set["metrics"] == ["twice"]
        assert list(processes.events()) == [GETPPID, "cgroup-cpu-stall"]
        assert "one figure for a cgroup" in processes.events()["cgroup-cpu-stall"]["reason"]
        assert processes.value("cgroup-cpu-stall", first.pid) == {"reason": "unsupported"}


@BOTH
def test_a_row_is_found_whatever_its_key_holds(daemon, cgroup, workload, uid):
    names = {"*": "*", "[ab]": "[ab]", "a": "a", "?": "?", "a, 'b' # c": "a, 'b' # c",
             os.fsdecode(b"\xff"): "\\xff", "x\\xff": "x\\xff"}
    tasks = {key: workload(cgroup=cgroup.child(name)) for name, key in names.items()}
    counterd = daemon(services(cgroup))
    for key, task in tasks.items():
        with Opened(counterd, "by = process", like="services", row=f"{cgroup}/{key}",
                    uid=uid) as opened:
            assert [row["key"] for row in opened.sample["rows"]] == [str(task.pid)], key


@BOTH
def test_a_set_of_processes_keeps_the_children_that_no_name_finds(daemon, workload, uid):
    parent = workload(name="open-parent")
    lines = f"process = open-parent\nevents = {GETPPID}\n{FAST}"
    counterd = daemon(f"[set make]\n{lines}[set each]\nby = process\n{lines}")
    child = parent.child()
    child.rename("open-child")
    thread = child.thread()
    with Opened(counterd, "by = process", like="make", row="all", uid=uid) as processes, \
            Opened(counterd, "by = thread", like="each", row=str(child.pid), uid=uid) as threads:
        grandchild = child.child()
        for task, count in (parent, 1), (child, 20), (thread, 300), (grandchild, 4000):
            task.getppid(count)
        assert processes.totals() == {
            str(parent.pid): 1, str(child.pid): 320, str(grandchild.pid): 4000}
        assert threads.totals() == {str(child.pid): 20, str(thread.tid): 300}


@BOTH
@pytest.mark.smp
def test_from_a_cpu_to_what_runs_on_it(daemon, workload, uid):
    cpus = sorted(os.sched_getaffinity(0))
    here, there = workload(cpu=cpus[0]), workload(cpu=cpus[1])
    counterd = daemon(f"[set system]\nby = cpu\nevents = {GETPPID}\n{FAST}")
    with Opened(counterd, "by = process", like="system", row=str(cpus[0]), uid=uid) as opened:
        here.getppid(50)
        there.getppid(60)
        totals = opened.totals()
        assert totals[str(here.pid)] == 50 and not totals.get(str(there.pid))


@BOTH
def test_from_each_kind_of_row_of_cgroups(daemon, cgroup, containers, workload, uid):
    web, pod = containers.docker("web"), containers.pod("shop", "cart")
    in_web, in_pod = workload(cgroup=web.cgroup), workload(cgroup=pod.container("app").cgroup)
    in_no_row = workload(cgroup=cgroup.child("system.slice.d").child("x.slice"))
    targets = {"container": ("container = web", web, in_web), "pod": ("pod = shop/*", pod, in_pod),
               "split": (f"cgroup = {cgroup}\nsplit = {cgroup}, **/system.slice*, **/x.slice",
                         web, in_web)}
    counterd = daemon("".join(f"[set {name}]\n{target}\nby = cgroup\nevents = {GETPPID}\n{FAST}"
                              for name, (target, _, _) in targets.items()),
                      wrapper=containers.wrapper)
    for name, (_, row, task) in targets.items():
        wait_for(lambda: row_of(counterd.read(name), row.key), f"a row in {name}")
        with Opened(counterd, "by = process", like=name, row=row.key, uid=uid) as one, \
                Opened(counterd, "by = process", like=name, uid=uid) as every:
            for each in in_web, in_pod, in_no_row:
                each.getppid(8)
            assert one.totals() == {str(task.pid): 8}
            tasks = (in_web, in_pod) if name == "split" else (task,)
            assert every.totals() == {str(each.pid): 8 for each in tasks}


@BOTH
def test_from_the_shipped_config(daemon, cgroup, workload, uid):
    task = workload(cgroup=cgroup.child("open-test.service"))
    counterd = daemon((SOURCE / "conf/counterd.conf").read_bytes())
    with Opened(counterd, "by = thread", like="services", row=cgroup.name, uid=uid) as opened:
        assert [row["key"] for row in opened.sample["rows"]] == [str(task.pid)]
        assert opened.events() == counterd.events("services")


def test_root_adds_to_a_set_and_replaces_its_target(daemon, cgroup, workload):
    task = workload()
    counterd = daemon(services(cgroup, f'metric.m = "{GETPPID}"'))
    config = f"pid = {task.pid}\nby = total\nevents = page-faults, {GETPPID}\nmetric.m = 7"
    with Opened(counterd, config, like="services") as opened:
        task.getppid(9)
        assert list(opened.events()) == [GETPPID, "page-faults"]
        assert opened.totals() == {"all": 9}
        assert row_of(opened.sample)["metrics"] == {"m": 7}


def test_the_first_sample_does_not_wait_for_a_long_interval(daemon):
    counterd = daemon("[set slow]\nevents = page-faults\ninterval = 1h")
    with Opened(counterd, like="slow") as opened:
        assert opened.set["intervalUsec"] == 3600_000_000 and opened.sample["seq"] == 1


def test_the_first_sample_comes_when_it_is_asked_for(daemon):
    counterd = daemon("")
    with Opened(counterd, "events = page-faults\ninterval = 1h", firstAfterUsec=1) as opened:
        assert opened.sample["seq"] == 1 and opened.sample["durationUsec"] >= 190_000
    with Opened(counterd, "events = page-faults\ninterval = 20ms",
                firstAfterUsec=2**63 - 1) as opened:
        assert opened.sample["seq"] == 1


def test_a_slow_reader_misses_samples_and_still_gets_the_set(daemon):
    counterd = daemon("")
    events = "".join(f"event.{'n' * 100}{i} = page-faults\n" for i in range(100))
    with counterd.connect() as client:
        replies = client.stream("Open", config=f"{events}by = cpu\ninterval = 2ms")
        name = wait_for(lambda: next(iter(counterd.sets()), None), "the set")
        wait_for(lambda: counterd.read(name)["seq"] > 100, "more than a socket holds")
        taken = [next(replies)]
        while "skipped" not in taken[-1]:
            taken.append(next(replies))
        assert taken[0]["set"]["name"] == name
        assert_contiguous(taken, after=0)


def test_counterctl_lists_it_with_its_owner(daemon):
    counterd = daemon("[set idle]\nevents = page-faults")
    assert "OWNER" not in counterd.ctl("list").stdout
    with Opened(counterd, f"events = cs\n{FAST}") as opened:
        titles, idle, line = counterd.ctl("list").stdout.splitlines()
        assert titles.endswith("OWNER") and idle.endswith("-")
        assert line.startswith(f"open:{os.getpid()} ") and line.endswith(" root")
        listed = json.loads(counterd.ctl("list", opened.name, "--json").stdout)
        assert listed["owner"] == opened.set["owner"]
