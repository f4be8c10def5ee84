"""A density with names, bounds and a gradient: what a sampler is given."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pyinfer.checks import describe_derivative, worst_derivative
from pyinfer.engine.density import constrain_rows
from pyinfer.engine.pointers import CompiledDensity, Handle, open_python
from pyinfer.errors import DensityError, InputError
from pyinfer.evaluator import Evaluator
from pyinfer.limits import MAX_DIMENSIONS, check_count, check_limit
from pyinfer.parameters import Array, Bound, Parameter, blocks, declare_parameters, per_scalar, scalar_names

START_ATTEMPTS, START_CANDIDATES = 100, 6
WRONG_GRADIENT = 0.02  # a relative error; a smaller one, as from a solver, costs HMC little and biases nothing


class Target:
    """A log density of a flat vector of constrained parameters.

    Give `dim`, or `names` with optional `shapes` and `bounds` keyed by name. `grad` is a function for the
    gradient, or True if `log_prob` returns `(value, gradient)`. `initial` is a constrained starting point.
    `derive(theta, derived)` fills in rows of the parameters marked as derived. `data` is the flat array that
    a compiled density reads.

    The methods work on unconstrained coordinates, with the Jacobian of the bounds included.
    """

    def __init__(
        self,
        log_prob: Callable[[Array], Any] | CompiledDensity,
        dim: int | None = None,
        *,
        names: Sequence[str | Parameter] | None = None,
        shapes: Mapping[str, int | tuple[int, ...]] | None = None,
        bounds: Mapping[str, Bound] | Sequence[Bound] | None = None,
        grad: Callable[[Array], ArrayLike] | bool | None = None,
        initial: ArrayLike | None = None,
        derive: Callable[[Array, Array], object] = lambda theta, derived: None,
        data: ArrayLike = (),
    ) -> None:
        if not (callable(log_prob) or isinstance(log_prob, CompiledDensity)):
            raise InputError(f"the log density must be a function, not {type(log_prob).__name__}")
        if dim is None and names is None and initial is not None:
            dim = np.size(initial)
        self.parameters = declare_parameters(dim, names, shapes or {}, {} if bounds is None else bounds)
        sampled = [parameter for parameter in self.parameters if not parameter.derived]
        self.dim = sum(parameter.size for parameter in sampled)
        check_count("the number of parameters", self.dim, 1)
        check_limit("parameters", self.dim, MAX_DIMENSIONS)
        if dim not in (None, self.dim):
            raise InputError(f"dim is {dim}, but the names and shapes make {self.dim} parameters")
        self.lower, self.upper = per_scalar(sampled, "lower"), per_scalar(sampled, "upper")
        is_compiled = isinstance(log_prob, CompiledDensity)
        self.is_thread_safe = is_compiled
        self.has_gradient = grad is not False if is_compiled else bool(grad)
        # Roughly the microseconds of one call. `auto` weighs its own arithmetic against this and never against
        # a clock, so that draws depend on the seed alone.
        self.cost = 0.25 if is_compiled else 20.0
        self.identity = uuid.uuid4().hex  # runs that share it have comparable log densities
        self._log_prob, self._grad, self._derive = log_prob, grad, derive
        self._data = np.ravel(data)
        self._has_sound_indices = False
        self.trusts_gradient = not self.has_gradient or (isinstance(log_prob, CompiledDensity) and log_prob.is_ours)
        self.initial = None if initial is None else self.unconstrain(self.pack(initial).ravel())

    @cached_property
    def names(self) -> list[str]:
        """The name of each column that `constrain` returns."""
        return scalar_names(self.parameters)

    @cached_property
    def columns(self) -> int:
        return sum(parameter.size for parameter in self.parameters)

    def open(self, on_error: Callable[[DensityError], None]) -> Handle:
        """A fresh handle on the density, for one chain."""
        function, grad = self._log_prob, self._grad
        if isinstance(function, CompiledDensity):
            if not (function.is_ours or self._has_sound_indices):
                self._check_indices(function)
            return function.open(self._data)
        if grad is True:
            return open_python(lambda theta: function(theta)[0], function, self.dim, on_error)
        if callable(grad):
            return open_python(function, lambda theta: _both(function, grad, theta), self.dim, on_error)
        return open_python(function, None, self.dim, on_error)

    def _check_indices(self, density: CompiledDensity) -> None:
        """Call a build with bounds checks, at a few points where the density does its whole work."""
        self._has_sound_indices, rng, finite = True, np.random.default_rng(0), 0
        for attempt in range(START_ATTEMPTS):
            theta = self.constrain(rng.uniform(-2, 2, self.dim) if attempt or self.initial is None else self.initial)
            for size in (self.dim if self.has_gradient else 0), 0:
                try:
                    value = density.checked(theta[: self.dim].copy(), np.zeros(size), self._data.astype(float))
                except Exception as error:
                    self._has_sound_indices = False
                    vars(self).pop("_evaluator", None)
                    sizes = f"theta has {self.dim} entries, gradient {size} and data {self._data.size}"
                    advice = "" if size else "; gradient is empty when only the value is wanted"
                    raise DensityError(f"the compiled density raised {error!r} where {sizes}{advice}", theta) from error
            finite += math.isfinite(value)
            if finite == START_CANDIDATES:
                return

    def check_gradient(self, points: Sequence[Array]) -> None:
        """Refuse a gradient that is plainly not the density's: with it, a sampler would crawl, and not say why."""
        for x in () if self.trusts_gradient else points[:2]:
            coordinate, slope = worst_derivative(self, x)
            if slope.error > WRONG_GRADIENT:
                raise InputError(f"the gradient is wrong: {describe_derivative(self, x, coordinate, slope)}")
        self.trusts_gradient = True

    def python_functions(self) -> tuple[Callable[[Array], Any], Callable[[Array], float]]:
        """`log_prob_and_grad` and `log_prob` for another library, with nothing of ours in the way if none is needed."""
        function = self._log_prob
        if isinstance(function, CompiledDensity) or self._evaluator.density.bounded.size or callable(self._grad):
            return self.log_prob_and_grad, self.log_prob
        return (function, self.log_prob) if self._grad else (self.log_prob_and_grad, function)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_evaluator"}

    def log_prob(self, x: ArrayLike) -> float:
        return self._evaluator.log_prob(x)

    def log_prob_and_grad(self, x: ArrayLike) -> tuple[float, Array]:
        return self._evaluator.log_prob_and_grad(x)

    def initial_point(self, rng: Generator) -> Array:
        """The given start, or as in Stan a uniform point of (-2, 2) at which the density is finite.

        A point whose log density is orders of magnitude below that of a few others is passed over. It lies in an
        explosive region (an ARMA model with |theta| > 1, say), where a chain takes tiny steps for ever.
        """
        found: list[tuple[float, Array]] = []
        for _ in range(START_ATTEMPTS if self.initial is None else 1):
            x = rng.uniform(-2, 2, self.dim) if self.initial is None else self.initial.copy()
            value, gradient = self.log_prob_and_grad(x) if self.has_gradient else (self.log_prob(x), 0.0)
            if math.isfinite(value) and np.isfinite(gradient).all():
                found.append((value, x))
            if len(found) == START_CANDIDATES:
                break
        if found:
            best = max(value for value, _ in found)
            return next(x for value, x in found if best - value < 1e3 * (abs(best) + 10))
        what = "gradient is not finite" if math.isfinite(value) else f"log density is {value}"
        if self.initial is not None:
            raise InputError(f"bad start: the {what} at {self.constrain(x)}")
        raise InputError(f"bad start: the {what} at {START_ATTEMPTS} random points; give `initial` or `bounds`")

    def constrain(self, x: ArrayLike) -> Array:
        """Constrained and derived values, along the last axis."""
        rows = self._widened(x, self.written_columns)
        self.constrain_in_place(rows)
        return self.with_derived(rows)

    @property
    def written_columns(self) -> int:
        """Those that a sampler writes on its clock. The rest are derived afterwards, for every sampler alike."""
        return self.dim

    def constrain_in_place(self, rows: Array) -> None:
        """Fill rows of `written_columns` from the unconstrained point that each begins with."""
        if self._evaluator.density.bounded.size:
            constrain_rows(self._evaluator.density, rows.reshape(-1, self.dim))

    def with_derived(self, theta: Array) -> Array:
        if theta.shape[-1] == self.columns:
            return theta
        rows = self._widened(theta, self.columns)
        self._derive(rows[..., : self.dim], rows[..., self.dim :])
        return rows

    def _widened(self, points: ArrayLike, width: int) -> Array:
        rows = np.empty((*np.shape(points)[:-1], width))
        rows[..., : self.dim] = points
        return rows

    def unconstrain(self, theta: ArrayLike) -> Array:
        values = np.array(theta, dtype=float)
        if values.shape[-1:] != (self.dim,):
            raise InputError(f"a point has {self.dim} parameters, not shape {values.shape}")
        outside = ~((values > self.lower) & (values < self.upper))
        if outside.any():
            where = tuple(np.argwhere(outside)[0])
            i = where[-1]
            raise InputError(f"{self.names[i]} = {values[where]} is not in ({self.lower[i]}, {self.upper[i]})")
        above = np.where(np.isfinite(self.lower), np.log(values - self.lower), 0.0)
        below = np.where(np.isfinite(self.upper), np.log(self.upper - values), 0.0)
        bounded = np.where(np.isfinite(self.lower), above - below, below)
        return np.where(np.isfinite(self.lower) | np.isfinite(self.upper), bounded, values)

    def pack(self, values: ArrayLike | Mapping[str, ArrayLike]) -> Array:
        """The inverse of `unpack`; what is already a vector stays as it is."""
        names = [parameter.name for parameter in self.parameters if not parameter.derived]
        try:
            parts = [np.ravel(values[name]) for name in names] if isinstance(values, Mapping) else None
            return np.asarray(values if parts is None else np.concatenate(parts), dtype=float)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"a point is a vector of numbers, or a dictionary with the keys {names}") from error

    def unpack(self, theta: ArrayLike) -> dict[str, Array]:
        """A flat vector as a dictionary of the sampled parameters, each in its own shape."""
        sampled = [parameter for parameter in self.parameters if not parameter.derived]
        return {parameter.name: block for parameter, block in blocks(sampled, np.asarray(theta))}


def _both(function: Callable[[Array], Any], grad: Callable[[Array], Any], theta: Array) -> tuple[float, Any]:
    value = function(theta.copy())
    return value, grad(theta) if np.isfinite(value) else 0.0
