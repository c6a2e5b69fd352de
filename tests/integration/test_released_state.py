"""The state of every released version opens whole. tests/state has a recording of each."""

import base64
import fcntl
import json
import os
import re
import socket
import struct
import time
import zlib

import pytest

from harness import SOURCE

pytestmark = [pytest.mark.root, pytest.mark.cgroup2]

NEWEST = int(re.search(r"#define STORE_VERSION (\d+)",
                       (SOURCE / "daemon/service/store_version.h").read_text())[1])


def parcel(version, files):
    fds = [os.memfd_create("recorded", os.MFD_ALLOW_SEALING) for _ in files]
    for fd, file in zip(fds, files):
        os.write(fd, zlib.decompress(base64.b64decode(file["contents"])))
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, file["seals"])
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        socket.send_fds(theirs, [struct.pack(f"8sQQ{len(fds)}Q", b"cntrfds", version, len(fds),
                                             *(file["token"] for file in files))], fds)
    for fd in fds:
        os.close(fd)
    return ours.detach()


def clocks_just_after(recording):
    offsets = (round(recording[name] - time.clock_gettime(clock)) + 2 for name, clock in
               [("monotonic", time.CLOCK_MONOTONIC), ("boottime", time.CLOCK_BOOTTIME)])
    return "unshare --time --kill-child --monotonic={} --boottime={}".format(*offsets).split()


def totals(sample):
    return {row["key"]: row["values"]["page-faults"]["total"] for row in sample["rows"]}


@pytest.mark.parametrize("version", range(1, NEWEST + 1))
def test_totals_history_and_alerts_go_on(service, version):
    recording = json.loads((SOURCE / f"tests/state/version-{version}.json").read_text())
    d = service(recording["config"], wrapper=clocks_just_after(recording), start=False)
    d.store.fds.append(("parcel-1", parcel(version, recording["files"])))
    try:
        d.start()
        for name, seen in recording["history"].items():
            now = d.tick(name)
            assert (now["epoch"], now["generation"]) == (seen[0]["epoch"], 1)
            kept = [reply["sample"] for reply in d.stream("History", set=name)]
            assert kept[:len(seen)] == seen
            assert [sample["seq"] for sample in kept] == list(range(1, len(kept) + 1))
            if "all" in totals(seen[-1]):
                assert totals(now)["all"] >= totals(seen[-1])["all"], name
            else:
                assert {row["key"]: row["values"]["page-faults"]["total"] for sample in kept
                        for row in sample["rows"] if row.get("gone")} == totals(seen[-1]), name
        assert totals(d.tick("perf")) == totals(d.tick("bpf")) == {"all": 1000}

        def lasting(alerts):
            return {(alert["set"], alert["timeUsec"]) for alert in alerts if alert["key"] == "all"}

        assert lasting(next(d.stream("Alerts"))["alerts"]) >= lasting(recording["alerts"]) != set()
    finally:
        # unshare passes no other signal on.
        d.kill()
