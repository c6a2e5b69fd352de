"""The shipped presets on made-up processors.

One program is played on each, in that processor's own event codes, so every metric has one right
value. Events that look alike and mean something else get other counts.
"""

from dataclasses import replace

import pytest

from harness import SOURCE, row_of
from harness.output import csv_records
from harness.processors import DATA_FABRIC, GRACEMONT, PROCESSORS, SLOTS, TOPDOWN

PRESETS = sorted(path.stem for path in (SOURCE / "conf/presets").glob("*.conf"))

LEVEL_1 = {"retiring": .4, "bad-speculation": .1, "frontend-bound": .2, "backend-bound": .3}
LEVEL_2 = {"fetch-latency": .15, "fetch-bandwidth": .05, "branch-mispredicts": .08,
           "machine-clears": .02, "memory-bound": .18, "core-bound": .12, "heavy-operations": .1,
           "light-operations": .3}
# Those that are by the second are given as amounts.
AMOUNTS = {"miss-bandwidth": 64 * 25, "memory-read-bandwidth": 64 * 30,
           "memory-write-bandwidth": 64 * 12, "memory-bandwidth": 64 * 42,
           "package-watts": 3, "core-watts": 2, "ram-watts": 1}
TRUTH = {"ipc": 2, "cpi": .5, "branch-miss-ratio": .05, "branch-mpki": 10, "cache-miss-ratio": .25,
         "cache-mpki": 12.5, "l1d-miss-ratio": .1, "dtlb-miss-ratio": .01, "dtlb-mpki": 4,
         "itlb-mpki": 2, "clock-ratio": 1.5, **LEVEL_1, **LEVEL_2, **AMOUNTS}
DRAM = ["memory-read-bandwidth", "memory-write-bandwidth", "memory-bandwidth"]
WATTS = ["package-watts", "core-watts", "ram-watts"]
NOT_ON_E_CORES = ["memory-bound", "heavy-operations", "light-operations"]


def code(event, umask=0, cmask=0, edge=0, any_thread=0):
    return (event >> 8 << 32 | cmask << 24 | any_thread << 21 | edge << 18 | umask << 8 |
            event & 0xff)


INTEL = {0x3c: 1000, 0xc0: 2000, 0xc4: 400, 0xc5: 20, 0x4f2e: 100, 0x412e: 25, 0x81d0: 800}
BY_RATIOS = {code(0xc3, 1, cmask=1, edge=1): 5, code(0xa3, 0x14, cmask=20): 250,
             code(0xa3, 4, cmask=4): 310, code(0xa6, 2): 100, code(0xa6, 4): 100}
SKYLAKE = {**INTEL, **BY_RATIOS, 0x151: 80, 0xe08: 8, 0xe85: 4, code(0x3c, any_thread=1): 2000,
           code(0x0d, 1): 25, code(0x0d, 1, any_thread=1): 50, code(0x9c, 1): 800,
           code(0x0e, 1): 1900, code(0xc2, 2): 1600, code(0x9c, 1, cmask=4): 150,
           code(0xc2, 4): 800, code(0xa6, 0x40): 50}
GOLDEN_COVE = {**INTEL, 0xe124: 80, 0xe12: 8, 0xe11: 4, code(0xad, 0x10): 60}
FIXED = {SLOTS: 6000, **dict(zip(TOPDOWN.values(), [2400, 540, 1260, 1800, 600, 480, 960, 1080]))}
GENERAL = {code(0xa4, 1): 6000, code(0x9c, 1): 1260, code(0xa4, 2): 1800, code(0xc2, 2): 2400,
           code(0x9c, 1, cmask=6): 160, code(0xa4, 8): 480, code(0xa4, 0x10): 1080,
           code(0xc2, 1): 600}
ICE_LAKE = {**BY_RATIOS, 0xc5: 20, code(0x0d, 0x10): 50, code(0x0d, 1, cmask=1, edge=1): 10,
            code(0x9c, 1, cmask=5): 160, code(0xa6, 0x40, cmask=2): 50}


def e_core(width, retired):
    shares = {retired: .4, 0x71: .2, 0x74: .3, 0x7271: .15, 0x473: .08, 0x174: .12}
    return {**INTEL, 0xe08: 8, 0xe85: 4, 0x481: 40,
            **{event: round(1000 * width * share) for event, share in shares.items()}}


def zen(width, resyncs):
    shares = {0xc1: .4, code(0xaa, 7): .5, code(0x1a0, 1): .2, code(0x1a0, 0x1e): .3,
              code(0x1c2): .1}
    return {0x76: 1000, 0xc0: 2000, 0xc2: 400, 0xc3: 20, 0xde44: 100, 0xdc44: 25, 0x4844: 25,
            0xff60: 300, 0x964: 120, 0x40: 800, 0xc860: 80, 0x729: 800, 0xf045: 8, 0xff45: 64,
            0xff85: 4, code(0x1a0, 1, cmask=width): 150, resyncs: 5, 0xa2d6: 60, 0x2d6: 100,
            **{event: round(1000 * width * share) for event, share in shares.items()}}


def neoverse(width, frontend, backend, too_many=0):
    """Mispredicts take 8% of the slots, which the stall events have in those shares."""
    return {0x11: 1000, 0x08: 2000, 0x21: 400, 0x10: 20, 0x36: 100, 0x37: 25, 0x04: 800, 0x03: 80,
            0x25: 800, 0x34: 8, 0x35: 4, 0x05: 64, 0x02: 40, 0x3a: 2000, 0x3b: 2100, 0x8162: 80,
            0x3f: 580 * width + too_many, 0x3e: (200 + frontend) * width + too_many,
            0x3d: (300 + backend) * width}


def memory(name, n_boxes, read, write):
    """The first box and the last have it all."""
    return {f"{name}_0": {read: 10, write: 5}, f"{name}_{n_boxes - 1}": {read: 20, write: 7}}


# With RAPL's shift of 32, an occurrence is a joule.
POWER = {"power": {1: 2, 2: 3, 3: 1}, "msr": {1: 30, 2: 20}}
# What is played, the metrics that the processor lacks, and those that it has only for the machine.
CASES = {
    "skylake-x": ({"cpu": SKYLAKE, **memory("uncore_imc", 6, 0x304, 0xc04), **POWER},
                  ["core-watts"], []),
    "skylake-x-smt": ({"cpu": SKYLAKE, **memory("uncore_imc", 6, 0x304, 0xc04), **POWER},
                      ["core-watts"], [*LEVEL_1, *LEVEL_2]),
    "sapphire-rapids": ({"cpu": GOLDEN_COVE | FIXED, **memory("uncore_imc", 8, 0xcf05, 0xf005),
                         "uncore_imc_free_running_0": {0xcf05: 99}, **POWER}, ["core-watts"], []),
    "sapphire-rapids-guest": ({"cpu": GOLDEN_COVE | GENERAL}, [*DRAM, *WATTS, "clock-ratio"], []),
    "alder-lake": ({"cpu_core": GOLDEN_COVE | FIXED | {0x412e: 15, 0x4f2e: 60},
                    "cpu_atom": e_core(5, 0xc2) | {0x412e: 35, 0x4f2e: 140}, **POWER},
                   [*DRAM, "ram-watts", *NOT_ON_E_CORES], []),
    "zen-4": ({"cpu": zen(6, 0x96), **memory("amd_umc", 12, 0x10a, 0x20a), **POWER},
              ["core-watts", "ram-watts"], []),
    "neoverse-v2": ({"armv8_pmuv3_0": neoverse(8, 20, 60)},
                    [*DRAM, *WATTS, "clock-ratio", *LEVEL_2], []),
}


def known_metrics(sample):
    seconds = sample["durationUsec"] / 1e6
    metrics = sample["rows"][0].get("metrics", {})
    return {name: value * (seconds if name in AMOUNTS else 1)
            for name, value in metrics.items() if name in TRUTH and value is not None}


def assert_exact_or_explained(sample, events):
    for name, value in sample["rows"][0]["values"].items():
        assert "coverage" not in value, name
        if "reason" in value or "incomplete" in value:
            assert events[name]["reason"], name
        assert events[name]["state"] in ("counting", "unsupported"), events[name]


@pytest.mark.cgroup2
@pytest.mark.parametrize("name", PROCESSORS)
def test_every_preset_for_every_target(name, double, daemon, workload, cgroup):
    counts, lacking, machine_only = CASES[name]
    processor = PROCESSORS[name]
    pc = double(processor.changed("power", shift=32) if "power" in counts else processor)
    w = workload(cgroup=cgroup)
    targets = {"machine": "", "cgroup": f"cgroup = {cgroup}", "process": f"pid = {w.pid}",
               "perf-cgroup": f"cgroup = {cgroup}\nengine = perf",
               "perf-process": f"pid = {w.pid}\nengine = perf"}
    truth = {**TRUTH, "miss-bandwidth": 64 * 50} if name == "alder-lake" else TRUTH
    # With no such set at its start, the daemon would drop CAP_BPF.
    d = daemon(f"[set s]\nuse = waiting\ncgroup = {cgroup}", **pc.options)
    seen = {target: {} for target in targets}
    for preset in PRESETS:
        d.reload("".join(f"[set {preset}-{target}]\nuse = {preset}\ninterval = 1h\n{lines}\n"
                         for target, lines in targets.items()))
        pc.occur(w, counts)
        w.wait_asleep()
        for target in targets:
            sample = d.read(f"{preset}-{target}")
            assert_exact_or_explained(sample, d.events(f"{preset}-{target}"))
            metrics = known_metrics(sample)
            assert metrics == pytest.approx({key: truth[key] for key in metrics}, rel=1e-4), target
            seen[target] |= metrics
    for target, metrics in seen.items():
        absent = {*lacking, *([] if target == "machine" else DRAM + WATTS + machine_only)}
        assert set(TRUTH) - set(metrics) == absent, target


def like(name, cpuid, **pmus):
    return replace(PROCESSORS[name], cpuid=cpuid, pmus=pmus or PROCESSORS[name].pmus)


def stat_metrics(pc, counts, *flags):
    result = pc.ctl("stat", "--csv", *flags, *pc.argv(counts))
    records = csv_records(result.stdout)
    assert not any(record["coverage"] or record["incomplete"] for record in records), result.stdout
    seconds = int(records[0]["durationUsec"]) / 1e6
    return {record["event"]: float(record["value"]) * (seconds if record["event"] in AMOUNTS else 1)
            for record in records if record["value"]}, result.stderr


@pytest.mark.parametrize("processor, counts, lacking", [
    pytest.param(like("skylake-x", "GenuineIntel-6-55-7"), SKYLAKE, [], id="cascade-lake"),
    pytest.param(like("skylake-x", "GenuineIntel-6-9E"), SKYLAKE, [], id="coffee-lake"),
    pytest.param(like("sapphire-rapids", "GenuineIntel-6-6A"),
                 {**ICE_LAKE, SLOTS: 5000, **dict(zip(TOPDOWN.values(), [2000, 500, 1050, 1450]))},
                 NOT_ON_E_CORES[1:], id="ice-lake"),
    pytest.param(like("sapphire-rapids-guest", "GenuineIntel-6-6A"),
                 {**ICE_LAKE, 0x1a4: 5000, 0x2c2: 2000, 0x19c: 1050, 0x2a4: 1450},
                 NOT_ON_E_CORES[1:], id="ice-lake-guest"),
    pytest.param(like("sapphire-rapids", "GenuineIntel-6-CF"), GOLDEN_COVE | FIXED, [],
                 id="emerald-rapids"),
    pytest.param(like("sapphire-rapids-guest", "GenuineIntel-6-AD"), GOLDEN_COVE | GENERAL, [],
                 id="granite-rapids-guest"),
    pytest.param(like("alder-lake", "GenuineIntel-6-BE", cpu=GRACEMONT), e_core(5, 0xc2),
                 NOT_ON_E_CORES, id="alder-lake-n"),
    pytest.param(like("alder-lake", "GenuineIntel-6-AF", cpu=GRACEMONT), e_core(6, 0x72),
                 NOT_ON_E_CORES, id="sierra-forest"),
    pytest.param(like("zen-4", "AuthenticAMD-26-2"), zen(8, 0x19f), [], id="zen-5"),
    pytest.param(like("neoverse-v2", "0x413fd0c1"), {0x11: 1000, 0x23: 200, 0x24: 300},
                 ["retiring", "bad-speculation", *LEVEL_2], id="neoverse-n1"),
    *(pytest.param(like("neoverse-v2", midr), counts, LEVEL_2, id=f"neoverse-{core}")
      for core, midr, counts in [
          ("v1", "0x411fd401", neoverse(8, 80, 0)),
          ("n2-r0p2", "0x410fd492", neoverse(5, 20, 60, too_many=1000)),
          ("n2-r0p3", "0x410fd493", neoverse(5, 20, 60)),
          ("n3", "0x410fd8e0", neoverse(5, 80, 0) | {0x10: 7}),
          ("v3", "0x410fd841", neoverse(10, 80, 0) | {0x10: 7})]),
])
def test_top_down_on_other_cores(processor, counts, lacking, double):
    metrics, _ = stat_metrics(double(processor), counts, "-M", "topdown")
    expected = {name: share for name, share in (LEVEL_1 | LEVEL_2).items() if name not in lacking}
    assert {name: metrics[name] for name in metrics if name in TRUTH} == pytest.approx(expected)


@pytest.mark.parametrize("cpuid", ["GenuineIntel-6-4F", "AuthenticAMD-25-21", "AuthenticAMD-26-50",
                                   "HygonGenuine-24-1", "0x410fd080"])
def test_an_unknown_processor_gets_a_reason(cpuid, double):
    metrics, messages = stat_metrics(double(like("sapphire-rapids-guest", cpuid)), INTEL | GENERAL,
                                     "-a", "-M", "topdown,memory-bandwidth")
    assert metrics == {}
    assert "no top-down formulas" in messages and "no memory controller" in messages
    assert cpuid.removeprefix("0x") in messages


def test_each_kind_of_core_weighs_in_by_its_slots(double, daemon, workload):
    pc, w = double("alder-lake"), workload()
    d = daemon("[set cpus]\nuse = topdown-level1\nby = cpu\ninterval = 1h\n"
               f"[set task]\nuse = topdown-level1\npid = {w.pid}\ninterval = 1h", **pc.options)
    pc.occur(w, {"cpu_core": GOLDEN_COVE | FIXED, "cpu_atom": {0x3c: 400, 0xc2: 1600}})
    w.wait_asleep()
    cpus = d.read("cpus")
    assert [row_of(cpus, pc.cpu_of(pmu))["metrics"]["retiring"]
            for pmu in ("cpu_core", "cpu_atom")] == pytest.approx([.4, .8])
    task = row_of(d.read("task"))["metrics"]
    assert [task[name] for name in ("p-core-retiring", "e-core-retiring", "retiring")] == (
        pytest.approx([.4, .8, .5]))


def fabric(station, umask):
    event = 0x1f + 0x40 * station
    return event >> 8 << 32 | umask >> 8 << 24 | (umask & 0xff) << 8 | event & 0xff


@pytest.mark.parametrize("processor, counts", [
    (like("sapphire-rapids", "GenuineIntel-6-6A"), memory("uncore_imc", 8, 0xf04, 0x3004)),
    (like("sapphire-rapids", "GenuineIntel-6-AD"),
     {"uncore_imc_0": {0xcf05: 10, 0xf005: 5}, "uncore_imc_7": {0xcf06: 20, 0xf006: 7}}),
    (like("zen-4", "AuthenticAMD-25-11", cpu=PROCESSORS["zen-4"].pmus["cpu"], amd_df=DATA_FABRIC),
     {"amd_df": {**{fabric(i, umask): 1 for i in range(12) for umask in (0x7fe, 0xbfe)},
                 **{fabric(i, 0x7ff if i % 2 else 0xbff): 1 for i in range(12)},
                 fabric(11, 0xbfe): 7}}),
], ids=["ice-lake-x", "granite-rapids", "zen-4-before-linux-6.7"])
def test_bandwidth_of_other_memory_controllers(processor, counts, double):
    metrics, _ = stat_metrics(double(processor), counts, "-a", "-M", ",".join(DRAM))
    assert metrics == pytest.approx({name: AMOUNTS[name] for name in DRAM}, rel=1e-3)
