"""Each mistake is reported with its kind, at the line marked `# here`."""

import numpy as np
import pytest

from opkit import chips, tik
from opkit.errors import Fault, OpkitError
from tests.tik.kernels import GM, UB, built, random


def assert_at_the_mark(fault, kind, *words):
    assert (fault.kind, fault.filename) == (kind, __file__), fault
    assert fault.line.text.endswith("# here"), fault
    assert all(word in str(fault) for word in words), fault


class Copy:
    """A kernel that starts by copying x into u. n is 0, but only once it runs."""

    def __init__(self, length=256):
        self.t = t = tik.Tik()
        self.x, self.y = (t.Tensor("float16", (length,), GM, name) for name in "xy")
        self.u, self.n = t.Tensor("float16", (256,), UB, "u"), t.InputScalar("int32", "n")
        self.data = random(length)
        t.data_move(self.u, self.x, 0, 1, -(-length // 16), 0, 0)

    def run(self, **options):
        return built(self.t, [self.x, self.n], self.y).run(self.data, 0, **options)


RAISED = {}


def raises(kind, *words, soc="Ascend910B1"):
    return lambda mistake: RAISED.setdefault(mistake.__name__, (mistake, kind, words, soc))


@raises("misaligned", "element 1 of 'u'", "0 and 16")
def operand_at_element_1(t, u, **_):
    t.vec_abs(16, u[1], u[128], 1, 8, 8)  # here


@raises("misaligned", "element 17 of 'u'", "16 and 32")
def operand_misaligned_only_at_run_time(t, u, n, **_):
    t.vec_abs(16, u[128], u[n + 17], 1, 8, 8)  # here


@raises("out-of-bounds", "'u'", "256")
def one_repeat_too_many(t, u, **_):
    t.vec_dup(128, u, 0, 3, 8)  # here


@raises("out-of-bounds", "'y'", "GM")
def copy_past_the_end_of_an_output(t, u, y, **_):
    t.data_move(y[16], u, 0, 1, 16, 0, 0)  # here


@raises("out-of-bounds", "'u'")
def element_past_the_end(t, u, n, **_):
    u[n + 256] = 1  # here


@raises("out-of-bounds", "no member 2")
def scalar_array_index(t, n, **_):
    t.ScalarArray("int32", 2)[n + 2] = 1  # here


@raises("out-of-bounds", "work_tensor", "4 times")
def work_tensor_too_small(t, u, **_):
    work = t.Tensor("float32", (256,), UB, "work")
    t.vec_rec_high_preci(128, u, u[128], work, 1, 8, 8)  # here


@raises("capacity", "2 x   120,000", "196,608")
def fits_once_but_not_doubled(t, **_):
    with t.for_range(0, 4, thread_num=2):
        t.Tensor("float16", (60_000,), UB, "tile")  # here


@raises("capacity", "196,608")
def too_large_only_at_run_time(t, n, **_):
    t.Tensor("float16", (n + 100_000,), UB, "tile")  # here


@raises("bad-parameter", "mask", "128")
def mask_is_the_whole_length(t, u, **_):
    t.vec_abs(256, u, u, 1, 8, 8)  # here


@raises("bad-parameter", "repeat_times", "1 to 255")
def length_under_one_repeat(t, u, **_):
    t.vec_abs(128, u, u, 100 // 128, 8, 8)  # here


@raises("bad-parameter", "burst", "is 0")
def empty_copy_at_run_time(t, u, x, n, **_):
    t.data_move(u, x, 0, 1, n, 0, 0)  # here


@raises("bad-parameter", "integer")
def true_division(t, u, x, **_):
    t.data_move(u, x, 0, 1, 256 / 16, 0, 0)  # here


@raises("bad-parameter", "missing", "vec_add(mask, dst, src0, src1, repeat_times")
def argument_left_out(t, u, **_):
    t.vec_add(128, u, u, u, 1, 8, 8)  # here


@raises("bad-parameter", "dst of vabs must be a Tensor")
def arguments_swapped(t, u, **_):
    t.vec_abs(128, 1, u, u, 8, 8)  # here


@raises("bad-parameter", "in GM", "UB")
def vector_operand_in_global_memory(t, u, x, **_):
    t.vec_abs(128, u, x, 1, 8, 8)  # here


@raises("bad-parameter", "another Tik")
def tensor_of_an_earlier_cell(u, **_):
    tik.Tik().vec_abs(128, u, u, 1, 8, 8)  # here


@raises("bad-parameter", "2 axes but got 3")
def index_count(u, **_):
    u.reshape((16, 16))[0, 0, 0]  # here


@raises("bad-parameter", "s.set_as(s + 1)")
def plus_equals(t, **_):
    s = t.Scalar(init_value=0)
    s += 1
    s.set_as(0)  # here


@raises("bad-parameter", "for_range")
def python_range_over_a_scalar(n, **_):
    range(n)  # here


@raises("bad-parameter", "vec_add")
def tensor_arithmetic(u, **_):
    u[0] + u[1]  # here


@raises("bad-parameter", "directly follow")
def else_without_if(t, u, n, **_):
    with t.if_scope(n > 0):
        pass
    u[0] = 1
    with t.else_scope():  # here
        pass


@raises("bad-parameter", "outside every")
def global_tensor_in_a_loop(t, **_):
    with t.for_range(0, 2):
        t.Tensor("float16", (16,), GM, "late")  # here


@raises("bad-parameter", "from 0 to 2, not from 0 to 8")
def more_iterations_than_cores(t, **_):
    with t.for_range(0, 8, block_num=2):  # here
        pass


@raises("bad-parameter", "another one")
def cores_within_cores(t, **_):
    with t.for_range(0, 2, block_num=2), t.for_range(0, 2, block_num=2):  # here
        pass


@raises("bad-parameter", "with t.for_range")
def python_for_over_for_range(t, **_):
    for _ in t.for_range(0, 2):  # here
        pass


@raises("bad-parameter", "mask of vec_abs is None")
def helper_that_returned_nothing(t, u, **_):
    t.vec_abs(None, u, u, 1, 8, 8)  # here


@raises("overlap")
def shifted_in_place(t, u, **_):
    t.vec_abs(128, u[16], u, 1, 8, 8)  # here


@raises("unsupported", "GM to GM")
def copy_within_global_memory(t, x, y, **_):
    t.data_move(y, x, 0, 1, 1, 0, 0)  # here


@raises("unsupported", "Ascend310", "Ascend910B", soc="Ascend310")
def instruction_of_another_chip(t, u, **_):
    t.vsqrt(128, u, u, 1, 1, 1, 8, 8)  # here


@raises("unsupported", "data_move", soc="Ascend910A")
def element_of_global_memory(t, x, **_):
    t.Scalar("float16", init_value=x[0])  # here


@raises("unsupported", "vec_conv", soc="Ascend310")
def scalar_conversion_on_310(t, n, **_):
    t.Scalar("float16").set_as(n)  # here


@raises("unsupported", "load3dv1 is not modelled")
def vendor_instruction(t, **_):
    t.load3dv1()  # here


@raises("unsupported", "stride_unit is not modelled")
def vendor_option(t, u, **_):
    t.vabs(128, u, u, 1, 1, 1, 8, 8, stride_unit=2)  # here


@raises("divide-by-zero")
def dividing_by_an_input(t, n, **_):
    t.Scalar(init_value=100 // n)  # here


@pytest.mark.parametrize("name", RAISED)
def test_raised(name):
    mistake, kind, words, soc = RAISED[name]
    chips.set_soc(soc)
    k = Copy()
    with pytest.raises(Fault) as caught:
        mistake(**vars(k))
        k.run()
    assert_at_the_mark(caught.value, kind, *words)


def test_a_loop_of_billions_is_stopped():
    k = Copy()
    with k.t.for_range(0, 2**31 - 1):  # here
        k.u[0] = 1  # here
    with pytest.raises(Fault) as caught:
        k.run(step_limit=10_000)
    assert_at_the_mark(caught.value, "step-limit")


def test_a_core_that_returns_leaves_the_others_at_the_barrier():
    k = Copy()
    sync = k.t.Tensor("int64", (8,), GM, "sync", is_workspace=True, is_atomic_add=True)
    with k.t.for_range(0, 2, block_num=2) as core:
        with k.t.if_scope(core == 1):
            k.t.tik_return()
        k.t.block_barrier(sync)  # here
    with pytest.raises(Fault) as caught:
        k.run()
    assert_at_the_mark(caught.value, "deadlock")


@pytest.mark.parametrize("what", ["variable", "tensor"])
@pytest.mark.parametrize("cores", [1, 2])
def test_use_after_the_scope_gives_both_lines(what, cores):
    k = Copy()
    with k.t.for_range(0, 2, block_num=cores) as i:
        inner = k.t.Tensor("float16", (128,), UB, "inner")
    with pytest.raises(Fault) as caught:
        k.t.vec_dup(16, inner if what == "tensor" else k.u[i * 16], 0, 1, 8)  # here
    declared = caught.value.lineno - (2 if what == "tensor" else 3)
    assert_at_the_mark(caught.value, "bad-parameter", "out of scope", f"line {declared}")


def test_python_if_on_a_scalar():
    with pytest.raises(OpkitError, match="if_scope"):
        bool(Copy().n > 0)


def test_a_misspelt_instruction_gets_the_nearest_names():
    t = tik.Tik()
    with pytest.raises(OpkitError, match=r"test_mistakes.py, line \d+.*Did you mean .*vec_add"):
        t.vec_ad(128)
    assert not hasattr(t, "vec_ad") and not hasattr(t, "h_add")


def test_an_accumulator_that_was_never_zeroed():
    k = Copy(128)
    total = k.t.Tensor("float16", (128,), UB, "total")
    k.t.vec_add(128, total, total, k.u, 1, 8, 8, 8)  # here
    k.t.data_move(k.y, total, 0, 1, 8, 0, 0)  # here
    (warning,) = k.run().warnings
    declared = k.t._builder.buffers[-1].line.lineno
    assert_at_the_mark(warning, "uninitialized", "'total'", f"line {declared}")


def test_a_branch_on_a_scalar_that_was_never_set():
    k = Copy()
    with k.t.if_scope(k.t.Scalar("int32", "flag") > 0):  # here
        k.u[0] = 1
    k.t.data_move(k.y, k.u, 0, 1, 16, 0, 0)
    (warning,) = k.run().warnings
    assert_at_the_mark(warning, "uninitialized", "flag")


@pytest.mark.parametrize(("copied", "missing"), [(0, "0 to 255"), (10, "160 to 255")])
def test_a_result_that_is_not_copied_out(copied, missing, capsys):
    t = tik.Tik()
    y = t.Tensor("float16", (256,), GM, "y")  # here
    u = t.Tensor("float16", (256,), UB, "u")
    t.vec_dup(128, u, 1, 2, 8)
    if copied:
        t.data_move(y, u, 0, 1, copied, 0, 0)  # here
    t.BuildCCE("k", [], [y])
    t.tikdb.start_debug({})
    (warning,) = t.tikdb.run.warnings
    assert_at_the_mark(warning, "unwritten", missing)
    assert "warning: unwritten" in capsys.readouterr().err


def two_cores_of_25(store):
    t = tik.Tik()
    x, y = (t.Tensor("float16", (50,), GM, name) for name in "xy")
    with t.for_range(0, 2, block_num=2) as core:
        u = t.Tensor("float16", (32,), UB, "u")
        t.data_move(u, x[core * 25], 0, 1, 2, 0, 0)
        t.vec_adds(25, u, u, 1, 1, 8, 8)
        store(t, y[core * 25 :], u)
    return built(t, x, y).run(random(50))


def test_two_cores_store_whole_blocks_of_a_ragged_share():
    def store(t, y, u):
        t.data_move(y, u, 0, 1, 2, 0, 0)  # here

    (warning,) = two_cores_of_25(store).warnings
    assert_at_the_mark(warning, "core-race", "25 to 31", "0", "1")


def test_rolling_the_address_back_mends_it():
    def store(t, y, u):
        last = t.Tensor("float16", (16,), UB, "last")
        with t.for_range(0, 16) as i:
            last[i] = u[9 + i]
        t.data_move(y, u, 0, 1, 1, 0, 0)
        t.data_move(y[9], last, 0, 1, 1, 0, 0)

    run = two_cores_of_25(store)
    assert not run.warnings
    np.testing.assert_array_equal(run.outputs[0], random(50) + 1)


def test_atomic_add_is_no_race():
    t = tik.Tik()
    x = t.Tensor("float32", (4, 8), GM, "x")
    y = t.Tensor("float32", (8,), GM, "y", is_atomic_add=True)
    with t.for_range(0, 4, block_num=4) as core:
        u = t.Tensor("float32", (8,), UB, "u")
        t.data_move(u, x[core, 0], 0, 1, 1, 0, 0)
        t.set_atomic_add("float32")
        t.data_move(y, u, 0, 1, 1, 0, 0)
        t.set_atomic_add(0)
    data = np.arange(32, dtype="float32").reshape(4, 8)
    run = built(t, x, y).run(data)
    assert not run.warnings and not run.notes
    np.testing.assert_array_equal(run.outputs[0], data.sum(0))


def test_computing_on_spare_lanes_is_only_a_note():
    k = Copy(20)
    k.t.vec_abs(128, k.u, k.u, 2, 8, 8)
    k.t.data_move(k.y, k.u, 0, 1, 2, 0, 0)
    run = k.run()
    assert not run.warnings and {note.kind for note in run.notes} == {"tail-padding"}
    np.testing.assert_array_equal(run.outputs[0], abs(k.data))


def test_cores_that_store_the_same_values_get_a_note():
    k = Copy()
    with k.t.for_range(0, 2, block_num=2):
        k.t.data_move(k.y, k.u, 0, 1, 16, 0, 0)  # here
    run = k.run()
    assert not run.warnings
    assert_at_the_mark(run.notes[0], "same-value-race")


def test_overflow_saturates_with_a_note():
    chips.set_soc("Ascend910A")
    k = Copy(128)
    k.t.vec_dup(128, k.u, 12, 1, 8)
    k.t.vec_exp(128, k.u, k.u, 1, 8, 8)  # here
    k.t.data_move(k.y, k.u, 0, 1, 8, 0, 0)
    run = k.run()
    assert set(run.outputs[0]) == {65504}
    assert_at_the_mark(run.notes[0], "overflow")


@pytest.mark.parametrize("barrier", [False, True])
def test_pipes_race_where_synchronisation_is_off(barrier):
    k = Copy()
    k.t.pipe_barrier("PIPE_ALL")
    with k.t.new_stmt_scope(disable_sync=True):
        k.t.vec_abs(128, k.u, k.u, 2, 8, 8)
        if barrier:
            k.t.pipe_barrier("PIPE_ALL")
        k.t.data_move(k.y, k.u, 0, 1, 16, 0, 0)  # here
    warnings = k.run().warnings
    assert len(warnings) == (not barrier)
    for warning in warnings:
        assert_at_the_mark(warning, "pipe-race", f"line {warning.lineno - 3}")
