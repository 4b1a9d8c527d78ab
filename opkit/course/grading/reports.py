"""The results of grading, as sheets, pages and the files that Gradescope and Canvas take."""

import csv
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from opkit.course.grading.cohort import Grade
from opkit.course.grading.halves import Mark
from opkit.course.notebooks import digest
from opkit.course.pages import render


def _field(value: Any) -> str:
    """One line of text that no spreadsheet takes for a formula."""
    if not isinstance(value, str):
        return f"{value:g}"
    # A spreadsheet set up for semicolons starts a new cell after each one.
    return re.sub(r"(^|;) ?(?=[=+\-@])", r"\1'", " ".join(value.split()))


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_field, row) for row in (header, *rows))


def file_name(student: str) -> str:
    """The student's name where it is safe in a path and a link, and otherwise a likeness of it."""
    safe = re.sub(r"[^\w.-]|^\.", "_", student)[:60]
    return safe if safe == student else f"{safe}-{digest(student)[:6]}"


def _reason(grade: Grade) -> str:
    failed = [f"{m.exercise}: {m.cause.splitlines()[0]}" for m in grade.marks if m.cause]
    return " | ".join(grade.notes + failed)


def write(grades: Sequence[Grade], out: Path) -> None:
    """`grades` is sorted by student."""
    students = {name: list(rows) for name, rows in itertools.groupby(grades, lambda g: g.student)}
    _sheet(
        out / "grades.csv",
        ["student", "lab", "score", "max_score", "file", "reason"],
        ([g.student, g.lab_name, g.score, g.max_score, g.file, _reason(g)] for g in grades),
    )
    _sheet(
        out / "exercises.csv",
        ["student", "lab", "exercise", "score", "max_score", "cases_passed", "cases", "reason"],
        (
            [g.student, g.lab_name, m.exercise, m.score, m.points, m.passed, m.cases, m.cause]
            for g in grades
            for m in g.marks
        ),
    )
    _canvas(students, out / "canvas.csv")
    for student, rows in students.items():
        name = file_name(student)
        page = render("feedback.html", student=student, grades=rows)
        _write(out / "feedback" / f"{name}.html", page)
        _write(out / "gradescope" / name / "results.json", json.dumps(_gradescope(rows), indent=1))
    page = render("summary.html", students=students, file_name=file_name, table=_mistakes(grades))
    _write(out / "summary.html", page)


def _canvas(students: dict[str, list[Grade]], path: Path) -> None:
    points = {g.lab_name: g.max_score for rows in students.values() for g in rows if g.lab}
    labs = sorted(points)
    table = [["Points Possible", "", "", "", "", *(points[lab] for lab in labs)]]
    for student, rows in students.items():
        scores = {grade.lab_name: grade.score for grade in rows}
        table.append([student, "", "", student, "", *(scores.get(lab, "") for lab in labs)])
    _sheet(path, ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *labs], table)


def _gradescope(grades: Sequence[Grade]) -> dict[str, Any]:
    tests = [
        {
            "name": f"{grade.lab_name}: {mark.title}",
            "score": mark.score,
            "max_score": mark.points,
            "status": "failed" if mark.cause else "passed",
            "output": mark.cause + f"\nSmallest failing case: {mark.case}" * bool(mark.case),
            "output_format": "text",
        }
        for grade in grades
        for mark in grade.marks
    ]
    return {
        "score": round(sum(grade.score for grade in grades), 2),
        "output": "\n".join(f"{g.file or g.lab_name}: {note}" for g in grades for note in g.notes),
        "output_format": "text",
        "tests": tests,
    }


def _mistakes(grades: Sequence[Grade]) -> list[dict[str, Any]]:
    """For each exercise, how many passed and the commonest kinds of mistake, with an example."""
    by_exercise: dict[tuple[str, str], list[Mark]] = {}
    for grade in sorted(grades, key=lambda grade: grade.lab_name):
        for mark in grade.marks:
            by_exercise.setdefault((grade.lab_name, mark.title), []).append(mark)
    table = []
    for (lab, title), marks in by_exercise.items():
        kinds = Counter(mark.kind for mark in marks if mark.cause)
        examples = {mark.kind: mark.cause for mark in marks}
        common = [(count, kind, examples[kind]) for kind, count in kinds.most_common()]
        passed = len(marks) - kinds.total()
        table.append(
            {"lab": lab, "title": title, "passed": passed, "of": len(marks), "common": common}
        )
    return table
