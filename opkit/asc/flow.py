"""Control flow on run-time values: what the code that `rewrite` produces calls.

Compiling, Python passes once through each loop and through both sides of each branch. In CPU mode
it takes the real path. The same numbers become run-time values in both, so the arithmetic agrees.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from opkit.asc.session import (
    Body,
    Scalar,
    current,
    described,
    integer,
    is_number,
    register_type,
    run_time,
)
from opkit.errors import Fault
from opkit.ir.expr import Expr

GONE: Any = object()  # stands for a name without a value


def _numeric(value: object) -> bool:
    return all(map(_numeric, value)) if type(value) is tuple else is_number(value)


def _truth(condition: Any) -> Expr:
    return condition.expr if register_type(condition) == "int64" else condition.expr != 0


class Cell:
    """Where values from different paths meet. Numbers go through a register."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.value: Any = GONE
        self.parts: list[Cell] = []
        self.var: Any = None
        self.home = current().bodies[-1]  # where it got its type

    def put(self, value: Any) -> None:
        session, first = current(), self.value
        if first is GONE or (session.cpu and not self._fits(value)):
            self.value, self.home = value, session.bodies[-1]
            self.parts = [Cell(self.name) for _ in value] if type(value) is tuple else []
            if is_number(value) and not session.cpu:
                self.var = session.register(self.name.split()[-1], register_type(value))
        elif not self._fits(value):
            repair = "Only numbers can differ between paths; work out an offset instead."
            if is_number(first) and is_number(value):
                repair = "A register has one type: write 0.0 for 0, or use float() or int()."
            raise Fault(
                "unsupported",
                f"{self.name} is {described(first)} on one path through the kernel and "
                f"{described(value)} on another. {repair}",
            )
        if self.parts:
            for part, item in zip(self.parts, value, strict=True):
                part.put(item)
        elif is_number(value) and session.cpu:
            self.value = run_time(value, register_type(self.value))
        elif is_number(value):
            session.builder.assign(self.var, value)

    def _fits(self, value: Any) -> bool:
        if is_number(self.value) and is_number(value):
            held = register_type(self.value)
            return held == register_type(value) or (held == "float32" and self.home.is_open)
        if self.parts:
            return type(value) is tuple and len(value) == len(self.parts)
        return value is self.value

    def get(self) -> Any:
        if self.parts:
            return tuple(part.get() for part in self.parts)
        return self.value if self.var is None else run_time(self.var)


class Call:
    """One call of a function. A run-time `return` leaves a loop put around the rest of it."""

    def __init__(self) -> None:
        self.depth = len(current().bodies)
        self.result: Any = None
        self.cell: Cell | None = None
        self.returned = False  # on the path being compiled

    def expect_return(self) -> None:
        if self.cell is None:
            session = current()
            session.open("call", None if session.cpu else session.builder.loop())
            self.cell = Cell("the result")

    def returns(self, value: Any) -> bool:
        """Whether Python should leave the function now, with `result`."""
        if self.cell is None:
            self.result = value
            return True
        session = current()
        if not self.returned:
            self.cell.put(value)
        inside = session.bodies[self.depth :]
        if not session.cpu:
            session.builder.jump("break", sum(body.kind != "branch" for body in inside))
            self.returned = True
            if len(inside) > 1:
                return False
        session.close(self.depth)
        reload_attributes()
        self.result = self.cell.get()
        return True


class Range(NamedTuple):
    """The arguments of the `range` in a `for` statement."""

    bounds: tuple


class Region:
    """One `if`, `for` or `while`. It hands back the variables assigned in it at each boundary."""

    def __init__(self, names: tuple[str, ...], call: Call, has_return: bool) -> None:
        self.session = current()
        self.names, self.call, self.has_return = names, call, has_return
        self.kind = ""  # stays empty if Python can decide alone
        self.endless = False  # as `while True` is: only a return leaves it
        self.cells: dict[str, Cell] = {}
        self.ends: list[dict[str, Any]] = []  # the variables at the end of each path
        self.unmerged: dict[str, str] = {}

    def values(self) -> list[Any]:
        return [self.now[name] for name in self.names]

    def _take(self, variables: dict[str, Any]) -> None:
        self.now = {name: variables.get(name, GONE) for name in self.names}

    def _begin(self, kind: str) -> None:
        if self.has_return:
            self.call.expect_return()
        self.kind, self.before, self.depth = kind, self.now, len(self.session.bodies)
        self.returned = self.call.returned
        for name, value in self.before.items():
            if _numeric(value):
                self.cells[name] = Cell(name)
                self.cells[name].put(value)

    def _lose(self, name: str, why: str) -> Any:
        self.session.lost[name] = why
        return GONE

    def test(self, condition: Any, variables: dict[str, Any]) -> None:
        self._take(variables)
        undecided = isinstance(condition, Scalar) and not self.session.cpu
        self.condition = condition if undecided else bool(condition)
        if isinstance(condition, Scalar):
            self._begin("branch")

    def takes(self, side: bool) -> bool:
        session = self.session
        if not self.kind or session.cpu:
            taken = self.condition == side
            if taken and self.kind:
                session.open("branch")
            return taken
        if side:
            self.branch = session.open("branch", session.builder.if_(_truth(self.condition)))
        else:
            session.open("branch", session.builder.else_(self.branch))
            reload_attributes()
        self.now = self.before
        return True

    def over(self, items: Range | Iterable, variables: dict[str, Any]) -> Iterator[Any]:
        self._take(variables)
        if not isinstance(items, Range):
            yield from items
            return
        bounds = [integer("a bound of range", bound) for bound in items.bounds]
        if not 1 <= len(bounds) <= 3:
            raise Fault("bad-parameter", f"range takes 1 to 3 numbers, not {len(bounds)}.")
        start, stop, step = ([0, *bounds] if len(bounds) == 1 else bounds)[:2] + (bounds[2:] or [1])
        builder = self.session.builder
        builder.require(step != 0, "bad-parameter", "the step of range must not be 0.")
        self._begin("loop")
        if self.session.cpu:
            for index in range(start, stop, step):
                self._iterate(None)
                yield run_time(index)
        else:
            yield Scalar(self._iterate(builder.for_range(start, stop, step)))

    def forever(self, variables: dict[str, Any]) -> Iterator[None]:
        self._take(variables)
        self._begin("loop")
        while self.session.cpu:
            yield self._iterate(None)
        yield self._iterate(self.session.builder.loop())

    def stops(self, condition: Any) -> bool:
        if self.session.cpu:
            return not condition
        self.endless = not isinstance(condition, Scalar) and bool(condition)
        with self.session.builder.if_(negate(condition)):
            self.session.builder.jump("break")
        return False

    def _iterate(self, block: Any) -> Any:
        index = self.session.open("loop", block)
        reload_attributes()
        self.now = dict(self.now)
        for name, value in self.now.items():
            if name in self.cells:
                self.now[name] = self.cells[name].get()
            elif value is not GONE and not self.session.cpu:
                self.now[name] = self._lose(
                    name,
                    "Only numbers pass from one iteration of a run-time loop to the next. Keep "
                    "an offset instead, or hand the tensor on through a queue.",
                )
        return index

    def leave(self, variables: dict[str, Any]) -> None:
        self._take(variables)
        if not self.kind:
            return
        if not self.call.returned:
            self.ends = [self.now] if self.session.cpu else [*self.ends, self.now]
            for name, value in self.now.items():
                if self.kind == "loop" and name in self.cells:
                    self.cells[name].put(value)
                elif self.kind == "branch" and _numeric(value) and value is not self.before[name]:
                    self._merge(name, value)
        self.call.returned = self.returned
        self.session.close(self.depth)

    def _merge(self, name: str, value: Any) -> None:
        """Two branches may use one name for different things, if nothing reads it afterwards."""
        try:
            self.cells.setdefault(name, Cell(name)).put(value)
        except Fault as fault:
            self.unmerged[name] = fault.message

    def end(self) -> None:
        if not self.kind:
            return
        self.session.close(self.depth)
        reload_attributes()
        if self.session.cpu:
            paths = [self.now]
        else:
            paths = [self.before, *self.ends] if self.kind == "loop" else self.ends
            self.call.returned |= not paths or self.endless
        self.now = {name: self._merged(name, paths or [self.before]) for name in self.names}

    def _merged(self, name: str, paths: list[dict[str, Any]]) -> Any:
        values = [path[name] for path in paths]
        if name in self.unmerged:
            return self._lose(name, self.unmerged[name])
        if name in self.cells and all(map(_numeric, values)):
            return self.cells[name].get()
        if all(value is values[0] for value in values):
            return values[0]
        why = f"It is set inside a run-time {self.kind}, so it ends there. "
        if all(_numeric(value) or value is GONE for value in values):
            return self._lose(name, f"{why}Give it a first value before the {self.kind}.")
        return self._lose(name, f"{why}Only numbers can come out of one; work out an offset.")


def choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`a if condition else b`. Only the chosen side runs."""
    region = Region((), Call(), False)
    region.test(condition, {})
    if not region.kind:
        return if_true() if region.condition else if_false()
    cell = Cell("this expression")
    for side, compute in ((True, if_true), (False, if_false)):
        if region.takes(side):
            cell.put(compute())
            region.leave({})
    region.end()
    return cell.get()


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def negate(value: Any) -> Any:
    return value == 0 if isinstance(value, Scalar) else not value


class Attribute(NamedTuple):
    owner: Any
    name: str
    body: Body  # where it was last set
    cell: Cell | None


def set_attribute(owner: Any, name: str, value: Any, varies: bool) -> None:
    """`owner.name = value`. A number that the class sets in several places gets a register."""
    session = current()
    body, last = session.bodies[-1], session.attributes.get((id(owner), name))
    cell = last.cell if last else None
    if cell is None:
        outside = body.kind != "kernel" and not (last and last.body is body)
        if outside and not session.cpu and getattr(owner, name, value) is not value:
            raise Fault(
                "unsupported",
                f"the attribute {name!r} cannot change inside a run-time {body.kind}. A number "
                "can, if a method of its class gives it a first value. Keep a tensor in a local "
                "name, or hand it on through a queue.",
            )
        cell = Cell(name) if varies and _numeric(value) else None
    if cell:
        cell.put(value)
        value = cell.get()
    setattr(owner, name, value)
    session.attributes[id(owner), name] = Attribute(owner, name, body, cell)


def reload_attributes() -> None:
    """After a jump in the control flow, attributes hold whatever their registers do."""
    session = current()
    for key, (owner, name, body, cell) in [] if session.cpu else list(session.attributes.items()):
        if cell:
            setattr(owner, name, cell.get())
        elif not body.is_open:
            del session.attributes[key]
            delattr(owner, name)
            session.lost[name] = f"It is set inside a run-time {body.kind}, so it ends there."
