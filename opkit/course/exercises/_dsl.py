"""What the DSL labs have in common."""

from collections.abc import Callable
from typing import Any

from opkit.course import build_compute
from opkit.testing import Case

# One element; less than a 32-byte block; a ragged tail; rank 4; more than one tile on each core.
SHAPES = [(1,), (7,), (3, 343), (2, 3, 4, 5), (150_001,)]


def from_compute(case: Case, arrays: list[Any], compute: Callable[..., Any]) -> Any:
    """A `launch` for an answer that is only `compute(*placeholders, **attrs)`."""
    return build_compute(compute, *arrays[: len(case.inputs)], **case.attrs)
