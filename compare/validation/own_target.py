"""A validation target of the user's own: a density, and a generator of exact draws from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.special import ndtr

from compare.user_code import describe
from compare.validation.features import block_means
from compare.validation.targets import Entry, ExactTarget
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.target import Target

MOST_DRAWS, MOST_VALUES = 200_000, 10_000_000  # that stand for the exact answer
KNOTS = np.linspace(-3.5, 3.5, 141)  # scores, between which each marginal's distribution is interpolated
CHECKED_DRAWS, CHECK_Z = 4_000, 5.0


@dataclass(frozen=True)
class KnownTarget:
    """`draw(rng, count)` returns independent exact draws from `density`, as (count, dim) on the constrained scale.

    `density` is a `Target`, or a plain log density.
    """

    density: Target | Callable[[Array], float]
    draw: Callable[[Generator, int], ArrayLike]
    name: str = "own target"


def entry_for(known: KnownTarget) -> Entry:
    target = _GeneratedTarget(known)
    return Entry(lambda: target, is_core=True, out_of_reach=_misses_a_part)


class _GeneratedTarget(ExactTarget):
    """Scores are each coordinate's own, by the generator's quantiles. They are dependent, so means are measured."""

    def __init__(self, known: KnownTarget) -> None:
        self._known, rng = known, np.random.default_rng(0)
        dim = self._generate(rng, 3).shape[1]
        self._inner = known.density if isinstance(known.density, Target) else Target(known.density, dim)
        if self._inner.dim != dim:
            raise InputError(f"{known.name}: the generator gives {dim} columns, but the density has {self._inner.dim}")
        Target.__init__(self, self._inner.log_prob, dim, grad=None)
        self.has_gradient, self.trusts_gradient = self._inner.has_gradient, True
        self.lower, self.upper = self._inner.lower, self._inner.upper
        self._count = max(CHECKED_DRAWS, min(MOST_DRAWS, MOST_VALUES // dim))
        draws = self.exact_draws(rng, self._count)
        self._inner.check_gradient(list(draws[:2]))
        self._knots, self._center, self._spread = np.quantile(draws, ndtr(KNOTS), axis=0), draws.mean(0), draws.std(0)
        self._refuse_another_law(draws[:CHECKED_DRAWS], draws[-CHECKED_DRAWS:], rng)

    def open(self, on_error: Any) -> Any:
        return self._inner.open(on_error)

    def constrain_in_place(self, rows: Array) -> None:
        """Samplers are judged on the unconstrained coordinates that they work in."""

    def _generate(self, rng: Generator, count: int) -> Array:
        try:
            draws = np.asarray(self._known.draw(rng, count), dtype=float)
        except Exception as error:
            raise InputError(f"{self._known.name}: draw(rng, count) raised {describe(error)}") from error
        if draws.shape[:1] != (count,) or draws.ndim > 2 or not np.isfinite(draws).all():
            raise InputError(f"{self._known.name}: draw(rng, {count}) must give {count} finite rows, not {draws.shape}")
        return draws.reshape(count, -1)

    def exact_draws(self, rng: Generator, count: int) -> Array:
        return self._inner.unconstrain(self._generate(rng, count))

    def initial_point(self, rng: Generator) -> Array:
        exact = self.exact_draws(rng, 3)[0]
        moved = exact + 0.25 * (exact - self._center) + 0.25 * np.diff(self._knots[[50, 90]], axis=0)[0]
        return moved if self.log_prob(moved) > self.log_prob(exact) - 10 - self.dim else exact

    def scores(self, x: Array) -> Array:
        return np.stack([np.interp(x[..., i], self._knots[:, i], KNOTS) for i in range(self.dim)], axis=-1)

    @cached_property
    def expected_features(self) -> tuple[Array, Array]:
        blocks = block_means(self.scores(self.exact_draws(np.random.default_rng(1), self._count)), 1000)
        return blocks.mean(axis=0), blocks.std(axis=0, ddof=1) / np.sqrt(len(blocks))

    def _refuse_another_law(self, draws: Array, others: Array, rng: Generator) -> None:
        """Metropolis steps keep exact draws exact. If they move these, the fault is not a sampler's."""
        values = np.array([self.log_prob(x) for x in draws])
        if not np.isfinite(values).all():
            raise InputError(f"{self._known.name}: the generator gives points where the density is zero or undefined")
        moved, new_values = draws.copy(), values.copy()
        for step in np.resize([1.2, 0.3], 8) / np.sqrt(self.dim):
            proposals = moved + step * (rng.permutation(others) - rng.permutation(others))
            proposed = np.array([self.log_prob(x) for x in proposals])
            with np.errstate(invalid="ignore"):
                is_taken = -rng.exponential(size=len(draws)) < proposed - new_values
            moved[is_taken], new_values[is_taken] = proposals[is_taken], proposed[is_taken]
        before, after = self.scores(draws), self.scores(moved)
        changes = np.column_stack([after - before, after**2 - before**2, np.tanh(new_values - values)])
        if (np.abs(changes.mean(axis=0)) > CHECK_Z * changes.std(axis=0) / np.sqrt(len(draws))).any():
            raise InputError(
                f"{self._known.name}: the generator's draws are not from the density; one of the two is wrong"
            )


def _misses_a_part(z: Array) -> str:
    """The target's modes and necks are unknown, so any stretch of a marginal that is left half empty may be one."""
    edges = np.array([-np.inf, -2.7, -2.0, -1.3, -0.6, 0.0, 0.6, 1.3, 2.0, 2.7, np.inf])
    for i in range(z.shape[-1]):
        if (np.histogram(z[..., i], edges)[0] < 0.5 * z[..., i].size * np.diff(ndtr(edges))).any():
            return f"it seldom or never reaches part of the range of x[{i + 1}]"
    return ""
