"""Decides which tests may run at the same time under pytest-xdist. See docs/testing.md.

One worker runs the tests marked `alone` first, one after the other. Meanwhile the other workers
run the tests that need no privilege, which count nothing that those could disturb. All other tests
wait until the last `alone` test has ended. Tests that have the same group go to one worker.

tools/test.sh then runs the tests marked `quiet`, one at a time. So it does with a test that failed
after the daemon had marked a count, since the tests beside it can be the cause of that mark.
"""

import contextlib
import fcntl
import os
from pathlib import Path

import pytest

from harness.varlink import Client

ALONE = "alone"
# For the tests that run beside those, which take longest and so should not wait for a CPU.
EXTRA_NICENESS = 7


def runs_alone(item):
    return any(map(item.get_closest_marker, (ALONE, "quiet", "holds_fork")))


def is_privileged(item):
    return (any(map(item.get_closest_marker, ("root", "tracepoints", "cgroup2", "pmu"))) or
            not {"cgroup", "double"}.isdisjoint(item.fixturenames))


def has_module_fixture(item):
    return any(definitions[-1].scope == "module"
               for definitions in item._fixtureinfo.name2fixturedefs.values())


def group_of(item):
    if runs_alone(item):
        return ALONE
    # A set with `container =` waits for the name of any new container on the machine.
    if "containers" in item.fixturenames:
        return "containers"
    if marker := item.get_closest_marker("group"):
        return marker.args[0]
    # Each worker would set the fixture up again.
    return item.path.stem if has_module_fixture(item) else None


def name_of(item):
    """Its node id without the group, which pytest-xdist appends."""
    return f"{item.parent.nodeid}::{item.name}"


class Worker:
    """The plugin for one worker. Its lock is on the folder with all workers' temporary files."""

    def __init__(self, config):
        self.lock = os.open(Path(config.option.basetemp).parent, os.O_RDONLY)
        self.niceness = os.getpriority(os.PRIO_PROCESS, 0)
        self.n_marked_before = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items):
        for item in items:
            if group := group_of(item):
                item.add_marker(pytest.mark.xdist_group(group))
        # Groups take longest, so they start before single tests.
        items.sort(key=lambda item: (not runs_alone(item), is_privileged(item), not group_of(item)))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item, nextitem):
        yields = not (runs_alone(item) or is_privileged(item))
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, self.niceness + EXTRA_NICENESS * yields)
        # A shared lock is kept to the end, since a module's fixture outlives its test.
        if runs_alone(item):
            fcntl.flock(self.lock, fcntl.LOCK_EX)
        elif is_privileged(item):
            fcntl.flock(self.lock, fcntl.LOCK_SH)
        self.n_marked_before = Client.n_marked
        yield
        if runs_alone(item) and not (nextitem and runs_alone(nextitem)):
            fcntl.flock(self.lock, fcntl.LOCK_UN)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report, path = (yield).get_result(), item.config.option.disturbed
        if not (path and report.failed and call.when == "call" and
                Client.n_marked > self.n_marked_before):
            return
        with open(path, "a") as names:
            print(name_of(item), file=names)
        failure = call.excinfo.exconly().partition("\n")[0][:200]
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1,
                           f"{item.name} met a mark, and will run alone: {failure}")

    def pytest_sessionfinish(self):
        fcntl.flock(self.lock, fcntl.LOCK_UN)


class Disturbed:
    """The plugin for the run after the workers'. It makes `quiet` what they have put off."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config, items):
        names = set(Path(config.option.disturbed).read_text().splitlines())
        for item in items:
            if name_of(item) in names:
                item.add_marker("quiet")
        if unknown := names - set(map(name_of, items)):
            raise pytest.UsageError(f"cannot find these tests again: {unknown}")


def add_options(parser):
    parser.addoption("--disturbed", metavar="FILE",
                     help="with -n, lists there the tests that failed after a mark, in place of "
                          "failing them; without, makes those tests `quiet`")


def configure(config):
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Worker(config))
    elif not config.getoption("numprocesses", None):
        if config.option.disturbed:
            config.pluginmanager.register(Disturbed())
    elif config.option.dist != "loadgroup":
        raise pytest.UsageError("-n needs --dist=loadgroup, or tests would disturb each other")
