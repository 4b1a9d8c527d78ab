import inspect

import numpy as np
import pytest

from opkit import chips, tik
from opkit.frontend import parameters
from tests.tik.kernels import UB, in_ub, random

assert_equal = np.testing.assert_array_equal

SIGNATURES = {
    "vabs": "mask dst src repeat_times dst_blk_stride src_blk_stride dst_rep_stride "
    "src_rep_stride stride_unit=0",
    "vec_exp": "mask dst src repeat_times dst_rep_stride src_rep_stride",
    "vdiv": "mask dst src0 src1 repeat_times dst_blk_stride src0_blk_stride src1_blk_stride "
    "dst_rep_stride src0_rep_stride src1_rep_stride stride_unit=0",
    "vec_add": "mask dst src0 src1 repeat_times dst_rep_stride src0_rep_stride src1_rep_stride",
    "vmuls": "mask dst src scalar repeat_times dst_blk_stride src_blk_stride dst_rep_stride "
    "src_rep_stride stride_unit=0 mask_mode='normal'",
    "vec_adds": "mask dst src scalar repeat_times dst_rep_stride src_rep_stride mask_mode='normal'",
    "vec_axpy": "mask dst src scalar repeat_times dst_rep_stride src_rep_stride",
    "vector_dup": "mask dst scalar repeat_times dst_blk_stride dst_rep_stride stride_unit=0",
    "vec_dup": "mask dst scalar repeat_times dst_rep_stride",
    "vconv": "mask round_mode dst src repeat_times dst_blk_stride src_blk_stride dst_rep_stride "
    "src_rep_stride deqscale=None ldst_high_half=False stride_unit=0",
    "vec_sel": "mask mode dst sel src0 src1 repeat_times dst_rep_stride=0 src0_rep_stride=0 "
    "src1_rep_stride=0",
    "vcmpv_lt": "dst src0 src1 repeat_times src0_blk_stride src1_blk_stride src0_rep_stride "
    "src1_rep_stride",
    "vcmpvs_ge": "dst src scalar repeat_times src_blk_stride src_rep_stride",
    "vcmp_eq": "mask src0 src1 src0_stride src1_stride",
    "vcmax": "mask dst src repeat_times dst_rep_stride src_blk_stride src_rep_stride "
    "stride_unit=0 index_low=False max_cnt_index=None",
    "vec_cpadd": "mask dst src repeat_times dst_rep_stride src_rep_stride",
    "vec_reduce_add": "mask dst src work_tensor repeat_times src_rep_stride",
    "vec_reduce_min": "mask dst src work_tensor repeat_times src_rep_stride cal_index=False",
    "vec_rec_high_preci": "mask dst src work_tensor repeat_times dst_rep_stride src_rep_stride",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures_are_the_vendors(name):
    assert parameters(getattr(tik.Tik, name)).split(", ") == SIGNATURES[name].split()


def contiguous(t, name, **given):
    """Call an instruction by keyword, over two full repeats."""
    lanes = 256 // np.dtype(given["dst"].dtype).itemsize
    usual = {"mask": lanes, "repeat_times": 2}
    for key in inspect.signature(getattr(t, name)).parameters:
        usual |= {key: 1} if "blk" in key else {key: 8} if "rep_stride" in key else {}
    getattr(t, name)(**usual, **given)


# The result, from the old dst, the two sources and a scalar, and the relative error allowed.
FORMULAS = {
    "vadd vec_add": (lambda d, a, b, s: a + b, 0),
    "vsub vec_sub": (lambda d, a, b, s: a - b, 0),
    "vmul vec_mul": (lambda d, a, b, s: a * b, 0),
    "vdiv": (lambda d, a, b, s: a / b, 0),
    "vmax vec_max": (lambda d, a, b, s: np.maximum(a, b), 0),
    "vmin vec_min": (lambda d, a, b, s: np.minimum(a, b), 0),
    "vmla": (lambda d, a, b, s: a * b + d, 2),
    "vmadd": (lambda d, a, b, s: a * d + b, 2),
    "vadds vec_adds": (lambda d, a, b, s: a + s, 0),
    "vmuls vec_muls": (lambda d, a, b, s: a * s, 0),
    "vmaxs": (lambda d, a, b, s: np.maximum(a, s), 0),
    "vmins": (lambda d, a, b, s: np.minimum(a, s), 0),
    "vaxpy vec_axpy": (lambda d, a, b, s: a * s + d, 2),
    "vector_dup vec_dup": (lambda d, a, b, s: np.full_like(a, s), 0),
    "vexp vec_exp": (lambda d, a, b, s: np.exp(a), 4),
    "vln vec_ln": (lambda d, a, b, s: np.log(a), 4),
    "vsqrt": (lambda d, a, b, s: np.sqrt(a), 0),
}


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("names", FORMULAS)
def test_arithmetic_in_both_spellings(names, dtype):
    formula, ulps = FORMULAS[names]
    d, a, b = random((3, 512 // np.dtype(dtype).itemsize), dtype, 0.25, 3)
    for name in names.split():

        def body(t, dst, src0, src1, name=name):
            given = {"dst": dst, "src": src0, "src0": src0, "src1": src1, "scalar": 1.5}
            taken = inspect.signature(getattr(t, name)).parameters
            contiguous(t, name, **{key: given[key] for key in given if key in taken})

        rtol = ulps * float(np.finfo(dtype).eps)
        np.testing.assert_allclose(in_ub(body, d, a, b), formula(d, a, b, 1.5), rtol=rtol)


@pytest.mark.parametrize(
    ("name", "formula", "dtype", "rtol"),
    [
        ("vec_abs", np.abs, "float16", 0),
        ("vec_relu", lambda x: np.maximum(x, 0), "float32", 0),
        ("vec_not", np.invert, "int16", 0),
        ("vec_rec", np.reciprocal, "float32", 0.003),
    ],
)
def test_unary_on_both_signs(name, formula, dtype, rtol):
    x = random(512 // np.dtype(dtype).itemsize, dtype, -90, 90)
    y = in_ub(lambda t, u: contiguous(t, name, dst=u, src=u), x)
    np.testing.assert_allclose(y, formula(x), rtol=rtol)


@pytest.mark.parametrize(("name", "formula"), [("vec_and", np.bitwise_and), ("vor", np.bitwise_or)])
def test_bitwise(name, formula):
    a, b = random((2, 256), "uint16", 0, 65535)
    y = in_ub(lambda t, u, v: contiguous(t, name, dst=u, src0=u, src1=v), a, b)
    assert_equal(y, formula(a, b))


@pytest.mark.parametrize(
    ("routine", "formula", "dtype"),
    [
        ("rec", np.reciprocal, "float32"),
        ("rsqrt", lambda x: x**-0.5, "float32"),
        ("ln", np.log, "float16"),
        ("expm1", np.expm1, "float16"),
    ],
)
def test_high_precision_calls(routine, formula, dtype):
    x = random(512 // np.dtype(dtype).itemsize, dtype, 0.001, 2)

    def body(t, dst, src):
        work = t.Tensor(dtype, (11 * x.size,), UB, "work")
        contiguous(t, f"vec_{routine}_high_preci", dst=dst, src=src, work_tensor=work)

    rtol = 2 * float(np.finfo(dtype).eps)
    np.testing.assert_allclose(in_ub(body, x, x), formula(x.astype(float)), rtol=rtol)


def test_masks_and_strides_follow_the_address_formula():
    old, x = random((2, 1024))
    bits = [1 << 63 | 1, 0xF00000000000F00F]
    y = in_ub(lambda t, d, s: t.vadds(bits, d[16], s[32], 1, 3, 2, 3, 16, 1), old, x)
    for repeat, lane in np.ndindex(3, 128):
        if (bits[0] << 64 | bits[1]) >> lane & 1:
            block, within = divmod(lane, 16)
            value = x[32 + 16 * (repeat + 3 * block) + within] + 1
            old[16 + 16 * (16 * repeat + 2 * block) + within] = value
    assert_equal(y, old)


def test_counter_mode_ignores_the_repeats():
    x = random(512)
    y = in_ub(lambda t, u: t.vec_muls(300, u, u, 2, 0, 8, 8, mask_mode="counter"), x)
    assert_equal(y, np.where(np.arange(512) < 300, x * 2, x))


@pytest.mark.parametrize(
    ("mode", "formula"),
    [("round", np.rint), ("floor", np.floor), ("ceiling", np.ceil), ("to-zero", np.trunc)],
)
def test_conversion_rounds_as_asked(mode, formula):
    x = np.arange(-64, 64, dtype="float16") / 4
    y = in_ub(lambda t, d, s: t.vec_conv(64, mode, d, s, 2, 8, 4), np.zeros(128, "int32"), x)
    assert_equal(y, formula(x))


def test_int32_to_float16_is_scaled():
    x = np.arange(64, dtype="int32")
    y = in_ub(lambda t, d, s: t.vconv(64, "", d, s, 1, 1, 1, 4, 8, 0.5), random(64), x)
    assert_equal(y, x / 2)


@pytest.mark.parametrize("relation", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_pack_one_bit_a_lane(relation):
    a, b = np.rint(random((2, 256)))
    empty, compare = np.zeros(32, "uint8"), getattr(a, f"__{relation}__")

    def tensors(t, bits, u, v):
        getattr(t, f"vec_cmpv_{relation}")(bits, u, v, 2, 8, 8)

    def scalar(t, bits, u):
        getattr(t, f"vcmpvs_{relation}")(bits, u, 1, 2, 1, 8)

    def register(t, bits, u, v):
        t.mov_cmpmask_to_tensor(bits, getattr(t, f"vcmp_{relation}")(128, u, v, 1, 1))

    packed = np.packbits(compare(b), bitorder="little")
    assert_equal(in_ub(tensors, empty, a, b), packed)
    assert_equal(in_ub(scalar, empty, a), np.packbits(compare(1), bitorder="little"))
    assert_equal(in_ub(register, empty, a, b), [*packed[:16], *empty[16:]])


def test_the_modes_of_select():
    a, b = random((2, 256))
    bits = random(32, "uint8", 0, 256)
    chosen = np.unpackbits(bits, bitorder="little")
    first = np.where(np.tile(chosen[:128], 2), a, b)

    def select(mode, scalar=None):
        return in_ub(
            lambda t, u, v, s: t.vec_sel(128, mode, u, s, u, scalar or v, 2, 8, 8, 8), a, b, bits
        )

    def from_register(t, u, v, s):
        t.vsel(128, 0, u, t.mov_tensor_to_cmpmask(s), u, v, 2, 1, 1, 1, 8, 8, 8)

    assert_equal(select(0), first)
    assert_equal(select(1, 7.0), np.where(chosen, a, 7))
    assert_equal(select(2), np.where(chosen, a, b))
    assert_equal(in_ub(from_register, a, b, bits), first)


WHOLE = np.random.default_rng(1).permutation(128).astype("float32")  # sums of these are exact


@pytest.mark.parametrize(
    ("name", "width", "formula"),
    [
        ("vcadd", 64, np.sum),
        ("vcgadd", 8, np.sum),
        ("vcgmax", 8, np.max),
        ("vcgmin", 8, np.min),
        ("vcpadd", 2, np.sum),
    ],
)
def test_reductions_of_each_repeat(name, width, formula):
    y = in_ub(lambda t, d, s: getattr(t, name)(64, d, s, 2, 1, 1, 8), 0 * WHOLE, WHOLE)
    expected = formula(WHOLE.reshape(-1, width), axis=1)
    assert_equal(y, np.pad(expected, (0, 128 - expected.size)))


@pytest.mark.parametrize(("name", "position"), [("max", np.argmax), ("min", np.argmin)])
def test_extremes_come_with_their_index(name, position):
    def everything(t, d, s):
        work = t.Tensor("float32", (64,), UB, "work")
        getattr(t, f"vec_reduce_{name}")(64, d, s, work, 2, 8, cal_index=True)

    y = in_ub(everything, 0 * WHOLE, WHOLE)
    assert (y[0], y.view("uint32")[1]) == (WHOLE[position(WHOLE)], position(WHOLE))
    y = in_ub(lambda t, d, s: getattr(t, f"vc{name}")(64, d, s, 2, 1, 1, 8), 0 * WHOLE, WHOLE)
    assert_equal(y.view("uint32")[1:4:2], position(WHOLE.reshape(2, 64), axis=1))


def test_reduce_add_sums_the_masked_lanes_of_all_repeats():
    def body(t, d, s):
        t.vec_reduce_add(50, d, s, t.Tensor("float32", (8,), UB, "work"), 2, 8)

    assert in_ub(body, 0 * WHOLE, WHOLE)[0] == WHOLE.reshape(2, 64)[:, :50].sum()


def test_repeats_fold_into_an_accumulator():
    x = np.rint(random((5, 64), "float32", -9, 9))
    y = in_ub(lambda t, total, u: t.vec_add(64, total, u, total, 5, 0, 8, 0), x[0] * 0, x)
    assert_equal(y, x.sum(0))


def test_the_chip_may_be_chosen_just_after_tik_is_made():
    t = tik.Tik()
    chips.set_soc("Ascend310")
    u = t.Tensor("float16", (128,), UB, "u")
    with pytest.raises(RuntimeError, match="Ascend310 has no vdiv"):
        t.vdiv(128, u, u, u, 1, 1, 1, 1, 8, 8, 8)
