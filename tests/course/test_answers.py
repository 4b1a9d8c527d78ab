"""Every exercise against its solution, its blank, and the attempts in `answers/labNN.py`."""

import contextlib
import functools
import importlib
import linecache
import re
import zlib
from unittest import mock

import pytest

import opkit
from opkit import chips
from opkit.course import KernelExercise
from opkit.course.checking import CheckFailed
from opkit.course.exercise import labs
from tests.course.attempts import cell_of, grade_id, notebook


def attempts(lab):
    try:
        return importlib.import_module(f"tests.course.answers.lab{lab.name[:2]}").ATTEMPTS
    except ModuleNotFoundError:
        return {}


EXERCISES = [
    pytest.param(lab, exercise, id=f"{lab.name}-{exercise.name}")
    for lab in labs().values()
    for exercise in lab.exercises
]
ATTEMPTS = [
    pytest.param(*item.values, attempt, id=f"{item.id}-{number}")
    for item in EXERCISES
    for number, attempt in enumerate(attempts(item.values[0]).get(item.values[1].name, []))
]


def execute(source, namespace):
    filename = f"<cell {zlib.crc32(source.encode())}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    """Checks a cell's source where the lab has it, but with no earlier answer in place."""

    @functools.cache
    def prepare(lab_name):
        folder, namespace, before = tmp_path_factory.mktemp("lab"), {"__name__": "__main__"}, {}
        with contextlib.chdir(folder), chips.using():
            for cell in notebook("solutions", lab_name)["cells"]:
                if grade_id(cell):
                    before[grade_id(cell)] = dict(namespace), chips.current().name
                elif cell["cell_type"] == "code" and not cell["metadata"].get("tags"):
                    execute(cell["source"], namespace)
                    namespace.update(viz=mock.MagicMock(), display=mock.MagicMock())
        return folder, before

    def check(lab, exercise, source, seed=1):
        folder, before = prepare(lab.name)
        namespace, chip = dict(before[exercise.name][0]), before[exercise.name][1]
        with contextlib.chdir(folder), chips.using(chip):
            execute(source, namespace)
            opkit.check(exercise.name, *(namespace[name] for name in exercise.variables), seed=seed)

    return check


def source_of(folder, lab, exercise):
    return cell_of(notebook(folder, lab.name), exercise.name)["source"]


@pytest.mark.parametrize(("lab", "exercise"), EXERCISES)
def test_exercise_has_two_wrong_attempts_and_another_right_one(lab, exercise):
    listed = attempts(lab).get(exercise.name, [])
    solution = source_of("solutions", lab, exercise)
    assert len({a.apply(solution) for a in listed if a.diagnosis}) >= 2
    assert any(a.diagnosis is None and (a.edits or a.write) for a in listed)
    assert exercise.hint


@pytest.mark.parametrize(("lab", "exercise"), EXERCISES)
def test_solution_passes_without_the_earlier_answers(check, lab, exercise, capsys):
    check(lab, exercise, source_of("solutions", lab, exercise))
    assert f"Passed: {exercise.title}" in capsys.readouterr().out


@pytest.mark.parametrize(("lab", "exercise"), EXERCISES)
def test_blank_earns_nothing(check, lab, exercise):
    with pytest.raises((CheckFailed, NotImplementedError)) as caught:
        check(lab, exercise, source_of("labs", lab, exercise))
    assert isinstance(caught.value, NotImplementedError) or caught.value.verdict.score == 0


@pytest.mark.parametrize(("lab", "exercise", "attempt"), ATTEMPTS)
def test_attempt(check, lab, exercise, attempt):
    source = attempt.apply(source_of("solutions", lab, exercise))
    if attempt.diagnosis is None:
        check(lab, exercise, source, seed=2)
        return
    with pytest.raises(CheckFailed) as caught:
        check(lab, exercise, source)
    cause = str(caught.value.verdict.wrong)
    assert re.search(attempt.diagnosis, cause), cause


@pytest.mark.parametrize(
    ("lab", "exercise"), [item for item in EXERCISES if isinstance(item.values[1], KernelExercise)]
)
def test_numpy_without_a_kernel_earns_nothing(lab, exercise):
    case = exercise.questions(0)[0]

    def numpy_answer(*args, **kwargs):
        return case.expect(*case.draw(0), **case.attrs)

    with pytest.raises(CheckFailed) as caught:
        opkit.check(exercise.name, *[numpy_answer] * len(exercise.variables), seed=0)
    assert caught.value.verdict.score == 0
