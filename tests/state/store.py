"""Records a store. Run it for each new DATABASE_VERSION, and never change a released recording:

    PYTHONPATH=tests python3 -m state.store tests/state/store-N
"""

import sys

from harness.past import DAY, HOUR, MINUTE, REMAINDER, Past

START = 1772334000
# So that it does not expire on a machine that has been up for long.
KEEP = 3650 * DAY
WEB = """
    cgroup = /system.slice/*
    by = cgroup
    events = cs
    event.wait = cpu-wait/key=cause,hist/
    metric.rate = cs / seconds
"""
WAIT = {"parts": {"own": 700, "other": 300}, "buckets": {"512": 1, "1024": 1}}


def add_firing(past, number, seconds):
    record = {"name": "busy", "rule": "rate > 1000", "key": "a.service", "checkpoint": 1,
              "sinceUsec": past.now_usec, "value": 9000.0}
    past.alert("web", number, number, {**record, "state": "fired", "lastValue": 9000.0})
    past.run(seconds)
    past.alert("web", number + 1, number, {**record, "state": "resolved", "lastValue": 100.0})


def recorded_past():
    """Its tests count on each of these numbers."""
    past = Past(START, commit=8)
    past.set("web", WEB, keep=KEEP)
    past.set("host", "events = page-faults", interval=10, keep=KEEP)
    past.row("host", "all", {"page-faults": 7})
    past.row("web", "a.service", {"cs": 100, "wait": WAIT}, id=41, labels={"unit": "a.service"})
    past.row("web", "b.service", {"cs": {"delta": 30, "coverage": 0.5},
                                  "wait": {"reason": "paused"}})
    past.row("web", REMAINDER, {"cs": 1})
    past.run(10 * MINUTE - 1)
    past.burst("web", "a.service", {"cs": 9000})
    past.end_row("web", "b.service")
    add_firing(past, 1, 10)
    past.run(HOUR - 10)
    past.set("web", WEB + "    event.faults = page-faults\n", keep=KEEP)
    past.run(MINUTE)
    past.step(HOUR)
    past.run(MINUTE)
    past.remove("host")
    past.reboot(down=5 * MINUTE)
    past.row("web", "a.service", {"cs": 50})
    past.run(3 * MINUTE)
    return past


if __name__ == "__main__":
    recorded_past().store(sys.argv[1])
