"""watch and top with -e, --unit and the like in place of a set."""

import json

import pytest

from harness import GETPPID, counterctl, row_of
from harness.installed import unique_name
from harness.output import running
from harness.scripted import describe, scripted

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

SYSCALLS = "raw_syscalls:sys_enter/key=id/"
NO_SETS = "[daemon]\nkeep-capabilities = yes\n"


def first_sample(d, *arguments, **options):
    return json.loads(d.ctl("watch", "--json", "-n", "1", *arguments, **options).stdout)


def wait_total(out, key, event, expected):
    """The total must come to just that."""
    while (total := row_of(json.loads(out.next()), key)["values"][event]["total"]) < expected:
        pass
    assert total == expected


def test_each_target_counts_exactly(daemon, workload, containers):
    box = containers.pod("shop", "cart").container("app")
    odd = containers.cgroup.child("a b#c ;'d\\")
    in_box, named, in_odd = (workload(cgroup=c, name=name) for c, name in [
        (box.cgroup, "ant"), (containers.cgroup.child("bee"), 'b"e #e\\'), (odd, "cat")])
    d = daemon(NO_SETS, wrapper=containers.wrapper)
    for flags, task, key in [
            (["--container", "app"], in_box, box.key),
            (["--pod", "shop/cart", "--by", "total"], in_box, "all"),
            (["--cgroup", odd], in_odd, odd.name),
            (["--process", 'b"e #e\\'], named, named.pid),
            (["-p", f"{in_box.pid} {in_odd.pid}"], in_odd, in_odd.pid),
            (["-t", in_odd.tid], in_odd, in_odd.tid)]:
        with running(d.ctl_start("watch", "--json", "-i", "50ms", "-e", GETPPID,
                                 *flags)) as (out, _):
            while "delta" not in (row_of(json.loads(out.next()), str(key))
                                  or {"values": {GETPPID: {}}})["values"][GETPPID]:
                pass
            task.getppid(321)
            wait_total(out, str(key), GETPPID, 321)


def test_filters_and_presets(daemon, workload):
    task = workload()
    write = "syscalls:sys_enter_write"
    with running(daemon(NO_SETS).ctl_start(
            "watch", "--json", "-i", "50ms", "-p", task.pid, "--use", "system", "-e", write,
            "--filter", "count == 77", "-e", write, "--filter", " count == 88 ")) as (out, _):
        assert "major-faults" in row_of(json.loads(out.next()), str(task.pid))["values"]
        task.writes(5, 77)
        task.writes(9, 88)
        wait_total(out, str(task.pid), "sys_enter_write", 5)
        wait_total(out, str(task.pid), "sys_enter_write-2", 9)


@pytest.fixture
def unit(cgroup):
    """A unit's cgroup is found only within slices."""
    with type(cgroup)(cgroup.path.with_suffix(".slice")) as slice:
        yield slice.child(f"{cgroup}.service")


@pytest.mark.parametrize("user", ["root", "member"])
def test_the_events_are_those_of_the_set_that_covers_the_target(daemon, workload, cgroup, unit,
                                                                user):
    task = workload(cgroup=unit)
    d = daemon(f"""
        [set elsewhere]
        cgroup = {cgroup}
        by = cgroup
        events = major-faults
        interval = 50ms
        [set services]
        unit = {cgroup}*.service
        by = cgroup
        events = page-faults
        metric.twice = 2 * page-faults
        interval = 50ms
    """)
    options = {"wrapper": d.member()} if user == "member" else {}
    for flags, key in [(["--unit", cgroup], unit.name), (["--cgroup", unit], unit.name),
                       (["--unit", cgroup, "--by", "thread"], str(task.tid)),
                       (["services", "--by", "process"], str(task.pid))]:
        [row] = first_sample(d, *flags, **options)["rows"]
        assert (row["key"], list(row["values"]), list(row["metrics"])) == (
            key, ["page-faults"], ["twice"]), flags


def test_a_member_is_told_what_it_may_not_have(daemon, cgroup, top):
    d = daemon(f"[set s]\ncgroup = {cgroup}\nevents = page-faults\ninterval = 50ms\n")
    for flags, cause in [(["--cgroup", cgroup, "-e", GETPPID], GETPPID),
                         (["--cgroup", "/"], "root"), (["s", "-i", "1ms", "--by", "cpu"], "50ms")]:
        assert cause in d.ctl("watch", *flags, wrapper=d.member(), status=1).stderr
    terminal = top(d, "-e", GETPPID, wrapper=d.member())
    assert terminal.status() == 1
    assert GETPPID in terminal.stderr()


def test_top_shows_the_parts_at_once(daemon, workload, cgroup, unit, top):
    workload(cgroup=unit, name="ant").send("bursts", 100_000, 10_000, "getppid", 10)
    d = daemon(NO_SETS + "[set machine]\nevents = page-faults\n")
    terminal = top(d, "-e", SYSCALLS, "--unit", cgroup)
    terminal.wait_for_all(rf"\[{cgroup}\] machine", "1 row", r"^ getppid +[\d.]+k?/s")
    terminal.press("Enter")
    terminal.wait_for_all("1 process", "in ant", "^ getppid ")
    terminal.press("Tab")
    terminal.wait("[machine]")
    terminal.press("Tab")
    terminal.wait_for_all(rf"\[{cgroup}\]", "^ getppid ")
    terminal.quit()


def test_no_level_of_top_waits_for_its_interval(daemon, workload, cgroup, unit, top):
    workload(cgroup=unit, name="ant")
    terminal = top(daemon(NO_SETS), "-e", "page-faults", "--unit", cgroup, "-i", "1h")
    for shown in "1 row", "1 process", "1 thread":
        terminal.wait(f"{shown}, every 1h")
        terminal.press("Enter")


def test_top_of_the_machine_is_by_process(daemon, workload, top):
    name = unique_name()
    workload(name=name).send("bursts", 100_000, 10_000, "getppid", 10)
    terminal = top(daemon(NO_SETS), "-e", GETPPID)
    terminal.wait("Enter threads")
    terminal.press("/", f"{name} (", "Enter")
    terminal.wait("1 of")
    terminal.press("Enter")
    terminal.wait("1 thread")
    terminal.quit()


def test_watch_asks_again_after_a_restart(daemon, workload):
    task, d = workload(), daemon(NO_SETS)
    with running(d.ctl_start("watch", "--json", "-i", "50ms", "-p", task.pid)) as (out, err):
        before = json.loads(out.next())
        assert "task-clock" in before["rows"][0]["values"]
        d.kill()
        d.start()
        err.until("totals start again")
        while json.loads(out.next())["epoch"] == before["epoch"]:
            pass


def test_a_mistake_names_its_flag(daemon, top):
    d = daemon(NO_SETS + "[set s]\nevents = page-faults\n")
    for flags, message in [
            (["-e", "page-faults", "-e", "page-fautls"], '-e: unknown event "page-fautls"'),
            (["-e", "cs,cs"], '-e: the event "cs" is repeated\n'),
            (["-e", GETPPID, "--filter", "zz == 1"], "-e with --filter: "),
            (["-e", f"{GETPPID} if zz"], "--filter"),
            (["--use", "nonesuch"], '--use: unknown preset "nonesuch"'),
            (["--unit", "a/b"], "--unit: the unit name"),
            (["-p", "x"], '--pid: "x" is not a pid'),
            (["-p", "1", "--by", "cpu"], "--by cpu does not go with a pid target; use --by total"),
            (["-C", "x"], "--cpu: "),
            (["-e", "cs", "-i", "2h"], "--interval: "),
            (["--by", "porcess"], 'did you mean "process"'),
            (["--unit", "a", "-p", "1"], "choose one of"),
            (["--filter", "a"], "must follow the -e"),
            (["-e", " "], "-e has no events")]:
        stderr = d.ctl("watch", *flags, status=2).stderr
        assert message in stderr and "line" not in stderr and " = " not in stderr, stderr
    assert 'no set "t"' in d.ctl("watch", "t", "--by", "cpu", status=1).stderr
    terminal = top(d, "-e", "page-fautls")
    assert terminal.status() == 2
    assert 'did you mean "page-faults"' in terminal.stderr()


@pytest.mark.parametrize("flag", ["-e", "--use", "--unit", "--container", "--pod", "--cgroup",
                                  "--process", "-p", "-t", "-C", "--filter"])
def test_no_value_adds_a_line(flag):
    """A value is refused, or each line that the daemon gets has the flag's own key."""
    asked = []

    def opening(parameters):
        asked.append(parameters["config"])
        return [{"error": "io.counterd.Failed", "parameters": {"message": "seen"}}]

    with scripted(describe(["e"]), Open=opening) as path:
        for value in "x\nengine=perf", "x\rengine=perf", "x\"\nengine='perf", "x\n[set]", "x\udcff":
            result = counterctl("--socket", path, "watch", "-e", "cs", flag, value, status=None)
            assert result.returncode == 2 or "seen" in result.stderr
        assert "seen" in counterctl("--socket", path, "watch", "-e", "cs", flag, "x",
                                    status=1).stderr
    lines = [line for config in asked for line in config.splitlines()]
    assert not [line for line in lines if line.startswith(("engine", "["))]
