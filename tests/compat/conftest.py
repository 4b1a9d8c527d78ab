import sys

import pytest

from opkit import compat


@pytest.fixture(autouse=True)
def vendor_names():
    """Each test starts with the names installed, and leaves no user's package behind."""
    compat.install()
    yield
    compat.uninstall()
    for name in [name for name in sys.modules if name.split(".")[0] in ("impl", "mindspore")]:
        del sys.modules[name]
