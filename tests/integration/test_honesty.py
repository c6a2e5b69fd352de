"""On the perf engine, what is left out, refused or partly measured never passes for exact."""

import resource

import pytest

from harness import GETPPID_ON_PERF, row_of, wait_for, workload_path
from harness.installed import installed, set_of
from harness.truth import counted, history

pytestmark = [pytest.mark.tracepoints, pytest.mark.group("forks")]

FEW_FDS = {resource.RLIMIT_NOFILE: (256, 256)}


def config(*lines):
    return "\n".join(["[set s]", "engine = perf", *lines, ""])


def breakpoints(task, *offsets):
    return [f"event.b{offset} = mem:{task.address() + offset:#x}/8:w:u" for offset in offsets]


def test_an_added_event_that_does_not_fit_is_not_a_zero(daemon, workload):
    w = workload()
    w.run("threads", 99)
    d = daemon(config(f"pid = {w.pid}", "events = faults"), rlimits=FEW_FDS)
    d.reload(config(f"pid = {w.pid}", f"events = faults, {GETPPID_ON_PERF}"))
    w.getppid(1000)
    w.faults(10)
    assert d.value("s", GETPPID_ON_PERF) == {"reason": "failed"}
    assert d.value("s", "faults")["total"] == 10 and "estimated" not in d.value("s", "faults")
    assert "too few fds" in d.events("s")[GETPPID_ON_PERF]["reason"]


@pytest.mark.alone("needs breakpoint registers")
def test_a_total_that_lacks_a_refused_target_says_so(daemon, workload):
    full, free = workload(), workload()
    hog = "\n".join(["[set hog]", f"pid = {full.pid}", *breakpoints(full, 8, 16, 24, 32), ""])
    d = daemon(hog)
    d.reload(hog + config(f"pid = {full.pid}, {free.pid}", *breakpoints(full, 0)))
    full.stores(100)
    free.stores(7)
    assert d.value("s", "b0") == {"delta": 7, "total": 7, "estimated": True, "incomplete": True}
    free.exit()
    d.tick("s")
    assert "delta" not in row_of(d.tick("s"))["values"]["b0"]


def test_a_total_that_lacked_a_waiting_target_says_so(daemon, workload):
    tasks = workload(), workload()
    for task in tasks:
        task.run("threads", 99)
    d = daemon(config(f"pid = {tasks[0].pid}, {tasks[1].pid}", f"events = {GETPPID_ON_PERF}",
                      "interval = 1h"), rlimits=FEW_FDS)
    tasks[0].getppid(1)
    tasks[1].getppid(2)
    assert d.read("s")["omittedRows"] == 1
    tasks[d.total("s", GETPPID_ON_PERF) - 1].close()
    wait_for(lambda: "omittedRows" not in d.read("s"), "the other process to be opened")
    assert d.value("s", GETPPID_ON_PERF)["estimated"]


def test_targets_opened_back_to_back_never_pass_the_fd_budget(daemon, workload):
    tasks = [workload() for _ in range(3)]
    for task in tasks:
        task.run("threads", 99)
    pids = ", ".join(str(task.pid) for task in tasks)
    d = daemon("[set first]\nevents = cs", rlimits=FEW_FDS)
    for attempt in range(40):
        d.reload(f"[set s{attempt}]\npid = {pids}\nevents = cs\ninterval = 1h\nengine = perf")
        assert d.sets()[f"s{attempt}"]["fds"] == 100


def test_an_added_event_never_has_a_delta_over_part_of_an_interval(daemon, workload):
    w = workload()
    old = config(f"pid = {w.pid}", f"event.a = {GETPPID_ON_PERF}", "interval = 1h")
    d = daemon(old)
    samples = d.samples("s")
    w.getppid(9000)
    d.reload(old + f"event.b = {GETPPID_ON_PERF}\nmetric.ratio = a / b")
    w.getppid(1000)
    assert row_of(next(samples))["values"] == {"a": {"delta": 9000, "total": 9000},
                                               "b": {"reason": "pending"}}
    assert row_of(d.read("s"))["metrics"] == {"ratio": 1}


def test_fds_that_are_being_closed_fail_no_reload(daemon, workload):
    w = workload()
    w.run("threads", 139)

    def counting(call):
        return config(f"pid = {w.pid}", f"events = syscalls:sys_enter_{call}", "interval = 1h")

    d = daemon(counting("geteuid"), rlimits=FEW_FDS)
    for call in ["getpid", "getuid", "getgid", "getppid"] * 2:
        d.reload(counting(call))
        assert (d.sets()["s"]["state"], d.sets()["s"]["fds"]) == ("counting", 140)


@pytest.mark.alone("needs breakpoint registers")
def test_a_replaced_breakpoint_frees_its_register(daemon, workload):
    w = workload()
    d = daemon(config(f"tid = {w.tid}", *breakpoints(w, 8, 16, 24, 32)))
    d.reload(config(f"tid = {w.tid}", *breakpoints(w, 0, 16, 24, 32)))
    d.wait_counting("s", "b0")
    w.stores(100)
    assert d.total("s", "b0") == 100


def test_a_lower_max_rows_takes_effect(daemon, workload):
    w = workload()
    w.run("threads", 9)
    by_thread = config(f"pid = {w.pid}", "by = thread", f"events = {GETPPID_ON_PERF}",
                       "interval = 20ms")
    d = daemon(by_thread)
    w.getppid(5)
    d.reload(by_thread + "max-rows = 3")
    d.tick("s")
    sample = d.tick("s")
    assert (len(sample["rows"]), sample["omittedRows"], d.sets()["s"]["fds"]) == (3, 7, 3)
    assert d.total("s", GETPPID_ON_PERF, w.pid) == 5


def test_slots_that_suffice_stay_exact_across_a_reload(daemon):
    fitting = config("events = software/config=9999/, faults, cpu-clock", "slots = 2")
    d = daemon(fitting)
    d.reload(fitting + "interval = 20ms")
    assert set(row_of(d.tick("s"))["values"]["cpu-clock"]) == {"delta", "total"}


def test_a_pause_withholds_nothing_that_counts(daemon, workload):
    w = workload()
    d = daemon(config(f"pid = {w.pid}", f"events = {{cycles, {GETPPID_ON_PERF}}}",
                      "interval = 20ms"))
    with d.connect() as client:
        next(client.stream("Pause"))
        d.tick("s")
        w.getppid(500)
        value = row_of(d.tick("s"))["values"][GETPPID_ON_PERF]
        paused = d.events("s")["cycles"]["state"] == "paused"
    assert (value["total"], value.get("reason")) == ((0, "paused") if paused else (500, None))


def test_uprobes_added_after_a_listed_pid_has_exited(daemon, workload):
    dead, w = workload(), workload()
    uprobe = f"event.f = uprobe:{workload_path()}:workload_function\n"
    old = f"[set keeps-privilege]\n{uprobe}" + config(f"pid = {dead.pid}, {w.pid}", "events = cs")
    d = daemon(old)
    dead.exit()
    d.reload(old + uprobe)
    w.calls(10)
    assert d.value("s", "f") == {"reason": "failed"}
    assert "has exited" in d.sets()["s"]["reason"]


@pytest.mark.alone("its threads spin until it ends")
def test_threads_that_exit_during_an_attach_cost_no_event(daemon, workload):
    w = workload()
    w.run("churn", 8, 500)
    d = daemon("[set first]\nevents = cs")
    for attempt in range(25):
        d.reload(f"[set s{attempt}]\npid = {w.pid}\nengine = perf\n"
                 "events = cs, faults, migrations, task-clock")
        assert {event["state"] for event in d.events(f"s{attempt}").values()} == {"counting"}


@pytest.mark.parametrize("ending", ["disable", "exit"])
def test_a_part_of_an_interval_fires_no_alert_for_a_low_rate(daemon, workload, ending):
    w = workload()
    d = daemon(config(f"pid = {w.pid}", "by = process", f"event.calls = {GETPPID_ON_PERF}",
                      "interval = 1h", "alert.low = calls < 100", "alert.high = calls > 5"))
    w.getppid(10)
    with d.connect() as client:
        changes = client.stream("Alerts")
        next(changes)
        if ending == "disable":
            d.call("Disable", set="s")
        else:
            w.exit()
            wait_for(lambda: row_of(d.read("s"), w.pid).get("gone"), "the row to go")
        d.reload(d.config.read_text().replace("1h", "10ms"))
        assert {alert["name"] for alert in next(changes)["alerts"]} == {"high"}


@pytest.mark.alone("a stranger's orphan would mark it")
def test_a_later_child_with_its_own_row_is_marked(daemon, workload):
    w = workload()
    d = daemon(config(f"pid = {w.pid}", "by = process", f"events = {GETPPID_ON_PERF}"))
    child = w.child()
    d.wait_counting("s", GETPPID_ON_PERF, child.pid)
    assert d.value("s", GETPPID_ON_PERF, child.pid)["estimated"]
    assert "estimated" not in d.value("s", GETPPID_ON_PERF, w.pid)


@pytest.fixture(params=[pytest.param("cgroup", marks=pytest.mark.cgroup2), "process"])
def brief(request, workload):
    """The lines of a set, and a function that has a target of it come, count 7 and go."""
    if request.param == "process":
        parent = workload()
        lines = [f"pid = {parent.pid}", "by = process"]
    else:
        cgroup = request.getfixturevalue("cgroup")
        lines = [f"cgroup = {cgroup}/*", "by = cgroup"]

    def come_and_go():
        if request.param == "process":
            child = parent.child()
            child.getppid(7)
            child.exit()
            return str(child.pid)
        with cgroup.child("brief") as child, workload(cgroup=child) as task:
            task.getppid(7)
        return str(child)

    return lines, come_and_go


@pytest.mark.parametrize("engine", ["perf", "bpf"])
def test_a_target_that_came_and_went_unseen_has_a_row_or_marks_the_sample(daemon, brief, engine):
    lines, come_and_go = brief
    d = installed(daemon, set_of("s", *lines, engine=engine), connector=True)
    before = len(history(d, "s"))
    with d.frozen():
        key = come_and_go()
    samples = history(d, "s")
    marked = [sample["seq"] for sample in samples if sample.get("incomplete")]
    if engine == "bpf":
        assert (counted(samples)[key].total, marked) == (7, [])
    else:
        assert key not in counted(samples) and marked and marked[0] > before
        wait_for(lambda: "incomplete" not in d.tick("s"), "a tick without the mark")


def test_the_mark_on_a_sample_lasts_until_the_tick(daemon, brief):
    lines, come_and_go = brief
    hourly = set_of("s", *lines, engine="perf", interval="1h")
    d = installed(daemon, hourly, connector=True)
    assert "incomplete" not in d.read("s")
    with d.frozen():
        come_and_go()
    wait_for(lambda: d.read("s").get("incomplete"), "the mark")
    d.reload(hourly + "metric.twice = 2 * n")
    assert d.read("s")["incomplete"]
    d.reload(hourly.replace("1h", "20ms"))
    assert history(d, "s")[0]["incomplete"]
    wait_for(lambda: "incomplete" not in d.tick("s"), "a tick without the mark")


def test_a_disabled_set_misses_no_row(daemon, brief):
    lines, come_and_go = brief
    d = installed(daemon, set_of("s", *lines, "enabled = no", engine="perf"), connector=True)
    with d.frozen():
        come_and_go()
    assert not any("incomplete" in sample for sample in history(d, "s"))
