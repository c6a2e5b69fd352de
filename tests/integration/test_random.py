"""After any run of changes, every row is equal to the truth or marked; with BPF, equal.

COUNTERD_RANDOM_SEEDS lists other seeds, as in 7,100-199. COUNTERD_RANDOM_STEPS lengthens each run.
"""

import contextlib
import os
import random

import pytest

from harness import in_guest
from harness.installed import away, installed, new_slice, set_of, unique_name
from harness.model import Model
from harness.truth import counted, faults, history, key_of, wait_rows
from harness.wait import TEST_TIME_LIMIT

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2]

STEPS = int(os.environ.get("COUNTERD_RANDOM_STEPS", 30 if in_guest() else 150))


def seeds():
    for part in os.environ.get("COUNTERD_RANDOM_SEEDS", "1-3").split(","):
        first, _, last = part.partition("-")
        for seed in range(int(first), int(last or first) + 1):
            yield pytest.param(seed, marks=[pytest.mark.guest] if seed == 1 else [])


class Trouble(contextlib.ExitStack):
    """The steps that happen to the daemon. Closing it brings the daemon back."""

    def __init__(self, d, rng, sets, extra):
        super().__init__()
        self.d, self.rng, self.sets, self.extra = d, rng, sets, extra
        self.absent = False

    def _leave(self, how):
        if self.absent:
            return None
        self.enter_context(away(self.d, how))
        self.absent = True
        return f"the daemon is {how}"

    def stall(self):
        return self._leave("frozen")

    def kill(self):
        return self._leave("killed")

    def come_back(self):
        if not self.absent:
            return None
        self.close()
        self.absent = False
        return "the daemon is back"

    def tick(self):
        if self.absent:
            return None
        self.d.tick(self.rng.choice(list(self.sets)))
        return "a tick"

    def reload(self):
        """Adds or takes away a set, and a second event in some of the others."""
        changed, extra = self.rng.sample(list(self.sets), 3), self.rng.random() < 0.5
        if self.absent:
            return None
        self.d.reload("".join(config + "events = page-faults\n" * (name in changed)
                              for name, config in self.sets.items()) + self.extra * extra)
        return f"reload with page-faults in {changed}{', and one more set' * extra}"


def key_and_id(row):
    return row["key"], row["id"]


def wrong_rows(d, model, names, engine):
    """A task that comes back to a cgroup may get a second row, so a task's rows are added up."""
    evident = {name: model.evident_rows(name) & model.truth[name].keys() for name in names}
    if engine == "perf":
        for name, rows in evident.items():
            wait_rows(d, name, [row if isinstance(row, str) else row[0] for row in rows])
    for stream in [d.samples(name, count=2) for name in names]:
        list(stream)
    for name in names:
        samples = history(d, name, ticks=0)
        got = counted(samples, key_and_id if name.endswith("by-cgroup") else key_of)
        truth = model.truth[name]
        marked = [sample["seq"] for sample in samples if sample.get("incomplete")]
        if marked and (engine != "perf" or name.endswith(("by-total", "by-cpu"))):
            yield f"set {name}: the samples {marked} are incomplete"
        excused = marked or any(sample.get("omittedRows") for sample in samples)
        optional = truth.keys() - evident[name] if excused else ()
        for line in faults(got, truth, engine, optional):
            yield f"set {name}, row {line}"


@pytest.mark.time_limit(TEST_TIME_LIMIT + STEPS)
@pytest.mark.parametrize("engine", ["auto", "perf"])
@pytest.mark.parametrize("seed", list(seeds()))
def test_random_changes(service, workload, tmp_path, engine, seed):
    rng, steps = random.Random(seed), []
    with new_slice() as root:
        model = Model(rng, root, unique_name(), workload, tmp_path)
        sets = model.sets(engine)
        steps += [f"{process.pid} is {process.main.name} in {process.cgroup}"
                  for process in model.processes]
        steps += [f"{title}: {target.line}" for title, target in model.targets.items()]
        try:
            d = installed(service, *sets.values(), connector=engine == "perf" and seed % 2 == 0)
            with Trouble(d, rng, sets, set_of("extra", f"cgroup = {root}", engine=engine)) as fate:
                weights = {model.burst: 16, model.make_cgroup: 8, model.remove_cgroup: 3,
                           model.start: 4, model.fork: 9, model.new_thread: 6, model.exec: 5,
                           model.rename: 7, model.move: 9, model.exit: 12, fate.stall: 3,
                           fate.kill: 2, fate.come_back: 8, fate.tick: 6, fate.reload: 3}
                for step in rng.choices(list(weights), list(weights.values()), k=STEPS):
                    steps.append(f"{step.__name__}, which did not finish")
                    steps[-1:] = filter(None, [step()])
            wrong = list(wrong_rows(d, model, sets, engine))
            assert not wrong, "\n".join(wrong)
            engines = {entry["engine"] for entry in d.sets().values()}
            assert engines == {"bpf" if engine == "auto" else "perf"}
        except BaseException:
            print(f"COUNTERD_RANDOM_SEEDS={seed} COUNTERD_RANDOM_STEPS={STEPS}", *steps, sep="\n")
            raise
