"""What numba lacks: pointers, records at an address, and bit casts."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from opkit.sim import records

# In annotations, these stand for the records of the same name.
Core: TypeAlias = Any
Instruction: TypeAlias = Any
Operand: TypeAlias = Any
Place: TypeAlias = Any
Row: TypeAlias = Any
Single: TypeAlias = Any  # a float32


def _pointer(element: Any) -> Any:
    """`f32(address, count)` is like an array. NUMBA_BOUNDSCHECK=1 makes it a checked one."""
    checked = numba.config.BOUNDSCHECK
    kind = types.Array(element, 1, "C") if checked else types.CPointer(element)

    @intrinsic
    def at(typing: Any, address: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = builder.inttoptr(args[0], context.get_data_type(element).as_pointer())
            if not checked:
                return data
            array = context.make_array(kind)(context, builder)
            size = context.get_constant(types.intp, element.bitwidth // 8)
            populate_array(array, data, [args[1]], [size], size, meminfo=None)
            return array._getvalue()

        return kind(types.int64, types.int64), generate

    return at


i8, i16, i32, i64 = map(_pointer, (types.int8, types.int16, types.int32, types.int64))
u8, u16, u32 = map(_pointer, (types.uint8, types.uint16, types.uint32))
f32 = _pointer(types.float32)


def _table(dtype: Any) -> Any:
    """`place_at(address, index)` is the record at that index of a table."""
    record = numba.from_dtype(dtype)

    @intrinsic
    def at(typing: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            offset = builder.mul(args[1], args[1].type(dtype.itemsize))
            return builder.inttoptr(builder.add(args[0], offset), context.get_value_type(record))

        return record(types.int64, types.int64), generate

    return at


core_at, row_at, place_at = map(_table, (records.CORE, records.ROW, records.PLACE))
instruction_at = _table(records.INSTRUCTION)
access_at, flag_at, queue_at = map(_table, (records.ACCESS, records.FLAG, records.QUEUE))
log_at, report_at = map(_table, (records.LOG, records.REPORT))
times_at, event_at = map(_table, (records.BLOCK_TIMES, records.EVENT))


def primitive(signature: Any, emit: Callable[..., Any]) -> Any:
    """A function of one value whose body is `emit(builder, value)`, in LLVM's terms."""

    @intrinsic
    def function(typing: Any, value: Any) -> Any:
        return signature, lambda context, builder, _, args: emit(builder, args[0])

    return function


_I32, _I64 = ir.IntType(32), ir.IntType(64)
bits_of = primitive(types.int64(types.float64), lambda b, x: b.bitcast(x, _I64))
float_of = primitive(types.float64(types.int64), lambda b, x: b.bitcast(x, ir.DoubleType()))
single_bits = primitive(types.int32(types.float32), lambda b, x: b.bitcast(x, _I32))
single_of = primitive(types.float32(types.int32), lambda b, x: b.bitcast(x, ir.FloatType()))
popcount = primitive(types.int64(types.int64), lambda b, x: b.ctpop(x))
leading_zeros = primitive(types.int64(types.int64), lambda b, x: b.ctlz(x, cgutils.false_bit))


def _extreme(relation: str) -> Any:
    """numba compiles a function of its own for each use of the built-in min and max."""

    @intrinsic
    def choose(typing: Any, a: Any, b: Any) -> Any:
        common = typing.unify_types(types.unliteral(a), types.unliteral(b))

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            compare = builder.fcmp_ordered if common in types.real_domain else builder.icmp_signed
            return builder.select(compare(relation, *args), *args)

        return common(common, common), generate

    return choose


min, max = _extreme("<"), _extreme(">")


@intrinsic
def operand(typing: Any, instruction: Any, slot: Any) -> Any:
    """An instruction's operands lie right after it."""
    record = numba.from_dtype(records.OPERAND)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offset = builder.mul(args[1], _I64(records.OPERAND.itemsize))
        offset = builder.add(offset, _I64(records.INSTRUCTION.itemsize))
        return cgutils.pointer_add(builder, args[0], offset, context.get_value_type(record))

    return record(instruction, types.int64), generate


@intrinsic
def move_bytes(typing: Any, dst: Any, src: Any, count: Any) -> Any:
    """C's memmove."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dst, src = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memmove(builder, dst, src, args[2], 1)

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def call(typing: Any, function: Any, argument: Any) -> Any:
    """Call the C function `void(int64)` at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_I64])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.void(types.int64, types.int64), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask the processor to fetch a line into its cache. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [builder.inttoptr(args[0], cgutils.voidptr_t), *map(_I32, (0, 3, 1))])

    return types.void(types.int64), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        fused = builder.module.declare_intrinsic("llvm.fmuladd", [ir.DoubleType()], kind)
        return builder.call(fused, args)

    return types.float64(types.float64, types.float64, types.float64), generate
