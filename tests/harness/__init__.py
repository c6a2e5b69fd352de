"""Drives the real daemon, counterctl and the exact workload. docs/testing.md has a tour.

The fixtures are in conftest.py. Nothing here needs pytest, so the benchmarks can use it too.
"""

from .cgroup import Cgroup
from .daemon import Daemon, counterctl
from .machine import NOBODY, in_guest, online_cpus
from .paths import BUILD, SOURCE, binary
from .varlink import Client, VarlinkError, row_of
from .wait import TIMEOUT, read_line, time_limit, wait_for
from .workload import (GETPPID, GETPPID_ON_PERF, Workload, getppid_event, workload_argv,
                       workload_path)

__all__ = [
    "BUILD", "GETPPID", "GETPPID_ON_PERF", "NOBODY", "SOURCE", "TIMEOUT", "Cgroup", "Client",
    "Daemon", "VarlinkError", "Workload", "binary", "counterctl", "getppid_event", "in_guest",
    "online_cpus", "read_line", "row_of", "time_limit", "wait_for", "workload_argv",
    "workload_path",
]
