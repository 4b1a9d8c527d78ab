"""The DSL: describe an operator as a graph of whole-tensor calls, and let the scheduler tile it.

The names follow tbe.dsl; `dsl.te` has the older spelling, te.lang.cce.
"""

from typing import Any

from opkit.dsl import api, errors, para_check, platform, register, shape_util, te, testing
from opkit.dsl.api import *  # noqa: F403
from opkit.dsl.dynamic import OpImplMode, OpPatternMode, classify, compute  # noqa: F401
from opkit.dsl.product import matmul
from opkit.dsl.schedule import auto_schedule, build
from opkit.dsl.shape_util import shape_to_list, variable_shape  # noqa: F401

__all__ = [
    "auto_schedule", "build", "classify", "compute", "errors", "matmul", "para_check", "platform",
    "register", "shape_util", "te", "testing",
]  # fmt: skip
__all__ += api.__all__


def __getattr__(name: str) -> Any:
    errors.missing_name("dsl", name, __all__, te.UNMODELLED)
