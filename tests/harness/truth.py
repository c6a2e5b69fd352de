"""Holds the history of a set made by set_of() to "equal to the truth, or marked"."""

from collections import defaultdict
from dataclasses import dataclass

from .wait import wait_for


@dataclass
class Counted:
    """What the rows of one target add up to. `reason` is that of its last value."""
    total: int = 0
    deltas: int = 0
    incomplete: bool = False
    estimated: bool = False
    reason: str = None


def history(d, name, ticks=2):
    """All samples, up to some ticks after this call. The first of those may have begun earlier."""
    if ticks:
        list(d.samples(name, count=ticks))
    samples = [reply["sample"] for reply in d.stream("History", set=name) if "sample" in reply]
    assert [sample["seq"] for sample in samples] == list(range(1, len(samples) + 1)), (
        f"the history of {name} has gaps")
    return samples


def values(samples, key="all", event="n"):
    """(sample, value) for each time that a row with this key appears."""
    return [(sample, row["values"][event]) for sample in samples for row in sample["rows"]
            if row["key"] == str(key)]


def overlaps(sample, start, end):
    """Whether its interval meets the time between two values of time.time()."""
    return (sample["timeUsec"] - sample["durationUsec"] <= end * 1e6 and
            start * 1e6 <= sample["timeUsec"])


def key_of(row):
    return row["key"]


def counted(samples, identify=key_of):
    """A Counted for each identify(row), from the rows that have gone and those that are left."""
    targets = defaultdict(Counted)
    for sample in samples:
        for row in sample["rows"]:
            value, target = row["values"]["n"], targets[identify(row)]
            target.deltas += value.get("delta", 0)
            target.incomplete |= value.get("incomplete", False)
            if row.get("gone") or sample is samples[-1]:
                target.total += value.get("total", 0)
                target.estimated |= value.get("estimated", False)
                target.reason = value.get("reason")
    return dict(targets)


def faults(got, truth, engine, optional=()):
    """A line for each target that is wrong. One that `truth` lacks has counted nothing.

    Only the perf engine may fall short, with both marks, or have no row for those in `optional`.
    """
    lines = []
    for target in sorted(got.keys() | truth.keys()):
        row, right = got.get(target), truth.get(target, 0)
        if row is None:
            good = right == 0 or (engine == "perf" and target in optional)
        elif engine == "perf":
            # A value that has never been counted has no total to be marked.
            marked = row.incomplete and (row.estimated or row.reason in ("unmatched", "pending"))
            good = row.total == right or (row.total < right and marked)
        else:
            good = row.total == row.deltas == right and not (row.incomplete or row.estimated)
        if not good:
            lines.append(f"{target}: {right} is right, but it has {row or 'no row'}")
    return lines


def wait_rows(d, name, keys):
    """Waits until each of these keys has a row that is open."""
    def missing():
        return {str(key) for key in keys} - {row["key"] for row in d.read(name)["rows"]
                                             if row["values"]["n"].get("reason") != "pending"}

    wait_for(lambda: not missing(), lambda: f"the rows {sorted(missing())[:5]} of {name}")


def assert_counted(d, name, truth, engine="auto", optional=()):
    """`truth` is the total of the row `all`, or a dict of totals by key. Returns the history."""
    truth = truth if isinstance(truth, dict) else {"all": truth}
    truth = {str(key): total for key, total in truth.items()}
    optional = set(map(str, optional))
    if engine == "perf":
        wait_rows(d, name, truth.keys() - optional)
    samples = history(d, name)
    lines = faults(counted(samples), truth, engine, optional)
    assert not lines, f"{len(lines)} wrong in set {name}: " + "\n".join(lines[:10])
    return samples


COUNTED, MARKED, IGNORED = (10, False), (0, True), (0, False)


def outcome(d, name, task):
    """What ten calls by the task add to the set, and whether they mark it: one of the above."""
    seen = len(history(d, name))
    task.getppid(10)
    row = counted(history(d, name)[seen:])["all"]
    return row.deltas, row.incomplete


def wait_mended(d):
    """Waits until a loss has marked every set, and marks them no longer."""
    for name in d.sets():
        assert counted(history(d, name))["all"].incomplete
        wait_for(lambda: not counted(history(d, name)[-1:])["all"].incomplete,
                 "the loss to be mended")
