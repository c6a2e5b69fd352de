"""Names from the real Podman, Docker and containerd, and the daemon in a container of theirs."""

import contextlib
import os
import re
import shlex
import uuid
from pathlib import Path

import pytest

from harness import SOURCE, binary, row_of, wait_for, workload_path
from harness.containers import USER, wait_labels
from harness.installed import installed, set_of
from harness.runtimes import IMAGE, WAIT, Runtimes, lacks_runtimes, write_image
from harness.truth import history
from harness.varlink import Queries

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.alone("leaves orphans"),
              pytest.mark.skipif(bool(lacks_runtimes()), reason=str(lacks_runtimes()))]

# runc calls getppid() in the container, but nothing else seeks on this fd.
EVENT = "syscalls:sys_enter_lseek if fd == 7014"
SEEKS = ("seeks", 1000, 7014, 0, 0, 0)


@pytest.fixture
def runtimes(containers):
    with contextlib.closing(Runtimes(containers)) as made:
        yield made


def watching(daemon, containers):
    return installed(daemon, set_of("s", f"cgroup = {containers.cgroup}/**", "by = cgroup",
                                    event=EVENT),
                     set_of("job", "container = job", event=EVENT), wrapper=containers.wrapper)


def last_row_of(d, name, container):
    row, = wait_for(lambda: [row for sample in history(d, name) for row in sample["rows"]
                             if row.get("gone")
                             and row.get("labels", {}).get("container") == container],
                    f"the last row of {container}")
    return row


def check_life(d, run, key_of, *flags):
    """For the commands that Podman and Docker share."""
    run("load", "--input", Runtimes.image)
    id = run("run", "--detach", "--name=web", *flags, IMAGE)
    wait_labels(d, "s", key_of(id), {"container": "web", "containerId": id})
    run("rename", "web", "shop")

    run("run", "--rm", "--name=job", *flags, IMAGE, "/workload", *SEEKS)
    last = last_row_of(d, "s", "job")
    assert last["key"] == key_of(last["labels"]["containerId"])
    assert last["values"]["n"]["total"] == 1000
    assert d.total("job", "n") == 1000

    wait_labels(d, "s", key_of(id), {"container": "shop", "containerId": id})


def test_podman(runtimes, daemon, containers, cgroup):
    check_life(watching(daemon, containers), lambda *words: runtimes.run("podman", *words),
               lambda id: f"{cgroup}/libpod_parent/libpod-{id}")


def test_docker(runtimes, daemon, containers, cgroup):
    runtimes.start_docker()
    check_life(watching(daemon, containers), lambda *words: runtimes.run("docker", *words),
               lambda id: f"{cgroup}/docker/{id}", "--network=none")


@pytest.mark.parametrize("uid", [0, USER], ids=["rootful", "rootless"])
def test_podman_as_a_quadlet_runs_it(runtimes, daemon, containers, cgroup, uid):
    unit = (f"user.slice/user-{uid}.slice/user@{uid}.service/app.slice/web.service" if uid
            else "system.slice/web.service")
    home = cgroup.child(unit).path
    (containers.home(USER) / "run").mkdir(mode=0o700)
    os.chown(containers.home(USER) / "run", USER, USER)
    for path in home, *home.iterdir():
        os.chown(path, uid, uid)
    d = watching(daemon, containers)
    runtimes.run("podman", "load", "--input", runtimes.image, uid=uid)
    id = runtimes.run("podman", "run", "--detach", "--rm", "--cgroups=split", "--name=systemd-web",
                      IMAGE, cgroup=unit, uid=uid)
    key = f"{cgroup}/{unit}/libpod-payload-{id}"
    wait_labels(d, "s", key, {"container": "systemd-web", "containerId": id})
    assert row_of(d.read("s"), key)["labels"]["unit"] == "web.service"


def test_containerd(runtimes, daemon):
    """The daemon shares its cgroup namespace, since ctr's cgroups are known only at the top."""
    runtimes.start_containerd()
    d = installed(daemon, set_of("s", "cgroup = **", "by = cgroup"), wrapper=runtimes.wrapper())
    for namespace in "default", "k8s.io":
        runtimes.run("ctr", "--namespace", namespace, "images", "import", runtimes.image)
    runtimes.run("ctr", "run", "--detach", "--null-io", "--cpu-shares=0", IMAGE, "redis", *WAIT)
    wait_labels(d, "s", "default/redis", {"container": "redis"})

    uid = str(uuid.uuid4())
    key, pod = f"kubepods/burstable/pod{uid}", {"pod": "cart-7d9f", "namespace": "shop"}
    # Its metadata; its cgroup, and the node's network in place of a plugin's.
    sandbox = {1: {1: "cart-7d9f", 2: uid, 3: "shop"}, 8: {1: f"/{key}", 2: {1: {1: 2}}}}
    pause = runtimes.cri("RunPodSandbox", {1: sandbox})
    app = runtimes.cri("CreateContainer", {1: pause, 2: {1: {1: "app"}, 2: {1: IMAGE}}, 3: sandbox})
    runtimes.cri("StartContainer", {1: app})
    wait_labels(d, "s", key, pod)
    wait_labels(d, "s", f"{key}/{pause}", {**pod, "container": "POD", "containerId": pause})
    wait_labels(d, "s", f"{key}/{app}", {**pod, "container": "app", "containerId": app})


def test_the_daemon_in_a_container(runtimes, containers):
    """By the manual's own command."""
    manual = (SOURCE / "docs/containers.md").read_text()
    command = shlex.split(re.search(r"^podman run .*?IMAGE counterd$", manual, re.M | re.S)[0]
                          .replace("\\\n", "").replace("IMAGE", IMAGE))
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        command[2:2] = ["--cap-add", "SYS_ADMIN"]
    write_image(containers.root / runtimes.image[1:],
                {"/workload": workload_path(), "/usr/bin/counterd": binary("daemon/counterd")})
    (containers.root / "run/counterd").mkdir()
    (containers.root / "etc/counterd/counterd.conf").write_text(
        set_of("cgroups", "cgroup = libpod_parent/*", "by = cgroup", event=EVENT)
        + set_of("processes", "process = workload", "by = process", event=EVENT))
    runtimes.run("podman", "load", "--input", runtimes.image)
    own = runtimes.run(*command)

    def log():
        return runtimes.run("sh", "-c", "podman logs counterd 2>&1")

    d = Queries()
    # Its own path is too long for a socket's address.
    d.socket = f"/proc/{runtimes.holder.pid}/root/run/counterd/io.counterd"
    wait_for(lambda: "ready, with 2 sets" in log(), log)
    assert {entry["engine"] for entry in d.sets().values()} == {"bpf"}
    wait_labels(d, "cgroups", f"libpod_parent/libpod-{own}",
                {"container": "counterd", "containerId": own})
    runtimes.run("podman", "run", "--rm", "--name=job", IMAGE, "/workload", *SEEKS)
    for name in "cgroups", "processes":
        assert last_row_of(d, name, "job")["values"]["n"]["total"] == 1000

    epoch = d.read("cgroups")["epoch"]
    runtimes.run("podman", "kill", "--signal", "HUP", "counterd")
    wait_for(lambda: "reloaded" in log(), log)
    assert d.read("cgroups")["epoch"] == epoch
    runtimes.run("podman", "restart", "counterd")
    wait_for(lambda: log().count("ready, with") == 2, log)
    assert d.read("cgroups")["epoch"] != epoch
