import io

import numpy as np
import pytest

import opkit
from opkit import dsl
from opkit.dsl import testing, tvm
from tests.dsl.helpers import assert_same, evaluate

X = np.float16([0, 0.5, 1.5, 3])


def debugged(watch):
    with testing.debug():
        x = tvm.placeholder(X.shape, "float16", "x")
        inverse = dsl.vrec(dsl.vadds(x, 1))
        result = dsl.floor(dsl.vmuls(inverse, 4))
        watch(inverse)
        testing.build(tvm.create_schedule(result.op), [x, result])
        out = tvm.nd.array(np.zeros_like(X), testing.get_ctx())
        testing.run(tvm.nd.array(X, testing.get_ctx()), out)
    return out.asnumpy()


@pytest.mark.parametrize("soc", ["Ascend310", "Ascend910B1"])
def test_the_maths_is_exact_where_the_chip_estimates(soc):
    opkit.set_soc(soc)
    result = debugged(lambda inverse: testing.assert_allclose(inverse, 1 / (X + 1)))
    assert_same(result, np.float16([4, 2, 1, 1]))
    assert evaluate(dsl.vrec, X + 1)[0] == 0.998046875  # the published estimate of 1 / 1


def test_an_intermediate_is_printed_and_then_asserted(capsys):
    file = io.StringIO()

    def watch(inverse):
        testing.assert_allclose(inverse, np.ones(4), tol=[1e-3, 1e-3])
        testing.print_tensor(inverse)
        testing.print_tensor(inverse, file)

    with pytest.raises(AssertionError, match=r"'rec_\d+' .* is not as desired"):
        debugged(watch)
    assert str(1 / (X + 1)) in file.getvalue()
    assert file.getvalue() in capsys.readouterr().out


def test_the_chips_dtypes_still_apply():
    opkit.set_soc("Ascend310")
    with testing.debug(), pytest.raises(opkit.Fault, match="float32"):
        dsl.vexp(tvm.placeholder((4,), "float32"))


def test_calls_out_of_order():
    with pytest.raises(opkit.Fault, match="with debug"):
        testing.run()
    with testing.debug(), pytest.raises(opkit.Fault, match="Call build"):
        testing.run()
