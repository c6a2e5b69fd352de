"""The daemon with the privileges of the installed service, and targets that no other test has."""

import contextlib
import secrets
import shutil

from .capabilities import granting
from .cgroup import Cgroup
from .machine import NOBODY, cgroup2_mount
from .wait import wait_for
from .workload import getppid_event, workload_path

# Without CAP_NET_ADMIN, as in counterd.service.
CAPABILITIES = ("PERFMON", "BPF", "SYS_ADMIN", "DAC_READ_SEARCH")
AS_THE_UNIT = granting(NOBODY, CAPABILITIES)


def set_of(name, *lines, engine="auto", event=None, interval="50ms"):
    """The config of a set that keeps all its samples, and calls its event `n`."""
    event = event or getppid_event(engine)
    return "\n".join([f"[set {name}]", f"event.n = {event}", f"engine = {engine}",
                      f"interval = {interval}", "history = 1d", "history-max = 256M", *lines, ""])


def prepare(fixture, *sets, wrapper=(), connector=False):
    """A daemon that is not started yet. `fixture` is `daemon` or `service`.

    `connector` adds CAP_NET_ADMIN, with which the kernel tells the perf engine of new processes.
    """
    user = granting(NOBODY, (*CAPABILITIES, "NET_ADMIN")) if connector else AS_THE_UNIT
    d = fixture("".join(sets), wrapper=[*wrapper, *user], start=False)
    d.directory.chmod(0o777)
    return d


def wait_open(d):
    """Waits until no value of any set is pending."""
    def pending():
        return [name for name in d.sets() for row in d.read(name)["rows"]
                for value in row["values"].values() if value.get("reason") == "pending"]

    wait_for(lambda: not pending(), lambda: f"the sets {pending()} to open")


def installed(fixture, *sets, **options):
    """Like prepare(), but started and counting."""
    d = prepare(fixture, *sets, **options)
    d.start()
    wait_open(d)
    return d


@contextlib.contextmanager
def killed(d):
    """For the length of a block no daemon runs."""
    d.kill()
    yield
    d.start()


def away(d, how):
    return {"frozen": d.frozen, "killed": lambda: killed(d)}[how]()


def unique_name():
    """Short enough for a command name, with 7 bytes to spare."""
    return "t" + secrets.token_hex(4)[:7]


def program_named(directory, name):
    """A copy of the workload, which has that command name from its exec on."""
    return shutil.copy(workload_path(), directory / name)


def new_slice():
    """A Cgroup, for `with`, in which units are found."""
    return Cgroup(cgroup2_mount()).child(f"counterd-test-{unique_name()}.slice")
