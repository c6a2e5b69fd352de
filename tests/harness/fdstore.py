"""A stand-in for systemd as a service sees it: notices, the fd store, and passed fds."""

import array
import contextlib
import fcntl
import os
import random
import socket
import threading

from .daemon import Daemon
from .wait import START_TIMEOUT, TIMEOUT, wait_for

MAX_FDS_IN_A_MESSAGE = 253
SO_PEEK_OFF = 42


class FdStore:
    """Listens at `path`, for $NOTIFY_SOCKET.

    notices  every message so far, as a dict of its assignments
    fds      what is stored, as (name, fd)
    limit    as FileDescriptorStoreMax: fds past it are dropped without a word
    """

    def __init__(self, path, limit=256):
        self.path = path
        self.limit = limit
        self.notices = []
        self.fds = []
        self._takes_bundles = True
        self._turn = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        os.chmod(path, 0o666)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while True:
            text, fds, _, _ = socket.recv_fds(self._socket, 4096, MAX_FDS_IN_A_MESSAGE)
            if not text:
                return
            with self._turn:
                self._handle(dict(line.split("=", 1) for line in text.decode().splitlines()), fds)

    def _handle(self, notice, fds):
        name = notice.get("FDNAME", "stored")
        if not self._takes_bundles and ("FDSTOREREMOVE" in notice or name.startswith("parcel-")):
            pass
        elif "FDSTOREREMOVE" in notice:
            self.remove(name)
        # Without FDPOLL=0 systemd drops what has hung up, and all of the daemon's sockets have.
        elif "FDSTORE" in notice and notice.get("FDPOLL") == "0":
            while fds and len(self.fds) < self.limit:
                self.fds.append((name, fds.pop(0)))
        self.notices.append(notice)
        # This is also the answer to BARRIER=1.
        for fd in fds:
            os.close(fd)

    def remove(self, name):
        for entry in [entry for entry in self.fds if entry[0] == name]:
            self.fds.remove(entry)
            os.close(entry[1])

    def names(self):
        self.sync()
        return sorted(name for name, _ in self.fds)

    def sync(self):
        """Returns when all that has been sent so far is handled."""
        ours, theirs = socket.socketpair()
        with ours, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            with theirs:
                sender.connect(str(self.path))
                socket.send_fds(sender, [b"X_SYNC=1"], [theirs.fileno()])
            ours.settimeout(TIMEOUT)
            ours.recv(1)

    def stalled(self):
        """A context in which it handles nothing, like a busy PID 1."""
        return self._turn

    @contextlib.contextmanager
    def keeping_its_bundle(self):
        """A context in which it drops new bundles and removes nothing, as if none were sent yet."""
        self.sync()
        self._takes_bundles = False
        yield
        self.sync()
        self._takes_bundles = True

    def values(self, key):
        """What the notices so far have assigned to that key, in order."""
        return [notice[key] for notice in self.notices if key in notice]

    def empty(self):
        """As `systemctl stop` does."""
        for name in self.names():
            self.remove(name)

    def close(self):
        self.empty()
        self._socket.shutdown(socket.SHUT_RD)
        self._thread.join(TIMEOUT)
        self._socket.close()


@contextlib.contextmanager
def passing(named_fds):
    """Yields (wrapper, fds to inherit, variables) that pass these to a command as systemd does."""
    first, count = 3, len(named_fds)
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, first + count + 10) for _, fd in named_fds]
    moves = " ".join(f"{first + index}<&{fd}-" for index, fd in enumerate(copies))
    try:
        yield (["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "bash"], copies,
               {"LISTEN_FDS": count or None,
                "LISTEN_FDNAMES": ":".join(name for name, _ in named_fds)})
    finally:
        for fd in copies:
            os.close(fd)


def messages(sockets):
    """A bundle's messages as (bytes, copies of the fds). No daemon may be starting meanwhile."""
    for fd in sockets:
        with socket.socket(fileno=os.dup(fd)) as holder:
            holder.setsockopt(socket.SOL_SOCKET, SO_PEEK_OFF, 0)
            while (message := holder.recvmsg(4096, 4096, socket.MSG_PEEK))[0]:
                yield message[0], array.array("i", message[1][0][2])


@contextlib.contextmanager
def peek(sockets):
    """Yields copies of the fds in a bundle's sockets."""
    fds = [fd for _, passed in messages(sockets) for fd in passed]
    try:
        yield fds
    finally:
        for fd in fds:
            os.close(fd)


class Service(Daemon):
    """A Daemon under an FdStore, self.store. Each start gets what the last one stored.

    With `activated`, the socket is bound here and passed in, and so outlives each process.
    """

    def __init__(self, config="", *, activated=False, start=True, **options):
        super().__init__(config, start=False, **options)
        self.store = FdStore(self.directory / "notify")
        self.env["NOTIFY_SOCKET"] = self.store.path
        self.listener = None
        self._order = random.Random(1)
        if activated:
            self.listener = socket.socket(socket.AF_UNIX)
            self.listener.bind(str(self.socket))
            self.listener.listen()
        if start:
            try:
                self.start()
            except BaseException:
                self.kill()
                self.close()
                raise

    def spawn(self):
        self.store.sync()
        fds = self.store.fds + ([("varlink", self.listener.fileno())] if self.listener else [])
        self._order.shuffle(fds)
        plain = self.wrapper, self.popen, self.env
        with passing(fds) as (wrapper, inherited, variables):
            self.wrapper = [*self.wrapper, *wrapper]
            self.popen = {**self.popen, "pass_fds": inherited}
            self.env = {**self.env, **variables}
            try:
                super().spawn()
            finally:
                self.wrapper, self.popen, self.env = plain

    def start(self):
        """Starts it, and waits for READY=1."""
        def is_ready():
            assert self.process.poll() is None, (
                f"counterd ended with status {self.process.returncode}:\n{self.log()}")
            return len(self.store.values("READY")) > before

        self.store.sync()
        before = len(self.store.values("READY"))
        self.spawn()
        wait_for(is_ready, lambda: f"counterd to be ready:\n{self.log()}", START_TIMEOUT)

    @contextlib.contextmanager
    def stored(self):
        """Yields what the stored bundles hold, as {fd: what /proc calls it}."""
        self.store.sync()
        with self.store.stalled(), peek(fd for name, fd in self.store.fds
                                        if name.startswith("parcel-")) as fds:
            yield {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in fds}

    def wait_stored(self, counters):
        """Waits for that many perf fds. Those of a late target are stored a moment after it."""
        def all_stored():
            with self.stored() as fds:
                return list(fds.values()).count("anon_inode:[perf_event]") >= counters

        wait_for(all_stored, "the counters to be stored")

    def wait_saved(self, text):
        """Waits for a saved state that has the text, such as the key of a new row."""
        def saved():
            with self.stored() as fds:
                return any(os.fsencode(text) in os.pread(fd, os.fstat(fd).st_size, 0)
                           for fd, target in fds.items() if target.startswith("/memfd:"))

        wait_for(saved, f"{text} to be saved")
        # The loop answers only when it has finished saving.
        self.sets()

    def close(self):
        if self.directory.exists():
            with contextlib.ExitStack() as stack:
                stack.callback(super().close)
                stack.callback(self.store.close)
                if self.listener:
                    stack.callback(self.listener.close)
                if self.process:
                    self.stop()
