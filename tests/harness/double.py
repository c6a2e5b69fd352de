"""Runs the programs on a made-up processor, by way of tests/double."""

import os
from pathlib import Path

from .daemon import counterctl
from .machine import TRACEFS, online_cpus, open_tracepoint
from .paths import binary
from .processors import GENERIC, INVALID, UNCORE, X86
from .sysfs import write_tree
from .workload import workload_argv

DEVICES = Path("/sys/bus/event_source/devices")
SIGNAL = "syscalls/sys_enter_write"
# Above the types that a real kernel hands out.
FIRST_TYPE = 200
NO_CPU = INVALID - 1
# libpfm4 looks for PMUs in /sys/devices too.
MOUNTS = f"""mount --bind "$0/pmus" {DEVICES}
    mount --bind "$0/smt" /sys/devices/system/cpu/smt
    mount --rbind /sys/devices "$0/real"
    mount --bind "$0/devices" /sys/devices
    exec "$@"
"""


class Double:
    """Pass `options` to the `daemon` or `service` fixture; ctl() runs counterctl."""

    def __init__(self, processor, directory):
        self.processor = processor
        self.types = {name: FIRST_TYPE + i for i, name in enumerate(processor.pmus)}
        self.core = next(iter(processor.pmus))
        if processor.pmus[self.core].kind == X86:
            self.types[self.core] = 4
        # No process has so many fds, and no other run of the tests has the same ones.
        self.first_fd = 1 << 30 | os.getpid() << 8
        # The last close of a tracepoint is slow.
        self.held = open_tracepoint(SIGNAL)
        self._write(directory)
        self.env = {"COUNTERD_DOUBLE": directory / "rules", "COUNTERD_CPUID": processor.cpuid}
        self.wrapper = ["unshare", "-m", "sh", "-ec", MOUNTS, directory]
        self.options = {"env": self.env, "wrapper": self.wrapper,
                        "program": binary("tests/double/counterd")}

    def close(self):
        self.held.close()

    def cpu_of(self, name):
        """A CPU on which that PMU counts."""
        return online_cpus()[self.processor.pmus[name].cpu or 0]

    def _write(self, directory):
        pmus = {name: self._sysfs(name) for name in self.processor.pmus}
        write_tree(directory, {"pmus": pmus, "devices": pmus, "real": {},
                               "smt": {"active": int(self.processor.smt)},
                               "rules": "\n".join(self._rules())})
        for name in "software", "tracepoint", "breakpoint", "uprobe":
            (directory / "pmus" / name).symlink_to((DEVICES / name).resolve())
        for name in set(os.listdir("/sys/devices")) - set(pmus):
            (directory / "devices" / name).symlink_to(directory / "real" / name)

    def _sysfs(self, name):
        pmu = self.processor.pmus[name]
        files = {"type": self.types[name], "format": pmu.format, "events": pmu.events}
        if pmu.vacant:
            files["cpus"] = ""
        elif pmu.kind == UNCORE or pmu.cpu is not None:
            files["cpumask" if pmu.kind == UNCORE else "cpus"] = self.cpu_of(name)
        elif name == self.core and name != "cpu":
            files["cpus"] = ",".join(map(str, online_cpus()))
        return files

    def _rules(self):
        yield f"signal {int((TRACEFS / 'events' / SIGNAL / 'id').read_text())} {self.first_fd}"
        for name, pmu in self.processor.pmus.items():
            cpu = INVALID if pmu.cpu is None else self.cpu_of(name)
            cpu = NO_CPU if pmu.vacant else cpu
            yield (f"pmu {self.types[name]} {pmu.kind} {cpu} {(1 << pmu.n_general) - 1} "
                   f"{pmu.watchdog} {pmu.shift}")
            for event, code in pmu.generic.items():
                yield "generic {} {} {}".format(*GENERIC[event], code)
            for constraint in pmu.constraints:
                yield "constraint {} {} {} {}".format(*constraint)

    def _commands(self, counts):
        if not all(isinstance(key, str) for key in counts):
            counts = {self.core: counts}
        for name, codes in counts.items():
            yield "pin", self.cpu_of(name)
            for code, n in codes.items():
                yield "occur", n, self.first_fd + self.types[name], code

    def occur(self, task, counts):
        """Has the task cause events: {PMU: {code: n}}, or {code: n} for the first core PMU."""
        for command in self._commands(counts):
            task.run(*command)

    def argv(self, counts):
        """A command that does the same."""
        words = [word for command in self._commands(counts) for word in (",", *command)]
        return workload_argv(*words[1:])

    def ctl(self, *arguments, env=None, **options):
        return counterctl(*arguments, env={**self.env, **(env or {})}, wrapper=self.wrapper,
                          program=binary("tests/double/counterctl"), **options)
