"""Made-up sysfs trees with the PMUs of machines that are not at hand."""

INTEL_FORMAT = {
    "event": "config:0-7", "umask": "config:8-15", "edge": "config:18", "pc": "config:19",
    "any": "config:21", "inv": "config:23", "cmask": "config:24-31",
    "offcore_rsp": "config1:0-63", "ldlat": "config1:0-15", "frontend": "config1:0-23",
}
INTEL_EVENTS = {
    "cpu-cycles": "event=0x3c", "instructions": "event=0xc0", "slots": "event=0x00,umask=0x4",
    "mem-loads": "event=0xcd,umask=0x1,ldlat=3", "topdown-retiring": "event=0x00,umask=0x80",
}
BOX_FORMAT = {"event": "config:0-7", "umask": "config:8-15", "filter_tid": "config1:0-8",
              "filter_addr": "config2:6-45"}
IMC_EVENTS = {
    "cas_count_read": "event=0x04,umask=0x03",
    "cas_count_read.scale": "6.103515625e-5", "cas_count_read.unit": "MiB",
    "cas_count_write": "event=0x04,umask=0x0c",
    "cas_count_write.scale": "6.103515625e-5", "cas_count_write.unit": "MiB",
}
ARM = {"format": {"event": "config:0-15", "long": "config1:0", "rdpmc": "config1:1"},
       "events": {"cpu_cycles": "event=0x0011", "inst_retired": "event=0x0008",
                  "l1d_cache_refill": "event=0x0003"}}
COMMON = {
    "software": {"type": 1},
    "tracepoint": {"type": 2},
    "breakpoint": {"type": 5},
    "uprobe": {"type": 7, "format": {"retprobe": "config:0"}},
}

MACHINES = {
    "intel": {
        "cpu": {"type": 4, "format": INTEL_FORMAT, "events": INTEL_EVENTS},
        "msr": {"type": 9, "format": {"event": "config:0-63"},
                "events": {"tsc": "event=0x00", "aperf": "event=0x01"}},
        "intel_pt": {"type": 8, "format": {"cyc": "config:1"}},
        "power": {"type": 10, "cpumask": "0,2", "format": {"event": "config:0-7"},
                  "events": {"energy-pkg": "event=0x02", "energy-pkg.unit": "Joules",
                             "energy-pkg.scale": "2.3283064365386962890625e-10"}},
        "cstate_core": {"type": 11, "cpumask": "0-3", "format": {"event": "config:0-63"},
                        "events": {"c6-residency": "event=0x02"}},
        **{f"uncore_imc_{box}": {"type": 20 + box, "cpumask": "0,2", "format": BOX_FORMAT,
                                 "events": IMC_EVENTS} for box in (0, 1, 2, 10)},
        "uncore_imc_free_running_0": {"type": 40, "cpumask": "0,2", "format": BOX_FORMAT,
                                      "events": {"dclk": "event=0xff,umask=0x10"}},
        **{f"uncore_cha_{box}": {"type": 50 + box, "cpumask": "0,2", "format": BOX_FORMAT}
           for box in (0, 1)},
    },
    "amd": {
        "cpu": {"type": 4, "events": {"cpu-cycles": "event=0x76"},
                "format": {"event": "config:0-7,32-35", "umask": "config:8-15",
                           "edge": "config:18", "inv": "config:23", "cmask": "config:24-31"}},
        "amd_df": {"type": 12, "cpumask": "0",
                   "format": {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"}},
        "amd_l3": {"type": 13, "cpumask": "0,2",
                   "format": {"event": "config:0-7", "umask": "config:8-15",
                              "threadmask": "config:56-57"}},
    },
    "hybrid": {
        "cpu_core": {"type": 4, "cpus": "0-1", "format": INTEL_FORMAT,
                     "events": {**INTEL_EVENTS, "mem-stores": "event=0xcd,umask=0x2"}},
        "cpu_atom": {"type": 10, "cpus": "2-3", "format": INTEL_FORMAT,
                     "events": {"mem-stores": "event=0xd0,umask=0x6"}},
    },
    "arm": {
        "armv8_pmuv3_0": {"type": 8, "cpus": "0-3", **ARM},
        **{f"smmuv3_pmcg_{box}": {"type": kind, "cpumask": "0", "format": {"event": "config:0-15"},
                                  "events": {"tlb_miss": "event=0x02"}}
           for kind, box in ((9, "ff88840"), (10, "ff8a840"))},
    },
    "big-little": {
        "armv8_cortex_a53": {"type": 8, "cpus": "0-1", **ARM},
        "armv8_cortex_a72": {"type": 9, "cpus": "2-3", **ARM},
    },
    "power": {
        "hv_24x7": {"type": 8, "cpumask": "0",
                    "format": {"offset": "config:32-63", "core": "config:16-31"},
                    "events": {"run_cycles": "offset=0x98,core=?"}},
    },
    "bare": {},
}


def write_tree(directory, contents):
    directory.mkdir(parents=True, exist_ok=True)
    for name, value in contents.items():
        if isinstance(value, dict):
            write_tree(directory / name, value)
        else:
            (directory / name).write_text(f"{value}\n")


def make_sysfs(directory, machine):
    """Fills the directory as /sys is on one of MACHINES, with four CPUs, and returns it."""
    pmus = {**COMMON, **MACHINES[machine]}
    write_tree(directory / "devices", pmus)
    write_tree(directory / "devices/system/cpu",
               dict.fromkeys(("online", "present", "possible"), "0-3"))
    links = directory / "bus/event_source/devices"
    links.mkdir(parents=True)
    for name in pmus:
        (links / name).symlink_to(f"../../../devices/{name}")
    return directory
