"""Finding a class's notebooks, and telling which lab each one is. Nothing is run or written."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal

import msgspec

from opkit.course import notebooks
from opkit.course.exercise import Lab
from opkit.errors import OpkitError

LARGEST = 50 * 2**20  # bytes in a notebook
_DEFINITION = re.compile(r"^(?:(?:def|class) +(\w+)|(\w[\w, ]*)(?::[^=\n]+)?=(?!=))", re.MULTILINE)
_STUB = re.compile(r"^[ \t]*raise (opkit\.course\.Todo|NotImplementedError)", re.MULTILINE)


@dataclass
class File:
    """A student's notebook. A student who handed in none has one File that cannot be opened."""

    student: str
    name: str = ""
    open: Callable[[], IO[bytes]] | None = None


def find(source: Path, out: Path, student: str | None, zip_encoding: str) -> list[File]:
    """The first folder of a path names the student; for a loose notebook, its own name does."""
    if out.resolve() == source.resolve():
        raise OpkitError("The results need a folder of their own, apart from the submissions.")
    entries: Mapping[str, Callable[[], IO[bytes]] | None]
    if source.is_dir():
        paths = [p for p in source.rglob("*") if not p.resolve().is_relative_to(out.resolve())]
        if source.resolve().is_relative_to(out.resolve()):
            paths = list(source.rglob("*"))
        entries = {
            p.relative_to(source).as_posix() + "/" * p.is_dir(): partial(io.FileIO, p)
            for p in paths
            if p.is_dir() or p.is_file()
        }
    elif not source.is_file():
        raise OpkitError(f"There is no folder or file {source}.")
    elif source.suffix.lower() == ".ipynb":
        entries = {source.name: partial(io.FileIO, source)}
    else:
        entries = _zip_entries(source, zip_encoding)
    files, folders = [], set()
    for name, opener in sorted(entries.items()):
        path = PurePosixPath(name.encode(errors="backslashreplace").decode())
        if not path.parts or _hidden(path.parts):
            continue
        nested = len(path.parts) > 1 or name.endswith("/")
        owner = student or (path.parts[0] if nested else path.stem)
        if path.suffix.lower() == ".ipynb" and not name.endswith("/"):
            files.append(File(owner, str(path), opener))
        elif nested:
            folders.add(owner)
    if not files and not student:
        raise OpkitError(f"There is no notebook (.ipynb) in {source}.")
    owners = {student} if student else folders
    return files + [File(owner) for owner in sorted(owners - {file.student for file in files})]


def _hidden(parts: Iterable[str]) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in parts)


def _zip_entries(source: Path, encoding: str) -> dict[str, Callable[[], IO[bytes]]]:
    """Members are read where they are: none is extracted, so their paths can lead nowhere."""
    try:
        archive = zipfile.ZipFile(source, metadata_encoding=encoding)
    except zipfile.BadZipFile:
        raise OpkitError(f"{source} is not a folder, a readable zip or a notebook.") from None
    except (UnicodeError, LookupError):
        raise OpkitError(
            f"The names in {source} are not {encoding}. For a zip made on Chinese Windows, add "
            "--zip-encoding gbk."
        ) from None
    members = {name.replace("\\", "/").lstrip("/"): name for name in archive.namelist()}
    paths = [name.split("/") for name in members if not _hidden(name.split("/"))]
    tops, seconds = {path[0] for path in paths}, {path[1] for path in paths if len(path) > 2}
    # Zipping a folder wraps the students in one more.
    wrapped = len(tops) == 1 and (len(seconds) > 1 or tops == {source.stem})
    prefix = f"{tops.pop()}/" if wrapped else ""
    return {k.removeprefix(prefix): partial(archive.open, name) for k, name in members.items()}


class _Stamp(msgspec.Struct):
    format: int = notebooks.FORMAT
    lab: str = ""
    starter: str = ""


class _Metadata(msgspec.Struct):
    opkit: _Stamp = msgspec.field(default_factory=_Stamp)


class _RawCell(msgspec.Struct):
    cell_type: Literal["code", "markdown", "raw"] = "code"
    source: str | list[str] = ""
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Notebook(msgspec.Struct):
    cells: list[_RawCell]
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class Cell(msgspec.Struct):
    number: int
    source: str

    def defines(self) -> set[str]:
        """Read from the text, so that a cell with a syntax error still counts as an answer."""
        found = _DEFINITION.findall(self.source)
        return {name for pair in found for name in re.findall(r"\w+", " ".join(pair))}

    def checks(self) -> list[str]:
        return re.findall(r"""check\(\s*["']([^"'\n]+)""", self.source)


def read(file: File, labs: Mapping[str, Lab]) -> tuple[Lab, list[Cell]]:
    """The lab that a notebook is, by its content, and the cells to run."""
    if file.open is None:
        raise OpkitError("No notebook was handed in.")
    try:
        with file.open() as stream:
            data = stream.read(LARGEST + 1)
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise OpkitError(f"The file cannot be read ({error}).") from None
    if len(data) > LARGEST:
        raise OpkitError(f"The file is over {LARGEST >> 20} MB. Clear its outputs.")
    notebook = notebooks.decode(data, _Notebook)
    stamp = notebook.metadata.opkit
    if stamp.format > notebooks.FORMAT:
        raise OpkitError("The notebook comes from a newer opkit. Upgrade opkit to grade it.")
    cells = [Cell(n, "".join(raw.source)) for n, raw in enumerate(notebook.cells, 1)]
    lab = _recognise(cells, stamp.lab, labs)
    return lab, _to_run(cells, notebook.cells, lab)


def _recognise(cells: list[Cell], stamped: str, labs: Mapping[str, Lab]) -> Lab:
    defined = {name for cell in cells for name in cell.defines()}
    checked = {name for cell in cells for name in cell.checks()}
    if not any("opkit" in cell.source for cell in cells):
        defined = set()  # any notebook may have a function called square

    def evidence(lab: Lab) -> int:
        signs = [2 * (e.name in checked) + (set(e.variables) <= defined) for e in lab.exercises]
        return sum(signs) + 2 * (lab.name == stamped)

    best = max(labs.values(), key=evidence)
    if stamped and stamped not in labs and not checked & {e.name for e in best.exercises}:
        raise OpkitError(
            f"The lab {stamped!r} is unknown. If it is your own, add --exercises FILE."
        )
    if not evidence(best):
        raise OpkitError("The notebook is no lab: it has none of the course's exercises.")
    return best


def _to_run(cells: list[Cell], raws: list[_RawCell], lab: Lab) -> list[Cell]:
    """The code, plus answers turned into text by accident, less unsolved copies of solved cells."""
    variables = {name for exercise in lab.exercises for name in exercise.variables}
    code, unsolved, strays = [], [], []
    for cell, raw in zip(cells, raws, strict=True):
        untouched = raw.metadata.opkit.starter == notebooks.digest(cell.source)
        if untouched or _STUB.search(cell.source):
            unsolved += [cell] * (raw.cell_type == "code")
        elif raw.cell_type == "code":
            code.append(cell)
        elif cell.defines() & variables and "```" not in cell.source:
            strays.append(cell)
    solved = {name for cell in code for name in cell.defines()}
    code += [cell for cell in strays if cell.defines() & variables - solved]
    solved = {name for cell in code for name in cell.defines()}
    code += [cell for cell in unsolved if not cell.defines() or cell.defines() - solved]
    return sorted(code, key=lambda cell: cell.number)
