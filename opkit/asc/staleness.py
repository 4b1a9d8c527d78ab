"""Notices that something a compiled kernel was made from has changed, as it does in notebooks."""

from collections.abc import Callable, Iterable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from opkit.asc.hooks import is_users

_MISSING = object()


def _names(code: CodeType) -> set[str]:
    inner = (_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _contents(container: Any) -> Any:
    return container.tobytes() if isinstance(container, np.ndarray) else repr(container)


class Dependencies:
    """The globals, closures and attributes that the functions can reach by name."""

    def __init__(self, functions: Iterable[FunctionType], constants: Iterable[Any]) -> None:
        self._bindings: list[tuple[Callable[[], Any], Any]] = []
        self._containers: list[tuple[Any, Any]] = []
        self._seen: set[int] = set()
        used = {function: _names(function.__code__) for function in functions}
        self._attributes = set().union(*used.values(), ["__init__"])
        for function, names in used.items():
            self._watch_names(function.__globals__, names)
            self._watch(partial(getattr, function, "__code__"))  # %autoreload swaps this
            for cell in function.__closure__ or ():
                self._watch(partial(_cell_value, cell))
        for value in constants:
            self._follow(value)

    def changed(self) -> bool:
        return any(read() is not value for read, value in self._bindings) or any(
            _contents(container) != contents for container, contents in self._containers
        )

    def _watch_names(self, namespace: Any, names: set[str]) -> None:
        for name in names & namespace.keys():
            self._watch(partial(namespace.get, name, _MISSING))

    def _watch(self, read: Callable[[], Any]) -> None:
        self._bindings.append((read, read()))
        self._follow(read())

    def _follow(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, list | dict | set | np.ndarray):
            self._containers.append((value, _contents(value)))
        if isinstance(value, list | dict | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self._follow(item)
        elif isinstance(value, type | ModuleType):
            for owner in filter(is_users, getattr(value, "__mro__", [value])):
                self._watch_names(vars(owner), self._attributes)
        elif hasattr(value, "__dict__"):
            self._watch_names(vars(value), self._attributes)
            self._follow(type(value))


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the enclosing function has not assigned it yet
        return _MISSING
