"""Caffe's Reduction layer, in the style of 2019: it reduces every axis from `axis` on."""

import math

import te.lang.cce
from te import tvm
from topi import generic
from topi.cce import util


@util.check_input_type((list, tuple), str, int, str, (int, float), str, bool, bool)
def reduction(
    shape, dtype, axis, op, coeff, kernel_name="Reduction", need_build=False, need_print=False
):
    util.check_kernel_name(kernel_name)
    util.check_shape_rule(shape)
    axis = util.axis_check(len(shape), axis)
    length = math.prod(shape[axis:])
    data = tvm.placeholder([*shape[:axis], length], name="data", dtype=dtype.lower())
    with tvm.target.cce():
        terms = data
        if op == "ASUM":
            terms = te.lang.cce.vabs(data)
        elif op == "SUMSQ":
            terms = te.lang.cce.vmul(data, data)
        scaled = te.lang.cce.vmuls(terms, coeff / length if op == "MEAN" else coeff)
        total = te.lang.cce.sum(scaled, axis=axis)
        result = te.lang.cce.cast_to(total, dtype.lower(), f1628IntegerFlag=True)
        schedule = generic.auto_schedule(result)
    config = {
        "print_ir": need_print,
        "need_build": need_build,
        "name": kernel_name,
        "tensor_list": [data, result],
    }
    te.lang.cce.cce_build_code(schedule, config)
