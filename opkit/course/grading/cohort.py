"""Grading many notebooks: a job for each, run here or on Dask, and remembered once it is done."""

import contextlib
import functools
import itertools
import queue
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec
from tqdm import tqdm

import opkit
from opkit.course.exercise import Lab
from opkit.course.grading import halves, submissions
from opkit.course.grading.confine import Limits, Warden
from opkit.course.grading.halves import Job, Mark, Marks, Work
from opkit.course.notebooks import digest
from opkit.errors import OpkitError, suggest

Finished = Generator[tuple[str, Marks], None, None]


@dataclass
class Grade:
    """A row of the results. A file that counts towards no lab has none."""

    student: str
    file: str = ""
    lab: Lab | None = None
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def score(self) -> float:
        return round(sum(mark.score for mark in self.marks), 2)

    @property
    def max_score(self) -> float:
        return self.lab.points if self.lab else 0

    @property
    def lab_name(self) -> str:
        return self.lab.name if self.lab else ""


@functools.cache
def _library() -> str:
    sources = sorted(Path(opkit.__file__).parent.rglob("*.py"))
    return digest("".join(path.read_text("utf-8") for path in sources))


def grade(
    files: Sequence[submissions.File],
    out: Path,
    *,
    seed: int,
    limits: Limits,
    assigned: Sequence[str],
    exercises: Sequence[Path],
    workers: int,
    scheduler: str | None,
) -> tuple[list[Grade], int]:
    """The rows of the results, and how many notebooks had to be run for them."""
    modules = {path.stem: path.read_text("utf-8-sig", "replace") for path in exercises}
    labs = halves.load(modules)
    for name in assigned:
        if name not in labs:
            raise OpkitError(f"There is no lab {name!r}.{suggest(name, labs)}")
    question_seed, data_seed = halves.seeds(seed)
    rows: list[tuple[Grade, str]] = []
    jobs: dict[str, Job] = {}
    for file in files:
        row, key = Grade(file.student, file.name, labs.get(PurePosixPath(file.name).stem)), ""
        try:
            row.lab, cells = submissions.read(file, labs)
            if assigned and row.lab_name not in assigned:
                raise OpkitError(f"This is {row.lab_name}, which is not being graded.")
            job = Job(
                Work(row.lab_name, modules, cells, question_seed), data_seed, limits, _library()
            )
            key = digest(msgspec.msgpack.encode(job))
            jobs[key] = job
        except OpkitError as error:
            row.notes.append(str(error))
            if assigned and row.lab_name not in assigned:
                row.lab = None
        rows.append((row, key))
    done, fresh = _run(jobs, out / ".graded", workers, scheduler)
    for row, key in rows:
        if key:
            row.marks, row.notes = done[key].marks, list(done[key].notes)
    return _settle([row for row, _ in rows], [labs[name] for name in assigned]), fresh


def _settle(rows: list[Grade], assigned: Sequence[Lab]) -> list[Grade]:
    """One row for each student and lab: the best copy, or a zero if an assigned lab is missing."""
    counted: dict[tuple[str, str], Grade] = {}
    for row in sorted(rows, key=lambda row: (-row.score, not row.marks, len(row.file))):
        if row.lab is None:
            continue
        best = counted.setdefault((row.student, row.lab.name), row)
        if best is not row:
            best.notes.append(f"Counted instead of its copy {row.file}.")
            row.notes.append(
                f"A copy of {row.lab.name}, scoring {row.score:g}; {best.file} counts."
            )
            row.lab, row.marks = None, []
    for student, lab in itertools.product({row.student for row in rows}, assigned):
        if counted.setdefault((student, lab.name), row := Grade(student, lab=lab)) is row:
            row.notes.append("Not handed in.")
            rows.append(row)
    return sorted(rows, key=lambda row: (row.student, not row.lab, row.lab_name, row.file))


def _run(
    jobs: Mapping[str, Job], memory: Path, workers: int, scheduler: str | None
) -> tuple[dict[str, Marks], int]:
    memory.mkdir(parents=True, exist_ok=True)
    done = {}
    for key in jobs:
        with contextlib.suppress(OSError, msgspec.DecodeError):  # not graded yet, or cut short
            done[key] = msgspec.json.decode((memory / key).read_bytes(), type=Marks)
    todo = {key: job for key, job in jobs.items() if key not in done}
    finished = _on_dask(todo, scheduler) if scheduler else _here(todo, workers)
    bar = tqdm(finished, total=len(jobs), initial=len(done), unit="notebook")
    with contextlib.closing(finished), bar:
        for key, marks in bar:
            done[key] = marks
            (memory / key).write_bytes(msgspec.json.encode(marks))
    return done, len(todo)


def _borrowing(idle: "queue.LifoQueue[Warden]", job: Job) -> Marks:
    warden = idle.get()
    try:
        return halves.grade(job, warden)
    finally:
        idle.put(warden)


def _here(jobs: Mapping[str, Job], workers: int) -> Finished:
    """Threads are enough: all that they do is wait for their wardens."""
    wardens = [Warden() for _ in range(workers)]
    idle: queue.LifoQueue[Warden] = queue.LifoQueue()
    for warden in wardens:
        idle.put(warden)
    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {pool.submit(_borrowing, idle, job): key for key, job in jobs.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for warden in wardens:
                warden.close()


_spare: "queue.LifoQueue[Warden]" = queue.LifoQueue()  # on a Dask worker; they end when it does


def _on_worker(encoded: bytes) -> Marks:
    job = msgspec.msgpack.decode(encoded, type=Job)
    if job.library != _library():
        raise OpkitError("A Dask worker has another version of opkit. Install the same one on all.")
    if _spare.empty():
        _spare.put(Warden())
    return _borrowing(_spare, job)


def _on_dask(jobs: Mapping[str, Job], address: str) -> Finished:
    import distributed

    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise OpkitError(f"There is no Dask scheduler at {address}: {error}") from None
    with client:
        encoded = [msgspec.msgpack.encode(job) for job in jobs.values()]
        keys = dict(zip(client.map(_on_worker, encoded, pure=False), jobs, strict=True))
        for future in distributed.as_completed(keys):
            yield keys[future], future.result()
