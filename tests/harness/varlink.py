"""A Varlink client that shares no code with the product."""

import contextlib
import fcntl
import json
import queue
import socket
import termios
import threading

from .wait import TIMEOUT, WaitBudget, wait_for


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

    # Replies to any client that had a mark in them.
    n_marked = 0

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

    def all_sent_is_read(self):
        """Whether the daemon has taken from the socket all that was sent to it."""
        return fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)) == bytes(4)

    def _recv(self):
        return self.socket.recv(1 << 16)

    def receive(self):
        """The next message as it came, or None once the daemon has closed the connection."""
        searched = 0
        while (end := self.pending.find(0, searched)) < 0:
            searched = len(self.pending)
            data = self._recv()
            if not data:
                assert not self.pending, f"the connection ended in a message: {self.pending[:200]}"
                return None
            self.pending += data
        text = self.pending[:end].decode()
        del self.pending[:end + 1]
        Client.n_marked += '"incomplete":' in text or '"estimated":' in text
        return json.loads(text)

    def _replies(self):
        def what():
            return f"a stream that skipped {skipped} ticks, and last said {str(reply)[:2000]}"

        budget, reply, skipped = WaitBudget(), None, 0
        while True:
            with budget.waiting(what):
                reply = self.receive()
            if reply is None:
                raise ConnectionResetError("the daemon closed the connection")
            assert set(reply) <= {"parameters", "continues", "error"}, reply
            if "error" in reply:
                raise VarlinkError(reply["error"], reply.get("parameters", {}))
            skipped += reply.get("parameters", {}).get("skipped", 0)
            yield reply.get("parameters", {})
            if not reply.get("continues"):
                return

    def call(self, method, **parameters):
        """The reply's parameters. Raises VarlinkError."""
        self.send(method, parameters)
        return next(self._replies())

    def stream(self, method, **parameters):
        """Sends the call at once, and returns an iterator over the replies' parameters.

        The iterator fails once its waits add up to TIMEOUT.
        """
        self.send(method, parameters, more=True)
        return self._replies()


class EagerClient(Client):
    """Reads on a thread, since the daemon skips samples for a subscriber whose socket is full."""

    def __init__(self, path):
        super().__init__(path)
        self._received = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(self.socket.dup(),), daemon=True).start()

    def _read(self, connection):
        with connection, contextlib.suppress(ConnectionError):
            while True:
                with contextlib.suppress(TimeoutError):
                    if not (data := connection.recv(1 << 16)):
                        break
                    self._received.put(data)
        self._received.put(b"")

    def _recv(self):
        try:
            return self._received.get(timeout=TIMEOUT)
        except queue.Empty:
            raise TimeoutError(f"the daemon sent nothing for {TIMEOUT:g} s") from None

    def close(self):
        # The garbage collector may have closed the socket first.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        super().close()


class Queries:
    """Questions to a daemon, each on a connection of its own. Needs self.socket, a path."""

    def connect(self):
        return Client(self.socket)

    def call(self, method, **parameters):
        with self.connect() as client:
            return client.call(method, **parameters)

    def _stream(self, client, method, parameters):
        def replies():
            with client:
                started = client.stream(method, **parameters)
                if method == "Subscribe":
                    self._wait_handled(client)
                yield
                yield from started

        iterator = replies()
        next(iterator)
        return iterator

    def _wait_handled(self, client):
        """Subscribe has no reply until the next tick, so this asks the socket and the loop."""
        def handled():
            was_read = client.all_sent_is_read()
            self.call("org.varlink.service.GetInfo")
            return was_read

        if not handled():
            wait_for(handled, "the daemon to read a request")

    def stream(self, method, **parameters):
        """Like Client.stream(). Dropping or closing the iterator closes the connection.

        A subscription is in place when this returns.
        """
        return self._stream(self.connect(), method, parameters)

    def samples(self, name, **parameters):
        """An iterator over the samples of the ticks after this call.

        Without `count`, they are kept for the test however late it comes to read them.
        """
        client = self.connect() if "count" in parameters else EagerClient(self.socket)
        replies = self._stream(client, "Subscribe", {"set": name, **parameters})
        return (reply["sample"] for reply in replies)

    def tick(self, name):
        """The sample of a tick that comes after this call."""
        with self.connect() as client:
            return next(client.stream("Subscribe", set=name, count=1))["sample"]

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
