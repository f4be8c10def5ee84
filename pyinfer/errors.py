"""Failures that are the user's to fix. The command line shows these without a traceback."""

from typing import Any


class PyinferError(Exception):
    """A failure whose message says what to change."""


class InputError(PyinferError, ValueError):
    """A file, option or argument that cannot be used."""


class SetupError(PyinferError, RuntimeError):
    """A missing or broken tool."""


class ConvergenceWarning(UserWarning):
    """The draws should not be trusted as they are."""


class DensityError(PyinferError, RuntimeError):
    """The user's density raised an exception at `point`; the original is `__cause__`."""

    def __init__(self, message: str, point: Any = None) -> None:
        super().__init__(message)
        self.point = point
