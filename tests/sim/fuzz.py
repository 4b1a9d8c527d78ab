"""Runs wrong programs and damaged files with every simulated array between unreadable pages.

Touching a byte outside an array then kills the process, so `test_processes` starts this as one.
Usage: python -m tests.sim.fuzz FIRST_SEED COUNT
"""

import ctypes
import mmap
import struct
import sys
import zlib
from collections import Counter
from contextlib import redirect_stdout

import msgspec
import numpy as np

from opkit import OpkitError
from opkit.ir import encoding, nodes
from opkit.ir.expr import Const, as_expr
from opkit.ir.table import INSTRUCTIONS
from opkit.sim import Kernel, memory
from tests.sim.drawn import Drawing
from tests.sim.test_against_oracle import COMPUTING, SOCS

AWKWARD = [0, 1, -1, 2, 7, 31, 32, 33, 64, 127, 128, 129, 255, 256, 4095, 4096, 8160, 8192, 65535]
AWKWARD += [-32, 196576, 2**18, 2**31 - 1, 2**32 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63)]


def fenced(count, dtype, zeroed=True, at_end=True):
    nbytes, page = count * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-nbytes // page) * page
    pages = mmap.mmap(-1, inner + 2 * page)
    start = np.frombuffer(pages, np.uint8).ctypes.data
    for fence in (start, start + page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
    return np.frombuffer(pages, dtype, count, page + (inner - nbytes) * at_end)


def program(rng, seed):
    family = list(SOCS)[seed % 4]
    drawing = Drawing(seed, SOCS[family])
    b = drawing.b
    if seed % 5 == 0:
        drawing.scalar_program()
    elif seed % 5 == 1:
        queue, slot = b.queue("q", "MTE2", "V", 1, 2, 256), b.new_var("slot", "int64")
        tensor, source = nodes.Ref(slot, as_expr(0), "int8", "UB"), drawing.buffer("int8", "GM")
        for op in ("alloc_tensor", "enque", "deque", "free_tensor"):
            b.queue_op(op, queue, slot)
            b.instr("data_move", dst=tensor, src=source, burst=drawing.between(1, 8))
        for name in ("set_flag", "wait_flag"):
            b.instr(name, src_pipe="V", dst_pipe="S", event_id=drawing.between(1, 1))
        b.print("%d %f", slot, nodes.Dump(tensor, (as_expr(4),)))
        b.require(slot > 5, "truncated-copy", "{}", slot)
        b.instr("block_barrier")
    else:
        drawing.add(rng.choice([name for name in COMPUTING if INSTRUCTIONS[name].types[family]]))
    if seed % 2:  # so that the last buffer ends at the fence, not only inside a larger memory
        for statement in reversed(list(nodes.walk(b._frames[0].body))):
            if isinstance(statement, nodes.Alloc) and b.buffers[statement.buffer].scope == "UB":
                statement.address = as_expr(b.chip.ub - 8192)
                break
    return drawing.finish(int(rng.integers(1, 3))), drawing.data


def leaves(tree):
    for key, value in enumerate(tree) if isinstance(tree, list) else tree.items():
        if isinstance(value, list | dict):
            yield from leaves(value)
        else:
            yield tree, key


def damaged(rng, data):
    """Change numbers, names or raw bytes, and mend the checksum so that it does not catch that."""
    tree = msgspec.msgpack.decode(data[12:])
    spots = list(leaves(tree))
    numbers = [
        (node, key)
        for node, key in spots
        if isinstance(node, list) and node[0] == Const.__name__ and key == 1
    ]
    for _ in range(rng.integers(1, 4)):
        pool = numbers if rng.random() < 0.7 else spots
        node, key = (
            pool[-1 - min(rng.geometric(0.06), len(pool)) + 1]
            if rng.random() < 0.6
            else pool[rng.integers(len(pool))]
        )
        other, at = spots[rng.integers(len(spots))]
        node[key] = AWKWARD[rng.integers(len(AWKWARD))] if type(node[key]) is int else other[at]
    payload = bytearray(msgspec.msgpack.encode(tree))
    if rng.random() < 0.1:
        payload[rng.integers(len(payload))] = rng.integers(256)
    return struct.pack("<6sHI", encoding.MAGIC, 1, zlib.crc32(payload)) + payload


def main(first, count):
    outcomes = Counter()
    for seed in range(first, first + count):
        rng = np.random.default_rng(seed)
        memory.allocate = lambda *args, seed=seed, **kw: fenced(*args, **kw, at_end=seed % 3 > 0)
        valid, data = program(rng, seed)
        for _ in range(8):
            out = [memory.allocate(len(array), array.dtype) for array in data]
            try:
                kernel = Kernel.from_bytes(damaged(rng, encoding.encode(valid)))
                with redirect_stdout(None):
                    run = kernel.run(*data, out=out, step_limit=10**6, trace=seed % 4 == 0)
                assert kernel.ir and str(run.profile)
                outcomes["warned" if run.warnings else "ran"] += 1
            except OpkitError as error:
                outcomes[getattr(error, "kind", "refused")] += 1
            except BaseException as error:
                error.add_note(f"seed {seed}")
                raise
    print(msgspec.json.encode(outcomes).decode())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
