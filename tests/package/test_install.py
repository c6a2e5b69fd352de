"""What `meson install` left in $COUNTERD_PREFIX, with the source gone. ./dev package runs this."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import SOURCE, TIMEOUT, wait_for
from harness.systemd import run
from harness.varlink import Client


@pytest.fixture(scope="module")
def prefix():
    if "COUNTERD_PREFIX" not in os.environ:
        pytest.skip("runs under ./dev package")
    return Path(os.environ["COUNTERD_PREFIX"])


def is_served(socket):
    """The file is there a moment before the daemon listens on it."""
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError), Client(socket):
        return True


@contextlib.contextmanager
def serving(prefix):
    """Yields the socket of a daemon on the installed config."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        socket = Path(directory, "socket")
        with subprocess.Popen([prefix / "sbin/counterd", "--socket", socket]) as daemon:
            try:
                wait_for(lambda: is_served(socket), "the daemon to listen")
                yield socket
            finally:
                daemon.terminate()
            assert daemon.wait(TIMEOUT) == 0


@pytest.mark.root
def test_it_counts_with_the_shipped_config_and_conf_d(prefix):
    (prefix / "etc/counterd/conf.d/mine.conf").write_text("[set mine]\nuse = memory\n")
    with serving(prefix) as socket:
        counterctl = prefix / "bin/counterctl", "--socket", socket
        sets = [json.loads(line) for line in run(*counterctl, "list", "--json").splitlines()]
        # Without BPF, a note on that comes first.
        lines = run(*counterctl, "watch", "system", "--count", 1, "--json").splitlines()
        sample = json.loads(lines[-1])
        services = '"rows":[]' not in run(*counterctl, "read", "services", "--json")
    assert {entry["name"]: entry["state"] for entry in sets} == {
        "system": "counting", "services": "counting" if services else "unmatched",
        "mine": "counting"}
    assert sum(row["values"]["context-switches"]["total"] for row in sample["rows"]) > 0


def test_the_optional_libraries_are_linked_or_not(prefix):
    linked = run("ldd", prefix / "sbin/counterd", prefix / "bin/counterctl")
    found = {name for name in ("libbpf", "libelf", "libncursesw") if name in linked}
    assert len(found) == {"enabled": 3, "disabled": 0}[os.environ["COUNTERD_FEATURES"]], linked
    assert "not found" not in linked


def test_a_program_builds_against_the_library(prefix, tmp_path):
    flags = run("env", f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig",
                "pkg-config", "--cflags", "--libs", "libcounterd").split()
    run("cc", SOURCE / "examples/watch.c", "-o", tmp_path / "watch", *flags,
        f"-Wl,-rpath,{prefix}/lib")
    assert f"{prefix}/lib/libcounterd.so.0" in run("ldd", tmp_path / "watch")


def test_the_unit_names_the_installed_programs(prefix):
    unit = (prefix / "lib/systemd/system/counterd.service").read_text()
    assert f"ExecStart={prefix}/sbin/counterd\n" in unit
    assert f"ExecReload={prefix}/bin/counterctl reload\n" in unit
