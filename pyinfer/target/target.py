"""A target composes a density, a transform and a layout."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pyinfer.engine.density import Density, make_density
from pyinfer.engine.pointers import CompiledDensity, Handle
from pyinfer.errors import DensityError, InputError
from pyinfer.limits import MAX_DIMENSIONS, check_count, check_limit
from pyinfer.parameters import Array, Bound, Parameter, declare_parameters
from pyinfer.target.checks import describe_derivative, worst_derivative
from pyinfer.target.density import LogDensity, NumbaDensity, PythonDensity
from pyinfer.target.evaluator import Evaluator
from pyinfer.target.layout import Layout, widened
from pyinfer.target.transform import Bounds, Transform

START_REACH, START_ATTEMPTS, START_CANDIDATES = 2.0, 100, 6
WRONG_GRADIENT = 0.02  # a relative error; a smaller one, as from a solver, costs HMC little and biases nothing


class Target:
    """A log density of a flat vector of constrained parameters.

    Give `dim`, or `names` with optional `shapes` and `bounds` keyed by name. `grad` is a function for the
    gradient, or True if `log_prob` returns `(value, gradient)`. `initial` is a constrained starting point.
    `derive(theta, derived)` fills in rows of the parameters marked as derived. `data` is the flat array that
    a compiled density reads.

    The methods work on unconstrained coordinates, with the Jacobian of the bounds included.
    """

    initial: Array | None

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
        derive: Callable[[Array, Array], object] | None = None,
        data: ArrayLike = (),
    ) -> None:
        if isinstance(log_prob, CompiledDensity):
            density: LogDensity = NumbaDensity(log_prob, data, grad is not False)
        elif callable(log_prob):
            density = PythonDensity(log_prob, grad)
        else:
            raise InputError(f"the log density must be a function, not {type(log_prob).__name__}")
        if dim is None and names is None and initial is not None:
            dim = np.size(initial)
        layout = Layout(declare_parameters(dim, names, shapes or {}, {} if bounds is None else bounds), derive)
        size = sum(parameter.size for parameter in layout.sampled)
        check_count("the number of parameters", size, 1)
        check_limit("parameters", size, MAX_DIMENSIONS)
        if dim not in (None, size):
            raise InputError(f"dim is {dim}, but the names and shapes make {size} parameters")
        self._compose(density, Bounds(layout.sampled), layout, None, None)
        if initial is not None:
            self.initial = self.unconstrain(self.pack(initial).ravel())

    @classmethod
    def of(
        cls,
        density: LogDensity,
        transform: Transform,
        layout: Layout,
        identity: str | None = None,
        draw_start: Callable[[Generator], Array] | None = None,
    ) -> "Target":
        """From its parts. Runs that share an `identity` have comparable log densities."""
        target = cls.__new__(cls)
        target._compose(density, transform, layout, identity, draw_start)
        return target

    def _compose(
        self,
        density: LogDensity,
        transform: Transform,
        layout: Layout,
        identity: str | None,
        draw_start: Callable[[Generator], Array] | None,
    ) -> None:
        self.density, self.transform, self.layout, self._draw_start = density, transform, layout, draw_start
        self.dim, self.identity = transform.lower.size, identity or uuid.uuid4().hex
        self.initial = None
        self.trusts_gradient = density.is_trusted or not density.has_gradient

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.layout.parameters

    @property
    def names(self) -> list[str]:
        """The name of each column that `constrain` returns."""
        return self.layout.names

    @property
    def has_gradient(self) -> bool:
        return self.density.has_gradient

    def open(self, on_error: Callable[[DensityError], None]) -> tuple[Density, Handle]:
        """The density as one chain's kernels call it, and the handle that must outlive those calls."""
        self.density.check_before_use(self._trial_points())
        handle = self.density.open(self.dim, on_error)
        return make_density(handle, self.transform.lower, self.transform.upper, self.has_gradient), handle

    def _trial_points(self) -> Iterator[Array]:
        rng = np.random.default_rng(0)
        given = [] if self.initial is None else [self.initial]
        for x in [*given, *rng.uniform(-START_REACH, START_REACH, (START_ATTEMPTS, self.dim))]:
            yield self.constrain(x)[: self.dim]

    def check_gradient(self, points: Sequence[Array]) -> None:
        """Refuse a gradient that is plainly not the density's: with it, a sampler would crawl, and not say why."""
        for x in () if self.trusts_gradient else points[:2]:
            coordinate, slope = worst_derivative(self, x)
            if slope.error > WRONG_GRADIENT:
                raise InputError(f"the gradient is wrong: {describe_derivative(self, x, coordinate, slope)}")
        self.trusts_gradient = True

    def python_functions(self) -> tuple[Callable[[Array], Any], Callable[[Array], float]]:
        """`log_prob_and_grad` and `log_prob` for another library, with nothing of ours in the way if none is needed."""
        density = self.density
        if not isinstance(density, PythonDensity) or self._evaluator.density.bounded.size or callable(density.grad):
            return self.log_prob_and_grad, self.log_prob
        return (density.function, self.log_prob) if density.grad else (self.log_prob_and_grad, density.function)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_evaluator"}

    def log_prob(self, x: ArrayLike) -> float:
        return self._evaluator.log_prob(x)

    def log_probs(self, points: Array) -> Array:
        return self._evaluator.log_probs(points)

    def log_prob_and_grad(self, x: ArrayLike) -> tuple[float, Array]:
        return self._evaluator.log_prob_and_grad(x)

    def initial_point(self, rng: Generator) -> Array:
        """The given start, or a uniform point of (-2, 2) at which the density is finite.

        A point whose log density is orders of magnitude below that of a few others is passed over. It lies in an
        explosive region (an ARMA model with |theta| > 1, say), where a chain takes tiny steps for ever.
        """
        if self._draw_start is not None:
            return self._draw_start(rng)
        found: list[tuple[float, Array]] = []
        for _ in range(START_ATTEMPTS if self.initial is None else 1):
            x = rng.uniform(-START_REACH, START_REACH, self.dim) if self.initial is None else self.initial.copy()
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
        advice = self.density.explain_rejection(x) or "give `initial` or `bounds`"
        raise InputError(f"bad start: the {what} at {START_ATTEMPTS} random points; {advice}")

    def scatter(self, rng: Generator, count: int, width: float, around: Array | None = None) -> Array:
        """Points all over the start region, made `width` times as wide. Starts that a user chose are its centres."""
        if self._draw_start is not None:
            return width * np.reshape([self._draw_start(rng) for _ in range(count)], (count, self.dim))
        offsets = rng.uniform(-width * START_REACH, width * START_REACH, (count, self.dim))
        return offsets if around is None else offsets + around[np.arange(count) % len(around)]

    def constrain(self, x: ArrayLike) -> Array:
        """Constrained and derived values, along the last axis."""
        rows = widened(x, self.transform.written_columns)
        self.transform.constrain_in_place(rows)
        return self.layout.with_derived(rows)

    def unconstrain(self, theta: ArrayLike) -> Array:
        return self.transform.unconstrain(theta)

    def pack(self, values: ArrayLike | Mapping[str, ArrayLike]) -> Array:
        return self.layout.pack(values)

    def unpack(self, theta: ArrayLike) -> dict[str, Array]:
        """A flat vector as a dictionary of the sampled parameters, each in its own shape."""
        return self.layout.unpack(theta)
