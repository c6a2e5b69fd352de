"""The fixtures, and the skips and time limits behind the markers of pytest.ini."""

import contextlib
import os
import shutil
import signal

import pytest

import parallel
from harness import SOURCE, Cgroup, Daemon, Workload, machine
from harness.containers import Containers
from harness.double import Double
from harness.fdstore import Service
from harness.processors import PROCESSORS
from harness.prometheus import free_port
from harness.terminal import Terminal
from harness.wait import TEST_TIME_LIMIT, time_limit

REQUIREMENTS = {
    "root": machine.lacks_root,
    "tracepoints": machine.lacks_tracepoints,
    "cgroup2": machine.lacks_cgroup2,
    "pmu": machine.lacks_pmu,
    "smp": machine.lacks_smp,
    "prometheus": lambda: not shutil.which("promtool") and "needs prometheus",
}


def pytest_addoption(parser):
    parallel.add_options(parser)


def pytest_configure(config):
    # nohup and & ignore these, which children would inherit. A handler is not inherited.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.pluginmanager.register(TimeLimits())
    parallel.configure(config)
    machine.enter_namespace()
    if machine.in_guest():
        config.held_events = machine.hold_static_keys()


def guest_only(item):
    return item.path.is_relative_to(SOURCE / "tests/vm")


def boot_of(item):
    """Which of the boots in tools/vm.sh has what the test needs."""
    if item.get_closest_marker("power_cut"):
        return "power-cut"
    if not item.get_closest_marker("pmu"):
        return "plain"
    return "pmu-smp" if item.get_closest_marker("smp") else "pmu"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(guest_only, items):
        item.add_marker("guest")
    # The kernel removes a uprobe some time after its daemon has gone. If a fork is held then, the
    # removal waits for it, and the test that would release it waits for the removal.
    items.sort(key=lambda item: not item.get_closest_marker("holds_fork"))
    if boot := os.environ.get("COUNTERD_BOOT"):
        items[:] = [item for item in items if boot_of(item) == boot]


class TimeLimits:
    """A plugin that fails a test whose setup, call or teardown takes too long."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item):
        marker = item.get_closest_marker("time_limit")
        with time_limit(marker.args[0] if marker else TEST_TIME_LIMIT, item.name):
            yield

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


def pytest_runtest_setup(item):
    if guest_only(item) and not machine.in_guest():
        pytest.skip("changes the machine, so it runs only under ./dev vm")
    for marker, lacks in REQUIREMENTS.items():
        if item.get_closest_marker(marker) and (reason := lacks()):
            # The guest exists to have all of these: a skip there would hide that it is broken.
            (pytest.fail if machine.in_guest() else pytest.skip)(reason)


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
def service():
    """Like `daemon`, for a harness.fdstore.Service."""
    def start(*arguments, **options):
        started = stack.enter_context(Service(*arguments, **options))
        stack.callback(lambda: print(*started.log().splitlines()[-100:], sep="\n"))
        return started

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def workload():
    """workload(...) starts a harness.Workload."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Workload(**options))


@pytest.fixture
def double(tmp_path_factory):
    """double(processor) makes a harness.double.Double, of a Processor or the name of one."""
    def make(processor):
        processor = PROCESSORS[processor] if isinstance(processor, str) else processor
        made = Double(processor, tmp_path_factory.mktemp("double"))
        return stack.enter_context(contextlib.closing(made))

    if reason := machine.lacks_tracepoints() or machine.lacks_smp():
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def cgroup():
    """An empty harness.Cgroup. All that is in it after the test is killed and removed."""
    if reason := machine.lacks_cgroup2():
        pytest.skip(reason)
    with Cgroup.create() as root:
        yield root


@pytest.fixture
def top():
    """top(DAEMON, ARGUMENT...) gives a harness.terminal.Terminal, with ten samples a second."""
    def start(d, *arguments, **options):
        return stack.enter_context(
            Terminal("--socket", d.socket, "top", "--interval", "100ms", *arguments, **options))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def containers(cgroup, tmp_path_factory):
    """A harness.containers.Containers, which makes its cgroups below `cgroup`."""
    return Containers(tmp_path_factory.mktemp("containers"), cgroup)
