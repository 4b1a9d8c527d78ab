"""Steps through a run: the source line, the bytes it touches, and what every buffer holds."""

import linecache
import textwrap
from typing import Any

import numpy as np

from opkit import chips
from opkit.errors import Fault, Line
from opkit.ir.dtypes import SIZES
from opkit.ir.table import PIPES
from opkit.sim import Run
from opkit.viz import sheet as look
from opkit.viz.picture import Control, Picture
from opkit.viz.sheet import FAINT, INK, LEFT, RED, RIGHT, Scale, Sheet, amount
from opkit.viz.subjects import run_and_fault
from opkit.viz.touches import Touch, as_run, operands, touched_by

_LEFT, _CELLS = 160, 10
_MOST = {"GM": 4, "chip": 8}  # buffers drawn at once
_LEGEND = {
    "read now": look.READ, "written now": look.WRITTEN, "holds a value": look.PLAIN,
    "undefined (?)": look.UNDEFINED,
}  # fmt: skip
_HOW_TO_READ = "A strip is a whole buffer. Under it are its values from the index in brackets."


def buffers(subject: Run | Fault) -> Picture:
    """A run, an instruction at a time. It opens at the fault or the first warning, if any."""
    run, ended = run_and_fault(subject, "buffers")
    player = _Player(run, ended)
    jumps = {f"Go to the fault: {fault.kind}": step for step, fault in player.faults.items()}
    last = max([len(run.trace.events) - 1, 0, *player.faults])
    return Picture(
        player.draw,
        step=Control(next(iter(player.faults), 0), range(last + 1), "player", jumps=jumps),
        scroll=Control(0, range(-(2**30), 2**30 + 1), "number"),
    )


def _runs(flags: np.ndarray) -> np.ndarray:
    """The starts and the stops of the runs of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).T


def _number(value: Any) -> str:
    if not isinstance(value, np.floating):
        return str(int(value))
    text = f"{float(value):.4g}"
    return text if len(text) < 8 else f"{float(value):.3g}"


class _Player:
    def __init__(self, run: Run, ended: Fault | None) -> None:
        self.run, self.trace, self.events = run, run.trace, run.trace.events
        self.program = run.kernel.program
        self.faults: dict[int, Fault] = {}
        if ended:  # it has no event, so it is a step of its own
            self.faults[len(self.events)] = ended
        for fault in run.warnings if len(self.events) else ():
            self.faults.setdefault(self._step_of(fault), fault)
        # A TBuf and a queue's buffers are plain bytes: they take the dtype of the tensors in them.
        self.dtypes = {index: buffer.dtype for index, buffer in enumerate(self.program.buffers)}
        groups = [range(queue.first, queue.first + queue.count) for queue in self.program.queues]
        for index, buffer in enumerate(self.program.buffers):
            if (buffer.scope, buffer.dtype) == ("UB", "uint8"):
                groups.append(range(index, index + 1))
        for slots in groups:
            for event, slot in np.argwhere(np.isin(self.events["buffer"], slots))[:8]:
                if found := operands(self._statement(event)).get(slot):
                    self.dtypes |= dict.fromkeys(slots, found[1].dtype)

    def _statement(self, step: int) -> Any:
        return self.trace.statements[self.events["statement"][step]]

    def _step_of(self, fault: Fault) -> int:
        """A warning names a line and a core. Of those steps, prefer one that spoils an output."""
        events, writes = self.events, self.run.writes
        at_line = [i for i, s in enumerate(self.trace.statements) if s.line == fault.line]
        steps = np.flatnonzero(
            np.isin(events["statement"], at_line) & (events["block"] == fault.core)
        )
        if not steps.size:
            return len(events) - 1
        target, low, high = (events[name][steps, 0] for name in ("buffer", "low", "high"))
        spoilt = np.zeros(steps.size, bool)
        for index in self.program.outputs:
            if fault.kind == "uninitialized":
                held = self.trace.snapshot(-1).buffers[index][1]
                starts, stops = _runs(np.ma.getmaskarray(held)) * held.itemsize
            elif fault.kind == "core-race":
                others = writes[(writes["buffer"] == index) & (writes["block"] != fault.core)]
                starts, stops = np.sort(others["start"]), np.sort(others["stop"])
            else:
                break
            meets = np.searchsorted(starts, high) > np.searchsorted(stops, low, "right")
            spoilt |= meets & (target == index)
        return int(steps[spoilt.argmax()])

    def draw(self, step: int, scroll: int) -> Sheet:
        events, fault, name = self.events, self.faults.get(step), self.program.name
        happened, now = step < len(events), min(step, len(events) - 1)
        snapshot: Any = self.trace.snapshot(now) if len(events) else None
        if happened:
            event, statement = events[step], self._statement(step)
            sheet = Sheet(
                f"{name}: after step {step:,} (steps run from 0 to {len(events) - 1:,})",
                f"Core {event['block']}, pipe {PIPES[event['pipe']]}, modelled cycles "
                f"{event['start']:,} to {event['end']:,}.",
            )
            instruction = as_run(self.program, event, statement, snapshot.args)
            _draw_source(sheet, statement.line, instruction, fault)
        elif fault:
            sheet = Sheet(f"{name}: stopped by a fault", f"Core {fault.core}, {fault.line}.")
            _draw_source(sheet, fault.line, "", fault)
        else:
            return Sheet(name, "This run has no step that touches memory.")
        if fault:
            where = f"{fault.kind} at {fault.line}" if happened else fault.kind
            sheet.note(f"{where}: {fault.message}", wrong=True)
        if len(events):
            touches = [*touched_by(event, statement, snapshot.args).values()] if happened else []
            # A fault in a core's very first step leaves only another core's buffers to see.
            own = happened or not fault or fault.core == events["block"][now]
            self._draw_memories(sheet, now, snapshot, touches, scroll, fault, own)
            sheet.legend(_LEGEND)
            sheet.paragraph(_HOW_TO_READ, FAINT)
        if self.trace.cut:
            sheet.note(f"The trace was cut: only the first {len(events):,} steps can be shown.")
        return sheet

    def _draw_memories(
        self, sheet: Sheet, step: int, snapshot: Any, touches: list[Touch], scroll: int,
        fault: Fault | None, own: bool,
    ) -> None:  # fmt: skip
        declared, block = self.program.buffers, self.events["block"][step]
        recent = self.events[max(0, step - 2000) : step + 1][::-1]
        recent = recent[recent["block"] == block]
        used = recent["buffer"][(recent["high"] > recent["low"])].tolist()
        # Each buffer's values are shown from where this core last used it.
        lows = dict(
            zip(used[::-1], recent["low"][recent["high"] > recent["low"]][::-1], strict=True)
        )
        lows |= {touch.buffer: touch.starts.min() for touch in touches[::-1] if touch.starts.size}
        states = {
            queue.first + slot: state
            for queue in self.program.queues
            for slot, state in enumerate(snapshot.queues.get(queue.name, ()))
        }
        by_use = [i for i in dict.fromkeys([*used, *snapshot.buffers]) if i in snapshot.buffers]
        for side in ("GM", "chip") if own else ("GM",):
            here = [i for i in by_use if (declared[i].scope == "GM") == (side == "GM")]
            shown = sorted(here[: _MOST[side]])
            hidden = (
                f"{len(here) - len(shown)} more not shown" if here != here[: len(shown)] else ""
            )
            if side == "GM":
                sheet.y += 4
                sheet.heading("Global memory", hidden)
            elif here:
                in_ub = [snapshot.buffers[i] for i in here if declared[i].scope == "UB"]
                top = max((address + held.nbytes for address, held in in_ub), default=0)
                fill = f"UB in use: {amount(top)} of {amount(chips.find(self.program.soc).ub)}"
                sheet.heading(
                    f"On core {block}", "; ".join(filter(None, [fill if in_ub else "", hidden]))
                )
            for index in shown:
                address, held = snapshot.buffers[index]
                buffer, held = declared[index], _as_dtype(held, self.dtypes[index])
                y = sheet.take(50)
                blamed = fault is not None and repr(buffer.name) in fault.message
                sheet.text(
                    LEFT, y + 7, buffer.name, 11.5, RED if blamed else INK, face="mono", width=134
                )
                sheet.text(LEFT, y + 21, f"{held.size:,} {held.dtype}", 10, FAINT, width=134)
                if side != "GM":
                    end = sheet.text(LEFT, y + 34, f"{buffer.scope}+{address:,}", 10, FAINT)
                    state = states.get(index, "")
                    sheet.text(
                        end + 6, y + 34, state, 10, FAINT if state == "free" else INK, face="bold"
                    )
                mine = [touch for touch in touches if touch.buffer == index]
                _draw_buffer(sheet, y, held, mine, lows.get(index, 0) // held.itemsize + scroll)


def _as_dtype(held: np.ma.MaskedArray, dtype: str) -> np.ma.MaskedArray:
    if held.dtype == dtype:
        return held
    undefined = np.ma.getmaskarray(held).reshape(-1, SIZES[dtype]).any(axis=1)
    return np.ma.MaskedArray(held.data.view(dtype), undefined)


def _draw_source(sheet: Sheet, line: Line, instruction: str, fault: Fault | None) -> None:
    """The line between its neighbours, unless its file has changed since the build."""
    current = Line.at(line.filename, line.lineno) == line
    numbers, top = range(line.lineno - 2, line.lineno + 3), sheet.take(5 * 16 + 22)
    texts = ["", "", line.text, "", ""]
    if current:
        raw = (linecache.getline(line.filename, n).rstrip().expandtabs(4) for n in numbers)
        texts = textwrap.dedent("\n".join(raw)).split("\n")
    for row, (number, text) in enumerate(zip(numbers, texts, strict=True)):
        y, this = top + 16 * row, number == line.lineno
        if this:
            sheet.boxes(LEFT, y, RIGHT - LEFT, 16, look.WRITTEN_LIGHT)
            sheet.text(LEFT + 3, y + 8, "✕" if fault else "▶", 10, RED if fault else INK)
        if text:
            sheet.text(LEFT + 46, y + 8, str(number), 10.5, FAINT, "right", "mono")
            sheet.text(LEFT + 56, y + 8, text, 11, INK if this else FAINT, face="mono", width=660)
    if instruction:
        sheet.text(LEFT + 46, top + 92, "runs", 10.5, FAINT, "right")
        sheet.text(LEFT + 56, top + 92, instruction, 10.5, look.BLUE, face="mono", width=660)


def _draw_buffer(
    sheet: Sheet, y: float, held: np.ma.MaskedArray, touches: list[Touch], first: int
) -> None:
    """A strip for the whole buffer, and under it the values of a few elements."""
    undefined, size = np.ma.getmaskarray(held), held.itemsize
    whole = Scale(0, held.nbytes, _LEFT, RIGHT)
    sheet.spans(whole, 0, held.nbytes, y, 10, look.PLAIN)
    starts, stops = _runs(undefined) * size
    sheet.spans(whole, starts, stops, y, 10, look.UNDEFINED, least=2)
    first = max(0, min(first, held.size - _CELLS))
    shown = np.arange(first, min(first + _CELLS, held.size))
    styles = [look.UNDEFINED if undefined[i] else look.PLAIN for i in shown]
    for touch in sorted(touches, key=lambda touch: touch.writes):
        style = look.WRITTEN if touch.writes else look.READ
        # What is touched fills the strip's upper part, so that undefined bytes show beneath.
        sheet.spans(whole, touch.starts, touch.stops, y, 6 if undefined.any() else 10, style, 2)
        for cell, byte in enumerate(shown * size):
            if ((touch.starts < byte + size) & (touch.stops > byte)).any():
                styles[cell] = style
    if not shown.size:
        return
    left, width = _LEFT + 62, (RIGHT - _LEFT - 62) / _CELLS
    start, stop = whole([first * size, (shown[-1] + 1) * size])
    for top, bottom in ((start, left), (stop, left + shown.size * width - 2)):
        sheet.line([(top, y + 11), (bottom, y + 20)], look.UNDEFINED.edge, 0.5)
    sheet.boxes(start - 0.5, y + 10, stop - start + 1, 2, look.Style(INK))
    sheet.text(left - 5, y + 29, f"[{first:,}]", 10, FAINT, "right", width=70)
    for style in set(styles):
        cells = np.flatnonzero([other is style for other in styles])
        sheet.boxes(left + cells * width, y + 20, width - 2, 18, style)
    for cell, (index, style) in enumerate(zip(shown, styles, strict=True)):
        text = "?" if undefined[index] else _number(held.data[index])
        font = min(10.5, (width - 5) / look.measure(text, 1))
        sheet.text(left + (cell + 0.5) * width - 1, y + 29, text, font, style.ink, "centre")
