"""Mistakes that people really make. The line that should be blamed ends in `# here`."""

import numpy as np
import pytest

from opkit import asc, tiling
from opkit.errors import Fault
from tests.asc.kernels import draw, view

VECIN, VECOUT = asc.TPosition.VECIN, asc.TPosition.VECOUT


def local(address=0):
    return asc.LocalTensor(asc.half, VECIN, address, 64)


def queue_of(count, nbytes=64, position=VECIN):
    queue = asc.TQue(position, count)
    asc.TPipe().init_buffer(queue, count, nbytes)
    return queue


def short_copy(x, n):
    asc.data_copy(local(), view(x), 20)  # here


def short_copy_at_run_time(x, n):
    asc.data_copy(local(), view(x), n)  # here


def doubled_buffers(x, n):
    pipe, first, second = asc.TPipe(), asc.TQue(VECIN, 2), asc.TQue(VECOUT, 2)
    pipe.init_buffer(first, 2, 65536)
    pipe.init_buffer(second, 2, 65536)  # here


def doubled_at_run_time(x, n):
    inputs = asc.TQue(VECIN, 2)
    asc.TPipe().init_buffer(inputs, 2, n * 6400)  # here


def wait_first(x, n):
    for _ in range(n):
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, 0)  # here
        asc.set_flag(asc.HardEvent.MTE3_MTE2, 0)


def set_only(x, n):
    asc.set_flag(asc.HardEvent.MTE2_V, 0)  # here


def third_tensor(x, n):
    queue = queue_of(2)
    for _ in range(3):
        queue.alloc_tensor(x.dtype)  # here


def empty_queue(x, n):
    queue_of(2).deque(x.dtype)  # here


def no_memory(x, n):
    asc.TQue(VECIN, 1).alloc_tensor(x.dtype)  # here


def too_many_buffers(x, n):
    queue_of(5)
    asc.TPipe().init_buffer(asc.TQue(VECIN, 1), 4, 64)  # here


def no_size(x, n):
    view(x).get_size()  # here


def no_flag(x, n):
    tile = local()
    asc.data_copy(tile, view(x), 64)
    asc.add(local(128), tile, tile, 64)  # here


def odd_start(x, n):
    asc.duplicate(local()[n:], 0, 16)  # here


def slice_with_stop(x, n):
    local()[0:16]  # here


def address_for_tensor(x, n):
    asc.data_copy(local(), x, 16)  # here


def no_count(x, n):
    asc.add(local(), local(), local())  # here


def element_assignment(x, n):
    local()[0] = 1  # here


def failed_assertion(x, n):
    assert n < 10, "n is too large"  # here


def division(x, n):
    asc.printf("%d", 1 // (n - 20))  # here


def branch_on_garbage(x, n):
    value = local().get_value(0)
    if value > 0:  # here
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def attempt(mistake: asc.ConstExpr, x, n):
    mistake(x, n)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (short_copy, "truncated-copy", ["16 of these 20", "data_copy_pad"]),
        (short_copy_at_run_time, "truncated-copy", ["16 of these 20"]),
        (doubled_buffers, "capacity", ["196,608", "first", "second", "65,536"]),
        (doubled_at_run_time, "capacity", ["196,608", "inputs", "128,000"]),
        (wait_first, "deadlock", ["MTE2"]),
        (set_only, "unpaired-flag", ["MTE2"]),
        (third_tensor, "queue", ["'queue'"]),
        (empty_queue, "queue", ["'queue'"]),
        (no_memory, "queue", ["init_buffer"]),
        (too_many_buffers, "queue", ["9 buffers", "has 8"]),
        (no_size, "bad-parameter", ["set_global_buffer"]),
        (no_flag, "pipe-race", [f"line {no_flag.__code__.co_firstlineno + 2}"]),
        (odd_start, "misaligned", ["16 and 32"]),
        (slice_with_stop, "bad-parameter", ["only a start"]),
        (address_for_tensor, "bad-parameter", ["set_global_buffer"]),
        (no_count, "bad-parameter", ["(dst, src0, src1, count)"]),
        (element_assignment, "unsupported", ["set_value"]),
        (failed_assertion, "bad-parameter", ["n is too large"]),
        (division, "divide-by-zero", []),
        (branch_on_garbage, "uninitialized", []),
    ],
)
def test_the_mistake_is_explained_at_its_line(mode, mistake, kind, words):
    try:
        [fault] = attempt[1](mistake, draw(64, "float16"), 20).warnings
    except Fault as raised:
        fault = raised
    assert fault.kind == kind
    assert fault.line.text.endswith("# here")
    assert [word for word in words if word not in str(fault)] == []


@asc.jit(insert_sync=True)
def textbook_copy(x, z, plan):
    per_core = plan.total_length // plan.block_dim
    tile = per_core // plan.tile_num // 2
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    asc.TPipe().init_buffer(buffer, tile * x.dtype.sizeof())
    for i in range(plan.tile_num * 2):
        start = asc.get_block_idx() * per_core + i * tile
        asc.data_copy(buffer.get(x.dtype), view(x + start), tile)
        asc.data_copy(view(z + start), buffer.get(x.dtype, tile), tile)


def test_the_even_tiling_is_diagnosed_with_the_elements_it_missed(mode):
    x = draw(1029, "float16")
    [fault] = textbook_copy[8](x, np.zeros_like(x), tiling.even(1029, x.dtype, 8, 2)).warnings
    assert fault.kind == "unwritten"
    assert "1,024 to 1,028" in fault.message
