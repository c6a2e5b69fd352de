"""Writeback is done by a kernel thread, and belongs to the cgroup that dirtied the pages."""

import os
import re
import tempfile

from harness.installed import installed
from harness.measures import active, measured, set_with


def io_stat(cgroup, name):
    return sum(map(int, re.findall(rf"\b{name}=(\d+)", (cgroup.path / "io.stat").read_text())))


def test_writeback_goes_to_the_cgroup_that_dirtied_the_pages(daemon, workload, cgroup):
    pages = {cgroup.child("large"): 1000, cgroup.child("small"): 100, cgroup.child("busy"): 0}
    next(iter(pages)).enable("io", "memory")
    tasks = {home: workload(cgroup=home) for home in pages}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        for home in pages:
            open(f"{directory}/{home.path.name}", "x").close()
        os.sync()
        before = {home: (io_stat(home, "wbytes"), io_stat(home, "rbytes")) for home in pages}
        d = installed(daemon, set_with("s", {}, f"cgroup = {cgroup}/*", "by = cgroup", "use = disk",
                                       "events = cgroup-write-bytes, cgroup-read-bytes"))
        for home, n in pages.items():
            tasks[home].run("dirty", n, f"{directory}/{home.path.name}")
        with tasks[home].spinning():
            os.sync()
        got = measured(d, "s")
    for home, n in pages.items():
        written = io_stat(home, "wbytes") - before[home][0]
        assert written >= 4096 * n
        for event in "disk-write-bytes", "cgroup-write-bytes":
            row = got[event][str(home)]
            assert (row.total, row.marked) == (written, False), (event, str(home))
        read = io_stat(home, "rbytes") - before[home][1]
        assert got["cgroup-read-bytes"][str(home)].total == read
    assert active(got["disk-time"]).keys() == {str(home) for home, n in pages.items() if n}
