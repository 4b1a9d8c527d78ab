"""Drawn graphs, shapes and chips against NumPy. The values are whole, so results must be equal."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from opkit import chips, dsl
from opkit.dsl import tvm
from tests.dsl.helpers import FAMILIES, assert_same, build, clean_run, evaluate, whole_numbers

SIZES = [1, 1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 48, 64, 100, 129, 257, 1000, 2049, 9001, 70001]
NUMBERS = ["float16", "float32", "int32"]
STORED = [*NUMBERS, "int8", "uint8", "bool", "int16", "int64"]
BINARY = {"vadd": np.add, "vsub": np.subtract, "vmul": np.multiply, "vmax": np.maximum}
FOLDS = {"reduce_sum": np.sum, "reduce_max": np.max, "reduce_min": np.min}
socs = st.sampled_from(FAMILIES)


@st.composite
def shapes(draw, most=300_000):
    shape = []
    for _ in range(draw(st.integers(1, 8))):
        shape.append(draw(st.sampled_from([n for n in SIZES if n * math.prod(shape) <= most])))
    return tuple(draw(st.permutations(shape)))


def some_axes(shape):
    return st.sets(st.integers(0, len(shape) - 1)).map(lambda axes: tuple(sorted(axes)))


def narrowed(shape, axes):
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@settings(max_examples=120)
@given(socs, shapes(), st.sampled_from(STORED), st.data())
def test_any_broadcast(soc, shape, dtype, data):
    x = whole_numbers(narrowed(shape, data.draw(some_axes(shape))), dtype, high=100)
    with chips.using(soc):
        assert_same(evaluate(lambda x: dsl.broadcast(x, shape), x), np.broadcast_to(x, shape))


@settings(max_examples=120)
@given(socs, shapes(), st.sampled_from(NUMBERS), st.sampled_from(list(FOLDS)), st.data())
def test_any_reduction(soc, shape, dtype, call, data):
    axes, keepdims = data.draw(some_axes(shape)), data.draw(st.booleans())
    spread = 4 if call == "reduce_sum" else 2000
    x = whole_numbers(shape, dtype, -spread, spread)
    expected = FOLDS[call](x.astype(float), axes, keepdims=keepdims).astype(dtype)
    with chips.using(soc):
        actual = evaluate(lambda x: getattr(dsl, call)(x, axes, keepdims), x)
    assert_same(actual, np.atleast_1d(expected))


@settings(max_examples=50)
@given(socs, shapes(100_000), st.sampled_from(STORED), st.data())
def test_any_concat_and_split(soc, shape, dtype, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    fitting = [n for n in SIZES if n * math.prod(shape) <= 100_000 * shape[axis]]
    lengths = data.draw(st.lists(st.sampled_from(fitting), min_size=1, max_size=4))
    parts = [
        whole_numbers((*shape[:axis], n, *shape[axis + 1 :]), dtype, high=100, seed=i)
        for i, n in enumerate(lengths)
    ]

    def there_and_back(*tensors):
        joined = dsl.concat(tensors, axis)
        return [joined, *dsl.split(joined, axis, lengths)[1]]

    with chips.using(soc):
        results = evaluate(there_and_back, *parts)
    for actual, expected in zip(results, [np.concatenate(parts, axis), *parts], strict=True):
        assert_same(actual, expected)


def grow(draw, pool, shape):
    """One more (tensor, array) pair, made from those so far."""
    (x, a), (y, b) = draw(st.sampled_from(pool)), draw(st.sampled_from(pool))
    step = draw(
        st.sampled_from(["binary", "binary", "reduce", "reduce", "select", "cast", "scale"])
    )
    dtype = "float16" if step == "select" else draw(st.sampled_from(NUMBERS))
    if step == "cast":
        dtype = draw(st.sampled_from([*NUMBERS, "int8", "bool"]))
        return dsl.cast_to(x, dtype), a.astype(dtype)
    x, y, a, b = dsl.cast_to(x, dtype), dsl.cast_to(y, dtype), a.astype(float), b.astype(float)
    if step == "reduce":
        call, axes = draw(st.sampled_from(list(FOLDS))), draw(some_axes(shape))
        x, a = getattr(dsl, call)(x, axes, True), FOLDS[call](a, axes, keepdims=True)
    elif step == "scale":
        x, a = dsl.vadds(dsl.vmuls(x, -2), 1), 1 - 2 * a
    else:
        common = np.broadcast_shapes(a.shape, b.shape)
        x, y = dsl.broadcast(x, common), dsl.broadcast(y, common)
        if step == "select":
            x, a = dsl.vsel(dsl.vcmp(x, y, "gt"), y, 3), np.where(a > b, b, 3)
        else:
            call = draw(st.sampled_from(list(BINARY)))
            x, a = getattr(dsl, call)(x, y), BINARY[call](a, b)
    if np.abs(a).max() > 40:  # stay where every dtype is exact
        x, a = dsl.clip(x, 40, -40), np.clip(a, -40, 40)
    return x, a.astype(dtype)


@settings(max_examples=120)
@given(socs, shapes(100_000), st.data())
def test_any_graph(soc, shape, data):
    arrays = []
    for seed in range(data.draw(st.integers(1, 3))):
        dtype = data.draw(st.sampled_from([*NUMBERS, "int8", "uint8", "bool"]))
        axes = data.draw(some_axes(shape)) if seed else ()
        arrays.append(whole_numbers(narrowed(shape, axes), dtype, -1, 1, seed))
    inputs = [tvm.placeholder(a.shape, a.dtype.name) for a in arrays]
    pool = list(zip(inputs, arrays, strict=True))
    with chips.using(soc):
        for _ in range(data.draw(st.integers(1, 8))):
            pool.insert(0, grow(data.draw, pool, shape))
        results = [pool[0], *data.draw(st.lists(st.sampled_from(pool), max_size=3))]
        run = clean_run(build(inputs, [tensor for tensor, _ in results]), *arrays)
    for actual, (_, expected) in zip(run.outputs, results, strict=True):
        assert_same(actual, expected)
