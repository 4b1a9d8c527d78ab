import numpy as np
import pytest

from opkit import chips, layouts, tik
from tests.tik.kernels import GM, UB, blocks, built, in_ub, random

assert_equal = np.testing.assert_array_equal


def test_strides_of_a_copy_are_gaps_and_tensor_mov_lists_them_the_other_way():
    old, x = random((2, 12, 16))
    expected = old.copy()
    expected[[0, 1, 3, 4, 6, 7]] = x[[0, 1, 5, 6, 10, 11]]
    assert_equal(in_ub(lambda t, d, s: t.data_move(d, s, 0, 3, 2, 3, 1, 0), old, x), expected)
    assert_equal(in_ub(lambda t, d, s: t.tensor_mov(d, s, "", 3, 2, 1, 3), old, x), expected)


def test_a_copy_may_interleave_with_its_own_source():
    x = random((4, 2, 16))
    y = in_ub(lambda t, u: t.data_move(u[16], u, 0, 4, 1, 1, 1), x)
    assert_equal(y, x[:, [0, 0]])


def test_data_move_pad_moves_bytes_and_pads():
    t = tik.Tik()
    x, y = t.Tensor("float16", (3, 7), GM, "x"), t.Tensor("float16", (3, 8), GM, "y")
    u = t.Tensor("float16", (3, 16), UB, "u")
    t.data_move_pad(u, x, 3, 10, 0, 4, right_padding=2, left_padding=1, padding_value=9)
    t.data_move_pad(y, u, 3, 16, 0, 0)
    data = random((3, 7))
    run = built(t, x, y).run(data)
    assert not run.warnings
    assert_equal(run.outputs[0], np.pad(data[:, :5], ((0, 0), (1, 2)), constant_values=9))


def test_transposes():
    x = random((2, 16, 16))
    flipped = x.transpose(0, 2, 1)
    assert_equal(in_ub(lambda t, d, s: t.vtranspose(d, s), x[0], x[0]), flipped[0])
    assert_equal(in_ub(lambda t, d, s: t.vec_trans(d, s, 2, 1, 1), x, x), flipped)

    def scatter(t, d, s):
        rows = [d[16 * i] for i in range(16)], [s[32 * i] for i in range(16)]
        t.vec_trans_scatter(False, False, *rows, 2, 16, 1)

    wide = x.reshape(16, 32)
    assert_equal(in_ub(scatter, wide.T * 0, wide), wide.T)


def in_l1(t, name, array):
    outside = t.Tensor(array.dtype.name, array.shape, GM, name)
    inside = t.Tensor(outside.dtype, outside.shape, tik.scope_cbuf, f"{name}_l1")
    t.data_move(inside, outside, 0, 1, blocks(outside), 0, 0)
    return outside, inside


@pytest.mark.parametrize("soc", ["Ascend310", "Ascend910B1"])
@pytest.mark.parametrize(
    ("dtype", "wide", "mode", "scale"),
    [("float16", "float32", "fp322fp16", None), ("int8", "int32", "int322fp16", 0.5)],
)
def test_matmul_accumulates_and_fixpipe_adds_bias_scales_and_clips(soc, dtype, wide, mode, scale):
    chips.set_soc(soc)
    m, k, n = 32, 64, 48
    a, b = np.rint(random((m, k), dtype, -3, 3)), np.rint(random((k, n), dtype, -3, 3, seed=1))
    bias = np.arange(n).astype(wide)
    arrays = [layouts.to_fractal_nz(v.astype(dtype)) for v in (a, b.T)] + [bias]
    t = tik.Tik()
    outside, inside = zip(*(in_l1(t, f"x{i}", v) for i, v in enumerate(arrays)), strict=True)
    y = t.Tensor("float16", (n // 16, m // 16, 16, 16), GM, "y")
    c = t.Tensor(wide, (n // 16, m, 16), tik.scope_cbuf_out, "c")
    t.matmul(c, inside[0], inside[1], m, k, n)
    t.matmul(c, inside[0], inside[1], m, k, n, init_l1out=False)
    extras = {"quantize_params": {"mode": mode, "mode_param": scale}, "bias": inside[2]}
    t.fixpipe(y, c, n // 16, m * 16 * 4 // 32, 0, 0, extend_params=extras | {"relu": True})
    run = built(t, outside, y).run(*arrays)
    expected = np.maximum((2 * a.astype(float) @ b + bias) * (scale or 1), 0)
    assert not run.warnings
    assert_equal(layouts.from_fractal_nz(run.outputs[0], (m, n)), expected)


@pytest.mark.parametrize("out", ["float32", "float16"])
def test_load2d_and_mmad_multiply_fractal_nz_matrices(out):
    chips.set_soc("Ascend910A")
    m1, k1, n1 = 2, 3, 4
    a, b = np.rint(random((16 * m1, 16 * k1))), np.rint(random((16 * k1, 16 * n1), seed=1))
    arrays = [layouts.to_fractal_nz(a), layouts.to_fractal_nz(b)]
    t = tik.Tik()
    (a_gm, a_l1), (b_gm, b_l1) = in_l1(t, "a", arrays[0]), in_l1(t, "b", arrays[1])
    y, first_row = t.Tensor(out, (n1, m1, 16, 16), GM, "y"), t.Tensor(out, (16 * n1,), GM, "row")
    left = t.Tensor("float16", (m1, k1, 16, 16), tik.scope_ca, "left")
    right = t.Tensor("float16", (k1, n1, 16, 16), tik.scope_cb, "right")
    c, u = t.Tensor("float32", y.shape, tik.scope_cc, "c"), t.Tensor(out, y.shape, UB, "u")
    with t.for_range(0, m1) as i:
        t.load2dv1(left[i, 0, 0, 0], a_l1, i, k1, m1, 0)
    with t.for_range(0, n1) as j:
        t.load2dv2(right[0, j, 0, 0], b_l1, j * k1, k1, n1 - 1, 1, 0, if_transpose=True)
    t.mmad(c, left, right, 16 * m1, 16 * k1, 16 * n1, 0)
    t.data_move(u, c, 0, 1, n1 * m1, 0, 0)
    t.data_move(y, u, 0, 1, blocks(y), 0, 0)
    t.tensor_mov(u, c, "v", n1, 1, 0, m1 - 1)
    t.data_move(first_row, u, 0, 1, blocks(first_row), 0, 0)
    run = built(t, [a_gm, b_gm], [y, first_row]).run(*arrays)
    assert not run.warnings
    assert_equal(layouts.from_fractal_nz(run.outputs[0], (16 * m1, 16 * n1)), a @ b)
    assert_equal(run.outputs[1], (a @ b)[0])
