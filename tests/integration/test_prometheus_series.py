"""What /metrics says of sets and rows, to a client that is not Prometheus."""

import os
import socket

import pytest

from harness import GETPPID, wait_for
from harness.measures import SEEK, new_tag
from harness.prometheus import (DISTRIBUTION, PART, TOTAL, WRITTEN, cgroups, config, promtool,
                                run_once, scrape)


@pytest.mark.tracepoints
def test_values_are_those_of_the_last_tick(daemon, workload, port):
    w = workload()
    d = daemon(config(port, f"pid = {w.pid}", f"event.calls = {GETPPID}", "events = task-clock",
                      "interval = 20ms", "metric.two = 2 * calls / calls",
                      "metric.never = calls / 0", "alert.quiet = calls < 1",
                      "alert.loud = calls > 1e9"))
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


@pytest.mark.prometheus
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
def test_an_alert_of_the_set_has_no_row(daemon, cgroup, port):
    d = daemon(cgroups(port, cgroup, "events = task-clock", "alert.dead = targets < 1"))
    d.tick("s")
    assert scrape(port).labels("counterd_alert_firing") == [{"set": "s", "alert": "dead"}]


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


@pytest.mark.root
@pytest.mark.parametrize("restart", [False, True])
def test_the_heir_of_a_row_that_was_left_out_is_marked(service, workload, cgroup, port, restart):
    """What the row counted after its last sample is in no series."""
    def served():
        d.tick("s")
        page = scrape(port)
        return [page.get(name, set="s", event="calls", cgroup=str(group))
                for name in (TOTAL, "counterd_event_estimated")]

    def run():
        d.wait_counting("s", "calls", cgroup.child("second"))
        w = workload(cgroup=group)
        w.faults(500)
        w.exit()
        value = d.value("s", "calls", group)
        assert "estimated" not in value
        return value["total"]

    # Not a tracepoint, which any other tool's BPF program would mark.
    keys = [f"cgroup = {cgroup}/*", "by = cgroup", "engine = bpf", "interval = 20ms",
            "event.calls = page-faults"]
    first = cgroup.child("first")
    d = service(config(port, *keys))
    group = cgroup.child("second")
    total = run()
    assert served() == [total, None]
    d.reload(config(port, *keys, "max-rows = 1"))
    workload(cgroup=group).exit()
    assert served() == [total, None]
    if restart:
        d.kill()
        d.start()
    group.remove()
    first.remove()
    wait_for(lambda: not d.tick("s")["rows"])
    total += run()
    assert served() == [total, 1]


@pytest.mark.tracepoints
def test_a_new_target_starts_series_from_0_and_keeps_history(service, workload, cgroup, port):
    """As when an upgrade changes a shipped set. The new total may well pass the old one."""
    def keys(target):
        return config(port, f"cgroup = {target}", "by = cgroup", "interval = 20ms",
                      "history = 5min", f"event.n = {SEEK} if fd == {tag}")

    def served():
        d.tick("s")
        page = scrape(port, headers={"X-Prometheus-Scrape-Timeout-Seconds": "10"})
        return page.get(TOTAL, set="s", event="n", cgroup=str(group))

    tag, group = new_tag(), cgroup.child("a")
    w = workload(cgroup=group)
    d = service(keys(group))
    w.seeks(30, tag, 0)
    wait_for(lambda: served() == 30, served)
    d.stop()
    d.write_config(keys(f"{cgroup}/*") + "remainder = yes\n")
    d.start()
    d.wait_counting("s", "n", group)
    w.seeks(400, tag, 0)
    assert served() == 0
    wait_for(lambda: served() == 400, served)
    for step in {}, {"stepUsec": 10**9}:
        assert sum(row["values"]["n"].get("delta", 0)
                   for reply in d.stream("History", set="s", **step)
                   for row in reply["sample"]["rows"]) == 430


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


@pytest.mark.group("hidden")
@pytest.mark.prometheus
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


@pytest.mark.tracepoints
def test_a_cgroup_has_one_info_for_as_long_as_any_set_serves_it(service, containers, cgroup, port):
    def infos():
        d.tick("s"), d.tick("again")
        return sorted(scrape(port).labels("counterd_cgroup_info"), key=lambda each: each["cgroup"])

    keys = [f"cgroup = {cgroup}/system.slice/*, {cgroup}/kubepods/*/*/*", "by = cgroup",
            "events = cs", "interval = 20ms"]
    app = containers.pod("shop", "cart-7d9f", driver="cgroupfs").container("app")
    web = containers.docker('w"e\\b')
    expected = [{"cgroup": app.key, "container": "app", "container_id": app.id,
                 "pod": "cart-7d9f", "namespace": "shop"},
                {"cgroup": web.key, "container": web.name, "container_id": web.id,
                 "unit": f"docker-{web.id}.scope"}]
    d = service(config(port, *keys, "[set again]", *keys), wrapper=containers.wrapper)
    wait_for(lambda: infos() == expected, infos)
    app.remove()
    web.remove()
    wait_for(lambda: not d.tick("s")["rows"])
    d.kill()
    d.start()
    assert infos() == expected


@pytest.mark.group("cgroups")
@pytest.mark.tracepoints
def test_many_ended_rows_go_through_a_kill(service, cgroup, port):
    """They are more than the saved changes may hold, and more than the limit."""
    d = service(config(port, f"cgroup = {cgroup}/*", "by = cgroup", "events = cs",
                       "interval = 20ms"))
    for batch in range(11):
        groups = [cgroup.child(f"{batch}-{i}.scope") for i in range(100)]
        d.tick("s")
        for group in groups:
            group.remove()
        wait_for(lambda: not d.tick("s")["rows"])
    d.tick("s")
    d.kill()
    d.start()
    page = scrape(port)
    assert {each["cgroup"].split("/")[1] for each in page.labels(TOTAL)} == {
        f"{batch}-{i}.scope" for batch in range(1, 11) for i in range(100)}
    assert [page.get(f"counterd_set_{name}", set="s") for name in (
        "ended_rows", "evicted_rows_total", "unscraped_rows_total")] == [1000, 100, 100]


@pytest.mark.tracepoints
def test_series_do_not_get_ahead_of_their_set(service, workload, cgroup, port):
    """As after a kill between the saving of the two: the set will make that tick again."""
    d = service(cgroups(port, cgroup, f"event.calls = {GETPPID}", "history = 0"))
    run_once(d, workload, cgroup, 500)
    with d.frozen(), d.stored() as fds:
        [(fd, earlier)] = [(os.dup(fd), data) for fd, name in fds.items() if "-state" in name
                           if (data := os.pread(fd, 1 << 20, 0))[16:18] == b"s\0"]
    run_once(d, workload, cgroup, 70)
    d.kill()
    os.pwrite(fd, earlier, 0)
    os.close(fd)
    d.start()
    d.tick("s")
    assert scrape(port).get(TOTAL, set="s", event="calls", cgroup=f"{cgroup}/a") == 500


@pytest.mark.tracepoints
def test_an_ended_row_outlasts_a_start_that_fails(service, workload, cgroup, port):
    d = service(cgroups(port, cgroup, f"event.calls = {GETPPID}"))
    run_once(d, workload, cgroup, 500)
    d.stop()
    with socket.create_server(("127.0.0.1", port)):
        d.spawn()
        assert d.wait() == 1
    d.start()
    assert scrape(port).get(TOTAL, set="s", event="calls", cgroup=f"{cgroup}/a") == 500


@pytest.mark.tracepoints
def test_without_a_store_the_log_counts_what_no_scrape_had(daemon, workload, cgroup, port):
    d = daemon(cgroups(port, cgroup, f"event.calls = {GETPPID}"))
    run_once(d, workload, cgroup, 500)
    d.stop()
    assert "s: no scrape has had the last counts of 1 ended row," in d.log()


@pytest.mark.tracepoints
def test_the_remainder_has_a_name_of_its_own(service, workload, cgroup, port):
    def totals():
        d.tick("s"), d.tick("s")
        page = scrape(port)
        return ([page.get(TOTAL, **labels) for labels in page.labels(TOTAL)],
                page.get("counterd_remainder_events_total", set="s", event="n"),
                len(page.labels("counterd_cgroup_info")),
                page.get("counterd_set_ended_rows", set="s"))

    tag = new_tag()
    keys = [f"cgroup = {cgroup}/in", "by = cgroup", "interval = 20ms",
            f"event.n = {SEEK} if fd == {tag}"]
    inside, outside = workload(cgroup=cgroup.child("in")), workload(cgroup=cgroup.child("out"))
    d = service(config(port, *keys, "remainder = yes"))
    inside.seeks(30, tag, 0)
    outside.seeks(400, tag, 0)
    assert totals() == ([30], 400, 1, 0)
    d.kill()
    d.start()
    assert totals() == ([30], 400, 1, 0)
    d.reload(config(port, *keys, "remainder = no"))
    assert totals() == ([30], None, 1, 0)
