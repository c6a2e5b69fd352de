"""What a real Prometheus makes of jobs, restarts and bursts."""

import pytest

from harness import GETPPID, wait_for
from harness.prometheus import (DISTRIBUTION, PART, TOTAL, WRITTEN, Server, cgroups, config,
                                free_port, listens, run_once, scrape)

pytestmark = [pytest.mark.prometheus, pytest.mark.tracepoints,
              pytest.mark.alone("a scrape may take only 200 ms")]

DAY = 24 * 3600


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def pair(port, tmp_path_factory):
    """Two servers at one address. The tests share them, as each takes 5 s to begin scraping."""
    with Server(tmp_path_factory.mktemp("fast"), [port]) as fast, \
            Server(tmp_path_factory.mktemp("slow"), [port], "600ms") as slow:
        yield fast, slow


@pytest.fixture
def server(pair):
    return pair[0]


@pytest.fixture
def calls(cgroup):
    """The series of this test alone."""
    return f'{TOTAL}{{event="calls",cgroup=~"{cgroup}/.*"}}'


def jobs(port, cgroup, *lines):
    return config(port, f"cgroup = {cgroup}/*", "by = cgroup", f"event.calls = {GETPPID}",
                  "interval = 50ms", *lines)


def run_job(workload, cgroup, *more):
    group = cgroup.child("job.service")
    w = workload(cgroup=group)
    w.getppid(100_000)
    if more:
        w.run(*more)
    w.exit()
    group.remove()


@pytest.mark.quiet("the daemon is frozen for less than a scrape may take")
def test_both_of_a_pair_see_every_run_from_the_first(daemon, workload, cgroup, port, pair, calls):
    d = daemon(jobs(port, cgroup, WRITTEN))
    for server in pair:
        server.wait_scrapes()
    for run in range(4):
        # Each is over before the next tick or scrape, and the third has a part that is new.
        with d.frozen():
            run_job(workload, cgroup, "occur", 10, 1001 + run // 2, 100)
        pair[1].wait_value(calls, (run + 1) * 100_000)
    parts = [f'{PART}{{part="{fd}",cgroup=~"{cgroup}/.*"}}' for fd in (1001, 1002)]
    for server in pair:
        server.wait_value(parts[1], 2000)
        server.wait_value(calls, 400_000)
        assert server.increase(calls) == 400_000
        assert server.increase(f'{DISTRIBUTION}_count{{cgroup=~"{cgroup}/.*"}}') == 40
        assert list(map(server.increase, parts)) == [2000, 2000]


def test_a_job_that_runs_days_apart(service, workload, cgroup, port, server, calls):
    """Only the daemon's clock jumps. The last gap is longer than an ended row stays."""
    d = service(cgroups(port, cgroup, f"event.calls = {GETPPID}"), start=False)
    for runs, (day, total) in enumerate([(0, 1), (1, 2), (8, 3), (17, 1)], 1):
        d.wrapper = ["unshare", "--time", "--kill-child", f"--monotonic={day * DAY}"]
        try:
            d.start()
            server.wait_scrapes()
            run_once(d, workload, cgroup, 100_000)
            server.wait_value(calls, total * 100_000)
            assert server.increase(calls) == runs * 100_000
        finally:
            # unshare passes no other signal on.
            d.kill()
        wait_for(lambda: not listens(port))
        # A scrape fails, and the series goes stale.
        server.wait_value(calls)


def test_a_job_that_ends_just_before_a_restart(service, workload, cgroup, port, pair, calls):
    d, server = service(jobs(port, cgroup)), pair[0]
    server.wait_scrapes()
    for runs, (end, after_its_tick) in enumerate(
            [(d.kill, True), (d.stop, True), (d.kill, False), (d.stop, False)], 1):
        with pair[0].frozen(), pair[1].frozen():
            run_job(workload, cgroup)
            if after_its_tick:
                d.tick("s"), d.tick("s")
            end()
            d.start()
        server.wait_value(calls, runs * 100_000)
        assert server.increase(calls) == runs * 100_000
    assert scrape(port).get("counterd_set_unscraped_rows_total", set="s") == 0


def test_a_known_total_never_reads_0_again(service, workload, cgroup, port, server, calls):
    """Prometheus would count all of it once more."""
    w = workload(cgroup=cgroup.child("lasting.service"))
    d = service(jobs(port, cgroup))
    w.getppid(1000)
    server.wait_value(calls, 1000)
    d.kill()
    d.start()
    server.wait_scrapes(2)
    d.reload(jobs(port, cgroup, "export = no"))
    server.wait_value(calls)
    d.reload(jobs(port, cgroup))
    server.wait_value(calls, 1000)
    assert server.increase(calls) == 1000
    newcomer = scrape(port, headers={"X-Prometheus-Scrape-Timeout-Seconds": "10"})
    assert [newcomer.get(TOTAL, **labels) for labels in newcomer.labels(TOTAL)] == [1000]


def test_an_inherited_estimate_stays_marked(service, workload, cgroup, port, server, calls):
    def finish(w, group):
        d.wait_counting("s", "calls", group)
        w.faults(500)
        w.exit()
        return d.value("s", "calls", group)

    # Not a tracepoint, where any other tool's BPF program would mark the heir too.
    on_perf = cgroups(port, cgroup, "event.calls = page-faults")
    d = service(on_perf)
    # The perf engine cannot know what this did before it was noticed.
    with d.frozen():
        group = cgroup.child("a")
        w = workload(cgroup=group)
    first = finish(w, group)
    group.remove()
    wait_for(lambda: not d.tick("s")["rows"])
    # Only BPF is sure to count the heir without a mark of its own.
    d.stop()
    d.write_config(on_perf.replace("engine = perf", "engine = bpf"))
    d.start()
    d.wait_counting("s", "calls", cgroup.child("a"))
    heir = finish(workload(cgroup=group), group)
    assert "estimated" in first and "estimated" not in heir
    total = first["total"] + heir["total"]
    server.wait_value(f"{calls} * counterd_event_estimated", total)
    d.kill()
    server.wait_value(calls)
    d.start()
    server.wait_value(f"{calls} * counterd_event_estimated", total)


def test_a_metric_covers_the_ticks_between_scrapes(daemon, workload, port, pair):
    w = workload()
    d = daemon(config(port, f"pid = {w.pid}", f"event.calls = {GETPPID}", "events = task-clock",
                      WRITTEN, "interval = 100ms", "metric.cpus = task-clock / seconds",
                      "metric.ratio = calls / count(w)", "metric.median = p50(w)"))
    d.wait_counting("s", "w")
    for command in ["getppid", 50_000], ["occur", 7, 1001, 128], ["occur", 3, 1001, 4096]:
        w.run(*command)
        d.tick("s"), d.tick("s")
    for server in pair:
        server.wait_scrapes()
        server.wait_value('round(counterd_metric{name="ratio"})', 5000)
        server.wait_value('counterd_metric{name="median"}', 128)
        server.wait_value('counterd_metric{name="cpus"} > bool 0', 1)
