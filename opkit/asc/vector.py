"""The vector calls. Each names a row of the instruction table, and the operands it passes on.

After its operands a call takes `count`, or `mask, repeat_times, repeat_params`.
"""

from collections.abc import Callable
from typing import Any

from opkit.asc import types
from opkit.asc.calls import operand
from opkit.asc.session import current, described, instance, integer, is_number
from opkit.errors import Fault

Arguments = dict[str, Any]
_TENSORS = ("dst", "src", "src0", "src1", "sel", "work")
_REPEATS = "mask repeat_times repeat_params"
_REDUCTION_STRIDES = "dst_rep_stride src_blk_stride src_rep_stride"
_OPTIONAL = ("cal_index", "order")
_SYNONYMS = {"repeat": "repeat_times", "repeat_time": "repeat_times", "cal_count": "count"}
_RENAMED = {
    "sel_mask": "sel", "shared_tmp_buffer": "work", "src1_scalar": "scalar",
    "dst_block_stride": "dst_blk_stride", "dst_repeat_stride": "dst_rep_stride",
}  # fmt: skip


def _bind(name: str, forms: list[list[str]], args: tuple, kwargs: Arguments) -> Arguments:
    """The arguments by name, for the first form of the call that they fit."""
    named = {_SYNONYMS.get(key, key): value for key, value in kwargs.items()}
    for form in forms:
        bound = dict(zip(form, args, strict=False)) | named
        missing = set(form) - set(bound) - set(_OPTIONAL)
        if len(bound) == len(args) + len(kwargs) and set(bound) <= set(form) and not missing:
            return {_RENAMED.get(key, key): value for key, value in bound.items()}
    usage = " or ".join(f"({', '.join(form)})" for form in forms)
    raise Fault("bad-parameter", f"asc.{name} takes {usage}.")


def _call(
    name: str,
    instruction: str | Callable[[Arguments], str],
    operands: str,
    extents: tuple[str, ...] = ("count", _REPEATS),
) -> Callable[..., None]:
    """`instruction` may be a function that picks the row, and converts the options it needs."""
    forms = [f"{operands} {extent}".split() for extent in extents]

    def call(*args: Any, **kwargs: Any) -> None:
        if not kwargs.pop("is_set_mask", True):
            raise Fault("unsupported", "is_set_mask=False is not modelled. Pass the mask here.")
        builder, given = current().builder, _bind(name, forms, args, kwargs)
        if "repeat_params" in given:
            kind = types.BinaryRepeatParams if "src1" in given else types.UnaryRepeatParams
            given |= vars(instance("repeat_params", given.pop("repeat_params"), kind))
        row = instruction if isinstance(instruction, str) else instruction(given)
        for key, value in given.items():
            what = f"{key} of asc.{name}"
            if key in _TENSORS:
                given[key] = operand(what, value)
            elif key == "mask" and isinstance(value, list | tuple) and len(value) == 2:
                given[key] = value[::-1]  # the low bits come first in asc
            elif key != "scalar":
                integer(what, value)
            elif not is_number(value):
                raise Fault("bad-parameter", f"{what} must be a number, not {described(value)}.")
        builder.instr(row, **given)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = "\n".join(f"{name}({', '.join(form)})" for form in forms)
    return call


def _cast(given: Arguments) -> str:
    given["round_mode"] = instance("round_mode", given["round_mode"], types.RoundMode).value
    return "vconv"


def _compare(given: Arguments) -> str:
    relation = instance("cmp_mode", given.pop("cmp_mode"), types.CMPMODE).name.lower()
    if "scalar" in given:
        given["src"] = given.pop("src0")
    return f"{'vcmpvs' if 'scalar' in given else 'vcmpv'}_{relation}"


def _select(given: Arguments) -> str:
    mode = instance("sel_mode", given.pop("sel_mode"), types.SELMODE)
    given["mode"] = mode.value
    if mode is not types.SELMODE.VSEL_TENSOR_SCALAR_MODE:
        return "vsel"
    given["scalar"] = given.pop("src1")
    for key in [key for key in given if key.startswith("src")]:
        value = given.pop(key)
        if key.startswith("src0"):
            given[key.replace("src0", "src")] = value
    return "vsels"


def _reduce(op: str) -> Callable[..., None]:
    def row(given: Arguments) -> str:
        given["index"] = int(given.pop("cal_index", False))
        return f"vec_reduce_{op.replace('sum', 'add')}"

    index = " cal_index" * (op != "sum")
    extents = (f"count{index}", f"mask repeat_times src_rep_stride{index}")
    return _call(f"reduce_{op}", row, "dst src shared_tmp_buffer", extents)


def _whole_reduce(op: str) -> Callable[..., None]:
    def row(given: Arguments) -> str:
        order = given.pop("order", types.ReduceOrder.ORDER_VALUE_INDEX)
        given["index"] = instance("order", order, types.ReduceOrder).name == "ORDER_VALUE_INDEX"
        return f"vc{op.replace('sum', 'add')}"

    extent = f"mask repeat_times {_REDUCTION_STRIDES}" + " order" * (op != "sum")
    return _call(f"whole_reduce_{op}", row, "dst src", (extent,))


_BINARY, _UNARY, _SCALAR = "dst src0 src1", "dst src", "dst src scalar"
_BLOCKS = (f"repeat_times mask {_REDUCTION_STRIDES}",)

add = _call("add", "vadd", _BINARY)
sub = _call("sub", "vsub", _BINARY)
mul = _call("mul", "vmul", _BINARY)
div = _call("div", "vdiv", _BINARY)
max = _call("max", "vmax", _BINARY)
min = _call("min", "vmin", _BINARY)
bitwise_and = _call("bitwise_and", "vand", _BINARY)
bitwise_or = _call("bitwise_or", "vor", _BINARY)
add_relu = _call("add_relu", "vaddrelu", _BINARY)
sub_relu = _call("sub_relu", "vsubrelu", _BINARY)
fused_mul_add = _call("fused_mul_add", "vmadd", _BINARY)
mul_add_dst = _call("mul_add_dst", "vmla", _BINARY)

abs = _call("abs", "vabs", _UNARY)
exp = _call("exp", "vexp", _UNARY)
ln = _call("ln", "vln", _UNARY)
reciprocal = _call("reciprocal", "vrec", _UNARY)
relu = _call("relu", "vrelu", _UNARY)
rsqrt = _call("rsqrt", "vrsqrt", _UNARY)
sqrt = _call("sqrt", "vsqrt", _UNARY)
bitwise_not = _call("bitwise_not", "vnot", _UNARY)

adds = _call("adds", "vadds", _SCALAR)
muls = _call("muls", "vmuls", _SCALAR)
maxs = _call("maxs", "vmaxs", _SCALAR)
mins = _call("mins", "vmins", _SCALAR)
axpy = _call("axpy", "vaxpy", _SCALAR)
leaky_relu = _call("leaky_relu", "vlrelu", _SCALAR)
shift_left = _call("shift_left", "vshl", _SCALAR)
shift_right = _call("shift_right", "vshr", _SCALAR)

duplicate = _call(
    "duplicate",
    "vector_dup",
    "dst scalar",
    ("count", "mask repeat_times dst_block_stride dst_repeat_stride"),
)
cast = _call("cast", _cast, "dst src round_mode")
compare = _call("compare", _compare, "dst src0 src1 cmp_mode")
compare_scalar = _call("compare_scalar", _compare, "dst src0 src1_scalar cmp_mode")
select = _call("select", _select, "dst sel_mask src0 src1 sel_mode")

reduce_sum, reduce_max, reduce_min = map(_reduce, ("sum", "max", "min"))
whole_reduce_sum, whole_reduce_max, whole_reduce_min = map(_whole_reduce, ("sum", "max", "min"))
block_reduce_sum = _call("block_reduce_sum", "vcgadd", _UNARY, _BLOCKS)
block_reduce_max = _call("block_reduce_max", "vcgmax", _UNARY, _BLOCKS)
block_reduce_min = _call("block_reduce_min", "vcgmin", _UNARY, _BLOCKS)
pair_reduce_sum = _call("pair_reduce_sum", "vcpadd", _UNARY, _BLOCKS)
