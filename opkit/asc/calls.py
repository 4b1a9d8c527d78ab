"""Copies, synchronisation, printing and the other calls that are not vector instructions."""

from typing import Any

from opkit.asc import types
from opkit.asc.session import (
    Scalar,
    current,
    described,
    fixed,
    instance,
    integer,
    run_time,
)
from opkit.asc.tensors import GlobalAddress, Tensor
from opkit.chips import BLOCK
from opkit.errors import Fault
from opkit.frontend import printable
from opkit.ir.dtypes import SIZES
from opkit.ir.expr import BLOCK_COUNT, BLOCK_INDEX, as_expr, constant
from opkit.ir.nodes import Dump, Ref
from opkit.ir.table import PIPES

MAX_UNROLLED = 4096


def get_block_idx() -> Scalar:
    """Which core this is, from 0."""
    session = current()
    return run_time(session.builder.block if session.cpu else BLOCK_INDEX)


def get_block_num() -> Scalar:
    session = current()
    return run_time(session.builder.value(BLOCK_COUNT) if session.cpu else BLOCK_COUNT)


def ceildiv(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def static_range(*bounds: int) -> range:
    """As `range`, but the loop is unrolled and its variable is a constant."""
    items = range(*(fixed("a bound of static_range", bound, -(2**31), 2**31) for bound in bounds))
    if len(items) > MAX_UNROLLED:
        message = f"static_range unrolls at most {MAX_UNROLLED:,} turns, not {len(items):,}."
        raise Fault("unsupported", f"{message} Use range.")
    return items


def static_assert(condition: Any, message: str = "") -> None:
    if isinstance(condition, Scalar):
        raise Fault("unsupported", "static_assert cannot see a run-time value. Use assert.")
    if not condition:
        raise Fault("bad-parameter", f"this assertion does not hold. {message}".strip())


def operand(name: str, tensor: Any) -> Ref:
    if not isinstance(tensor, Tensor):
        hint = " Make an asc.GlobalTensor(), and call its set_global_buffer."
        message = f"{name} must be a tensor, not {described(tensor)}."
        raise Fault("bad-parameter", message + hint * isinstance(tensor, GlobalAddress))
    return tensor.ref


def _ends(call: str, dst: Any, src: Any) -> dict[str, Ref]:
    ends = {"dst": operand(f"dst of {call}", dst), "src": operand(f"src of {call}", src)}
    if dst.dtype != src.dtype:
        raise Fault(
            "bad-parameter",
            f"{call} does not convert, but dst is {dst.dtype} and src is {src.dtype}. Copy into "
            "a tensor of the same dtype, and use asc.cast.",
        )
    return ends


def _bursts(params: types.DataCopyParams) -> dict[str, Any]:
    return {
        "nburst": params.block_count,
        "burst": params.block_len,
        "src_stride": params.src_stride,
        "dst_stride": params.dst_stride,
    }


def data_copy(dst: Tensor, src: Tensor, count: Any = None, repeat_params: Any = None) -> None:
    """Copy `count` elements, or as a DataCopyParams says. Only whole 32-byte blocks move."""
    builder, ends = current().builder, _ends("data_copy", dst, src)
    if repeat_params is not None or isinstance(count, types.DataCopyParams):
        params = instance("repeat_params", repeat_params or count, types.DataCopyParams)
        builder.instr("data_move", **ends, **_bursts(params))
        return
    unit = BLOCK // SIZES[src.ref.dtype]
    blocks = integer("count of data_copy", count) // unit
    moved = as_expr(blocks) * unit
    builder.require(
        moved == count,
        "truncated-copy",
        f"data_copy moves only {{}} of these {{}} {src.dtype} elements, because it copies whole "
        f"{BLOCK}-byte blocks of {unit}. Use data_copy_pad, or round the count up.",
        moved,
        count,
    )
    if isinstance(blocks, Scalar) and not current().cpu:
        with builder.if_(blocks):
            builder.instr("data_move", **ends, burst=blocks)
    elif blocks:
        builder.instr("data_move", **ends, burst=blocks)


def data_copy_pad(dst: Tensor, src: Tensor, data_copy_params: Any, pad_params: Any = None) -> None:
    """Copy any number of bytes between global memory and the UB."""
    ends, params = _ends("data_copy_pad", dst, src), data_copy_params
    if not isinstance(params, types.DataCopyParams):
        raise Fault(
            "bad-parameter",
            f"data_copy_pad takes its length in a struct, not as {described(params)}. Write "
            "asc.DataCopyExtParams(1, count * dtype.sizeof(), 0, 0).",
        )
    pad = instance("pad_params", pad_params or types.DataCopyPadParams(), types.DataCopyPadParams)
    if pad_params is not None and ends["dst"].scope == "GM":
        raise Fault("bad-parameter", "a copy to global memory has no padding. Drop pad_params.")
    current().builder.instr(
        "data_move_pad",
        **ends,
        **_bursts(params),
        pad=pad.is_pad,
        left_padding=pad.left_padding,
        right_padding=pad.right_padding,
        scalar=pad.padding_value,
    )


def _flag(name: str, event: Any, event_id: Any) -> None:
    source, target = instance("event", event, types.HardEvent).name.split("_")
    current().builder.instr(name, src_pipe=source, dst_pipe=target, event_id=event_id)


def set_flag(event: Any, event_id: Any = 0) -> None:
    """Once the event's first pipe has done its work so far, it raises the flag."""
    _flag("set_flag", event, event_id)


def wait_flag(event: Any, event_id: Any = 0) -> None:
    """The event's second pipe waits for the flag, and lowers it."""
    _flag("wait_flag", event, event_id)


def pipe_barrier(pipe: Any) -> None:
    name = instance("pipe", pipe, types.PipeID).name.removeprefix("PIPE_")
    current().builder.instr("pipe_barrier", pipe=-1 if name == "ALL" else PIPES.index(name))


def sync_all(
    gm_workspace: Any = None, ub_workspace: Any = None, used_cores: Any = 0, is_aiv_only: Any = True
) -> None:
    """Wait until every core has come this far. The model needs no workspace for it."""
    cores = as_expr(integer("used_cores", used_cores))
    every = constant(cores) == 0 or (cores == 0) | (cores == BLOCK_COUNT)
    current().builder.require(every, "unsupported", "sync_all cannot wait for only some cores.")
    current().builder.instr("block_barrier")


def printf(desc: str, *params: Any) -> None:
    """C's printf, in both modes."""
    current().builder.print(*printable(desc, params, _printed))


def _printed(value: Any) -> list[Any]:
    if isinstance(value, Tensor | GlobalAddress):
        raise Fault("bad-parameter", "printf cannot show a tensor. Use asc.dump_tensor.")
    return [value]


def dump_tensor(tensor: Tensor, desc: Any, dump_size: Any) -> None:
    """Print the first `dump_size` elements, in both modes. `desc` is a number to know it by."""
    ref = operand("the first argument of dump_tensor", tensor)
    current().builder.print(
        f"DumpTensor: desc=%d, core=%d, data_type={ref.dtype}, position={ref.scope}\n[%s]\n",
        integer("desc", desc),
        get_block_idx(),
        Dump(ref, (as_expr(integer("dump_size", dump_size)),)),
    )
