"""The HTTP server behind /metrics: its address, its limits and its memory."""

import contextlib
import json
import os
import resource
import socket

import pytest

from harness import NOBODY, VarlinkError, counterctl, wait_for
from harness.capabilities import granting
from harness.prometheus import (REQUEST, TOTAL, cgroups, config, connect, dial, free_port, listens,
                                scrape)
from harness.streams import assert_log_is_limited


def plain(port, **options):
    return config(port, "events = page-faults:u", f"pid = {os.getpid()}", "interval = 20ms",
                  "engine = perf", **options)


def n_sockets(d):
    return sum(target.startswith("socket:") for target in d.fds())


def test_reload_moves_the_endpoint_or_changes_nothing(daemon, port):
    d = daemon(plain(port))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(VarlinkError) as refusal:
        d.reload(plain(taken.getsockname()[1]).replace("20ms", "30ms"))
    [problem] = refusal.value.parameters["problems"]
    assert problem["line"] == 2 and "choose another port" in problem["message"]
    assert scrape(port).get("counterd_set_interval_seconds", set="s") == 0.02
    assert scrape(port).get("counterd_failed_reloads_total") == 1

    other = free_port()
    with pytest.raises(VarlinkError):
        d.reload(plain(other) + "wrong = 1\n")
    assert not listens(other)
    with dial(port) as old:
        old.sendall(REQUEST)
        d.reload(plain(other))
    assert not listens(port)
    d.tick("s")
    assert scrape(other).labels(TOTAL)

    # One socket under two names: the daemon is in its own way.
    d.reload(plain(other, host="[::ffff:127.0.0.1]"))
    assert scrape(other).labels(TOTAL)
    d.reload(plain(other).split("\n", 2)[2])
    assert not listens(other)


@pytest.mark.root
def test_a_private_file_with_only_the_address_can_be_read_again(daemon, port):
    d = daemon(f"[daemon]\nprometheus = 127.0.0.1:{port}\n", start=False,
               wrapper=granting(NOBODY, ("PERFMON", "DAC_READ_SEARCH")))
    d.directory.chmod(0o777)
    d.config.chmod(0o600)
    d.start()
    assert d.reload() == {"added": [], "changed": [], "removed": []}


def test_a_taken_port_stops_the_start(daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        d = daemon(plain(taken.getsockname()[1]), start=False)
        d.spawn()
        assert d.wait() == 1
    assert "counterd.conf:2: cannot listen for Prometheus" in d.log()


@pytest.mark.parametrize("request_, status", [
    (b"GET /metrics?a=b HTTP/1.0\r\n\r\n", 200),
    (b"HEAD /metrics HTTP/1.0\r\n\r\n", 200),
    (b"GET / HTTP/1.0\r\n\r\n", 404),
    (b"DELETE /metrics HTTP/1.0\r\n\r\n", 501),
    (b"GET /metrics HTTP/1.0\r\nContent-Length: 999999999\r\n\r\n", 413),
    (b"GET /metrics HTTP/1.0\r\nA: " + b"a" * 9000 + b"\r\n\r\n", 400),
    (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
], ids=lambda value: str(value)[:30])
def test_requests(daemon, port, request_, status):
    daemon(plain(port))
    with dial(port) as client:
        client.sendall(request_)
        assert int(client.recv(4096).split()[1]) == status
    assert scrape(port).get("counterd_clients") is not None


def test_surplus_connections_lock_nobody_out(daemon, port):
    d = daemon(plain(port))
    before = n_sockets(d)
    with connect(port) as regular, contextlib.ExitStack() as stack:
        def ask():
            regular.request("GET", "/metrics")
            assert b"counterd_build_info" in regular.getresponse().read()

        ask()
        for i in range(200):
            stack.enter_context(dial(port)).sendall(REQUEST[:i % 20])
        scrape(port)
        ask()
        assert n_sockets(d) <= before + 17
    for _ in range(100):
        with dial(port) as impatient:
            impatient.sendall(REQUEST)
    scrape(port)
    wait_for(lambda: n_sockets(d) <= before)
    assert_log_is_limited(d)


def test_running_out_of_fds(daemon, port):
    d = daemon(plain(port))
    limits = resource.prlimit(d.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(d.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with dial(port) as client:
        client.sendall(REQUEST)
        d.wait_log("Prometheus: cannot accept")
        resource.prlimit(d.pid, resource.RLIMIT_NOFILE, limits)
        assert client.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_scraper_that_never_reads_is_not_listened_to(daemon, port):
    d = daemon(plain(port))
    with dial(port) as deaf:
        deaf.settimeout(1)
        with pytest.raises(OSError):
            for _ in range(2000):
                deaf.sendall(REQUEST * 3000)
        d.tick("s")
        scrape(port)


@pytest.mark.group("cgroups")
def test_a_large_page_during_churn_and_reloads(daemon, cgroup, port):
    for i in range(300):
        cgroup.child(f"lasting-{i}")
    events = "events = page-faults, minor-faults, major-faults"
    d = daemon(cgroups(port, cgroup, events))
    for i in range(8):
        cgroup.child("brief").remove()
        with dial(port) as client:
            client.sendall(REQUEST * 20)
            d.reload(cgroups(port, cgroup, events, f"metric.m = {i}"))
        d.tick("s")
        assert sum("lasting" in labels["cgroup"] for labels in scrape(port).labels(TOTAL)) == 900


@pytest.mark.group("cgroups")
def test_unread_pages_are_bounded(daemon, cgroup, port):
    deep = cgroup.child("/".join(["x" * 250] * 14))
    for i in range(300):
        deep.child(str(i))
    d = daemon(config(port, f"cgroup = {cgroup}/{'*/' * 14}*", "by = cgroup", "engine = perf",
                      "events = page-faults, minor-faults, major-faults", "interval = 200ms"))
    d.tick("s")
    with contextlib.ExitStack() as stack:
        for _ in range(10):
            stalled = stack.enter_context(dial(port))
            stalled.sendall(REQUEST)
            assert stalled.recv(12) == b"HTTP/1.1 200"
        assert "a scraper that is not reading" in d.log()
        assert len(scrape(port).labels(TOTAL)) == 900


@pytest.mark.group("cgroups")
@pytest.mark.tracepoints
def test_check_knows_what_a_scrape_takes(service, cgroup, port):
    for i in range(400):
        cgroup.child(f"system.slice/number-{i}.service")
    served = config(port, f"cgroup = {cgroup}/*/*", "by = cgroup", "interval = 200ms",
                    "events = task-clock, cs, faults", "metric.slow = p99(w0)",
                    *(f"event.w{i} = cpu-wait/hist/" for i in range(5)))
    # ASan would hold on to what is freed.
    d = service(served.split("\n", 2)[2], env={"ASAN_OPTIONS": "quarantine_size_mb=0"})

    def check():
        return json.loads(counterctl("check", "--json", d.config).stdout)

    assert check()["prometheusBytes"] == 0
    d.tick("s")
    before = d.rss()
    d.reload(served)
    d.tick("s")
    scrape(port)
    with dial(port) as stalled:
        stalled.sendall(REQUEST)
        assert stalled.recv(12) == b"HTTP/1.1 200"
        taken = d.rss() - before
    found = check()
    [each] = found["sets"]
    assert each["prometheusBytes"] == pytest.approx(taken, rel=0.3)
    assert found["memoryBytes"] >= found["prometheusBytes"] + each["historyBytes"]
    assert found["prometheusBytes"] > each["prometheusBytes"]
