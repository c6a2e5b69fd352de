"""What a recording's events depend on, outside the saved state."""

import contextlib
import tempfile
from pathlib import Path

from harness import machine, workload_path

# A uprobe is known by its file's path, so recording and replay need the same one. Its folder
# is on every Debian system, and holds nothing that a test needs.
PROBED_FILE = Path("/usr/games/workload")
# An event is known by its encoding too, and each kernel chooses these numbers for itself.
KERNEL_NUMBERS = ["/sys/kernel/tracing/events/syscalls/sys_enter_write/id",
                  "/sys/bus/event_source/devices/uprobe/type"]
BOOT_ID = b"/proc/sys/kernel/random/boot_id"


@contextlib.contextmanager
def probed_file():
    assert machine.enter_namespace(), "needs a mount namespace of its own"
    program = workload_path().read_bytes()
    machine.mount("none", PROBED_FILE.parent, "tmpfs")
    try:
        PROBED_FILE.write_bytes(program)
        PROBED_FILE.chmod(0o755)
        yield
    finally:
        machine.libc.umount2(bytes(PROBED_FILE.parent), machine.MNT_DETACH)


@contextlib.contextmanager
def one_boot():
    """Saved state never outlasts its boot, so recording and replay have the same made-up id."""
    assert machine.enter_namespace(), "needs a mount namespace of its own"
    with tempfile.NamedTemporaryFile("w") as file:
        print("00c0ffee-0000-4000-8000-000000000000", file=file, flush=True)
        machine.mount(file.name, BOOT_ID, "", machine.MS_BIND)
        try:
            yield
        finally:
            machine.libc.umount2(BOOT_ID, machine.MNT_DETACH)


def kernel_numbers():
    return [int(Path(path).read_text()) for path in KERNEL_NUMBERS]
