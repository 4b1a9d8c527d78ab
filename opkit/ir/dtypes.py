"""Element types, by their NumPy names."""

import math

import numpy as np

from opkit.errors import OpkitError, suggest

SIZES = {
    "float16": 2, "float32": 4, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2,
    "int32": 4, "uint32": 4, "int64": 8, "uint64": 8, "bool": 1,
}  # fmt: skip
_ALIASES = {"float": "float32", "fp32": "float32", "half": "float16", "fp16": "float16"}


def dtype_name(dtype: object) -> str:
    """The canonical name of a dtype given as text, in any letter case, or as NumPy's."""
    name = str(getattr(dtype, "__name__", dtype)).strip().lower()
    name = _ALIASES.get(name, name)
    if name not in SIZES:
        raise OpkitError(
            f"The dtype {name!r} is not modelled.{suggest(name, SIZES)} "
            f"The dtypes are {', '.join(SIZES)}."
        )
    return name


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


def wrap(value: int, dtype: str = "int64") -> int:
    """The low bits of an integer. Registers are signed, so uint64 keeps int64's range."""
    bits = 8 * SIZES[dtype]
    value &= (1 << bits) - 1
    signed = dtype.startswith("int") or bits == 64
    return value - (1 << bits) if signed and value >> (bits - 1) else value


def convert(value: float, dtype: str) -> int | float:
    """A number as a register of that dtype holds it: C's conversion."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return float(np.dtype(dtype).type(float(value)))
    if dtype == "bool":
        return int(value != 0)
    if isinstance(value, float):
        value = 0 if math.isnan(value) else int(min(max(value, -(2**63)), 2**63 - 1))
    return wrap(int(value), dtype)
