"""Real servers under a load that varies, each in a cgroup of its own."""

import contextlib
import http.client
import math
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import Cgroup, wait_for

from .measure import running
from .scrape import free_port, is_listening

NGINX_CONF = """
    daemon off; pid {folder}/pid; worker_processes 2; events {{}}
    http {{
        access_log {folder}/access.log; gzip on; gzip_types *;
        client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
        scgi_temp_path {folder}; uwsgi_temp_path {folder};
        server {{ listen 127.0.0.1:{port}; root {folder}; }}
    }}
"""
N_PAGES = 20


def write_pages(folder):
    for i in range(N_PAGES):
        (folder / f"page{i}").write_text(os.urandom(100 * (i + 1) ** 2).hex())


def nginx(folder, port):
    write_pages(folder)
    (folder / "conf").write_text(NGINX_CONF.format(folder=folder, port=port))
    return ["nginx", "-e", folder / "error.log", "-c", folder / "conf"]


def python(folder, port):
    write_pages(folder)
    return [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", folder, port]


def redis(folder, port):
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder,
            "--save", "30 100"]


def memcached(_, port):
    return ["memcached", "-u", "root", "-l", "127.0.0.1", "-p", port]


def get_pages(port, chance):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while True:
            connection.request("GET", f"/page{chance.randrange(N_PAGES)}",
                               headers={"Accept-Encoding": "gzip"})
            connection.getresponse().read()
            yield


def set_keys(command):
    def requests(port, chance):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            while True:
                value = "x" * chance.randrange(1, 2000)
                connection.sendall(command.format(
                    key=chance.randrange(20000), size=len(value), value=value).encode())
                connection.recv(100)
                yield

    return requests


SET_IN_REDIS = set_keys("SET k{key} {value} EX 60\r\n")
SET_IN_MEMCACHED = set_keys("set k{key} 0 60 {size}\r\n{value}\r\n")

# The server, its client, and the usual number of requests a second.
SERVICES = {
    "nginx": (nginx, get_pages, 40),
    "nginx-quiet": (nginx, get_pages, 0.2),
    "redis": (redis, SET_IN_REDIS, 150),
    "redis-quiet": (redis, SET_IN_REDIS, 0.2),
    "memcached": (memcached, SET_IN_MEMCACHED, 100),
    "python": (python, get_pages, 8),
}


def load(requests, rate, chance, stop):
    """Random arrivals, at a rate that swells and ebbs, and is now and then five times as high."""
    period, burst_ends = chance.uniform(40, 120), 0
    with contextlib.closing(requests):
        for _ in requests:
            now = time.monotonic()
            if chance.random() < 0.01 / rate:
                burst_ends = now + chance.uniform(1, 4)
            swell = math.exp(math.sin(2 * math.pi * now / period)) * (5 if now < burst_ends else 1)
            if stop.wait(chance.expovariate(rate * swell)):
                return


def environment():
    """tools/bench.sh unpacks the servers, since installing them would start them."""
    if not (tree := os.environ.get("COUNTERD_SERVERS")):
        return None
    return {"PATH": f"{tree}/usr/sbin:{tree}/usr/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": ":".join(map(str, Path(tree).glob("usr/lib/*-linux-*")))}


@contextlib.contextmanager
def loaded_servers():
    """Yields the cgroup that has a child for each."""
    with contextlib.ExitStack() as stack:
        root, stop = stack.enter_context(Cgroup.create()), threading.Event()
        threads = []
        for name, (server, client, rate) in SERVICES.items():
            folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
            folder.chmod(0o755)
            stack.enter_context(running(
                ["sh", "-c", 'echo $$ >"$0"; exec "$@"', root.child(name).path / "cgroup.procs",
                 *server(folder, port)],
                env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
            wait_for(lambda: is_listening(port), f"{name} to listen")
            chance = random.Random(name)
            threads.append(threading.Thread(
                target=load, args=(client(port, chance), rate, chance, stop)))
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(stop.set)
        yield root
        assert all(thread.is_alive() for thread in threads), "a client has failed"
