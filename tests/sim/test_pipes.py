"""The clock and the happens-before model."""

import numpy as np
import pytest

import opkit
from opkit.ir.builder import Builder
from opkit.ir.expr import BLOCK_INDEX, as_expr
from opkit.ir.nodes import Ref
from opkit.sim import Kernel
from tests.sim.kernels import Sketch, doubling, kinds

KIB = 1024


def cycles_of(name, dtype="float16", **args):
    b = Builder()
    room = b.global_buffer("room", dtype, (2**18,), "workspace")
    for key, scope in args.items():
        if isinstance(scope, str):
            kind, count = ("float32", 2**15) if scope == "L0C" else (dtype, 2**15)
            count = 2**18 if scope == "L1" else count // (2 if dtype == "float32" else 1)
            args[key] = b.local_buffer(key, kind, count, scope) if scope != "GM" else room
    b.instr(name, **args)
    (event,) = Kernel(b.finish("timed", [], [])).run(trace=True).trace.events
    return event["end"] - event["start"]


def copy(src, dst, kib):
    return {"name": "data_move", "src": src, "dst": dst, "burst": kib * KIB // 32}


UNARY, BINARY = {"dst": "UB", "src": "UB"}, {"dst": "UB", "src0": "UB", "src1": "UB"}
CUBE = {"name": "mmad", "dst": "L0C", "a": "L0A", "b": "L0B", "m": 32, "k": 16}
# Published for Ascend910B1 with the vendor's performance model, msKPP.
CHECK_POINTS = [
    (copy("GM", "UB", 1), 242),
    (copy("GM", "UB", 8), 330),
    (copy("GM", "UB", 64), 1465),
    (copy("UB", "GM", 1), 155),
    (copy("UB", "GM", 16), 325),
    (copy("UB", "GM", 64), 1020),
    (copy("GM", "L1", 16), 303),
    (copy("GM", "L1", 512), 3450),
    ({"name": "load2d", "src": "L1", "dst": "L0A", "repeat_times": 128}, 258),
    ({"name": "load2d", "src": "L1", "dst": "L0B", "repeat_times": 128}, 514),
    ({"name": "fixpipe", "dtype": "float32", "src": "L0C", "dst": "GM", "burst": 16 * KIB}, 575),
    (CUBE | {"n": 16}, 4.9),
    (CUBE | {"n": 1024}, 130.1),
    (BINARY | {"name": "vadd", "repeat_times": 1}, 6.1),
    (BINARY | {"name": "vadd", "repeat_times": 20}, 40.1),
    (BINARY | {"name": "vadd", "repeat_times": 192}, 384.1),
    (UNARY | {"name": "vmuls", "scalar": 2, "repeat_times": 65}, 65.0),
    (UNARY | {"name": "vexp", "repeat_times": 16}, 62.3),
    (UNARY | {"name": "vexp", "dtype": "float32", "repeat_times": 16}, 32.0),
    (BINARY | {"name": "vdiv", "dtype": "float32", "repeat_times": 16}, 64.0),
    (UNARY | {"name": "vcadd", "repeat_times": 16}, 112.1),
    ({"name": "vector_dup", "dtype": "float32", "dst": "UB", "scalar": 0, "repeat_times": 16}, 16),
]


@pytest.mark.parametrize(("instruction", "published"), CHECK_POINTS)
def test_check_point(instruction, published):
    assert cycles_of(**instruction) == pytest.approx(published, rel=0.15)


def test_double_buffering_wins_by_overlap_alone():
    single, double = (doubling(2**16, 1, 4096, copies).run() for copies in (1, 2))
    assert double.cycles < 0.7 * single.cycles
    np.testing.assert_array_equal(single.profile.busy[:, 1:], double.profile.busy[:, 1:])
    events = single.trace.events
    assert (events["start"][1:] >= events["end"][:-1]).all()
    events = double.trace.events
    assert (events["start"][1:] < events["end"][:-1]).any()


def test_more_blocks_than_cores_take_turns():
    one = doubling(256, 1, 256).run().cycles
    assert doubling(48 * 256, 48, 256).run(48).cycles == one
    assert doubling(49 * 256, 49, 256).run(49).cycles == 2 * one


def signal(s, source, target):
    for name in ("set_flag", "wait_flag"):
        s.instr(name, src_pipe=source, dst_pipe=target)


@pytest.mark.parametrize("missing", [None, "MTE2", "V"])
def test_only_flags_order_the_pipes(missing):
    s = Sketch(auto_sync=False)
    local, result = s.local(), s.local()
    s.move(local, s.x)
    if missing != "MTE2":
        signal(s, "MTE2", "V")
    s.vector("vabs", 256, dst=result, src=local)
    if missing != "V":
        signal(s, "V", "MTE3")
    s.move(s.y, result)
    warnings = s.run().warnings
    assert kinds(warnings) == ["pipe-race"] * bool(missing)
    assert all(f"on pipe {missing}." in warning.message for warning in warnings)


def test_order_is_transitive_and_a_barrier_gives_it_too():
    s = Sketch(auto_sync=False)
    local = s.local()
    s.move(local, s.x)
    signal(s, "MTE2", "V")
    signal(s, "V", "MTE3")
    s.move(s.y, local)
    s.instr("pipe_barrier")
    s.move(local, s.x)
    assert not s.run().warnings


def test_a_race_is_found_however_much_time_lies_between():
    s = Sketch(auto_sync=False)
    local = s.local()
    s.move(local, s.x)
    with s.for_range(0, 10_000):
        pass
    s.move(s.y, local)
    assert kinds(s.run().warnings) == ["pipe-race"]


@pytest.mark.parametrize(("start", "expected"), [(16, []), (32, ["pipe-race"])])
def test_strided_accesses_that_interleave_do_not_race(start, expected):
    s = Sketch(auto_sync=False)
    local = s.local(1024)
    s.instr("data_move", dst=local, src=s.x, nburst=8, burst=1, dst_stride=1)
    s.instr(
        "vector_dup", dst=local.shifted(start), scalar=0, mask=16, repeat_times=8, dst_rep_stride=2
    )
    assert [kind for kind in kinds(s.run().warnings) if kind != "unwritten"] == expected


def test_using_a_tensor_after_freeing_it_races_with_its_next_owner():
    s = Sketch(auto_sync=False)
    queue, slot = s.queue("q", "MTE2", "V", 1, 1, 512), s.new_var("slot", "int64")
    tensor, result = Ref(slot, as_expr(0), "float16", "UB"), s.local()
    with s.for_range(0, 2):
        s.queue_op("alloc_tensor", queue, slot)
        s.move(tensor, s.x)
        for op in ("enque", "deque", "free_tensor"):
            s.queue_op(op, queue, slot)
        s.vector("vabs", 256, dst=result, src=tensor)
    assert kinds(s.run().warnings)[0] == "pipe-race"


@pytest.mark.parametrize("barrier", [True, False])
def test_cores_exchange_data_across_a_barrier(barrier):
    s = Sketch(512)
    shared, local = s.global_buffer("shared", "float16", (512,), "workspace"), s.local()
    s.move(local, s.x.shifted(256 * BLOCK_INDEX))
    s.move(shared.shifted(256 * BLOCK_INDEX), local)
    if barrier:
        s.instr("block_barrier")
    s.move(local, shared.shifted(256 - 256 * BLOCK_INDEX))
    s.move(s.y.shifted(256 * BLOCK_INDEX), local)
    run = s.run(2)
    assert kinds(run.warnings) == ([] if barrier else ["core-race", "uninitialized"])
    assert np.array_equal(run.outputs[0], np.roll(s.data, 256)) == barrier


@pytest.mark.parametrize(
    ("cores", "text"), [(2, "core 1 never reaches"), (49, "runs 48 at a time")]
)
def test_a_barrier_that_not_all_cores_reach(cores, text):
    s = Sketch()
    with s.if_(BLOCK_INDEX == 0):
        s.instr("block_barrier")
    with pytest.raises(opkit.Fault, match=f"deadlock.*{text}"):
        s.run(cores)


def test_the_profile_accounts_for_every_cycle():
    run = doubling(2**16, 2, 128).run(2)
    profile = run.profile
    assert profile.bound == "MTE2"
    assert "larger tiles" in profile.advice or "split the work" in profile.advice
    assert profile.bytes_moved == 2 * 2**17
    assert profile.memory == {"UB": 256}
    assert profile.lines[0].executions == 512
    # Only the rows that begin and end each block belong to no line.
    assert sum(cost.cycles for cost in profile.lines) == profile.busy.sum() - 2 * 2
