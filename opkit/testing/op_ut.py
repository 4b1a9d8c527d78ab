"""Unit tests in the style of op_test_frame: an operator's entry function against listed cases."""

import inspect
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opkit import chips
from opkit.errors import OpkitError, suggest, user_line
from opkit.ops import names
from opkit.ops.definition import Operator
from opkit.ops.entry import build_entry, is_asc
from opkit.ops.files import USER_ERRORS, PathLike, explain, importing
from opkit.ops.ports import Port
from opkit.testing.cases import Tensor, check_shapes
from opkit.testing.compare import PrecisionStandard
from opkit.testing.targets import locate, vendor_names
from opkit.testing.ut_report import Outcome, UTReport, measuring

SUCCESS, FAILED = "success", "failed"
Socs = str | Sequence[str] | None


@dataclass
class UTCase:
    name: str
    socs: list[str]
    params: Sequence[Any] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    expect: Any = SUCCESS  # or FAILED, or the class of an exception
    calc_expect_func: Callable[..., Any] | None = None  # without it the case only builds
    standard: PrecisionStandard | None = None
    custom: Callable[..., Any] | None = None

    def supports(self, chip: chips.Chip) -> bool:
        return not {"all", chip.name.lower(), chip.family.lower()}.isdisjoint(self.socs)


def listed(names: Socs) -> list[str]:
    items = names.split(",") if isinstance(names, str) else names or ()
    return [item.strip() for item in items]


def find_chips(socs: Socs) -> list[chips.Chip]:
    """Test files often name a family, such as Ascend910. Its first member stands for it."""
    first = {chip.family.lower(): chip for chip in reversed(chips.CHIPS.values())}
    if socs == "all":
        return list(reversed(first.values()))
    return [first.get(soc.lower()) or chips.find(soc) for soc in listed(socs)] or [chips.current()]


def _tensors(params: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """The tensor dicts among the parameters, those of a dynamic input included."""
    for param in params:
        if isinstance(param, dict) and "dtype" in param:
            yield param
        elif isinstance(param, list | tuple):
            yield from _tensors(param)


def _concrete(param: Any) -> Any:
    """A copy of a parameter, with the shape that is really run in place of a dynamic one."""
    if isinstance(param, list | tuple):
        return type(param)(map(_concrete, param))
    if not isinstance(param, dict):
        return param
    shape = param.get("run_shape")
    if shape is None and any(size in (-1, -2) for size in param.get("shape", ())):
        ranges = [*param.get("range", ()), *[(1, None)] * len(param["shape"])]
        sizes = zip(param["shape"], ranges, strict=False)
        shape = [
            size if size >= 0 else max(low or 1, min(2, high or 2)) for size, (low, high) in sizes
        ]
    return (
        dict(param) if shape is None else param | {"shape": tuple(shape), "ori_shape": tuple(shape)}
    )


def _draw(tensor: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    dtype, value = names.dtype_name(tensor["dtype"]), tensor.get("value")
    if value is None and tensor.get("data_path"):
        value = Path(tensor["data_path"])
    low, high = tensor.get("value_range", (0.1, 1.0))
    distribution = tensor.get("distribution", "uniform")
    spec = Tensor(tuple(tensor["shape"]), dtype, "ND", "", (low, high), distribution, value)
    return spec.draw(rng)


class OpUT:
    """The cases of one operator.

    `op_module_name` is a module's name, a file, the entry function itself or an Operator. Without
    it the operator is looked for in the project around the test, as `impl.<snake_name>`.
    """

    def __init__(self, op_type: str, op_module_name: Any = None, op_func_name: Any = None) -> None:
        self.op_type = names.identifier(op_type, "an operator type")
        self.cases: list[UTCase] = []
        self._target: Any = op_func_name if callable(op_func_name) else op_module_name
        self._function = op_func_name if isinstance(op_func_name, str) else ""
        self._near = Path(user_line().filename).resolve()

    def _add(self, support_soc: Socs, name: str | None, **fields: Any) -> None:
        name = str(name or f"test_{self.op_type}_auto_case_name_{len(self.cases) + 1}")
        socs = [soc.lower() for soc in listed(support_soc)] or ["all"]
        self.cases.append(UTCase(name, socs, **fields))

    def _add_dict(self, support_soc: Any, case: Any, precision: bool) -> None:
        if case is None:  # add_case({...}), for every chip
            support_soc, case = None, support_soc
        for key in ("params", "calc_expect_func")[: 1 + precision]:
            if not isinstance(case, dict) or case.get(key) is None:
                near = suggest(key, case).replace("Did you mean", "Is it misspelt as")
                raise OpkitError(f"The case needs to be a dict with the key {key!r}.{near}")
        expect = case.get("expect", SUCCESS)
        if expect not in (SUCCESS, FAILED) and not inspect.isclass(expect):
            raise OpkitError(
                f"expect is 'success', 'failed' or an exception class, not {expect!r}."
            )
        self._add(
            support_soc,
            case.get("case_name"),
            params=case["params"],
            keywords=case.get("addition_params") or {},
            expect=expect,
            calc_expect_func=case["calc_expect_func"] if precision else None,
            standard=case.get("precision_standard"),
        )

    def add_case(self, support_soc: Any = None, case: dict[str, Any] | None = None) -> None:
        """A case that only builds."""
        self._add_dict(support_soc, case, precision=False)

    def add_precision_case(
        self, support_soc: Any = None, case: dict[str, Any] | None = None
    ) -> None:
        """A case that builds, runs and compares with `calc_expect_func(*params)`."""
        self._add_dict(support_soc, case, precision=True)

    def add_cust_test_func(self, support_soc: Socs = None, test_func: Any = None) -> None:
        """A function of your own, which gets the chip's name and passes unless it raises."""
        if not callable(test_func):
            raise OpkitError("add_cust_test_func needs a function: test_func=my_test.")
        self._add(support_soc, getattr(test_func, "__name__", None), custom=test_func)

    def operator(self, fresh: bool = False) -> Operator:
        """What is under test. With `fresh`, a function's file is run again for coverage's sake."""
        target, function = self._target, self._function
        if inspect.ismodule(target):
            target = target.__file__
        elif fresh and inspect.isfunction(target) and target.__module__ != "__main__":
            module = sys.modules.get(target.__module__)
            file = Path(getattr(module, "__file__", self._near)).resolve()
            if getattr(module, target.__name__, None) is target and file != self._near:
                function, target = self._target.__name__, file
        blank = Operator(self.op_type, [], [Port("output")])
        return locate(blank, target, self._near, function)

    def run_case(
        self, op: Operator, case: UTCase, chip: chips.Chip, seed: int = 0, compare: bool = True
    ) -> Outcome:
        from opkit.sim import capture

        with (
            tempfile.TemporaryDirectory() as folder,
            capture(folder),
            chips.using(chip.name),
            importing(op.folders),
        ):
            try:
                if case.custom:
                    case.custom(chip.name)
                    return Outcome(case.name, chip.name)
                params = [_concrete(param) for param in case.params]
                outputs = self._build_and_run(op, case, params, np.random.default_rng(seed))
            except USER_ERRORS as error:
                wanted = Exception if case.expect == FAILED else case.expect
                expected = wanted != SUCCESS and isinstance(error, wanted)
                instead = f"expected {wanted.__name__}, but got " if wanted != SUCCESS else ""
                return Outcome(case.name, chip.name, "" if expected else instead + explain(error))
        try:
            reason = _compare(case, params, outputs) if case.calc_expect_func and compare else ""
        except USER_ERRORS as error:
            return Outcome(case.name, chip.name, f"the expect function failed: {explain(error)}")
        if case.expect == FAILED:
            reason = "" if reason else "it was expected to fail, but succeeded"
        elif case.expect != SUCCESS:
            reason = f"it was expected to raise {case.expect.__name__}, but raised nothing"
        return Outcome(case.name, chip.name, reason)

    def _build_and_run(
        self, op: Operator, case: UTCase, params: list[Any], rng: np.random.Generator
    ) -> Sequence[np.ndarray]:
        asc = is_asc(op.implementation)
        kernel = (
            None if asc else build_entry(op.implementation, params, {}, op.function, case.keywords)
        )
        if not (asc or case.calc_expect_func):
            return ()
        tensors = list(_tensors(params))
        check_shapes([tensor["shape"] for tensor in tensors])
        count = len(kernel.outputs if kernel else op.outputs)
        for number, tensor in enumerate(tensors):
            tensor.setdefault("param_type", "input" if number < len(tensors) - count else "output")
            if tensor["param_type"] == "input":
                tensor["value"] = _draw(tensor, rng)
        inputs = [tensor for tensor in tensors if tensor["param_type"] == "input"]
        outputs = [tensor for tensor in tensors if tensor["param_type"] != "input"]
        dicts = [t | {"dtype": names.dtype_name(t["dtype"])} for t in (*inputs, *outputs)]
        values = [param for param in params if not any(_tensors([param]))]
        attrs = dict(zip((attr.name for attr in op.attrs), values, strict=False))
        if asc and op.inputs:  # a definition's checks take the place of an entry function's
            op.infer(dicts[: len(inputs)], op.complete(inputs, attrs)[1])
        if len(op.inputs) != len(inputs):  # there is no definition, or it groups its tensors
            op = replace(op, inputs=[Port(f"input{number}") for number in range(len(inputs))])
        launch = op.bind([tensor["value"].copy() for tensor in inputs], dicts, attrs, kernel)
        if case.calc_expect_func:
            for warning in launch.run().warnings:
                raise warning
        return launch.outputs

    def outcomes(
        self, socs: Socs, case_name: Socs, seed: int, compare: bool, files: set[Path] | None
    ) -> list[Outcome]:
        """Run the chosen cases, and add the files under test to `files`."""
        wanted = listed(case_name)
        with vendor_names():
            op = self.operator(fresh=files is not None)
            source = inspect.unwrap(op.implementation)
            if files is not None and hasattr(source, "__code__"):
                functions = (source, op.tiling) if is_asc(op.implementation) else (source,)
                files.update(Path(f.__code__.co_filename) for f in functions if f is not None)
            return [
                self.run_case(op, case, chip, seed, compare)
                if case.supports(chip)
                else Outcome(case.name, chip.name, skipped=True)
                for chip in find_chips(socs)
                for case in self.cases
                if not wanted or case.name in wanted
            ]

    def run(
        self,
        soc: Socs = None,
        case_name: Socs = None,
        simulator_mode: str | None = None,
        simulator_lib_path: str | None = None,
        *,
        seed: int = 0,
        coverage: PathLike | None = None,
    ) -> UTReport:
        """Run and print a summary. `coverage` names a folder for the HTML coverage report."""
        socs = [chip.name for chip in find_chips(soc)]
        report = UTReport(seed)
        with measuring(report, coverage) as files:
            report.outcomes += self.outcomes(socs, case_name, seed, simulator_mode != "tm", files)
        print(report)
        return report

    def _add_built(self, soc: Socs, params: list[Any], expect: Any, name: str | None) -> None:
        self.add_case(soc, {"params": params, "expect": expect, "case_name": name})


def _compare(case: UTCase, params: list[Any], outputs: Sequence[np.ndarray]) -> str:
    """Why the outputs miss the case's standard, or "" if they meet it."""
    assert case.calc_expect_func is not None
    with np.errstate(all="ignore"):
        returned = case.calc_expect_func(*params)
    arrays = list(returned) if isinstance(returned, list | tuple) else [returned]
    if returned is None or len(arrays) != len(outputs):
        raise OpkitError(f"it must return one array for each of the {len(outputs)} outputs.")
    for actual, expected in zip(outputs, arrays, strict=True):
        if np.shape(expected) != actual.shape:
            return f"the output has shape {actual.shape}, but {np.shape(expected)} is expected"
        standard = case.standard or PrecisionStandard.default(actual.dtype.name)
        if reason := standard.compare(actual, expected).reason:
            return reason
    return ""
