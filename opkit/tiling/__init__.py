"""Tiling: how a tensor is shared among cores and cut into tiles that fit the Unified Buffer."""

from opkit.tiling.plan import Piece, Plan, pack
from opkit.tiling.ranking import Trial, search
from opkit.tiling.schemes import balanced, custom, even
from opkit.tiling.validator import Problem, check, validate

__all__ = [
    "Piece", "Plan", "Problem", "Trial",
    "balanced", "check", "custom", "even", "pack", "search", "validate",
]  # fmt: skip
