"""Stands for the vendor's `asc.lib.runtime`. A launch is over when it returns."""

__all__ = ["current_stream", "synchronize"]


def current_stream() -> None:
    """There are no streams; a launch accepts this in the place of one."""


def synchronize() -> None:
    """There is never anything to wait for."""
