"""Sockets that a socket unit passes, rightly and wrongly."""

import contextlib
import socket

import pytest

from harness.fdstore import passing
from harness.streams import own_set


@pytest.fixture
def activated(daemon):
    """Spawns a daemon with these (name, family) listeners. The first unix one is at d.socket."""
    def spawn(*listeners):
        d = daemon(own_set(), start=False)
        named = []
        for name, family in listeners:
            listener = stack.enter_context(socket.socket(family))
            path = d.directory / "second" if d.socket.exists() else d.socket
            listener.bind(str(path) if family == socket.AF_UNIX else ("127.0.0.1", 0))
            listener.listen()
            named.append((name, listener.fileno()))
        with passing(named) as (d.wrapper, d.popen["pass_fds"], d.env):
            d.spawn()
        return d

    with contextlib.ExitStack() as stack:
        yield spawn


@pytest.mark.parametrize("listeners, message", [
    ([("counterd.socket", socket.AF_UNIX)], '"counterd.socket"; set FileDescriptorName=varlink'),
    ([("varlink", socket.AF_INET)], "exactly one listening unix stream socket"),
    ([("varlink", socket.AF_UNIX)] * 2, "exactly one listening unix stream socket"),
], ids=["misnamed", "tcp", "two"])
def test_a_wrong_socket_unit_stops_the_start(activated, listeners, message):
    d = activated(*listeners)
    assert d.wait() == 1
    assert message in d.log()


def test_a_further_socket_is_only_a_warning(activated):
    d = activated(("varlink", socket.AF_UNIX), ("metrics", socket.AF_INET))
    assert list(d.sets()) == ["own"]
    assert 'not serving the socket named "metrics"' in d.log()
    d.stop()
    assert d.socket.is_socket()
