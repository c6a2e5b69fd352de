"""`container =` and `pod =`: what they match, and what a late name does to the counts."""

import contextlib
import os

import pytest

from harness import row_of, wait_for
from harness.installed import away, installed, set_of, unique_name
from harness.measures import Measured, now, set_with
from harness.opened import OTHER_MEMBER, Opened, refusal
from harness.truth import assert_counted, counted, history, wait_rows
from harness.workload import GETPPID

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]
engines = pytest.mark.parametrize("engine", ["auto", "perf"])


def run_in(starter, container, count):
    starter.run("in-cgroup", container.cgroup.path, "getppid", count)


def wait_targets(d, name, count):
    wait_for(lambda: d.tick(name)["targets"] == count, lambda: f"{count} in {d.tick(name)}")


def exactly(total):
    return lambda value: value.get("total") == total and not value.get("estimated")


def wait_value(d, name, good, key="all", event="n"):
    wait_for(lambda: good(d.value(name, event, key)), lambda: f"not {d.read(name)}")


@engines
def test_what_each_pattern_matches(daemon, workload, containers, engine):
    p = unique_name()
    cart, other = containers.pod(p, f"{p}-cart"), containers.pod("other", f"{p}-cart", qos=None)
    made = {"web": containers.docker(f"{p}-web"), "db": containers.podman(f"{p}-db"),
            "nameless": containers.docker("x", named=False, id="db" + "1" * 62),
            "app": cart.container(f"{p}-app"), "proxy": cart.container("proxy", "crio"),
            "twin": other.container(f"{p}-app"), "cart": cart, "other": other}
    cases = {
        f"container = {p}-web": ["web"],
        f"container = {p}-*": ["web", "db", "app", "twin"],
        f"container = {p}-cart/proxy, /{p}-db": ["proxy", "db"],
        f"container = {p}/*/*": ["app", "proxy"],
        f"container = {made['nameless'].id[:12]} {made['web'].id}": ["nameless", "web"],
        # A short name is never taken for the start of an id.
        f"container = db, db*, {p}-web": ["web"],
        f"pod = {p}-c*": ["cart", "other"],
        f"pod = {p}/*": ["cart"],
    }
    d = installed(daemon, *(set_of(f"s{i}", line, "by = cgroup", engine=engine)
                            for i, line in enumerate(cases)), wrapper=containers.wrapper)
    starter, calls = workload(), {"web": 1, "db": 2, "nameless": 4, "app": 8, "proxy": 16,
                                  "twin": 32}
    for name, count in calls.items():
        run_in(starter, made[name], count)
    calls.update(cart=24, other=32)
    for i, (line, names) in enumerate(cases.items()):
        sample = d.read(f"s{i}")
        assert {row["key"]: row["values"]["n"]["total"] for row in sample["rows"]} == {
            made[name].key: calls[name] for name in names}, line
        assert sample["targets"] == len(names)


@engines
def test_a_misspelled_name(daemon, containers, engine):
    p = unique_name()
    containers.pod("shop", f"{p}-cart").container(f"{p}-nginx")
    d = installed(daemon, set_of("c", f"container = {p}-ngnix", engine=engine),
                  set_of("p", f"pod = shop/{p}-crat", engine=engine), wrapper=containers.wrapper)
    assert d.value("c", "n")["reason"] == "unmatched"
    assert f'did you mean "{p}-nginx"' in d.sets()["c"]["reason"]
    assert f'did you mean "shop/{p}-cart"' in d.sets()["p"]["reason"]


@engines
@pytest.mark.parametrize("how", [None, "frozen", "killed"])
def test_brief_containers_count_from_their_first_instruction(service, workload, containers, engine,
                                                             how):
    p, starter, cpu = unique_name(), workload(), max(os.sched_getaffinity(0))
    starter.pin(cpu)
    target = f"container = {p}-job*"
    d = installed(service, *(set_of(by, target, f"by = {by}", engine=engine)
                             for by in ("total", "cgroup", "cpu")), wrapper=containers.wrapper)
    truth = {}
    with away(d, how) if how else contextlib.nullcontext():
        for i in range(10):
            job, other = containers.docker(f"{p}-job{i}"), containers.docker(f"{p}-other{i}")
            run_in(starter, job, 100 + i)
            run_in(starter, other, 7)
            truth[job.key] = 100 + i
            job.cgroup.remove()
            other.cgroup.remove()
    wait_for(lambda: engine == "perf" or d.total("total", "n") == sum(truth.values()), "all names")
    # On a loaded machine a tick may give up on a lookup, but only after it has waited.
    marked = [sample["durationUsec"] for by in ("total", "cgroup", "cpu")
              for sample in history(d, by) if sample.get("incomplete")]
    if engine == "auto" and marked:
        assert max(marked) >= 250_000
        assert {key: row.total for key, row in counted(history(d, "cgroup")).items()} == truth
        return
    assert_counted(d, "total", sum(truth.values()), engine)
    assert_counted(d, "cgroup", truth, engine, optional=truth)
    assert_counted(d, "cpu", {cpu: sum(truth.values())}, engine)


@pytest.mark.parametrize("meanwhile", ["nothing", "reload", "killed"])
def test_a_late_name_brings_the_whole_total(service, workload, containers, meanwhile):
    p, starter = unique_name(), workload()
    target = f"container = {p}-*"
    sets = [set_of(by, target, f"by = {by}") for by in ("total", "cgroup", "process", "thread")]
    sets.append(set_with("keyed", {"n": "syscalls:sys_enter_write/sum=count,key=count,hist/"
                                        " if count == 13"}, target))
    d = installed(service, *sets, wrapper=containers.wrapper)
    late, gone, other = (containers.docker(name, named=False)
                         for name in (f"{p}-late", f"{p}-gone", "other"))
    task = workload(cgroup=late.cgroup)
    task.getppid(100)
    task.writes(5, 13)
    run_in(starter, gone, 20)
    run_in(starter, other, 3)
    gone.cgroup.remove()
    for name in d.sets():
        list(d.samples(name, count=1))
        assert d.tick(name)["incomplete"], name
    if meanwhile == "reload":
        d.reload("".join(sets).replace("history = 1d", "history = 2d"))
    elif meanwhile == "killed":
        with away(d, "killed"):
            pass
    for container in late, gone, other:
        container.write()

    wait_value(d, "total", exactly(120))
    wait_value(d, "cgroup", exactly(100), late.key)
    for by in "process", "thread":
        wait_value(d, by, exactly(100), str(task.pid))
    wait_value(d, "keyed", exactly(65))
    assert now(d, "keyed", "n") == Measured.of([(13, 13)] * 5)
    wait_for(lambda: not any(d.tick(name).get("incomplete") for name in d.sets()), "the last name")
    task.getppid(1)
    for by in "total", "cgroup", "process", "thread":
        rows = counted(history(d, by)).values()
        # No delta has the counts of an earlier interval.
        assert (sum(row.total for row in rows), sum(row.deltas for row in rows)) == (121, 1), by
        assert not any(row.estimated for row in rows)
    assert counted(history(d, "cgroup")).keys() == {late.key, gone.key}


def test_a_late_name_on_the_perf_engine_is_marked(daemon, workload, containers):
    name = unique_name()
    d = installed(daemon, set_of("s", f"container = {name}", "by = cgroup", engine="perf"),
                  wrapper=containers.wrapper)
    late = containers.docker(name, named=False)
    task = workload(cgroup=late.cgroup)
    task.getppid(100)
    assert d.tick("s")["incomplete"]
    late.write()
    wait_rows(d, "s", [late.key])
    task.getppid(5)
    value = row_of(d.tick("s"), late.key)["values"]["n"]
    assert value["total"] == 5 and value["estimated"]


@pytest.mark.alone("fills other daemons' tables")
@pytest.mark.parametrize("n_ended", [0, 4200])
def test_waiting_ends_and_a_name_after_that_is_marked(daemon, workload, containers, n_ended):
    name, starter = unique_name(), workload()
    d = installed(daemon, set_of("s", f"container = {name}", "by = process", "max-rows = 10"),
                  wrapper=containers.wrapper)
    late = containers.docker(name, named=False)
    task = workload(cgroup=late.cgroup)
    task.getppid(100)
    d.tick("s")
    assert d.tick("s")["incomplete"]
    late.cgroup.add(starter.pid)
    starter.run("brief-children", n_ended, "getppid", 1)
    wait_for(lambda: not d.tick("s").get("incomplete"), "the wait to end")
    late.write()
    wait_rows(d, "s", [task.pid])
    task.getppid(5)
    value = row_of(d.tick("s"), str(task.pid))["values"]["n"]
    assert value["total"] == 5 and value["estimated"]


@engines
def test_a_rename_joins_marked_and_never_leaves(daemon, workload, containers, engine):
    name = unique_name()
    joins, stays = containers.docker("before"), containers.docker(f"{name}-1")
    tasks = [workload(cgroup=container.cgroup) for container in (joins, stays)]
    d = installed(daemon, set_of("s", f"container = {name}-*", "by = cgroup", engine=engine),
                  wrapper=containers.wrapper)
    for task in tasks:
        task.getppid(100)
    history(d, "s")
    stays.write("after")
    joins.write(f"{name}-2")
    wait_rows(d, "s", [joins.key])
    for task in tasks:
        task.getppid(5)
    rows = counted(history(d, "s"))
    assert (rows[joins.key].total, rows[joins.key].estimated) == (5, True)
    assert (rows[stays.key].total, rows[stays.key].estimated) == (105, False)


def test_a_container_in_a_container(daemon, workload, containers):
    """As kind makes them. Each task counts once in a total, and in each row that it is below."""
    p, starter = unique_name(), workload()
    sets = {"both": f"{p}-*", "inner": f"{p}-inner"}
    d = installed(daemon, *(set_of(f"{name}-{by}", f"container = {glob}", f"by = {by}")
                            for name, glob in sets.items() for by in ("total", "cgroup")),
                  wrapper=containers.wrapper)
    outer = containers.docker(f"{p}-outer", named=False)
    containers.cgroup = outer.cgroup
    inner = containers.podman(f"{p}-inner", named=False)
    run_in(starter, outer, 10)
    run_in(starter, inner, 1)
    outer.write()
    wait_value(d, "both-total", exactly(11))
    history(d, "both-cgroup")
    inner.write()
    wait_value(d, "inner-total", exactly(1))
    wait_rows(d, "both-cgroup", [inner.key])
    run_in(starter, inner, 100)
    assert exactly(111)(d.value("both-total", "n"))
    assert exactly(111)(d.value("both-cgroup", "n", outer.key))
    assert exactly(101)(d.value("inner-cgroup", "n", inner.key))
    value = d.value("both-cgroup", "n", inner.key)
    assert value["total"] == 100 and value["estimated"]


def test_a_pod_is_counted_whole(daemon, workload, containers):
    name, starter = unique_name(), workload()
    d = installed(daemon, set_of("s", f"pod = shop/{name}"),
                  wrapper=containers.wrapper)
    pod = containers.pod("shop", name, driver="cgroupfs", named=False)
    # A pod's cgroup can stand empty for minutes, while its volumes are mounted.
    assert not any(sample.get("incomplete") for sample in history(d, "s"))
    pod.write()
    wait_targets(d, "s", 1)
    for container in pod.container("POD"), pod.container("app", "logs", named=False):
        run_in(starter, container, 10)
    assert_counted(d, "s", 20)
    pod.cgroup.remove()
    wait_targets(d, "s", 0)


def test_what_was_counted_before_the_set_stays_out(daemon, workload, containers):
    name = unique_name()
    late = containers.docker(name, named=False)
    task = workload(cgroup=late.cgroup)
    events = {"n": GETPPID, "bytes": "syscalls:sys_enter_write/sum=count/ if count == 13"}
    everything = set_with("all", events, f"cgroup = {containers.cgroup}")
    d = installed(daemon, everything, wrapper=containers.wrapper)
    for count in 1000, 10:
        d.reload(everything + set_with("s", events, f"container = {name}") * (count == 10))
        task.getppid(count)
        task.writes(count, 13)
    late.write()
    wait_value(d, "s", exactly(10))
    wait_value(d, "s", exactly(130), event="bytes")


def test_the_remainder_has_the_other_containers(daemon, workload, containers):
    name, starter = unique_name(), workload()
    event = "syscalls:sys_enter_write if count == 1357"
    containers.podman(name)
    d = installed(daemon, set_of("s", f"container = {name}", "by = cgroup", "remainder = yes",
                                 event=event), wrapper=containers.wrapper)
    mine, late, other = (containers.docker(name, named=False),
                         containers.docker("late", named=False), containers.docker("other"))
    for count, container in (1, mine), (10, late), (100, other):
        workload(cgroup=container.cgroup).writes(count, 1357)
    starter.writes(1000, 1357)
    history(d, "s")
    mine.write()
    late.write()
    wait_value(d, "s", exactly(1), mine.key)
    # A move anywhere on the machine can mark it.
    wait_for(lambda: d.read("s")["remainder"]["values"]["n"]["total"] == 1110,
             lambda: d.read("s")["remainder"])


@pytest.mark.parametrize("before, after", [("no", "yes"), ("auto", "yes"), ("yes", "no")])
def test_a_remainder_comes_or_goes_while_a_container_waits(daemon, workload, containers, before,
                                                           after):
    def config(remainder):
        # Beside the other set, `auto` gives a remainder whose event is denied.
        return (set_of("s", f"container = {name}", "by = cgroup", f"remainder = {remainder}",
                       event="syscalls:sys_enter_write if count == 2468")
                + set_of("other", "cgroup = *", "by = cgroup", "remainder = yes", event="cs"))

    name = unique_name()
    d = installed(daemon, config(before), wrapper=containers.wrapper)
    mine, late = containers.docker(name, named=False), containers.docker("late", named=False)
    for count, container in (1, mine), (10, late):
        workload(cgroup=container.cgroup).writes(count, 2468)
    history(d, "s")
    d.reload(config(after))
    history(d, "s")
    mine.write()
    late.write()
    wait_value(d, "s", exactly(1), mine.key)
    wait_for(lambda: not d.tick("s").get("incomplete"), "the last name")
    if after == "yes":
        # They are from before it began, which the account cannot tell.
        value = d.read("s")["remainder"]["values"]["n"]
        assert (value["total"], value.get("estimated")) == (10, True)
    else:
        assert "remainder" not in d.read("s")


@pytest.mark.parametrize("config", ["by = process", "cgroup = **\nby = process"])
def test_a_member_sees_the_processes_of_the_sets_containers_only(daemon, workload, containers,
                                                                 config):
    name = unique_name()
    containers.podman(f"{name}-first")
    containers.podman(f"{name}_secret")
    d = installed(daemon, set_of("s", f"container = {name}-*"), wrapper=containers.wrapper)
    with Opened(d, config, uid=OTHER_MEMBER, like="s") as opened:
        mine, other = (containers.docker(called, named=False) for called in (f"{name}-1", "other"))
        tasks = [workload(cgroup=container.cgroup) for container in (mine, other)]
        for task in tasks:
            task.getppid(100)
        assert opened.totals("n") == {}
        other.write()
        mine.write()
        wait_for(lambda: opened.totals("n") == {str(tasks[0].pid): 100}, lambda: opened.sample)
    told = refusal(d, "io.counterd.NotCovered", f"container = {name}_secrat", uid=OTHER_MEMBER,
                   like="s")
    assert "secret" not in told["message"]
