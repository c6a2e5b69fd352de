"""One suite of exact workloads in cgroups, which both engines must count alike."""

import pytest

from harness import GETPPID_ON_PERF, getppid_event, in_guest, online_cpus, row_of, wait_for

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

WRITE = "syscalls:sys_enter_write"


@pytest.fixture(params=["perf", "bpf"])
def engine(request):
    return request.param


@pytest.fixture
def config(engine, cgroup):
    """The text of a set `s` that counts getppid() in the cgroups that `glob` matches."""
    def text(*lines, glob="*", by="cgroup", interval="50ms"):
        return "\n".join(["[set s]", f"engine = {engine}", f"cgroup = {cgroup}/{glob}",
                          f"by = {by}", f"interval = {interval}",
                          f"event.n = {getppid_event(engine)}", *lines, ""])
    return text


@pytest.fixture
def start(daemon, config, engine):
    def started(*lines, **options):
        d = daemon(config(*lines, **options))
        assert d.sets()["s"]["engine"] == engine
        return d
    return started


def totals(sample, event="n"):
    return {row["key"]: row["values"][event].get("total") for row in sample["rows"]}


def until_gone(samples, key):
    """Reads a stream up to the row's last appearance, and returns that."""
    for sample in samples:
        for row in sample["rows"]:
            if row["key"] == str(key) and row.get("gone"):
                return row
    raise AssertionError("the stream ended")


@pytest.mark.guest
def test_nested_matches_each_have_a_row(start, workload, cgroup):
    a, inner, idle = cgroup.child("a"), cgroup.child("a/b"), cgroup.child("idle")
    tasks = [workload(cgroup=group) for group in (a, inner, cgroup)]
    d = start(glob="**")
    for task, n in zip(tasks, (1, 20, 300)):
        task.getppid(n)
    assert totals(d.read("s")) == {a.name: 21, inner.name: 20, idle.name: 0}
    assert totals(d.tick("s")) == {a.name: 21, inner.name: 20, idle.name: 0}
    row = row_of(d.tick("s"), idle)
    assert row["id"] == idle.path.stat().st_ino
    assert row["values"]["n"] == {"delta": 0, "total": 0}


def test_a_row_covers_descendants(start, workload, cgroup):
    a = cgroup.child("a")
    d = start()
    workload(cgroup=a.child("/".join("d" * 40))).getppid(77)
    assert totals(d.read("s")) == {a.name: 77}


@pytest.mark.guest
def test_total_counts_nothing_twice_and_keeps_the_ended(start, workload, cgroup):
    groups = [cgroup.child(name) for name in ("a", "a/b", "a/b/c", "other")]
    tasks = [workload(cgroup=group) for group in groups]
    d = start(glob="**", by="total")
    for task, n in zip(tasks, (1, 20, 300, 4000)):
        task.getppid(n)
    tasks[3].exit()
    groups[3].remove()
    assert d.total("s", "n") == 4321
    d.tick("s")
    assert totals(d.tick("s")) == {"all": 4321}


def test_no_match_is_not_a_zero(start):
    assert row_of(start(by="total").tick("s"))["values"]["n"] == {"reason": "unmatched"}


@pytest.mark.guest
@pytest.mark.smp
def test_by_cpu(start, workload, cgroup):
    first, last = online_cpus()[0], online_cpus()[-1]
    inside, outside = workload(cgroup=cgroup.child("a/b")), workload()
    d = start(glob="**", by="cpu")
    for cpu, n in (first, 30), (last, 500):
        for task in inside, outside:
            task.pin(cpu)
            task.getppid(n)
    assert totals(d.read("s")) == {**{str(cpu): 0 for cpu in online_cpus()},
                                   str(first): 30, str(last): 500}


@pytest.mark.smp
@pytest.mark.parametrize("by", ["total", "cpu", "cgroup"])
def test_cpus_list(start, workload, cgroup, by):
    first, last = online_cpus()[0], online_cpus()[-1]
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = start(f"cpus = {last}", by=by)
    for cpu, n in (first, 30), (last, 500), (first, 4):
        task.pin(cpu)
        task.getppid(n)
    assert totals(d.read("s")) == {{"total": "all", "cpu": str(last), "cgroup": a.name}[by]: 500}


@pytest.mark.guest
def test_new_removed_and_recreated(start, workload, cgroup):
    d = start()
    samples = d.samples("s")
    next(samples)
    ids = []
    for n in 111, 22:
        a = cgroup.child("a")
        task = workload(cgroup=a)
        assert d.wait_counting("s", "n", a) == 0
        task.getppid(n)
        task.exit()
        a.remove()
        last = until_gone(samples, a)
        assert last["values"]["n"]["total"] == n
        ids.append(last["id"])
        assert next(samples)["rows"] == []
    assert ids[0] != ids[1]


def test_recreated_within_one_tick(start, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = start(interval="1h")
    task.getppid(5)
    cgroup.add(task.pid)
    a.remove()
    cgroup.child("a")
    wait_for(lambda: len(d.read("s")["rows"]) == 2, "the new row")
    a.add(task.pid)
    task.getppid(60)
    assert [(row.get("gone", False), row["values"]["n"]["total"])
            for row in d.read("s")["rows"]] == [(True, 5), (False, 60)]


@pytest.mark.guest
def test_exiting_tasks(start, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = start()
    task.run("brief-children", 30, "getppid", 100)
    task.run("brief-threads", 30, "getppid", 1)
    assert d.total("s", "n", a) == 3030


@pytest.mark.guest
def test_a_task_moved_while_it_runs_is_counted_once(start, workload, cgroup):
    a, b = cgroup.child("a"), cgroup.child("b")
    task = workload(cgroup=a)
    d = start()
    task.getppid(1000)
    b.add(task.pid)
    task.getppid(10)
    assert totals(d.read("s")) == {a.name: 1000, b.name: 10}

    n = 2000 if in_guest() else 30_000
    task.send("getppid", n)
    while task.busy():
        a.add(task.pid)
        b.add(task.pid)
    task.wait()
    assert sum(totals(d.read("s")).values()) == 1010 + n


@pytest.mark.alone("needs breakpoint registers")
def test_every_kind_of_exact_event(start, workload, cgroup):
    a = cgroup.child("a")
    inside, outside = workload(cgroup=a), workload()
    d = start(f"event.big = {WRITE} if count > 4096",
              f"event.stores = mem:{inside.address():#x}/8:w:u",
              f"event.calls = uprobe:{inside.process.args[0]}:workload_function",
              "events = page-faults")
    for task in inside, outside:
        task.writes(7, 5000)
        task.writes(100, 10)
        task.stores(13)
        task.calls(17)
    before = d.total("s", "page-faults", a)
    inside.faults(1000)
    values = row_of(d.read("s"), a)["values"]
    assert [values[name]["total"] for name in ("big", "stores", "calls")] == [7, 13, 17]
    assert 1000 <= values["page-faults"]["total"] - before <= 1005


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_switch_belongs_to_the_task_that_leaves(start, config, daemon, workload, cgroup,
                                                  reloaded):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    lines = [f"event.out = sched:sched_switch if prev_pid == {task.pid}",
             "events = context-switches"]
    task.wait_asleep()
    d = start() if reloaded else start(*lines)
    if reloaded:
        d.reload(config(*lines))
    witness = daemon(f"[set task]\npid = {task.pid}\nevents = context-switches\n"
                     f"[set machine]\nevent.in = sched:sched_switch if next_pid == {task.pid}")
    task.run("bursts", 50, 1000, "sleep", 100)

    def agree():
        out, switches = (d.total("s", name, a) for name in ("out", "context-switches"))
        left = witness.total("task", "context-switches")
        # BPF charges these on the way in, and some kernels do not report every switch.
        charged = witness.total("machine", "in") if d.sets()["s"]["engine"] == "bpf" else left
        print(out, left, switches, charged)
        return out == left > 50 and switches == charged

    wait_for(agree, "the counts to agree once the task is off its CPU")


def test_disable_and_enable(start, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = start("enabled = no")
    for method, n in ("Enable", 1), ("Disable", 20), ("Enable", 300), ("Disable", 4000):
        d.call(method, set="s")
        task.getppid(n)
    d.tick("s")
    assert row_of(d.tick("s"), a)["values"]["n"] == {"total": 301, "reason": "disabled"}


def test_slots_give_estimates_that_say_so(start, workload, cgroup):
    a, idle = cgroup.child("a"), cgroup.child("idle")
    task = workload(cgroup=a)
    d = start(f"event.again = {GETPPID_ON_PERF}", "slots = 1", "rotate = 2ms")
    n = 1_500_000
    # In step with the daemon, so that a stall of the rotation can touch only one piece.
    for _ in range(30):
        task.getppid(n // 30)
        d.sets()
    d.tick("s")
    sample = d.tick("s")
    for value in row_of(sample, a)["values"].values():
        assert value["estimated"] and value["total"] == pytest.approx(n, rel=0.25)
    assert row_of(sample, idle)["values"]["again"] == {"delta": 0, "total": 0}


@pytest.mark.guest
def test_reload_that_gains_and_loses_events(start, config, engine, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    # As for GETPPID_ON_PERF.
    written = "syscalls:sys_exit_write if ret" if engine == "perf" else f"{WRITE} if count"
    d = start(f"event.first = {written} == 1")
    task.writes(5, 1)
    many = [f"event.w{size} = {written} == {size}" for size in range(2, 20)]

    burst = 5 if in_guest() else 100
    task.send("bursts", 500, 1000, "getppid", burst)
    for lines in many[:1], many, [], many[-3:]:
        d.reload(config(*lines))
    task.wait()
    task.writes(6, 19)
    assert {name: (value["total"], value.get("estimated"))
            for name, value in row_of(d.read("s"), a)["values"].items()} == {
        "n": (500 * burst, None), "w17": (0, None), "w18": (0, None), "w19": (6, None)}


def test_reload_into_rotation_and_out_keeps_the_total(start, config, workload, cgroup):
    a = cgroup.child("a")
    task = workload(cgroup=a)
    d = start(interval="1h")
    task.getppid(40)
    d.reload(config("events = page-faults", "slots = 1", interval="1h"))
    d.reload(config(interval="1h"))
    task.getppid(2)
    assert d.total("s", "n", a) == 42


def test_max_rows(start, config, workload, cgroup):
    groups = {group.name: group for group in map(cgroup.child, "abcde")}
    d = start("max-rows = 2")
    sample = d.tick("s")
    assert (len(sample["rows"]), sample["omittedRows"]) == (2, 3)
    assert "max-rows" in d.sets()["s"]["reason"]

    groups.pop(sample["rows"][0]["key"]).remove()
    wait_for(lambda: d.tick("s").get("omittedRows") == 2 and len(d.read("s")["rows"]) == 2,
             "a waiting cgroup to take the row")
    d.reload(config("max-rows = 4"))
    for group in groups.values():
        workload(cgroup=group).getppid(9)
    sample = d.read("s")
    assert (totals(sample), sample.get("omittedRows")) == (dict.fromkeys(groups, 9), None)


def test_a_reload_lowers_max_rows(start, config, workload, cgroup, engine):
    tasks = {group.name: workload(cgroup=group) for group in map(cgroup.child, "abcde")}
    d = start()

    def all_call(n):
        for task in tasks.values():
            task.getppid(n)

    all_call(1)
    d.reload(config("max-rows = 2"))
    d.tick("s")
    all_call(20)
    sample = d.tick("s")
    assert (list(totals(sample).values()), sample.get("omittedRows")) == ([21, 21], 3)
    d.reload(config())
    wait_for(lambda: len(d.read("s")["rows"]) == 5, "every row")
    all_call(300)
    returned = (321, False) if engine == "bpf" else (300, True)
    assert sorted((value["total"], "estimated" in value) for row in d.read("s")["rows"]
                  for value in row["values"].values()) == [returned] * 3 + [(321, False)] * 2


@pytest.mark.group("cgroups")
def test_many_cgroups_come_and_go(start, engine, workload, cgroup):
    task = workload()
    d = start()
    # It may include trial counters that are still being closed.
    fds = d.perf_fd_count()
    groups = [cgroup.child(f"g{i}") for i in range(700)]
    wait_for(lambda: len(d.read("s")["rows"]) == len(groups), "every row")
    for group in groups[::100]:
        group.add(task.pid)
        task.getppid(3)
    assert {key: n for key, n in totals(d.read("s")).items() if n} == {
        group.name: 3 for group in groups[::100]}
    if engine == "bpf":
        assert d.perf_fd_count() <= fds
    else:
        assert d.sets()["s"]["fds"] == len(groups) * len(online_cpus())

    cgroup.add(task.pid)
    for group in groups:
        group.remove()
    wait_for(lambda: not d.tick("s")["rows"] and d.perf_fd_count() <= fds, "every row to go")
