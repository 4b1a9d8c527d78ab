"""Small kernels that several test files share."""

import numpy as np

from opkit import tik

GM, UB = tik.scope_gm, tik.scope_ubuf


def built(t, inputs, outputs, **options):
    t.BuildCCE("k", inputs, outputs, **options)
    return t.tikdb._built[0]


def random(shape, dtype="float16", low=-2, high=2, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def blocks(tensor):
    return -(-tensor.buffer_size // 32)


def in_ub(body, *arrays):
    """Copy the arrays to the UB, call `body(t, *tensors)`, and return what the first then holds."""
    t = tik.Tik()
    inputs = [t.Tensor(a.dtype.name, a.shape, GM, f"x{i}") for i, a in enumerate(arrays)]
    output = t.Tensor(inputs[0].dtype, inputs[0].shape, GM, "y")
    local = [t.Tensor(x.dtype, x.shape, UB, f"{x.name}_ub") for x in inputs]
    for to, source in zip(local, inputs, strict=True):
        t.data_move(to, source, 0, 1, blocks(source), 0, 0)
    body(t, *local)
    t.data_move(output, local[0], 0, 1, blocks(output), 0, 0)
    run = built(t, inputs, output).run(*arrays)
    assert not run.warnings
    return run.outputs[0]


def add_of_any_length(cores=8, tile=8192):
    """z = x + y. Each core takes whole blocks, so only the last one has a ragged end."""
    t = tik.Tik()
    n = t.InputScalar("int32", "n")
    x, y, z = (t.Tensor("float16", (n,), GM, name) for name in "xyz")
    with t.for_range(0, cores, block_num=cores) as core:
        share = (n + 16 * cores - 1) // (16 * cores) * 16
        mine = t.Scalar("int32", "mine")
        t.scalar_min(mine, share, n - core * share)
        with t.if_scope(mine > 0), t.for_range(0, (mine + tile - 1) // tile, thread_num=2) as i:
            a, b = (t.Tensor("float16", (tile,), UB, name) for name in "ab")
            start, count = core * share + i * tile, t.Scalar("int32", "count")
            t.scalar_min(count, tile, mine - i * tile)
            t.data_move(a, x[start], 0, 1, (count + 15) // 16, 0, 0)
            t.data_move(b, y[start], 0, 1, (count + 15) // 16, 0, 0)
            t.vec_add(128, a, a, b, (count + 127) // 128, 8, 8, 8)
            t.data_move(z[start], a, 0, 1, (count + 15) // 16, 0, 0)
    return t, built(t, [x, y], [z], flowtable=[n])
