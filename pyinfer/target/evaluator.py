"""Calling a target's density from Python, one counted point at a time."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pyinfer.engine.density import EVALUATIONS, STOP, evaluate_once
from pyinfer.errors import DensityError, InputError
from pyinfer.parameters import Array

if TYPE_CHECKING:
    from pyinfer.target.target import Target

_NO_GRADIENT = np.empty(0)


class Evaluator:
    """One chain's private, counted access to a target. A user's sampler receives one as its `target`."""

    def __init__(self, target: "Target") -> None:
        self.dim, self.target = target.dim, target
        self._errors: list[DensityError] = []
        self.density, self._handle = target.open(self._fail)
        self._arguments = tuple(self.density[:5])
        self._lock = threading.Lock()  # calls share working space

    def _fail(self, error: DensityError) -> None:
        self._errors.append(error)
        self.density.counters[STOP] = 1

    def raise_stored_error(self) -> None:
        if self._errors:
            self.density.counters[STOP] = 0
            error = self._errors.pop()
            raise error if isinstance(error.__cause__, Exception) else error.__cause__ or error

    @property
    def evaluations(self) -> int:
        return int(self.density.counters[EVALUATIONS])

    def _evaluate(self, x: ArrayLike, gradient: Array) -> float:
        point = np.array(x, dtype=float)
        if point.shape != (self.dim,):
            raise InputError(f"the target takes an array of shape ({self.dim},), not {point.shape}")
        with self._lock:
            value = evaluate_once(*self._arguments, point, gradient)
            if self._errors:
                self.raise_stored_error()
        return value

    def log_prob(self, x: ArrayLike) -> float:
        return self._evaluate(x, _NO_GRADIENT)

    def log_probs(self, points: Array) -> Array:
        """At each row, for points that no chain chose: -inf wherever the density is undefined, or raises."""
        values = np.full(len(points), -np.inf)
        for row, x in enumerate(points):
            with suppress(DensityError):
                values[row] = self.log_prob(x)
        return np.where(np.isnan(values), -np.inf, values)

    def log_prob_and_grad(self, x: ArrayLike) -> tuple[float, Array]:
        if not self.density.has_gradient:
            return self.log_prob(x), central_differences(self.log_prob, np.asarray(x, dtype=float))
        gradient = np.zeros(self.dim)
        return self._evaluate(x, gradient), gradient

    def initial_point(self, rng: Generator) -> Array:
        return self.target.initial_point(rng)


def central_differences(function: Callable[[Array], Any], x: Array, step: float = 6e-6) -> Array:
    """The derivative of `function` by each coordinate of `x`, along the first axis."""
    slopes = []
    for i in range(x.size):
        offset = np.zeros(x.size)
        offset[i] = step * max(1.0, abs(x[i]))
        with np.errstate(invalid="ignore"):
            slopes.append(np.subtract(function(x + offset), function(x - offset)) / (2 * offset[i]))
    return np.array(slopes)
