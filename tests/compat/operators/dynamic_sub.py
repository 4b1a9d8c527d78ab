"""A dynamic-shape operator, spelled as the vendor's built-in ones are."""

from impl.util.platform_adapter import (
    OpPatternMode,
    classify,
    para_check,
    register_operator,
    shape_util,
    tbe,
    tvm,
)


@register_operator("Sub")
@para_check.check_op_params(
    para_check.REQUIRED_INPUT,
    para_check.REQUIRED_INPUT,
    para_check.REQUIRED_OUTPUT,
    para_check.KERNEL_NAME,
)
def dynamic_sub(x, y, z, kernel_name="sub"):
    schedules, tensors = [], []
    for case in classify([x, y], OpPatternMode.ELEWISE_WITH_BROADCAST):
        with tbe.compute():
            shapes = shape_util.variable_shape(case)
            a, b = (tvm.placeholder(shape, x["dtype"]) for shape in shapes)
            *_, common = shape_util.broadcast_shapes(a.shape, b.shape)
            result = tbe.vsub(tbe.broadcast(a, common), tbe.broadcast(b, common))
            tensors.append([a, b, result])
        with tvm.target.cce():
            schedules.append(tbe.auto_schedule(result))
    tbe.build(schedules, {"name": kernel_name, "tensor_list": tensors})
