"""Decides which tests may run at the same time under pytest-xdist. See docs/testing.md.

One worker runs the tests marked `alone` first, one after the other. Meanwhile the other workers
run the tests that need no privilege, which count nothing that those could disturb. All other tests
wait until the last `alone` test has ended. Tests that have the same group go to one worker.
tools/test.sh gives the tests marked `quiet` a run of their own.
"""

import contextlib
import fcntl
import os
from pathlib import Path

import pytest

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


class Worker:
    """The plugin for one worker. Its lock is on the folder with all workers' temporary files."""

    def __init__(self, config):
        self.lock = os.open(Path(config.option.basetemp).parent, os.O_RDONLY)
        self.niceness = os.getpriority(os.PRIO_PROCESS, 0)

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
        yield
        if runs_alone(item) and not (nextitem and runs_alone(nextitem)):
            fcntl.flock(self.lock, fcntl.LOCK_UN)

    def pytest_sessionfinish(self):
        fcntl.flock(self.lock, fcntl.LOCK_UN)


def configure(config):
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Worker(config))
    elif config.getoption("numprocesses", None) and config.option.dist != "loadgroup":
        raise pytest.UsageError("-n needs --dist=loadgroup, or tests would disturb each other")
