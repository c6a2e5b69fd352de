"""./dev bench [CASE...]. docs/performance.md gives the method."""

import argparse
import os
import platform
import resource
import sys
import time

from harness import machine, online_cpus

from . import beyond_counts, cost, growth, history, measure, scrape, sets, subscribers, timing

CASES = {case.__name__: case for case in [
    cost.host, cost.threads, cost.awake, cost.cgroups, cost.busy, cost.tax, cost.fanout,
    cost.idle, cost.scan, growth.sparse,
    sets.sets, sets.tracepoints, scrape.scrape, timing.lateness, timing.discovery, timing.churn,
    timing.reload, timing.overload, timing.wakeups, timing.rotation, growth.tenfold,
    beyond_counts.sums, beyond_counts.keys, beyond_counts.pairs, beyond_counts.waits,
    beyond_counts.presets, history.history, subscribers.subscribers]}


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description="Run it on an idle machine.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=measure.rounds, help="default %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no case named {', '.join(unknown)}; there are {', '.join(CASES)}")
    if os.geteuid() != 0:
        sys.exit("the benchmarks count the whole machine and make cgroups: run them as root")

    measure.rounds = arguments.rounds
    machine.enter_namespace()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    print(f"Linux {platform.release()}, {len(online_cpus())} CPUs, fd limit {hard}; "
          f"medians of {measure.rounds} rounds")
    for name in arguments.cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        start, stolen = time.monotonic(), measure.stolen_seconds()
        CASES[name]()
        share = (measure.stolen_seconds() - stolen) / (time.monotonic() - start)
        measure.show("stolen by the hypervisor", f"{share:.1%} of a CPU")


main()
