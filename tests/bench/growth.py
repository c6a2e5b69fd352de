"""Whether any cost grows faster than what is counted."""

import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import scrape
from .cost import (TICK, busy_in, by_cgroup, cost_for, process_of, share_of_a_cpu, shipped,
                   switch_between, tree_of)
from .measure import compare, counterd, judge, show


def grow(what, small, large, take):
    one, ten = compare({f"{what} x1": small, f"{what} x10": large}, take).values()
    for key in sorted(one.keys() - {"perf fds"}):
        judge(f"times the {key}", ten[key] / one[key], at_most=10)


@contextlib.contextmanager
def counted_tree(n_cgroups):
    with tree_of(n_cgroups) as (root, children), counterd(by_cgroup(root, 1000)):
        yield children


def tenfold():
    """each case at its size and at ten times it, counterd alone"""
    by_cpu = "by = cpu\ninterval = 10ms"
    grow("host, 10 ms to 1 ms", partial(counterd, by_cpu),
         partial(counterd, "by = cpu\ninterval = 1ms"), cost_for(1))
    grow("100 subscribers", partial(counterd, by_cpu, 100), partial(counterd, by_cpu, 1000),
         cost_for(1))
    with tree_of(500) as (small, _), tree_of(5000) as (large, _):
        grow("500 cgroups", partial(counterd, by_cgroup(small, 100)),
             partial(counterd, by_cgroup(large, 100)), cost_for(2))
    # 5,000 threads take 45,000 fds, which the limit may not allow.
    n = min(5000, os.sysconf("SC_OPEN_MAX") // 1200 * 100)
    with process_of(n // 10) as small, process_of(n) as large:
        grow(f"{n // 10} threads", partial(counterd, f"pid = {small}\ninterval = 100ms"),
             partial(counterd, f"pid = {large}\ninterval = 100ms"), cost_for(2))
    grow("tax", partial(counted_tree, 500), partial(counted_tree, 5000), switch_between)
    grow("idle", partial(shipped, 30), partial(shipped, 300), share_of_a_cpu)
    with tree_of(2) as (small, _), tree_of(20) as (large, _):
        grow("scrape of 2 rows", partial(scrape.counterd, by_cgroup(small, 1000)),
             partial(scrape.counterd, by_cgroup(large, 1000)), scrape.take)


@contextlib.contextmanager
def sparse_daemon(root, on_disk):
    with tempfile.TemporaryDirectory() as folder:
        config = by_cgroup(root, 100) + "\nhistory = 15min"
        if on_disk:
            config += f"\nkeep = 1d\n[daemon]\nstore = {folder}"
        with counterd(config, stored=True, changedOnly=True) as subject:
            yield subject


def sparse():
    """20 busy cgroups among 500 and 5,000, every 100 ms; stored, with history and changedOnly"""
    with tree_of(500) as (small, few), tree_of(5000) as (large, many), \
            busy_in(few[::25] + many[::250], 50):
        among_500, among_5000 = compare(
            {"among 500": partial(sparse_daemon, small, False),
             "among 5,000": partial(sparse_daemon, large, False)}, cost_for(10)).values()
        judge("times the cost", among_5000[TICK] / among_500[TICK], at_most=2)

        # Side by side and once, for long enough that blocks are packed and summarised.
        with sparse_daemon(small, True) as one, sparse_daemon(large, True) as ten, \
                ThreadPoolExecutor() as pool:
            among_500, among_5000 = pool.map(cost_for(370), (one, ten))
        for name, run in ("among 500, with keep", among_500), ("among 5,000", among_5000):
            show(name, f"{run[TICK]:,.0f} {TICK}, {run['MB']:.3g} MB")
        judge("times the cost, with keep", among_5000[TICK] / among_500[TICK], at_most=2)
