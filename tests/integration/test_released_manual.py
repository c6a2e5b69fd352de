"""What the manual of the first release tells a reader to do works with this build."""

import csv
import re
import shlex
import subprocess
import sys

import pytest

from harness import (SOURCE, TIMEOUT, Cgroup, Daemon, Workload, binary, counterctl, wait_for,
                     workload_path)
from harness.daemon import environment
from harness.interface import INTERFACE, Interface
from harness.output import json_lines, running
from harness.prometheus import free_port, scrape
from harness.terminal import Terminal

RELEASE = "f49b2c1a653979067ae0aabe0f6b95e037d05317"
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
COMMAND = re.compile(r"(?:\$ )?(?:sudo )?((?:\w+=\S+ )*counterctl [^\[]+)")
PLACEHOLDERS = {"SET": "system", "COMMAND": "true", "EVENT": "sched:sched_switch",
                "FILTER": "prev_pid > 1", "...": "page-faults"}
# The options that the manual has in its tables, and in no whole command.
OPTIONS = """
    counterctl --json watch own -n 1 -i 20ms
    counterctl watch own --csv --count 1 --interval 20ms
    counterctl history own --since '1h 30min' --until 1ms --step 20ms --rows 1000
    counterctl stat -a -A -C 0 -I 10 --interval-count 1 -x , -o out --append
    counterctl stat --all-cpus --no-aggr --cpu 0 --interval-print 10 --field-separator , -- true
    counterctl stat --event sched:sched_switch --filter 'prev_pid > 1' --output out -- true
    counterctl stat -e cs -p PID -- true
    counterctl stat -e cs --tid PID -- true
    counterctl stat -e cs -G CGROUP -- true
    counterctl disable system
    counterctl enable system
"""

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]


def output(*argv, **popen):
    return subprocess.check_output(argv, text=True, timeout=TIMEOUT, **popen)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A folder with the released files."""
    if not (SOURCE / ".git").exists() or subprocess.run(
            ["git", "cat-file", "-e", RELEASE], cwd=SOURCE, timeout=TIMEOUT).returncode:
        pytest.skip(f"reads commit {RELEASE[:7]}, and this tree has no git history")
    folder = tmp_path_factory.mktemp("released")
    output("git", "archive", "-o", folder / "files.tar", RELEASE, "README.md", "docs", "conf",
           "examples", "lib/client/counterd.h", "daemon/api/io.counterd.varlink", cwd=SOURCE)
    output("tar", "-xf", "files.tar", cwd=folder)
    return folder


def pages(old):
    return [old / "README.md", *sorted(old.glob("docs/*.md"))]


def blocks(language, *paths):
    return [body for path in paths for kind, body in FENCE.findall(path.read_text())
            if kind == language]


def configs(*paths):
    return [re.sub(r"uprobe:\S+", f"uprobe:{workload_path()}:workload_function", body)
            for body in blocks("ini", *paths)]


@pytest.fixture(scope="module")
def counterd(old):
    """The released config, the sets of the README and the how-to, and two that have rows here."""
    port = free_port()
    shipped = (old / "conf/counterd.conf").read_text().replace(
        "#prometheus = 127.0.0.1:9464", f"prometheus = 127.0.0.1:{port}")
    with Cgroup.create() as cgroup, Workload(cgroup=cgroup) as task, Daemon(
            "\n".join([shipped, *configs(old / "README.md", old / "docs/howto.md"),
                       f"[set own]\ncgroup = {cgroup}\nby = cgroup\nevents = page-faults, cs",
                       "interval = 10ms\nhistory = 1min\nmetric.m = cs\nalert.a = seconds > 0",
                       f"[set task]\npid = {task.pid}\nby = process\nevents = page-faults, cs",
                       "interval = 10ms\nexport = yes\nslots = 1\nrotate = 2ms"])) as started:
        started.port, started.cgroup, started.task = port, cgroup, task
        started.tick("system")
        yield started


def test_the_configs_have_no_mistake(old):
    examples = [text for text in configs(*pages(old)) if "[set " in text]
    assert len(examples) > 10
    # One run checks them all, so each needs names of its own.
    text = "".join(text.replace("[set ", f"[set {number}-") for number, text in enumerate(examples))
    [found] = json_lines(counterctl("check", "--json", "-", input=text).stdout)
    assert len(found["sets"]) == text.count("[set ")
    assert {"problems", "fds", "memoryBytes"} <= set(found)


def test_the_presets_keep_their_names_and_their_files_still_load(old, daemon):
    config = "".join(f"[set {path.stem}]\nuse = {path.stem}\nenabled = no\n"
                     for path in old.glob("conf/presets/*.conf"))

    def names(presets):
        return {(each["name"], name)
                for each in daemon(config, env={"COUNTERD_PRESET_DIR": presets}).sets().values()
                for name in each["metrics"] + [event["name"] for event in each["events"]]}

    assert {("ipc", "ipc")} <= names(old / "conf/presets") <= names(SOURCE / "conf/presets")


def commands(old):
    """From code blocks and from running text. A bare verb is a mention, not an example."""
    texts = []
    for path in pages(old):
        texts += "".join(body for _, body in FENCE.findall(path.read_text())).splitlines()
        spans = re.findall("`([^`]+)`", FENCE.sub("", path.read_text()))
        texts += [span.replace("\n", " ") for span in spans if len(span.split()) > 2]
    return list(dict.fromkeys(match[1] for text in texts + OPTIONS.splitlines()
                              if (match := COMMAND.fullmatch(text.strip()))))


def test_the_commands_run(old, counterd, tmp_path):
    (tmp_path / "benchmark").symlink_to("/bin/true")
    (tmp_path / "data").touch()
    values = {**PLACEHOLDERS, "PID": counterd.task.pid, "CGROUP": counterd.cgroup}
    assert len(commands(old)) > 30
    for text in commands(old):
        print(text)
        words = shlex.split(text, comments=True)
        start = words.index("counterctl")
        env = {"COUNTERD_SOCKET": counterd.socket, **dict(w.split("=") for w in words[:start])}
        arguments = [values.get(word, word) for word in words[start + 1:]]
        if arguments[0] == "top":
            with Terminal(*arguments, env=env) as terminal:
                terminal.wait("q quit")
                terminal.quit()
            continue
        if arguments[0] == "watch":
            arguments += ["--count", "1"]
        if arguments[-2:-1] == ["sleep"]:
            arguments[-1] = "0"
        counterctl(*arguments, env=env, cwd=tmp_path)


def test_csv_begins_with_the_released_columns(old, counterd):
    def header(*arguments):
        return next(csv.reader(counterd.ctl("--csv", *arguments).stdout.splitlines()))

    [text] = [body for body in blocks("", old / "docs/counterctl.md") if body.startswith("set,")]
    columns = re.findall(r"\w+", text)
    assert header("read", "own")[:len(columns)] == columns
    text = re.search(r"`--csv` has the columns (.*?), with", (old / "docs/stat.md").read_text(),
                     re.S)[1]
    columns = re.findall(r"`(\w+)`", text)
    assert header("stat", "-e", "cs", "--", "true")[:len(columns)] == columns


def test_the_interface_has_only_grown(old):
    released = Interface((old / "daemon/api/io.counterd.varlink").read_text())
    for kind in "types", "errors", "inputs", "outputs":
        for name, fields in getattr(released, kind).items():
            assert fields.items() <= getattr(INTERFACE, kind)[name].items(), name
    for name, fields in released.inputs.items():
        assert {field for field, kind in INTERFACE.inputs[name].items()
                if not kind.startswith("?")} <= set(fields), name


def first_line(counterd, *argv):
    process = subprocess.Popen(argv, env=environment({"COUNTERD_SOCKET": counterd.socket}),
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with running(process) as (out, _):
        return out.next()


def test_the_python_clients_run(old, counterd):
    assert re.fullmatch(rf"\d+ {counterd.cgroup} page-faults \d+\n",
                        first_line(counterd, sys.executable, old / "examples/watch.py", "own"))
    [source] = blocks("python", old / "docs/api.md")
    source = source.replace("/run/counterd/io.counterd", str(counterd.socket))
    assert "'page-faults': {'delta': " in first_line(counterd, sys.executable, "-uc", source)


def test_c_clients_built_for_the_released_library_run_with_this_one(old, counterd, tmp_path):
    """They link to a dummy with the released symbols, and load the real library."""
    library = binary("lib/client/libcounterd.so")
    sanitize = ["-fsanitize=address,undefined"] * ("__asan" in output("nm", "-D", library))
    header = old / "lib/client/counterd.h"
    functions = set(re.findall(r"\b(counterd_\w+)\(", header.read_text()))
    (tmp_path / "dummy.c").write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
    (tmp_path / "dummy.map").write_text("COUNTERD_0 { counterd_*; };")
    output("cc", "-shared", "-fPIC", "-Wl,-soname,libcounterd.so.0,--version-script=dummy.map",
           "dummy.c", "-o", "dummy.so", cwd=tmp_path)
    assert {f"{name}@@COUNTERD_0" for name in functions} <= set(output("nm", "-D", library).split())

    def build(source):
        output("cc", *sanitize, f"-I{header.parent}", source, "dummy.so",
               f"-Wl,-rpath,{library.parent}", "-o", "client", cwd=tmp_path)
        return tmp_path / "client"

    assert re.fullmatch(rf"\d+ {counterd.cgroup} page-faults \d+\n",
                        first_line(counterd, build(old / "examples/watch.c"), "own"))
    (tmp_path / "read.c").write_text(*blocks("c", old / "docs/library.md"))
    assert re.fullmatch(r"\d+: \d+\n", first_line(counterd, build("read.c")))

    # The compiler refuses a function that is declared again with another type.
    (tmp_path / "both.c").write_text(
        f'#include "{SOURCE}/lib/client/counterd.h"\n' +
        "".join(re.findall(r"^\w[^;{#]*\bcounterd_\w+\([^;]*;", header.read_text(), re.M)))
    assert set(re.findall(r"\b(counterd_\w+)\(", (tmp_path / "both.c").read_text())) == functions
    output("cc", "-fsyntax-only", "both.c", cwd=tmp_path)


def test_every_series_is_served_with_its_released_labels(old, counterd):
    table = (old / "docs/prometheus.md").read_text().split("## Series")[1].split("\n## ")[0]
    released = {name: set(re.findall(r"\w+", labels))
                for names, labels in re.findall(r"^\| (`.*?) \|(.*?)\|", table, re.M)
                for name in re.findall(r"`(\w+)`", names)}
    rules = "".join(path.read_text() for path in old.glob("examples/prometheus/*.rules.yml"))
    in_rules = set(re.findall(r"(?<![\w:])counterd_\w+", rules))
    assert in_rules and in_rules <= set(released)

    # With one slot for two events, work on a CPU makes an estimate.
    with counterd.task.spinning():
        wait_for(lambda: counterd.value("task", "cs", counterd.task.pid).get("estimated"))
    counterd.tick("own")
    page = scrape(counterd.port)
    for name, labels in released.items():
        row = {"cpu", "cgroup", "process"} if "ROW" in labels else set()
        served = [set(each) - row for each in page.labels(name)]
        assert labels - {"ROW"} in served and all(each <= labels for each in served), name


def test_the_journal_keeps_its_message_ids_and_fields(old):
    def messages(tree):
        rows = re.findall(r"`([0-9a-f]{32})` \|(.*)", (tree / "docs/counterd.md").read_text())
        return {word for each, fields in rows for word in [each, *re.findall(r"`(\w+)`", fields)]}

    source = "".join(path.read_text() for path in SOURCE.glob("daemon/**/*.[ch]"))
    assert messages(old) and [word for word in messages(old) if word not in source] == []
