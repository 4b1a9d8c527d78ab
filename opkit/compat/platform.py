"""What the vendor's platform modules add to opkit's: more names for chips, and TIK's scopes."""

import re
import warnings
from typing import Any

from opkit import chips
from opkit.tik import scope_ca, scope_cb, scope_cbuf, scope_cc, scope_gm, scope_ubuf

__all__ = [
    "scope_ca", "scope_cb", "scope_cbuf", "scope_cc", "scope_gm", "scope_ubuf",
    "set_current_compile_soc_info", "te_set_version",
]  # fmt: skip

# The vendor's other names for a chip that is modelled, or for one with the same kind of core.
# Ascend910B is left out: it is the full name of one generation and the short name of the next.
_NEAREST = {
    r"Ascend910(ProA|ProB|PremiumA)?": "Ascend910A",
    r"Ascend310P[124]|Ascend(610|615|710\w*)|BS9SX1A\w?": "Ascend310P3",
    r"Ascend910B(2C|4-1)|Ascend910_93\d\d|Ascend310B[1-4]": "Ascend910B1",
}


def set_current_compile_soc_info(soc_version: str, *_: Any, **__: Any) -> None:
    """Choose the chip. The vendor's further arguments have no effect."""
    name = str(soc_version).strip()
    matches = (chip for names, chip in _NEAREST.items() if re.fullmatch(names, name, re.I))
    nearest = next(matches, name)
    if nearest != name and name.lower() != "ascend910":
        warnings.warn(f"opkit does not model {name}, and builds for {nearest}.", stacklevel=2)
    chips.set_soc(nearest)


te_set_version = set_current_compile_soc_info
