"""The /metrics endpoint, the example rules, and a fleet under a real Prometheus."""

import contextlib
import json
import os
import resource
import shutil
import socket
import subprocess
import urllib.parse

import pytest

from harness import GETPPID, NOBODY, SOURCE, TIMEOUT, VarlinkError, wait_for
from harness.capabilities import granting
from harness.prometheus import connect, free_port, scrape
from harness.streams import assert_log_is_limited

EXAMPLES = SOURCE / "examples/prometheus"
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n"
TOTAL = "counterd_events_total"
PART = "counterd_event_part_total"
DISTRIBUTION = "counterd_event_distribution"
WRITTEN = "event.w = syscalls:sys_enter_write/sum=count,key=fd,hist/"

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs prometheus")


@pytest.fixture
def port():
    return free_port()


def config(port, *lines, host="127.0.0.1"):
    return "\n".join(["[daemon]", f"prometheus = {host}:{port}", "[set s]", *lines, ""])


def plain(port, **options):
    return config(port, "events = page-faults:u", f"pid = {os.getpid()}", "interval = 20ms",
                  **options)


def cgroups(port, cgroup, *lines):
    return config(port, f"cgroup = {cgroup}/*", "by = cgroup", "engine = perf", "interval = 20ms",
                  *lines)


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, text=True, cwd=EXAMPLES,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=TIMEOUT)
    assert result.returncode == 0, result.stdout


def dial(port):
    return socket.create_connection(("127.0.0.1", port), TIMEOUT)


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def n_sockets(d):
    return sum(target.startswith("socket:") for target in d.fds())


def run_once(d, workload, cgroup, calls):
    """A service that starts in the cgroup `a`, makes its calls, and is gone from the set."""
    service = cgroup.child("a")
    d.wait_counting("s", "calls", service)
    w = workload(cgroup=service)
    w.getppid(calls)
    w.exit()
    service.remove()
    wait_for(lambda: not d.tick("s")["rows"])


@pytest.mark.tracepoints
def test_values_are_those_of_the_last_tick(daemon, workload, port):
    w = workload()
    d = daemon(config(port, f"pid = {w.pid}", f"event.calls = {GETPPID}", "events = task-clock",
                      "interval = 20ms", "metric.two = calls + 2", "metric.never = 1 / calls",
                      "alert.quiet = calls < 1", "alert.loud = calls > 1e9"))
    w.getppid(1234)
    w.wait_asleep()
    d.tick("s")
    clock = d.tick("s")["rows"][0]["values"]["task-clock"]["total"]
    page = scrape(port)
    assert page.get(TOTAL, set="s", event="calls") == 1234
    assert page.get(TOTAL, set="s", event="task-clock") == pytest.approx(clock / 1e9, rel=1e-12)
    assert page.get("counterd_event_state", set="s", event="task-clock", state="counting",
                    unit="seconds") == 1
    assert page.get("counterd_event_coverage_ratio", set="s", event="calls") == 1
    assert page.get("counterd_metric", set="s", name="two") == 2
    assert page.get("counterd_metric", set="s", name="never") is None
    assert page.labels("counterd_alert_firing") == [{"set": "s", "alert": "quiet"}]
    assert page.get("counterd_alert_rows", set="s", alert="loud") == 0


@pytest.mark.tracepoints
def test_the_peak_is_the_highest_tick(daemon, workload, port):
    w = workload()
    d = daemon(config(port, f"pid = {w.pid}", f"event.calls = {GETPPID}", "interval = 10ms",
                      "history = 1h"))
    for count in 100, 30000, 500:
        w.getppid(count)
        d.tick("s")
    d.tick("s")
    samples = [reply["sample"] for reply in d.stream("History", set="s")]
    highest = max(sample["rows"][0]["values"]["calls"]["delta"] * 1e6 / sample["durationUsec"]
                  for sample in samples)
    assert scrape(port).get("counterd_event_peak_rate", set="s", event="calls") == pytest.approx(
        highest, rel=1e-5)


@pytest.mark.root
def test_not_counted_is_never_zero(daemon, port):
    d = daemon(config(port, "events = page-faults, software/config=999,name=absent/", "by = cpu",
                      "interval = 20ms", "[set dead]", "events = page-faults", "pid = 4194303"))
    d.tick("s")
    page = scrape(port)
    assert {labels["event"] for labels in page.labels(TOTAL)} == {"page-faults"}
    assert page.get("counterd_event_state", set="s", event="absent", state="unsupported") == 1
    assert page.get("counterd_event_coverage_ratio", set="s", event="absent", cpu="0") == 0
    assert page.get("counterd_set_state", set="dead", state="failed", engine="perf") == 1
    assert page.get("counterd_failed_sets") == 1

    d.call("Disable", set="s")
    wait_for(lambda: scrape(port).get("counterd_event_coverage_ratio", set="s",
                                      event="page-faults", cpu="0") == 0)
    assert scrape(port).get("counterd_event_state", set="s", event="page-faults", state="disabled")


@pytest.mark.root
def test_export(daemon, workload, port):
    w = workload(name=b'a"b\\c\n\xff\x1b')
    rest = ["events = page-faults", f"pid = {w.pid}", "by = process", "interval = 20ms"]
    d = daemon(config(port, *rest))
    d.tick("s")
    assert 'set="s"' not in scrape(port).text
    d.reload(config(port, *rest, "export = yes"))
    d.tick("s")
    assert scrape(port).labels("counterd_task_info") == [
        {"set": "s", "process": str(w.pid), "name": 'a"b\\c\n\\xff\\x1b'}]
    d.reload(config(port, *rest))
    assert 'set="s"' not in scrape(port).text


@needs_prometheus
@pytest.mark.tracepoints
def test_hostile_names_pass_promtool(daemon, cgroup, port):
    # Each of the last two pairs has one label, as what is not printable is written \xNN.
    for name in (b'q"uo,te}', b"back\\slash", "é\u202e".encode(), b"\xff", b"\\xff",
                 b"\x1b[2J\r", b"\\x1b[2J\r"):
        cgroup.child(os.fsdecode(name))
    d = daemon(cgroups(port, cgroup, f"events = {GETPPID}, task-clock, cycles",
                       "metric.one = 1", "alert.always = seconds > 0"))
    d.tick("s")
    page = scrape(port)
    promtool("check", "metrics", text=page.text)
    assert page.text.replace("\n", "").isprintable()
    for metric in TOTAL, "counterd_alert_firing":
        assert {labels["cgroup"].split("/")[1] for labels in page.labels(metric)} == {
            'q"uo,te}', "back\\slash", "é\\xe2\\x80\\xae", "\\xff", "\\x1b[2J\\x0d"}


@pytest.mark.cgroup2
def test_a_set_that_may_lack_rows_says_so(daemon, cgroup, port):
    d = daemon(cgroups(port, cgroup, "events = page-faults"))
    d.tick("s")
    assert scrape(port).get("counterd_set_incomplete", set="s") is None
    with d.frozen():
        cgroup.child("brief").remove()
    wait_for(lambda: scrape(port).get("counterd_set_incomplete", set="s") == 1, "the mark")


def test_an_unmatched_set_has_no_total_until_its_first_target(daemon, cgroup, port):
    d = daemon(config(port, f"cgroup = {cgroup}/*", "events = page-faults", "interval = 20ms",
                      "[set machine]", "events = page-faults", "interval = 20ms"))

    def seen():
        d.tick("s")
        page = scrape(port)
        assert page.get("counterd_set_targets", set="machine") is None
        return page.get("counterd_set_targets", set="s"), page.get(TOTAL, set="s",
                                                                   event="page-faults")

    assert seen() == (0, None)
    group = cgroup.child("a")
    wait_for(lambda: seen() == (1, 0), seen)
    group.remove()
    wait_for(lambda: seen() == (0, 0), seen)


@pytest.mark.tracepoints
def test_an_ended_row_stays_and_a_reused_key_adds_to_it(daemon, workload, cgroup, port):
    d = daemon(cgroups(port, cgroup, f"event.calls = {GETPPID}"))
    labels = {"set": "s", "event": "calls", "cgroup": f"{cgroup}/a"}
    for count, total in (500, 500), (70, 570):
        run_once(d, workload, cgroup, count)
        page = scrape(port)
        assert page.get(TOTAL, **labels) == total
        assert page.get("counterd_event_coverage_ratio", **labels) is None


@pytest.mark.tracepoints
def test_a_reused_keys_series_does_not_fall_at_a_restart(service, workload, cgroup, port):
    """rate() would take the fall for a reset, and so all of the row's total for new counts."""
    def total():
        d.tick("s")
        return scrape(port).get(TOTAL, set="s", event="calls", cgroup=f"{cgroup}/a")

    calls = f"event.calls = {GETPPID}"
    d = service(cgroups(port, cgroup, calls))
    run_once(d, workload, cgroup, 500)
    again = cgroup.child("a")
    d.wait_counting("s", "calls", again)
    w = workload(cgroup=again)
    w.getppid(70)
    assert total() == 570
    d.stop()
    d.write_config(cgroups(port, cgroup, "events = page-faults", calls))
    d.start()
    assert total() == 570
    d.kill()
    w.getppid(4)
    d.start()
    assert total() == 574

    # Nor does it rise again by what it had let go of.
    d.reload(cgroups(port, cgroup, calls, "export = no"))
    d.kill()
    d.write_config(cgroups(port, cgroup, calls))
    d.start()
    assert total() == 74


@pytest.mark.root
@pytest.mark.tracepoints
def test_parts_and_buckets_go_on_in_a_reused_key_and_through_a_restart(service, workload, cgroup,
                                                                       port):
    def check():
        d.tick("s")
        page = scrape(port)
        assert {each["part"]: page.get(PART, **each) for each in page.labels(PART)} == {
            "1001": 1021, "1002": 5000}
        assert [page.get(f"{DISTRIBUTION}_bucket", le=le, **labels)
                for le in ("4", "8", "64", "128", "4096", "8192", "+Inf")] == [
                    0, 3, 3, 13, 13, 14, 14]
        assert page.get(f"{DISTRIBUTION}_count", **labels) == 14
        assert page.get(f"{DISTRIBUTION}_sum", **labels) == page.get(TOTAL, **labels) == 6021

    labels = {"set": "s", "event": "w", "cgroup": f"{cgroup}/a"}
    d = service(config(port, f"cgroup = {cgroup}/*", "by = cgroup", "interval = 20ms", WRITTEN))
    first = cgroup.child("a")
    w = workload(cgroup=first)
    d.wait_counting("s", "w", first)
    w.run("occur", 10, 1001, 100)
    w.run("occur", 1, 1002, 5000)
    w.exit()
    first.remove()
    wait_for(lambda: not d.tick("s")["rows"])
    workload(cgroup=cgroup.child("a")).run("occur", 3, 1001, 7)
    check()
    d.kill()
    d.start()
    check()


@needs_prometheus
@pytest.mark.tracepoints
def test_hostile_parts_and_histograms_pass_promtool(daemon, workload, port):
    w = workload()
    d = daemon(config(port, f"pid = {w.pid}", "interval = 20ms", WRITTEN,
                      "event.wait = cpu-wait/key=cause,hist/",
                      "event.names = task:task_rename/key=newcomm/"))
    d.wait_counting("s", "names")
    for name in b'a"} 1\n\\', b"\x1b", b"\\x1b", b"\xff":
        w.run("name", name.hex())
    d.tick("s")
    page = scrape(port)
    promtool("check", "metrics", text=page.text)
    assert {each["part"]: page.get(PART, **each) for each in page.labels(PART)
            if each["event"] == "names"} == {'a"} 1\n\\': 1, "\\x1b": 2, "\\xff": 1}


def test_reload_moves_the_endpoint_or_changes_nothing(daemon, port):
    d = daemon(plain(port))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(VarlinkError) as refusal:
        d.reload(plain(taken.getsockname()[1]).replace("20ms", "30ms"))
    [problem] = refusal.value.parameters["problems"]
    assert problem["line"] == 2 and "choose another port" in problem["message"]
    assert scrape(port).get("counterd_set_interval_seconds", set="s") == 0.02
    assert scrape(port).get("counterd_failed_reloads_total") == 1

    other = free_port()
    with pytest.raises(VarlinkError):
        d.reload(plain(other) + "wrong = 1\n")
    assert not listens(other)
    with dial(port) as old:
        old.sendall(REQUEST)
        d.reload(plain(other))
    assert not listens(port)
    d.tick("s")
    assert scrape(other).labels(TOTAL)

    # One socket under two names: the daemon is in its own way.
    d.reload(plain(other, host="[::ffff:127.0.0.1]"))
    assert scrape(other).labels(TOTAL)
    d.reload(plain(other).split("\n", 2)[2])
    assert not listens(other)


@pytest.mark.root
def test_a_private_file_with_only_the_address_can_be_read_again(daemon, port):
    d = daemon(f"[daemon]\nprometheus = 127.0.0.1:{port}\n", start=False,
               wrapper=granting(NOBODY, ("PERFMON", "DAC_READ_SEARCH")))
    d.directory.chmod(0o777)
    d.config.chmod(0o600)
    d.start()
    assert d.reload() == {"added": [], "changed": [], "removed": []}


def test_a_taken_port_stops_the_start(daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        d = daemon(plain(taken.getsockname()[1]), start=False)
        d.spawn()
        assert d.wait() == 1
    assert "counterd.conf:2: cannot listen for Prometheus" in d.log()


@pytest.mark.parametrize("request_, status", [
    (b"GET /metrics?a=b HTTP/1.0\r\n\r\n", 200),
    (b"HEAD /metrics HTTP/1.0\r\n\r\n", 200),
    (b"GET / HTTP/1.0\r\n\r\n", 404),
    (b"DELETE /metrics HTTP/1.0\r\n\r\n", 501),
    (b"GET /metrics HTTP/1.0\r\nContent-Length: 999999999\r\n\r\n", 413),
    (b"GET /metrics HTTP/1.0\r\nA: " + b"a" * 9000 + b"\r\n\r\n", 400),
    (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
], ids=lambda value: str(value)[:30])
def test_requests(daemon, port, request_, status):
    daemon(plain(port))
    with dial(port) as client:
        client.sendall(request_)
        assert int(client.recv(4096).split()[1]) == status
    assert scrape(port).get("counterd_clients") is not None


def test_surplus_connections_lock_nobody_out(daemon, port):
    d = daemon(plain(port))
    before = n_sockets(d)
    with connect(port) as regular, contextlib.ExitStack() as stack:
        def ask():
            regular.request("GET", "/metrics")
            assert b"counterd_build_info" in regular.getresponse().read()

        ask()
        for i in range(200):
            stack.enter_context(dial(port)).sendall(REQUEST[:i % 20])
        scrape(port)
        ask()
        assert n_sockets(d) <= before + 17
    for _ in range(100):
        with dial(port) as impatient:
            impatient.sendall(REQUEST)
    scrape(port)
    wait_for(lambda: n_sockets(d) <= before)
    assert_log_is_limited(d)


def test_running_out_of_fds(daemon, port):
    d = daemon(plain(port))
    limits = resource.prlimit(d.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(d.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with dial(port) as client:
        client.sendall(REQUEST)
        d.wait_log("Prometheus: cannot accept")
        resource.prlimit(d.pid, resource.RLIMIT_NOFILE, limits)
        assert client.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_scraper_that_never_reads_is_not_listened_to(daemon, port):
    d = daemon(plain(port))
    with dial(port) as deaf:
        deaf.settimeout(1)
        with pytest.raises(OSError):
            for _ in range(2000):
                deaf.sendall(REQUEST * 3000)
        d.tick("s")
        scrape(port)


def test_a_large_page_during_churn_and_reloads(daemon, cgroup, port):
    for i in range(300):
        cgroup.child(f"lasting-{i}")
    events = "events = page-faults, minor-faults, major-faults"
    d = daemon(cgroups(port, cgroup, events))
    for i in range(8):
        cgroup.child("brief").remove()
        with dial(port) as client:
            client.sendall(REQUEST * 20)
            d.reload(cgroups(port, cgroup, events, f"metric.m = {i}"))
        d.tick("s")
        assert sum("lasting" in labels["cgroup"] for labels in scrape(port).labels(TOTAL)) == 900


def test_unread_pages_are_bounded(daemon, cgroup, port):
    deep = cgroup.child("/".join(["x" * 250] * 14))
    for i in range(300):
        deep.child(str(i))
    d = daemon(config(port, f"cgroup = {cgroup}/{'*/' * 14}*", "by = cgroup", "engine = perf",
                      "events = page-faults, minor-faults, major-faults", "interval = 200ms"))
    d.tick("s")
    with contextlib.ExitStack() as stack:
        for _ in range(10):
            stalled = stack.enter_context(dial(port))
            stalled.sendall(REQUEST)
            assert stalled.recv(12) == b"HTTP/1.1 200"
        assert "a scraper that is not reading" in d.log()
        assert len(scrape(port).labels(TOTAL)) == 900


@needs_prometheus
def test_example_rules():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules.test.yml")


@contextlib.contextmanager
def prometheus_server(directory, ports):
    """Runs on the example config, with its targets and intervals replaced. Yields query()."""
    shutil.copytree(EXAMPLES, directory, dirs_exist_ok=True)
    settings = directory / "prometheus.yml"
    settings.write_text(settings.read_text().replace("15s", "200ms").replace(
        "          - 127.0.0.1:9464\n", "".join(f"          - 127.0.0.1:{p}\n" for p in ports)))
    port = free_port()

    def query(expression):
        with contextlib.suppress(ConnectionError), connect(port) as connection:
            connection.request("GET", "/api/v1/query?query=" + urllib.parse.quote(expression))
            if (response := connection.getresponse()).status == 200:
                return [float(each["value"][1]) for each in json.load(response)["data"]["result"]]
        return []

    with subprocess.Popen(["prometheus", f"--config.file={settings}", "--log.level=warn",
                           f"--storage.tsdb.path={directory}/data",
                           f"--web.listen-address=127.0.0.1:{port}"]) as server:
        try:
            yield query
        finally:
            server.kill()


@needs_prometheus
@pytest.mark.tracepoints
def test_a_fleet(daemon, workload, tmp_path):
    ports, workloads = [], [workload() for _ in range(3)]
    for w in workloads:
        ports.append(free_port())
        d = daemon(config(ports[-1], f"pid = {w.pid}", f"event.calls = {GETPPID}",
                          "interval = 10ms", "history = 1h"))
    with prometheus_server(tmp_path, ports) as query:
        wait_for(lambda: query('sum(up{job="counterd"})') == [3], timeout=2 * TIMEOUT)
        workloads[0].getppid(1000)
        workloads[1].getppid(234)
        # 50 ms of work, over before the next scrape.
        workloads[2].run("bursts", 10, 5000, "getppid", 5000)
        wait_for(lambda: query(f"sum({TOTAL})") == [51234], lambda: query(TOTAL))

        busy = [sample for reply in d.stream("History", set="s")
                if (sample := reply["sample"])["rows"][0]["values"]["calls"]["delta"]]
        mean = 50000 * 1e6 / sum(sample["durationUsec"] for sample in busy)
        # A scrape that times out leaves its series stale until the next.
        third = f'{{instance="127.0.0.1:{ports[2]}"}}'
        [peak] = wait_for(lambda: query(f"counterd_event_peak_rate{third}"))
        assert peak >= mean * 0.9999
        wait_for(lambda: query(f"instance_set_event:counterd_event_peak_rate:max5m{third}")
                 == [peak])


@needs_prometheus
@pytest.mark.tracepoints
def test_quantiles_over_hosts_that_hit_different_buckets(daemon, workload, tmp_path):
    ports, workloads = [], [workload() for _ in range(2)]
    for w in workloads:
        ports.append(free_port())
        daemon(config(ports[-1], f"pid = {w.pid}", WRITTEN, "interval = 20ms")).wait_counting(
            "s", "w")
    with prometheus_server(tmp_path, ports) as query:
        wait_for(lambda: query(f"{DISTRIBUTION}_count") == [0, 0], timeout=2 * TIMEOUT)
        workloads[0].run("occur", 90, 1001, 100)
        workloads[1].run("occur", 10, 1002, 5000)
        buckets = f"sum by (le) ({DISTRIBUTION}_bucket)"
        # The middle of each bucket's occurrences is put at the middle of the bucket.
        for share, size in (0.45, 96), (0.95, 6144):
            wait_for(lambda: query(f"round(histogram_quantile({share}, {buckets}))") == [size],
                     lambda: query(buckets))
        # rate() weighs each host by when it was scraped, but the last percent stays in its bucket.
        wait_for(lambda: any(4096 < size <= 8192 for size in query(
            "set_event:counterd_event_distribution:p99_rate5m")))
        wait_for(lambda: query(f'sum({PART}{{part="1002"}})') == [50000])
