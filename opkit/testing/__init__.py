"""System tests (ST), unit tests (UT) and the rules that compare results."""

from opkit.testing.cases import Case, Tensor
from opkit.testing.compare import Comparison, PrecisionStandard, compare_strict, compare_vendor
from opkit.testing.judging import Result, build_case, judge

__all__ = [
    "Case",
    "Comparison",
    "PrecisionStandard",
    "Result",
    "Tensor",
    "build_case",
    "compare_strict",
    "compare_vendor",
    "judge",
]
