"""How a preset chooses among its variants, and what it says of mistakes in them."""

import json
import re

import pytest

from harness import SOURCE, counterctl

CPUID = "GenuineIntel-6-8F-8"


@pytest.fixture
def check(tmp_path):
    def run(preset, lines="", cpuid=CPUID):
        (tmp_path / "p.conf").write_text(preset)
        env = {"COUNTERD_PRESET_DIR": tmp_path, "COUNTERD_CPUID": cpuid}
        return json.loads(counterctl("check", "--json", "-", input=f"[set s]\nuse = p\n{lines}",
                                     env=env, status=None).stdout)
    return run


def events(found):
    assert found["problems"] == []
    return {event["name"]: event.get("reason") for event in found["sets"][0]["events"]}


@pytest.mark.parametrize("conditions, lines, holds", [
    ("", "", True),
    ("cpuid = genuineintel-6-(8F|CF)", "", True),
    ("cpuid = GenuineIntel-6-8F-[0-7]", "", False),
    ("cpuid = GenuineIntel-6-8", "", False),
    ("cpuid = GenuineIntel-.*\ncpuid = .*-CF", "", False),
    ("needs = page-faults, cs", "", True),
    ("needs = page-faults, nowhere/event=1/", "", False),
    ("when = whole-cores", "by = node", True),
    ("when = whole-cores", "by = cpu", False),
    ("when = whole-sockets", "by = socket", True),
    ("when = whole-sockets", "cpus = 0", False),
    ("when = whole-sockets", "pid = 1", False),
])
def test_the_first_variant_that_holds_is_the_only_one(conditions, lines, holds, check):
    preset = f"""[set p]
        unsupported.always = a
        [variant first]
        {conditions}
        include = shared
        unsupported.first = b
        [variant second]
        unsupported.second = none for $CPUID here
        [variant third]
        unsupported.third = c
        [part shared]
        unsupported.shared = d"""
    chosen = {"first": "b", "shared": "d"} if holds else {"second": f"none for {CPUID} here"}
    assert events(check(preset, lines)) == {"always": "a", **chosen}


@pytest.mark.parametrize("place", ["[variant a]\n", "[variant a]\ncpuid = Other-.*\n",
                                   "[variant a]\n[variant b]\n"],
                         ids=["chosen", "for-another-machine", "after-the-chosen"])
@pytest.mark.parametrize("line, message", [
    ("when = hybird", '"hybrid"'),
    ("cpuid = Genuine(Intel", "regular expression"),
    ("include = nothing", "no [part nothing]"),
    ("cpiud = .*", '"cpiud"'),
])
def test_a_mistake_in_a_variant_shows_on_every_machine(place, line, message, check):
    [problem] = check(f"[set p]\nevents = cs\n{place}{line}")["problems"]
    assert problem["file"].endswith("/p.conf") and problem["line"] == 3 + place.count("\n")
    assert message in problem["message"]


def test_a_bad_processor_id_is_one_mistake(check):
    [problem] = check((SOURCE / "conf/presets/tlb.conf").read_text(), cpuid="intel")["problems"]
    assert "COUNTERD_CPUID" in problem["message"]


def test_the_example_in_the_manual_is_right(check):
    section = (SOURCE / "docs/config.md").read_text().split("## Writing a preset")[1]
    found = check(re.search("```\n(.*?)```", section, re.S)[1], cpuid="AuthenticAMD-25-11")
    assert "AuthenticAMD-25-11" in events(found)["divider-cycles"]
