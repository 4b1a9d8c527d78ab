"""The arithmetic of vector instructions, on contiguous lanes.

Floats are worked on as float32 and integers as int64, so the compiled code grows with the number
of dtypes plus the number of operations, not with their product.
"""

from __future__ import annotations

import math

import numpy as np

from opkit.sim.machine import maths
from opkit.sim.machine.half import from_half, to_half
from opkit.sim.machine.jit import jit
from opkit.sim.machine.native import (  # fmt: skip
    f32,
    i8,
    i16,
    i32,
    i64,
    max,
    min,
    move_bytes,
    u8,
    u16,
    u32,
)
from opkit.sim.records import Name, Relation, Round, Type

ZERO = np.float32(0)


@jit
def load_floats(source: int, dtype: int, n: int, spare: int) -> int:
    """The address of n lanes as float32: where they are, or else in the spare array."""
    if dtype == Type.FLOAT32:
        return source
    halves, out = u16(source, n), f32(spare, n)
    for i in range(n):
        out[i] = from_half(halves[i])
    return spare


@jit
def store_floats(target: int, dtype: int, n: int, source: int) -> None:
    if dtype == Type.FLOAT16:
        halves, values = u16(target, n), f32(source, n)
        for i in range(n):
            halves[i] = to_half(values[i])
    elif target != source:
        move_bytes(target, source, 4 * n)


@jit
def load_integers(source: int, dtype: int, n: int, target: int) -> int:
    out, size = i64(target, n), maths.size_of(dtype)
    keep = -1 if maths.is_signed(dtype) else (1 << 8 * size) - 1
    if size == 8:
        return source
    if size == 4:
        for i in range(n):
            out[i] = i32(source, n)[i] & keep
    elif size == 2:
        for i in range(n):
            out[i] = i16(source, n)[i] & keep
    else:
        for i in range(n):
            out[i] = i8(source, n)[i] & keep
    return target


@jit
def store_integers(target: int, size: int, n: int, source: int) -> None:
    values = i64(source, n)
    if size == 8:
        move_bytes(target, source, 8 * n)
    elif size == 4:
        for i in range(n):
            u32(target, n)[i] = values[i]
    elif size == 2:
        for i in range(n):
            u16(target, n)[i] = values[i]
    else:
        for i in range(n):
            u8(target, n)[i] = values[i]


@jit
def all_finite(source: int, dtype: int, n: int) -> bool:
    """Whether float32 lanes stay finite once they are rounded to the dtype."""
    bits, largest = i32(source, n), np.int32(0)
    for i in range(n):
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    return largest < (0x477FF000 if dtype == Type.FLOAT16 else 0x7F800000)


@jit
def float_operation(name: int, n: int, target: int, src0: int, src1: int, dst: int) -> None:
    """A scalar operand arrives as a second source with the same value in every lane."""
    out, a, b, old = f32(target, n), f32(src0, n), f32(src1, n), f32(dst, n)
    if name == Name.VADD or name == Name.VADDS or name == Name.VADDRELU:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif name == Name.VSUB or name == Name.VSUBRELU:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif name == Name.VMUL or name == Name.VMULS:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif name == Name.VDIV:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif name == Name.VMAX or name == Name.VMAXS:
        for i in range(n):
            out[i] = maths.larger(a[i], b[i])
    elif name == Name.VMIN or name == Name.VMINS:
        for i in range(n):
            out[i] = maths.smaller(a[i], b[i])
    elif name == Name.VMLA or name == Name.VAXPY or name == Name.VMADD:
        factor, term = (old, b) if name == Name.VMADD else (b, old)
        for i in range(n):
            out[i] = a[i] * factor[i] + term[i]
    elif name == Name.VLRELU:
        for i in range(n):
            out[i] = a[i] * (np.float32(1) if a[i] > 0 else b[i])
    elif name == Name.VABS:
        for i in range(n):
            out[i] = abs(a[i])
    elif name == Name.VEXP:
        for i in range(n):
            out[i] = maths.exp(a[i])
    elif name == Name.VEC_EXPM1_HIGH_PRECI:
        for i in range(n):
            out[i] = math.expm1(np.float64(a[i]))
    elif name == Name.VLN or name == Name.VEC_LN_HIGH_PRECI:
        for i in range(n):
            out[i] = maths.ln(a[i])
    elif name == Name.VSQRT:
        for i in range(n):
            out[i] = math.sqrt(a[i])
    elif name == Name.VREC:
        for i in range(n):
            out[i] = maths.estimate_rec(a[i])
    elif name == Name.VRSQRT:
        for i in range(n):
            out[i] = maths.estimate_rsqrt(a[i])
    elif name == Name.VEC_REC_HIGH_PRECI:
        for i in range(n):
            out[i] = np.float32(1) / a[i]
    elif name == Name.VEC_RSQRT_HIGH_PRECI:
        for i in range(n):
            out[i] = 1.0 / math.sqrt(np.float64(a[i]))
    else:
        move_bytes(target, src0, 4 * n)
    if name == Name.VRELU or name == Name.VADDRELU or name == Name.VSUBRELU:
        for i in range(n):
            out[i] = maths.larger(out[i], ZERO)


@jit
def integer_operation(name: int, n: int, target: int, src0: int, src1: int) -> None:
    out, a, b = i64(target, n), i64(src0, n), i64(src1, n)
    if name == Name.VADD or name == Name.VADDS or name == Name.VADDRELU:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif name == Name.VSUB or name == Name.VSUBRELU:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif name == Name.VMUL or name == Name.VMULS:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif name == Name.VMAX or name == Name.VMAXS:
        for i in range(n):
            out[i] = max(a[i], b[i])
    elif name == Name.VMIN or name == Name.VMINS:
        for i in range(n):
            out[i] = min(a[i], b[i])
    elif name == Name.VAND:
        for i in range(n):
            out[i] = a[i] & b[i]
    elif name == Name.VOR:
        for i in range(n):
            out[i] = a[i] | b[i]
    elif name == Name.VNOT:
        for i in range(n):
            out[i] = ~a[i]
    elif name == Name.VSHL or name == Name.VSHR:
        by = min(max(b[0], 0), 32)
        left, right = (by, 0) if name == Name.VSHL else (0, by)
        for i in range(n):
            out[i] = a[i] << left >> right
    else:
        move_bytes(target, src0, 8 * n)
    if name == Name.VRELU or name == Name.VADDRELU or name == Name.VSUBRELU:
        for i in range(n):
            out[i] = max(out[i], 0)


@jit
def round_floats(mode: int, dtype: int, n: int, target: int, source: int) -> None:
    """Round to float16 in a directed mode, or float32 to whole numbers."""
    out, a = f32(target, n), f32(source, n)
    for i in range(n):
        out[i] = (
            maths.round_half(a[i], mode) if dtype == Type.FLOAT16 else maths.round_whole(a[i], mode)
        )


@jit
def floats_to_integers(mode: int, dtype: int, n: int, target: int, source: int) -> None:
    out, a = i64(target, n), f32(source, n)
    bits = 8 * maths.size_of(dtype) - maths.is_signed(dtype)
    high = (1 << bits) - 1
    low = -high - 1 if maths.is_signed(dtype) else 0
    for i in range(n):
        whole = np.rint(a[i]) if mode <= Round.ROUND else maths.round_whole(a[i], mode)
        out[i] = min(max(maths.to_integer(whole), low), high)


@jit
def integers_to_floats(scale: float, n: int, target: int, source: int) -> None:
    out, a = f32(target, n), i64(source, n)
    for i in range(n):
        out[i] = a[i] * scale


@jit
def compare(relation: int, floats: bool, n: int, target: int, src0: int, src1: int) -> None:
    """One byte for each lane."""
    out = u8(target, n)
    less = relation == Relation.LT or relation == Relation.LE or relation == Relation.NE
    more = relation == Relation.GT or relation == Relation.GE or relation == Relation.NE
    same = relation == Relation.LE or relation == Relation.GE or relation == Relation.EQ
    unordered = relation == Relation.NE
    if floats:
        a, b = f32(src0, n), f32(src1, n)
        for i in range(n):
            holds = (a[i] < b[i]) & less | (a[i] > b[i]) & more | (a[i] == b[i]) & same
            out[i] = holds | (a[i] != b[i]) & unordered
    else:  # integers only have eq
        for i in range(n):
            out[i] = i64(src0, n)[i] == i64(src1, n)[i]
