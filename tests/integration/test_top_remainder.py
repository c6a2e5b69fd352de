"""The lines with which top's columns add up to the machine."""

import contextlib
import re
import threading

import pytest

from harness.scripted import describe, sample, scripted
from harness.terminal import Terminal
from harness.wait import TIMEOUT


def row(key, count):
    value = {"reason": count} if isinstance(count, str) else {"delta": count, "total": count}
    return {"key": key, "values": {"e": value}}


@contextlib.contextmanager
def top_of(rows, left_over):
    done = threading.Event()

    def unending(_):
        yield {"parameters": {"sample": sample(1, rows, remainder=row("remainder", left_over))},
               "continues": True}
        done.wait(TIMEOUT)

    with scripted(describe(["e"]), History=unending, Alerts=[]) as path:
        try:
            with Terminal("--socket", path, "top", "s", height=14) as terminal:
                terminal.wait(lambda screen: "(remainder)" in screen)
                yield terminal
        finally:
            done.set()


def column(screen):
    return {name: int(count) for name, count in re.findall(r"^ (r\d+\S*|\(.*\)) +(\d+)\b", screen,
                                                           re.M)}


def test_the_column_adds_up_when_scrolled_or_filtered():
    with top_of([row(f"r{i}", i) for i in range(1, 31)], 77) as terminal:
        for keys, first, n_rows in (([], "r30", 6), (["End"], "r6", 6), (["/", "r21"], "r21", 1),
                                    (["x"], "(30 more rows)", 0)):
            if keys:
                terminal.press(*keys)
            # A screen that is still being drawn has rows of the last one too.
            shown = column(terminal.wait(lambda screen: list(column(screen))[:1] == [first]
                                         and len(column(screen)) == n_rows + 2
                                         and sum(column(screen).values()) == 465 + 77))
            assert list(shown)[n_rows:] == [f"({30 - n_rows} more rows)", "(remainder)"]
            assert shown["(remainder)"] == 77


@pytest.mark.parametrize("outer", ["r1", "."])
def test_rows_that_overlap_are_not_summed(outer):
    rows = [row(outer, 50), row("r1.x", 1), *(row(f"r1/{i}", 2) for i in range(20))]
    with top_of(rows, 77) as terminal:
        assert "more row" not in terminal.screen()


def test_it_is_shown_without_rows():
    with top_of([], 77) as terminal:
        assert column(terminal.screen()) == {"(remainder)": 77}


def test_it_says_why_it_has_no_value():
    with top_of([row("r1", 5)], "unsupported") as terminal:
        terminal.wait(lambda screen: re.search(r"\(remainder\) +- +needs BPF", screen))
