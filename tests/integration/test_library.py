"""libcounterd as other programs meet it, and the examples."""

import re
import subprocess
import sys

import pytest

from harness.daemon import environment
from harness.output import running
from harness.paths import SOURCE, binary
from harness.wait import TIMEOUT
from harness.workload import GETPPID


def output(*argv):
    return subprocess.check_output(argv, text=True)


def test_exports_are_the_header():
    library = binary("lib/client/libcounterd.so")
    header = re.sub(r"/\*.*?\*/", "", (SOURCE / "lib/client/counterd.h").read_text(), flags=re.S)
    declared = {f"{name}@@COUNTERD_0" for name in re.findall(r"\b(counterd_\w+)\(", header)}
    exported = set(output("nm", "-D", "--defined-only", "--format=just-symbols", library).split())
    assert exported - {"COUNTERD_0"} == declared
    assert "soname: [libcounterd.so.0]" in output("env", "LC_ALL=C", "readelf", "-d", library)
    manual = (SOURCE / "docs/library.md").read_text()
    assert [name for name in declared if name.partition("@")[0] not in manual] == []


def test_header_stands_alone():
    output("cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
           f"-I{SOURCE}/lib/client", SOURCE / "examples/watch.c")
    assert "-lcounterd" in output("pkg-config", "--libs", binary("meson-private/libcounterd.pc"))


@pytest.mark.tracepoints
@pytest.mark.parametrize("language", ["c", "python"])
def test_example_counts_exactly(daemon, workload, language):
    w = workload()
    d = daemon(f"[set work]\npid = {w.pid}\nevent.calls = {GETPPID}\ninterval = 10ms\n")

    def start(name):
        program = ([binary("examples/watch")] if language == "c"
                   else [sys.executable, "-I", SOURCE / "examples/watch.py"])
        return subprocess.Popen([*program, name], env=environment({"COUNTERD_SOCKET": d.socket}),
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    with running(process := start("other")) as (_, err):
        err.until("io.counterd.NoSuchSet")
        assert process.wait(TIMEOUT) == 1
    with running(process := start("work")) as (out, _):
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


@pytest.mark.root
def test_program_in_the_manual(daemon, tmp_path):
    [source] = re.findall(r"```c\n(.*?)```", (SOURCE / "docs/library.md").read_text(), re.S)
    (tmp_path / "read.c").write_text(source)
    library = binary("lib/client/libcounterd.so")
    sanitize = ["-fsanitize=address,undefined"] * ("__asan" in output("nm", "-D", library))
    output("cc", *sanitize, "-Wall", "-Werror", f"-I{SOURCE}/lib/client", tmp_path / "read.c",
           library, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "read")
    d = daemon("[set system]\nevents = page-faults\n")
    d.call("Disable", set="system")
    total = d.total("system", "page-faults")
    assert output("env", f"COUNTERD_SOCKET={d.socket}", tmp_path / "read") == f"all: {total}\n"
