"""A Matmul entry in the style of 2019: shapes, a dtype, then attributes."""

import te.lang.cce
from te import tvm
from topi import generic


def matmul(
    shape_a,
    shape_b,
    dtype,
    trans_a,
    trans_b,
    kernel_name="Matmul",
    need_build=True,
    need_print=False,
):
    a = tvm.placeholder(shape_a, name="a", dtype=dtype)
    b = tvm.placeholder(shape_b, name="b", dtype=dtype)
    result = te.lang.cce.matmul(a, b, trans_a, trans_b)
    with tvm.target.cce():
        schedule = generic.auto_schedule(result)
    config = {"print_ir": need_print, "name": kernel_name, "tensor_list": [a, b, result]}
    te.lang.cce.cce_build_code(schedule, config)
