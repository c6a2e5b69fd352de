#!/usr/bin/env python3
"""Prints a set's samples, with the standard library alone: watch.py SET"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from typing import Any


def samples(name: str) -> Iterator[dict[str, Any]]:
    """Varlink is a JSON object and a NUL, each way."""
    call = {"method": "io.counterd.Subscribe", "parameters": {"set": name}, "more": True}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ.get("COUNTERD_SOCKET") or "/run/counterd/io.counterd")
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
    return f"{'~' if 'coverage' in value else ''}{value['delta']}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for sample in samples(sys.argv[1]):
        for row in sample["rows"]:
            for event, value in row["values"].items():
                print(sample["seq"], row["key"], event, describe(value), flush=True)
