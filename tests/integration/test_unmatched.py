"""A target that matches nothing is not an idle one, and a sample says how many match."""

import re

import pytest

from harness import row_of, wait_for
from harness.installed import away, installed, new_slice, set_of, unique_name
from harness.truth import history, values

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]
engines = pytest.mark.parametrize("engine", ["auto", "perf"])
kinds = pytest.mark.parametrize("kind", [pytest.param("unit", marks=pytest.mark.guest), "cgroup",
                                         "process"])


@pytest.fixture
def root():
    with new_slice() as top:
        yield top


def spelled(kind, root, name):
    return {"unit": f"{name}.service", "cgroup": f"{root}/{name}.service", "process": name}[kind]


def firing(d):
    return [alert["name"] for alert in next(d.stream("Alerts"))["alerts"]]


def wait_targets(d, name, count):
    wait_for(lambda: d.tick(name).get("targets") == count,
             lambda: f"{count} targets in {d.tick(name)}")


@engines
@kinds
def test_a_misspelled_name(daemon, workload, root, engine, kind):
    prefix = unique_name()
    right, typed = f"{prefix}-nginx", f"{prefix}-ngnix"
    for name in right, f"{prefix}-ntpd":
        workload(cgroup=root.child(f"{name}.service"), name=name)
    d = installed(daemon, set_of("s", f"{kind} = {spelled(kind, root, typed)}",
                                 "alert.dead = n < 1", "alert.busy = n > 0", engine=engine))
    for sample in *history(d, "s"), d.read("s"):
        value = row_of(sample)["values"]["n"]
        assert value.get("reason") == "unmatched" and "delta" not in value, value
        assert sample["targets"] == 0
    entry = d.sets()["s"]
    assert entry["state"] == "unmatched"
    hint = re.compile(f"did you mean .*{right}")
    assert hint.search(entry["reason"])
    assert hint.search(d.ctl("list").stdout)
    wait_for(lambda: hint.search(d.log()), "the nearest name in the log")
    assert firing(d) == ["dead"]


@engines
@kinds
def test_a_true_zero_once_a_target_has_come_and_gone(service, workload, root, engine, kind):
    name = unique_name()
    config = set_of("s", f"{kind} = {spelled(kind, root, name)}", engine=engine)
    d = installed(service, config)
    assert d.value("s", "n").get("reason") == "unmatched"
    with root.child(f"{name}.service") as unit:
        task = workload(cgroup=unit, name=name)
        d.wait_counting("s", "n")
        task.getppid(10)
        wait_targets(d, "s", 1)
        assert d.sets()["s"]["state"] == "counting"
        task.exit()
    wait_targets(d, "s", 0)

    def assert_idle():
        _, value = values(history(d, "s"))[-1]
        assert (value.get("delta"), value.get("total"), value.get("reason")) == (0, 10, None)
        entry = d.sets()["s"]
        assert entry["state"] == "counting" and "did you mean" not in entry.get("reason", "")

    assert_idle()
    d.reload(config + "metric.twice = 2 * n\n")
    assert_idle()
    with away(d, "killed"):
        pass
    assert_idle()


@engines
def test_targets_counts_the_cgroups_that_match_now(daemon, cgroup, engine):
    first = cgroup.child("a")
    d = installed(daemon, set_of("sum", f"cgroup = {cgroup}/*", engine=engine),
                  set_of("rows", f"cgroup = {cgroup}/*", "by = cgroup", "max-rows = 2",
                         engine=engine))
    assert d.tick("sum").get("targets") == 1
    cgroup.child("b/not-a-match")
    cgroup.child("c")
    for name in "sum", "rows":
        wait_targets(d, name, 3)
    first.remove()
    for name in "sum", "rows":
        wait_targets(d, name, 2)
        assert d.read(name)["targets"] == history(d, name)[-1]["targets"] == 2


@engines
def test_targets_counts_processes_and_not_their_threads(daemon, workload, engine):
    name = unique_name()
    first = workload(name=name)
    first.run("threads", 3)
    first.wait_asleep()
    d = installed(daemon, set_of("sum", f"process = {name}", engine=engine),
                  set_of("threads", f"process = {name}", "by = thread", engine=engine),
                  set_of("pid", f"pid = {first.pid}", engine=engine))
    assert [d.tick(title).get("targets") for title in ("sum", "threads", "pid")] == [1, 1, 1]
    workload(name=name)
    for title in "sum", "threads":
        wait_targets(d, title, 2)
    first.exit()
    for title, count in ("sum", 1), ("threads", 1), ("pid", 0):
        wait_targets(d, title, count)


def test_the_machine_has_no_targets(daemon, cgroup):
    d = installed(daemon, set_of("total"), set_of("cpu", "by = cpu"),
                  set_of("process", "by = process"), set_of("one", f"cgroup = {cgroup}"))
    assert [name for name in d.sets() if "targets" in d.tick(name)] == ["one"]
