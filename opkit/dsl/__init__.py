"""The DSL: describe an operator as a graph of whole-tensor calls, and let the scheduler tile it.

The names follow tbe.dsl; `dsl.te` has the older spelling, te.lang.cce.
"""

from typing import Any

from opkit.dsl import errors, para_check, platform, register, shape_util, te, testing, tvm
from opkit.dsl.api import (
    broadcast,
    cast_to,
    ceil,
    clip,
    concat,
    floor,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    round,
    split,
    trunc,
    tuple_sum,
    vabs,
    vadd,
    vadds,
    vand,
    vaxpy,
    vcmp,
    vcmpsel,
    vdiv,
    vexp,
    vlog,
    vlogic,
    vlrelu,
    vmadd,
    vmaddrelu,
    vmax,
    vmaxs,
    vmin,
    vmins,
    vmla,
    vmod,
    vmul,
    vmuls,
    vnot,
    vor,
    vrec,
    vrelu,
    vrsqrt,
    vsel,
    vsqrt,
    vsub,
)
from opkit.dsl.dynamic import OpImplMode, OpPatternMode, classify, compute
from opkit.dsl.product import matmul
from opkit.dsl.schedule import auto_schedule, build
from opkit.dsl.shape_util import shape_to_list, variable_shape

__all__ = [
    "OpImplMode", "OpPatternMode", "auto_schedule", "broadcast", "build", "cast_to", "ceil",
    "classify", "clip", "compute", "concat", "errors", "floor", "matmul", "para_check", "platform",
    "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "register", "round",
    "shape_to_list", "shape_util", "split", "te", "testing", "trunc", "tuple_sum", "tvm", "vabs",
    "vadd", "vadds", "vand", "variable_shape", "vaxpy", "vcmp", "vcmpsel", "vdiv", "vexp", "vlog",
    "vlogic", "vlrelu", "vmadd", "vmaddrelu", "vmax", "vmaxs", "vmin", "vmins", "vmla", "vmod",
    "vmul", "vmuls", "vnot", "vor", "vrec", "vrelu", "vrsqrt", "vsel", "vsqrt", "vsub",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    errors.missing_name("dsl", name, __all__, te.UNMODELLED)
