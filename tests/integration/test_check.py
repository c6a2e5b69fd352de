"""counterctl check: mistakes, sets that would fail, costs, and the shipped and shown configs."""

import csv
import io
import json
import os
import re
import resource
import textwrap

import pytest

from harness import GETPPID, NOBODY, SOURCE, counterctl, workload_path

DEAD_PID = 2**22 + 1


@pytest.fixture
def write(tmp_path):
    def write(text, name="a.conf"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path
    return write


def report(*arguments, **options):
    return json.loads(counterctl("check", "--json", *arguments, **options).stdout)


def test_every_mistake_is_shown_with_its_place(write):
    path = write("""
        [set web]
        events = task-clock, \\
                 page-fault
        intervall = 1s
        pid = 1
        by = cpu
    """)
    result = counterctl("check", path, status=1)
    assert result.stdout == ""
    assert result.stderr.splitlines() == [
        f'{path}:3: unknown event "page-fault"; did you mean "page-faults"?',
        f'{path}:4: unknown key "intervall"; did you mean "interval"?',
        f"{path}:6: by = cpu does not go with a pid target; use by = total, process or thread"]
    assert [f"{p['file']}:{p['line']}: {p['message']}"
            for p in report(path, status=1)["problems"]] == result.stderr.splitlines()
    records = list(csv.DictReader(io.StringIO(counterctl("check", "--csv", path, status=1).stdout)))
    assert [(r["line"], r["state"]) for r in records] == [(line, "invalid") for line in "346"]


def test_files_that_cannot_be_read(tmp_path):
    assert "No such file" in counterctl("check", tmp_path / "none", status=1).stderr
    assert "Is a directory" in counterctl("check", tmp_path, status=1).stderr
    utf16 = tmp_path / "utf16.conf"
    utf16.write_text("[set a]\nevents = cs\n", encoding="utf-16")
    assert "UTF-16" in counterctl("check", utf16, status=1).stderr
    counterctl("check", "one", "two", status=2)


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_config_may_come_through_a_pipe(name):
    assert ":2: unknown key" in counterctl("check", name, input="[set a]\nx=1", status=1).stderr


def test_a_file_name_cannot_control_the_terminal(write):
    path = write("nonsense", "a\033[2J\udcff.conf")
    assert "a\\x1b[2J\\xff.conf:1: " in counterctl("check", path, status=1).stderr
    assert report(path, status=1)["problems"][0]["file"].endswith("\\xff.conf")


@pytest.mark.root
def test_sets_that_would_fail_are_blamed_on_their_line(write):
    path = write(f"""
        [set dead]
        events = page-faults
        pid = {DEAD_PID}
        [set fine]
        events = page-faults, -no-such-event
        [set absent]
        cpus = 8000
        events = page-faults
    """)
    found = report(path, status=1)
    assert [s["state"] for s in found["sets"]] == ["failed", "counting", "failed"]
    dead, absent = found["problems"]
    assert dead["line"] == 3 and str(DEAD_PID) in dead["message"]
    assert absent["line"] == 7 and "CPU 8000 does not exist" in absent["message"]

    result = counterctl("check", path, status=1)
    assert f"{path}:5: no-such-event: not counted: unknown event" in result.stdout
    assert re.search(r"^fine +counting .* 1 of 2 ", result.stdout, re.M)
    assert f'{path}:3: the set "dead" would fail: ' in result.stderr
    records = csv.DictReader(io.StringIO(counterctl("check", "--csv", path, status=1).stdout))
    assert [(r["line"], r["set"], r["event"], r["state"]) for r in records] == [
        ("3", "dead", "", "failed"), ("4", "fine", "", "counting"),
        ("5", "fine", "no-such-event", "unsupported"), ("7", "absent", "", "failed")]


@pytest.mark.tracepoints
@pytest.mark.parametrize("condition, cause", [
    ("cont > 1", 'did you mean "count"?'),
    # Only the kernel minds how long a number is.
    ("count > " + "0" * 40, "the kernel refused the filter"),
])
def test_a_wrong_filter_fails_the_check(write, condition, cause):
    path = write(f"""
        [set a]
        events = {GETPPID}
        event.w = syscalls:sys_enter_write if {condition}
    """)
    [problem] = report(path, status=1)["problems"]
    assert problem["line"] == 3 and cause in problem["message"]


@pytest.mark.cgroup2
@pytest.mark.parametrize("key, form", [("cgroup", "{0}/{1}.service"), ("cgroup", "{0}/{1}.*"),
                                       ("unit", "{1}"), ("process", "{1}")])
def test_a_target_that_matches_nothing_gets_a_note(write, workload, cgroup, key, form):
    name = f"check{os.getpid()}"
    workload(name=name, cgroup=cgroup.child(f"{name}.service"))
    path = write(f"""
        [set right]
        events = page-faults
        {key} = {form.format(cgroup, name)}
        [set misspelt]
        events = page-faults
        {key} = {form.format(cgroup, name + "x")}
    """)
    notes = [line for line in counterctl("check", path).stdout.splitlines() if "matches" in line]
    [note] = notes
    assert note.startswith(f"{path}:6: misspelt: no {key} matches \"")
    assert ("did you mean" in note) == ("*" not in form)


@pytest.mark.root
def test_too_few_fds_and_no_privilege_fail_the_check():
    config = "[set a]\n" + "".join(f"event.e{i} = page-faults\n" for i in range(200))
    few = counterctl("check", "-", input=config, status=1,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    assert '<stdin>:1: the set "a" would fail' in few.stderr and "fd" in few.stderr
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        restricted = int(paranoid.read()) > 0
    result = counterctl("check", "-", input="[set a]\nevents = cs", uid=NOBODY,
                        status=int(restricted))
    assert ("perf_event_paranoid" in result.stderr) == restricted


@pytest.mark.root
def test_the_costs_are_those_of_the_daemon(daemon, workload):
    task = workload()
    task.thread()
    d = daemon(f"""
        [set machine]
        events = page-faults, context-switches
        by = cpu
        history = 1h
        [set threads]
        pid = {task.pid}
        by = thread
        events = page-faults
        interval = 1ms
        history = 1h
        history-max = 1M
    """)
    found = report(d.config)
    machine, threads = found["sets"]
    assert {s["name"]: s["fds"] for s in found["sets"]} == {
        name: s["fds"] for name, s in d.sets().items()}
    assert found["fds"] == machine["fds"] + threads["fds"]
    assert (machine["rows"], threads["rows"]) == (os.sysconf("SC_NPROCESSORS_ONLN"), 2)
    assert 3600 * machine["rows"] < machine["historyBytes"] <= machine["memoryBytes"]
    assert threads["historyBytes"] == 1 << 20
    assert "threads: with every row busy, history-max holds" in counterctl("check", d.config).stdout


def test_disk_space_is_estimated_and_the_store_left_alone(write, tmp_path):
    def config(store, keep):
        return write(f"[daemon]\nstore = {store}\nstore-max = 2M\n"
                     f"[set s]\nevents = cs\nkeep = {keep}\n[set t]\nevents = cs")

    folder = tmp_path / "store"
    day, month = (report(config(folder, keep)) for keep in ("1d", "30d"))
    assert [each["keepUsec"] for each in day["sets"]] == [86400 * 10**6, 0]
    assert [each["diskBytes"] for each in day["sets"]] == [day["diskBytes"], 0]
    assert 86400 < day["diskBytes"] < 2 << 20 < month["diskBytes"] == 30 * day["diskBytes"]
    assert "oldest ticks would give way" in counterctl("check", config(folder, "30d")).stdout
    assert "oldest ticks" not in counterctl("check", config(folder, "1d")).stdout
    assert "keep has no effect" in counterctl("check", config("off", "1d")).stdout
    assert not folder.exists()


def test_conf_d_is_read_in_order_and_a_file_alone_is_alone(write, tmp_path):
    env = {"COUNTERD_CONFIG_DIR": tmp_path}
    assert f"{tmp_path}/counterd.conf: cannot read" in counterctl("check", env=env, status=1).stderr
    for name in ["b.conf", "10-x.conf", "Z.conf", "9-x.conf", "a.conf~", ".#a.conf", "c.conf.bak"]:
        write(f"[set {name}]\nevents = cs", f"conf.d/{name}")
    main = write("[set main]\nevents = cs", "counterd.conf")

    def names(*arguments):
        return [s["name"] for s in report(*arguments, env=env, status=None)["sets"]]

    assert names() == ["main", "10-x.conf", "9-x.conf", "Z.conf", "b.conf"]
    assert names(main) == ["main"]
    again = write("\n# x\n[set main]\nevents = cs", "conf.d/again.conf")
    assert counterctl("check", env=env, status=1).stderr.startswith(
        f'{again}:2: the set "main" is repeated: {main}:1 has it')
    main.unlink()
    assert names()[3] == "main"
    os.mkfifo(tmp_path / "conf.d/pipe.conf")
    assert "pipe.conf: this is a pipe" in counterctl("check", env=env, status=1).stderr


def test_a_preset_beside_the_config_stands_in_for_the_shipped_one(write, tmp_path):
    write("[set a]\nuse = ipc, system", "counterd.conf")
    write("[set ipc]\nevents = minor-faults", "presets/ipc.conf")
    [found] = report(env={"COUNTERD_CONFIG_DIR": tmp_path, "COUNTERD_PRESET_DIR": None},
                     status=None)["sets"]
    assert [event["name"] for event in found["events"]] == [
        "minor-faults", "context-switches", "cpu-migrations", "page-faults", "major-faults"]


def ini_examples():
    for page in [*SOURCE.glob("*.md"), *sorted(SOURCE.glob("docs/*.md"))]:
        text = page.read_text()
        for block in re.finditer(r"^( *)```ini\n(.*?)^\1```", text, re.M | re.S):
            # A systemd unit is ini too.
            if not re.search(r"^ *\[(Service|Socket|Unit)\]", block[2], re.M):
                line = text.count("\n", 0, block.start()) + 1
                yield pytest.param(block[2], id=f"{page.name}:{line}")


@pytest.mark.tracepoints
@pytest.mark.parametrize("example", ini_examples())
def test_the_examples_in_the_manual_are_right(example):
    # An example may name a program, a pid or a CPU that this machine lacks.
    example = re.sub(r"probe:[^\s,]+", f"probe:{workload_path()}:workload_function", example)
    found = report("-", input=example, status=None)
    if re.search(r"^ *(pid|tid|cpus) *=", example, re.M):
        assert found["sets"], found["problems"]
    else:
        assert found["problems"] == []


@pytest.mark.parametrize("path", sorted(SOURCE.glob("conf/presets/*.conf")), ids=lambda p: p.stem)
def test_the_manual_lists_what_each_preset_has(path):
    manual = (SOURCE / "docs/config.md").read_text().split("## Presets")[1]
    row = re.search(rf"^\| [^|]*`{path.stem}`[^|]*\|(.*?)\|(.*?)\|.*\|$", manual, re.M)
    events, metrics = (re.findall("`(.*?)`", cell) for cell in row.groups())
    text = f"[set a]\nuse = {path.stem}\nengine = perf\n" + "".join(
        f"metric.uses-{metric} = {metric}\n" for metric in metrics)
    for cpuid in "GenuineIntel-6-8F", "AuthenticAMD-25-11", "0x410fd4f0", "Other-1-1":
        found = report("-", input=text, status=None,
                       env={"COUNTERD_PRESET_DIR": "/nonexistent", "COUNTERD_CPUID": cpuid})
        assert found["problems"] == []
        names = [event["name"] for event in found["sets"][0]["events"]]
        assert events == [name for name in names if name in events or "by processor" not in row[1]]
    if "by processor" not in row[1]:
        assert set(metrics) == set(re.findall(r"^metric\.(\S+)", path.read_text(), re.M))


@pytest.mark.tracepoints
def test_the_memory_counts_the_windows_of_alerts(write, cgroup):
    for i in range(100):
        cgroup.child(str(i))

    def memory(rule):
        return report(write(f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\n"
                            f"event.wait = cpu-wait/hist/\nalert.a = {rule}"))["memoryBytes"]

    assert memory("p99(wait) > 1 over 1h") - memory("p99(wait) > 1") >= 100 * 60 * 280
