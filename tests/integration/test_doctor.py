"""counterctl doctor. Its answers are checked against perf, and on machines made worse."""

import csv
import io
import json
import os
import select
import shutil
import socket
import struct
import subprocess

import pytest

from harness import NOBODY, counterctl, machine

CHECKS = ["kernel", "capabilities", "paranoid", "tracefs", "cgroup2", "bpf", "uprobes", "pmu",
          "counters", "nmi-watchdog", "nohz-full", "fds", "socket"]
NO_SOCKET = "/nonexistent/io.counterd"
# LeakSanitizer does not work under ptrace.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}


def doctor(path=NO_SOCKET, **options):
    """The findings by name."""
    result = counterctl("--socket", path, "doctor", "--json", status=None, **options)
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert [finding["check"] for finding in findings] == CHECKS, result.stderr
    assert result.returncode == any(finding["state"] == "broken" for finding in findings)
    return {finding["check"]: finding for finding in findings}


def after(command):
    """A wrapper that first runs a shell command, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{command}; exec "$@"', "sh"]


def injected(tampering):
    """A wrapper that tampers with each perf_event_open() of the program."""
    return ["strace", "-qq", "-o", os.devnull, "-e", "trace=perf_event_open",
            "-e", f"inject=perf_event_open:{tampering}"]


def perf_counts(*arguments, uid):
    result = subprocess.run([shutil.which("perf"), "stat", "-x,", *arguments, "true"],
                            capture_output=True, text=True, **machine.as_user(uid))
    # perf falls back to user mode without a word, but renames the event.
    return result.returncode == 0 and f",{arguments[-1]}," in result.stderr


def test_formats_agree():
    findings = doctor()
    table = counterctl("--socket", NO_SOCKET, "doctor", status=None).stdout
    text = counterctl("--socket", NO_SOCKET, "doctor", "--csv", status=None).stdout
    expected = [(name, finding["state"]) for name, finding in findings.items()]
    assert [(row["check"], row["state"]) for row in csv.DictReader(io.StringIO(text))] == expected
    lines = [line for line in table.splitlines()[1:] if not line.startswith(" ")]
    assert [tuple(line.split()[:2]) for line in lines] == expected
    assert all(finding.get("fix", "") in table for finding in findings.values())
    counterctl("doctor", "extra", status=2)


@pytest.mark.guest
@pytest.mark.tracepoints
@pytest.mark.cgroup2
def test_root_can_do_everything():
    findings = doctor()
    for name in CHECKS[:7]:
        assert findings[name]["state"] == "ok", findings[name]
    assert str(machine.cgroup2_mount()) in findings["cgroup2"]["detail"]
    assert (findings["pmu"]["state"] == "ok") == (machine.lacks_pmu() is None)


@pytest.mark.guest
def test_user_is_told_what_perf_finds():
    uid = NOBODY if os.geteuid() == 0 else None
    findings = doctor(uid=uid)
    if perf_counts("-a", "-e", "page-faults", uid=uid):
        state, words = "ok", "whole machine"
    elif perf_counts("-e", "page-faults:u", uid=uid):
        state, words = "limited", "its own processes"
    else:
        state, words = "broken", "nothing"
    assert findings["paranoid"]["state"] == state
    assert f"level {machine.paranoid()}" in findings["paranoid"]["detail"]
    assert words in findings["paranoid"]["detail"]
    for name, capability in ("capabilities", "root"), ("bpf", "CAP_BPF"), ("uprobes", "SYS_ADMIN"):
        assert findings[name]["state"] == "limited" and capability in findings[name]["fix"]


@pytest.mark.guest
@pytest.mark.tracepoints
def test_following_the_advice_works():
    def with_capabilities(*names):
        wanted = ",".join(f"+{name}" for name in names)
        return doctor(wrapper=["setpriv", f"--reuid={NOBODY}", f"--inh-caps={wanted}",
                               f"--ambient-caps={wanted}"])

    advice = doctor(uid=NOBODY)
    assert "CAP_DAC_READ_SEARCH" in advice["tracefs"]["fix"]
    needed = "sys_admin" if "CAP_SYS_ADMIN" in advice["paranoid"].get("fix", "") else "perfmon"
    findings = with_capabilities(needed, "bpf", "dac_read_search")
    for name in "paranoid", "tracefs", "bpf":
        assert findings[name]["state"] == "ok", findings[name]
    if needed == "sys_admin":
        assert with_capabilities("perfmon")["paranoid"]["state"] == "broken"


@pytest.mark.tracepoints
@pytest.mark.cgroup2
@pytest.mark.parametrize("kind", ["tracefs", "cgroup2"])
def test_missing_mount(kind):
    # With CAP_SYS_ADMIN, counterd would mount tracefs for itself.
    wrapper = [*after(f"umount -a -l -t {kind},debugfs"), "setpriv", "--bounding-set=-sys_admin"]
    finding = doctor(wrapper=wrapper)[kind]
    assert finding["state"] == "limited" and "not mounted" in finding["detail"]
    assert f"mount -t {kind}" in finding["fix"]


@pytest.mark.root
@pytest.mark.parametrize("value, state", [(0, "ok"), (1, "limited")])
def test_nmi_watchdog(value, state):
    made_up = (f"mount -t tmpfs none /proc/sys/kernel; echo {value} >/proc/sys/kernel/nmi_watchdog;"
               "echo 2 >/proc/sys/kernel/perf_event_paranoid")
    assert doctor(wrapper=after(made_up))["nmi-watchdog"]["state"] == state


def test_seccomp_filter_is_not_blamed_on_the_level():
    findings = doctor(wrapper=injected("error=EPERM"), env=TRACED)
    assert findings["paranoid"]["state"] == "broken" and "seccomp" in findings["paranoid"]["fix"]
    assert findings["pmu"]["detail"].startswith("unknown")


@pytest.mark.root
def test_pmu_that_opens_but_does_not_count():
    software, size, dummy = 1, 64, 9
    attr = struct.pack("IIQ", software, size, dummy).hex()
    finding = doctor(wrapper=injected(f"poke_enter=@arg1={attr}"), env=TRACED)["pmu"]
    assert finding["state"] == "broken" and "counted 0 in a loop" in finding["detail"]


def test_low_fd_limit():
    finding = doctor(wrapper=["prlimit", "--nofile=99:200"])["fds"]
    assert finding["state"] == "limited" and "200" in finding["detail"]


@pytest.mark.root
def test_socket(daemon):
    path = daemon(start=False).socket
    assert "systemctl start" in doctor(path)["socket"]["fix"]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        path.chmod(0o660)
        assert doctor(path)["socket"]["state"] == "ok"
        assert "group counterd" in doctor(path, uid=NOBODY)["socket"]["fix"]
        # A connection would start a daemon that waits on its socket.
        assert select.select([listener], [], [], 0)[0] == []
    for not_served in path, path.parent, "/" + "x" * 200:
        assert doctor(not_served)["socket"]["state"] == "limited"
