"""The cgroup-* events equal what the kernel's files say, or are marked."""

import contextlib
from pathlib import Path

import pytest

from harness import NOBODY, Cgroup, in_guest, online_cpus, wait_for
from harness.cgroup import number, throttled
from harness.disk import LoopDevice
from harness.installed import set_of
from harness.machine import cgroup2_mount
from harness.truth import Counted, counted, history, values

pytestmark = pytest.mark.cgroup2

STALL = "cgroup-cpu-stall"
engines = pytest.mark.parametrize("engine", ["perf", "bpf"])


@pytest.fixture(autouse=True)
def needs_pressure():
    if not Path("/proc/pressure/cpu").exists():
        pytest.skip("the kernel keeps no pressure figures")


def stalled(cgroup):
    return number(cgroup.path / "cpu.pressure", "total") * 1000


def controllers():
    return (Path(cgroup2_mount()) / "cgroup.controllers").read_text().split()


def control(cgroup, change):
    (cgroup.path / "cgroup.subtree_control").write_text(change)


def enable(cgroup, name):
    """For the children of the test's cgroup."""
    if name not in (Path(cgroup2_mount()) / "cgroup.subtree_control").read_text().split():
        if not in_guest():
            pytest.skip(f"the {name} controller is not enabled at the top of cgroup2")
        control(Cgroup(cgroup2_mount()), f"+{name}")
    control(cgroup, f"+{name}")


@pytest.fixture
def stall(workload):
    """stall(cgroup) has two tasks contend for a CPU there, and returns what its file gained."""
    def run(cgroup):
        before = stalled(cgroup)
        tasks = [workload(cgroup=cgroup, cpu=online_cpus()[0]) for _ in range(2)]
        with tasks[0].spinning(), tasks[1].spinning():
            wait_for(lambda: stalled(cgroup) > before + 5e6, "the tasks to wait for each other")
        for task in tasks:
            task.exit()
        wait_for(lambda: "populated 0" in (cgroup.path / "cgroup.events").read_text(),
                 "the cgroup to empty")
        return stalled(cgroup) - before

    return run


def sets(cgroup, engine, event=STALL, **options):
    target = f"cgroup = {cgroup}/*"
    return (set_of("each", target, "by = cgroup", engine=engine, event=event, **options) +
            set_of("sum", target, engine=engine, event=event, **options))


def results(d, name):
    return counted(history(d, name))


def exact(amount):
    return Counted(amount, amount)


def marked(amount, reason=None):
    return Counted(amount, amount, True, True, reason)


@engines
def test_old_cgroups_count_from_the_start_and_new_ones_from_birth(daemon, cgroup, stall, engine):
    old = cgroup.child("old")
    stall(old)
    d = daemon(sets(cgroup, engine))
    assert d.wait_counting("each", "n", str(old)) == d.wait_counting("sum", "n") == 0
    with d.frozen():
        new = cgroup.child("new")
        gains = {str(new): stall(new)}
    inner = old.child("inner")
    before = stalled(old)
    stall(inner)
    gains[str(old)] = stalled(old) - before
    assert d.total("sum", "n") == sum(gains.values())
    # Its parent keeps what it had.
    inner.remove()
    assert results(d, "each") == {key: exact(gain) for key, gain in gains.items()}
    assert results(d, "sum") == {"all": exact(sum(gains.values()))}


@engines
def test_a_removed_cgroup_is_marked_and_its_path_is_then_another(daemon, cgroup, stall, engine):
    first, bystander = cgroup.child("a"), cgroup.child("b")
    d = daemon(sets(cgroup, engine))
    d.wait_counting("each", "n", str(first))
    d.wait_counting("sum", "n")
    seen = stall(first)
    history(d, "each"), history(d, "sum")
    with d.frozen():
        stall(first)
        first.remove()
        again = stall(cgroup.child("a"))
    rows = counted(history(d, "each"), lambda row: (row["key"], row["id"]))
    assert [rows[key] for key in sorted(rows)] == [marked(seen), exact(again), exact(0)]
    assert sorted(rows)[2][0] == str(bystander)
    assert results(d, "sum") == {"all": marked(seen + again)}


@engines
def test_a_cgroup_that_comes_and_goes_between_ticks_marks_the_total(daemon, cgroup, engine):
    cgroup.child("a")
    d = daemon(sets(cgroup, engine))
    d.wait_counting("sum", "n")
    with d.frozen():
        cgroup.child("brief").remove()
    assert results(d, "sum") == {"all": marked(0)}
    samples = history(d, "each")
    assert (counted(samples).get(f"{cgroup}/brief") == marked(0) or
            any(sample.get("incomplete") for sample in samples))


@engines
def test_reloads_and_restarts_lose_and_repeat_nothing(service, cgroup, stall, engine):
    a = cgroup.child("a")
    stall(a)
    d = service(sets(cgroup, engine))
    d.wait_counting("each", "n", str(a))
    gain = stall(a)
    d.reload(sets(cgroup, engine, interval="40ms"))
    gain += stall(a)
    for end in d.stop, d.kill:
        end()
        gain += stall(a)
        d.start()
    d.kill()
    born = stall(cgroup.child("b"))
    d.start()
    each, total = results(d, "each"), results(d, "sum")["all"]
    assert {key: row.total for key, row in each.items()} == {str(a): gain, f"{cgroup}/b": born}
    assert total.total == gain + born
    # Perf events cannot tell what came and went while the set was being replaced.
    if engine == "bpf":
        assert (each[str(a)], total) == (exact(gain), exact(gain + born))


@engines
def test_an_event_that_a_reload_adds_counts_from_then(daemon, cgroup, stall, engine):
    def config(events):
        return f"[set s]\ncgroup = {cgroup}\nengine = {engine}\nevents = {events}\n"

    d = daemon(config("cgroup-io-stall"))
    d.wait_counting("s", "cgroup-io-stall")
    stall(cgroup)
    d.reload(config(f"cgroup-io-stall, {STALL}"))
    assert d.wait_counting("s", STALL) == 0
    gain = stall(cgroup)
    value = d.value("s", STALL)
    assert value["total"] == gain and "estimated" not in value


@engines
def test_nothing_counts_while_the_set_is_disabled(daemon, cgroup, stall, engine):
    a = cgroup.child("a")
    d = daemon(sets(cgroup, engine))
    d.wait_counting("each", "n", str(a))
    gain = stall(a)
    d.call("Disable", set="each")
    stall(a)
    stall(cgroup.child("b"))
    assert values(history(d, "each"), a)[-1][1]["reason"] == "disabled"
    d.call("Enable", set="each")
    gain += stall(a)
    assert results(d, "each") == {str(a): exact(gain), f"{cgroup}/b": exact(0)}


def test_a_cgroup_that_waited_for_a_row_does_not_bring_its_past(daemon, cgroup, stall):
    children = [cgroup.child("a"), cgroup.child("b")]
    for child in children:
        stall(child)
    d = daemon(set_of("s", f"cgroup = {cgroup}/*", "by = cgroup", "max-rows = 1", engine="perf",
                      event=STALL))
    shown = wait_for(lambda: d.read("s")["rows"], "a row")[0]["key"]
    first, second = sorted(children, key=lambda child: str(child) != shown)
    first.remove()
    d.wait_counting("s", "n", str(second))
    assert results(d, "s")[str(second)] == marked(0)


def test_it_needs_no_privilege(daemon, cgroup, stall):
    d = daemon(set_of("s", f"cgroup = {cgroup}", event=STALL), uid=NOBODY)
    d.wait_counting("s", "n")
    gain = stall(cgroup)
    assert results(d, "s") == {"all": exact(gain)}


def test_the_whole_machine(daemon, cgroup, stall):
    def now():
        return number("/proc/pressure/cpu", "total") * 1000

    before_start = now()
    d = daemon(f"[set s]\nevents = {STALL}, cgroup-throttled\n")
    d.wait_counting("s", STALL)
    after_start = now()
    stall(cgroup)
    before_read, total, after_read = now(), d.total("s", STALL), now()
    assert 0 < before_read - after_start <= total <= after_read - before_start
    assert d.value("s", "cgroup-throttled") == {"reason": "unsupported"}
    assert "by = cgroup" in d.events("s")["cgroup-throttled"]["reason"]


@pytest.mark.parametrize("lines, way_out", [
    ("pid = {pid}", "cgroup = or unit ="),
    ("by = cpu", "by = cgroup or by = total"),
    ("cgroup = {cgroup}\nby = process", "by = cgroup or by = total"),
    ("cgroup = {cgroup}\ncpus = 0", "remove cpus"),
])
def test_other_targets_say_why_not(daemon, workload, cgroup, lines, way_out):
    task = workload(cgroup=cgroup)
    d = daemon(f"[set s]\nevents = {STALL}, page-faults\n" +
               lines.format(pid=task.pid, cgroup=cgroup))
    row = wait_for(lambda: d.tick("s")["rows"], "a row")[0]
    assert row["values"][STALL] == {"reason": "unsupported"}
    assert "delta" in row["values"]["page-faults"]
    assert way_out in d.events("s")[STALL]["reason"]


@pytest.mark.parametrize("event, controller", [("cgroup-throttled", "cpu"),
                                               ("cgroup-write-bytes", "io")])
def test_a_controller_on_cgroup_v1_is_a_reason(daemon, cgroup, event, controller):
    if controller in controllers():
        pytest.skip(f"the {controller} controller is on cgroup2")
    d = daemon(set_of("s", f"cgroup = {cgroup}", event=event))
    assert d.value("s", "n") == {"reason": "unsupported"}
    assert f"the {controller} controller is not on cgroup2" in d.events("s")["n"]["reason"]


@engines
def test_a_missing_file_is_a_reason_for_its_row_alone(daemon, cgroup, stall, engine):
    on, off = cgroup.child("on"), cgroup.child("off")
    if not (off.path / "cgroup.pressure").exists():
        pytest.skip("needs cgroup.pressure, of Linux 6.1")
    stall(off)
    (off.path / "cgroup.pressure").write_text("0")
    d = daemon(sets(cgroup, engine))
    d.wait_counting("each", "n", str(on))
    d.wait_counting("sum", "n")
    gain = stall(on)
    assert results(d, "each") == {str(on): exact(gain), str(off): Counted(reason="unsupported")}
    assert results(d, "sum") == {"all": marked(gain)}
    assert "cgroup.pressure" in d.events("each")["n"]["reason"]

    (off.path / "cgroup.pressure").write_text("1")
    assert results(d, "each")[str(off)] == marked(0)
    assert "reason" not in d.events("each")["n"]


@contextlib.contextmanager
def limited(cgroup):
    (cgroup.path / "cpu.max").write_text("2000 10000")
    yield
    # This also books the time of a throttling that is under way.
    (cgroup.path / "cpu.max").write_text("max")


@pytest.mark.guest
def test_guest_throttling(daemon, workload, cgroup):
    def throttle():
        before = throttled(a)
        with limited(a), task.spinning():
            wait_for(lambda: throttled(a) > before + 5e7, "the task to be throttled")
        return throttled(a) - before

    enable(cgroup, "cpu")
    a = cgroup.child("a")
    no_controller = cgroup.child("b/inner")
    task = workload(cgroup=a)
    throttle()
    d = daemon(set_of("s", f"cgroup = {a}, {no_controller}", "by = cgroup",
                      event="cgroup-throttled"))
    d.wait_counting("s", "n", str(a))
    gain = throttle()
    assert results(d, "s") == {str(a): exact(gain), str(no_controller): exact(0)}

    with d.frozen():
        control(cgroup, "-cpu")
        control(cgroup, "+cpu")
        gain += throttle() + throttle() + throttle()
    assert results(d, "s")[str(a)] == marked(gain)


@pytest.mark.guest
def test_guest_bytes(daemon, workload, cgroup):
    enable(cgroup, "io")
    a, no_controller = cgroup.child("a"), cgroup.child("b/inner")
    task, target = workload(cgroup=a), f"cgroup = {a}, {no_controller}"
    with LoopDevice() as one, LoopDevice() as two:
        task.run("disk-writes", 5, 4096, 1, one.path, 0)
        d = daemon(set_of("w", target, "by = cgroup", event="cgroup-write-bytes") +
                   set_of("r", target, "by = cgroup", event="cgroup-read-bytes") +
                   set_of("machine", event="cgroup-write-bytes"))
        for name, key in ("w", a), ("r", a), ("machine", "all"):
            d.wait_counting(name, "n", str(key))
        task.run("disk-writes", 10, 4096, 1, one.path, 0)
        task.run("disk-writes", 3, 8192, 1, two.path, 0)
        task.run("disk-reads", 7, 4096, 1, two.path, 0)
        assert results(d, "w") == {str(a): exact(16 * 4096),
                                   str(no_controller): Counted(reason="unsupported")}
        assert results(d, "r")[str(a)] == exact(7 * 4096)
        assert d.total("machine", "n") >= 16 * 4096
        assert "IOAccounting=yes" in d.events("w")["n"]["reason"]

        # The new counter passes the old one, so only its inode shows that it began again.
        with d.frozen():
            control(cgroup, "-io")
            control(cgroup, "+io")
            task.run("disk-writes", 20, 4096, 1, one.path, 0)
            task.run("disk-writes", 20, 4096, 1, two.path, 0)
        assert results(d, "w")[str(a)] == marked(56 * 4096)
