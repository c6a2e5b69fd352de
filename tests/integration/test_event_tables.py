"""Vendor names: from the user's event tables, and from libpfm4 where it has them wrong.

The tables here are made up, in the two formats that users bring.
"""

import json
import platform

import pytest

from harness import counterctl
from harness.output import json_lines
from harness.sysfs import make_sysfs, write_tree

INTEL, ARM = "GenuineIntel-6-8F-8", "0x410fd4f1"


def table(*events):
    return json.dumps([{"EventName": name, **fields} for name, fields in events])


CORE = [
    ("PLAIN.ONE", {"EventCode": "0xd1", "UMask": "0x2", "BriefDescription": "Counts plain ones"}),
    ("FLAGGED.ALL", {"EventCode": "0xA3", "UMask": "0x14", "CounterMask": "20", "Invert": "1",
                     "EdgeDetect": "1", "AnyThread": "1"}),
    ("INST_RETIRED.ANY", {"UMask": "0x1"}),
    ("OCR.FAR", {"EventCode": "0x2A,0x2B", "UMask": "0x1", "MSRIndex": "0x1a6,0x1a7",
                 "MSRValue": "0x3F3FC00001"}),
    ("FRONTEND.SLOW", {"EventCode": "0xc6", "UMask": "0x1", "MSRIndex": "0x3F7",
                       "MSRValue": "0x11"}),
    ("L1D.REPLACEMENT", {"EventCode": "0x77", "UMask": "0x7"}),
    ("ODD.REGISTER", {"EventCode": "0x1", "MSRIndex": "0x123", "MSRValue": "0x1"}),
]
UNCORE = [("UNC_M_READS.ALL", {"EventCode": "0x5", "UMask": "0xcf", "Unit": "iMC",
                               "ScaleUnit": "64Bytes"})]
KERNELS = {
    "x86": {
        "mapfile.csv": "Family-model,Version,Filename,EventType\n"
                       "GenuineIntel-6-55-[01234],v1,early,core\n"
                       "GenuineIntel-6-(55|8F),v1,server,core\n"
                       "GenuineIntel-6-97,v1,client,core\n"
                       "AuthenticAMD-25-[[:xdigit:]]+,v1,zen,core",
        "early": {"a.json": table(("PLAIN.ONE", {"EventCode": "0x99"}))},
        "server": {"a.json": table(*CORE), "b.json": table(*UNCORE), "groups.json": '{"a": "b"}',
                   "metrics.json": '[{"MetricName": "m", "MetricExpr": "1"}]'},
        "client": {"a.json": table(("BOTH.X", {"EventCode": "0x11", "Unit": "cpu_core"}),
                                   ("BOTH.X", {"EventCode": "0x22", "Unit": "cpu_atom"}),
                                   ("BIG.X", {"EventCode": "0x33", "Unit": "cpu_core"}))},
        "zen": {"a.json": table(("de_wide.slots", {"EventCode": "0x1a0", "UMask": "0x1e"}),
                                ("l3_thing", {"EventCode": "0x4", "UMask": "0xff",
                                              "Unit": "L3PMC"}))},
    },
    "arm64": {
        "mapfile.csv": "# A comment\n0x00000000410fd4f0,v1,arm/big,core",
        "common.json": table(("STANDARD_ONE", {"EventCode": "0x4005"})),
        "arm": {"big": {"a.json": json.dumps([{"ArchStdEvent": "STANDARD_ONE"}])}},
    },
}
ZEROS = {"CounterMask": "0", "Invert": "0", "MSRIndex": "0x00", "MSRValue": "0x00"}
PERFMON = {
    "mapfile.csv": "Family-model,Version,Filename,EventType,"
                   "Core Type,Native Model ID,Core Role Name\n"
                   "GenuineIntel-6-8F,V1,/S/core.json,core,,,\n"
                   "GenuineIntel-6-8F,V1,/S/uncore.json,uncore,,,\n"
                   "GenuineIntel-6-8F,V1,/S/absent.json,metrics,,,",
    "S": {f"{name}.json": json.dumps({"Header": {}, "Events": json.loads(
        table(*((event, {**ZEROS, **fields}) for event, fields in events)))})
        for name, events in [("core", CORE), ("uncore", UNCORE)]},
}


@pytest.fixture
def ctl(tmp_path):
    def run(*arguments, tables=KERNELS, machine="intel", cpuid=INTEL, env=None, **options):
        write_tree(tmp_path / "events", tables)
        sysfs = tmp_path / machine
        if not sysfs.exists():
            make_sysfs(sysfs, machine)
        return counterctl(arguments[0], "--sysfs", sysfs, *arguments[1:], **options, env={
            "COUNTERD_EVENT_DIR": tmp_path / "events", "COUNTERD_CPUID": cpuid, **(env or {})})
    return run


def encodings(result):
    return [(record["pmu"], int(record["config"], 16), int(record["config1"], 16))
            for record in json_lines(result.stdout)]


@pytest.mark.parametrize("tables", [KERNELS, KERNELS["x86"], PERFMON],
                         ids=["arch", "x86", "perfmon"])
def test_names_encode_as_the_table_says(tables, ctl):
    names = ("plain.one,FLAGGED.ALL:u,Inst_Retired.Any,ocr.far,frontend.slow,"
             "cpu/plain.one,cmask=2/,unc_m_reads.all")
    assert encodings(ctl("explain", "--json", names, tables=tables)) == [
        ("cpu", 0x2d1, 0), ("cpu", 0x14a414a3, 0), ("cpu", 0xc0, 0), ("cpu", 0x12a, 0x3f3fc00001),
        ("cpu", 0x1c6, 0x11), ("cpu", 0x20002d1, 0),
        *((f"uncore_imc_{box}", 0xcf05, 0) for box in (0, 1, 2, 10))]


@pytest.mark.parametrize("machine, cpuid, name, expected", [
    ("intel", "GenuineIntel-6-55-4", "plain.one", [("cpu", 0x99, 0)]),
    ("intel", "GenuineIntel-6-55-7", "plain.one", [("cpu", 0x2d1, 0)]),
    ("hybrid", "GenuineIntel-6-97", "both.x", [("cpu_atom", 0x22, 0), ("cpu_core", 0x11, 0)]),
    ("hybrid", "GenuineIntel-6-97", "big.x", [("cpu_core", 0x33, 0)]),
    ("amd", "AuthenticAMD-25-11-1", "de_wide.slots", [("cpu", 0x100001ea0, 0)]),
    ("amd", "AuthenticAMD-25-11-1", "l3_thing", [("amd_l3", 0xff04, 0)]),
    ("arm", ARM, "standard_one", [("armv8_pmuv3_0", 0x4005, 0)]),
])
def test_the_table_is_the_processors(machine, cpuid, name, expected, ctl):
    result = ctl("explain", "--json", name, machine=machine, cpuid=cpuid)
    assert sorted(encodings(result)) == expected


def test_a_byte_order_mark_and_dos_line_ends_change_nothing(ctl):
    tables = {"mapfile.csv": "\ufeffGenuineIntel-6-8F,v1,a,core\r\n\r",
              "a": {"a.json": "\ufeff" + table(*CORE).replace(", ", ",\r\n")}}
    assert encodings(ctl("explain", "--json", "plain.one", tables=tables)) == [("cpu", 0x2d1, 0)]


@pytest.mark.parametrize("name, changes, message", [
    ("plain.ome", {}, 'did you mean "PLAIN.ONE"'),
    ("odd.register", {}, "cannot encode"),
    ("plain.one", {"cpuid": "GenuineIntel-6-4F"}, "no table for this processor, GenuineIntel-6-4F"),
    ("plain.one", {"cpuid": "sapphire"}, "write it like GenuineIntel"),
    ("plain.one", {"tables": {"README": ""}}, "mapfile.csv"),
    ("plain.one", {"tables": {"mapfile.csv": "\n(,v1,a,core"}}, "mapfile.csv:2: "),
    ("plain.one", {"tables": {"mapfile.csv": ".*,v1,a,core"}}, "No such file"),
    ("plain.one", {"tables": {"mapfile.csv": ".*,v1,a,core", "a": {"b.json": "[\n{]"}}},
     "b.json:2: not JSON"),
    ("plain.one", {"tables": {"mapfile.csv": ".*,v1,a,core", "a": {"b.json": "[" * 100_000}}},
     "not JSON"),
    ("plain.one", {"tables": {"mapfile.csv": ".*,v1,a,core",
                              "a": {"b.json": table(*[("x", {})] * 100_001)}}},
     "past 100000 events"),
])
def test_a_name_that_cannot_be_had_is_refused_with_the_cause(name, changes, message, ctl):
    result = ctl("explain", name, status=None, **changes)
    assert result.returncode and message in result.stderr and not result.stdout


def test_a_broken_table_leaves_the_kernels_own_names_alone(ctl):
    ctl("explain", "cycles,cs,cpu/mem-loads/,r1", tables={"mapfile.csv": ".*,v1,a,core"})


def test_events_lists_them(ctl):
    assert "Counts plain ones" in ctl("events", "plain").stdout


x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm4 knows x86 only there")


@x86
def test_the_table_comes_before_libpfm(ctl):
    result = ctl("explain", "--json", "l1d.replacement,l2_rqsts.code_rd_miss",
                 env={"LIBPFM_FORCE_PMU": "skl"})
    assert encodings(result) == [("cpu", 0x777, 0), ("cpu", 0x2424, 0)]


@x86
@pytest.mark.parametrize("processor, name, config", [
    ("spr", "topdown.bad_spec_slots", 0x4a4),
    ("spr", "TOPDOWN:BAD_SPEC_SLOTS:c=2", 0x20004a4),
    ("spr", "spr::topdown.backend_bound_slots", 0x2a4),
    ("spr", "cpu/topdown.memory_bound_slots/", 0x10a4),
    ("spr", "topdown.br_mispredict_slots", 0x8a4),
    ("spr", "topdown.slots", 0x400),
    ("spr", "cpu_clk_unhalted.thread", 0x3c),
    ("spr", "arith.idiv_active", 0x10008b0),
    ("icx", "topdown.backend_bound_slots", 0x2a4),
    ("skx", "uops_retired.stall_cycles", 0x18002c2),
    ("icl", "mem_load_misc_retired", 0x4d4),
    ("hsw", "l2_rqsts.demand_rfo_hit", 0xc224),
    ("glm", "cpu_clk_unhalted", 0x3c),
    ("ivb", "move_elimination.int_eliminated", 0x158),
])
def test_libpfms_mistakes_are_corrected(processor, name, config, ctl):
    result = ctl("explain", "--json", name, tables={}, env={"LIBPFM_FORCE_PMU": processor})
    assert [found[1] for found in encodings(result)] == [config]
