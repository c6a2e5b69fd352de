"""What a user who is not root may open, and learn. Each client here has a real uid of its own."""

import os
import subprocess

import pytest

from harness import GETPPID
from harness.opened import (MEMBER, OTHER_MEMBER, ROOT, Opened, connect, opened_names, refusal,
                            wait_closed)
from harness.streams import refused
from harness.varlink import row_of
from harness.wait import TIMEOUT, wait_for
from harness.workload import workload_path

pytestmark = [pytest.mark.tracepoints, pytest.mark.group("open-names")]

FAST = "interval = 20ms\n"
ASK = f"events = {GETPPID}\n{FAST}"


@pytest.fixture
def inside(cgroup, workload):
    return workload(cgroup=cgroup.child("in/open-web.service"), name="open-twin")


@pytest.fixture
def outside(cgroup, workload):
    return workload(cgroup=cgroup.child("out/open-secret.service"), name="open-twin")


def covering(cgroup, extra="", events=GETPPID, interval="20ms"):
    return (f"[set services]\ncgroup = {cgroup}/in/*.service\nby = cgroup\nevents = {events}\n"
            f"interval = {interval}\n{extra}\n")


def not_covered(daemon, config, **options):
    return refusal(daemon, "NotCovered", config, uid=MEMBER, **options)["message"]


def test_a_target_counts_only_as_far_as_it_is_covered(daemon, cgroup, inside, outside):
    counterd = daemon(f"[set first]\ncgroup = {cgroup}/none\n{ASK}" + covering(cgroup))
    for target in ("unit = open-web", "unit = open-*", f"cgroup = {cgroup}/**",
                   f"cgroup = {cgroup}/in/open-web.service", "process = open-twin",
                   f"pid = {inside.pid}, {outside.pid}"):
        with Opened(counterd, f"{target}\nby = process\n{ASK}", uid=MEMBER) as processes, \
                Opened(counterd, f"{target}\n{ASK}", uid=MEMBER) as total:
            inside.getppid(5)
            outside.getppid(700)
            assert processes.totals() == {str(inside.pid): 5}, target
            assert total.totals() == {"all": 5} and total.sample["targets"] == 1, target


def test_what_is_elsewhere_is_refused_as_what_is_nowhere(daemon, cgroup, inside, outside):
    counterd = daemon(covering(cgroup))
    for key, elsewhere, nowhere in [
        ("unit", "open-secret.service", "open-secrex.service"),
        ("cgroup", f"{cgroup}/out", f"{cgroup}/oux"),
        ("cgroup", f"{cgroup}/in", f"{cgroup}/ix"),
        ("pid", str(outside.pid), "4194305"),
        ("tid", str(outside.pid), "4194305"),
        ("process", "counterd", "counterx"),
    ]:
        there, not_there = (not_covered(counterd, f"{key} = {name}\n{ASK}").replace(name, "NAME")
                            for name in (elsewhere, nowhere))
        assert there == not_there and "did you mean" not in there
    for by in "total", "cgroup", "process":
        assert "whole machine" in not_covered(counterd, f"by = {by}\n{ASK}")
    assert refusal(counterd, "NoSuchRow", like="services", uid=MEMBER,
                   row=f"{cgroup}/out/open-secret.service")
    assert not_covered(counterd, "unit = open-secret", like="services")
    # This one would be covered, so it waits for its cgroup; but not with the nearest name.
    with Opened(counterd, f"cgroup = {cgroup}/in/open-wex.service\n{ASK}", uid=MEMBER) as opened:
        assert opened.set["state"] == "unmatched" and "did you mean" not in opened.set["reason"]


def test_a_cgroup_that_is_split_is_not_covered(daemon, cgroup, inside, workload):
    between = workload(cgroup=cgroup.child("in"))
    counterd = daemon(f"[set services]\ncgroup = {cgroup}/in\nsplit = {cgroup}/in\n{ASK}")
    for target in f"cgroup = {cgroup}/in", f"pid = {between.pid}":
        assert not_covered(counterd, f"{target}\n{ASK}")


def test_a_container_is_covered_only_once_its_name_is(daemon, cgroup, containers, workload):
    containers.docker("web-1")
    counterd = daemon(f"[set web]\ncontainer = web-*\n{ASK}", wrapper=containers.wrapper)
    wait_for(lambda: counterd.read("web")["targets"] == 1, "the first container")
    with Opened(counterd, f"container = *\nby = process\n{ASK}", uid=MEMBER) as by_name, \
            Opened(counterd, f"cgroup = {cgroup}/*/*\nby = process\n{ASK}", uid=MEMBER) as by_path:
        late = [containers.docker(name, named=False) for name in ("web-2", "db")]
        web, db = (workload(cgroup=container.cgroup) for container in late)
        for task in web, db:
            task.getppid(5)
        assert str(db.pid) not in str([by_name.totals(), by_path.totals()])
        for container in reversed(late):
            container.write()
        wait_for(lambda: counterd.read("web")["targets"] == 2, "the name")
        for task in web, db:
            task.getppid(20)
        for opened in by_name, by_path:
            assert opened.totals() == {str(web.pid): 25}


@pytest.mark.parametrize("target", ["pid", "row"])
def test_a_task_that_moves_out_is_not_followed(daemon, cgroup, inside, target):
    counterd = daemon(covering(cgroup).replace("by = cgroup", "by = process"))
    how = ({"config": f"pid = {inside.pid}"} if target == "pid" else {"row": str(inside.pid)})
    with Opened(counterd, like="services", uid=MEMBER, **how) as opened:
        inside.getppid(5)
        inside.wait_asleep()
        cgroup.child("out/hidden").add(inside.pid)
        seen = [counterd.read(opened.name)]
        inside.getppid(700)
        inside.child().getppid(9000)
        while not any(row.get("gone") for row in seen[-1]["rows"]):
            seen.append(next(opened.replies)["sample"])
        assert row_of(seen[-1], inside.pid)["values"][GETPPID]["total"] == 5
        assert opened.totals() == {} and "hidden" not in str(seen)


def test_what_happened_between_two_drill_downs_is_seen(daemon, cgroup, inside, outside, workload):
    leaves, ends = inside, workload(cgroup=cgroup.child("in/open-web.service"))
    counterd = daemon(covering(cgroup))
    with Opened(counterd, "by = thread", like="services", uid=MEMBER) as opened:
        for task in leaves, ends, outside:
            task.getppid(1)
        assert opened.totals() == {str(leaves.pid): 1, str(ends.pid): 1}
    wait_closed(counterd)
    ends.exit()
    cgroup.child("out").add(leaves.pid)
    cgroup.child("in/open-web.service").add(outside.pid)
    outside.rename("open-renamed")
    born = outside.child()
    for by in "process", "thread":
        with Opened(counterd, f"by = {by}", like="services", uid=MEMBER) as opened:
            # With no set of tasks, an account ends only when the kernel frees the task.
            wait_for(lambda: str(ends.pid) not in opened.totals(), "the row to go")
            assert {row["key"]: row["name"] for row in opened.sample["rows"]} == {
                str(outside.pid): "open-renamed", str(born.pid): "open-renamed"}
            for task in leaves, outside, born:
                task.getppid(20)
            assert opened.totals() == {str(outside.pid): 20, str(born.pid): 20}


def test_only_the_events_of_one_set_with_their_filters_and_terms(daemon, cgroup, inside):
    write = "syscalls:sys_exit_write/sum=ret/"
    counterd = daemon(covering(cgroup, f"event.big = {write} if ret > 99\nuse = syscalls") +
                      f"[set faults]\nunit = open-web\nevents = page-faults\n{FAST}")
    unit = f"unit = open-web\n{FAST}"
    for events, name in [("events = big", "big"), (f"event.b = {write} if ret > 99", "b")]:
        with Opened(counterd, f"{unit}{events}", uid=MEMBER) as opened:
            inside.writes(3, 100)
            inside.writes(3, 99)
            assert opened.totals(name) == {"all": 300}
    for events, names in [("use = syscalls", ["syscalls"]), ("events = syscalls:*ppid", [GETPPID]),
                          (f"events = {{-{GETPPID}, big}}", [GETPPID, "big"]),
                          ("events = raw_syscalls:sys_enter/key=id/",
                           ["raw_syscalls:sys_enter/key=id/"])]:
        with Opened(counterd, f"{unit}{events}", uid=MEMBER) as opened:
            assert list(opened.events()) == names
    for events in (f"events = {write}", f"event.b = {write} if ret > 98", f"events = {GETPPID}:u",
                   f"event.b = {GETPPID} if common_pid == 1", "events = -cpu-migrations",
                   "events = raw_syscalls:sys_enter/key=comm/", "events = raw_syscalls:*",
                   f"events = {GETPPID}, page-faults", "use = scheduler", "events = page-fault",
                   "events = kprobes:open", "events = mem:0x1000:w"):
        assert "did you mean" not in not_covered(counterd, f"{unit}{events}"), events
    assert "only root may add" in not_covered(counterd, "events = page-faults", like="services")
    for line in "engine = perf", "slots = 1", "unsupported.x = y":
        assert "only root may set" in not_covered(counterd, line, like="services")


@pytest.mark.smp
def test_no_shorter_interval_no_other_cpus_and_no_more_keys(daemon):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    counterd = daemon(f"[set one]\ncpus = {first}\n{ASK}")
    assert "every 20ms" in not_covered(counterd, "interval = 19ms", like="one")
    assert f"cpus = {first}" in not_covered(counterd, f"cpus = {first},{second}", like="one")
    assert f"cpus = {first}" in not_covered(counterd, ASK)
    assert "max-keys = 512" in not_covered(counterd, "max-keys = 513", like="one")
    with Opened(counterd, "interval = 30ms\nby = cpu", like="one", uid=MEMBER) as opened:
        assert [row["key"] for row in opened.sample["rows"]] == [str(first)]


def test_an_event_that_the_set_cannot_count_is_not_counted_for_others(daemon, cgroup, inside):
    counterd = daemon(covering(cgroup, "engine = perf\nuse = waiting") +
                      "[daemon]\nkeep-capabilities = yes")
    with Opened(counterd, "by = process", like="services", uid=MEMBER) as opened:
        inside.getppid(6)
        assert opened.totals() == {str(inside.pid): 6}
        assert opened.value("waiting", inside.pid) == {"reason": "unsupported"}
    assert "without BPF" in not_covered(counterd, f"unit = open-web\n{ASK}")


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_listed_pid_is_not_looked_up_again(daemon, workload, engine):
    stays, ends = workload(), workload()
    counterd = daemon(f"[set s]\npid = {stays.pid}, {ends.pid}\nby = process\n"
                      f"engine = {engine}\n{ASK}")
    ends.exit()
    assert not_covered(counterd, f"pid = {ends.pid}\n{ASK}")
    if engine == "perf":
        assert "other tasks'" in not_covered(counterd, "", like="s")
    how = {"row": str(stays.pid)} if engine == "perf" else {}
    with Opened(counterd, "by = thread", like="s", uid=MEMBER, **how) as opened:
        wait_for(lambda: list(opened.totals()) == [str(stays.pid)], "just the one that is left")


@pytest.mark.parametrize("uid", [ROOT, MEMBER])
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_row_of_listed_threads_has_only_those_of_its_process(daemon, workload, engine, uid):
    mine, other, ends = workload(), workload(), workload()
    counterd = daemon(f"[set s]\ntid = {mine.pid}, {other.pid}, {ends.pid}\nby = process\n"
                      f"engine = {engine}\n{ASK}")
    for step in lambda: None, ends.exit:
        step()
        with Opened(counterd, "by = total", like="s", row=str(mine.pid), uid=uid) as opened:
            mine.getppid(5)
            other.getppid(700)
            assert opened.totals() == {"all": 5}


def test_a_cause_of_waiting_is_named_as_the_set_names_it(daemon, cgroup, inside, outside):
    counterd = daemon(covering(cgroup, "use = waiting"))
    for task in inside, outside:
        task.pin(min(os.sched_getaffinity(0)))
    with Opened(counterd, "by = process", like="services", uid=MEMBER) as opened:
        def causes(name, key):
            return set(counterd.value(name, "waiting", key).get("parts", {}))

        with inside.spinning(), outside.spinning():
            wait_for(lambda: f"{cgroup}/out/open-secret.service" in causes(opened.name, inside.pid),
                     "a wait behind the other")
        assert str(outside.pid) not in causes(opened.name, inside.pid)
        assert f"{cgroup}/out/open-secret.service" in causes("services",
                                                             f"{cgroup}/in/open-web.service")


def test_no_file_is_touched_for_a_refusal(daemon, cgroup, inside, outside, tmp_path):
    counterd = daemon(covering(cgroup))
    log = tmp_path / "calls"
    with subprocess.Popen(["strace", "-f", "-e", "trace=%file,perf_event_open", "-o", log,
                           "-p", str(counterd.pid)], stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            for config in (f"events = uprobe:{workload_path()}:workload_function",
                           "events = sched:sched_switch", "use = topdown",
                           f"{ASK}pid = {outside.pid}", f"{ASK}unit = open-secrex"):
                not_covered(counterd, config)
            refusal(counterd, "InvalidConfig", "use = last-of-all")
            wait_for(lambda: "last-of-all" in log.read_text(), "strace to show root's call")
        finally:
            tracer.terminate()
            tracer.wait(TIMEOUT)
    calls = log.read_text()
    for word in "workload", "sched_switch", "topdown", f"/proc/{outside.pid}", "perf_event_open":
        assert word not in calls


def test_a_probe_is_shared_but_never_placed(daemon, workload):
    task = workload()
    probe = f"event.calls = uprobe:{workload_path()}:workload_function\n{FAST}"
    counterd = daemon(f"[set shared]\npid = {task.pid}\n{probe}"
                      f"[set plain]\nprocess = open-none\nengine = perf\nevent.other = "
                      f"uretprobe:{workload_path()}:workload_function\nevents = cs\n{FAST}")
    with Opened(counterd, "by = thread", like="shared", uid=MEMBER) as opened:
        task.calls(11)
        assert opened.totals("calls") == {str(task.pid): 11}
    with Opened(counterd, "by = thread", like="plain", uid=MEMBER) as opened:
        assert opened.events()["other"]["state"] == "denied"
        assert "only root may place" in opened.events()["other"]["reason"]
        assert opened.events()["cs"]["state"] == "counting"


def test_the_stream_ends_when_its_cover_goes(daemon, cgroup, inside):
    counterd = daemon(covering(cgroup))

    def open_one():
        return Opened(counterd, f"unit = open-web\n{ASK}", uid=MEMBER)

    with open_one() as opened:
        inside.getppid(3)
        counterd.reload(covering(cgroup, f"history = 1min\nevents = cs\ncgroup = {cgroup}/more"))
        inside.child().getppid(4)
        assert opened.totals() == {"all": 7}
    for config in ("", covering(cgroup, events="cs"), covering(cgroup, interval="21ms"),
                   covering(cgroup).replace("/in/", "/out/"), covering(cgroup, "cpus = 0"),
                   covering(cgroup, "enabled = no"), covering(cgroup, "engine = perf")):
        counterd.reload(covering(cgroup))
        with open_one() as opened, Opened(counterd, like="services") as roots:
            counterd.reload(config)
            assert "services" in opened.ends_with("NotCovered")["message"]
            assert opened_names(counterd) == [roots.name]
    counterd.reload(covering(cgroup))
    with open_one() as opened:
        counterd.call("Disable", set="services")
        assert "disabled" in opened.ends_with("NotCovered")["message"]
    assert not_covered(counterd, f"unit = open-web\n{ASK}")
    assert "not counting" in not_covered(counterd, "", like="services")


def test_a_set_is_known_only_to_its_user_and_root(daemon, cgroup):
    counterd = daemon(covering(cgroup))
    with Opened(counterd, like="services", uid=MEMBER) as members, \
            Opened(counterd, f"events = cs\n{FAST}") as roots:
        assert members.set["owner"] == {"uid": MEMBER, "pid": os.getpid()}
        assert opened_names(counterd) == [members.name, roots.name]
        for uid, known in (MEMBER, [members.name]), (OTHER_MEMBER, []):
            with connect(counterd, uid) as client:
                listed = [each["name"] for each in client.call("List")["sets"]]
                assert listed == ["services", *known]
                for name in {members.name, roots.name} - set(known):
                    with refused("NoSuchSet"):
                        client.call("Read", set=name)
                    for method in "Subscribe", "History", "Export", "AlertHistory":
                        with refused("NoSuchSet"):
                            next(client.stream(method, set=name))
            assert refusal(counterd, "NoSuchSet", like=roots.name, uid=uid)
        # A configured set of the same name must not hand these samples to its subscribers.
        counterd.reload(covering(cgroup) + f"[set {roots.name}]\nevents = page-faults")
        roots.ends_with("SetRemoved")
