"""The outcome of running a kernel."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from opkit.errors import Fault
from opkit.ir.faults import NOTES, WARNINGS
from opkit.sim import coverage
from opkit.sim.launch import Launch
from opkit.sim.profile import Profile, total_cycles
from opkit.sim.trace import MAX_EVENTS, Trace

if TYPE_CHECKING:
    from opkit.sim.kernel import Kernel


class Run:
    """Outputs, modelled cycles, and what the checks found."""

    def __init__(
        self,
        kernel: "Kernel",
        inputs: tuple[Any, ...],
        launch: Launch,
        cores: int,
        replay: Callable[[int, bool], Launch],
    ) -> None:
        self.kernel = kernel
        self.inputs = inputs
        self.outputs = tuple(launch.tensors[index].array for index in kernel.program.outputs)
        self.block_dim = launch.block_dim
        self.cycles = total_cycles(launch.times["cycles"], cores)
        found = sorted(launch.findings.values(), key=_importance)
        self.warnings: list[Fault] = [fault for fault in found if fault.kind in WARNINGS]
        self.notes: list[Fault] = [fault for fault in found if fault.kind in NOTES]
        self._launch, self._cores, self._replay = launch, cores, replay

    @cached_property
    def writes(self) -> np.ndarray:
        """Each range of bytes in global memory that a block wrote."""
        return coverage.merged(self._launch.writes, "buffer", "block")

    @cached_property
    def profile(self) -> Profile:
        return Profile(self._launch, self._cores)

    @cached_property
    def trace(self) -> Trace:
        """Unless the run had `trace=True`, this runs the kernel again on the same input arrays."""
        launch, replay = self._launch, self._replay
        if launch.events is None:
            launch = replay(MAX_EVENTS, False)
        assert launch.events is not None
        events = launch.events[: launch.event_count]
        cut = launch.event_count > MAX_EVENTS
        return Trace(events, launch.assembler.statements, cut, lambda count: replay(count, True))

    def __repr__(self) -> str:
        head = (
            f"<Run of {self.kernel.name} on {self.block_dim} core(s): {self.cycles:,} modelled "
            f"cycles, {len(self.warnings)} warning(s), {len(self.notes)} note(s)>"
        )
        return "\n".join([head, *map(str, self.warnings)])


# A cause comes before its effects: a copy that is cut short also leaves elements unwritten.
_ORDER = ("truncated-copy", "pipe-race", "core-race", "uninitialized", "unwritten")


def _importance(fault: Fault) -> tuple[int, str, int, str]:
    rank = _ORDER.index(fault.kind) if fault.kind in _ORDER else len(_ORDER)
    return rank, fault.kind, fault.lineno, fault.message
