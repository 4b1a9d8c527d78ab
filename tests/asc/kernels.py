"""Kernels that several tests share."""

import numpy as np

from opkit import asc


def draw(length, dtype, seed=0):
    return np.random.default_rng([seed, length]).uniform(-4, 4, length).astype(dtype)


def view(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


class KernelAdd:
    def init(self, x, y, z, plan, buffer_num):
        core = asc.get_block_idx()
        if core < plan.tail_block_num:
            start = core * plan.big_core_data_num
            self.tiles, self.tail = plan.final_big_tile_num, plan.big_tail_data_num
        else:
            small = core - plan.tail_block_num
            start = plan.tail_block_num * plan.big_core_data_num + small * plan.small_core_data_num
            self.tiles, self.tail = plan.final_small_tile_num, plan.small_tail_data_num
        self.tile, self.dtype = plan.tile_data_num, x.dtype
        self.x, self.y, self.z = view(x + start), view(y + start), view(z + start)
        self.in_x = asc.TQue(asc.TPosition.VECIN, buffer_num)
        self.in_y = asc.TQue(asc.TPosition.VECIN, buffer_num)
        self.out_z = asc.TQue(asc.TPosition.VECOUT, buffer_num)
        pipe = asc.TPipe()
        for queue in (self.in_x, self.in_y, self.out_z):
            pipe.init_buffer(queue, buffer_num, self.tile * x.dtype.sizeof())

    def process(self):
        self.count = self.tile
        for i in range(self.tiles):
            if i == self.tiles - 1:
                self.count = self.tail
            self.copy_in(i)
            self.compute()
            self.copy_out(i)

    def copy_in(self, i):
        x, y = self.in_x.alloc_tensor(self.dtype), self.in_y.alloc_tensor(self.dtype)
        asc.data_copy(x, self.x[i * self.tile :], self.count)
        asc.data_copy(y, self.y[i * self.tile :], self.count)
        self.in_x.enque(x)
        self.in_y.enque(y)

    @asc.jit
    def compute(self):
        x, y = self.in_x.deque(self.dtype), self.in_y.deque(self.dtype)
        z = self.out_z.alloc_tensor(self.dtype)
        asc.add(z, x, y, self.count)
        self.out_z.enque(z)
        self.in_x.free_tensor(x)
        self.in_y.free_tensor(y)

    def copy_out(self, i):
        z = self.out_z.deque(self.dtype)
        asc.data_copy(self.z[i * self.tile :], z, self.count)
        self.out_z.free_tensor(z)


@asc.jit
def add(x, y, z, plan, buffer_num: asc.ConstExpr[int] = 2):
    op = KernelAdd()
    op.init(x, y, z, plan, buffer_num)
    op.process()


def run_add(plan):
    """Launch the Add, and compare it with NumPy."""
    x, y = draw(plan.length, plan.dtype), draw(plan.length, plan.dtype, 1)
    z = np.zeros_like(x)
    run = add[plan.cores](x, y, z, plan, plan.buffer_num)
    assert np.array_equal(z, x + y)
    return run
