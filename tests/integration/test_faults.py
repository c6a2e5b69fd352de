"""Each allocation and acquiring system call fails in turn. tests/faults/inject.c does it."""

import contextlib
import dataclasses
import re
import shutil

import pytest

from harness import GETPPID, GETPPID_ON_PERF, VarlinkError, getppid_event, row_of, wait_for
from harness.containers import labels_of, wait_named
from harness.faults import (DISK_WRITES, FIRST, OWN_CALLS, SQLITE_ALLOCATIONS, SQLITE_OPENS, STEP,
                            Faults, sum_of)
from harness.installed import unique_name
from harness.measures import SEEK, Measured, new_tag, now
from harness.opened import MEMBER, ROOT, Opened, wait_closed
from harness.prometheus import free_port
from harness.recording import NEVER, seqs, store_of, ticks_of, with_store
from harness.wait import TEST_TIME_LIMIT

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2,
              pytest.mark.time_limit(TEST_TIME_LIMIT * (max(1, 30 / STEP) if STEP else 1))]

# What a client gets when the call that fails is made for it.
INTERRUPTED = (VarlinkError, ConnectionError)


@pytest.fixture
def faults(tmp_path):
    return Faults(tmp_path / "faults")


def sets(task, cgroup, extra=""):
    calls = f"event.calls = {GETPPID} if common_pid == {task.pid}\ninterval = 1h\n{extra}"
    on_perf = "engine = perf\n" + calls.replace(GETPPID, GETPPID_ON_PERF)
    return (f"[set machine]\n{calls}\n[set pid]\npid = {task.pid}\n{calls}\n"
            f"[set plain]\npid = {task.pid}\n{on_perf}\n"
            f"[set perf]\ncgroup = {cgroup}/*\n{on_perf}\n"
            f"[set auto]\ncgroup = {cgroup}/*\nhistory = 1min\n{calls}\n")


# On the perf engine, a glob may miss a brief cgroup whenever its watch is down.
MAY_BE_MARKED = {"perf"}


def try_reload(d, config):
    """Whether it succeeded; None if the connection did not live to tell."""
    try:
        return bool(d.reload(config))
    except VarlinkError as error:
        refused = error.error.endswith("InvalidConfig") or "cannot reload" in str(error)
        return False if refused else None
    except ConnectionError:
        return None


def descriptions(d):
    """List, without the fds of the BPF table, which grows with the machine's cgroups and tasks."""
    return {name: {**entry, "fds": entry["fds"] * (entry["engine"] != "bpf")}
            for name, entry in d.sets().items()}


def other_fds(d, name):
    """How many the daemon has beyond those of one set on the BPF table."""
    return d.fd_count() - d.sets()[name]["fds"]


def test_a_reload_that_fails_anywhere_loses_and_leaks_nothing(service, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    old = sets(w, cgroup)
    new = (sets(w, cgroup, "events = faults, cs\nmetric.m = faults / cs\nalert.a = m > 1") +
           f"[set added]\npid = {w.pid}\nby = thread\nevents = faults, cs\nslots = 1")
    d = service(old, **faults.options)
    d.reload(new)
    d.reload(old)
    before, made, refused = descriptions(d), 0, 0

    n_fds = other_fds(d, "machine")
    for n in faults.sweep(20, at_least=200):
        last = descriptions(d)
        with faults.failing(n):
            succeeded = try_reload(d, new)
        if succeeded is False:
            refused += 1
            assert descriptions(d) == last
            # That moves with each reload that succeeds, which ticks out of turn.
            last["auto"]["kept"] = before["auto"]["kept"] = None
            assert last == before
        else:
            d.reload(old)
        w.getppid(10)
        made += 10
        for name in before:
            value = d.value(name, "calls")
            assert value.get("total") == made, name
            assert name in MAY_BE_MARKED or "estimated" not in value, name

    assert succeeded and (refused or FIRST > 1)
    d.reload(old)
    wait_for(lambda: other_fds(d, "machine") <= n_fds, lambda: f"no leak in {d.fds()}")


def unmarked(measured):
    return dataclasses.replace(measured, marked=False)


def assert_part_of(got, truth):
    assert got.total <= truth.total
    assert not got.parts - truth.parts and not got.buckets - truth.buckets


def assert_exact_or_marked(value, truth):
    """A fault may cost a new row its first counts, but never silently."""
    got = Measured.from_value(value)
    if "total" not in value:
        assert value["reason"]
    elif got.marked:
        assert_part_of(got, truth)
    else:
        assert got == truth


@pytest.mark.parametrize("uid", [ROOT, MEMBER], ids=["root", "member"])
def test_an_open_that_fails_anywhere_loses_and_leaks_nothing(daemon, workload, cgroup, faults, uid):
    w, tag, truth = workload(cgroup=cgroup.child("a")), new_tag(), Measured()
    seeks = f"{SEEK}/sum=offset,key=whence,hist/ if fd == {tag}"
    d = daemon(f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\nevent.n = {seeks}\n"
               "use = ipc\nmetric.m = p99(n)\ninterval = 5ms", **faults.options)
    config = f"by = process\nevent.again = {seeks}\nuse = ipc"
    if uid == ROOT:
        config += f"\nevent.own = {SEEK}/sum=offset,key=whence,hist/ if fd == {tag} && whence < 9"
    Opened(d, config, like="s", row=f"{cgroup}/a", uid=uid).close()
    wait_closed(d)
    n_fds = other_fds(d, "s")

    def try_open(n):
        """[the set], or [None] after a failure. A call that is over its quota is made again."""
        try:
            with faults.failing(n):
                return [stack.enter_context(
                    Opened(d, config, like="s", row=f"{cgroup}/a", uid=uid))]
        except INTERRUPTED as error:
            return "LimitExceeded" not in str(error) and [None]

    for n in faults.sweep(20, at_least=100):
        with contextlib.ExitStack() as stack:
            [opened] = wait_for(lambda: try_open(n), "the quota to allow a call")
            w.seeks(2, tag, n, whence=n % 5)
            truth.add(gain := Measured.of(2 * [(n % 5, n)]))
            # The fault may have ended the set after its first sample.
            with contextlib.suppress(VarlinkError):
                for event in {"n", "again", "own"} & opened.events().keys() if opened else ():
                    assert_exact_or_marked(d.value(opened.name, event, w.pid), gain)
        assert unmarked(now(d, "s", "n", f"{cgroup}/a")) == truth
    assert opened
    wait_closed(d)
    wait_for(lambda: other_fds(d, "s") <= n_fds, lambda: f"no leak in {d.fds()}")


@pytest.mark.parametrize("engine", ["bpf", "perf"])
def test_a_container_is_named_and_counted_despite_a_failure_anywhere(daemon, workload, containers,
                                                                     faults, engine):
    starter, prefix = workload(), unique_name()
    d = daemon(f"[set s]\ncontainer = {prefix}-*\nby = cgroup\nengine = {engine}\n"
               f"event.n = {getppid_event(engine)}\ninterval = 10ms",
               env=faults.options["env"], wrapper=[*containers.wrapper, *faults.options["wrapper"]])
    pod = containers.pod("shop", "cart")

    def has_rows(sample):
        """Without memory for its row, a target of the perf engine is counted as omitted."""
        omitted = sample.get("omittedRows", 0) if engine == "perf" else 0
        return len(sample["rows"]) + omitted == len(made)

    def has_labelled_rows(sample):
        labels = {each.key: each.labels for each in made}
        found = {row["key"]: labels_of(sample, row["key"]) for row in sample["rows"]}
        assert all(found[key].items() <= labels[key].items() for key in found)
        return has_rows(sample) and all(found[key] == labels[key] for key in found)

    for n in faults.sweep(30, at_least=60):
        # Unlike asking again and again, a subscription makes no calls of its own.
        with contextlib.closing(d.samples("s")) as samples, faults.failing(n):
            made = [containers.docker(f"{prefix}-d{n}"), containers.podman(f"{prefix}-p{n}"),
                    pod.container(f"{prefix}-k{n}")]
            for each in made:
                starter.run("in-cgroup", each.cgroup.path, "getppid", 10)
            with contextlib.suppress(*INTERRUPTED):
                next(filter(has_labelled_rows, samples))
        sample = wait_for(lambda: has_labelled_rows(sample := d.read("s")) and sample,
                          lambda: f"three rows with all their labels in {d.read('s')}")
        for row in sample["rows"]:
            assert_exact_or_marked(row["values"]["n"], Measured(10))
            assert engine == "perf" or row["values"]["n"]["total"] == 10
        for each in made:
            each.remove()
        wait_for(lambda: not ((last := d.tick("s"))["rows"] or last.get("omittedRows")),
                 "the rows to go")


def has_ended_or_is_ready(d):
    # The call that fails may be the one that makes the line saying so.
    return d.process.poll() is not None or re.search("ready|: out of memory$", d.log())


def start_and_stop(d, faults, n):
    """The nth call of the start fails. Returns the exit status."""
    d.log_path.write_text("")
    with faults.failing(n):
        d.spawn()
        wait_for(lambda: has_ended_or_is_ready(d), d.log)
    d.process.terminate()
    status = d.wait()
    assert status in (0, 1) and "Sanitizer" not in d.log(), d.log()
    return status


def test_a_start_that_fails_anywhere_leaks_nothing(daemon, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    config = re.sub("syscalls:.*", "faults", sets(w, cgroup))
    d = daemon(config, start=False, **faults.options)

    for n in faults.sweep(50, at_least=200):
        status = start_and_stop(d, faults, n)
        assert d.log()
    assert status == 0


def test_a_restart_that_fails_anywhere_loses_nothing(service, workload, cgroup, faults):
    w = workload(cgroup=cgroup.child("a"))
    d = service(sets(w, cgroup), **faults.options)
    epochs, made = {name: d.read(name)["epoch"] for name in d.sets()}, 0
    for n in faults.sweep(100, at_least=200):
        d.kill()
        w.getppid(10)
        made += 10
        start_and_stop(d, faults, n)
        d.start()
        for name, epoch in epochs.items():
            value = d.value(name, "calls")
            assert (d.read(name)["epoch"], value.get("total")) == (epoch, made), d.log()
            # Plain events on a process are marked by any restart.
            assert name in MAY_BE_MARKED | {"plain"} or "estimated" not in value, (name, d.log())


def assert_stored(ticks, truth, key="all"):
    """A tick for which the ring had no memory is stored without its rows, and says so."""
    whole = [tick for tick in ticks if not tick.get("omittedRows")]
    got = sum_of(whole, "n", key)
    assert seqs(ticks) == list(range(1, len(ticks) + 1))
    assert row_of(whole[-1], key)["values"]["n"]["total"] == truth.total
    assert_part_of(got, truth)
    assert len(whole) < len(ticks) or unmarked(got) == truth


@pytest.mark.parametrize("change", ["reload", "restart"])
def test_parts_names_and_stored_ticks_outlast_a_failure_anywhere(service, workload, containers,
                                                                 faults, tmp_path, change):
    container = containers.docker(unique_name())
    w, tag, truth = workload(cgroup=container.cgroup), new_tag(), Measured()
    old = with_store(tmp_path / "store",
                     f"[set s]\ncontainer = {container.name}\nby = cgroup\ninterval = 1h\n"
                     f"keep = 1d\nevent.n = {SEEK}/sum=offset,key=whence,hist/ if fd == {tag}\n")
    new = old + f"event.pair = {SEEK}/until=syscalls:sys_exit_lseek,key=fd/ if whence > 1\n"
    d = service(old, env=faults.options["env"],
                wrapper=[*containers.wrapper, *faults.options["wrapper"]])
    wait_named(d, "s", container)

    for n in faults.sweep({"reload": 30, "restart": 100}[change], at_least=100):
        w.seeks(2, tag, n, whence=n % 5)
        n_known = len(truth.parts) + len(truth.buckets)
        truth.add(Measured.of(2 * [(n % 5, n)]))
        if change == "reload":
            with faults.failing(n):
                try_reload(d, new)
            d.reload(old)
        else:
            d.kill()
            start_and_stop(d, faults, n)
            d.start()
        value = d.value("s", "n", container.key)
        got = unmarked(Measured.from_value(value))
        if len(truth.parts) + len(truth.buckets) > n_known:
            # There may have been no memory for the new part or bucket.
            assert_exact_or_marked(value, truth)
            truth = got
        # A table that cannot be read at once marks the value, but its counts still arrive.
        assert got == truth, d.log()
        assert labels_of(d.read("s"), container.key).items() <= container.labels.items()

    epoch = d.read("s")["epoch"]
    d.stop()
    d.store.empty()
    d.start()
    assert_stored(ticks_of(d, "s", epoch), truth, container.key)


def answers_about_the_past(d):
    """Of the set `past`, without what says how far back it goes. None for each call that fails."""
    def replies(member, method, **parameters):
        with contextlib.suppress(*INTERRUPTED):
            return [reply[member] for reply in d.stream(method, set="past", **parameters)
                    if reply.get(member)]

    hours = replies("sample", "History", summaries=True, stepUsec=3_600_000_000)
    return {"ticks": replies("sample", "History"), "hours": hours and sum_of(hours, "n"),
            "alerts": replies("firings", "AlertHistory"), "export": replies("alert", "Export")}


@pytest.mark.parametrize(
    "kind, step",
    [(OWN_CALLS, 150), (SQLITE_ALLOCATIONS, 400), (SQLITE_OPENS, 2), (DISK_WRITES, 3)],
    ids=["calls", "sqlite-memory", "sqlite-opens", "full-disk"])
def test_a_store_that_fails_anywhere_loses_nothing(daemon, workload, faults, tmp_path, kind, step):
    """The store is opened, committed to, packed, summarised and read."""
    w, tag, folder, original = workload(), new_tag(), tmp_path / "store", tmp_path / "original"

    def lines(name):
        return (f"[set {name}]\npid = {w.pid}\ninterval = 10ms\nkeep = 1d\nalert.a = n > 0\n"
                f"event.n = {SEEK}/sum=offset,key=whence,hist/ if fd == {tag}\n")

    # It keeps the programs loaded.
    idle = lines("idle").replace("10ms", "1h").replace("keep = 1d\n", "")
    d = daemon(with_store(original, idle + lines("past")), wrapper=faults.options["wrapper"],
               env={**faults.options["env"], **NEVER})
    for whence in range(3):
        w.seeks(5, tag, 1, step=100, whence=whence)
        d.tick("past")
        d.reload()
    d.reload(with_store(original, idle))
    wait_for(lambda: store_of(d)["waitingTicks"] == 0, "the last tick to be stored")
    expected = answers_about_the_past(d)
    assert all(expected.values())
    assert unmarked(expected["hours"]) == Measured.of(
        [(whence, 1 + 100 * i) for whence in range(3) for i in range(5)])
    # So each file has its write-ahead log.
    d.kill()
    d.write_config(with_store("off", idle))
    d.start()

    def close_store(sets):
        d.reload(with_store("off", sets))
        wait_for(lambda: not any(fd.startswith(str(tmp_path)) for fd in d.fds()), d.fds)

    for n in faults.sweep(step, at_least=3 * step):
        close_store(idle + lines("s") + "history = 1h")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(original, folder)
        w.seeks(2, tag, n, whence=1)
        sent = d.tick("s")
        with faults.failing(n, kind):
            try_reload(d, with_store(folder, idle + lines("s") + "history = 1h"))
            answers = answers_about_the_past(d)
        for name, answer in answers.items():
            assert answer in (expected[name], None), (name, d.log())

        # A reload tries a failed commit again.
        d.reload()
        d.reload(with_store(folder, idle))
        wait_for(lambda: store_of(d)["waitingTicks"] == 0 or not d.reload(), lambda: store_of(d))
        assert store_of(d)["lostTicks"] == 0
        close_store(idle)
        d.reload(with_store(folder, idle))
        stored = ticks_of(d, "s")
        assert sent in stored
        assert_stored(stored, Measured.of(2 * [(1, n)]))
        assert answers_about_the_past(d) == expected
        assert "damaged" not in d.log()


UNDISTURBED = pytest.mark.quiet("a stranger's birth makes the daemon allocate")


@UNDISTURBED
def test_a_tick_with_known_parts_and_buckets_allocates_nothing(service, workload, cgroup, faults):
    w, tag = workload(cgroup=cgroup.child("a")), new_tag()
    d = service(f"[daemon]\nprometheus = 127.0.0.1:{free_port()}\n"
                f"[set s]\ncgroup = {cgroup}/*\nby = cgroup\ninterval = 2ms\nhistory = 1min\n"
                f"event.n = {SEEK}/sum=offset,key=whence,hist/\nmetric.slow = p99(n)\n",
                **faults.options)
    streams = d.samples("s"), d.samples("s", intervalUsec=4000)

    def is_steady():
        before = faults.n_calls()
        for i in range(100):
            w.seeks(20, tag, 1, step=50, whence=i % 4)
            for stream in streams[0], streams[0], streams[1]:
                next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")


@pytest.mark.parametrize("target", ["by = cpu", "pid = {pid}", "cgroup = {cgroup}/*\nby = cgroup"],
                         ids=["machine", "pid", "cgroups"])
@UNDISTURBED
def test_a_steady_tick_allocates_and_opens_nothing(service, workload, cgroup, faults, target):
    w = workload(cgroup=cgroup.child("a"))
    d = service(f"[set s]\nevents = faults, cs, {GETPPID}\ninterval = 2ms\nhistory = 1min\n"
                "metric.rate = faults / seconds\nalert.never = rate < 0\n" +
                target.format(pid=w.pid, cgroup=cgroup), **faults.options)
    streams = d.samples("s"), d.samples("s", intervalUsec=4000)

    def is_steady():
        before = faults.n_calls()
        for _ in range(100):
            w.faults(1)
            for stream in streams[0], streams[0], streams[1]:
                next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")


@UNDISTURBED
def test_a_tick_that_waits_for_the_disk_allocates_nothing(service, faults, tmp_path):
    sets = "[set s]\nevents = faults\ninterval = 2ms\nkeep = 1d"
    d = service(with_store(tmp_path / "store", sets),
                env={**faults.options["env"], **NEVER}, wrapper=faults.options["wrapper"])
    stream = d.samples("s")

    def is_steady():
        before = faults.n_calls()
        for _ in range(200):
            next(stream)
        return faults.n_calls() == before

    wait_for(is_steady, "200 ticks with no allocation")
    assert d.call("Status")["store"]["waitingTicks"] >= 200
