"""The vendor's import names, such as `tbe`, `te` and `topi`, as aliases of opkit's modules.

They exist only after `install()`, so opkit never hides a real toolkit unasked.
"""

from opkit.compat.importer import install, uninstall

__all__ = ["install", "uninstall"]
