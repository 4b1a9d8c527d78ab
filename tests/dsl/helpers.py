import numpy as np

from opkit import dsl
from opkit.dsl import tvm

FAMILIES = ["Ascend310", "Ascend310P3", "Ascend910A", "Ascend910B1"]


def build(inputs, outputs, **config):
    with tvm.target.cce():
        schedule = dsl.auto_schedule(outputs)
    return dsl.build(schedule, {"tensor_list": [*inputs, *outputs], "need_build": False} | config)


def compile_formula(formula, *arrays):
    inputs = [tvm.placeholder(a.shape, a.dtype.name, f"x{i}") for i, a in enumerate(arrays)]
    results = formula(*inputs)
    return build(inputs, list(results) if isinstance(results, list | tuple) else [results])


def clean_run(kernel, *arrays):
    run = kernel.run(*arrays)
    assert not run.warnings, run.warnings[0]
    assert "same-value-race" not in [note.kind for note in run.notes]
    return run


def evaluate(formula, *arrays):
    outputs = clean_run(compile_formula(formula, *arrays), *arrays).outputs
    return outputs[0] if len(outputs) == 1 else outputs


def whole_numbers(shape, dtype, low=-4, high=4, seed=0):
    """Values on which every dtype's arithmetic is exact, so that results must be equal."""
    low = 0 if np.dtype(dtype).kind in "ub" else low
    high = 1 if dtype == "bool" else high
    return np.random.default_rng(seed).integers(low, high + 1, shape).astype(dtype)


def uniform(shape, dtype, low, high, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
