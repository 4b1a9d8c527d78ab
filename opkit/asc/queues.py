"""TPipe deals out the Unified Buffer; queues pass its buffers from one pipe to the next."""

from collections import defaultdict
from typing import Any

from opkit.asc.session import UNNAMED, Body, current, described, fixed, instance, integer
from opkit.asc.tensors import LocalTensor, vector_position
from opkit.asc.types import HardEvent, TPosition, data_type
from opkit.chips import BLOCK
from opkit.errors import Fault
from opkit.frontend import Suggesting
from opkit.ir.expr import Var, as_expr
from opkit.ir.nodes import Ref

MAX_BUFFERS = 64
_PIPES = {  # that fill and empty a queue
    TPosition.VECIN: ("MTE2", "V"),
    TPosition.VECOUT: ("V", "MTE3"),
    TPosition.VECCALC: ("V", "V"),
}


class _Memory(Suggesting):
    """What init_buffer gives memory to."""

    def __init__(self, pos: Any) -> None:
        self.position = vector_position(pos)
        self.name = UNNAMED
        self._count = 0
        self._lengths: dict[int, Any] = {}  # elements in a buffer, by their size
        self._body: Body | None = None

    def _check_ready(self) -> None:
        if self._body is None:
            message = f"{self.name!r} has no memory yet. Call pipe.init_buffer on it first."
            raise Fault("queue", message)
        if not self._body.is_open:
            raise Fault(
                "queue",
                f"{self.name!r} got its memory inside a run-time branch that has ended. Call "
                "init_buffer before the branch; the length may be a run-time value.",
            )


class TQue(_Memory):
    """A first-in first-out queue of buffers. At most `depth` are enqueued at once."""

    def __init__(self, pos: Any = TPosition.VECIN, depth: int = 1) -> None:
        super().__init__(pos)
        self.depth = fixed("a queue's depth", depth, 1, MAX_BUFFERS)
        self._pipes = _PIPES[pos]
        self._index = -1

    def _take(self, op: str, dtype: object) -> LocalTensor:
        self._check_ready()
        session, kind = current(), data_type(dtype)
        slot = session.register(UNNAMED, "int64")
        session.builder.queue_op(op, self._index, slot)
        return LocalTensor.of(Ref(slot, as_expr(0), kind.name, "UB"), self._lengths[kind.sizeof()])

    def _give(self, op: str, tensor: LocalTensor) -> None:
        self._check_ready()
        slot = instance(f"the argument of {op}", tensor, LocalTensor).ref.buffer
        if not isinstance(slot, Var):
            message = f"{op} needs a tensor from alloc_tensor or deque of {self.name!r}."
            raise Fault("queue", message)
        current().builder.queue_op(op, self._index, slot)

    def alloc_tensor(self, dtype: object) -> LocalTensor:
        """Take a free buffer, once its last reader is done. Its contents are undefined."""
        return self._take("alloc_tensor", dtype)

    def enque(self, tensor: LocalTensor) -> None:
        self._give("enque", tensor)

    def deque(self, dtype: object) -> LocalTensor:
        """Take the oldest enqueued buffer, once its writer is done."""
        return self._take("deque", dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        self._give("free_tensor", tensor)


class TQueBind(TQue):
    """A queue straight from VECIN to VECOUT, for data that is copied without being computed on."""

    def __init__(
        self, src: Any = TPosition.VECIN, dst: Any = TPosition.VECOUT, depth: int = 1
    ) -> None:
        super().__init__(src, depth)
        self._pipes = _PIPES[src][0], _PIPES[vector_position(dst)][1]


class TBuf(_Memory):
    """Scratch space. It is not queued, so it orders nothing."""

    def __init__(self, pos: Any = TPosition.VECCALC) -> None:
        super().__init__(pos)
        self._ref: Any = None

    def get(self, dtype: object, len: Any = None) -> LocalTensor:
        self._check_ready()
        kind = data_type(dtype)
        held = self._lengths[kind.sizeof()]
        if len is not None:
            fits = (integer("len", len) >= 0) & (len <= held)
            message = f"get asks for {{}} {kind} elements, but {self.name!r} holds {{}}."
            current().builder.require(fits, "out-of-bounds", message, len, held)
        return LocalTensor.of(self._ref.viewed_as(kind.name), held if len is None else len)


class TPipe(Suggesting):
    def __init__(self) -> None:
        self._event_ids: dict[Any, set[int]] = defaultdict(set)

    def init_buffer(
        self, que: Any = None, num: Any = None, len: Any = None, *, buf: Any = None
    ) -> None:
        """`init_buffer(queue, num, len)` or `init_buffer(buf, len)`. Lengths are in bytes."""
        session, target = current(), que or buf
        if isinstance(target, TBuf) and (num is None) != (len is None):
            num, len = 1, num if len is None else len
        elif not isinstance(target, TQue) or num is None or len is None:
            raise Fault(
                "bad-parameter",
                "init_buffer takes (queue, number of buffers, bytes in each) or (TBuf, bytes); "
                f"here it has {', '.join(map(described, (target, num, len)))}.",
            )
        if target._body is not None and target._body.is_open:
            raise Fault("queue", f"init_buffer was already called on {target.name!r}.")
        if any(body.kind == "loop" for body in session.bodies):
            message = "init_buffer in a loop would take more of the UB each time. Move it before."
            raise Fault("unsupported", message)
        target._count = fixed("the number of buffers", num, 1, MAX_BUFFERS)
        target._body = session.bodies[-1]
        _check_counts(target)
        message = f"the buffers of {target.name!r} are given {{}} bytes, but need at least 1."
        session.builder.require(integer("len", len) > 0, "bad-parameter", message, len)
        nbytes = (len + (BLOCK - 1)) // BLOCK * BLOCK
        target._lengths = {size: nbytes // size for size in (1, 2, 4, 8)}
        if isinstance(target, TBuf):
            target._ref = session.builder.local_buffer(target.name, "uint8", nbytes)
        else:
            pipes, depth = target._pipes, target.depth
            target._index = session.builder.queue(target.name, *pipes, depth, num, nbytes)

    def fetch_event_id(self, event: Any = HardEvent.V_S) -> int:
        """The id that alloc_event_id would give next."""
        chip, taken = current().builder.chip, self._event_ids[instance("event", event, HardEvent)]
        if len(taken) == chip.event_ids:
            raise Fault(
                "queue",
                f"all {chip.event_ids} ids that {chip.name} has for {event.name} are taken. "
                "Give one back with release_event_id.",
            )
        return min(set(range(chip.event_ids)) - taken)

    def alloc_event_id(self, event: Any = HardEvent.V_S) -> int:
        event_id = self.fetch_event_id(event)
        self._event_ids[event].add(event_id)
        return event_id

    def release_event_id(self, id: int, event: Any = HardEvent.V_S) -> None:
        self._event_ids[instance("event", event, HardEvent)].discard(id)


def _check_counts(new: _Memory) -> None:
    session = current()
    session.queues = live = [q for q in session.queues if q._body.is_open and q is not new] + [new]
    chip = session.builder.chip
    if (total := sum(q._count for q in live)) > MAX_BUFFERS:
        raise Fault("capacity", f"the kernel has {total} buffers; {MAX_BUFFERS} is the limit.")
    rivals = [q for q in live if isinstance(q, TQue) and q.position == new.position]
    if (total := sum(q._count for q in rivals)) > chip.event_ids:
        raise Fault(
            "queue",
            f"the queues on {new.position.name} have {total} buffers "
            f"({', '.join(f'{q.name}: {q._count}' for q in rivals)}). Each needs an event id, and "
            f"{chip.name} has {chip.event_ids}, so it would hang. Use fewer buffers, or put "
            "several tensors in one.",
        )
