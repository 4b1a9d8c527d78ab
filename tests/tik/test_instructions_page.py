from opkit import tik
from opkit.tik.container import NOT_MODELLED
from tests.tik.instructions_page import CALLS, PAGE, render


def test_the_page_follows_the_table():
    assert PAGE.read_text(encoding="utf-8") == render(), "python -m tests.tik.instructions_page"


def test_the_page_names_only_calls_that_exist():
    assert all(hasattr(tik.Tik, name) for names in CALLS.values() for name in names)
    assert not any(hasattr(tik.Tik, name) for name in NOT_MODELLED)
