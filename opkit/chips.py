"""The chips, as data, and the choice of one to build for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from opkit.errors import OpkitError, suggest

KIB = 1024
BLOCK = 32  # bytes; the unit of copies, strides and alignment
REPEAT = 8 * BLOCK  # bytes that one repeat of a vector instruction covers


@dataclass(frozen=True)
class Chip:
    name: str
    family: str  # the vendor's short name; it decides the instruction set
    cores: int  # that run vector kernels
    cube_cores: int
    mhz: int
    ub: int  # this and the other memories: bytes
    l1: int
    l0c: int
    l2: int
    saturates: bool  # float overflow gives the largest finite value instead of infinity
    event_ids: int  # for each pair of pipes
    # Bytes a cycle, relative to Ascend910B1, the only chip with published timings.
    read_speed: float = 1.0
    write_speed: float = 1.0
    l0a: int = 64 * KIB
    l0b: int = 64 * KIB


_A2 = Chip(
    "Ascend910B1", "Ascend910B", cores=48, cube_cores=24, mhz=1850,
    ub=192 * KIB, l1=512 * KIB, l0c=128 * KIB, l2=192 * KIB * KIB, saturates=False, event_ids=8,
)  # fmt: skip

# The speeds are ratios of the L2 rates in the vendor's platform files (110 and 86 for the A2).
CHIPS = {
    chip.name: chip
    for chip in (
        Chip(
            "Ascend310", "Ascend310", cores=2, cube_cores=2, mhz=680,
            ub=248 * KIB, l1=1024 * KIB, l0c=256 * KIB, l2=8 * KIB * KIB,
            saturates=True, event_ids=4, read_speed=128 / 110, write_speed=64 / 86,
        ),
        Chip(
            "Ascend310P3", "Ascend310P", cores=8, cube_cores=8, mhz=1060,
            ub=256 * KIB, l1=1024 * KIB, l0c=256 * KIB, l2=16 * KIB * KIB,
            saturates=True, event_ids=8, read_speed=114 / 110, write_speed=114 / 86,
        ),
        Chip(
            "Ascend910A", "Ascend910", cores=32, cube_cores=32, mhz=1000,
            ub=256 * KIB, l1=1024 * KIB, l0c=256 * KIB, l2=32 * KIB * KIB,
            saturates=True, event_ids=4,
        ),
        _A2,
        replace(_A2, name="Ascend910B2", mhz=1800),
        replace(_A2, name="Ascend910B3", mhz=1800, cores=40, cube_cores=20),
        replace(_A2, name="Ascend910B4", mhz=1500, cores=40, cube_cores=20),
    )
}  # fmt: skip
FAMILIES = tuple(dict.fromkeys(chip.family for chip in CHIPS.values()))

_default = _A2
_chosen: Chip | None = None


def find(name: str) -> Chip:
    """The chip of that full name, in any letter case."""
    wanted = str(name).strip().lower()
    for chip in CHIPS.values():
        if chip.name.lower() == wanted:
            return chip
    members = [chip.name for chip in CHIPS.values() if chip.family.lower() == wanted]
    if members:
        raise OpkitError(f"{name!r} names a family of chips. Give one of: {', '.join(members)}.")
    raise OpkitError(
        f"There is no chip {name!r}.{suggest(name, CHIPS)} The chips are {', '.join(CHIPS)}."
    )


def current() -> Chip:
    return _chosen or _default


def set_soc(name: str) -> None:
    """Choose the chip that kernels are built for from now on."""
    global _chosen
    _chosen = find(name)


def set_default(name: str) -> None:
    """Set the chip that is used as long as none has been chosen."""
    global _default
    _default = find(name)


@contextmanager
def using(name: str | None = None) -> Iterator[Chip]:
    """Build for a chip inside the block, then undo that and any choice made in there."""
    global _chosen, _default
    before = _chosen, _default
    try:
        if name is not None:
            set_soc(name)
        yield current()
    finally:
        _chosen, _default = before
