import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import opkit
from opkit import chips, tik
from opkit.errors import OpkitError
from tests.tik.kernels import GM, UB, add_of_any_length, built, in_ub, random

assert_equal = np.testing.assert_array_equal
COUNTING = np.arange(64, dtype="int32").reshape(4, 16)


def computed(body, dtype="int32"):
    """The values of the expressions that `body(t, tensor)` returns. The tensor is COUNTING."""
    listed = []

    def store(t, out, tensor):
        listed.extend(body(t, tensor))
        for index, value in enumerate(listed):
            out[index] = value

    return in_ub(store, np.zeros(16, dtype), COUNTING)[: len(listed)].tolist()


def test_indexing():
    def body(t, x):
        i = t.Scalar("int32", init_value=2)
        flat = [x[5], x[-1], x[20:][3], x[i * 7], x[8::4][2], x[1:3, :][5]]
        return [*flat, x[i, 3], x[-1, -2], x[1:3, 4:][1, 1], x.reshape((8, 8))[2, 1]]

    assert computed(body) == [5, 63, 23, 14, 16, 5, 35, 62, 37, 17]


def test_attributes_of_views():
    x = tik.Tik().Tensor("Float16", (4, 16), UB, "x")
    assert (x.shape, x.dtype, x.size, x.buffer_size) == ([4, 16], "float16", 64, 128)
    assert (x[1, 2:6].shape, x[1, 2:6].offset, x.flatten().shape) == ([1, 4], 18, [64])
    assert x.reinterpret_cast_to("int32").shape == [4, 8]
    assert x.reinterpret_cast_to("uint8").shape == [4, 16, 2]


def test_reinterpreting_keeps_the_bytes_and_the_start():
    def body(t, x):
        halves = x.reinterpret_cast_to("int16")
        return [halves[6], halves[1, 2, 0], x[8:].reinterpret_cast_to("int16")[2]]

    assert computed(body) == [3, 18, 9]


def test_scalar_arithmetic_is_cs_and_expressions_are_lazy():
    def body(t, _):
        s, narrow = t.Scalar("int32", init_value=1), t.Scalar("int8", init_value=127)
        doubled = s * 2
        s.set_as(-7)
        narrow.set_as(narrow + 1)
        return [doubled, s / 2, s // 2, s % 2, -s << 1, ~s, 20 - s, narrow, tik.Expr(3) * s]

    assert computed(body) == [-14, -3, -3, -1, 14, 6, 27, -128, -21]


def test_scalar_instructions():
    def body(t, _):
        s = [t.Scalar("int64") for _ in range(7)]
        seven = t.Scalar("int64", init_value=7)
        t.scalar_abs(s[0], -seven)
        t.scalar_max(s[1], seven, 9)
        t.scalar_min(s[2], seven, 9)
        t.scalar_sqrt(s[3], seven * 0 + (2**30 + 1) ** 2 - 1)
        t.scalar_countbit1(s[4], seven)
        t.scalar_countbit0(s[5], seven)
        t.scalar_countleading0(s[6], seven)
        return s

    assert computed(body, "int64") == [7, 9, 7, 2**30, 3, 61, 61]


@pytest.mark.parametrize(
    ("soc", "mode", "expected"),
    [
        ("Ascend910A", "round", [2, -2, 1]),
        ("Ascend910A", "floor", [2, -3, 1]),
        ("Ascend910A", "ceil", [3, -2, 2]),
        ("Ascend910A", "to-zero", [2, -2, 1]),
        ("Ascend910A", "away-zero", [3, -3, 2]),
        ("Ascend310P3", "away-zero", [3, -3, 1]),
    ],
)
def test_scalar_conv(soc, mode, expected):
    chips.set_soc(soc)

    def body(t, _):
        for value in (2.5, -2.5, 1.25, 1e20):
            t.scalar_conv(mode, whole := t.Scalar("int32"), t.Scalar("float32", init_value=value))
            yield whole

    assert computed(body) == [*expected, 2**31 - 1]


def test_scalar_arrays_take_any_index():
    def body(t, x):
        squares, total = t.ScalarArray("int32", 5), t.Scalar("int32", init_value=0)
        with t.for_range(0, 4) as i:  # the last member stays undefined, and is never picked
            squares[i] = i * i
            total.set_as(total + squares[i])
        return [total, squares[3], t.ScalarArray("int32", 2, init_value=x[9])[1]]

    assert computed(body) == [14, 9, 9]


def test_branches_pair_up():
    def body(t, out, x):
        with t.for_range(0, 8) as i:
            with t.if_scope(tik.all(i > 0, tik.negate(i > 1))):
                out[i] = 10
            with t.elif_scope(x[i] == 3):
                out[i] = 20
            with t.elif_scope(tik.any(i == 5, i == 6, False)), t.if_scope(i == 6):
                out[i] = 30
            with t.else_scope():
                out[i] = 40

    assert_equal(in_ub(body, np.zeros(8, "int32"), COUNTING), [40, 10, 40, 20, 40, 0, 30, 40])


def test_break_and_continue():
    def body(t, out):
        with t.for_range(1, 7.9) as i:
            with t.if_scope(i == 2):
                t.tik_continue()
            with t.if_scope(i == 5):
                t.tik_break()
            out[i] = i

    assert_equal(in_ub(body, np.zeros(8, "int32")), [0, 1, 0, 3, 4, 0, 0, 0])


def test_a_scope_frees_its_tensors():
    def body(t, out):
        for value in range(3):
            with t.new_stmt_scope():
                big = t.Tensor("int32", (40_000,), UB, "big")
                big[7] = value
                out[value] = big[7]

    assert_equal(in_ub(body, np.ones(8, "int32"))[:3], [0, 1, 2])


def test_add_is_right_for_every_length_to_5000():
    _, kernel = add_of_any_length(cores=3, tile=512)
    x, y = random((2, 5000))
    expected = x + y
    for n in range(1, 5001):
        run = kernel.run(x[:n], y[:n], n)
        assert not run.warnings and np.array_equal(run.outputs[0], expected[:n]), n


@pytest.fixture(scope="module")
def long_vectors():
    x, y = np.tile(random((2, 100_003)), 100)
    return x, y, x + y


@settings(max_examples=12)
@given(n=st.integers(5001, 10_000_000))
@example(n=10_000_000)
@example(n=9_999_999)
def test_add_is_right_for_drawn_lengths_to_ten_million(long_vectors, n):
    x, y, expected = (vector[:n] for vector in long_vectors)
    run = add_of_any_length(cores=48)[1].run(x, y, n)
    assert not run.warnings
    assert np.array_equal(run.outputs[0].view("uint16"), expected.view("uint16"))


def test_a_built_kernel_is_written_and_loads():
    t, _ = add_of_any_length()
    assert json.loads(Path("kernel_meta/k.json").read_text())["blockDim"] == 8
    x, y = random((2, 77))
    assert_equal(opkit.load("kernel_meta/k.json")(x, y, 77), x + y)
    assert_equal(t.tikdb.start_debug({"n": 77, "y": y, "x": x})[0], x + y)
    with pytest.raises(OpkitError, match=r"named \['x', 'y', 'n'\]"):
        t.tikdb.start_debug({"x": x, "y": y})


def test_output_files_path_replaces_kernel_meta():
    tik.Tik().BuildCCE("empty", [], [], output_files_path="elsewhere")
    assert sorted(p.name for p in Path().rglob("empty.*")) == ["empty.json", "empty.o"]
    assert Path("elsewhere/empty.o").exists()


def test_unbounded_tensors_and_a_block_count_read_from_tiling_data():
    t = tik.Tik()
    x, y = (t.Tensor("int32", (2**31 - 1,), GM, name) for name in "xy")
    tiling, u = t.Tensor("int32", (8,), GM, "tiling"), t.Tensor("int32", (8,), UB, "u")
    t.data_move(u, tiling, 0, 1, 1, 0, 0)
    rows = t.Scalar("int32", init_value=u[0])
    with t.for_range(0, rows, block_num=rows) as row:
        t.data_move(u, x[8 * row], 0, 1, 1, 0, 0)
        t.vec_adds(8, u, u, row, 1, 8, 8)
        t.data_move(y[8 * row], u, 0, 1, 1, 0, 0)
    data = np.arange(800, dtype="int32").reshape(100, 8)
    kernel = built(t, x, y, flowtable=[tiling])
    run = kernel.run(data, np.full(8, 100, "int32"), out=[data * 0])
    assert not run.warnings
    assert_equal(run.outputs[0], data + np.arange(100)[:, None])


def test_a_kernel_with_a_length_takes_arrays_under_the_declared_size():
    t = tik.Tik()
    n = t.InputScalar("int32", "n")
    x, y = (t.Tensor("int32", (4, 16), GM, name) for name in "xy")
    scratch = t.Tensor("int32", (n,), GM, "scratch", is_workspace=True)
    u = t.Tensor("int32", (n,), UB, "u")
    for to, source in ((u, x), (scratch, u), (u, scratch), (y, u)):
        t.data_move(to, source, 0, 1, n // 8, 0, 0)
    kernel = built(t, [x, n], y)
    assert_equal(kernel(COUNTING, 64), COUNTING, strict=True)
    assert_equal(kernel(COUNTING[0], 16, out=np.zeros(16, "int32")), COUNTING[0])
    with pytest.raises(OpkitError, match=r"shape \(-8,\)"):
        kernel(COUNTING, -8)


@pytest.mark.parametrize("through", ["var", "out"])
def test_a_kernel_that_updates_its_input_needs_it_as_out(through):
    t = tik.Tik()
    var, out = (t.Tensor("int32", (8,), GM, name) for name in ("var", "out"))
    (var if through == "var" else out)[3] = 7
    kernel, data = built(t, var, out), np.zeros(8, "int32")
    (warning,) = kernel.run(data).warnings
    assert warning.kind == "unwritten" and not data.any()
    run = kernel.run(data, out=data)
    assert not run.warnings and run.outputs[0].tolist() == [0, 0, 0, 7, 0, 0, 0, 0]


def test_cores_meet_at_a_barrier_with_workspaces_and_constants():
    t = tik.Tik()
    table = t.Tensor("int32", (4, 16), GM, "table", init_value=COUNTING.tolist())
    shared = t.Tensor("int32", (4, 16), GM, "shared", is_workspace=True)
    sync = t.Tensor("int64", (16,), GM, "sync", is_workspace=True, is_atomic_add=True)
    y = t.Tensor("int32", (4, 16), GM, "y")
    with t.for_range(0, 4, block_num=4) as core:
        u = t.Tensor("int32", (16,), UB, "u")
        t.data_move(u, table[core, 0], 0, 1, 2, 0, 0)
        t.data_move(shared[core, 0], u, 0, 1, 2, 0, 0)
        t.block_barrier(sync)
        t.data_move(u, shared[3 - core, 0], 0, 1, 2, 0, 0)
        t.data_move(y[core, 0], u, 0, 1, 2, 0, 0)
    run = built(t, [], y).run()
    assert not run.warnings
    assert_equal(run.outputs[0], COUNTING[::-1])


def test_printing(capsys):
    class Holder:
        scale = 10

    def body(t, x):
        holder = Holder()
        holder.x, pair = x, t.ScalarArray("int32", 2, init_value=[4, 5])
        with t.for_range(0, 2) as i:
            t.printf("i=%d of %d\n", i, 2)
            t.tikdb.debug_print("int(holder.x[i].sum()) * holder.scale, pair")
        t.printf("%d|%d\n", x[1, 0:3], pair)

    in_ub(body, COUNTING)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:4] == ["i=0 of 2", "1200, [4, 5]", "i=1 of 2", "3760, [4, 5]"]
    assert lines[4] == "16 17 18|4 5"


def test_dprofile_chooses_the_chip():
    profile = tik.Dprofile("v100", "mini")
    assert (profile.get_aicore_num(), profile.get_unified_buffer_size()) == (2, 253_952)
    assert (profile.get_product_name(), tik.Tik(tik.Dprofile).d_profiling.get_aicore_num()) == (
        "mini",
        2,
    )
