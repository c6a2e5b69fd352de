"""Whether the subscribers of one set delay another set."""

import contextlib
import subprocess
import time

from harness import Daemon, binary

from .cost import by_cgroup, tree_of
from .measure import EVENTS, judge, running, show
from .timing import OTHER, lateness_of, quantiles

N_SUBSCRIBERS = 1000


@contextlib.contextmanager
def subscribed(daemon, n_intervals, reading):
    with contextlib.ExitStack() as stack:
        fds = []
        for i in range(N_SUBSCRIBERS):
            client = stack.enter_context(daemon.connect())
            client.send("Subscribe", {"set": "s", "intervalUsec": (1 + i % n_intervals) * 100_000},
                        more=True)
            fds.append(client.socket.fileno())
        if reading:
            stack.enter_context(running([binary("tests/bench/drain"), 0, *fds], pass_fds=fds,
                                        stdin=subprocess.PIPE))
        yield


def subscribers():
    """1,000 subscribers of 300 cgroups every 100 ms, beside a set that ticks every 10 ms"""
    with tree_of(300) as (root, _):
        config = f"[set s]\nevents = {EVENTS}\n{by_cgroup(root, 100)}\n{OTHER}"
        for name, n_intervals, reading in [("never reading", 1, False), ("reading", 1, True),
                                           ("never reading, 64 intervals", 64, False),
                                           ("reading, 64 intervals", 64, True)]:
            with Daemon(config) as daemon, Daemon(OTHER) as control:
                before = daemon.rss() / 1e6
                with subscribed(daemon, n_intervals, reading):
                    time.sleep(7)
                    after = daemon.rss() / 1e6
                    daemon.reload(config.replace("100ms", "200ms"))
                    time.sleep(1)
                time.sleep(0.5)
                late, alone = (lateness_of(each, "other", 10000) for each in (daemon, control))
            show(name, f"MB {before:.1f} to {after:.1f}; the other set: {quantiles(late)}")
            show("that set in its own daemon", quantiles(alone))
            judge("ms that the other set was late, at worst", max(late) / 1000, at_most=20)
