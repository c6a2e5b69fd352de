"""Config files, presets and metrics, through the real daemon."""

import subprocess

import pytest

from harness import GETPPID, SOURCE, binary, counterctl, row_of, wait_for
from harness.daemon import environment

PRESETS = sorted(path.stem for path in SOURCE.glob("conf/presets/*.conf"))
NO_CHANGE = {"added": [], "changed": [], "removed": []}


@pytest.mark.tracepoints
def test_an_untidy_file_counts_as_the_clean_one(daemon, workload):
    task = workload()
    d = daemon((f"\ufeff; saved elsewhere\r\n  [ SET a ]  # one\r\n\tPID={task.pid},\r\n"
                f"  Events = \"page-faults\",, \\ \r\n# {'x' * 100000}\r\n    {GETPPID},\r\n"
                "EVENT.big = syscalls:sys_enter_write IF count > 4096 # bytes\r\n"
                "Interval = '50 ms'\r\nevents=task-clock").encode())
    task.getppid(321)
    task.writes(7, 5000)
    task.writes(9, 100)
    assert (d.total("a", GETPPID), d.total("a", "big")) == (321, 7)
    assert d.reload(f"""
        [set a]
        events = page-faults, {GETPPID}
        event.big = syscalls:sys_enter_write if count > 4096
        events = task-clock
        pid = {task.pid}
        interval = 50ms
    """) == NO_CHANGE


def test_a_wrong_config_stops_the_start(daemon):
    d = daemon("[set a]\nevents = page-fault\n\n[set b]\nevents = cs\ninterval = 0\n", start=False)
    d.spawn()
    assert d.wait() == 1
    assert f'{d.config}:2: unknown event "page-fault"; did you mean "page-faults"?' in d.log()
    assert f"{d.config}:6: interval = 0 is too short" in d.log()
    assert not d.socket.exists()


@pytest.mark.root
def test_a_set_that_cannot_open_fails_alone(daemon):
    d = daemon("[set a]\nevents = cs\ncpus = 8000\n[set b]\nevents = cs\n")
    assert {name: s["state"] for name, s in d.sets().items()} == {"a": "failed", "b": "counting"}


@pytest.mark.root
def test_conf_d_is_read_at_the_start_and_at_a_reload(daemon):
    d = daemon("[set main]\nevents = cs\n", start=False)
    drop_ins = d.directory / "conf.d"
    drop_ins.mkdir()
    (drop_ins / "b.conf").write_text("[set b]\nevents = cs\n")
    with d.log_path.open("ab") as log:
        d.process = subprocess.Popen([binary("daemon/counterd"), "--socket", d.socket], stderr=log,
                                     env=environment({"COUNTERD_CONFIG_DIR": d.directory}))
    wait_for(lambda: d.ctl("list", status=None).returncode == 0, "counterd to answer")
    assert list(d.sets()) == ["main", "b"]
    (drop_ins / "b.conf").rename(drop_ins / "b.conf.off")
    (drop_ins / "a.conf").write_text("[set a]\nevents = cs\n")
    assert d.reload() == {"added": ["a"], "changed": [], "removed": ["b"]}
    d.stop()

    (drop_ins / "a.conf").write_text("nonsense")
    d.start()
    assert list(d.sets()) == ["main"]


@pytest.mark.root
@pytest.mark.guest
def test_the_shipped_config_counts_at_once_and_keeps_history(daemon):
    d = daemon((SOURCE / "conf/counterd.conf").read_bytes(), env={"COUNTERD_PRESET_DIR": None})
    sets = d.sets()
    services = "counting" if d.read("services")["rows"] else "unmatched"
    assert {name: (s["state"], s["by"]) for name, s in sets.items()} == {
        "system": ("counting", "cpu"), "services": (services, "cgroup")}
    for name, entry in sets.items():
        assert {event["state"] for event in entry["events"]} == {"counting"}
        sample = d.tick(name)
        assert sample in [reply["sample"] for reply in d.stream("History", set=name)]
    assert all("delta" in value for value in d.tick("system")["rows"][0]["values"].values())


@pytest.mark.root
def test_the_shipped_config_needs_no_tracefs_or_cgroups():
    result = counterctl("check", SOURCE / "conf/counterd.conf", status=None, wrapper=[
        "unshare", "--mount", "sh", "-c",
        'umount -al -t tracefs,debugfs,cgroup2; exec "$@"', "sh"])
    assert '"system"' not in result.stderr and "not counted" not in result.stdout
    assert result.stdout.splitlines()[1].split()[:2] == ["system", "counting"]


@pytest.mark.tracepoints
@pytest.mark.guest
def test_every_preset_counts_or_says_why_not(daemon):
    d = daemon(f"[set all]\nuse = {', '.join(PRESETS)}\nevents = page-faults\ninterval = 100ms\n")
    events, [row] = d.events("all"), d.tick("all")["rows"]
    assert list(row["values"]) == list(events)
    for name, event in events.items():
        assert event["state"] == "counting" or (
            event["state"] == "unsupported" and event["reason"]
            and row["values"][name] == {"reason": "unsupported"}), event
    # Any kernel has these, so a reason here would be a misspelling.
    for name in ["wakeups", "forks", "execs", "exits", "direct-reclaims", "oom-kills",
                 "block-submits", "block-requests", "block-completions", "page-cache-adds",
                 "packets-sent", "packets-received"]:
        assert events[name]["state"] == "counting", events[name]
    if events["cycles"]["state"] != "counting":
        assert "ipc" in d.sets()["all"]["metrics"] and "ipc" not in row.get("metrics", {})


@pytest.mark.tracepoints
def test_a_preset_counts_exactly(daemon, workload):
    task = workload()
    d = daemon(f"[set a]\nuse = scheduler\npid = {task.pid}\n")
    for _ in range(5):
        task.child().exit()
    d.wait_total("a", "forks", 5)
    d.wait_total("a", "exits", 5)


@pytest.mark.tracepoints
def test_metrics_follow_from_the_deltas_of_ticks_and_of_spans(daemon, workload):
    task = workload()
    d = daemon(f"""
        [set a]
        pid = {task.pid}
        interval = 20ms
        history = 1min
        metric.twice = 2 * rate
        metric.rate = "{GETPPID}" / seconds
        metric.cpus = task-clock / seconds
        metric.cost = task-clock / "{GETPPID}"
        metric.never = absent + 1
        events = {GETPPID}, task-clock
        event.absent = -no-such-event
    """)
    d.tick("a")
    for _ in range(3):
        task.getppid(1000)
        d.tick("a")
    d.tick("a")
    for step in [{}, {"stepUsec": 60000}]:
        calls = []
        for reply in d.stream("History", set="a", **step):
            row, seconds = row_of(reply["sample"]), reply["sample"]["durationUsec"] / 1e6
            count, clock = (row["values"][name]["delta"] for name in [GETPPID, "task-clock"])
            expected = {"rate": count / seconds, "twice": 2 * count / seconds,
                        "cpus": clock / 1e9 / seconds}
            if count:
                expected["cost"] = clock / 1e9 / count
            assert row["metrics"] == pytest.approx(expected, rel=1e-5)
            calls.append(count)
        assert sum(calls) == 3000 and (step or 0 in calls)
