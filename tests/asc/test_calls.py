import numpy as np
import pytest

from opkit import asc
from tests.asc.kernels import draw, view

N = 200  # over one repeat, and no whole number of blocks


@asc.jit(insert_sync=True)
def apply(x, y, z, step: asc.ConstExpr, n, results):
    a = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 256)
    b = asc.LocalTensor(y.dtype, asc.TPosition.VECIN, 2048, 256)
    c = asc.LocalTensor(z.dtype, asc.TPosition.VECOUT, 4096, 256)
    work = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 6144, 256)
    for local, address in ((a, x), (b, y), (c, z)):
        asc.data_copy(local, view(address), 256)
    step(c, a, b, work, n)
    asc.data_copy_pad(view(z), c, asc.DataCopyExtParams(1, results * z.dtype.sizeof(), 0, 0))


def run(step, dtype="float32", result=None, results=256):
    """Returns the three tensors as they were, and the result."""
    scale = 1 if "float" in dtype else 1000
    x, y, z = ((draw(256, "float64", seed) * scale).astype(dtype) for seed in range(3))
    z = z.astype(result or dtype)
    out = z.copy()
    assert apply[1](x, y, out, step, N, results).warnings == []
    return x, y, z, out[:results]


EXACT = {
    "add": lambda x, y, z: x + y,
    "sub": lambda x, y, z: x - y,
    "mul": lambda x, y, z: x * y,
    "div": lambda x, y, z: x / y,
    "max": lambda x, y, z: np.maximum(x, y),
    "min": lambda x, y, z: np.minimum(x, y),
    "add_relu": lambda x, y, z: np.maximum(x + y, 0),
    "sub_relu": lambda x, y, z: np.maximum(x - y, 0),
    "bitwise_and": lambda x, y, z: x & y,
    "bitwise_or": lambda x, y, z: x | y,
    "fused_mul_add": lambda x, y, z: x * z + y,
    "mul_add_dst": lambda x, y, z: x * y + z,
}
WITH_SCALAR = {
    "adds": lambda x, z: x + 3,
    "muls": lambda x, z: x * 3,
    "maxs": lambda x, z: np.maximum(x, 3),
    "mins": lambda x, z: np.minimum(x, 3),
    "axpy": lambda x, z: x * 3 + z,
    "leaky_relu": lambda x, z: np.where(x > 0, x, x * 3),
    "shift_left": lambda x, z: x << 3,
    "shift_right": lambda x, z: x >> 3,
}
UNARY = {  # with the relative error allowed: the last two are 8-bit estimates
    "abs": (np.abs, 0),
    "relu": (lambda x: np.maximum(x, 0), 0),
    "bitwise_not": (np.invert, 0),
    "exp": (np.exp, 1e-6),
    "ln": (np.log, 1e-6),
    "sqrt": (np.sqrt, 1e-6),
    "reciprocal": (lambda x: 1 / x, 2**-7),
    "rsqrt": (lambda x: x**-0.5, 2**-7),
}


def dtype_for(name):
    return "int16" if name.startswith(("bitwise", "shift")) else "float32"


def agree(out, expected, before, **tolerance):
    np.testing.assert_allclose(out[:N], expected[:N], **tolerance)
    assert np.array_equal(out[N:], before[N:])


@pytest.mark.parametrize("name", EXACT)
def test_binary(mode, name):
    x, y, z, out = run(lambda c, a, b, _, n: getattr(asc, name)(c, a, b, n), dtype_for(name))
    agree(out, EXACT[name](x, y, z), z, rtol=0, atol=2e-6 * ("mul_add" in name))


@pytest.mark.parametrize("name", WITH_SCALAR)
def test_with_scalar(mode, name):
    x, _, z, out = run(lambda c, a, b, _, n: getattr(asc, name)(c, a, 3, count=n), dtype_for(name))
    agree(out, WITH_SCALAR[name](x, z), z, rtol=0, atol=2e-6 * (name == "axpy"))


@pytest.mark.parametrize("name", UNARY)
def test_unary(mode, name):
    x, _, z, out = run(lambda c, a, b, _, n: getattr(asc, name)(c, a, n), dtype_for(name))
    with np.errstate(invalid="ignore"):
        agree(out, UNARY[name][0](x), z, rtol=UNARY[name][1])


@pytest.mark.parametrize(
    ("name", "rounding"),
    [("RINT", np.rint), ("FLOOR", np.floor), ("CEIL", np.ceil), ("TRUNC", np.trunc),
     ("ROUND", lambda x: np.trunc(x + np.copysign(0.5, x)))],
)  # fmt: skip
def test_cast(mode, name, rounding):
    def step(c, a, b, work, n):
        a.set_value(0, 2.5)
        asc.cast(c, a, asc.RoundMode[f"CAST_{name}"], n)

    x, _, z, out = run(step, result="int32")
    x[0] = 2.5
    agree(out, rounding(x), z, rtol=0)


def test_masks_repeats_and_strides(mode):
    def step(c, a, b, work, n):
        asc.add(c, a, b, 10, 1, asc.BinaryRepeatParams())
        asc.abs(c[128:], a, [0b101, 1], 1, asc.UnaryRepeatParams(src_blk_stride=2))
        asc.duplicate(c[16:], 7, 4, 2, 1, 1)

    x, y, z, out = run(step, "float16")
    z[:10] = (x + y)[:10]
    z[[128, 130, 192]] = abs(x[[0, 2, 128]])
    z[16:20] = z[32:36] = 7
    assert np.array_equal(out, z)


def test_compare_and_select(mode):
    def tensors(c, a, b, work, n):
        bits = work.reinterpret_cast(asc.uint8)
        asc.compare(bits, a, b, asc.CMPMODE.LT, 256)
        asc.select(c, bits, a, b, asc.SELMODE.VSEL_TENSOR_TENSOR_MODE, n)

    def scalars(c, a, b, work, n):
        bits = work.reinterpret_cast(asc.uint8)
        asc.compare_scalar(bits, a, 1.0, asc.CMPMODE.GE, 256)
        asc.select(c, bits, b, -9.0, asc.SELMODE.VSEL_TENSOR_SCALAR_MODE, n)

    x, y, z, out = run(tensors)
    agree(out, np.minimum(x, y), z, rtol=0)
    x, y, z, out = run(scalars)
    agree(out, np.where(x >= 1, y, -9), z, rtol=0)


@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_reductions(mode, op):
    reduce, close = getattr(np, op), {"atol": 1e-4 * (op == "sum"), "rtol": 0}
    x, *_, out = run(lambda c, a, b, w, n: getattr(asc, f"reduce_{op}")(c, a, w, n), results=1)
    np.testing.assert_allclose(out, reduce(x[:N]), **close)
    whole = getattr(asc, f"whole_reduce_{op}")
    x, *_, out = run(lambda c, a, b, w, n: whole(c, a, 64, 4, 1, 1, 8), results=8)
    values = out[:4] if op == "sum" else out[::2]
    np.testing.assert_allclose(values, reduce(x.reshape(4, 64), 1), **close)
    block = getattr(asc, f"block_reduce_{op}")
    x, *_, out = run(lambda c, a, b, w, n: block(c, a, 4, 64, 1, 1, 8), results=32)
    np.testing.assert_allclose(out, reduce(x.reshape(32, 8), 1), **close)


def test_the_index_of_the_largest(mode):
    x, *_, out = run(lambda c, a, b, w, n: asc.reduce_max(c, a, w, n, cal_index=True), results=2)
    assert out.view("uint32")[1] == x[:N].argmax()


def test_padded_and_strided_copies(mode):
    @asc.jit
    def kernel(x, z):
        pipe, queue = asc.TPipe(), asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
        pipe.init_buffer(que=queue, num=1, len=64)
        local = queue.alloc_tensor(x.dtype)
        padding = asc.DataCopyPadExtParams(x.dtype, True, 1, 2, -1)
        asc.data_copy_pad(local, view(x), asc.DataCopyExtParams(2, 20, 4, 0), padding)
        queue.enque(local)
        asc.data_copy(view(z), queue.deque(x.dtype), asc.DataCopyParams(2, 1, 0, 0))
        queue.free_tensor(local)

    z = np.zeros(16, "int32")
    assert kernel[1](np.arange(11, dtype="int32"), z).warnings == []
    assert z.tolist() == [-1, 0, 1, 2, 3, 4, -1, -1, -1, 6, 7, 8, 9, 10, -1, -1]


def test_printing(mode, capsys):
    @asc.jit
    def kernel(x, scale):
        asc.printf("%s core %lld: %.1f%%\n", "5%", asc.get_block_idx(), scale * 2)
        asc.dump_tensor(view(x + 1), 7, 2)

    kernel[2](np.array([10, 11, 12], "int32"), 1.25)
    shown = capsys.readouterr().out
    assert shown.startswith("5% core 0: 2.5%\nDumpTensor: desc=7, core=0")
    assert "5% core 1" in shown
    assert shown.count("[11 12]") == 2
