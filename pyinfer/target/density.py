"""Where a log density comes from: a Python function, or one compiled with numba. Back ends add their own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.engine.pointers import CompiledDensity, Handle, open_python
from pyinfer.errors import DensityError
from pyinfer.parameters import Array

CHECKED_CALLS = 6


class LogDensity(ABC):
    has_gradient: bool
    is_thread_safe: bool
    is_trusted: bool  # its gradient needs no check, as it is ours or comes from autodiff
    # Roughly the microseconds of one call. Warm-up weighs its own arithmetic against this and never against a clock,
    # so that draws depend on the seed alone.
    cost: float
    # What it lacks of the log of prior times likelihood; or else why there is no evidence.
    left_out_constant: float = 0.0
    no_evidence: str = ""

    @abstractmethod
    def open(self, dim: int, on_error: Callable[[DensityError], None]) -> Handle:
        """A fresh handle, for one chain."""

    def check_before_use(self, points: Iterable[Array]) -> None:
        """Raise if calls at such points would do harm."""
        return

    def explain_rejection(self, x: Array) -> str:
        """Why the density is zero at `x`, if it can tell."""
        return ""


class PythonDensity(LogDensity):
    """`grad` is a function for the gradient, or True if `function` returns `(value, gradient)`."""

    is_thread_safe, is_trusted, cost = False, False, 20.0

    def __init__(self, function: Callable[[Array], Any], grad: Callable[[Array], ArrayLike] | bool | None) -> None:
        self.function, self.grad, self.has_gradient = function, grad, bool(grad)

    def open(self, dim: int, on_error: Callable[[DensityError], None]) -> Handle:
        function, grad = self.function, self.grad
        if callable(grad):
            return open_python(function, lambda theta: _both(function, grad, theta), dim, on_error)
        if grad:
            return open_python(lambda theta: function(theta)[0], function, dim, on_error)
        return open_python(function, None, dim, on_error)


class NumbaDensity(LogDensity):
    is_thread_safe, cost = True, 0.25

    def __init__(self, function: CompiledDensity, data: ArrayLike, has_gradient: bool) -> None:
        self.function, self.data, self.has_gradient = function, np.ravel(data).astype(float), has_gradient
        self.is_trusted = self._has_sound_indices = function.is_ours

    def open(self, dim: int, on_error: Callable[[DensityError], None]) -> Handle:
        return self.function.open(self.data)

    def check_before_use(self, points: Iterable[Array]) -> None:
        """Call a build with bounds checks, at a few points where the density does its whole work."""
        finite = 0
        for theta in () if self._has_sound_indices else points:
            for size in theta.size if self.has_gradient else 0, 0:
                try:
                    value = self.function.checked(theta.copy(), np.zeros(size), self.data.copy())
                except Exception as error:
                    sizes = f"theta has {theta.size} entries, gradient {size} and data {self.data.size}"
                    advice = "" if size else "; gradient is empty when only the value is wanted"
                    raise DensityError(f"the compiled density raised {error!r} where {sizes}{advice}", theta) from error
            if math.isfinite(value) and (finite := finite + 1) == CHECKED_CALLS:
                break
        self._has_sound_indices = True


def _both(function: Callable[[Array], Any], grad: Callable[[Array], Any], theta: Array) -> tuple[float, Any]:
    value = function(theta.copy())
    return value, grad(theta) if np.isfinite(value) else 0.0
