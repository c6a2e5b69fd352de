"""The package's life under dpkg and systemd. ./dev package --guest runs this."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, GETPPID, in_guest
from harness.systemd import Unit, run

pytestmark = pytest.mark.skipif(not in_guest(), reason="runs under ./dev package --guest")

# The guest has the libraries, but no record of them.
DPKG = "dpkg", "--force-depends", "--force-architecture"


def repack(directory):
    """Two versions of the host's package, with the guest's programs. Removes the guest's copy."""
    tree = directory / "tree"
    run("dpkg-deb", "--raw-extract", BUILD / "counterd.deb", tree)
    for program in "usr/sbin/counterd", "usr/bin/counterctl":
        shutil.move(f"/{program}", tree / program)
    shutil.rmtree("/etc/counterd")
    for unit in Path("/usr/lib/systemd/system").glob("counterd.*"):
        unit.unlink()
    run("sed", "-i", "/^counterd:/d", *filter(Path.exists, (
        Path("/etc", name) for name in ("passwd", "group", "shadow", "gshadow"))))

    control = tree / "DEBIAN/control"
    for version in "12":
        control.write_text(re.sub("Version: .*", f"Version: {version}", control.read_text()))
        run("dpkg-deb", "-Znone", "--build", tree, directory / f"{version}.deb")
    return directory / "1.deb", directory / "2.deb"


def test_install_upgrade_and_purge(tmp_path, workload):
    first, second = repack(tmp_path)
    task = workload()
    run(*DPKG, "--install", first)
    with Unit() as unit:
        assert json.loads(run("counterctl", "watch", "system", "--count", 1, "--json"))["rows"]
        assert unit.show("UnitFileState") == "enabled"
        unit.write_config(f"[set s]\npid = {task.pid}\nevents = {GETPPID}\n")
        unit.systemctl("reload")
        pid, epoch, socket = unit.pid, unit.read("s")["epoch"], unit.socket.stat()

        task.send("bursts", 1000, 10_000, "getppid", 7)
        run(*DPKG, "--install", second)
        task.wait()
        assert unit.pid not in (0, pid)
        assert (unit.read("s")["epoch"], unit.total("s", GETPPID)) == (epoch, 7000)
        assert unit.socket.stat().st_ctime_ns == socket.st_ctime_ns

    run("systemctl", "start", "counterd")
    assert unit.store.exists()
    run(*DPKG, "--purge", "counterd")
    assert not unit.store.exists()
    assert (unit.pid, unit.socket.exists(), Path("/etc/counterd").exists()) == (0, False, False)
