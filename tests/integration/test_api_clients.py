"""The socket file, and clients that misbehave."""

import contextlib
import grp
import json
import math
import os
import resource
import socket
import stat
import threading
import time

import pytest

from harness import NOBODY, TIMEOUT, Client, wait_for
from harness.interface import checked, connect_as
from harness.streams import (assert_contiguous, assert_log_is_limited, own_set, system_calls,
                             wait_clients, wait_ticks)

GET_INFO = json.dumps({"method": "org.varlink.service.GetInfo"}).encode() + b"\0"


@pytest.fixture
def many_fds():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    if before[1] < 4096:
        pytest.skip("needs a hard limit of 4096 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def fails_to_start(daemon, path):
    """Returns what it said."""
    second = daemon(own_set(), start=False)
    second.socket = path
    second.spawn()
    assert second.wait() == 1
    return second.log()


def test_the_socket_is_for_its_owner_and_group_in_a_directory_made_for_it(daemon):
    d = daemon(own_set(), start=False, umask=0o002)
    d.socket = d.directory / "run/counterd/socket"
    d.start()
    assert stat.S_IMODE(d.socket.stat().st_mode) == 0o660
    assert stat.S_IMODE(d.socket.parent.stat().st_mode) == 0o755


@pytest.mark.root
def test_the_group_counterd_gets_the_socket_and_others_cannot_connect(daemon, tmp_path):
    gid = max(group.gr_gid for group in grp.getgrall() if group.gr_gid < 60000) + 1
    (tmp_path / "group").write_text(f"counterd:x:{gid}:\n")
    d = daemon(own_set(), wrapper=["unshare", "--mount", "sh", "-c",
                                   'mount --bind "$0" /etc/group && exec "$@"', tmp_path / "group"])
    assert d.socket.stat().st_gid == gid
    assert "own" in d.ctl("list", uid=NOBODY, groups=[gid]).stdout
    d.ctl("list", uid=NOBODY, status=1)


def test_a_stale_socket_is_replaced(daemon):
    d = daemon(own_set())
    d.kill()
    assert d.socket.is_socket()
    d.start()


def test_a_live_socket_or_another_file_is_never_replaced(daemon):
    d = daemon(own_set())
    assert f"another daemon is already listening on {d.socket}" in fails_to_start(daemon, d.socket)
    assert list(d.sets()) == ["own"]
    (d.directory / "link").symlink_to("nowhere")
    for path in (d.config, d.directory / "link", d.directory):
        before = path.lstat()
        assert f"{path} exists and is not a socket" in fails_to_start(daemon, path)
        assert path.lstat().st_ino == before.st_ino
    assert "too long" in fails_to_start(daemon, d.directory / ("x" * 108))
    assert "Not a directory" in fails_to_start(daemon, d.config / "socket")


def test_a_successors_socket_is_left_at_the_end(daemon):
    first, second = daemon(own_set()), daemon(own_set("second"), start=False)
    first.socket.unlink()
    second.socket = first.socket
    second.start()
    first.stop()
    assert list(second.sets()) == ["second"]


@pytest.mark.parametrize("data, limit", [
    (b"GET / HTTP/1.0\r\n\r\n\0", None),
    (b'{"method":"io.counterd.List","\\u001b[2J\\n":1}\0', None),
    (b"x" * 100_000, "requestBytes"),
    (b"[" * 10_000 + b"\0", "requestDepth"),
], ids=["http", "escapes", "long", "deep"])
def test_bad_requests_cost_only_their_connections(daemon, data, limit):
    d = checked(daemon(own_set()))
    stream = d.stream("Subscribe", set="own", count=10)
    for _ in range(300):
        with d.connect() as client:
            with contextlib.suppress(BrokenPipeError):
                client.socket.sendall(data)
            if limit:
                assert client.receive()["parameters"]["limit"] == limit
            with contextlib.suppress(ConnectionResetError):
                assert client.receive() is None
    assert_contiguous(stream)
    assert f"closing a connection of uid {os.geteuid()}" in d.log()
    assert "\x1b" not in d.log()
    assert_log_is_limited(d)


@pytest.mark.parametrize("rest, logged", [(b"", False), (b"\r\n", False), (GET_INFO[:-1], True)])
def test_a_request_without_its_nul_is_explained(daemon, rest, logged):
    d = daemon(own_set())
    with d.connect() as client:
        client.socket.sendall(GET_INFO + rest)
        client.socket.shutdown(socket.SHUT_WR)
        assert len(list(iter(client.receive, None))) == 1
    assert ("does not end with a NUL" in d.log()) == logged


def test_a_flood_is_slowed_answered_in_full_and_leaves_others_served(daemon):
    d = checked(daemon(own_set()))
    # A burst of two seconds' worth, and then half a second at the full rate.
    count = 25_000
    with d.connect() as flooder:
        def flood():
            # A socket's timeout is for the whole of one sendall().
            for _ in range(count // 100):
                flooder.socket.sendall(GET_INFO * 100)

        started = time.monotonic()
        writer = threading.Thread(target=flood, daemon=True)
        writer.start()
        assert_contiguous(d.stream("Subscribe", set="own", count=10))
        for _ in range(count):
            assert flooder.receive()["parameters"]["product"] == "counterd"
        writer.join(TIMEOUT)
    assert time.monotonic() - started > 0.49


def test_a_client_that_never_reads_is_no_longer_read(daemon):
    d = checked(daemon(own_set()))
    with d.connect() as flooder:
        flooder.socket.setblocking(False)
        sent = 0

        def is_stuck():
            nonlocal sent
            wait_ticks(d, "own", 20)
            try:
                sent += flooder.socket.send(GET_INFO * 2000)
            except BlockingIOError:
                return True
            assert sent < 2 << 20

        wait_for(is_stuck)
    wait_clients(d, 0)


def is_served(client):
    try:
        with contextlib.suppress(BrokenPipeError):
            client.socket.sendall(GET_INFO)
        reply = client.receive()
    except ConnectionResetError:
        return False
    assert "error" not in reply or reply["parameters"]["limit"] == "connections"
    return "error" not in reply


def test_thousands_of_half_open_connections_leak_nothing(daemon, many_fds):
    d = checked(daemon(own_set()))
    wait_clients(d, 0)
    before = len(d.fds())
    with d.connect() as witness, contextlib.ExitStack() as stack:
        witness.call("Status")
        for _ in range(3000):
            client = stack.enter_context(Client(d.socket))
            with contextlib.suppress(BrokenPipeError):
                client.socket.send(b'{"method":')
        with d.connect() as surplus:
            error = surplus.receive()["parameters"]
        assert error["limit"] == "connections"
        assert witness.call("Status")["clients"] == error["value"] >= 500
        assert_contiguous(witness.stream("Subscribe", set="own", count=5))
    wait_for(lambda: len(d.fds()) <= before, "the connections to be closed")
    assert_log_is_limited(d)


def test_only_a_store_takes_fds_from_clients(daemon, tmp_path):
    def n_served():
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(Client(d.socket)) for _ in range(100)]
            return clients[-1].receive()["parameters"]["value"]

    d = daemon(own_set(), rlimits={resource.RLIMIT_NOFILE: (512, 512)})
    with d.connect() as witness:
        witness.call("Status")
        assert n_served() == math.ceil((128 - 49) * 3 / 4)
        d.write_config(f"[daemon]\nstore = {tmp_path}/store\n{own_set()}")
        witness.call("Reload")
        wait_for(lambda: witness.call("Status")["clients"] == 1, "the other clients to go")
        assert n_served() == math.ceil((128 - 68) * 3 / 4)


def test_hundreds_of_subscribers(daemon, many_fds):
    d = checked(daemon(own_set(interval="50ms")))
    streams = [d.stream("Subscribe", set="own", count=3) for _ in range(500)]
    for replies in map(list, streams):
        assert len(replies) == 3
        assert_contiguous(replies)


@pytest.mark.root
def test_users_at_their_limits_leave_others_served_and_fds_to_spare(daemon):
    d = checked(daemon(own_set(), rlimits={resource.RLIMIT_NOFILE: (512, 512)}))
    served = []
    with contextlib.ExitStack() as stack:
        for uid in range(60000, 60010):
            served.append(0)
            while is_served(stack.enter_context(connect_as(d, uid))):
                served[-1] += 1
        assert served[0] > served[1] > served[2] > 0 == served[-1]
        assert d.reload(own_set(events=2))["changed"] == ["own"]
    assert "cannot accept" not in d.log()


@pytest.mark.root
def test_a_failing_accept_neither_spins_nor_loses_the_client(daemon):
    d = checked(daemon(own_set()))
    stream = d.stream("Subscribe", set="own")
    next(stream)
    limits = resource.prlimit(d.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(d.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    started = time.monotonic()
    with system_calls(d) as lines:
        waiting = d.stream("Alerts")
        d.wait_log("cannot accept connections: Too many open files")
        assert_contiguous(next(stream) for _ in range(50))
    tries = sum(line.startswith("accept4(") for line in lines)
    assert 1 <= tries <= 2 + (time.monotonic() - started) * 11
    resource.prlimit(d.pid, resource.RLIMIT_NOFILE, limits)
    assert next(waiting) == {"alerts": []}
    assert d.log().count("cannot accept") == 1


@pytest.mark.root
def test_huge_samples_are_cut_to_16_mib_and_one_users_queues_are_bounded(daemon, workload):
    task = workload()
    task.run("threads", 999)
    metrics = "".join(f"metric.{'m' * 57}{i:03} = 1 / 3\n" for i in range(250))
    d = checked(daemon(own_set() + f"[set huge]\npid = {task.pid}\nby = thread\ninterval = 1h\n"
                       f"max-rows = 1000\nevents = page-faults\n{metrics}"))
    with contextlib.ExitStack() as stack:
        def start_reading(uid):
            """Returns the client, which has not read yet, and the start of its reply."""
            client = stack.enter_context(connect_as(d, uid))
            client.send("Read", {"set": "huge"})
            return client, client.socket.recv(100, socket.MSG_PEEK)

        starts = [start_reading(NOBODY)[1] for _ in range(10)]
        assert b'"sample"' in starts[0] and b'"queuedBytes","value":67108864' in starts[-1]
        with connect_as(d, NOBODY) as same_user:
            assert_contiguous(same_user.stream("Subscribe", set="own", count=3))

        other_user, _ = start_reading(0)
        while not other_user.pending.endswith(b"\0"):
            assert (data := other_user.socket.recv(1 << 20)), "the reply is cut short"
            other_user.pending += data
        assert 15 << 20 < len(other_user.pending) <= 16 << 20
        sample = other_user.receive()["parameters"]["sample"]
        assert len(sample["rows"]) + sample["omittedRows"] == 1000
