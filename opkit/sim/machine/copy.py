"""Copies between memories, and the scalar unit's access to single elements."""

from __future__ import annotations

import math

from opkit.sim.machine import maths
from opkit.sim.machine.batch import limit
from opkit.sim.machine.jit import inline, jit
from opkit.sim.machine.memory import (
    copy_shadow,
    exists,
    fail,
    log,
    mark,
    reach,
    remember,
    shadow_word,
    undefined,
)  # fmt: skip
from opkit.sim.machine.native import (  # fmt: skip
    Core,
    Instruction,
    Place,
    Row,
    bits_of,
    float_of,
    i32,
    i64,
    max,
    min,
    move_bytes,
    operand,
    place_at,
    prefetch,
)
from opkit.sim.machine.pipes import S, record, settle
from opkit.sim.records import Access, Form, Issue, Scope, Type


@jit
def _add_atomically(core: Core, dst: Place, to: int, src: Place, start: int, nbytes: int) -> None:
    dtype = core.atomic
    size = maths.size_of(dtype)
    for i in range(0, nbytes - size + 1, size):
        origin = undefined(dst, to + i, size) or undefined(src, start + i, size)
        a = maths.read_element(dst.address + to + i, dtype)
        b = maths.read_element(src.address + start + i, dtype)
        total = a + b
        if dtype <= Type.FLOAT32:
            finite = max(abs(float_of(a)), abs(float_of(b))) < math.inf
            total = bits_of(limit(core, float_of(a) + float_of(b), dtype, finite and not origin))
        maths.write_element(dst.address + to + i, dtype, total)
        mark(dst, to + i, size, origin)
    core.steps += 2 * nbytes


@jit
def transfer(core: Core, ins: Instruction, to: int, src: Place, start: int, nbytes: int) -> None:
    """One burst into the instruction's destination. What lies past a global tensor is padding."""
    buffer = operand(ins, 0).buffer
    dst = place_at(core.places, buffer)
    if src.scope == Scope.GM:
        real = max(min(nbytes, src.size - start), 0)
        if real < nbytes:
            mark(dst, to + real, nbytes - real, ins.origin)
        nbytes = real
        if src.shared and nbytes:
            log(core, operand(ins, 1).buffer, start, start + nbytes, Access.READ)
    elif dst.scope == Scope.GM:
        nbytes = min(nbytes, dst.size - to)
        if nbytes <= 0:
            return
        log(core, buffer, to, to + nbytes, Access.WRITE if core.atomic < 0 else Access.ATOMIC)
        if core.atomic >= 0:
            _add_atomically(core, dst, to, src, start, nbytes)
            return
        remember(dst, to, src.address + start, nbytes)
    move_bytes(dst.address + to, src.address + start, nbytes)
    copy_shadow(dst, to, src, start, nbytes)


@jit
def reach_bursts(core: Core, ins: Instruction, slot: int, count: int, run: int, pitch: int) -> bool:
    this = operand(ins, slot)
    if slot == 0 and this.scope == Scope.GM and core.atomic >= 0 and this.dtype != core.atomic:
        return fail(core, Issue.ATOMIC_DTYPE, core.atomic, this.buffer, 0, 0)
    # A copy of whole blocks may run into the padding of a tensor's last block.
    if not reach(core, ins, slot, (count - 1) * pitch + run, ins.form != Form.MOVE_PAD):
        return False
    this.run, this.period = run, pitch
    return True


@jit
def copy_cycles(core: Core, ins: Instruction, nbytes: int) -> int:
    core.steps += nbytes >> 5
    if operand(ins, 0).scope == Scope.GM or operand(ins, 1).scope == Scope.GM:
        core.bytes_moved += nbytes
    return math.ceil(max(ins.latency + nbytes / ins.rate, nbytes / ins.peak))


@inline
def _pad(ins: Instruction, to: int, left: int, length: int, run: int) -> None:
    """Fill what a burst leaves of its blocks in the Unified Buffer."""
    dst = operand(ins, 0)
    place = place_at(dst.place, 0)
    filled = ins.pad != 0 and ins.left_padding + ins.right_padding > 0
    for start, stop in ((0, left), (left + length, run)):
        mark(place, to + start, stop - start, 0 if filled else ins.origin)
        for at in range(start + dst.size - 1 & -dst.size, stop if filled else 0, dst.size):
            maths.write_element(place.address + to + at, dst.dtype, ins.scalar)


@jit
def move(core: Core, ins: Instruction) -> int:
    """Returns the cycles taken."""
    dst, src = operand(ins, 0), operand(ins, 1)
    count, length, left = ins.nburst, 32 * ins.burst, 0
    dst_run = src_run = length
    dst_gap, src_gap = 32 * ins.dst_stride, 32 * ins.src_stride
    if ins.form == Form.MOVE_MASK:
        count, length, dst_run, src_run = 1, 16, 16, 16
    elif ins.form == Form.MOVE_PAD:
        length = dst_run = src_run = ins.burst
        if dst.scope == Scope.GM:
            src_run, dst_gap = length + 31 & -32, ins.dst_stride
        else:
            left, src_gap = ins.left_padding * dst.size, ins.src_stride
            dst_run = left + length + ins.right_padding * dst.size + 31 & -32
    dst_pitch, src_pitch = dst_run + dst_gap, src_run + src_gap
    if not (
        length
        and reach_bursts(core, ins, 0, count, dst_run, dst_pitch)
        and reach_bursts(core, ins, 1, count, src_run, src_pitch)
    ):
        return 0
    if dst_pitch == length and src_pitch == length:
        count, length, dst_run = 1, count * length, count * length
    source = place_at(src.place, 0)
    # The usual copy in, from an input to one stretch on the chip, needs no work for each burst.
    plain = source.scope == Scope.GM and not (source.tainted or source.shared)
    plain = plain and dst_pitch == length and src.offset + src.reach <= source.size
    if plain:
        mark(place_at(dst.place, 0), dst.offset, count * length, 0)
    for burst in range(count):
        # The processor's own prefetcher does not follow long strides.
        for line in range(0, min(length, 512), 64):
            prefetch(src.address + (burst + 4) * src_pitch + line)
        if plain:
            move_bytes(dst.address + burst * length, src.address + burst * src_pitch, length)
            continue
        to = dst.offset + burst * dst_pitch
        transfer(core, ins, to + left, source, src.offset + burst * src_pitch, length)
        if dst_run > length:
            _pad(ins, to, left, length, dst_run)
    core.steps += 4 * count
    return copy_cycles(core, ins, count * length)


@inline
def _load(core: Core, row: Row, place: Place, offset: int) -> None:
    dtype = row.c & 255
    shadow = shadow_word(place, offset) if place.tainted else 0
    unknown = shadow >> (offset & 31) & (1 << maths.size_of(dtype)) - 1
    i64(core.words + 8 * row.dst, 1)[0] = maths.read_element(place.address + offset, dtype)
    i32(core.origins + 4 * row.dst, 1)[0] = shadow >> 32 if unknown else 0


@inline
def quick_load(core: Core, row: Row) -> bool:
    """Load from the buffer that `element` last waited for, if nothing is wrong with the address."""
    buffer, offset = i64(core.words + 8 * row.a, 1)[0], i64(core.words + 8 * row.b, 1)[0]
    size, place = maths.size_of(row.c & 255), place_at(core.places, buffer)
    if buffer != core.settled_load or buffer < 0 or i32(core.origins + 4 * row.b, 1)[0]:
        return False
    if offset & size - 1 or not 0 <= offset <= place.size - size:
        return False
    _load(core, row, place, offset)
    return True


@jit
def element(core: Core, row: Row, buffer: int, offset: int, writes: bool) -> None:
    """Load a register from memory, or store one."""
    dtype = row.c & 255
    size, place = maths.size_of(dtype), place_at(core.places, buffer)
    if not exists(core, buffer, row.c >> 8):
        return
    if offset & size - 1:
        fail(core, Issue.ALIGNMENT, -1, buffer, offset, offset & size - 1)
        return
    if offset < 0 or offset > place.size - size:
        fail(core, Issue.BOUNDS, -1, buffer, offset, size)
        return
    if buffer != core.settled_store:
        settle(core, buffer, writes)
    core.steps += 4
    if place.scope == Scope.GM:
        core.bytes_moved += size
        if writes or place.shared:
            log(core, buffer, offset, offset + size, Access.WRITE if writes else Access.READ)
    if core.event_limit:
        sign, now = 1 if writes else -1, core.clocks[S, S]
        record(core, S, now - 1, now, buffer, sign * offset, sign * (offset + size))
    elif writes:
        core.settled_store = buffer
    elif place.scope != Scope.GM:
        core.settled_load = buffer
    if writes:
        maths.write_element(core.scratch, dtype, i64(core.words + 8 * row.dst, 1)[0])
        remember(place, offset, core.scratch, size)
        move_bytes(place.address + offset, core.scratch, size)
        mark(place, offset, size, i32(core.origins + 4 * row.dst, 1)[0])
    else:
        _load(core, row, place, offset)
