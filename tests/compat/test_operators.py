"""Files in the vendor's spellings and entry conventions agree with NumPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import opkit
from tests.tik.kernels import random


def entry(name):
    return runpy.run_path(str(Path(__file__).parent / "operators" / f"{name}.py"))[name]


REDUCTIONS = {
    "SUM": lambda x: x.sum(-1),
    "ASUM": lambda x: abs(x).sum(-1),
    "SUMSQ": lambda x: (x * x).sum(-1),
    "MEAN": lambda x: x.mean(-1),
}


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 2e-3), ("float32", 1e-5)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_caffe_reduction(op, dtype, rtol, axis):
    x = random((3, 5, 37), dtype, -1, 2)
    run = opkit.build(entry("reduction"), x.shape, dtype, axis, op, 0.5).run(x)
    expected = 0.5 * REDUCTIONS[op](x.astype(float).reshape(*x.shape[:axis], -1))
    assert (run.kernel.soc, run.warnings) == ("Ascend310", [])
    np.testing.assert_allclose(run.outputs[0].ravel(), expected.ravel(), rtol=rtol)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_caffe_reduction_of_int8_goes_through_float16(op):
    x = np.rint(random((6, 2, 4), "float32", -2, 2)).astype("int8")
    coeff = 8 if op == "MEAN" else 2
    y = opkit.build(entry("reduction"), x.shape, "int8", -2, op, coeff)(x)
    expected = coeff * REDUCTIONS[op](x.astype(int).reshape(6, 8))
    np.testing.assert_array_equal(y, expected.astype("int8"), strict=True)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
def test_matmul(trans_a, trans_b):
    a, b = np.rint(random((32, 80))), np.rint(random((80, 48), seed=1))
    left, right = a.T.copy() if trans_a else a, b.T.copy() if trans_b else b
    kernel = opkit.build(entry("matmul"), left.shape, right.shape, "float16", trans_a, trans_b)
    np.testing.assert_array_equal(kernel(left, right), a @ b)


@pytest.mark.parametrize("shapes", [((7, 33), (33,)), ((4, 1, 5), (3, 1))])
def test_a_dynamic_shape_file_is_traced_for_each_shape(shapes):
    x, y = (random(shape, seed=i) for i, shape in enumerate(shapes))
    described = [opkit.describe(array.shape, "float16") for array in (x, y, x - y)]
    np.testing.assert_array_equal(opkit.build(entry("dynamic_sub"), *described)(x, y), x - y)
