import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from opkit import chips, dsl, ops
from opkit.errors import OpkitError
from opkit.ops import Attr, DataType, Operator, Port
from tests.ops import kernels

FLOATS = ["float16", "float32"]
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def scale_operator(**parts):
    attrs = [Attr("factor", "float", 2.0)]
    parts = {"entry": kernels.scale} | parts
    return Operator("Scale", [Port("x", FLOATS)], [Port("y", FLOATS)], attrs, **parts)


def test_a_call_by_type_builds_once_for_each_signature(tmp_path):
    builds = []

    def entry(x, y, factor, kernel_name):
        builds.append((x["dtype"], factor))
        kernels.scale(x, y, factor, kernel_name)

    ops.register(scale_operator(entry=entry))
    for _ in range(2):
        np.testing.assert_array_equal(ops.call("Scale", X), X * 2)
        np.testing.assert_array_equal(ops.call("Scale", X.T.copy().T, factor=3), X * 3)
    assert builds == [("float32", 2.0), ("float32", 3.0)]
    with chips.using("Ascend310"):
        assert ops.find("Scale").run(X).kernel.soc == "Ascend310"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "inputs, attrs, cause",
    [
        ([X.astype("int32")], {}, r"does not support \(int32\).*\(float16\), \(float32\)"),
        ([X, X], {}, r"takes the inputs \(x\), but got 2"),
        ([], {}, "but got 0"),
        ([[1.0]], {}, "x must be a NumPy array"),
        ([X], {"facter": 1.0}, "Did you mean factor"),
        ([X], {"factor": "big"}, "factor.*not a value of type float"),
        ([X[0]], {}, r"verifier.*float32\[4\]"),
    ],
)
def test_a_call_checks_its_arguments(inputs, attrs, cause):
    with pytest.raises(OpkitError, match=cause):
        scale_operator(verify=lambda x: len(x["shape"]) == 2)(*inputs, **attrs)


def test_an_unknown_type_gets_the_nearest():
    ops.register(scale_operator())
    with pytest.raises(OpkitError, match="Did you mean Scale"):
        ops.call("scale", X)


def test_inference():
    add = Operator("Add", [Port("a"), Port("b")], [Port("y")], entry=kernels.add)
    np.testing.assert_array_equal(add(X[:, :1], X[0]), X[:, :1] + X[0])
    total = Operator("Total", [Port("x")], [Port("y")], [Attr("axes", "list_int")], kernels.total)
    np.testing.assert_allclose(total(X, axes=[0]), X.sum(0), atol=1e-6)
    total.infer_shape = lambda x, axes: [1 if k in axes else n for k, n in enumerate(x)]
    assert total(X, axes=(1,)).shape == (3, 1)
    total.infer_shape = lambda x: x
    with pytest.raises(OpkitError, match=r"writes float32\[3\].*should be float32\[3, 4\]"):
        total(X, axes=[1])


def test_dynamic_and_optional_inputs_and_several_outputs():
    def entry(xs, bias, y, z, kernel_name):
        assert bias is None
        kernels.build(lambda a, b: [dsl.vadd(a, b), dsl.vsub(a, b)], xs, kernel_name)

    inputs = [Port("xs", kind="dynamic"), Port("bias", kind="optional")]
    y, z = Operator("Both", inputs, [Port("y"), Port("z")], entry=entry)([X, X * 4])
    np.testing.assert_array_equal(y, X + X * 4)
    np.testing.assert_array_equal(z, X - X * 4)


def square_primitive(bprop):
    info = ops.TBERegOp("CusSquare").input(0, "x").output(0, "y")
    for pair in (DataType.F16_Default, DataType.F32_Default):
        info.dtype_format(pair, pair)
    ops.op_info_register(info.get_op_info())(kernels.square)

    class CusSquare(ops.PrimitiveWithInfer):
        @ops.prim_attr_register
        def __init__(self, label="plain"):
            self.init_prim_io_names(inputs=["x"], outputs=["y"])

        def infer_shape(self, shape):
            return shape

        def infer_dtype(self, dtype):
            return dtype

        def get_bprop(self):
            return bprop

    return CusSquare()


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_primitive_and_its_gradient(dtype):
    from opkit.ops.mindspore import operations

    square = square_primitive(lambda x, out, dout: (operations.Mul()(dout, 2 * x),))
    x = X.astype(dtype)
    assert (square.name, square.label) == ("CusSquare", "plain")
    np.testing.assert_array_equal(square(x), x * x)
    assert ops.check_gradient(square, x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "bprop",
    [
        lambda x, out, dout: (x * dout,),
        lambda x, out, dout: (2 * x,),
        lambda x, out, dout: (2 * out * dout,),
        lambda x, out, dout: (x * np.nan,),
        lambda x, out, dout: ((2 * x * dout).sum(0),),
    ],
)
def test_a_wrong_gradient_is_caught(bprop, dtype):
    check = ops.check_gradient(square_primitive(bprop), X.astype(dtype))
    assert not check
    assert "input 0" in check.reason


def test_a_bprop_must_return_a_tuple():
    with pytest.raises(OpkitError, match=r"return \(dx,\)"):
        ops.check_gradient(square_primitive(lambda x, out, dout: 2 * x * dout), X)


def model_of(*nodes, functions=()):
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", 4]) for n in "xy")
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("lab", 1)]
    graph = helper.make_graph(list(nodes), "net", [x], [y])
    return helper.make_model(graph, opset_imports=versions, functions=functions)


def test_a_model_runs_once_its_node_is_mapped():
    model = model_of(
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Gain", ["a"], ["y"], "gain", domain="lab", alpha=3.0),
    )
    assert ops.missing_nodes(model) == [("gain", "Gain", "lab")]
    with pytest.raises(OpkitError, match=r"no kernel: gain \(lab::Gain\)"):
        ops.run_model(model, {"x": X})
    ops.register(ops.Plugin("Gain", "Scale", {"alpha": "factor"}))
    assert ops.missing_nodes(model)
    ops.register(scale_operator())
    assert not ops.missing_nodes(model)
    result = ops.run_model(model, {"x": X})
    np.testing.assert_array_equal(result.outputs["y"], np.maximum(X, 0) * 3)
    assert [(node.name, run.kernel.name) for node, run in result.runs] == [("gain", "scale")]
    with pytest.raises(OpkitError, match=r"float32\[-1, 4\], not float64"):
        ops.run_model(model, {"x": X.astype("float64")})
    ops.register(ops.Plugin("Gain", "Scale"))
    with pytest.raises(OpkitError, match=r"Node gain.*no attribute 'alpha'"):
        ops.run_model(model, {"x": X})


def test_a_standard_node_can_be_taken_over_with_its_default_attributes():
    ops.register(scale_operator())
    ops.register(ops.Plugin("Elu", "Scale", lambda attrs: {"factor": attrs["alpha"] * 5}))
    result = ops.run_model(model_of(helper.make_node("Elu", ["x"], ["y"])), {"x": X})
    np.testing.assert_array_equal(result.outputs["y"], X * 5)


def test_nodes_inside_functions_and_branches():
    gain = helper.make_node("Gain", ["x"], ["z"], "inner", domain="lab")
    z = helper.make_tensor_value_info("z", TensorProto.FLOAT, None)
    branch = helper.make_graph([gain], "branch", [], [z])
    versions = [helper.make_opsetid("lab", 1)]
    model = model_of(
        helper.make_node("Constant", [], ["c"], value=onnx.numpy_helper.from_array(np.array(True))),
        helper.make_node("If", ["c"], ["a"], then_branch=branch, else_branch=branch),
        helper.make_node("Block", ["a"], ["y"], domain="lab"),
        functions=[helper.make_function("lab", "Block", ["x"], ["z"], [gain], versions)],
    )
    assert [node.op_type for node in ops.missing_nodes(model)] == ["Gain"] * 3
    ops.register(scale_operator())
    ops.register(ops.Plugin("Gain", "Scale"))
    np.testing.assert_array_equal(ops.run_model(model, {"x": X}).outputs["y"], X * 4)
