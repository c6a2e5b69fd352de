"""Holds sums, keys and histograms to the truth, and to the rules that every sample must keep."""

import bisect
import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from .kernel_objects import skipped_runs
from .truth import history

SEEK = "syscalls:sys_enter_lseek"
ALLOCATE = "syscalls:sys_enter_fallocate"
# The inclusive upper bounds of the buckets: four to each power of two.
BOUNDS = sorted({*range(8), *(step << shift for step in range(5, 9) for shift in range(61))})


def new_tag():
    """An fd that no process has, by which a filter knows one test's `seeks` from all others."""
    return (1 << 30) + secrets.randbelow(1 << 29)


def bound_of(amount):
    return BOUNDS[bisect.bisect_left(BOUNDS, amount)]


def set_with(name, events, *lines, interval="50ms"):
    """The config of a set that keeps all its samples. `events` is a dict by name."""
    return "\n".join([f"[set {name}]", *(f"event.{key} = {text}" for key, text in events.items()),
                      f"interval = {interval}", "history = 1d", "history-max = 256M", *lines, ""])


@dataclass
class Measured:
    """What one event has come to in one row. Parts and buckets that are 0 are left out."""
    total: int = 0
    parts: Counter = field(default_factory=Counter)
    buckets: Counter = field(default_factory=Counter)
    marked: bool = False

    @classmethod
    def of(cls, occurrences, keyed=True, hist=True):
        """The truth for a list of (key, amount)."""
        truth = cls()
        for key, amount in occurrences:
            amount = max(amount, 0)
            truth.total += amount
            if keyed and amount:
                truth.parts[str(key)] += amount
            if hist:
                truth.buckets[bound_of(amount)] += 1
        return truth

    @classmethod
    def counting(cls, counts):
        """The truth for a keyed count, from a dict."""
        parts = +Counter({str(key): count for key, count in counts.items()})
        return cls(sum(parts.values()), parts)

    @classmethod
    def from_value(cls, value, member="total"):
        """From a Value's totals, which only `Read` has all of, or from its deltas."""
        def nonzero(name, kind):
            return +Counter({kind(key): item[member] for key, item in value.get(name, {}).items()})

        return cls(value.get(member, 0), nonzero("parts", str), nonzero("buckets", int),
                   value.get("incomplete", False) or value.get("estimated", False))

    @property
    def count(self):
        return sum(self.buckets.values())

    def add(self, other):
        self.total += other.total
        self.parts.update(other.parts)
        self.buckets.update(other.buckets)
        self.marked |= other.marked

    def assert_consistent(self, keyed, hist):
        assert sum(self.parts.values()) == (self.total if keyed else 0), self
        assert set(self.buckets) <= set(BOUNDS if hist else ()), self

    def assert_fits_buckets(self):
        if not self.marked:
            least = sum(n * (BOUNDS[BOUNDS.index(bound) - 1] + 1)
                        for bound, n in self.buckets.items() if bound)
            assert least <= self.total <= sum(n * bound for bound, n in self.buckets.items()), self


def now(d, name, event, key="all"):
    """The Measured of a live row, from `Read`."""
    value = d.value(name, event, key)
    assert "total" in value, f"{event} in row {key} of {name} is {value}: {d.events(name)[event]}"
    return Measured.from_value(value)


def measured(d, name, ticks=2):
    """{event: {row's key: Measured}} of a set_with(), by adding up its history. Gone rows too.

    In every sample, parts must add up to the value, and each total must be the sum of the deltas so
    far. Only the totals must fit the buckets: a tick can fall between an occurrence's amount and
    its bucket.
    """
    events, sums = d.events(name), defaultdict(Measured)
    for sample in history(d, name, ticks):
        for row in sample["rows"]:
            for event, value in row["values"].items():
                gain = Measured.from_value(value, "delta")
                so_far = sums[event, row["key"], row.get("id")]
                gain.assert_consistent(events[event].get("keyed"), events[event].get("histogram"))
                so_far.add(gain)
                totals = Measured.from_value(value)
                assert totals.total == so_far.total or "total" not in value, (name, event, row)
                assert totals.parts.items() <= so_far.parts.items(), (name, event, row)
                assert totals.buckets.items() <= so_far.buckets.items(), (name, event, row)
    result = {event: defaultdict(Measured) for event in events}
    for (event, key, _), so_far in sums.items():
        if events[event].get("histogram"):
            so_far.assert_fits_buckets()
        result[event][key].add(so_far)
    return result


def despite_skips(d, name):
    """measured(), without the marks if the kernel's own count of skipped runs calls for them.

    The machine's disk or network card can interrupt a program with an event of its own. That event
    is none of the test's, so the counts stay exact.
    """
    got = measured(d, name)
    if skipped_runs(d.pid):
        for rows in got.values():
            for row in rows.values():
                row.marked = False
    return got


def active(rows):
    """Those of measured()'s rows that have counted something, or are marked."""
    return {key: row for key, row in rows.items() if row != Measured()}
