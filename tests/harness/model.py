"""Real cgroups and tasks that are changed at random, and what each set must count of them."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Callable

from .cgroup import Cgroup
from .installed import program_named, set_of
from .machine import in_guest

UNITS, MOST_TASKS = 3, 16


@dataclass(eq=False)
class Thread:
    task: object
    name: str
    process: "Process"


@dataclass(eq=False)
class Process:
    """`matched` and `descends`: whether it belongs to the `process` and to the `pid` target."""
    cgroup: Cgroup
    matched: bool = False
    descends: bool = False
    threads: list = field(default_factory=list)

    @property
    def main(self):
        return self.threads[0]

    @property
    def pid(self):
        return self.main.task.pid


@dataclass
class Target:
    """For a thread, covers() says whether it counts now, and evident() whether /proc shows that.

    A target of cgroups has matches() for a cgroup's name.
    """
    line: str
    ways: str
    covers: Callable
    evident: Callable = None
    matches: Callable = None


def lineage(cgroup):
    parts = cgroup.name.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts) + 1)]


class Model:
    """Each step changes the machine and the model alike, and returns what it did, or None.

    truth[SET] has the totals by row: by (key, id) for a cgroup, and otherwise by key.
    """

    def __init__(self, rng, root, prefix, workload, directory):
        self.rng, self.root, self.prefix, self.workload = rng, root, prefix, workload
        self.names = [f"{prefix}-yes1", f"{prefix}-yes2", f"{prefix}-no1", f"{prefix}-no2"]
        self.programs = {name: program_named(directory, name) for name in self.names}
        self.cpus = sorted(os.sched_getaffinity(0))
        self.outside = root.child("outside")
        self.cgroups = {cgroup.name: cgroup for cgroup in (self.outside, self._unit(0))}
        self.processes = []
        # The first never exits, so that the pid and tid sets can always be opened.
        self.listed = [self._start(self.names[2], self.outside),
                       self._start(self.names[3], self._unit(0))]
        self._start(self.names[0], self._unit(0))
        self.tids = {self.listed[0].main, self._add_thread(self.listed[1].main)}
        for process in self.listed:
            process.descends = True
        self.targets = self._targets()
        self.truth = {f"{title}-by-{by}": Counter() for title, target in self.targets.items()
                      for by in target.ways.split()}

    def _targets(self):
        def of_cgroups(line, ways, matches):
            return Target(line, ways, lambda t: any(map(matches, lineage(t.process.cgroup))),
                          matches=matches)

        def is_unit(name):
            return name.endswith(".service")

        tasks, every = "total process thread", "total cpu cgroup process thread"
        first, second = (f"{self.root}/{self.prefix}-{number}.service" for number in (0, 1))
        pids = ", ".join(str(process.pid) for process in self.listed)
        tids = ", ".join(sorted(str(thread.task.tid) for thread in self.tids))
        return {
            "process": Target(f"process = {self.prefix}-yes*", tasks, lambda t: t.process.matched,
                              lambda t: "-yes" in t.process.main.name),
            "pid": Target(f"pid = {pids}", tasks, lambda t: t.process.descends,
                          lambda t: t.process in self.listed),
            "tid": Target(f"tid = {tids}", tasks, self.tids.__contains__, self.tids.__contains__),
            "units": of_cgroups(f"unit = {self.prefix}-*.service", every, is_unit),
            "unit": of_cgroups(f"unit = {self.prefix}-1", "total cgroup process", second.__eq__),
            "cgroup": of_cgroups(f"cgroup = {first}", every, first.__eq__),
            "tree": of_cgroups(f"cgroup = {self.root}/**", "total cgroup thread",
                               lambda name: "/" in name),
        }

    def sets(self, engine):
        """The config of each set that the engine serves, by name."""
        return {f"{title}-by-{by}": set_of(f"{title}-by-{by}", target.line, f"by = {by}",
                                           engine=engine, interval="1s" if in_guest() else "100ms")
                for title, target in self.targets.items() for by in target.ways.split()
                if not (engine == "perf" and target.matches and by in ("process", "thread"))}

    def _cgroup_row(self, name):
        return name, self.cgroups[name].path.stat().st_ino

    def _rows(self, target, by, thread, cpu):
        if by == "cgroup":
            return [self._cgroup_row(name) for name in lineage(thread.process.cgroup)
                    if target.matches(name)]
        return [str({"total": "all", "cpu": cpu, "process": thread.task.pid,
                     "thread": thread.task.tid}[by])]

    def evident_rows(self, name):
        """The rows of a set that even the perf engine must have: their targets can be seen now."""
        title, by = name.split("-by-")
        target = self.targets[title]
        if by in ("total", "cpu"):
            return set(self.truth[name])
        if by == "cgroup":
            return {self._cgroup_row(each) for each in self.cgroups if target.matches(each)}
        return {row for thread in filter(target.evident, self._threads())
                for row in self._rows(target, by, thread, None)}

    def _unit(self, number):
        return self.root.child(f"{self.prefix}-{number}.service")

    def _threads(self):
        return [thread for process in self.processes for thread in process.threads]

    def _any_cgroup(self):
        return self.rng.choice(list(self.cgroups.values()))

    def _has_room(self):
        return len(self._threads()) < MOST_TASKS

    def _name(self, thread, name):
        thread.name = name
        thread.process.matched |= "-yes" in thread.process.main.name

    def _add_process(self, task, name, process):
        process.threads.append(Thread(task, name, process))
        self._name(process.main, name)
        self.processes.append(process)
        return process

    def _start(self, name, cgroup):
        task = self.workload(path=self.programs[name], cgroup=cgroup)
        return self._add_process(task, name, Process(cgroup))

    def _add_thread(self, maker):
        maker.process.threads.append(Thread(maker.task.thread(), maker.name, maker.process))
        return maker.process.threads[-1]

    def _call(self, thread):
        calls, cpu = self.rng.randint(1, 2000), self.rng.choice(self.cpus)
        thread.task.pin(cpu)
        thread.task.getppid(calls)
        for title, target in self.targets.items():
            if target.covers(thread):
                for by in target.ways.split():
                    for row in self._rows(target, by, thread, cpu):
                        self.truth[f"{title}-by-{by}"][row] += calls
        return f"{thread.task.pid}/{thread.task.tid} calls getppid {calls} times on CPU {cpu}"

    def _then_call(self, text, thread):
        """What comes right after a change is the most easily lost."""
        return f"{text}; {self._call(thread)}" if self.rng.random() < 0.7 else text

    def burst(self):
        return self._call(self.rng.choice(self._threads()))

    def make_cgroup(self):
        number = self.rng.randrange(UNITS)
        name = f"{self.root}/{self.prefix}-{number}.service"
        if name in self.cgroups:
            made = self.cgroups[name].child(self.rng.choice("xy"))
        else:
            made = self._unit(number)
        if made.name in self.cgroups:
            return None
        self.cgroups[made.name] = made
        return f"mkdir {made}, id {made.path.stat().st_ino}"

    def remove_cgroup(self):
        """Moves out what is in it first."""
        doomed = self._any_cgroup()
        if doomed is self.outside:
            return None
        moved = [process for process in self.processes if doomed.name in lineage(process.cgroup)]
        for process in moved:
            self.outside.add(process.pid)
            process.cgroup = self.outside
        doomed.remove()
        self.cgroups = {name: cgroup for name, cgroup in self.cgroups.items()
                        if doomed.name not in lineage(cgroup)}
        return f"move {[process.pid for process in moved]} outside, and rmdir {doomed}"

    def start(self):
        if not self._has_room():
            return None
        process = self._start(self.rng.choice(self.names), self._any_cgroup())
        return self._then_call(f"start {process.pid} as {process.main.name} in {process.cgroup}",
                               process.main)

    def fork(self):
        """A child has the name of the thread that forked it, and can match by that."""
        if not self._has_room():
            return None
        maker, kind = self.rng.choice(self._threads()), self.rng.choice(["child", "orphan"])
        parent = maker.process
        child = self._add_process(getattr(maker.task, kind)(), maker.name,
                                  Process(parent.cgroup, parent.matched, parent.descends))
        return self._then_call(f"{parent.pid}/{maker.task.tid} forks the {kind} {child.pid}",
                               child.main)

    def new_thread(self):
        if not self._has_room():
            return None
        thread = self._add_thread(self.rng.choice(self._threads()))
        return self._then_call(f"{thread.task.pid} starts the thread {thread.task.tid}", thread)

    def exec(self):
        process, name = self.rng.choice(self.processes), self.rng.choice(self.names)
        process.main.task.run("exec", self.programs[name])
        del process.threads[1:]
        self._name(process.main, name)
        return self._then_call(f"{process.pid} execs {name}", process.main)

    def rename(self):
        thread, name = self.rng.choice(self._threads()), self.rng.choice(self.names)
        thread.task.rename(name)
        self._name(thread, name)
        return self._then_call(f"{thread.task.pid}/{thread.task.tid} takes the name {name}",
                               self.rng.choice(thread.process.threads))

    def move(self):
        process = self.rng.choice(self.processes)
        process.cgroup = self._any_cgroup()
        process.cgroup.add(process.pid)
        return self._then_call(f"move {process.pid} to {process.cgroup}",
                               self.rng.choice(process.threads))

    def exit(self):
        thread = self.rng.choice(self._threads())
        if thread is self.listed[0].main:
            return None
        thread.task.exit()
        if thread is thread.process.main:
            self.processes.remove(thread.process)
        else:
            thread.process.threads.remove(thread)
        return f"{thread.task.pid}/{thread.task.tid} exits"
