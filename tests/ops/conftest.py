import pytest

from opkit import compat
from opkit.ops.registry import collecting


@pytest.fixture(autouse=True)
def nothing_registered_or_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("OPKIT_OPP_PATH", str(tmp_path / "opp"))
    monkeypatch.delenv("ASCEND_CUSTOM_OPP_PATH", raising=False)
    with collecting():
        yield
    compat.uninstall()
