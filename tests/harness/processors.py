"""The PMUs of processors that are not at hand, as Linux 6.12's drivers present them."""

from dataclasses import dataclass, field, replace

from .sysfs import BOX_FORMAT, INTEL_FORMAT

X86, ARM, UNCORE, MSR = range(4)
INVALID = 2**64 - 1
SLOTS = 0x400

_HARDWARE = ["cycles", "instructions", "cache-references", "cache-misses", "branches",
             "branch-misses", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend",
             "ref-cycles"]
# The type and config of each generic event.
GENERIC = {
    **{name: (0, config) for config, name in enumerate(_HARDWARE)},
    **{f"{cache}-{operation}{result}": (3, c | o << 8 | r << 16)
       for c, cache in enumerate(["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB"])
       for o, operation in enumerate(["load", "store", "prefetch"])
       for r, result in enumerate(["s", "-misses"])},
}


@dataclass(frozen=True)
class Pmu:
    kind: int
    n_general: int
    format: dict
    events: dict = field(default_factory=dict)
    # The code of each generic event that it has.
    generic: dict = field(default_factory=dict)
    # (mask, first, last, counters), as in tests/double/rules.h.
    constraints: tuple = ()
    # On a hybrid, which of the two CPUs it is on.
    cpu: int = None
    # The kernel has a PMU for E-cores even where there are none.
    vacant: bool = False
    watchdog: int = 0
    shift: int = 0


@dataclass(frozen=True)
class Processor:
    cpuid: str
    # By name, with core PMUs first.
    pmus: dict
    smt: bool = False

    def changed(self, pmu, **changes):
        return replace(self, pmus={**self.pmus, pmu: replace(self.pmus[pmu], **changes)})


def _fixed(n_general):
    """Instructions and cycles can take a general counter too; reference cycles cannot."""
    general, all_but_any = (1 << n_general) - 1, 0xffdfffff
    return ((all_but_any, 0xc0, 0xc0, 1 << 32 | general),
            (all_but_any, 0x3c, 0x3c, 1 << 33 | general), (all_but_any, 0x300, 0x300, 1 << 34))


def _events(first, last, counters):
    return 0xff, first, last, counters


def _boxes(name, n, pmu):
    return {f"{name}_{box}": pmu for box in range(n)}


def _cas_counts(event, read, write):
    events = {}
    for name, umask in ("cas_count_read", read), ("cas_count_write", write):
        events |= {name: f"event={event},umask={umask}", f"{name}.scale": "6.103515625e-5",
                   f"{name}.unit": "MiB"}
    return events


def _rapl(**domains):
    events = {}
    for domain, code in domains.items():
        events |= {f"energy-{domain}": f"event={code}", f"energy-{domain}.unit": "Joules",
                   f"energy-{domain}.scale": "2.3283064365386962890625e-10"}
    return {"power": Pmu(UNCORE, 32, {"event": "config:0-7"}, events),
            "msr": Pmu(MSR, 32, {"event": "config:0-63"},
                       {"tsc": "event=0", "aperf": "event=1", "mperf": "event=2"})}


# Intel's LLC events differ only in an offcore register, which the upper half stands for here.
LLC_LOADS, LLC_LOAD_MISSES = 1 << 40 | 0x1b7, 2 << 40 | 0x1b7
_INTEL = {
    "cycles": 0x3c, "instructions": 0xc0, "cache-references": 0x4f2e, "cache-misses": 0x412e,
    "branches": 0xc4, "branch-misses": 0xc5, "bus-cycles": 0x13c, "ref-cycles": 0x300,
    "L1-dcache-loads": 0x81d0, "L1-dcache-stores": 0x82d0, "L1-icache-stores": INVALID,
    "LLC-loads": LLC_LOADS, "LLC-load-misses": LLC_LOAD_MISSES, "dTLB-loads": 0x81d0,
    "dTLB-stores": 0x82d0, "dTLB-load-misses": 0xe08, "dTLB-store-misses": 0xe49,
}
_ALIASES = {"cpu-cycles": "event=0x3c", "instructions": "event=0xc0",
            "mem-loads": "event=0xcd,umask=0x1,ldlat=3", "mem-stores": "event=0xd0,umask=0x82"}
_NO_ANY = {term: bits for term, bits in INTEL_FORMAT.items() if term != "any"}
TOPDOWN = {f"topdown-{name}": 0x8000 + (i << 8) for i, name in enumerate([
    "retiring", "bad-spec", "fe-bound", "be-bound", "heavy-ops", "br-mispredict", "fetch-lat",
    "mem-bound"])}


def _skylake(n_general):
    return Pmu(X86, n_general, INTEL_FORMAT, _ALIASES,
               {**_INTEL, "L1-dcache-load-misses": 0x151, "L1-icache-load-misses": 0x283,
                "iTLB-loads": 0x2085, "iTLB-load-misses": 0xe85},
               (*_fixed(n_general), _events(0xd0, 0xd2, 0xf), _events(0xcd, 0xcd, 0xf)))


def _golden_cove(n_metrics):
    metrics = list(TOPDOWN.items())[:n_metrics]
    aliases = {name: f"event=0,umask={code >> 8}" for name, code in [("slots", SLOTS), *metrics]}
    return Pmu(X86, 8, _NO_ANY,
               {**_ALIASES, "mem-stores": "event=0xcd,umask=0x2", **(aliases if metrics else {})},
               {**_INTEL, "L1-dcache-load-misses": 0xe124, "L1-icache-load-misses": 0xe424,
                "dTLB-load-misses": 0xe12, "dTLB-store-misses": 0xe13, "iTLB-loads": INVALID,
                "iTLB-load-misses": 0xe11},
               (*_fixed(8), (0xffff, SLOTS, SLOTS, 1 << 35 if metrics else 0),
                *((0xffff, code, code, 1 << 48 + i) for i, (_, code) in enumerate(metrics)),
                _events(0, 0, 0), _events(0x2e, 0x2e, 0xff), _events(0x3c, 0x3c, 0xff),
                _events(0x01, 0x8f, 0xf), (0xffff, 0x4a4, 0x4a4, 1), (0xffff, 0x8a4, 0x8a4, 1),
                _events(0xd0, 0xdf, 0xf)))


GRACEMONT = Pmu(X86, 6, _NO_ANY, {"cpu-cycles": "event=0x3c", "instructions": "event=0xc0",
                                  "topdown-retiring": "event=0xc2",
                                  "topdown-fe-bound": "event=0x71",
                                  "topdown-bad-spec": "event=0x73",
                                  "topdown-be-bound": "event=0x74"},
                {**_INTEL, "L1-icache-loads": 0x380, "L1-icache-load-misses": 0x280,
                 "iTLB-loads": INVALID, "iTLB-load-misses": 0x481}, _fixed(6))

_ZEN = Pmu(X86, 6, {"event": "config:0-7,32-35", "umask": "config:8-15", "edge": "config:18",
                    "inv": "config:23", "cmask": "config:24-31"},
           {"cpu-cycles": "event=0x76", "instructions": "event=0xc0"},
           {"cycles": 0x76, "instructions": 0xc0, "cache-references": 0xff60, "cache-misses": 0x964,
            "branches": 0xc2, "branch-misses": 0xc3, "stalled-cycles-frontend": 0xa9,
            "ref-cycles": 0x100000120, "L1-dcache-loads": 0x40, "L1-dcache-load-misses": 0xc860,
            "L1-icache-loads": 0x80, "L1-icache-load-misses": 0x81, "L1-icache-stores": INVALID,
            "dTLB-loads": 0xff45, "dTLB-load-misses": 0xf045, "iTLB-loads": 0x84,
            "iTLB-load-misses": 0xff85})
DATA_FABRIC = Pmu(UNCORE, 16, {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"})
_UMC = Pmu(UNCORE, 4, {"event": "config:0-7", "rdwrmask": "config:8-9"})

_NEOVERSE = Pmu(
    ARM, 6, {"event": "config:0-15", "long": "config1:0"},
    {name: f"event={code}" for name, code in {
        "cpu_cycles": 0x11, "inst_retired": 0x08, "br_mis_pred": 0x10, "stall_frontend": 0x23,
        "stall_backend": 0x24, "dtlb_walk": 0x34, "itlb_walk": 0x35, "op_retired": 0x3a,
        "op_spec": 0x3b, "stall_slot_backend": 0x3d, "stall_slot_frontend": 0x3e,
        "stall_slot": 0x3f}.items()},
    {"cycles": 0x11, "instructions": 0x08, "cache-references": 0x04, "cache-misses": 0x03,
     "branches": 0x21, "branch-misses": 0x10, "bus-cycles": 0x1d, "stalled-cycles-frontend": 0x23,
     "stalled-cycles-backend": 0x24, "L1-dcache-loads": 0x04, "L1-dcache-load-misses": 0x03,
     "L1-icache-loads": 0x14, "L1-icache-load-misses": 0x01, "LLC-loads": 0x36,
     "LLC-load-misses": 0x37, "dTLB-loads": 0x25, "dTLB-load-misses": 0x05, "iTLB-loads": 0x26,
     "iTLB-load-misses": 0x02},
    ((0xffff, 0x11, 0x11, 1 << 32 | 0x3f),))

_SKYLAKE_UNCORE = {
    **_boxes("uncore_imc", 6, Pmu(UNCORE, 4, BOX_FORMAT, _cas_counts(0x04, 0x03, 0x0c))),
    **_boxes("uncore_cha", 3, Pmu(UNCORE, 4, BOX_FORMAT)), **_rapl(pkg=2, ram=3)}

PROCESSORS = {
    "skylake-x": Processor("GenuineIntel-6-55-4", {"cpu": _skylake(8), **_SKYLAKE_UNCORE}),
    "skylake-x-smt": Processor("GenuineIntel-6-55-4", {"cpu": _skylake(4), **_SKYLAKE_UNCORE},
                               smt=True),
    "sapphire-rapids": Processor("GenuineIntel-6-8F-8", {
        "cpu": _golden_cove(8),
        **_boxes("uncore_imc", 8, Pmu(UNCORE, 4, BOX_FORMAT, _cas_counts(0x05, 0xcf, 0xf0))),
        **_boxes("uncore_imc_free_running", 4, Pmu(UNCORE, 4, BOX_FORMAT)),
        **_rapl(pkg=2, ram=3)}, smt=True),
    "sapphire-rapids-guest": Processor("GenuineIntel-6-8F-8", {"cpu": _golden_cove(0)}, smt=True),
    "alder-lake": Processor("GenuineIntel-6-97-2", {
        "cpu_core": replace(_golden_cove(8), cpu=0), "cpu_atom": replace(GRACEMONT, cpu=1),
        **_rapl(cores=1, pkg=2)}, smt=True),
    "zen-4": Processor("AuthenticAMD-25-11-1", {
        "cpu": _ZEN, "amd_df": DATA_FABRIC, **_boxes("amd_umc", 12, _UMC), **_rapl(pkg=2)},
        smt=True),
    "neoverse-v2": Processor("0x00000000410fd4f1", {"armv8_pmuv3_0": _NEOVERSE}),
}
