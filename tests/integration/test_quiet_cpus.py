"""Which CPUs a tick interrupts, and what check and doctor say of those in nohz_full."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import SOURCE, counterctl, machine, row_of, wait_for
from harness.streams import wait_ticks

pytestmark = pytest.mark.root

SHIPPED = (SOURCE / "conf/counterd.conf").read_text().replace("\nby ", "\ninterval = 20ms\nby ")
WITHOUT_BPF = ["setpriv", "--bounding-set=-bpf,-sys_admin"]
PERF_READ, BPF_FLUSH = "__perf_event_read", "__bpf_prog_test_run_raw_tp"


def with_nohz_full(cpus, present=None):
    """A wrapper under which sysfs has that list."""
    present = present or Path("/sys/devices/system/cpu/present").read_text().strip()
    return ["unshare", "--mount", "sh", "-ec", f"""
        cd /sys/devices/system; online=$(cat cpu/online); possible=$(cat cpu/possible)
        mount -t tmpfs none cpu
        echo $online >cpu/online; echo $possible >cpu/possible
        echo {present} >cpu/present; echo '{cpus}' >cpu/nohz_full
        exec "$@" """, "sh"]


def advice(directory, config, wrapper):
    """What check says of each set, and doctor's finding."""
    (directory / "counterd.conf").write_text(config)
    options = {"env": {"COUNTERD_CONFIG_DIR": directory}, "wrapper": wrapper}
    sets = json.loads(counterctl("check", "--json", **options).stdout)["sets"]
    doctor = counterctl("--socket", directory / "none", "doctor", "--json", status=None, **options)
    [finding] = (each for each in map(json.loads, doctor.stdout.splitlines())
                 if each["check"] == "nohz-full")
    return {each["name"]: each.get("nohzFull") for each in sets}, finding


def interrupts(daemon, counterd, cpu, functions):
    """Another daemon, whose event n counts the calls that counterd has that CPU make."""
    symbols = {words[2]: int(words[0], 16) for words in map(str.split, open("/proc/kallsyms"))
               if words[2] in functions}
    if not Path(machine.TRACEFS, "events/csd").exists() or not all(map(symbols.get, functions)):
        pytest.skip("needs Linux 6.5, and the addresses of its functions")
    calls = " || ".join(f"func == {address:#x}" for address in symbols.values())
    return daemon(f"[set ipis]\npid = {counterd.pid}\nengine = perf\n"
                  f"event.n = csd:csd_queue_cpu if cpu == {cpu} && ({calls})")


def pinned_to(cpu):
    return ["taskset", "-c", str(cpu)]


def count_in_ten_ticks(observer, counterd):
    before = observer.total("ipis", "n")
    wait_ticks(counterd, "system", 10)
    return observer.total("ipis", "n") - before


@pytest.mark.smp
@pytest.mark.cgroup2
@pytest.mark.tracepoints
@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_the_advice_keeps_the_shipped_sets_off_a_nohz_full_cpu(daemon, workload, cgroup, tmp_path,
                                                               engine):
    ours, *_, quiet = machine.online_cpus()
    d = daemon(SHIPPED, wrapper=pinned_to(ours) + (WITHOUT_BPF if engine == "perf" else []))
    assert {each["engine"] for each in d.sets().values()} == {engine}
    observer = interrupts(daemon, d, quiet, [PERF_READ, BPF_FLUSH])
    with workload(cgroup=cgroup, cpu=quiet).spinning():
        assert count_in_ten_ticks(observer, d) >= 9

        notes, finding = advice(tmp_path, SHIPPED, with_nohz_full(quiet))
        [line] = re.findall(r'"(cpus = .*)"', finding["fix"])
        assert finding["state"] == "limited" and "sets system, services" in finding["detail"]
        assert all(f"nohz_full CPU {quiet};" in note and line in note for note in notes.values())

        mended = SHIPPED.replace("\nby ", f"\n{line}\nby ")
        notes, finding = advice(tmp_path, mended, with_nohz_full(quiet))
        assert finding["state"] == "ok" and not any(notes.values())
        d.reload(mended)
        # The tables may grow for the cgroups of other tests, which interrupts every CPU.
        wait_for(lambda: count_in_ten_ticks(observer, d) == 0, "ten ticks with no interrupt")
    task = workload(cgroup=cgroup.child("other"), cpu=ours)
    task.faults(1)
    before = d.total("services", "page-faults", cgroup)
    task.faults(500)
    assert 0 <= d.total("services", "page-faults", cgroup) - before - 500 < 20


@pytest.mark.cgroup2
def test_each_kind_of_set_gets_advice_that_it_can_follow(tmp_path, cgroup):
    config = f"""
        [set machine]
        events = cs
        [set some]
        events = cs
        cpus = 0,2-3
        [set away]
        events = cs
        cpus = 0
        [set task]
        pid = {os.getpid()}
        events = cs
        [set files]
        cgroup = {cgroup}
        events = cs, cgroup-cpu-stall
        [set files-alone]
        cgroup = {cgroup}
        events = cgroup-cpu-stall
        engine = perf
        """
    config = re.sub(r"(?m)^ +", "", config)
    notes, finding = advice(tmp_path, config, with_nohz_full("2-5", present="0-7"))
    assert notes.pop("machine") == (
        'its ticks interrupt the nohz_full CPUs 2-5; write "cpus = 0-1,6-7" in the set')
    assert notes.pop("some").endswith('CPUs 2-3; write "cpus = 0" in the set')
    assert "count their cgroup instead" in notes.pop("task")
    assert 'cgroup-* events to a set of their own with "engine = perf"' in notes.pop("files")
    assert not any(notes.values())
    assert finding["detail"].endswith("sets machine, some, task, files")
    assert "counterctl check" in finding["fix"]

    table = counterctl("check", "-", input="[set s]\nevents = cs\ncpus = 0\n",
                       wrapper=with_nohz_full(0)).stdout
    assert "<stdin>:1: s: its ticks interrupt the nohz_full CPU 0; raise interval, or" in table


@pytest.mark.parametrize("cpus", ["", "(null)"])
def test_nothing_is_said_without_such_cpus(tmp_path, cpus):
    notes, finding = advice(tmp_path, "[set s]\nevents = cs\n", with_nohz_full(cpus))
    assert notes == {"s": None} and finding["state"] == "ok"


@pytest.mark.smp
@pytest.mark.cgroup2
@pytest.mark.tracepoints
def test_the_shipped_sets_read_no_perf_event_of_another_cpu(daemon):
    """Such a read would wake an idle CPU. tests/unit/test_bpf_table.c has when a flush does."""
    ours, *_, other = machine.online_cpus()
    d = daemon(SHIPPED, wrapper=pinned_to(ours))
    assert count_in_ten_ticks(interrupts(daemon, d, other, [PERF_READ]), d) == 0


@pytest.mark.smp
@pytest.mark.cgroup2
def test_a_cpu_that_has_gone_idle_owes_no_count(daemon, workload):
    ours, *_, other = machine.online_cpus()
    d = daemon(f"{SHIPPED}[set clock]\nevents = cpu-clock\nby = cpu\nengine = prefer-bpf\n"
               "interval = 1h", wrapper=pinned_to(ours))
    task = workload(cpu=other)
    for _ in range(10):
        before = d.total("system", "page-faults", other)
        task.faults(1000)
        task.wait_asleep()
        assert d.total("system", "page-faults", other) - before >= 1000
        clocks = [row_of(d.read("clock"), other)["values"]["cpu-clock"]["total"] for _ in "ab"]
        assert clocks[0] < clocks[1]
