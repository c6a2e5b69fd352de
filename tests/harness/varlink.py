"""A Varlink client that shares no code with the product."""

import json
import socket

from .wait import TIMEOUT, wait_for


class VarlinkError(Exception):
    def __init__(self, error, parameters):
        super().__init__(f"{error} {parameters}")
        self.error = error
        self.parameters = parameters


def row_of(sample, key="all"):
    """The row with that key, or None. A live row is preferred to a gone one of the same key."""
    rows = [row for row in sample["rows"] if row["key"] == str(key)]
    return min(rows, key=lambda row: row.get("gone", False), default=None)


class Client:
    """One connection. A method with no dot in its name is one of io.counterd."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.pending = bytearray()
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(TIMEOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, method, parameters=None, **flags):
        """Sends a call and does not wait. The flags are `more` and `oneway`."""
        method = method if "." in method else f"io.counterd.{method}"
        message = {"method": method, "parameters": parameters or {}, **flags}
        self.socket.sendall(json.dumps(message).encode() + b"\0")

    def receive(self):
        """The next message as it came, or None once the daemon has closed the connection."""
        searched = 0
        while (end := self.pending.find(0, searched)) < 0:
            searched = len(self.pending)
            data = self.socket.recv(1 << 16)
            if not data:
                assert not self.pending, f"the connection ended in a message: {self.pending[:200]}"
                return None
            self.pending += data
        text = self.pending[:end].decode()
        del self.pending[:end + 1]
        return json.loads(text)

    def _replies(self):
        while True:
            reply = self.receive()
            if reply is None:
                raise ConnectionResetError("the daemon closed the connection")
            assert set(reply) <= {"parameters", "continues", "error"}, reply
            if "error" in reply:
                raise VarlinkError(reply["error"], reply.get("parameters", {}))
            yield reply.get("parameters", {})
            if not reply.get("continues"):
                return

    def call(self, method, **parameters):
        """The reply's parameters. Raises VarlinkError."""
        self.send(method, parameters)
        return next(self._replies())

    def stream(self, method, **parameters):
        """Sends the call at once, and returns an iterator over the replies' parameters."""
        self.send(method, parameters, more=True)
        return self._replies()


class Queries:
    """Questions to a daemon, each on a connection of its own. Needs self.socket, a path."""

    def connect(self):
        return Client(self.socket)

    def call(self, method, **parameters):
        with self.connect() as client:
            return client.call(method, **parameters)

    def stream(self, method, **parameters):
        """Like Client.stream(). Dropping or closing the iterator closes the connection."""
        def replies():
            with self.connect() as client:
                started = client.stream(method, **parameters)
                yield
                yield from started

        iterator = replies()
        next(iterator)
        return iterator

    def samples(self, name, **parameters):
        """Subscribes now, and returns an iterator over the samples."""
        replies = self.stream("Subscribe", set=name, **parameters)
        return (reply["sample"] for reply in replies)

    def tick(self, name):
        """The sample of a tick that comes after this call."""
        return list(self.samples(name, count=1))[0]

    def sets(self):
        """List, by name."""
        return {entry["name"]: entry for entry in self.call("List")["sets"]}

    def events(self, name):
        """The events of one set in List, by name."""
        return {event["name"]: event for event in self.sets()[name]["events"]}

    def read(self, name):
        """A sample that holds all that happened before this call."""
        return self.call("Read", set=name)["sample"]

    def value(self, name, event, key="all"):
        """One Value, now. Empty if there is no such row."""
        row = row_of(self.read(name), key)
        return row["values"][event] if row else {}

    def total(self, name, event, key="all"):
        """One total, now. None if there is no such row, or it has no total."""
        return self.value(name, event, key).get("total")

    def wait_counting(self, name, event, key="all"):
        """Waits until the row exists and the event is measured in it. Returns its total."""
        wait_for(lambda: "delta" in self.value(name, event, key),
                 lambda: f"{event} to count in row {key} of {self.read(name)}")
        return self.total(name, event, key)

    def wait_total(self, name, event, expected, key="all"):
        """Waits until the total has reached `expected`, and asserts that it is no higher."""
        wait_for(lambda: (self.value(name, event, key).get("total", -1) >= expected),
                 lambda: f"{event} to reach {expected}: {self.value(name, event, key)}")
        total = self.total(name, event, key)
        assert total == expected, f"{event} in row {key} is {total}, not {expected}"
