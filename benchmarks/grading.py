"""`opkit grade` beside nbgrader, on the same mixed submissions of labs 01 to 03.

    python benchmarks/grading.py [SUBMISSIONS]

Both work on one notebook at a time, with the simulator already compiled. Memory is the peak of the
summed resident sizes of each grader's processes, sampled ten times a second.
"""

import contextlib
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from opkit.sim import warm_up

ROOT = Path(__file__).parents[1]
LABS = ("01_sqrt", "02_square", "03_sinh")
SLIPS = (("0.5)", "0.25)"), ("dsl.vmul(", "dsl.vadd("), ("return ", "return not_defined + "))


def submission(lab: str, student: str, rng: random.Random) -> str:
    """Each answer is right (60%), blank (20%) or has a slip in it (20%)."""
    notebook = json.loads((ROOT / "labs" / f"{lab}.ipynb").read_text("utf-8"))
    solution = json.loads((ROOT / "solutions" / f"{lab}.ipynb").read_text("utf-8"))
    solved = {cell["id"]: "".join(cell["source"]) for cell in solution["cells"]}
    for cell in notebook["cells"]:
        if cell["metadata"].get("nbgrader", {}).get("solution") and (luck := rng.random()) > 0.2:
            source = solved[cell["id"]]
            source = source if luck > 0.4 else source.replace(*rng.choice(SLIPS))
            cell["source"] = f"{source}\n# {student}"
    # opkit runs identical notebooks only once, so no two may be alike.
    next(c for c in notebook["cells"] if c["cell_type"] == "code")["source"].append(
        f"\n# {student}"
    )
    return json.dumps(notebook)


def measure(commands: list[list[str]], folder: Path) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and peak megabytes."""
    start, cpu, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    for command in commands:
        quiet = subprocess.DEVNULL
        process = psutil.Popen(
            [sys.executable, "-m", *command], cwd=folder, stdout=quiet, stderr=quiet
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, sum(os.times()[2:4]) - cpu, peak / 2**20


def main(count: int) -> None:
    from nbgrader.api import Gradebook

    warm_up()
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(count):
            lab, student = LABS[number % len(LABS)], f"student{number:03}"
            (place := folder / "submitted" / student / lab).mkdir(parents=True)
            (place / f"{lab}.ipynb").write_text(submission(lab, student, rng), "utf-8")
        for lab in LABS:
            (folder / "source" / lab).mkdir(parents=True)
            shutil.copy(ROOT / "solutions" / f"{lab}.ipynb", folder / "source" / lab)
        measure([["nbgrader", "generate_assignment", lab] for lab in LABS], folder)
        figures = {
            "opkit": measure([["opkit", "grade", "submitted", "--out=out", "--jobs=1"]], folder),
            "nbgrader": measure([["nbgrader", "autograde", lab] for lab in LABS], folder),
        }
        with (folder / "out" / "exercises.csv").open(encoding="utf-8") as file:
            ours = {(r["student"], r["exercise"]): r["score"] == "1" for r in csv.DictReader(file)}
        with Gradebook(f"sqlite:///{folder / 'gradebook.db'}") as book:
            theirs = {
                (grade.student.id, grade.name.removesuffix("-check")): grade.score == 1
                for student in book.students
                for assignment in student.submissions
                for grade in assignment.notebooks[0].grades
            }
    print(f"{count} submissions{'s a notebook':>16}{'of CPU':>10}{'peak MB':>10}")
    for grader, (seconds, cpu, megabytes) in figures.items():
        print(f"{grader:15}{seconds / count:16.2f}{cpu / count:10.2f}{megabytes:10.0f}")
    print(f"opkit is {figures['nbgrader'][0] / figures['opkit'][0]:.1f} times as fast.")
    same = sum(ours.get(key) == passed for key, passed in theirs.items())
    print(f"The verdicts agree on {same} of {len(theirs)} answers; {sum(ours.values())} passed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
