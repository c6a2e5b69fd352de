"""Occurrences of a tracepoint for which the kernel runs no BPF program, and gives no sign.

The kernels of some sandboxes run none while the sandbox's agent is on the CPU, not even in an
interrupt. Perf counters still count then. So a test of what happens in interrupts runs a program
that only counts, beside a perf counter. counterd may miss no more than that program does.
"""

import contextlib
import ctypes
import os
import struct
from dataclasses import dataclass

from .kernel_objects import bpf
from .machine import count_tracepoint, online_cpus
from .wait import wait_for

MAP_CREATE, MAP_LOOKUP_ELEM, PROG_LOAD, RAW_TRACEPOINT_OPEN = 0, 1, 5, 17
MAP_TYPE_ARRAY, PROG_TYPE_RAW_TRACEPOINT = 2, 17
LOAD_64, MOVE, ATOMIC_ADD, EXIT, PSEUDO_MAP_VALUE = 0x18, 0xb7, 0xdb, 0x95, 2


@dataclass
class Withheld:
    """On the whole machine. It is nearly always 0, and then all comparisons are exact."""
    count: int = 0

    def explains(self, got, truth):
        return truth - self.count <= got <= truth


def count_runs(name, stack):
    """Returns a function that tells how often a raw program on the tracepoint has run."""
    def opened(*arguments):
        fd = bpf(*arguments)
        stack.callback(os.close, fd)
        return fd

    def read():
        value = ctypes.c_uint64()
        bpf(MAP_LOOKUP_ELEM, "IQQ", array, ctypes.c_uint32(0), value)
        return value.value

    array = opened(MAP_CREATE, "IIII", MAP_TYPE_ARRAY, 4, 8, 1)
    # As (opcode, destination, source, constant): r1 = &array[0]; *r1 += 1; return 0.
    code = [(LOAD_64, 1, PSEUDO_MAP_VALUE, array), (0, 0, 0, 0), (MOVE, 0, 0, 1),
            (ATOMIC_ADD, 1, 0, 0), (MOVE, 0, 0, 0), (EXIT, 0, 0, 0)]
    packed = b"".join(struct.pack("BBxxi", op, to | source << 4, constant)
                      for op, to, source, constant in code)
    program = opened(PROG_LOAD, "IIQQ", PROG_TYPE_RAW_TRACEPOINT, len(code),
                     ctypes.create_string_buffer(packed), ctypes.create_string_buffer(b"MIT"))
    opened(RAW_TRACEPOINT_OPEN, "QI", ctypes.create_string_buffer(name.encode()), program)
    return read


@contextlib.contextmanager
def withheld(event):
    """Yields a Withheld, which is filled in after the block. The event is as in a config."""
    def counts():
        return runs(), sum(struct.unpack_from("Q", counter.read(24))[0] for counter in counters)

    def at_rest():
        now = counts()
        return now == counts() and now

    with contextlib.ExitStack() as stack:
        runs = count_runs(event.partition(":")[2], stack)
        counters = [stack.enter_context(count_tracepoint(event.replace(":", "/"), cpu))
                    for cpu in online_cpus()]
        result, before = Withheld(), wait_for(at_rest, f"{event} to rest")
        yield result
        after = wait_for(at_rest, f"{event} to rest")
    result.count = max((after[1] - before[1]) - (after[0] - before[0]), 0)
