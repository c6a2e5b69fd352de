"""What only the BPF engine does. test_engines.py has what it shares with plain perf events."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

from harness import GETPPID, TIMEOUT, binary, online_cpus, row_of, wait_for, workload_argv
from harness.machine import cgroup2_mount

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin", "--inh-caps=-all"]
EIGHT_EVENTS = ("page-faults, context-switches, cpu-migrations, minor-faults, major-faults, "
                "alignment-faults, emulation-faults, task-clock")


def config(*lines, interval="50ms"):
    return "\n".join(["[set s]", f"events = {GETPPID}", f"interval = {interval}",
                      "history = 10min", *lines, ""])


def history(d):
    return [reply["sample"] for reply in d.stream("History", set="s") if "sample" in reply]


def gone_rows(d, count, **fields):
    """All the gone rows with these fields, a few ticks after there are `count`.

    They come from history, since a subscriber that lags misses samples.
    """
    def rows():
        return [row for sample in history(d) for row in sample["rows"]
                if row.get("gone") and fields.items() <= row.items()]

    wait_for(lambda: len(rows()) >= count, lambda: f"{count} gone rows: {rows()}")
    list(d.samples("s", count=2))
    return rows()


def total(row):
    return row["values"][GETPPID]["total"]


def start_time(pid):
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[19])


@pytest.mark.guest
def test_auto_takes_bpf_for_cgroups(daemon, cgroup):
    cgroup.child("a")
    d = daemon(config(f"cgroup = {cgroup}/*") + f"[set t]\nevents = page-faults\ncgroup = {cgroup}")
    assert [(d.sets()[name]["engine"], d.sets()[name].get("reason")) for name in "st"] == [
        ("bpf", None), ("bpf", None)]


def test_without_the_capability(daemon, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = daemon(config(f"cgroup = {cgroup}/*", "by = cgroup") + f"""
        [set forced]
        events = page-faults
        cgroup = {cgroup}/*
        engine = bpf
        [set tasks]
        events = page-faults
        by = process
    """, wrapper=WITHOUT_BPF)
    task.getppid(12)
    sets = d.sets()
    assert (sets["s"]["engine"], d.total("s", GETPPID, a)) == ("perf", 12)
    assert [sets[name]["state"] for name in ("s", "forced", "tasks")] == [
        "counting", "failed", "failed"]
    assert all("CAP_BPF" in entry["reason"] for entry in sets.values())
    assert "libbpf" not in d.log()


def distinct(n_events, first=0):
    """Lines of events that share no counter, and take a perf fd on each CPU."""
    return [f"event.f{i} = software/config=2,config1={first + i}/" for i in range(n_events)]


def on_two_cpus(n_events=0, first=0):
    """Lines of a set that takes two fds for each event, on any machine."""
    cpus = ",".join(map(str, online_cpus()[:2]))
    return "\n".join([f"cpus = {cpus}", *distinct(n_events, first), ""])


def failed_events(entry):
    return {event["name"]: event["reason"] for event in entry["events"]
            if event["state"] == "failed"}


@pytest.mark.smp
@pytest.mark.parametrize("by", ["total", "cpu", "cgroup", "process"])
def test_events_that_do_not_fit_have_failed(daemon, cgroup, by):
    cgroup.child("a")
    target = "" if by == "process" else f"cgroup = {cgroup}/*"
    d = daemon(config(target, f"by = {by}", on_two_cpus(100), interval="1ms"),
               rlimits={resource.RLIMIT_NOFILE: (256, 256)})
    # Each tick makes another attempt, which must not hide the reason.
    for _ in range(20):
        entry = d.sets()["s"]
        assert entry["engine"] == "bpf" and failed_events(entry)
        assert "too few fds" in entry["reason"] and "ulimit -n" in entry["reason"]
    # The maps and programs are within the budget too, so clients and files still have room.
    assert d.fd_count() <= 256 - 16
    # Which events they are depends on when the fds of the trial are closed.
    rows, failed = d.tick("s")["rows"], failed_events(d.sets()["s"])
    assert {row["values"][event]["reason"] for row in rows for event in failed} == {"failed"}
    result = d.ctl("check", d.config, wrapper=["prlimit", "--nofile=256"], status=1)
    assert "too few fds" in result.stderr


@pytest.mark.smp
def test_an_added_event_waits_for_fds(daemon, workload, cgroup):
    task = workload(cgroup=cgroup.child("a"), cpu=online_cpus()[0])
    # Counters get under 384 fds: enough for one list of 110 events, and not for two.
    hog = "[set hog]\n" + on_two_cpus(110, first=110)
    d = daemon(hog + config(f"cgroup = {cgroup}/*", on_two_cpus()),
               rlimits={resource.RLIMIT_NOFILE: (512, 512)})
    larger = config(f"cgroup = {cgroup}/*", on_two_cpus(110))
    d.reload(hog + larger)
    wait_for(lambda: failed_events(d.sets()["s"]), lambda: f"{d.sets()['s']}")
    assert all("too few fds" in reason for reason in failed_events(d.sets()["s"]).values())
    task.getppid(12)
    assert (d.sets()["s"]["state"], d.total("s", GETPPID)) == ("counting", 12)

    d.reload(larger)
    wait_for(lambda: "reason" not in d.sets()["s"], lambda: f"{d.sets()['s']}")
    for name, event in d.events("s").items():
        d.wait_counting("s", name)
        assert (event["state"], event.get("reason")) == ("counting", None)


def test_too_many_events(daemon, workload, cgroup):
    task = workload(cgroup=cgroup.child("a"))
    target = f"cgroup = {cgroup}/*"
    # With the tracepoint, these take all 512 words.
    d = daemon("".join(f"[set s{i}]\n{target}\n" + "\n".join(distinct(73, 73 * i)) + "\n"
                       for i in range(7)) + config(target))
    assert {entry["engine"] for entry in d.sets().values()} == {"bpf"}
    d.reload(d.config.read_text() + f"[set more]\n{target}\nevents = {GETPPID}, major-faults\n")
    task.getppid(3)
    assert (d.total("s", GETPPID), d.total("more", GETPPID)) == (3, 3)
    assert d.sets()["more"]["engine"] == "perf" and "512" in d.sets()["more"]["reason"]


@pytest.mark.group("cgroups")
def test_fds_do_not_grow_with_cgroups(daemon, cgroup):
    for i in range(500):
        cgroup.child(f"g{i}")
    d = daemon(f"[set s]\nevents = {EIGHT_EVENTS}\ncgroup = {cgroup}/*\nby = cgroup")
    assert len(d.read("s")["rows"]) == 500
    # The switch hook counts context switches itself.
    wait_for(lambda: d.perf_fd_count() == 7 * len(online_cpus()), "trial counters to be closed")
    assert d.sets()["s"]["fds"] == d.perf_fd_count() + sum("bpf" in fd for fd in d.fds())
    assert d.sets()["s"]["fds"] <= d.perf_fd_count() + 32


@pytest.mark.guest
@pytest.mark.parametrize("by", ["total", "cgroup"])
def test_a_cgroup_is_counted_from_its_creation(daemon, workload, cgroup, by):
    d = daemon(config(f"cgroup = {cgroup}/*", f"by = {by}"))
    with d.frozen():
        a = cgroup.child("a")
        workload(cgroup=a).getppid(345)
    d.wait_total("s", GETPPID, 345, a if by == "cgroup" else "all")


@pytest.mark.group("cgroups")
def test_cgroups_that_do_not_match_give_their_place_back(daemon, workload, cgroup):
    d = daemon(config(f"cgroup = {cgroup}/wanted*", "by = cgroup", interval="1h"))
    for i in range(200):
        cgroup.child(f"other{i}")
    task, names = workload(), (f"wanted{i}" for i in range(10_000))

    def counted_from_creation():
        with d.frozen():
            group = cgroup.child(next(names))
            group.add(task.pid)
            task.getppid(1)
        return d.wait_counting("s", GETPPID, group) == 1

    wait_for(counted_from_creation, "the places to be free again")


@pytest.mark.alone("fills other daemons' tables")
def test_a_full_table_marks_a_sample_that_has_no_rows(daemon, cgroup):
    d = daemon(config(f"cgroup = {cgroup}/wanted", "by = cgroup"))
    too_many = 3 * sum(1 for _ in os.walk(cgroup2_mount())) + 4096
    d.tick("s")
    assert not any("incomplete" in sample for sample in history(d))
    with d.frozen():
        for name in ["other"] * too_many + ["wanted"]:
            cgroup.child(name).remove()
    wait_for(lambda: any(sample.get("incomplete") for sample in history(d)), "the mark")
    wait_for(lambda: "incomplete" not in d.tick("s"), "the loss to be mended")
    assert not any(sample["rows"] for sample in history(d))


@pytest.mark.group("cgroups")
def test_churn_reuses_rows(daemon, workload, cgroup):
    d = daemon(config(f"cgroup = {cgroup}/*", "by = cgroup", interval="10ms"))
    fds, task = d.sets()["s"]["fds"], workload()
    for batch in range(30):
        groups = [cgroup.child(f"g{batch}.{i}") for i in range(30)]
        groups[0].add(task.pid)
        d.wait_counting("s", GETPPID, groups[-1])
        task.getppid(batch)
        assert {row["key"]: total(row) for row in d.read("s")["rows"] if not row.get("gone")} == {
            **{group.name: 0 for group in groups}, groups[0].name: batch}
        cgroup.add(task.pid)
        for group in groups:
            group.remove()
        d.tick("s")
    assert d.sets()["s"]["fds"] == fds, "the maps have grown"


def test_the_machine_by_cgroup(daemon, workload, cgroup):
    task = workload(cgroup=cgroup.child("a"))
    d = daemon(config("by = cgroup"))
    task.getppid(19)
    assert (d.sets()["s"]["engine"], d.total("s", GETPPID, cgroup)) == ("bpf", 19)


@pytest.mark.guest
def test_by_process(daemon, workload):
    d = daemon(config("by = process"))
    task = workload(name="before")
    child = task.child()
    task.getppid(1)
    task.thread().getppid(20)
    child.getppid(300)
    task.rename('a "b",\x1b\udcff')
    d.tick("s")
    sample = d.tick("s")
    row = row_of(sample, task.pid)
    assert (row["name"], row["id"]) == ('a "b",\x1b\\xff', start_time(task.pid))
    assert row_of(sample, child.pid)["name"] == "before"

    before = total(row), total(row_of(sample, child.pid))
    task.tasks[1].getppid(7)
    child.getppid(50)
    assert before[1] == 300
    assert (d.total("s", GETPPID, task.pid), d.total("s", GETPPID, child.pid)) == (
        before[0] + 7, 350)


@pytest.mark.guest
@pytest.mark.parametrize("by, command", [("process", "brief-children"),
                                         ("thread", "brief-threads")])
def test_tasks_that_live_for_less_than_a_tick(daemon, workload, by, command):
    task = workload(name=f"brief-{by}")
    d = daemon(config(f"by = {by}", interval="200ms"))
    task.run(command, 100, "getppid", 17)
    rows = gone_rows(d, 100, name=f"brief-{by}")
    assert [total(row) for row in rows] == [17] * 100
    assert len({row["key"] for row in rows}) == 100


def test_a_process_ends_with_its_last_thread(daemon, workload):
    task = workload()
    task.run("threads", 20)
    d = daemon(config("by = process", interval="10ms"))
    task.run("each", "getppid", 10)
    task.leader_exit()
    d.tick("s")
    task.getppid(3)
    task.close()
    assert list(map(total, gone_rows(d, 1, key=str(task.pid)))) == [203]


def test_a_reused_pid_is_a_new_row(daemon, workload):
    d = daemon(config("by = process", interval="500ms"))
    first = workload(name="first")
    first.getppid(5)
    first.exit()
    subprocess.run([binary("tests/workload/with_pid"), str(first.pid),
                    *workload_argv("getppid", 60)], check=True, timeout=TIMEOUT)
    rows = gone_rows(d, 2, key=str(first.pid))
    assert sorted(row["name"] for row in rows) == ["first", "workload"]
    assert [total(row) for row in rows if row["name"] == "workload"] == [60]


@pytest.mark.smp
def test_a_task_that_exits_on_a_cpu_outside_the_list(daemon, workload):
    first, last = online_cpus()[0], online_cpus()[-1]
    task, stranger = workload(cpu=last), workload(cpu=first)
    d = daemon(config("by = process", f"cpus = {last}"))
    task.getppid(8)
    task.pin(first)
    task.getppid(100)
    stranger.getppid(1)
    task.exit()
    assert list(map(total, gone_rows(d, 1, key=str(task.pid)))) == [8]
    assert not row_of(d.read("s"), stranger.pid)


def test_tasks_past_max_rows_are_reported(daemon, workload):
    task = workload()
    d = daemon(config("by = process", "max-rows = 3"))
    task.run("brief-children", 200, "getppid", 1)
    d.tick("s")
    samples = history(d)
    assert max(len(sample["rows"]) for sample in samples) == 3
    assert sum(sample.get("omittedRows", 0) for sample in samples) >= 200 - 3 * len(samples)

    d.reload(config("by = process", "max-rows = 5000"))
    late = workload()
    before = d.wait_counting("s", GETPPID, late.pid)
    late.getppid(4)
    assert d.total("s", GETPPID, late.pid) == before + 4


def test_a_reload_lowers_max_rows_for_tasks(daemon, workload):
    d = daemon(config("by = process"))
    tasks = [workload() for _ in range(5)]
    d.wait_counting("s", GETPPID, tasks[-1].pid)
    d.reload(config("by = process", "max-rows = 3"))
    d.tick("s")
    sample = d.tick("s")
    assert len(sample["rows"]) <= 3 and sample["omittedRows"] >= 2


def test_tasks_are_followed_while_the_set_is_disabled(daemon, workload):
    task = workload(name="while-disabled")
    d = daemon(config("by = process", "enabled = no"))
    task.run("brief-children", 10, "getppid", 1)
    rows = gone_rows(d, 10, name="while-disabled")
    assert [row["values"][GETPPID] for row in rows] == [{"total": 0, "reason": "disabled"}] * 10


def test_brief_tasks_are_reported_once_across_kills(service, workload):
    task = workload(name="across-kills")
    d = service(config("by = process", interval="5ms"))
    task.send("bursts", 300, 3000, "brief-children", 1, "getppid", 11)
    while task.busy():
        d.kill()
        d.start()
        d.tick("s")
    task.wait()
    gone_rows(d, 300, name="across-kills")
    d.kill()
    d.start()
    assert list(map(total, gone_rows(d, 300, name="across-kills"))) == [11] * 300


def test_total_keeps_a_cgroup_that_came_and_went_between_two_saves(service, workload, cgroup):
    d = service(config(f"cgroup = {cgroup}/*", interval="1h"))
    for n in 1, 20:
        group = cgroup.child("a")
        task = workload(cgroup=group)
        before = d.total("s", GETPPID)
        task.getppid(n)
        d.wait_total("s", GETPPID, before + n)
        task.exit()
        group.remove()
    d.read("s")
    d.kill()
    d.start()
    assert d.total("s", GETPPID) == 21


def test_a_pid_namespace_is_refused(daemon):
    d = daemon(config("by = thread"),
               wrapper=["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"])
    try:
        assert d.sets()["s"]["state"] == "failed"
        assert "PID namespace" in d.sets()["s"]["reason"]
    finally:
        d.kill()
