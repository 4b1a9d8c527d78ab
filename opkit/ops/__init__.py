"""An operator as a whole: definition, primitive, project, package and model plug-in."""

from opkit.ops.definition import Operator
from opkit.ops.gradient import check_gradient
from opkit.ops.lookup import call, find, load
from opkit.ops.mindspore import (
    DataType,
    PrimitiveWithInfer,
    TBERegOp,
    op_info_register,
    prim_attr_register,
)
from opkit.ops.model import missing_nodes, run_model
from opkit.ops.packaging import install, package
from opkit.ops.ports import Attr, Port
from opkit.ops.project import read_operator
from opkit.ops.registry import Plugin, register
from opkit.ops.scaffold import new_project

__all__ = [
    "Attr", "DataType", "Operator", "Plugin", "Port", "PrimitiveWithInfer", "TBERegOp", "call",
    "check_gradient", "find", "install", "load", "missing_nodes", "new_project",
    "op_info_register", "package", "prim_attr_register", "read_operator", "register", "run_model",
]  # fmt: skip
