"""Grading one notebook: the student's code runs in one process, and the judges in another."""

import importlib
import linecache
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

import msgspec

import opkit
from opkit.course.exercise import Exercise, Lab, Reply, failure, labs
from opkit.course.grading.confine import START, Limits, Steps, Warden
from opkit.course.grading.submissions import Cell
from opkit.course.notebooks import digest
from opkit.errors import OpkitError

LONGEST = 2000  # characters of a diagnosis
_INSTALL = re.compile(r"^([ \t]*)[%!] *(pip|conda|uv)\b.*", re.MULTILINE)
_loaded: dict[str, str] = {}


class Work(msgspec.Struct):
    """What the student's process is given. The seed of the test data is not in it."""

    lab: str
    modules: dict[str, str]  # the instructor's own exercise files, as source
    cells: list[Cell]
    question_seed: int


class Job(msgspec.Struct):
    """Everything that a grade depends on."""

    work: Work
    data_seed: int
    limits: Limits
    library: str  # a digest of opkit's source


class Mark(msgspec.Struct):
    exercise: str
    title: str
    points: float
    score: float = 0
    cause: str = ""
    kind: str = ""
    case: str = ""
    hint: str = ""
    passed: int = 0
    cases: int = 0


class Marks(msgspec.Struct):
    marks: list[Mark]
    notes: list[str]


def seeds(seed: int) -> tuple[int, int]:
    """One for the questions, which students' code sees, and one for the data, which it does not."""
    return int(digest(f"questions {seed}")[:8], 16), int(digest(f"data {seed}")[:8], 16)


def load(modules: Mapping[str, str]) -> dict[str, Lab]:
    """The course's labs and the instructor's, whose files can then be imported by name."""
    labs()
    for name, source in modules.items():
        if _loaded.get(name) == source:
            continue
        module = sys.modules[name] = types.ModuleType(name)
        try:
            _execute(source, f"{name}.py", vars(module))
        except Exception as error:
            raise OpkitError(f"{name}.py does not load. {failure(error).error}") from None
        _loaded[name] = source
    return labs()


def _execute(source: str, filename: str, namespace: dict[str, Any]) -> None:
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)


def preload() -> None:
    """What every process would otherwise do for itself."""
    for module in ("IPython.core.interactiveshell", "IPython.core.magics", "unittest.mock"):
        importlib.import_module(module)
    for room in ("dsl", "tik", "asc"):
        getattr(opkit, room, None)
    importlib.import_module("opkit.sim").warm_up()
    labs()


def _shell() -> Any:
    """IPython, for its magics, with checks and pictures switched off since nobody is looking."""
    from unittest.mock import MagicMock

    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.register_magic_function(lambda line: None, magic_name="matplotlib")
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    sys.modules["opkit.viz"] = viz = MagicMock()
    vars(opkit).update(check=MagicMock(), viz=viz)
    vars(sys.modules["opkit.course"]).update(check=MagicMock())
    return shell


def run_notebook(steps: Steps) -> None:
    """The student's half: run the cells in order, and keep each exercise's replies."""
    work = msgspec.msgpack.decode(steps.payload, type=Work)
    exercises, shell = load(work.modules)[work.lab].exercises, _shell()
    errors: dict[int, Reply] = {}

    def run(cell: Cell) -> None:
        step = f"Cell {cell.number}"
        errors.pop(cell.number, None)
        if not steps.begin(step):
            errors[cell.number] = _stopped(step, steps.stopped[step])
            return
        try:
            source = _INSTALL.sub(r"\1pass", cell.source)
            blank_lines = "\n" * (len(source) - len(source.lstrip("\n")))  # IPython drops them
            _execute(blank_lines + shell.transform_cell(source), f"<{step}>", shell.user_ns)
        except SystemExit:
            errors[cell.number] = _stopped(step, "called exit()")
        except Exception as error:
            errors[cell.number] = failure(error)

    def ask(exercise: Exercise, last_chance: bool) -> None:
        if not steps.begin(exercise.name):
            return
        trouble = [errors[c.number] for c in _homes(exercise, work.cells) if c.number in errors]
        missing = [name for name in exercise.variables if name not in shell.user_ns]
        count = len(exercise.questions(work.question_seed))
        if stopped := [reply for reply in trouble if reply.kind == "stopped"]:
            replies = stopped[:1] * count
        elif missing:
            absent = Reply(error=f"The notebook defines no {missing[0]}.", kind="not attempted")
            replies = [*trouble, absent][:1] * count
        else:
            answers = [shell.user_ns[name] for name in exercise.variables]
            replies = exercise.collect(answers, work.question_seed)
        too_early = missing or any(reply.kind == "NameError" for reply in (*trouble, *replies))
        if last_chance or not too_early:
            steps.keep(exercise.name, replies)
            steps.kept[exercise.name] = b""

    moments = {exercise.name: _moment(exercise, work.cells) for exercise in exercises}
    for cell in work.cells:
        run(cell)
        for exercise in exercises:
            if moments[exercise.name] == cell.number:
                ask(exercise, last_chance=False)
    # A cell that was moved above what it needs gets a second turn.
    for cell in work.cells:
        if cell.number in errors and errors[cell.number].kind == "NameError":
            run(cell)
    for exercise in exercises:
        ask(exercise, last_chance=True)


def _stopped(what: str, reason: str) -> Reply:
    return Reply(error=f"{what} {reason}.", kind="stopped")


def _homes(exercise: Exercise, cells: list[Cell]) -> list[Cell]:
    """The last cell to define each of the exercise's variables."""
    last = {name: cell for cell in cells for name in cell.defines() & set(exercise.variables)}
    return list(last.values())


def _moment(exercise: Exercise, cells: list[Cell]) -> int:
    """The cell after which an answer is taken: its check, or else the answer's own cell."""
    home = max((cell.number for cell in _homes(exercise, cells)), default=0)
    checks = (c.number for c in cells if c.number >= home and exercise.name in c.checks())
    return next(checks, home)


def judge_replies(steps: Steps) -> None:
    """The judging half. A kernel is only data, but a hostile one may be slow or large."""
    job, replies = msgspec.msgpack.decode(steps.payload, type=tuple[Job, dict[str, bytes]])
    for exercise in load(job.work.modules)[job.work.lab].exercises:
        if exercise.name not in replies or not steps.begin(exercise.name):
            continue
        mark = Mark(exercise.name, exercise.title, exercise.points)
        try:
            given = msgspec.msgpack.decode(replies[exercise.name], type=list[Reply])
            verdict = exercise.mark(given, job.work.question_seed, job.data_seed)
            mark.score, mark.passed, mark.cases = verdict.score, verdict.passed, verdict.total
            if wrong := verdict.wrong:
                mark.cause, mark.kind = str(wrong)[:LONGEST], wrong.kind[:LONGEST]
                if wrong.kind not in ("not attempted", "stopped"):
                    mark.case, mark.hint = verdict.case, exercise.hint
        except Exception as error:
            mark.cause = f"The answer could not be judged. {failure(error).error}"[:LONGEST]
            mark.kind = "could not be judged"
        steps.keep(exercise.name, mark)


def grade(job: Job, warden: Warden) -> Marks:
    asked = warden.run(run_notebook, job.work, job.limits)
    judged = warden.run(judge_replies, (job, asked.kept), job.limits)
    if START in judged.stopped:  # none of the student's doing, so it must not become their zero
        raise OpkitError(f"The judging process {judged.stopped[START]} before it could begin.")
    marks = []
    for exercise in load(job.work.modules)[job.work.lab].exercises:
        name = exercise.name
        if name in judged.kept:
            marks.append(msgspec.msgpack.decode(judged.kept[name], type=Mark))
            continue
        reason = asked.stopped.get(name) or judged.stopped.get(name)
        cause = f"Your answer {reason}." if reason else "The notebook never got this far."
        marks.append(Mark(name, exercise.title, exercise.points, cause=cause, kind="stopped"))
    cells = {step: why for step, why in asked.stopped.items() if re.fullmatch(r"Cell \d+", step)}
    return Marks(marks, [f"{step} {why}, and was skipped." for step, why in cells.items()])
