"""System tests (ST), unit tests (UT) and the rules that compare results."""

from opkit.testing.cases import Case, Tensor
from opkit.testing.compare import Comparison as Comparison
from opkit.testing.compare import PrecisionStandard, compare_strict, compare_vendor
from opkit.testing.judging import build_case, judge
from opkit.testing.st import create_st, run_st
from opkit.testing.ut import BroadcastOpUT, ElementwiseOpUT, OpUT, ReduceOpUT
from opkit.testing.ut_files import run_ut

__all__ = [
    "BroadcastOpUT", "Case", "ElementwiseOpUT", "OpUT", "PrecisionStandard", "ReduceOpUT", "Tensor",
    "build_case", "compare_strict", "compare_vendor", "create_st", "judge", "run_st", "run_ut",
]  # fmt: skip
