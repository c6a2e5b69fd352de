"""Capabilities, by their names without CAP_."""

import re
from pathlib import Path

NAMES = {2: "DAC_READ_SEARCH", 10: "NET_BIND_SERVICE", 12: "NET_ADMIN", 21: "SYS_ADMIN",
         38: "PERFMON", 39: "BPF"}


def capabilities(tid, kind="CapPrm"):
    """Those of a thread. One that the daemon never keeps is given by its number."""
    mask = int(re.search(rf"{kind}:\s*(\w+)", Path(f"/proc/{tid}/status").read_text())[1], 16)
    return {NAMES.get(bit, bit) for bit in range(64) if mask >> bit & 1}


def granting(uid, names):
    """A wrapper that runs a command as a user with ambient capabilities, as a unit does."""
    listed = ",".join(f"+{name.lower()}" for name in names)
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
            f"--inh-caps={listed}", f"--ambient-caps={listed}"]
