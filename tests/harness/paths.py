"""Where the source and the built programs are."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COUNTERD_BUILD", SOURCE / "build/sanitize")).resolve()


def binary(name):
    """The path of a built program, such as "daemon/counterd"."""
    path = BUILD / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is not built; run ./dev test, or set COUNTERD_BUILD")
    return path
