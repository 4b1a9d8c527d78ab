from tests.ops.conftest import nothing_registered_or_installed  # noqa: F401
