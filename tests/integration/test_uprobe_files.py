"""Uprobes on stripped, C++ and Go programs, none of which may come to harm."""

import re
import shutil
import subprocess

import pytest

from harness import TIMEOUT, counterctl, wait_for, workload_path

pytestmark = pytest.mark.root

THROWS = """
namespace app {
__attribute__((noipa)) void hit(int n) { if (n % 2) throw n; }
__attribute__((noipa)) void twice(int) {}
__attribute__((noipa)) void twice(char) {}
struct door { __attribute__((noipa)) void open() const {} };
}
int main() {
    for (int i = 0; i < 10; i++)
        try { app::hit(i); } catch (int) { app::door().open(); app::twice('c'); }
}
"""
# Its stack grows several times, and each time a function starts over.
GROWS = """package main
//go:noinline
func hit(n int) int {
    var pad [200]int
    pad[n%200] = n
    if n == 0 { return 0 }
    return hit(n-1) + pad[n%200]
}
func main() { hit(999) }
"""
CALLS_BACK = "void hit(void (*callback)(void)) { callback(); }"
SWITCHES = """#include <ucontext.h>
ucontext_t a, b;
void hit(void) { swapcontext(&a, &b); }
int main(void) { return 0; }
"""
HOSTS = """void hit(void (*callback)(void));
static void nothing(void) {}
int main(void) { hit(nothing); }
"""
LOADS = '#include <dlfcn.h>\nint main(void) { return !dlopen("libm.so.6", RTLD_NOW); }'
SIGNAL_STACK = "#include <signal.h>\nint main(void) { return sigaltstack(0, 0); }"
BUILDS = {
    "c++": ("a.cc", THROWS, "g++ -O2 -o {} a.cc"),
    "static-c++": ("a.cc", THROWS, "g++ -O2 -static -o {} a.cc"),
    "go": ("a.go", GROWS, "go build -o {} a.go"),
    "library": ("a.c", CALLS_BACK, "gcc -shared -fPIC -o {} a.c"),
    "coroutines": ("a.c", SWITCHES, "gcc -o {} a.c"),
    "host": ("a.c", HOSTS, "gcc -o {} a.c -L. -l:library -Wl,-rpath,$ORIGIN"),
    "plug-in-host": ("a.c", LOADS, "gcc -o {} a.c"),
    "signal-stack": ("a.c", SIGNAL_STACK, "gcc -o {} a.c"),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    for name, (file, text, command) in BUILDS.items():
        (directory / file).write_text(text)
        subprocess.run(["env", f"GOCACHE={directory}/cache", *command.format(name).split()],
                       cwd=directory, check=True, timeout=8 * TIMEOUT)
    shutil.copy(workload_path(), directory / "c")
    for name in "c", "go", "static-c++":
        subprocess.run(["strip", "-o", f"stripped-{name}", name], cwd=directory, check=True,
                       timeout=TIMEOUT)
    return directory


def address_of(file, symbol):
    text = subprocess.check_output(["nm", file], text=True, timeout=TIMEOUT)
    return int(re.search(rf"^(\w+) [tT] {re.escape(symbol)}$", text, re.M)[1], 16)


def count(event, *command):
    """The command must end well."""
    return counterctl("stat", "-x;", "-e", event, *command).stderr.split(";")[0]


@pytest.mark.parametrize("file, symbol, expected", [
    ("c++", "app::hit", 10), ("c++", "_ZN3app3hitEi", 10), ("c++", "app::door::open", 5),
    ("c++", "_ZN3app5twiceEc", 5), ("static-c++", "app::hit", 10), ("go", "main.hit", 1000)])
def test_calls_are_exact(file, symbol, expected, built):
    assert count(f"uprobe:{built / file}:{symbol}", built / file) == str(expected)


@pytest.mark.parametrize("file, symbol, arguments, expected", [
    ("c", "workload_function", ["calls", 33], 33), ("static-c++", "_ZN3app3hitEi", [], 10),
    ("go", "main.hit", [], 1000)])
def test_an_address_in_a_stripped_file(file, symbol, arguments, expected, built):
    address, stripped = address_of(built / file, symbol), built / f"stripped-{file}"
    assert count(f"uprobe:{stripped}:{address:#x}", stripped, *arguments) == str(expected)
    # A probe inside an instruction would change it.
    result = counterctl("explain", f"uprobe:{stripped}:{address + 1:#x}", status=1)
    assert "no function that is known to start at" in result.stderr


@pytest.mark.parametrize("file, symbol, message", [
    ("c++", "app::twice", "_ZN3app5twiceE"), ("c++", "hit", '"_ZN3app3hitEi"'),
    ("c++", "other::hit", '"_ZN3app3hitEi"'), ("stripped-c", "workload_function", "address")])
def test_a_name_that_will_not_do_says_what_will(file, symbol, message, built):
    assert message in counterctl("explain", f"uprobe:{built / file}:{symbol}", status=1).stderr


@pytest.mark.parametrize("file, symbol, cause", [
    ("go", "main.hit", "Go program"), ("stripped-go", ("go", "main.hit"), "Go program"),
    ("c++", "app::hit", "exceptions"), ("static-c++", "app::hit", "exceptions"),
    ("stripped-static-c++", ("static-c++", "_ZN3app3hitEi"), "exceptions"),
    ("library", "hit", "is a library"), ("coroutines", "hit", "between stacks"),
    ("signal-stack", "main", "between stacks"), ("host", "main", "other libraries"),
    ("plug-in-host", "main", "other libraries"), ("c", "_start", "by a jump")])
def test_a_uretprobe_is_refused_where_it_could_crash(file, symbol, cause, built):
    if isinstance(symbol, tuple):
        symbol = hex(address_of(built / symbol[0], symbol[1]))
    command = {"library": ["true"], "c": [built / file, "calls", 1]}.get(file, [built / file])
    result = counterctl("stat", "-e", f"uretprobe:{built / file}:{symbol}", *command)
    assert "<not supported>" in result.stderr
    assert cause in result.stderr and "with uprobe: instead" in result.stderr


def test_so_it_is_when_the_file_is_replaced_by_such_a_one(built, daemon, tmp_path):
    program = tmp_path / "program"
    shutil.copy(built / "c", program)
    d = daemon(f"[set s]\ninterval = 50ms\nevent.n = uretprobe:{program}:main")
    d.wait_counting("s", "n")
    shutil.move(shutil.copy(built / "c++", tmp_path / "new"), program)
    wait_for(lambda: "exceptions" in d.events("s")["n"].get("reason", ""))
    subprocess.run([program], check=True, timeout=TIMEOUT)
    assert "delta" not in d.tick("s")["rows"][0]["values"]["n"]
