"""A validation target of the user's own: a density, and a generator of exact draws from it."""

from collections.abc import Callable
from dataclasses import dataclass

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
    """Scores are each coordinate's own, by the generator's quantiles. They are dependent, so means are measured."""
    rng = np.random.default_rng(0)
    dim = _generate(known, rng, 3).shape[1]
    given = known.density if isinstance(known.density, Target) else Target(known.density, dim)
    if given.dim != dim:
        raise InputError(f"{known.name}: the generator gives {dim} columns, but the density has {given.dim}")

    def exact_draws(rng: Generator, count: int) -> Array:
        return given.unconstrain(_generate(known, rng, count))

    count = max(CHECKED_DRAWS, min(MOST_DRAWS, MOST_VALUES // dim))
    draws = exact_draws(rng, count)
    given.check_gradient(list(draws[:2]))
    knots, (low, center, high) = np.quantile(draws, ndtr(KNOTS), axis=0), np.quantile(draws, ndtr([-1, 0, 1]), axis=0)

    def scores(x: Array) -> Array:
        return np.stack([np.interp(x[..., i], knots[:, i], KNOTS) for i in range(dim)], axis=-1)

    def draw_start(rng: Generator) -> Array:
        exact = exact_draws(rng, 3)[0]
        moved = exact + 0.25 * (exact - center + high - low)
        return moved if given.log_prob(moved) > given.log_prob(exact) - 10 - dim else exact

    _refuse_another_law(known.name, given, scores, draws[:CHECKED_DRAWS], rng)
    blocks = block_means(scores(exact_draws(rng, count)), 1000)
    expected = blocks.mean(axis=0), blocks.std(axis=0, ddof=1) / np.sqrt(len(blocks))
    target = Target.of(given.density, given.transform, given.layout, draw_start=draw_start)
    exact = ExactTarget(target, scores, exact_draws, expected)
    return Entry(lambda: exact, is_core=True, out_of_reach=_misses_a_part)


def _generate(known: KnownTarget, rng: Generator, count: int) -> Array:
    try:
        draws = np.asarray(known.draw(rng, count), dtype=float)
    except Exception as error:
        raise InputError(f"{known.name}: draw(rng, count) raised {describe(error)}") from error
    if draws.shape[:1] != (count,) or draws.ndim > 2 or not np.isfinite(draws).all():
        raise InputError(f"{known.name}: draw(rng, {count}) must give {count} finite rows, not {draws.shape}")
    return draws.reshape(count, -1)


def _refuse_another_law(
    name: str, target: Target, scores: Callable[[Array], Array], draws: Array, rng: Generator
) -> None:
    """Metropolis steps keep exact draws exact. If they move these, the fault is not a sampler's."""
    values = np.array([target.log_prob(x) for x in draws])
    if not np.isfinite(values).all():
        raise InputError(f"{name}: the generator gives points where the density is zero or undefined")
    moved, new_values = draws.copy(), values.copy()
    for step in np.resize([1.2, 0.3], 8) / np.sqrt(target.dim):
        proposals = moved + step * (rng.permutation(draws) - rng.permutation(draws))
        proposed = np.array([target.log_prob(x) for x in proposals])
        with np.errstate(invalid="ignore"):
            is_taken = -rng.exponential(size=len(draws)) < proposed - new_values
        moved[is_taken], new_values[is_taken] = proposals[is_taken], proposed[is_taken]
    before, after = scores(draws), scores(moved)
    changes = np.column_stack([after - before, after**2 - before**2, np.tanh(new_values - values)])
    if (np.abs(changes.mean(axis=0)) > CHECK_Z * changes.std(axis=0) / np.sqrt(len(draws))).any():
        raise InputError(f"{name}: the generator's draws are not from the density; one of the two is wrong")


def _misses_a_part(z: Array) -> str:
    """The target's modes and necks are unknown, so any stretch of a marginal that is left half empty may be one."""
    edges = np.array([-np.inf, -2.7, -2.0, -1.3, -0.6, 0.0, 0.6, 1.3, 2.0, 2.7, np.inf])
    for i in range(z.shape[-1]):
        if (np.histogram(z[..., i], edges)[0] < 0.5 * z[..., i].size * np.diff(ndtr(edges))).any():
            return f"it seldom or never reaches part of the range of x[{i + 1}]"
    return ""
