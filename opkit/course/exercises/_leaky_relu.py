"""LeakyRelu: x where x is positive, and slope * x elsewhere."""

import math

from opkit import dsl, tvm


def leaky_relu(x: dict, y: dict, slope: float, kernel_name: str = "leaky_relu") -> None:
    if x["dtype"] not in ("float16", "float32"):
        raise TypeError("x must be float16 or float32")
    if x["shape"] != y["shape"]:
        raise ValueError("y must have the shape of x")
    shape = x["shape"]
    if len(shape) > 1:
        shape = (math.prod(shape),)
    data = tvm.placeholder(shape, x["dtype"], name="x")
    if slope == 0:
        result = dsl.vmaxs(data, 0.0)
    elif slope <= 1:
        result = dsl.vmax(data, dsl.vmuls(data, slope))
    else:
        result = dsl.vmin(data, dsl.vmuls(data, slope))
    with tvm.target.cce():
        schedule = dsl.auto_schedule(result)
    dsl.build(schedule, {"name": kernel_name, "tensor_list": [data, result]})
