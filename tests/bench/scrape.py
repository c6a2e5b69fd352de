"""What a Prometheus scrape costs, beside node_exporter's perf collector."""

import contextlib
import http.client
import socket
import subprocess
import time

from harness import Daemon, wait_for

from .measure import compare, cpu_usec, judge, rss_mb, running

# The software events that node_exporter counts.
EVENTS = "page-faults, context-switches, cpu-migrations, minor-faults, major-faults"
SCRAPES = 100


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def counterd(rows="by = cpu"):
    port = free_port()
    with Daemon(f"[daemon]\nprometheus = 127.0.0.1:{port}\n"
                f"[set s]\nevents = {EVENTS}\n{rows}") as daemon:
        daemon.tick("s")
        yield daemon.pid, port, b"counterd_events_total{"


@contextlib.contextmanager
def node_exporter():
    port = free_port()
    with running(["prometheus-node-exporter", "--collector.disable-defaults", "--collector.perf",
                  f"--web.listen-address=127.0.0.1:{port}"], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: is_listening(port), "node_exporter to listen")
        yield process.pid, port, b"node_perf_page_faults_total{"


def take(subject):
    pid, port, series = subject

    def scrape_times(n):
        for _ in range(n):
            connection.request("GET", "/metrics")
            assert series in connection.getresponse().read()
            time.sleep(0.02)

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        scrape_times(10)
        before = cpu_usec(pid)
        scrape_times(SCRAPES)
        return {"us a scrape": (cpu_usec(pid) - before) / SCRAPES, "MB": rss_mb(pid)}


def scrape():
    """5 events by cpu, scraped over one connection"""
    ours, theirs = compare({"counterd": counterd, "node_exporter": node_exporter}, take).values()
    judge("times less CPU", theirs["us a scrape"] / ours["us a scrape"], at_least=3)
    judge("share of its memory", ours["MB"] / theirs["MB"], at_most=0.5)
