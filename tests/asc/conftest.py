import pytest

from opkit import asc


@pytest.fixture(params=["compiled", "cpu"])
def mode(request):
    """Runs the test in each mode."""
    with asc.cpu_mode(request.param == "cpu"):
        yield request.param
