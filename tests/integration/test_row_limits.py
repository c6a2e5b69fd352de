"""More targets than max-rows allows, or than the kernel's table and ring hold."""

import pytest

from harness import row_of, wait_for
from harness.installed import installed, set_of, unique_name
from harness.truth import counted, faults, history, values, wait_rows

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


@pytest.mark.parametrize("engine", ["auto", "perf"])
@pytest.mark.parametrize("by", ["cgroup", "process"])
def test_a_row_that_is_let_in_later(daemon, workload, cgroup, engine, by):
    name = unique_name()
    target = f"cgroup = {cgroup}/*" if by == "cgroup" else f"process = {name}"
    d = installed(daemon, set_of("s", target, f"by = {by}", "max-rows = 1", engine=engine))

    def start(child):
        task = workload(cgroup=child, name=name)
        return task, str(child if by == "cgroup" else task.pid)

    room = cgroup.child("first")
    first, first_key = start(room)
    wait_rows(d, "s", [first_key])
    late, key = start(cgroup.child("late"))
    late.getppid(5000)
    # A task may have to run to be seen, so each look wakes it.
    wait_for(lambda: late.getppid(0) or d.tick("s").get("omittedRows") == 1, "an omitted row")
    assert not values(history(d, "s"), key)

    first.exit()
    room.remove()
    wait_for(lambda: late.getppid(0) or "delta" in d.value("s", "n", key), "the row to be let in")
    late.getppid(7)
    samples = history(d, "s")
    got = counted(samples)[key]
    assert got.deltas == 7
    if engine == "auto":
        assert (got.total, got.incomplete, got.estimated) == (5007, False, False)
    else:
        assert not faults({key: got}, {key: 5007}, engine)
    assert not samples[-1].get("omittedRows")


@pytest.mark.parametrize("change", ["reload", "enable", "pause"])
@pytest.mark.parametrize("target", ["machine", "process"])
def test_omitted_rows_outlast_a_change_in_mid_interval(daemon, workload, target, change):
    name, children = unique_name(), 300
    parent = workload(name=name)
    config = set_of("s", "" if target == "machine" else f"process = {name}", "by = process",
                    "max-rows = 1", "events = -cycles", interval="700ms")
    d = installed(daemon, config)
    parent.run("brief-children", children, "getppid", 1)
    if change == "reload":
        assert d.reload(config + "metric.twice = 2 * n\n")["changed"] == ["s"]
    elif change == "enable":
        d.call("Disable", set="s")
        d.call("Enable", set="s")
    else:
        pause = d.stream("Pause")
        next(pause)
        pause.close()
    samples = history(d, "s", ticks=1)
    shown = {row["key"] for sample in samples for row in sample["rows"] if row["name"] == name}
    assert len(shown) + sum(sample.get("omittedRows", 0) for sample in samples) >= children


@pytest.mark.alone("fills other daemons' tables")
def test_more_brief_processes_than_the_kernel_has_room_for(daemon, workload):
    name, children = unique_name(), 40_000
    parents = [workload(name=name) for _ in range(2)]
    d = installed(daemon, set_of("s", f"process = {name}"))
    d.wait_counting("s", "n")
    with d.frozen():
        for _ in range(children // 1000):
            for parent in parents:
                parent.send("brief-children", 500, "getppid", 1)
            for parent in parents:
                parent.wait()
        # Neither of these finds room, and both must be counted once there is.
        survivors = [parents[0].child(), workload(name=name)]
        for task in survivors:
            task.getppid(50)
    got = counted(history(d, "s"))["all"]
    truth = children + 100
    assert got.total == truth or (got.total < truth and got.incomplete and got.estimated), got

    def marked():
        for task in survivors:
            task.getppid(0)
        return row_of(d.tick("s"))["values"]["n"].get("incomplete")

    wait_for(lambda: not marked(), "a tick without the mark")
    before = d.tick("s")
    for task in *survivors, workload(name=name):
        task.getppid(100)
    parents[0].run("brief-children", 100, "getppid", 10)
    after = [value for _, value in values(history(d, "s")[before["seq"]:])]
    assert sum(value["delta"] for value in after) == 1300
    assert not any(value.get("incomplete") for value in after)
    assert after[-1]["total"] == row_of(before)["values"]["n"]["total"] + 1300
