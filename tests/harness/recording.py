"""What the tests of storing share: a store's state, and its ticks beside those that were sent."""

import contextlib

from .streams import getppids
from .varlink import VarlinkError
from .wait import wait_for

# In place of the 8 s from a tick to its commit.
QUICK = {"COUNTERD_COMMIT_DELAY": "50ms"}
NEVER = {"COUNTERD_COMMIT_DELAY": "9min"}


def with_store(folder, sets, store_max="1G"):
    return f"[daemon]\nstore = {folder}\nstore-max = {store_max}\n{sets}"


def noisy_set(extra, n_events=60):
    """It is named "noise", and fills a store quickly."""
    clocks = "".join(f"event.clock{i} = cpu-clock\n" for i in range(n_events))
    return f"[set noise]\nby = cpu\ninterval = 1ms\n{clocks}{extra}\n"


def store_of(d):
    return d.call("Status")["store"]


def wait_state(d, state):
    return wait_for(lambda: (store := store_of(d))["state"] == state and store,
                    lambda: f"the store to be {state}: {store_of(d)}")


def wait_committed(d, name="exact"):
    """Waits until every tick so far is on disk, for a daemon that stores one set."""
    goal = d.tick(name)["seq"]
    wait_for(lambda: d.read(name)["seq"] - store_of(d)["waitingTicks"] >= goal,
             lambda: f"tick {goal} to be stored: {store_of(d)}")
    return goal


def ticks_of(d, name="exact", epoch=None, **parameters):
    """All that History has, once the store is open."""
    wait_for(lambda: store_of(d)["state"] != "opening", "the store to open")
    return [reply["sample"] for reply in d.stream("History", set=name, **parameters)
            if "sample" in reply and epoch in (None, reply["sample"]["epoch"])]


def seqs(samples):
    return [sample["seq"] for sample in samples]


def rest_of(samples):
    """What a subscriber has been sent, when its daemon has ended or its set is removed."""
    taken = []
    with contextlib.suppress(VarlinkError, ConnectionError):
        taken.extend(samples)
    return taken


def take_until(samples, seq):
    taken = [next(samples)]
    while taken[-1]["seq"] < seq:
        taken.append(next(samples))
    return taken


def assert_as_sent(stored, sent):
    by_number = {(sample["epoch"], sample["seq"]): sample for sample in stored}
    assert sent and len(by_number) == len(stored)
    for sample in sent:
        assert by_number.get((sample["epoch"], sample["seq"])) == sample


def assert_complete(stored, sent, calls):
    """Of one epoch of exact_set(): each tick once, as it was sent, and with all the calls."""
    assert seqs(stored) == list(range(1, len(stored) + 1))
    assert_as_sent(stored, sent)
    assert sum(getppids(sample)["delta"] for sample in stored) == calls
    assert getppids(stored[-1])["total"] == calls
