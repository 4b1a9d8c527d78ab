"""Times the simulator, with every check on, against NumPy and Triton's interpreter.

Each figure is a median from this one run, and every result is verified before it is timed.
Run `uv run python benchmarks/speed.py`; add `--group triton` after `run` for Triton's rows.
"""

import argparse
import contextlib
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import kernels
import numpy as np

import opkit
from opkit import dsl

MI = 2**20
RNG = np.random.default_rng(0)
FIRST_RESULT = """
import numpy as np, opkit
from opkit import dsl, tvm
x = tvm.placeholder((1000,), "float16", "x")
y = dsl.vmul(x, x)
with tvm.target.cce():
    schedule = dsl.auto_schedule(y)
kernel = opkit.build(lambda: dsl.build(schedule, dict(name="square", tensor_list=[x, y])))
assert (kernel(np.full(1000, 3, "float16")) == 9).all()
"""
BARE_NUMBA = """
import numba
@numba.njit(cache=True)
def square(x):
    return x * x
assert square(3) == 9
"""


def medians(*works, rounds=15):
    """Seconds for each. They take turns, so that a busy moment slows all alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def show(name, ours, other, theirs, goal):
    verdict = "met" if ours / theirs <= goal else "MISSED"
    print(
        f"{name:<40}{ours * 1e3:>10.2f}  {other:<15}{theirs * 1e3:>10.2f}"
        f"{ours / theirs:>9.3g}{goal:>8.3g}  {verdict}",
        flush=True,
    )


def race(name, simulate, reference, goal, other="NumPy", exact=None, rtol=0.0, atol=0.0):
    run = simulate()
    assert not run.warnings, run.warnings
    expected = reference() if exact is None else exact
    np.testing.assert_allclose(
        run.outputs[0].ravel()[: np.size(expected)], np.ravel(expected), rtol, atol
    )
    ours, theirs = medians(simulate, reference)
    show(name, ours, other, theirs, goal)
    return ours


def against_triton(ours, x, y, block, goal):
    if not (find_spec("triton") and find_spec("torch")):
        print("  Triton is not installed")
        return
    import triton_add

    np.testing.assert_array_equal(triton_add.add(x, y, block), x + y)
    (theirs,) = medians(lambda: triton_add.add(x, y, block), rounds=3)
    show("  the same", ours, f"Triton, {block}", theirs, goal)


def data(shape, dtype):
    return RNG.uniform(0.1, 1, shape).astype(dtype)


def numpy_sinh(x):
    grown = np.exp(x)
    return (grown - 1 / grown) * 0.5


def element_wise(dtype, add_goal, sinh_goal):
    x, y = data(4 * MI, dtype), data(4 * MI, dtype)
    add = kernels.compiled(dsl.vadd, [x.shape] * 2, dtype)
    ours = race(f"DSL {dtype} Add, 4 Mi", lambda: add.run(x, y), lambda: x + y, add_goal)
    if dtype == "float32":
        against_triton(ours, x, y, 8192, 1 / 100)
    sinh = kernels.compiled(kernels.sinh, [x.shape], dtype)
    # vrec is up to 0.28% off a value below 1, which is halved; float16 adds its own roundings.
    race(
        f"DSL {dtype} Sinh, 4 Mi", lambda: sinh.run(x), lambda: numpy_sinh(x), sinh_goal, atol=3e-3
    )


def queues():
    x, y = data(MI // 4, "float16"), data(MI // 4, "float16")
    ours = race(
        "asc float16 Add, tiles of 128, 256 Ki",
        lambda: kernels.queued_add[8](x, y, np.empty_like(x), x.size // 8, 128),
        lambda: x + y,
        2,
    )
    against_triton(ours, x, y, 128, 1 / 500)


def sums(axis):
    x = data((2048, 2048), "float32")
    total = kernels.compiled(lambda t: dsl.reduce_sum(t, axis), [x.shape], "float32")
    name = f"DSL float32 sum, axis {axis}, 2048 x 2048"
    race(name, lambda: total.run(x), lambda: x.sum(axis), 5, exact=x.sum(axis, float), rtol=1e-5)


def matmul():
    a, b = data((512, 512), "float16"), data((512, 512), "float16")
    wide_a, wide_b = a.astype("float32"), b.astype("float32")
    product = kernels.compiled(dsl.matmul, [a.shape, b.shape], "float16")
    name = "DSL float16 matmul, 512 cubed"
    race(name, lambda: product.run(a, b), lambda: wide_a @ wide_b, 10, "NumPy float32", rtol=1e-3)


def scalar_loop():
    x = RNG.integers(0, 100, 10**6, np.int32)
    kernel = opkit.build(kernels.scalar_sum, len(x))

    def plain_python():
        total = 0
        for i in range(len(x)):
            total += x[i]
        return total

    race(
        "TIK scalar loop, a million reads", lambda: kernel.run(x), plain_python, 0.3, "plain Python"
    )


def scaling():
    works, peaks = [], []
    for length in (4 * MI, 40 * MI):
        x = data(length, "float32")
        add = kernels.compiled(dsl.vadd, [x.shape] * 2, "float32")
        np.testing.assert_array_equal(add(x, x), x + x)
        works.append(partial(add, x, x.copy()))
        tracemalloc.start()
        works[-1]()
        peaks.append((tracemalloc.get_traced_memory()[1] + 2 * x.nbytes) / (3 * x.nbytes))
        tracemalloc.stop()
    small, large = medians(*works, rounds=7)
    show("DSL float32 Add, 40 Mi", large, "4 Mi", small, 12)
    print(f"  peak memory: {peaks[0]:.2f} and {peaks[1]:.2f} times the tensors (goal: 2)")


def building():
    (taken,) = medians(lambda: kernels.compiled(kernels.sinh, [(4 * MI,)], "float16"))
    show("Building Sinh", taken, "20 ms", 0.020, 1)


def start_up(cold):
    Path("first.py").write_text(FIRST_RESULT, encoding="utf-8")
    Path("bare.py").write_text(BARE_NUMBA, encoding="utf-8")

    def process(script, **env):
        command = [sys.executable, script]
        return subprocess.run(command, env=os.environ | env, check=True, capture_output=True)

    process("bare.py")
    ours, theirs = medians(lambda: process("first.py"), lambda: process("bare.py"), rounds=5)
    show("New process to first result", ours, "bare numba", theirs, 2)
    if cold:
        start = time.perf_counter()
        assert b"compiling" in process("first.py", NUMBA_CACHE_DIR=os.path.abspath("empty")).stderr
        show("First result with no cache", time.perf_counter() - start, "20 s", 20, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm", action="store_true", help="skip the run with no cache")
    args = parser.parse_args()
    print(
        f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}, "
        f"NumPy {version('numpy')}, numba {version('numba')}"
    )
    print(f"{'work':<40}{'ms':>10}  {'against':<15}{'ms':>10}{'ratio':>9}{'goal':>8}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        element_wise("float16", add_goal=0.15, sinh_goal=0.15)
        element_wise("float32", add_goal=3, sinh_goal=0.7)
        queues()
        sums(axis=0)
        sums(axis=1)
        scalar_loop()
        scaling()
        building()
        matmul()  # last, because BLAS's threads go on spinning for a while
        start_up(cold=not args.warm)


if __name__ == "__main__":
    main()
