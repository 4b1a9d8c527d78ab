"""Kernels in the style of Ascend C, spelt as in the vendor's Python front end. See docs/asc.md."""

# fmt: off
# isort: off
# ruff: noqa: F401
import inspect as _inspect
from typing import NoReturn as _NoReturn

from opkit import frontend as _frontend
from opkit.asc import config, runtime
from opkit.asc.calls import (
    ceildiv, data_copy, data_copy_pad, dump_tensor, get_block_idx, get_block_num, pipe_barrier,
    printf, set_flag, static_assert, static_range, sync_all, wait_flag,
)
from opkit.asc.compiler import jit
from opkit.asc.queues import TBuf, TPipe, TQue, TQueBind
from opkit.asc.session import cpu_mode, is_cpu_mode
from opkit.asc.structs import Field, Struct, StructField
from opkit.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor
from opkit.asc.types import (
    CMPMODE, SELMODE, BinaryRepeatParams, ConstExpr, DataCopyExtParams, DataCopyPadExtParams,
    DataCopyPadParams, DataCopyParams, HardEvent, PipeID, ReduceOrder, RoundMode, TPosition,
    UnaryRepeatParams, float16, float32, half, int8, int16, int32, int64, uint8, uint16, uint32,
    uint64,
)
from opkit.asc.vector import (
    abs, add, add_relu, adds, axpy, bitwise_and, bitwise_not, bitwise_or, block_reduce_max,
    block_reduce_min, block_reduce_sum, cast, compare, compare_scalar, div, duplicate, exp,
    fused_mul_add, leaky_relu, ln, max, maxs, min, mins, mul, mul_add_dst, muls, pair_reduce_sum,
    reciprocal, reduce_max, reduce_min, reduce_sum, relu, rsqrt, select, shift_left, shift_right,
    sqrt, sub, sub_relu, whole_reduce_max, whole_reduce_min, whole_reduce_sum,
)

# fmt: on

__all__ = [name for name in dir() if name[0] != "_" and not _inspect.ismodule(globals()[name])]
__all__ += ["config", "runtime"]


def __getattr__(name: str) -> _NoReturn:
    hint = "Build the function from the vector calls, or use the DSL." * (name == "adv")
    _frontend.missing("asc", name, __all__, hint)
