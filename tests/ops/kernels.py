"""Small entry functions for the tests of operators."""

from opkit import dsl, tvm


def build(compute, inputs, kernel_name):
    tensors = [tvm.placeholder(x["shape"], x["dtype"], f"x{k}") for k, x in enumerate(inputs)]
    result = compute(*tensors)
    results = result if isinstance(result, list) else [result]
    with tvm.target.cce():
        schedule = dsl.auto_schedule(results)
    dsl.build(schedule, {"name": kernel_name, "tensor_list": [*tensors, *results]})


def square(x, y, kernel_name="square"):
    build(lambda a: dsl.vmul(a, a), [x], kernel_name)


def scale(x, y, factor=2.0, kernel_name="scale"):
    build(lambda a: dsl.vmuls(a, factor), [x], kernel_name)


def add(x1, x2, y, kernel_name="add"):
    def compute(a, b):
        return dsl.vadd(dsl.broadcast(a, y["shape"]), dsl.broadcast(b, y["shape"]))

    build(compute, [x1, x2], kernel_name)


def total(x, y, axes, keep_dims=False, kernel_name="total"):
    build(lambda a: dsl.reduce_sum(a, axes, keep_dims), [x], kernel_name)


def textbook_sinh(x, y, kernel_name="sinh"):
    def compute(a):
        return dsl.vmuls(dsl.vsub(dsl.vexp(a), dsl.vrec(dsl.vexp(a))), 0.5)

    build(compute, [x], kernel_name)
