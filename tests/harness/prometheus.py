"""Scrapes a daemon's /metrics."""

import contextlib
import http.client
import re
import socket

from .wait import TIMEOUT

SERIES = re.compile(r'(\w+)(?:\{((?:\w+="(?:[^"\\\n]|\\["\\n])*",?)*)\})? (\S+)')
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Page:
    """The text of a scrape. Parsing fails on a malformed line or a repeated series."""

    def __init__(self, text):
        self.text = text
        self.series = {}
        for line in text.removesuffix("\n").split("\n"):
            if line.startswith("#"):
                continue
            match = SERIES.fullmatch(line)
            assert match, line
            key = match[1], frozenset((label, _unescape(value))
                                      for label, value in LABEL.findall(match[2] or ""))
            assert key not in self.series, f"repeated: {line}"
            self.series[key] = float(match[3])

    def get(self, metric, /, **labels):
        """The value of the series with just these labels, or None."""
        return self.series.get((metric, frozenset(labels.items())))

    def labels(self, metric):
        return [dict(labels) for name, labels in self.series if name == metric]


def _unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


def connect(port, host="127.0.0.1"):
    return contextlib.closing(http.client.HTTPConnection(host, port, timeout=TIMEOUT))


def scrape(port, host="127.0.0.1"):
    with connect(port, host) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert response.status == 200
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        return Page(response.read().decode())
