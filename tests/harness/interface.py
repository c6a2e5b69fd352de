"""Checks replies against the types in io.counterd.varlink."""

import collections
import os
import re

from .paths import SOURCE
from .varlink import Client

PATH = SOURCE / "daemon/api/io.counterd.varlink"
SCALARS = {"bool": (bool,), "int": (int,), "float": (int, float), "string": (str,)}


def _fields(text):
    return dict(re.findall(r"(\w+):\s*([^,\s]+)", text))


class Interface:
    """Reads only as much of the language as this interface uses: no type is nested in place."""

    def __init__(self, text):
        text = re.sub(r"#.*", "", text)
        self.types, self.errors = (
            {name: _fields(body)
             for name, body in re.findall(rf"{kind} (\w+) \((.*?)\)", text, re.S)}
            for kind in ("type", "error"))
        methods = re.findall(r"method (\w+)\((.*?)\)\s*->\s*\((.*?)\)", text, re.S)
        self.inputs = {name: _fields(body) for name, body, _ in methods}
        self.outputs = {name: _fields(body) for name, _, body in methods}

    def check_fields(self, fields, value, where):
        assert isinstance(value, dict) and set(value) <= set(fields), f"{where}: {value}"
        for name, kind in fields.items():
            self.check(kind, value.get(name), f"{where}.{name}")

    def check(self, kind, value, where):
        if kind.startswith("?"):
            if value is not None:
                self.check(kind[1:], value, where)
        elif kind.startswith("["):
            index, _, element = kind.partition("]")
            assert isinstance(value, list if index == "[" else dict), f"{where}: {value}"
            for item in value if index == "[" else value.values():
                self.check(element, item, f"{where}[]")
        elif kind in SCALARS:
            assert type(value) in SCALARS[kind], f"{where}: {value!r} is no {kind}"
            assert kind != "int" or -2**63 <= value < 2**63, f"{where}: {value}"
        else:
            self.check_fields(self.types[kind], value, where)

    def check_reply(self, method, reply):
        interface, _, error = reply.get("error", "").rpartition(".")
        if interface == "io.counterd":
            self.check_fields(self.errors[error], reply["parameters"], error)
        elif not error and method in self.outputs:
            self.check_fields(self.outputs[method], reply["parameters"], method)
        assert not (error and reply.get("continues")), reply


INTERFACE = Interface(PATH.read_text())


class CheckedClient(Client):
    def __init__(self, path):
        super().__init__(path)
        self.calls = collections.deque()

    def send(self, method, parameters=None, **flags):
        super().send(method, parameters, **flags)
        if not flags.get("oneway"):
            self.calls.append(method)

    def receive(self):
        reply = super().receive()
        if reply is not None and self.calls:
            INTERFACE.check_reply(self.calls[0], reply)
            if not reply.get("continues"):
                self.calls.popleft()
        return reply


def checked(daemon):
    """Has every reply from this daemon checked from now on."""
    daemon.connect = lambda: CheckedClient(daemon.socket)
    return daemon


def connect_as(daemon, uid):
    """A client whose peer credentials are those of a user. Opens the socket to all. Needs root."""
    daemon.socket.chmod(0o666)
    os.seteuid(uid)
    try:
        return CheckedClient(daemon.socket)
    finally:
        os.seteuid(0)
