"""libcounterd as other programs meet it, and the examples."""

import re
import subprocess
import sys

import pytest

from harness.daemon import environment
from harness.machine import online_cpus
from harness.output import running
from harness.paths import SOURCE, binary
from harness.scripted import describe, sample, scripted, stream
from harness.wait import TIMEOUT
from harness.workload import GETPPID


def output(*argv):
    return subprocess.check_output(argv, text=True, timeout=TIMEOUT)


def test_exports_are_the_header():
    library = binary("lib/client/libcounterd.so")
    header = re.sub(r"/\*.*?\*/", "", (SOURCE / "lib/client/counterd.h").read_text(), flags=re.S)
    since_0_1 = """
        open_set row_bucket row_bucket_delta row_bucket_total row_changed row_counted_usec
        row_incomplete row_label row_largest_time_usec row_late_delta row_metric_peak row_part
        row_part_delta row_part_total row_parts_estimated row_parts_sampled row_peak row_since_usec
        row_until_usec sample_clock_step_usec sample_incomplete sample_remainder sample_summary
        sample_targets use_changed_only
    """.split()
    declared = {f"counterd_{name}@@COUNTERD_{int(name in since_0_1)}"
                for name in re.findall(r"\bcounterd_(\w+)\(", header)}
    exported = set(output("nm", "-D", "--defined-only", "--format=just-symbols", library).split())
    assert exported - {"COUNTERD_0", "COUNTERD_1"} == declared
    assert "soname: [libcounterd.so.0]" in output("env", "LC_ALL=C", "readelf", "-d", library)
    manual = (SOURCE / "docs/library.md").read_text()
    assert [name for name in declared if name.partition("@")[0] not in manual] == []


def test_header_stands_alone():
    output("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
           f"-I{SOURCE}/lib/client", SOURCE / "examples/watch.c")
    assert "-lcounterd" in output("pkg-config", "--libs", binary("meson-private/libcounterd.pc"))


def start_example(language, socket, name):
    program = ([binary("examples/watch")] if language == "c"
               else [sys.executable, "-I", SOURCE / "examples/watch.py"])
    return subprocess.Popen([*program, name], env=environment({"COUNTERD_SOCKET": socket}),
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("language", ["c", "python"])
def test_example_keeps_names_text_and_fails_in_a_line(language):
    rows = [{"key": "a\x1b[2J\n\x9b", "values": {"e": {"delta": 3, "incomplete": True}}}]
    with scripted(describe(["e"]), Subscribe=stream({"sample": sample(1, rows)})) as path:
        out, _ = start_example(language, path, "s").communicate(timeout=TIMEOUT)
    assert out == "1 a\\x1b[2J\\x0a\\xc2\\x9b e ~3\n"
    _, err = start_example(language, path, "s").communicate(timeout=TIMEOUT)
    assert err == f"{path}: No such file or directory\n"


@pytest.mark.tracepoints
@pytest.mark.parametrize("language", ["c", "python"])
def test_example_counts_exactly(daemon, workload, language):
    w = workload()
    d = daemon(f"[set work]\npid = {w.pid}\nevent.calls = {GETPPID}\ninterval = 10ms\n")

    with running(process := start_example(language, d.socket, "other")) as (_, err):
        err.until("io.counterd.NoSuchSet")
        assert process.wait(TIMEOUT) == 1
    with running(process := start_example(language, d.socket, "work")) as (out, _):
        out.next()
        w.getppid(4321)
        total = 0
        while total < 4321:
            total += int(out.next().partition(" all calls ")[2])
        assert total == 4321
        d.call("Disable", set="work")
        out.until("(disabled)")
        d.stop()
        assert process.wait(TIMEOUT) == 1


def compile_program_in_the_manual(tmp_path, call='counterd_read(connection, "system")'):
    [source] = re.findall(r"```c\n(.*?)```", (SOURCE / "docs/library.md").read_text(), re.S)
    source = source.replace('counterd_read(connection, "system")', call)
    (tmp_path / "read.c").write_text(source)
    library = binary("lib/client/libcounterd.so")
    sanitize = ["-fsanitize=address,undefined"] * ("__asan" in output("nm", "-D", library))
    output("cc", *sanitize, "-Wall", "-Werror", f"-I{SOURCE}/lib/client", tmp_path / "read.c",
           library, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "read")


@pytest.mark.root
def test_a_program_opens_a_set(daemon, tmp_path):
    compile_program_in_the_manual(
        tmp_path, 'counterd_open_set(connection, "by = cpu\\ninterval = 10ms", "system", "all")')
    d = daemon("[set system]\nevents = page-faults\n")
    lines = output("env", f"COUNTERD_SOCKET={d.socket}", tmp_path / "read").splitlines()
    assert [int(line.split(":")[0]) for line in lines] == online_cpus()


@pytest.mark.root
def test_program_in_the_manual(daemon, tmp_path):
    compile_program_in_the_manual(tmp_path)
    d = daemon("[set system]\nevents = page-faults\n")
    d.call("Disable", set="system")
    total = d.total("system", "page-faults")
    assert output("env", f"COUNTERD_SOCKET={d.socket}", tmp_path / "read") == f"all: {total}\n"
