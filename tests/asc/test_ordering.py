"""Barriers across cores, and flags with ids from the pipe."""

import numpy as np
import pytest

from opkit import Fault, asc, set_soc
from tests.asc.kernels import draw, view


@asc.jit(insert_sync=True)
def rotate(x, middle, z, wait: asc.ConstExpr[bool]):
    """Each core passes its block to the core before it."""
    core, tile = asc.get_block_idx(), asc.LocalTensor(x.dtype, tile_size=8)
    asc.data_copy(tile, view(x + 8 * core), 8)
    asc.data_copy(view(middle + 8 * core), tile, 8)
    if wait:
        asc.sync_all()
    asc.data_copy(tile, view(middle + 8 * ((core + 1) % asc.get_block_num())), 8)
    asc.data_copy(view(z + 8 * core), tile, 8)


def test_sync_all_orders_the_cores():
    x, middle, z = draw(40, "float32"), np.zeros(40, "float32"), np.zeros(40, "float32")
    assert rotate[5](x, middle, z, True).warnings == []
    assert np.array_equal(z, np.roll(x, -8))
    assert "core-race" in [warning.kind for warning in rotate[5](x, middle, z, False).warnings]


def test_a_barrier_that_one_core_skips_is_a_deadlock():
    @asc.jit
    def kernel():
        if asc.get_block_idx() > 0:
            asc.sync_all()

    with pytest.raises(Fault, match="deadlock"):
        kernel[2]()


def order(pipe, event):
    number = pipe.alloc_event_id(event)
    asc.set_flag(event, number)
    asc.wait_flag(event, number)
    pipe.release_event_id(number, event)


@asc.jit
def pair_sums(x, z, turns):
    pipe, buf = asc.TPipe(), asc.TBuf()
    pipe.init_buffer(buf=buf, num=512)
    a = buf.get(x.dtype)
    for i in range(turns):
        size = asc.DataCopyExtParams(block_count=1, block_len=256)
        asc.data_copy_pad(dst=a, src=view(x + 64 * i), data_copy_params=size)
        order(pipe, asc.HardEvent.MTE2_V)
        asc.pair_reduce_sum(
            dst=a[64:], src=a, repeat_time=1, mask=64,
            dst_rep_stride=1, src_blk_stride=1, src_rep_stride=8, is_set_mask=True,
        )  # fmt: skip
        order(pipe, asc.HardEvent.V_MTE3)
        asc.data_copy(view(z + 32 * i), a[64:], 32)
        order(pipe, asc.HardEvent.MTE3_MTE2)


def test_flags_with_allocated_ids_order_the_pipes(mode):
    x, z = draw(640, "float32"), np.zeros(320, "float32")
    assert pair_sums[1](x, z, 10).warnings == []
    assert np.array_equal(z, x[::2] + x[1::2])


@pytest.mark.parametrize(("soc", "ids"), [("Ascend910A", 4), ("Ascend910B1", 8)])
def test_the_ids_run_out(mode, soc, ids):
    @asc.jit
    def kernel(count: asc.ConstExpr[int]):
        pipe = asc.TPipe()
        for i in asc.static_range(count):
            asc.static_assert(pipe.fetch_event_id() == pipe.alloc_event_id() == i)

    set_soc(soc)
    kernel[1](ids)
    with pytest.raises(Fault, match=f"queue.*all {ids} ids"):
        kernel[1](ids + 1)
