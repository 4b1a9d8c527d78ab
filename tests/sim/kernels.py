"""Small kernels, written straight in the IR."""

import numpy as np

from opkit.ir.builder import Builder
from opkit.ir.expr import BLOCK_INDEX
from opkit.sim import Kernel


class Sketch(Builder):
    """A builder with a float16 input `x` and output `y`."""

    def __init__(self, length=256, **options):
        super().__init__(**options)
        self.data = (np.arange(length) % 997).astype(np.float16)
        self.x = self.global_buffer("x", "float16", (length,))
        self.y = self.global_buffer("y", "float16", (length,))

    def local(self, count=256, name="local"):
        return self.local_buffer(name, "float16", count)

    def move(self, dst, src, count=256):
        self.instr("data_move", dst=dst, src=src, burst=count // 16)

    def late(self, value):
        """A number that only the run knows."""
        return self.var("late", "int64", value)

    def kernel(self, cores=1):
        return Kernel(self.finish("sketch", [self.x], [self.y], cores))

    def run(self, cores=1, **options):
        return self.kernel(cores).run(self.data, **options)


def doubling(length, cores, tile, copies=1, shift=0):
    """y = 2x. With a shift, each core's share starts that much too early."""
    s, share = Sketch(length), length // cores
    with s.for_range(0, share, tile, copies=copies) as i:
        local, start = s.local(tile), BLOCK_INDEX * (share - shift) + i
        s.move(local, s.x.shifted(start), tile)
        s.vector("vmuls", tile, dst=local, src=local, scalar=2)
        s.move(s.y.shifted(start), local, tile)
    return s


def kinds(faults):
    return [fault.kind for fault in faults]
