"""History on disk: what storing costs, its size beside Prometheus's, and how fast it is read."""

import contextlib
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import SOURCE, Daemon, binary
from harness.disk import LoopDevice
from harness.fdstore import Service
from harness.past import DAY, HOUR, this_clock, usec
from harness.terminal import Terminal

from . import measure, servers
from .measure import cpu_usec, judge, number, rss_mb, show

SET = "services"
EVENTS = ("task-clock", "cpu-wait", "context-switches", "page-faults", "major-faults")
NANOSECONDS = ("task-clock", "cpu-wait")
KEYS = f"cgroup = no-such/*\nby = cgroup\nevents = {', '.join(EVENTS)}\nkeep = 8d\n"

N_SHIPPED, N_STRETCHED = 30, 100
SECONDS_A_ROUND = 48
COMMIT_SECONDS = 8
# Prometheus begins a block at each multiple of this.
PROMETHEUS_BLOCK = 2 * HOUR
# How long ago, in which service, and its CPU time in that one tick.
BURSTS = [(12 * HOUR + 17, 42, 7_310_000_000), (6 * DAY + 29, 7, 9_470_000_000)]


@contextlib.contextmanager
def own_disk():
    """Yields a device that nothing else writes to, and where its ext4 is mounted."""
    with LoopDevice() as device, tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,nodiscard",
                        device.path], check=True)
        subprocess.run(["mount", device.path, folder], check=True)
        try:
            yield device, Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


def ticks_of(daemon, **range_usec):
    return [reply["sample"] for reply in daemon.stream("History", set=SET, **range_usec)
            if "sample" in reply]


def record():
    """Measures the shipped config while it stores the servers. Returns their ticks."""
    seconds = SECONDS_A_ROUND * measure.rounds
    with servers.loaded_servers() as root, own_disk() as (device, folder):
        for i in range(N_SHIPPED - len(servers.SERVICES)):
            root.child(f"idle{i}.service")
        config = (SOURCE / "conf/counterd.conf").read_text().replace("= *\n", f"= {root}/*\n")
        with Service(config, env={"STATE_DIRECTORY": folder}) as daemon:
            time.sleep(1.5 * COMMIT_SECONDS)
            # This begins the high-water mark of its memory again.
            Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")
            since, cpu, disk = time.time(), cpu_usec(daemon.pid), device.stat()
            time.sleep(seconds)
            cpu, disk = cpu_usec(daemon.pid) - cpu, device.stat() - disk
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
            ticks = ticks_of(daemon, sinceUsec=usec(since), untilUsec=usec(since + seconds))
    assert disk.writes >= seconds // COMMIT_SECONDS, "it stored nothing"
    judge("% of a CPU, storing", cpu / seconds / 1e4, at_most=0.1)
    judge("MB resident, at the most", int(peak[1]) * 1024 / 1e6, at_most=12)
    show("written to the device", f"{number(disk.written_bytes / seconds * DAY / 1e6)} MB a day")
    for tick in ticks:
        tick["rows"] = sorted((row for row in tick["rows"]
                               if Path(row["key"]).name in servers.SERVICES),
                              key=lambda row: row["key"])
    return ticks


def age(recording):
    """Gives it the totals of the middle of a week. Prometheus takes less for larger ones."""
    for rows in zip(*(tick["rows"] for tick in recording)):
        for event in EVENTS:
            values = [row["values"][event] for row in rows]
            total = int(statistics.mean(value["delta"] for value in values) * 3.5 * DAY)
            for value in values:
                value["total"] = total = total + value["delta"]
    return recording


def stretch(recording, folder, start, n_ticks, commit, bursts=()):
    """Returns what stretch.c prints."""
    boot, offset = this_clock()
    plan = {"config": KEYS, "set": SET, "services": N_STRETCHED, "ticks": n_ticks,
            "start": usec(start), "commit": commit, "boot": boot, "offset": offset,
            "bursts": [[n_ticks - ago, service, delta] for ago, service, delta in bursts],
            "lateness": [abs(tick["durationUsec"] - 10**6) % 10**5 for tick in recording],
            "totals": [row["values"][event]["total"] for row in recording[0]["rows"]
                       for event in EVENTS],
            "recording": [[[row["values"][event]["delta"] for event in EVENTS]
                           for row in tick["rows"]] for tick in recording]}
    return json.loads(subprocess.check_output([binary("tests/bench/stretch"), folder],
                                              input=json.dumps(plan), text=True))


def serving(folder):
    return Daemon(f"[daemon]\nstore = {folder}\n[set {SET}]\n{KEYS}")


def bytes_in(folder, pattern="**/*"):
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file())


def prometheus_bytes(ticks, divisor):
    """All of its block, and its chunks alone. Times are divided by `divisor`."""
    with tempfile.TemporaryDirectory() as name:
        text, blocks = Path(name) / "text", Path(name) / "blocks"
        with text.open("w") as file:
            for second, tick in enumerate(ticks, 100_000 * PROMETHEUS_BLOCK):
                file.writelines(
                    f'counterd_events_total{{set="{SET}",event="{event}",cgroup="{row["key"]}"}} '
                    f'{value["total"] / (divisor if event in NANOSECONDS else 1)} {second}\n'
                    for row in tick["rows"] for event, value in row["values"].items())
            file.write("# EOF\n")
        table = subprocess.check_output(
            ["promtool", "tsdb", "create-blocks-from", "openmetrics", text, blocks], text=True)
        [_, block] = table.splitlines()
        assert int(block.split()[4]) == n_values(ticks), table
        return bytes_in(blocks), bytes_in(blocks, "*/chunks/*")


def n_values(ticks):
    return sum(len(tick["rows"]) for tick in ticks) * len(EVENTS)


def compare_sizes(recording, folder):
    """Returns what a value takes in Prometheus's chunks."""
    start = time.time() // HOUR * HOUR - PROMETHEUS_BLOCK
    made = stretch(recording, folder, start, PROMETHEUS_BLOCK, COMMIT_SECONDS)
    ours = bytes_in(folder)
    with serving(folder) as daemon:
        ticks = ticks_of(daemon, untilUsec=usec(start + PROMETHEUS_BLOCK + 0.5))
    assert len(ticks) == PROMETHEUS_BLOCK

    def show_each(name, samples, ours, *theirs):
        show(name, "{:.2f} bytes a value; Prometheus {:.2f}, or in nanoseconds {:.2f}".format(
            *(size / n_values(samples) for size in (ours, *theirs))))

    folders, chunks = zip(*(prometheus_bytes(ticks, divisor) for divisor in (10**9, 1)))
    show_each("the recording's ticks", recording, made["recording"],
              *(prometheus_bytes(recording, divisor)[1] for divisor in (10**9, 1)))
    show_each("stretched, the ticks", ticks, made["tiers"]["ticks"]["bytes"], *chunks)
    show_each("stretched, the folder", ticks, ours, *folders)
    judge("two hours, as a share of Prometheus's block", ours / folders[0], at_most=0.5)
    return chunks[0] / n_values(ticks)


def timed(action, *arguments):
    start = time.monotonic()
    action(*arguments)
    return time.monotonic() - start


def clock_of(seconds):
    return time.strftime("%H:%M:%S", time.gmtime(seconds))


def time_history(daemon, since, burst, goal):
    _, service, delta, time_usec, duration_usec = burst

    def ask():
        text = daemon.ctl("history", SET, "--since", since, env={"TZ": "UTC"}).stdout
        [line] = (line for line in text.splitlines() if line.startswith("task-clock: peak"))
        assert f"s{service}.service" in line, line
        assert clock_of(time_usec / 1e6) in line, line
        assert abs(float(line.split()[2]) - delta / duration_usec / 1000) <= 0.005, line

    judge(f"seconds for history --since {since}",
          statistics.median(timed(ask) for _ in range(measure.rounds)), at_most=goal)


def time_jumps(daemon, end):
    def jump(target):
        terminal.press("Enter")
        # The last sample before the jump has another time, and the prompt has only digits.
        terminal.wait(lambda screen: clock_of(target + 1) in screen.partition("\n")[0])

    seconds = []
    with Terminal("--socket", daemon.socket, "top", SET, "--at", f"@{end - HOUR}",
                  env={"TZ": "UTC"}) as terminal:
        terminal.wait(".service")
        for target in random.Random(1).sample(range(end - 6 * DAY, end), 5 * measure.rounds):
            terminal.press("j", *f"@{target}.5")
            terminal.wait(f"@{target}.5")
            seconds.append(timed(jump, target))
    judge("ms for a jump in top", statistics.median(seconds) * 1000, at_most=200)


def read_a_week(recording, folder, prometheus_each):
    end = int(time.time())
    made = stretch(recording, folder, end - 7 * DAY, 7 * DAY, HOUR, BURSTS)
    each = bytes_in(folder) / (7 * DAY * N_STRETCHED * len(EVENTS))
    show("a week's folder", f"{number(bytes_in(folder) / 1e6)} MB, {each:.2f} bytes a value")
    for name, tier in made["tiers"].items():
        show(f"  its {name}", f"{number(tier['bytes'] / 1e6)} MB in {tier['blocks']:,} blocks, "
             f"each read in {number(tier['usec'] / tier['blocks'] / 1000)} ms")
    judge("a week, as a share of Prometheus's chunks", each / prometheus_each, at_most=0.5)
    with serving(folder) as daemon:
        time_history(daemon, "24h", made["bursts"][0], goal=1)
        time_history(daemon, "7d", made["bursts"][1], goal=2)
        time_jumps(daemon, end)
        show("the daemon afterwards", f"{number(rss_mb(daemon.pid))} MB resident")


def history():
    """real servers under the shipped config, then stretched to 100 services and a week"""
    recording = age(record())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        prometheus_each = compare_sizes(recording, Path(folder) / "hours")
        read_a_week(recording, Path(folder) / "week", prometheus_each)
