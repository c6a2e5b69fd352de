"""A set for each target, `by` and engine that version 1 of the saved state can hold."""

from typing import NamedTuple


class SetKind(NamedTuple):
    target: str
    by: str
    engine: str

    @property
    def name(self):
        return "-".join(self)

    def lines(self, *, cgroup, process, pid, tid):
        """`cgroup` is a service in a slice. The glob matches that slice's children."""
        parent, _, unit = str(cgroup).rpartition("/")
        target = {"machine": "", "cgroup": f"cgroup = {cgroup}\n", "glob": f"cgroup = {parent}/*\n",
                  "unit": f"unit = {unit}\n", "process": f"process = {process}\n",
                  "pid": f"pid = {pid}\n", "tid": f"tid = {tid}\n"}[self.target]
        return f"[set {self.name}]\n{target}by = {self.by}\nengine = {self.engine}\n"


def _kinds(targets, bys, engines):
    return [SetKind(target, by, engine) for target in targets.split() for by in bys.split()
            for engine in engines.split()]


EVERY_SET = [
    *_kinds("machine", "total cpu core socket node cgroup process thread", "auto"),
    *_kinds("machine", "total cpu cgroup", "perf"),
    *_kinds("cgroup unit", "total cpu cgroup", "auto perf bpf"),
    # For a glob, auto is bpf.
    *_kinds("glob", "total cpu cgroup", "auto perf"),
    *_kinds("process pid tid", "total process thread", "auto perf"),
]


def as_released(sample):
    """A sample without the fields that were added after the first release."""
    def without(fields, *names):
        return {name: value for name, value in fields.items() if name not in names}

    return {**without(sample, "targets"),
            "rows": [without(row, "labels") for row in sample["rows"]]}
