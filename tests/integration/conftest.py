"""Fixtures for the tests that stand in for systemd."""

import contextlib

import pytest

from harness.fdstore import Service


@pytest.fixture
def service():
    """Like `daemon`, for a harness.fdstore.Service."""
    def start(*arguments, **options):
        started = stack.enter_context(Service(*arguments, **options))
        stack.callback(lambda: print(started.log(), end=""))
        return started

    with contextlib.ExitStack() as stack:
        yield start
