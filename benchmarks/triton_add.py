"""Add on Triton's CPU interpreter, the nearest tool of this kind."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl


@triton.jit
def _add(x, y, z, length, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < length
    tl.store(z + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def add(x, y, block):
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    z = torch.empty_like(x)
    _add[(triton.cdiv(len(x), block),)](x, y, z, len(x), BLOCK=block)
    return z.numpy()
