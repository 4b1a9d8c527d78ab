"""Making the learners' notebooks from the solutions, and copying them to a learner's folder."""

import hashlib
import json
import re
import shutil
from pathlib import Path
from typing import Any

import msgspec

from opkit.errors import OpkitError

FORMAT = 1  # of the `opkit` metadata in a notebook, and of the list of copies
COPIES = ".opkit-copies.json"
_MARKER = re.compile(r"\s*#+ *(BEGIN|END) (SOLUTION|HIDDEN TESTS)")
_STARTER = re.compile(r"(\s*)# STARTER: ?(.*)")


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:16]


def decode(data: bytes, kind: Any = Any) -> Any:
    """A notebook's JSON as that type."""
    if not data.strip():
        raise OpkitError("The file is empty.")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise OpkitError(f"The file is not a readable notebook ({error}).") from None


def _stub(indent: str, solution: list[str]) -> list[str]:
    """What stands in for a solution: its starter lines, or a note of its size."""
    if starter := [found for line in solution if (found := _STARTER.fullmatch(line))]:
        return [(found[1] + found[2]).rstrip() for found in starter]
    size = sum(bool(line.strip()) and not line.strip().startswith("#") for line in solution)
    return [f'{indent}raise opkit.course.Todo("about {size} line{"s" * (size != 1)}")']


def _without_answers(source: str) -> str:
    kept: list[str] = []
    hidden: list[str] = []
    region = None
    for line in source.splitlines():
        marker = _MARKER.match(line.upper())
        if marker is None:
            (hidden if region else kept).append(line)
        elif marker[1] == "BEGIN" and region is None:
            region, hidden = marker[2], []
        elif marker[1] == "END" and region == marker[2]:
            kept += _stub(line[: line.index("#")], hidden) if region == "SOLUTION" else []
            region = None
        else:
            raise OpkitError(f"{line.strip()!r} is out of place: markers come in pairs, unnested.")
    if region:
        raise OpkitError(f"BEGIN {region} has no END {region}.")
    return "\n".join(kept)


def student_version(path: Path) -> str:
    """The notebook without its answers, its outputs and its cells tagged `solution-only`."""
    notebook = decode(path.read_bytes())
    if not isinstance(notebook, dict) or "cells" not in notebook:
        raise OpkitError("The file is not a notebook.")
    cells = []
    for number, cell in enumerate(notebook["cells"], 1):
        metadata, source = cell.get("metadata", {}), "".join(cell["source"])
        if "solution-only" in metadata.get("tags", []):
            continue
        try:
            blank = _without_answers(source)
        except OpkitError as error:
            raise OpkitError(f"Cell {number}: {error}") from None
        metadata = {key: value for key, value in metadata.items() if key != "execution"}
        if "BEGIN SOLUTION" in source.upper():
            metadata["opkit"] = {"starter": digest(blank)}
        elif metadata.get("nbgrader", {}).get("solution"):
            raise OpkitError(f"Cell {number} is an answer, but has no BEGIN SOLUTION marker.")
        # These cells may fail in an unsolved lab, which must still run to its end.
        tags, checks = metadata.get("tags", []), source.lstrip().startswith("opkit.check(")
        if checks or "needs-answer" in tags or "BEGIN SOLUTION" in source.upper():
            metadata["tags"] = sorted({*tags, "raises-exception"})
        cell |= {"source": blank.splitlines(keepends=True), "metadata": metadata}
        if cell["cell_type"] == "code":
            cell |= {"outputs": [], "execution_count": None}
        cells.append(cell)
    metadata = notebook.get("metadata", {}) | {"opkit": {"format": FORMAT, "lab": path.stem}}
    metadata.pop("widgets", None)
    notebook |= {"cells": cells, "metadata": metadata}
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def release(source: Path, out: Path, write: bool = True) -> list[Path]:
    """Make the student version of a folder of solutions; gives the files that were out of date.

    Python files beside the notebooks, such as an instructor's exercises, go with them.
    """
    if not any(source.glob("*.ipynb")):
        raise OpkitError(f"There is no notebook in {source}.")
    if out.resolve() == source.resolve():
        raise OpkitError("That would overwrite the solutions. Give another folder for the output.")
    files = {out / path.name: path.read_bytes() for path in source.glob("*.py")}
    for path in sorted(source.glob("*.ipynb")):
        try:
            files[out / path.name] = student_version(path).encode()
        except OpkitError as error:
            raise OpkitError(f"{path}: {error}") from None
    stale = [p for p in sorted(files) if not p.exists() or _unix(p.read_bytes()) != _unix(files[p])]
    if write:
        if worked := [str(path) for path in stale if _worked_in(path)]:
            raise OpkitError(f"{', '.join(worked)} holds answers. Move or delete it first.")
        out.mkdir(parents=True, exist_ok=True)
        for path in stale:
            path.write_bytes(files[path])
    return stale


def _unix(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _worked_in(path: Path) -> bool:
    if path.suffix != ".ipynb" or not path.exists():
        return False
    for cell in decode(path.read_bytes()).get("cells", []):
        source = "".join(cell["source"])
        starter = cell.get("metadata", {}).get("opkit", {}).get("starter")
        if "BEGIN SOLUTION" in source.upper() or starter not in (None, digest(source)):
            return True
    return False


class Copies(msgspec.Struct):
    """The digest of each lab as it was last handed out."""

    format: int = FORMAT
    labs: dict[str, str] = {}


def shipped_labs() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "labs" if (package / "labs").is_dir() else package.parent / "labs"


def copy_labs(folder: Path, source: Path | None = None) -> list[str]:
    """Bring a learner's folder up to date without touching their work; gives what to tell them."""
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / COPIES
    try:
        copies = msgspec.json.decode(record.read_bytes(), type=Copies)
    except (FileNotFoundError, msgspec.DecodeError):
        copies = Copies()
    if copies.format > FORMAT:
        raise OpkitError(f"{folder} was set up by a newer opkit. Upgrade opkit to go on with it.")
    news = []
    for lab in sorted((source or shipped_labs()).glob("*.ipynb")):
        target, version = folder / lab.name, digest(lab.read_bytes())
        handed_out = copies.labs.get(lab.name)
        if not target.exists() or digest(target.read_bytes()) in (handed_out, version):
            shutil.copyfile(lab, target)
        elif handed_out != version:
            beside = target.with_suffix(f".new-{version[:6]}.ipynb")
            if not beside.exists():
                shutil.copyfile(lab, beside)
                news.append(f"Your {lab.name} is kept. The new edition is {beside.name}.")
        copies.labs[lab.name] = version
    record.write_bytes(msgspec.json.encode(copies))
    return news
