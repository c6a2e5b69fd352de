"""counterctl explain and events, with perf as the judge of encodings."""

import csv
import functools
import json
import os
import platform
import re
import shutil
import subprocess

import pytest

from harness import TIMEOUT, counterctl, machine
from harness.sysfs import MACHINES, make_sysfs, write_tree
from harness.workload import workload_path


@pytest.fixture(scope="module")
def sysfs(tmp_path_factory):
    return functools.cache(lambda name: make_sysfs(tmp_path_factory.mktemp(name), name))


def explain(events, tree=None, **options):
    where = ["--sysfs", tree] if tree else []
    result = counterctl("explain", "--json", *where, "--", events, **options)
    return [json.loads(line) for line in result.stdout.splitlines()]


def encoding(record):
    return (record["type"], *(int(record[word], 16) for word in ("config", "config1", "config2")),
            record["excludeUser"], record["excludeKernel"])


def perf_encodings(events, tree):
    """What perf tries to open. It tries again with less when an open fails: hence a set."""
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    # For a task, so that a made-up type which is a real PMU here counts nothing but `true`.
    text = subprocess.run(["perf", "stat", "-vv", "--no-merge", "-e", events, "true"], text=True,
                          capture_output=True, env={**os.environ, "SYSFS_PATH": str(tree)},
                          timeout=TIMEOUT).stderr
    found = set()
    for block in re.findall(r"^perf_event_attr:\n(.*?)^-----", text, re.M | re.S):
        fields = {name.strip("{ }").split()[-1]: int(value, 0) for name, value in
                  re.findall(r"^  (\w+|\{.*\}) +(0x[0-9a-f]+|\d+)", block, re.M)}
        found.add((*(fields.get(name, 0) for name in ("type", "config", "config1", "config2")),
                   "exclude_user" in fields, "exclude_kernel" in fields))
    assert found, text
    return found


PERF_CASES = {
    "intel": """
        cycles instructions:u branches:k ref-cycles:uk idle-cycles-backend bus-cycles
        cs,faults:u,migrations,minor-faults,major-faults,cpu-clock,task-clock,cgroup-switches
        {faults,cs:k}:u,{cpu-clock,dummy}:k
        L1-dcache-load-misses LLC-stores dTLB-prefetch-misses iTLB-loads branch-load-misses
        l1d-write-miss L1-icache node-speculative-read-refs L2-misses d-tlb-access-load
        r1a8 r0C4:u r3000001c2:k cpu/r1c2/ cpu/r0x2c2/
        cpu/event=0xa3,umask=0x14,cmask=20,inv,edge=1/ cpu/event=0xc6,frontend=0x11/k
        cpu/event=0xb7,umask=1,offcore_rsp=0x3fffc00491/u
        cpu/config=0x1234,config1=5,config2=0x6/ cpu/config=0x100,event=0x3c/
        cpu/umask=1,umask=2/ cpu/event=0x3c,period=1000,name='A.B:c1'/
        cpu/mem-loads/ cpu/event=mem-loads/ cpu/slots,cmask=2/ topdown-retiring
        mem:0x1000 mem:0x2000/8:w:u mem:0x3000:x mem:0x4000/2:rw
        mem:0x5000:wu mem:0x6000/8:rwk mem:0x7000:xup
        msr/aperf/ power/energy-pkg/ uncore_imc_10/cas_count_write/
        uncore_cha_1/event=0x35,umask=0x21,filter_tid=0x1ff,filter_addr=0x12345/
    """,
    "amd": """
        cpu/event=0x1c0,umask=3/ cpu/event=0xfff/u cpu/event=0x28f,umask=7,cmask=1/
        amd_df/event=0x3c1f,umask=0xf3e/ amd_l3/event=4,umask=0xff,threadmask=3/
    """,
    "hybrid": """
        cycles instructions:u LLC-load-misses r1a
        cpu_core/cycles/ cpu_atom/branches/u cpu_atom/LLC-loads/
        cpu_atom/event=0xc0,umask=1/ cpu_core/r3c/ cpu_atom/mem-stores/
    """,
    "arm": """
        armv8_pmuv3_0/event=0x4005,long/ armv8_pmuv3_0/inst_retired/u l1d_cache_refill r11
        smmuv3_pmcg_ff8a840/tlb_miss/
    """,
}


@pytest.mark.root
@pytest.mark.parametrize("name", PERF_CASES)
def test_encodings_equal_perfs(sysfs, name):
    # One at a time, since perf gives up at the first that the kernel calls invalid.
    for events in PERF_CASES[name].split():
        ours = {encoding(record) for record in explain(events, sysfs(name))}
        assert ours == perf_encodings(events, sysfs(name)), events


def parts(events, tree):
    return [(record["pmu"], record["type"], record["config"], record.get("cpus"))
            for record in explain(events, tree)]


@pytest.mark.parametrize("event", ["uncore_imc/cas_count_read/", "imc/CAS_COUNT_READ/",
                                   "uncore_im*/cas_count_read/", "cas_count_read"])
def test_boxes_are_parts_of_one_event(sysfs, event):
    records = explain(event, sysfs("intel"))
    assert [record["pmu"] for record in records] == [f"uncore_imc_{n}" for n in (0, 1, 2, 10)]
    assert {(record["name"], record["config"], record["cpus"], record["unit"], record["scale"],
             record["kind"]) for record in records} == {
        (event, "0x304", "0,2", "MiB", 2 ** -14, "uncore")}


def test_prefix_takes_numbered_boxes_only(sysfs):
    assert len(explain("uncore_imc/event=1/", sysfs("intel"))) == 4
    assert len(explain("uncore_imc_1/event=1/", sysfs("intel"))) == 1
    assert len(explain("smmuv3_pmcg/tlb_miss/", sysfs("arm"))) == 2


def test_hybrid_events_have_a_part_for_each_core_pmu(sysfs):
    assert parts("instructions,mem-stores,slots", sysfs("hybrid")) == [
        ("cpu_atom", 0, "0xa00000001", "2-3"), ("cpu_core", 0, "0x400000001", "0-1"),
        ("cpu_atom", 10, "0x6d0", "2-3"), ("cpu_core", 4, "0x2cd", "0-1"),
        ("cpu_core", 4, "0x400", "0-1")]
    assert parts("r8", sysfs("big-little")) == [
        ("armv8_cortex_a53", 8, "0x8", "0-1"), ("armv8_cortex_a72", 9, "0x8", "2-3")]
    assert parts("cycles", sysfs("arm")) == [("armv8_pmuv3_0", 0, "0x0", None)]


def test_a_written_term_replaces_the_aliases(sysfs):
    for event in "cpu/mem-loads,ldlat=30/", "cpu/ldlat=30,mem-loads/", "mem-loads/ldlat=30/":
        assert encoding(*explain(event, sysfs("intel")))[:3] == (4, 0x1cd, 30)
    assert explain("hv_24x7/run_cycles,core=2/", sysfs("power"))[0]["config"] == "0x9800020000"


def test_sampling_parts_are_named(sysfs):
    record, = explain("cpu/event=0x3c,period=7,call-graph=lbr/pp", sysfs("intel"))
    assert record["ignored"] == "period, call-graph, :p"
    assert "samples" in explain("intel_pt/cyc/", sysfs("intel"))[0]["reason"]


@pytest.mark.parametrize("name, event, status, message", [
    ("intel", "cpu/evnt=1/", 1, 'no term "evnt"; did you mean "event"?'),
    ("intel", "cpu/mem-load/", 1, 'did you mean "mem-loads"?'),
    ("intel", "cpu/event=0x1c0/", 1, "at most 0xff"),
    ("intel", "powr/energy-pkg/", 1, 'unknown PMU "powr"; did you mean "power"?'),
    ("intel", "energy-pgk", 1, 'did you mean "energy-pkg"?'),
    ("intel", "*/event=1/", 1, "cannot be added"),
    ("intel", "cpu/event=0x3g/", 2, "not a 64-bit number"),
    ("intel", "cpu/event=zz/", 2, "not a 64-bit number"),
    ("intel", "cpu/event=1,aux-output/", 2, '"aux-output"'),
    ("intel", "cpu/event=1", 2, "closing slash"),
    ("hybrid", "cpu/event=1/", 1, "cpu_atom and cpu_core"),
    ("bare", "cpu/event=1/", 1, "no hardware PMU"),
    ("bare", "sched:sched_switch", 1, "tracefs is not mounted"),
    ("power", "hv_24x7/run_cycles/", 1, "core=N"),
])
def test_refusals(sysfs, name, event, status, message):
    assert message in counterctl("explain", "--sysfs", sysfs(name), event, status=status).stderr


FOREIGN = [
    "cpu/event=0x79,umask=0x30,cmask=0x1,edge=0x1,name='IDQ.MS_SWITCHES:c1:e1'/",
    "cpu/event=0x1c7,umask=0x1,percore=1/u", "l3/event=0xac,umask=0x3f,name='l3.reads'/",
    "cbox/event=0x34,config1=0x7E0000/", "cpu_atom/TOPDOWN_RETIRING.ALL/", "cpu/r0x3c/",
    "hv_24x7/PM_PB_CYC,chip=0x1/", "{cpu_atom/cycles/,cpu_atom/branches/}:S", "probe:do_exit",
    "br_misp_retired.all_branches:upp", "L1D:REPLACEMENT", "OFFCORE_RESPONSE_0:ANY_DATA:L3_MISS",
    "hsw::uops_issued:any:c=1:i:k", "arm_a57::CPU_CYCLES:u=1:k=0", "CONTEXT-SWITCHES:k=1",
    "hswep_unc_cbo3::UNC_C_CLOCKTICKS", "cstate_pkg/c2-residency/", "r1000003c:ppp",
]


@pytest.mark.parametrize("name", MACHINES)
def test_another_machines_events_are_never_bad_syntax(sysfs, name):
    # With a -, only bad syntax ends the list before every event has been looked at.
    result = counterctl("explain", "--sysfs", sysfs(name), "--", *(f"-{e}" for e in FOREIGN),
                        status=1)
    assert "r1000003c:ppp" in result.stdout


def libpfm(processor):
    if platform.machine() != "x86_64":
        pytest.skip("libpfm4 knows Intel's and AMD's processors only on x86")
    return {"LIBPFM_FORCE_PMU": processor}


@pytest.mark.parametrize("processor, event, expected", [
    ("skl", "INSTRUCTION_RETIRED", (4, 0xc0, 0, 0, False, False)),
    ("skl", "l2_rqsts.code_rd_miss", (4, 0x2424, 0, 0, False, False)),
    ("skl", "skl::UOPS_ISSUED:ANY:c=2:i:e:u", (4, 0x284010e, 0, 0, False, True)),
    ("skl", "L1D:REPLACEMENT:k=1:u=0", (4, 0x151, 0, 0, True, False)),
    ("skl", "FRONTEND_RETIRED:DSB_MISS", (4, 0x1c6, 0x11, 0, False, False)),
    ("skl", "l1d.replacement:upp", (4, 0x151, 0, 0, False, True)),
    ("skl", "{L1D:REPLACEMENT:k}:u", (4, 0x151, 0, 0, False, False)),
    ("skl", "cpu/L1D.REPLACEMENT,cmask=1/k", (4, 0x1000151, 0, 0, True, False)),
    ("skl", "l1d.replacement/cmask=1/", (4, 0x1000151, 0, 0, False, False)),
    ("amd64_fam17h_zen2", "RETIRED_FUSED_INSTRUCTIONS", (4, 0x1000000d0, 0, 0, False, False)),
])
def test_vendor_names(sysfs, processor, event, expected):
    record, = explain(event, sysfs("intel"), env=libpfm(processor))
    assert encoding(record) == expected
    assert not record["excludeGuest"] and not record["exclusive"]


@pytest.mark.parametrize("event, hint", [("L1D:REPLACMENT", "REPLACEMENT"),
                                         ("INSTRUCTION_RETIRD", "INSTRUCTION_RETIRED")])
def test_misspelt_vendor_names(event, hint):
    result = counterctl("explain", event, status=1, env=libpfm("skl"))
    assert f'did you mean "{hint}"?' in result.stderr


def test_an_absent_uncore_pmu_never_becomes_the_cpus(sysfs):
    result = counterctl("explain", "--sysfs", sysfs("bare"), "rapl::rapl_energy_pkg", status=1,
                        env={"LIBPFM_ENCODE_INACTIVE": 1})
    assert not result.stdout


def test_libpfm_is_loaded_only_for_its_names():
    def loads(events):
        return "libpfm" in counterctl("explain", events, status=None,
                                      env={"LD_DEBUG": "files"}).stderr

    assert not loads("cycles:u,cs,L1-dcache-loads,r1a,duration_time,mem:0x1000")
    assert loads("INSTRUCTION_RETIRED")


def test_tracepoints_come_from_the_given_tree(tmp_path):
    write_tree(make_sysfs(tmp_path, "bare") / "kernel/tracing/events", {
        "enable": 0, "ftrace": {"bprint": {"format": ""}},
        "sched": {"enable": 0, "sched_switch": {"id": 7}, "sched_wakeup": {"id": 8}}})
    assert [(record["name"], record["type"], record["config"])
            for record in explain("*:*:k,sched:*wake??", tmp_path)] == [
        ("sched:sched_switch:k", 2, "0x7"), ("sched:sched_wakeup:k", 2, "0x8"),
        ("sched:sched_wakeup", 2, "0x8")]


@pytest.mark.tracepoints
def test_an_unmounted_tracefs_is_read_and_left_unmounted():
    name = "sched:sched_switch"
    script = 'umount -a -t tracefs && "$@" && ! grep -w tracefs /proc/self/mounts'
    record, = explain(name, wrapper=["unshare", "--mount", "sh", "-c", script, "sh"])
    assert int(record["config"], 16) == int(
        (machine.TRACEFS / "events/sched/sched_switch/id").read_text())


@pytest.mark.tracepoints
def test_an_unreadable_tracefs_is_no_unknown_name():
    result = counterctl("explain", "sched:sched_switch", uid=machine.NOBODY, status=1)
    assert "not counted: tracefs is not readable" in result.stderr
    result = counterctl("explain", "page-fault:u", uid=machine.NOBODY, status=1)
    assert 'did you mean "page-faults"?' in result.stderr


def test_uprobe_refusals(tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "cut").write_bytes(workload_path().read_bytes()[:200])
    os.mkfifo(tmp_path / "fifo")
    for probe, message in {
        f"{workload_path()}:workload_functoin": 'did you mean "workload_function"?',
        f"{workload_path()}:munmap": "name the library",
        f"{workload_path()}:store_target": "has no function",
        f"{workload_path()}:0x1": "has no function",
        f"{tmp_path}/script:main": "not an ELF",
        f"{tmp_path}/fifo:main": "not an ELF",
        f"{tmp_path}/cut:main": "has no function",
        f"{tmp_path}/none:main": "No such file",
    }.items():
        assert message in counterctl("explain", f"uprobe:{probe}", status=1).stderr


def test_formats_agree(sysfs):
    arguments = ["explain", "--sysfs", sysfs("intel"), "cpu/event=1,name='a,\"b\x1b'/u"]
    record = json.loads(counterctl(*arguments, "--json").stdout)
    row, = csv.DictReader(counterctl(*arguments, "--csv").stdout.splitlines())
    table = counterctl(*arguments).stdout
    assert record["name"] == 'a,"b\x1b' and row["name"] == 'a,"b\\x1b' and "\x1b" not in table
    assert set(record) <= set(row)
    assert (row["type"], row["config"], row["excludeKernel"]) == ("4", "0x1", "true")
    assert table.splitlines()[1].split()[1:] == ["cpu", "4", "0x1", "user"]


def test_notes(sysfs):
    table = counterctl("explain", "--sysfs", sysfs("intel"),
                       "{cs:I,mem:0x10/2:w}:W,imc_1/cas_count_read/,duration_time,faults").stdout
    start = table.index("NOTES")
    assert [line[start:] for line in table.splitlines()[1:]] == [
        "not when idle; weak group 1", "writes of 2 bytes at 0x10; weak group 1",
        "on CPU 0,2; x 6.10352e-05 MiB", "no kernel event; x 1e-09 s", ""]


def listed(*arguments, **options):
    return [json.loads(line)["name"]
            for line in counterctl("events", "--json", *arguments, **options).stdout.splitlines()]


@pytest.mark.parametrize("name", ["intel", "hybrid", "arm"])
def test_every_listed_event_resolves(sysfs, name):
    env = {"LIBPFM_FORCE_PMU": "skl"}
    names = [event for event in listed("--sysfs", sysfs(name), env=env)
             if not re.match(r"[A-Z0-9_]+(:|$)", event)]
    assert len(set(names)) == len(names) > 60
    records = explain(",".join(names), sysfs(name), env=env)
    # These have no kernel event, and so no record.
    own = {"duration_time", "cpu-wait", *listed("cgroup")}
    assert {record["name"] for record in records} == set(names) - own


def test_event_patterns(sysfs):
    tree = ["--sysfs", sysfs("intel")]
    assert listed(*tree, "CAS_COUNT") == ["uncore_imc/cas_count_read/",
                                          "uncore_imc/cas_count_write/"]
    assert listed(*tree, "m??or-faults") == ["minor-faults", "major-faults"]
    assert listed(*tree, "msr") == ["msr/aperf/", "msr/tsc/"]
    assert "no event matches" in counterctl("events", *tree, "zzzz", status=1).stderr
    row, = csv.DictReader(counterctl("events", "--csv", "--sysfs", sysfs("bare"),
                                     "ref-cyc*").stdout.splitlines())
    assert row["kind"] == "hardware" and "no hardware PMU" in row["reason"]


@pytest.mark.tracepoints
def test_tracepoints_are_listed():
    assert listed("syscalls:*_getppid") == ["syscalls:sys_enter_getppid",
                                            "syscalls:sys_exit_getppid"]
