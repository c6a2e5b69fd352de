#!/usr/bin/env python3
"""Prints a set's samples, with the standard library alone: watch.py SET"""

import json
import os
import signal
import socket
import sys
from collections.abc import Iterator
from typing import Any


def samples(path: str, name: str) -> Iterator[dict[str, Any]]:
    """Varlink is a JSON object and a NUL, each way."""
    call = {"method": "io.counterd.Subscribe", "parameters": {"set": name}, "more": True}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        connection.sendall(json.dumps(call).encode() + b"\0")
        pending = b""
        while data := connection.recv(1 << 16):
            *messages, pending = (pending + data).split(b"\0")
            for reply in map(json.loads, messages):
                if "error" in reply:
                    sys.exit(json.dumps(reply))
                yield reply["parameters"]["sample"]
    sys.exit("the daemon has closed the connection")


def describe(value: dict[str, Any]) -> str:
    if "delta" not in value:
        return f"({value['reason']})"
    exact = "coverage" not in value and not value.get("incomplete")
    return f"{'' if exact else '~'}{value['delta']}"


def escaped(name: str) -> str:
    """Whoever makes a cgroup chooses its name, which may hold a terminal's control characters."""
    return "".join(chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}" for byte in name.encode())


def main(name: str) -> None:
    path = os.environ.get("COUNTERD_SOCKET") or "/run/counterd/io.counterd"
    try:
        for sample in samples(path, name):
            for row in sample["rows"]:
                for event, value in row["values"].items():
                    print(sample["seq"], escaped(row["key"]), event, describe(value), flush=True)
    except OSError as error:
        sys.exit(f"{path}: {error.strerror}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    # Ctrl-C and a closed pipe end it quietly, as they do other programs.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    main(sys.argv[1])
