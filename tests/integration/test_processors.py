"""What real PMUs ask of their users, on made-up processors."""

import pytest

from harness import row_of, wait_for
from harness.processors import PROCESSORS, SLOTS, TOPDOWN

RETIRING, FRONTEND = TOPDOWN["topdown-retiring"], TOPDOWN["topdown-fe-bound"]
TARGETS = ["", "cgroup = {cgroup}\nengine = perf", "cgroup = {cgroup}\nengine = bpf",
           "pid = {pid}\nengine = perf", "pid = {pid}\nengine = bpf"]
targets = pytest.mark.parametrize("target", TARGETS, ids=[
    "machine", "cgroup-perf", "cgroup-bpf", "pid-perf", "pid-bpf"])


@pytest.fixture
def task(workload, cgroup):
    return workload(cgroup=cgroup)


@pytest.fixture
def config(task, cgroup):
    def make(target, *lines):
        target = target.format(cgroup=cgroup, pid=task.pid)
        return "\n".join(["[set s]", "interval = 1h", target, *lines, ""])
    return make


def play(pc, task, counts):
    pc.occur(task, counts)
    task.wait_asleep()


def totals(d, key="all"):
    """In the order of the events: an exact total, a marked one as (total, mark), or a reason."""
    def shown(value):
        marks = [mark for mark in ("incomplete", "estimated") if value.get(mark)]
        return value.get("reason") or ((value["total"], marks[0]) if marks else value["total"])

    sample = d.read("s")
    return [shown(value) for value in (row_of(sample, key) or sample["rows"][0])["values"].values()]


def stat(pc, events, counts, *flags):
    """The count column of each line."""
    result = pc.ctl("stat", "-x;", *flags, "-e", events, *pc.argv(counts))
    return [line.split(";")[0] for line in result.stderr.splitlines() if line[0] != "#"]


@pytest.mark.parametrize("name, events, admitted", [
    ("sapphire-rapids", "{r1c2,r2c2,r3c2,r4c2,r5c2,r6c2,r7c2,r8c2,cycles,instructions}", True),
    ("sapphire-rapids", "{r1c2,r2c2,r3c2,r4c2,r5c2,r6c2,r7c2,r8c2,r9c2}", False),
    ("sapphire-rapids", "{r1d1,r2d1,r3d1,r4d1,r5d1}", False),
    ("sapphire-rapids", "{ref-cycles,ref-cycles}", False),
    ("sapphire-rapids", "iTLB-loads", False),
    ("sapphire-rapids", "stalled-cycles-backend", False),
    ("sapphire-rapids", "cpu/topdown-retiring,cmask=1/", False),
    ("sapphire-rapids", "{uncore_imc_0/event=1/,uncore_imc_0/event=2/}", True),
    ("sapphire-rapids", "uncore_imc_0/event=1/u", False),
    ("sapphire-rapids-guest", "r400", False),
    ("sapphire-rapids-guest", "r8000", False),
    ("zen-4", "{r1,r2,r3,r4,r5,cycles}", True),
    ("zen-4", "{r1,r2,r3,r4,r5,r6,cycles}", False),
    ("neoverse-v2", "{r1,r2,r3,r4,r5,r6,cycles}", True),
    ("neoverse-v2", "{r1,r2,r3,r4,r5,r6,r7}", False),
])
def test_what_the_drivers_refuse_is_not_counted(name, events, admitted, double):
    pc = double(name)
    result = pc.ctl("stat", "-x;", "-a", "-e", events, "true", status=None)
    counts = {line.split(";")[0] for line in result.stderr.splitlines() if line[0] != "#"}
    assert counts == {"0"} if admitted else counts <= {"<not supported>", "<not counted>"}, result


@pytest.mark.parametrize("events, expected", [
    ("{slots,topdown-retiring}", [100, 40]),
    ("{topdown-retiring,slots}", [40, 100]),
    ("{topdown-retiring,topdown-fe-bound}", [40, 20]),
    ("{cycles,topdown-retiring}", [7, 40]),
    ("{topdown-retiring,cs}:W,topdown-fe-bound", [40, None, 20]),
    ("topdown-retiring", [40]),
    ("topdown-fe-bound,cycles,topdown-retiring,slots", [20, 7, 40, 100]),
    ("cpu/topdown-retiring/,cpu/event=0,umask=0x82/", [40, 20]),
    ("r8000,r400", [40, 100]),
    ("topdown-retiring:u,topdown-retiring:k,slots:u", [40, 40, 100]),
    ("{slots,topdown-retiring},{slots,topdown-retiring}", [100, 40, 100, 40]),
    ("topdown-retiring:D", [40]),
])
def test_top_down_events_count_however_they_are_written(events, expected, double):
    pc = double("sapphire-rapids")
    for flags in [], ["-a"]:
        counts = stat(pc, events, {SLOTS: 100, RETIRING: 40, FRONTEND: 20, 0x3c: 7}, *flags)
        pairs = zip(expected, counts, strict=True)
        assert [want and int(count) for want, count in pairs] == expected


@targets
def test_top_down_events_last_through_reloads_and_a_restart(target, double, service, task, config):
    pc, counts = double("sapphire-rapids"), {SLOTS: 100, RETIRING: 40, FRONTEND: 20}
    d = service(config(target, "events = topdown-retiring, topdown-fe-bound"), **pc.options)
    play(pc, task, counts)
    d.reload(config(target, "events = topdown-retiring, topdown-fe-bound, r1"))
    play(pc, task, counts)
    assert totals(d) == [80, 40, 0]
    d.stop()
    play(pc, task, counts)
    d.start()
    # Another member takes another group, since there is one counter for slots.
    d.reload(config(target, "events = topdown-fe-bound, slots"))
    play(pc, task, counts)
    assert [d.total("s", name) for name in ("topdown-fe-bound", "slots")] == [80, 100]


def test_top_down_events_take_their_turn_with_slots(double, daemon, task, config):
    pc = double("sapphire-rapids")
    d = daemon(config("", "slots = 2", "events = topdown-retiring, topdown-fe-bound, r1, r2")
               .replace("1h", "200ms"), **pc.options)
    for name in "topdown-retiring", "topdown-fe-bound", "r2":
        assert d.wait_counting("s", name) == 0


def test_a_guest_without_slots_says_what_to_use(double):
    for name in "slots", "topdown-retiring":
        result = double("sapphire-rapids-guest").ctl("stat", "-e", name, "true", status=1)
        assert "use = topdown" in result.stderr


@targets
def test_a_group_leaves_room_for_the_nmi_watchdog(target, double, daemon, task, config):
    pc = double(PROCESSORS["zen-4"].changed("cpu", watchdog=0x76))
    d = daemon(config(target, "events = {r1,r2,r3,r4,r5,r6}:W", "use = topdown-level1"),
               **pc.options)
    play(pc, task, {code: code for code in range(1, 7)})
    assert totals(d)[:6] == [1, 2, 3, 4, 5, 6]
    assert [name for name, event in d.events("s").items() if "was split" in event.get("reason", "")
            ] == [f"r{code}" for code in range(1, 7)]


@pytest.mark.parametrize("before", ["r1,r2,r3,r4,r5", "r1,r2,r3,r4,r5,r7"], ids=["fit", "split"])
def test_a_weak_group_that_a_reload_changes_counts_on_later_targets(before, double, daemon,
                                                                    workload, cgroup):
    pc = double(PROCESSORS["zen-4"].changed("cpu", watchdog=0x76))
    text = f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\nengine = perf\ninterval = 1h\nevents = "
    cgroup.child("early")
    d = daemon(f"{text}{{{before}}}:W", **pc.options)
    d.reload(text + "{r1,r2,r3,r4,r5,r6}:W")
    late = cgroup.child("late")
    task = workload(cgroup=late)
    wait_for(lambda: d.total("s", "r6", late) is not None)
    play(pc, task, {code: code for code in range(1, 7)})
    assert [d.total("s", f"r{code}", late) for code in range(1, 7)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("name, expected", [
    ("UNC_M_CAS_COUNT.RD", 21), ("unc_m_cas_count:rd", 21), ("uncore_imc/cas_count_read/", 21),
    ("uncore_imc/UNC_M_CAS_COUNT.RD/", 21), ("skx_unc_imc0::UNC_M_CAS_COUNT:RD", 1),
    ("uncore_imc_5/UNC_M_CAS_COUNT.RD/", 6)])
def test_an_uncore_name_covers_all_boxes_unless_it_names_one(name, expected, double, daemon, task):
    pc = double("skylake-x")
    pc.env["LIBPFM_FORCE_PMU"] = "skx_unc_imc0"
    d = daemon(f"[set s]\nevent.reads = {name}", **pc.options)
    play(pc, task, {f"uncore_imc_{box}": {0x304: box + 1} for box in range(6)})
    assert totals(d) == [expected]


@pytest.mark.parametrize("events", ["mem-loads", "cpu/mem-loads,ldlat=30/P", "r1cd"])
def test_mem_loads_is_no_false_zero(events, double):
    result = double("sapphire-rapids").ctl("stat", "-e", f"{events},mem-stores", "true")
    assert result.stderr.count("<not supported>") == 1
    assert "only while loads are sampled" in result.stderr


# Hybrid processors

ON_BOTH = {"cpu_core": {0x3c: 100, 0xc0: 200, 0xe124: 9, 0x1a4: 5, RETIRING: 30},
           "cpu_atom": {0x3c: 10, 0xc0: 20, 0xc2: 3}}


@targets
def test_groups_on_both_kinds_of_core_are_exact(target, double, service, task, config):
    pc = double("alder-lake")
    d = service(config(target, "events = {cycles,instructions}, cpu_atom/cycles/, cpu_core/r1a4/",
                       "events = topdown-retiring"), **pc.options)
    play(pc, task, ON_BOTH)
    # On the perf engine, any restart marks a process's counts.
    if target != "pid = {pid}\nengine = perf":
        d.stop()
        d.start()
    for _ in range(20):
        play(pc, task, ON_BOTH)
        d.read("s")
    assert totals(d) == [21 * count for count in (110, 220, 10, 5, 33)]
    assert [event.get("reason") for event in d.events("s").values()] == [None] * 5


@pytest.mark.parametrize("pmu", ["cpu_core", "cpu_atom"])
def test_a_group_fits_whichever_core_the_daemon_is_on(pmu, double):
    pc = double("alder-lake")
    pc.wrapper += ["taskset", "-c", str(pc.cpu_of(pmu))]
    result = pc.ctl("stat", "-x;", "-e", "{cycles,instructions},{cpu_atom/r1/,cpu_atom/r2/}",
                    *pc.argv(ON_BOTH))
    assert [(line.split(";")[0], line.split(";")[4]) for line in result.stderr.splitlines()] == [
        (count, "100.00") for count in ("110", "220", "0", "0")]


@targets
def test_an_event_of_the_p_cores_counts_there_and_is_marked(target, double, daemon, task, config):
    pc = double("alder-lake")
    d = daemon(config(target, "events = L1-dcache-load-misses, cycles"), **pc.options)
    play(pc, task, ON_BOTH)
    assert totals(d) == [(9, "incomplete"), 110]
    assert "cpu_atom lack" in d.events("s")["L1-dcache-load-misses"]["reason"]


def test_it_is_exact_in_rows_of_p_cores(double, daemon, task, config):
    pc = double("alder-lake")
    d = daemon(config("by = cpu", "events = L1-dcache-load-misses"), **pc.options)
    play(pc, task, ON_BOTH)
    assert [totals(d, pc.cpu_of(pmu)) for pmu in ("cpu_core", "cpu_atom")] == [[9], ["unsupported"]]


@targets
def test_a_hybrid_without_its_e_cores_is_a_plain_processor(target, double, daemon, task, config):
    processor = PROCESSORS["alder-lake"].changed("cpu_atom", vacant=True)
    pc = double(processor.changed("cpu_core", cpu=None))
    d = daemon(config(target, "events = cycles, L1-dcache-load-misses, cpu_atom/cycles/",
                      "use = topdown-level1"), **pc.options)
    play(pc, task, {**ON_BOTH["cpu_core"], SLOTS: 60, FRONTEND: 30})
    assert totals(d)[:3] == [100, 9, "unsupported"]
    assert d.read("s")["rows"][0]["metrics"]["retiring"] == .5


# Energy

def test_energy_is_counted_through_the_kernels_wrap(double, daemon, task, config):
    """An occurrence is 2^29 J, or twelve days at 500 W. The kernel's count wraps at the eighth."""
    pc = double(PROCESSORS["zen-4"].changed("power", shift=61))
    d = daemon(config("", "events = power/energy-pkg/").replace("1h", "20ms"), **pc.options)
    scale = d.events("s")["power/energy-pkg/"]["scale"]
    for n in range(1, 20):
        play(pc, task, {"power": {2: 1}})
        d.tick("s")
        assert [total * scale for total in totals(d)] == [n * 2**29]


def test_a_total_that_wraps_is_marked(double, daemon, task, config):
    pc = double(PROCESSORS["zen-4"].changed("cpu", shift=61))
    d = daemon(config("", "events = cycles").replace("1h", "20ms"), **pc.options)
    for _ in range(5):
        play(pc, task, {0x76: 1})
        d.tick("s")
    assert totals(d) == [(2**61, "estimated")]
