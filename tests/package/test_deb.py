"""What is in the package that $COUNTERD_PACKAGE names. ./dev package runs this."""

import os
import re
import subprocess

import pytest

from harness.systemd import run


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if "COUNTERD_PACKAGE" not in os.environ:
        pytest.skip("runs under ./dev package")
    directory = tmp_path_factory.mktemp("package") / "root"
    run("dpkg-deb", "--raw-extract", os.environ["COUNTERD_PACKAGE"], directory)
    return directory


@pytest.mark.parametrize("pattern", [
    "usr/sbin/counterd",
    "usr/bin/counterctl",
    "**/systemd/system/counterd.service",
    "**/systemd/system/counterd.socket",
    "usr/lib/sysusers.d/counterd.conf",
    "usr/share/counterd/presets/system.conf",
    "usr/share/counterd/strict.conf",
    "usr/share/doc/counterd/CHANGELOG.md",
    "usr/share/doc/counterd/examples/prometheus/alerting.rules.yml",
    "usr/share/bash-completion/completions/counterctl",
    "usr/include/counterd.h",
    "usr/lib/*/libcounterd.so.0",
    "usr/lib/*/pkgconfig/libcounterd.pc",
    "etc/counterd/conf.d",
])
def test_holds(root, pattern):
    assert len(list(root.glob(pattern))) == 1


def test_needs_no_newer_glibc_than_rhel_9_has(root):
    def glibc(control):
        return tuple(map(int, re.search(r"libc6 \(>= ([\d.]+)\)", control)[1].split(".")))

    if os.confstr("CS_GNU_LIBC_VERSION") >= "glibc 2.38":
        pytest.skip("this glibc's own headers ask for new symbols")
    assert glibc((root / "DEBIAN/control").read_text()) <= (2, 34)


def test_an_edited_config_survives_an_upgrade(root):
    assert (root / "DEBIAN/conffiles").read_text().split() == ["/etc/counterd/counterd.conf"]


@pytest.mark.parametrize("page", ["man1/counterctl.1", "man5/counterd.conf.5", "man8/counterd.8"])
def test_man_page_renders(root, page):
    shown = subprocess.run(["man", "--warnings", "-l", root / f"usr/share/man/{page}.gz"],
                           env={**os.environ, "MANWIDTH": "100"}, capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert f"NAME\n       {page[5:-2]} - " in shown.stdout
    assert not [markup for markup in ("```", "](", "|---") if markup in shown.stdout]


def test_the_unit_is_confined(root):
    [unit] = root.glob("**/systemd/system/counterd.service")
    run("systemd-analyze", "security", "--offline=true", "--threshold=22", unit)
