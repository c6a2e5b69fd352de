"""The fixtures, and the skips behind the markers of pytest.ini."""

import contextlib

import pytest

from harness import Cgroup, Daemon, Workload, machine

REQUIREMENTS = {
    "root": machine.lacks_root,
    "tracepoints": machine.lacks_tracepoints,
    "cgroup2": machine.lacks_cgroup2,
    "pmu": machine.lacks_pmu,
    "smp": machine.lacks_smp,
}


def pytest_configure():
    machine.enter_namespace()


def pytest_runtest_setup(item):
    for marker, lacks in REQUIREMENTS.items():
        if item.get_closest_marker(marker) and (reason := lacks()):
            pytest.skip(reason)


@pytest.fixture
def daemon():
    """daemon(config, ...) starts a harness.Daemon, which must stop cleanly after the test."""
    def show_log(started):
        if started.directory.exists():
            print(started.log(), end="")

    def start(*arguments, **options):
        started = stack.enter_context(Daemon(*arguments, **options))
        stack.callback(show_log, started)
        return started

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def workload():
    """workload(...) starts a harness.Workload."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Workload(**options))


@pytest.fixture
def cgroup():
    """An empty harness.Cgroup. All that is in it after the test is killed and removed."""
    if reason := machine.lacks_cgroup2():
        pytest.skip(reason)
    with Cgroup.create() as root:
        yield root
