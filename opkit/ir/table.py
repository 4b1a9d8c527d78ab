"""The instruction set. Each instruction is one row: its form, cost and dtypes on each chip.

Cycle figures are fits to the vendor's published timings for Ascend910B1: a model.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from opkit.chips import FAMILIES
from opkit.ir.expr import RELATIONS
from opkit.ir.nodes import Pipe, Scope

PIPES: tuple[str, ...] = get_args(Pipe)
SCOPES: tuple[str, ...] = get_args(Scope)
MASK_MODES = ("lanes", "bits", "counter")
ROUND_MODES = ("none", "round", "floor", "ceil", "to-zero", "away-zero", "odd")
ATOMIC_MODES = ("off", "float32", "float16", "int16", "int32", "int8")
NAMED_VALUES = {"round_mode": ROUND_MODES, "src_pipe": PIPES, "dst_pipe": PIPES}
MAX_REPEATS = 255
MAX_BLOCK_DIM = 65535


class Param(NamedTuple):
    low: int
    high: int
    default: int | None = None


@dataclass(frozen=True)
class Form:
    """The operands and parameters that a group of instructions shares."""

    name: str
    operands: tuple[str, ...] = ()  # the ones named dst... are written
    params: dict[str, Param] = field(default_factory=dict)
    optional: tuple[str, ...] = ()

    @property
    def is_vector(self) -> bool:
        return "mask" in self.params


_BITS = Param(-(2**63), 2**63 - 1, 0)
_FLAG = Param(0, 1, 0)
_GAP = Param(0, 65535, 0)
_WIDE_GAP = Param(0, 2**32 - 1, 0)


def _vector(name: str, strided: str, other: str = "", **extra: Param) -> Form:
    """A repeat stride of -1 stands for "contiguous", which depends on the dtypes."""
    params = {
        "mask_mode": Param(0, 2, 0),
        "mask": _BITS,  # a number of lanes, the low 64 bits, or a number of elements
        "mask_high": _BITS,
        "repeat_times": Param(0, MAX_REPEATS, 1),
    }
    for operand in strided.split():
        params[f"{operand}_blk_stride"] = Param(0, 255 if "src1" in strided else 65535, 1)
        params[f"{operand}_rep_stride"] = Param(0, 255, -1)
    operands = sorted((*strided.split(), *other.split()), key=lambda operand: operand != "dst")
    return Form(name, tuple(operands), params | extra)


_SCALAR = Param(_BITS.low, _BITS.high)  # a value of the source's dtype
_SCALE = Param(_BITS.low, _BITS.high, 1)  # a float32
FILL = _vector("fill", "dst", scalar=_SCALAR)
UNARY = _vector("unary", "dst src")
BINARY = _vector("binary", "dst src0 src1")
WITH_SCALAR = _vector("with_scalar", "dst src", scalar=_SCALAR)
CONVERT = _vector("convert", "dst src", round_mode=Param(0, 6, 0), scale=_SCALE)
COMPARE = _vector("compare", "src0 src1", "dst")  # dst takes one bit for each lane
COMPARE_SCALAR = _vector("compare", "src", "dst", scalar=_SCALAR)
# Mode 0 reuses the first bits of `sel` in every repeat; modes 1 and 2 read on.
SELECT = _vector("select", "dst src0 src1", "sel", mode=Param(0, 2, 0))
SELECT_SCALAR = _vector("select", "dst src", "sel", scalar=_SCALAR, mode=Param(1, 1, 1))
# dst_rep_stride counts what one repeat yields. With an index, vcmax and vcmin yield pairs.
REDUCE = _vector(
    "reduce", "src", "dst",
    dst_rep_stride=Param(0, 65535, 1), src_rep_stride=Param(0, 65535, 8), index=Param(0, 1, 1),
)  # fmt: skip
REDUCE_ALL = _vector(
    "reduce_all", "src", "dst work",
    repeat_times=Param(0, 4095, 1), src_rep_stride=Param(0, 65535, 8), index=_FLAG,
)  # fmt: skip

_COPY = ("dst", "src")
_BURSTS = Param(1, 4095, 1)
# In copies, a stride is the gap from the end of one burst to the start of the next.
MOVE = Form(  # counts 32-byte blocks
    "move", _COPY,
    {"nburst": _BURSTS, "burst": Param(1, 65535), "src_stride": _GAP, "dst_stride": _GAP},
)  # fmt: skip
MOVE_PAD = Form(  # burst and the gap in GM count bytes, the gap in UB blocks, padding elements
    "move_pad", _COPY,
    {"nburst": _BURSTS, "burst": Param(0, 2**21 - 1), "src_stride": _WIDE_GAP,
     "dst_stride": _WIDE_GAP, "left_padding": Param(0, 32, 0), "right_padding": Param(0, 32, 0),
     "pad": _FLAG, "scalar": _BITS},  # without `pad`, the padding is undefined
)  # fmt: skip
MOVE_MASK = Form("move_mask", _COPY)  # the 128 bits of the compare register
TRANSPOSE = Form("transpose", _COPY)
SCATTER = Form(
    "scatter", tuple(f"{side}{i}" for side in _COPY for i in range(16)),
    {"dst_high_half": _FLAG, "src_high_half": _FLAG, "repeat_times": Param(0, 255, 1),
     "dst_rep_stride": _GAP, "src_rep_stride": _GAP},
)  # fmt: skip
LOAD2D = Form(  # counts fractals of 512 bytes; src_stride is from start to start
    "load2d", _COPY,
    {"index": _GAP, "repeat_times": Param(0, 255, 1), "src_stride": Param(0, 65535, 1),
     "dst_gap": _GAP, "transpose": _FLAG},
)  # fmt: skip
PRODUCT = Form(  # bias holds n values of dst's dtype
    "product", ("dst", "a", "b", "bias"),
    {"m": Param(1, 4096), "k": Param(1, 32768), "n": Param(1, 4096), "accumulate": _FLAG},
    optional=("bias",),
)  # fmt: skip
DRAIN = Form(  # counts elements; bias holds 16 values for each burst; order: bias, scale, relu
    "drain", ("dst", "src", "bias"),
    {"nburst": _BURSTS, "burst": Param(1, 2**24), "src_stride": _WIDE_GAP,
     "dst_stride": _WIDE_GAP, "scale": _SCALE, "relu": _FLAG},
    optional=("bias",),
)  # fmt: skip
_PIPE = Param(0, len(PIPES) - 1)
FLAG = Form("flag", params={"src_pipe": _PIPE, "dst_pipe": _PIPE, "event_id": Param(0, 7, 0)})
PIPE_BARRIER = Form("pipe_barrier", params={"pipe": Param(-1, _PIPE.high, -1)})  # -1 is all
BLOCK_BARRIER = Form("block_barrier")
ATOMIC = Form("atomic", params={"mode": Param(0, len(ATOMIC_MODES) - 1)})

LETTERS = {
    "h": "float16", "f": "float32", "b": "int8", "B": "uint8", "s": "int16", "S": "uint16",
    "i": "int32", "I": "uint32", "l": "int64", "L": "uint64",
}  # fmt: skip


def _types(text: str) -> dict[str, tuple[tuple[str, str], ...]]:
    """Read "310 | 310P | 910 | 910B", or one entry for all. "h>f" is float16 into float32."""
    columns = text.split("|") if "|" in text else [text] * len(FAMILIES)
    return {
        family: tuple((LETTERS[word[0]], LETTERS[word[-1]]) for word in column.split())
        for family, column in zip(FAMILIES, columns, strict=True)
    }


@dataclass(frozen=True)
class Instruction:
    name: str
    form: Form
    types: dict[str, tuple[tuple[str, str], ...]]  # (source, result) dtypes by chip family
    cycles: tuple[int, int]  # for one repeat, of 16-bit and of wider elements
    meaning: str


def _row(
    name: str, form: Form, types: str, cycles: int | tuple[int, int], meaning: str
) -> Instruction:
    pair = cycles if isinstance(cycles, tuple) else (cycles, cycles)
    return Instruction(name, form, _types(types), pair, meaning)


_ANY = " ".join(LETTERS)
_ARITHMETIC = "h f i | h f i s | h f i | h f i s"
_SCALED = "h f | h f i s | h f | h f i s"
_NEWER = "| h f i s | | h f i s"
_NOT_310 = "| h f | h f | h f"
_HALF_ON_310 = "h | h f | h f | h f"
_HALF_ON_OLDER = "h | h f | h | h f"
_SHIFTS = "| s S i I | | s S i I"
_CUBE = "h>f b>i B>i | h>f b>i B>i | h>f b>i B>i | h>f b>i B>i f"
_CONV_310 = "h>f f>h h>b b>h h>B B>h h>i i>h"
_CONV_910 = f"{_CONV_310} f>i i>f"
_CONV_310P = f"{_CONV_910} h>s s>h"
_CONV = f"{_CONV_310} | {_CONV_310P} | {_CONV_910} | {_CONV_310P} f>s s>f f>l l>f f"

_ROWS = (
    _row("vector_dup", FILL, "h f s S i I", 1, "scalar"),
    _row("vadd", BINARY, _ARITHMETIC, 2, "src0 + src1"),
    _row("vsub", BINARY, _ARITHMETIC, 2, "src0 - src1"),
    _row("vmul", BINARY, _ARITHMETIC, 2, "src0 * src1"),
    _row("vdiv", BINARY, _NOT_310, 4, "src0 / src1"),
    _row("vmax", BINARY, _ARITHMETIC, 2, "the larger"),
    _row("vmin", BINARY, _ARITHMETIC, 2, "the smaller"),
    _row("vand", BINARY, "s S", 2, "src0 & src1"),
    _row("vor", BINARY, "s S", 2, "bitwise or"),
    _row("vmla", BINARY, "h f h>f", 6, "src0 * src1 + dst"),
    _row("vmadd", BINARY, "h f", 6, "src0 * dst + src1"),
    _row("vaddrelu", BINARY, "| h f s | | h f s", 2, "max(src0 + src1, 0)"),
    _row("vsubrelu", BINARY, "| h f s | | h f s", 2, "max(src0 - src1, 0)"),
    _row("vadds", WITH_SCALAR, _SCALED, 1, "src + scalar"),
    _row("vmuls", WITH_SCALAR, _SCALED, 1, "src * scalar"),
    _row("vmaxs", WITH_SCALAR, _NEWER, 1, "the larger"),
    _row("vmins", WITH_SCALAR, _NEWER, 1, "the smaller"),
    _row("vaxpy", WITH_SCALAR, "h f h>f", 2, "src * scalar + dst"),
    _row("vlrelu", WITH_SCALAR, "| h f | | h f", 1, "src if positive, else src * scalar"),
    _row("vshl", WITH_SCALAR, _SHIFTS, 1, "src << scalar"),
    _row("vshr", WITH_SCALAR, _SHIFTS, 1, "src >> scalar"),
    _row("vabs", UNARY, "h f", 1, "absolute value"),
    _row("vrelu", UNARY, "h | h f i | h | h f i", 1, "max(src, 0)"),
    _row("vnot", UNARY, "s S", 1, "~src"),
    _row("vexp", UNARY, _HALF_ON_310, (4, 2), "e to the power src"),
    _row("vln", UNARY, _HALF_ON_310, (4, 2), "natural logarithm"),
    _row("vsqrt", UNARY, _NOT_310, (4, 2), "square root"),
    _row("vrec", UNARY, "h f", 1, "1 / src, estimated to 8 bits"),
    _row("vrsqrt", UNARY, "h f", 1, "1 / sqrt(src), estimated to 8 bits"),
    # Library routines on a chip. They are modelled as one correctly rounded step.
    _row("vec_rec_high_preci", UNARY, "h f", 14, "1 / src"),
    _row("vec_rsqrt_high_preci", UNARY, "h f", 20, "1 / sqrt(src)"),
    _row("vec_ln_high_preci", UNARY, "h", 40, "natural logarithm"),
    _row("vec_expm1_high_preci", UNARY, "h", 40, "e to the power src, less 1"),
    _row("vconv", CONVERT, _CONV, 1, "src * scale in dst's dtype; integers saturate"),
    *(
        _row(f"{stem}_{relation}", form, types + " i" * (relation == "eq"), 2, meaning)
        for relation in RELATIONS
        for stem, form, types, meaning in (
            ("vcmpv", COMPARE, _HALF_ON_310, f"one bit a lane: src0 {relation} src1"),
            ("vcmpvs", COMPARE_SCALAR, "| h f | | h f", f"one bit a lane: src {relation} scalar"),
        )
    ),
    _row("vsel", SELECT, _HALF_ON_310, 2, "src0 where sel's bit is 1, else src1"),
    _row("vsels", SELECT_SCALAR, "| h f | | h f", 2, "src where sel's bit is 1, else scalar"),
    _row("vcadd", REDUCE, "h f", (7, 3), "the sum of each repeat"),
    _row("vcmax", REDUCE, _HALF_ON_OLDER, 7, "the largest of each repeat, and its lane"),
    _row("vcmin", REDUCE, _HALF_ON_OLDER, 7, "the smallest of each repeat, and its lane"),
    _row("vcgadd", REDUCE, _HALF_ON_OLDER, (7, 1), "the sum of each block"),
    _row("vcgmax", REDUCE, _HALF_ON_OLDER, (7, 1), "the largest of each block"),
    _row("vcgmin", REDUCE, _HALF_ON_OLDER, (7, 1), "the smallest of each block"),
    _row("vcpadd", REDUCE, _HALF_ON_OLDER, 1, "the sum of each pair of lanes"),
    _row("vec_reduce_add", REDUCE_ALL, "h f", (7, 3), "the sum of all repeats"),
    _row("vec_reduce_max", REDUCE_ALL, _HALF_ON_OLDER, 7, "the largest, and its index"),
    _row("vec_reduce_min", REDUCE_ALL, _HALF_ON_OLDER, 7, "the smallest, and its index"),
    _row("vtranspose", TRANSPOSE, "h s S", 8, "transposes 16 x 16 elements"),
    _row(
        "vnchwconv", SCATTER, "b B h s S | b B h s S f i I | b B h s S | b B h s S f i I", 8,
        "transposes 16 blocks that lie anywhere",
    ),
    _row("data_move", MOVE, _ANY, 0, "copies runs of whole blocks"),
    _row("data_move_pad", MOVE_PAD, "| | | b B h s S f i I", 0, "copies runs of bytes"),
    _row("mov_cmpmask", MOVE_MASK, _ANY, 0, "copies to or from the compare register"),
    _row("load2d", LOAD2D, "h b B s S f i I", 0, "copies fractals, transposed or not"),
    _row("mmad", PRODUCT, _CUBE, 1, "L0A x L0B into L0C"),
    _row("matmul", PRODUCT, _CUBE, 1, "the product of two matrices in L1, into L0C"),
    _row("fixpipe", DRAIN, "f f>h i i>h h h>f", 0, "copies out of or into L0C, converting"),
    _row("set_flag", FLAG, _ANY, 0, "tells dst_pipe that src_pipe has got this far"),
    _row("wait_flag", FLAG, _ANY, 0, "holds dst_pipe until the flag is set"),
    _row("pipe_barrier", PIPE_BARRIER, _ANY, 0, "waits until pipes are idle"),
    _row("block_barrier", BLOCK_BARRIER, _ANY, 0, "waits for all cores"),
    _row("set_atomic_add", ATOMIC, "| f h s | f | f h s i b", 0, "makes copies to GM add"),
)  # fmt: skip
INSTRUCTIONS = {row.name: row for row in _ROWS}
READS_DST = ("vmla", "vmadd", "vaxpy")
# These may fold many repeats into one, with dst as src1 and both repeat strides 0.
ACCUMULATING = ("vadd", "vsub", "vmul", "vmax", "vmin")


def round_modes(family: str, source: str, result: str) -> tuple[str, ...]:
    """The modes that vconv takes for a pair of dtypes."""
    if not result.startswith("float"):
        if family != "Ascend310":
            return ROUND_MODES[:-1]
        return ("round", "floor", "ceil") if result == "int32" else ("none",)
    if (source, result) == ("float32", "float16"):
        modes = {"Ascend310": ("none",), "Ascend910B": ROUND_MODES}
        return modes.get(family, ("none", "odd"))
    if source == result:
        return ROUND_MODES[1:-1]
    return ("none", "round")


class Route(NamedTuple):
    """A copy of B bytes takes max(latency + B / rate, B / peak) cycles."""

    pipe: Pipe
    latency: float
    rate: float
    peak: float
    forms: tuple[str, ...]
    families: tuple[str, ...] = FAMILIES


_ONE_CORE = FAMILIES[:3]  # on the 910B, cube and vector are separate cores
ROUTES = {
    ("GM", "UB"): Route("MTE2", 235, 90, 45, ("move", "move_pad")),
    ("UB", "GM"): Route("MTE3", 143, 87, 64, ("move", "move_pad")),
    ("UB", "UB"): Route("V", 0, 256, 256, ("move",)),
    ("GM", "L1"): Route("MTE2", 192, 166, 166, ("move", "load2d")),
    ("L1", "GM"): Route("MTE3", 143, 87, 64, ("move",), ("Ascend910B",)),
    ("UB", "L1"): Route("MTE3", 2, 128, 128, ("move",)),
    ("L1", "UB"): Route("MTE1", 2, 128, 128, ("move",)),
    ("L1", "L0A"): Route("MTE1", 2, 256, 256, ("load2d",)),
    ("L1", "L0B"): Route("MTE1", 2, 128, 128, ("load2d",)),
    ("GM", "L0A"): Route("MTE2", 192, 166, 166, ("load2d",)),
    ("GM", "L0B"): Route("MTE2", 192, 128, 128, ("load2d",)),
    ("L0C", "GM"): Route("FIX", 85, float("inf"), 115, ("drain",)),
    ("L0C", "L1"): Route("FIX", 85, float("inf"), 115, ("drain",), ("Ascend910B",)),
    ("L0C", "UB"): Route("V", 2, 256, 256, ("drain",), _ONE_CORE),
    ("UB", "L0C"): Route("V", 2, 256, 256, ("drain",), _ONE_CORE),
    ("UB", "CMPMASK"): Route("V", 1, 256, 256, ("move_mask",)),
    ("CMPMASK", "UB"): Route("V", 1, 256, 256, ("move_mask",)),
}


def supports(name: str, family: str, source: str, result: str | None = None) -> bool:
    """Whether a chip family has the instruction for these dtypes. A bool is stored as int8."""
    pair = tuple("int8" if dtype == "bool" else dtype for dtype in (source, result or source))
    return name in INSTRUCTIONS and pair in INSTRUCTIONS[name].types[family]
