"""The methods that answer once, the interface itself, and other people's Varlink clients."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import GETPPID, NOBODY, SOURCE, TIMEOUT
from harness.interface import INTERFACE, PATH, checked, connect_as
from harness.streams import exact_set, getppids, own_set, refused, wait_clients

SERVICE = "org.varlink.service"
STREAMING = ("Subscribe", "History", "Export", "Open", "Alerts", "AlertHistory", "Pause")
# The first run downloads Debian 13's systemd.
FETCH_SECONDS = 1800
PRIVILEGED = ("Enable", "Disable", "Pause", "Reload")
TAKE_A_SET = [method for method, fields in INTERFACE.inputs.items() if "set" in fields]


def ask(client, method, **parameters):
    """The first reply of any method."""
    if method in STREAMING:
        return next(client.stream(method, **parameters))
    return client.call(method, **parameters)


def required(method):
    if method == "Open":
        return {"config": "", "like": "own", "count": 1}
    return {"set": "own"} if method in TAKE_A_SET else {}


def describe(daemon, interface):
    return daemon.call(f"{SERVICE}.GetInterfaceDescription", interface=interface)["description"]


def test_every_method_of_the_interface_is_served(daemon):
    d = checked(daemon(own_set(extra="history = 1s")))
    assert d.call(f"{SERVICE}.GetInfo")["interfaces"] == ["io.counterd", SERVICE]
    assert describe(d, "io.counterd") == PATH.read_text()
    assert len(INTERFACE.inputs) == PATH.read_text().count("\nmethod ")
    for method, fields in INTERFACE.inputs.items():
        with d.connect() as client:
            ask(client, method, **{**dict.fromkeys(fields), **required(method)})


def test_every_parameter_is_checked(daemon):
    d = checked(daemon(own_set()))
    wrong = {"string": [1, ["a"], "a\0"], "int": ["1", -1, 1.5, True, 2**64 - 1],
             "bool": [1, "true"]}
    with d.connect() as client:
        for method, fields in INTERFACE.inputs.items():
            cases = [(name, value) for name, kind in fields.items()
                     for value in wrong[kind.lstrip("?")] + [None] * (kind[0] != "?")]
            for name, value in [*cases, ("unknown", 1)]:
                with refused(f"{SERVICE}.InvalidParameter", parameter=name):
                    ask(client, method, **{**required(method), name: value})
        for given, blamed in [({"count": 0}, "count"), ({"afterSeq": 1}, "epoch"),
                              ({"epoch": "0"}, "afterSeq")]:
            with refused(f"{SERVICE}.InvalidParameter", parameter=blamed):
                ask(client, "Subscribe", set="own", **given)
        for method in STREAMING:
            with refused(f"{SERVICE}.ExpectedMore"):
                client.call(method, **required(method))
        for method in TAKE_A_SET:
            with refused("NoSuchSet", set='é"\n'):
                ask(client, method, set='é"\n')


@pytest.mark.parametrize("reply", [
    {"parameters": {}},
    {"parameters": {"alerts": [], "other": 1}},
    {"parameters": {"alerts": [{"set": "a", "name": "b", "key": "c", "firing": 1, "timeUsec": 1}]}},
    {"parameters": {"set": 1}, "error": "io.counterd.NoSuchSet"},
])
def test_the_type_check_can_fail(reply):
    with pytest.raises(AssertionError):
        INTERFACE.check_reply("Alerts", reply)


def test_list(daemon):
    d = checked(daemon(own_set(interval="250ms", extra="""
        event.clock = task-clock:u
        metric.rate = faults0 / seconds
        history = 1min
        [set dead]
        pid = 4194303
        events = page-faults:u
    """)))
    own, dead = d.call("List")["sets"]
    assert own.pop("fds") >= 2
    own.pop("reason", None)
    assert own.pop("engine") in ("bpf", "perf")
    assert own == {
        "name": "own", "state": "counting", "by": "total",
        "intervalUsec": 250_000, "historyUsec": 60_000_000, "metrics": ["rate"],
        "events": [{"name": "faults0", "state": "counting"},
                   {"name": "clock", "state": "counting", "unit": "s", "scale": 1e-9}]}
    assert dead["state"] == "failed" and "4194303" in dead["reason"]


def test_status_counts_clients(daemon):
    d = checked(daemon(own_set()))
    with d.connect(), d.connect():
        wait_clients(d, 2)
    wait_clients(d, 0)
    status = d.call("Status")
    assert 0 < status["fds"] < status["fdLimit"]
    assert min(status["uptimeUsec"], status["cpuUsec"], status["memoryBytes"]) > 0


@pytest.mark.tracepoints
def test_every_read_is_fresh_and_changes_nothing(daemon, workload):
    task = workload()
    d = checked(daemon(exact_set(task, interval="1h")))
    with d.connect() as client:
        for calls in range(1, 51):
            task.getppid(1)
            sample = client.call("Read", set="exact")["sample"]
            assert (sample["seq"], sample["partial"]) == (0, True)
            assert getppids(sample) == {"delta": calls, "total": calls}


@pytest.mark.tracepoints
def test_disable_and_enable_have_taken_effect_when_they_reply(daemon, workload):
    task = workload()
    d = checked(daemon(exact_set(task)))
    task.getppid(7)
    d.call("Disable", set="exact")
    assert d.sets()["exact"]["state"] == "disabled"
    task.getppid(100)
    d.call("Enable", set="exact")
    task.getppid(30)
    assert d.total("exact", GETPPID) == 37


def test_a_failed_set_cannot_be_enabled(daemon):
    d = checked(daemon("[set own]\npid = 4194303\nevents = page-faults:u\n"))
    d.call("Disable", set="own")
    with refused("Failed") as error:
        d.call("Enable", set="own")
    assert "4194303" in error["message"]
    d.reload(own_set())
    assert d.sets()["own"]["state"] == "disabled"


def test_a_oneway_call_is_carried_out_after_its_client_has_gone(daemon):
    d = checked(daemon(own_set()))
    with d.connect() as client:
        client.send("Disable", {"set": "own"}, oneway=True)
    wait_clients(d, 0)
    assert d.sets()["own"]["state"] == "disabled"


def test_pipelined_calls_wait_for_a_reload_and_a_stream(daemon):
    d = checked(daemon(own_set() + own_set("kept") + own_set("old")))
    d.write_config(own_set(events=2) + own_set("kept") + own_set("new"))
    with d.connect() as client:
        client.send("Reload")
        client.send("Subscribe", {"set": "new", "count": 2}, more=True)
        client.send("Read", {"set": "old"})
        client.socket.shutdown(socket.SHUT_WR)
        reloaded, first, last, read = iter(client.receive, None)
    assert reloaded["parameters"] == {"added": ["new"], "changed": ["own"], "removed": ["old"]}
    assert (first.get("continues"), last.get("continues")) == (True, None)
    assert read["error"] == "io.counterd.NoSuchSet"


def test_a_wrong_config_returns_its_problems(daemon):
    d = checked(daemon(own_set()))
    with refused("InvalidConfig") as error:
        d.reload(b"[set a]\nevents = page-faults\nintervall = 1s\nby = \xff\n")
    assert [(p["file"], p["line"]) for p in error["problems"]] == [
        (str(d.config), 3), (str(d.config), 4)]
    d.config.unlink()
    with refused("InvalidConfig") as error:
        d.reload()
    assert "line" not in error["problems"][0]
    assert list(d.sets()) == ["own"]


def test_a_reload_goes_on_without_its_caller(daemon):
    d = checked(daemon(own_set()))
    d.write_config(own_set("other"))
    for _ in range(20):
        with d.connect() as client:
            client.send("Reload")
    wait_clients(d, 0)
    assert d.reload() is not None and list(d.sets()) == ["other"]


@pytest.mark.root
@pytest.mark.parametrize("method", INTERFACE.inputs)
def test_only_privileged_methods_are_refused_to_others(daemon, method):
    d = checked(daemon(own_set(extra="enabled = no" if method == "Enable" else "")))
    before = d.sets()
    d.write_config(own_set("other"))
    with connect_as(d, NOBODY) as client:
        if method in PRIVILEGED:
            with refused(f"{SERVICE}.PermissionDenied"):
                ask(client, method, **required(method))
            client.send(method, required(method), oneway=True)
            client.call("Status")
        else:
            ask(client, method, **required(method))
        if method == "Open":
            # The next call is served once the set has gone.
            client.call("Status")
        assert d.sets() == before


@pytest.mark.root
def test_the_daemons_own_user_is_privileged(daemon, workload):
    task = workload(uid=NOBODY)
    d = daemon(f"[set own]\npid = {task.pid}\nevents = page-faults:u\n", uid=NOBODY)
    for method in PRIVILEGED:
        with connect_as(d, NOBODY) as client:
            ask(client, method, **required(method))


def test_varlink_go_parses_both_interfaces(daemon, tmp_path):
    generator = shutil.which("varlink-go-interface-generator")
    if not generator:
        pytest.skip("varlink-go is not installed")
    d = daemon(own_set())
    for interface in ("io.counterd", SERVICE):
        (tmp_path / f"{interface}.varlink").write_text(describe(d, interface))
        subprocess.run([generator, f"{interface}.varlink"], cwd=tmp_path, check=True,
                       timeout=TIMEOUT)
    code = (tmp_path / "iocounterd.go").read_text()
    for name in [*INTERFACE.inputs, *INTERFACE.types, *INTERFACE.errors]:
        assert f"func {name}(" in code or f"type {name} struct" in code


@pytest.fixture(scope="module")
def varlinkctl():
    fetch = subprocess.run([SOURCE / "tools/trixie.sh"], stdout=subprocess.PIPE, text=True,
                           stdin=subprocess.DEVNULL, timeout=FETCH_SECONDS)
    if fetch.returncode != 0 and os.geteuid() != 0:
        pytest.skip("cannot fetch varlinkctl; run tools/trixie.sh")
    fetch.check_returncode()

    def run(*arguments, status=0):
        result = subprocess.run([f"{fetch.stdout.strip()}/run-in-tree", "varlinkctl", *arguments],
                                capture_output=True, text=True, timeout=TIMEOUT)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


@pytest.mark.time_limit(FETCH_SECONDS)
def test_varlinkctl(daemon, varlinkctl):
    d = daemon(own_set(extra="history = 1h"))

    def without_kept(described):
        return {name: value for name, value in described.items() if name != "kept"}

    def call(method, *flags, status=0, **parameters):
        return varlinkctl("call", "--json=short", *flags, d.socket, f"io.counterd.{method}",
                          json.dumps(parameters), status=status)

    assert "counterd" in varlinkctl("info", d.socket)
    varlinkctl("validate-idl", PATH)
    assert set(varlinkctl("list-methods", d.socket, "io.counterd").split()) == {
        f"io.counterd.{method}" for method in INTERFACE.inputs}
    d.tick("own")
    listed = without_kept(d.sets()["own"])
    assert list(map(without_kept, json.loads(call("List"))["sets"])) == [listed]
    replies = call("Subscribe", "--more", set="own", count=3).split("\x1e")[1:]
    samples = [json.loads(reply) for reply in replies]
    first, _, last = (reply["sample"] for reply in samples)
    assert last["seq"] == first["seq"] + 2
    kept = json.loads(call("History", "--collect", set="own", sinceUsec=first["timeUsec"],
                           untilUsec=last["timeUsec"]))
    assert without_kept(kept[0].pop("set")) == listed and kept == samples
    assert "io.counterd.NoSuchSet" in call("Read", set="other", status=1)
