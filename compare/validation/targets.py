"""Targets with exact answers. Each maps exact draws to independent standard normal scores, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from pyinfer.engine.vectors import pack
from pyinfer.parameters import Array
from pyinfer.science import shapes
from pyinfer.science.gaussian import gaussian_density
from pyinfer.target import Target

SCORE_LIMIT = 1e6
START_SCORES = -1.5, 2.5  # too wide and off-centre, so that a sampler has to find the target
LOW_LOG_DENSITY, HIGH_LOG_DENSITY = -3e7, 2e3  # as many observations give, and a few precise ones
LEAST_CROSSINGS = 10


@dataclass(eq=False)
class ExactTarget:
    """`to_scores` turns points into scores, which under exact draws are standard normal."""

    target: Target
    to_scores: Callable[[Array], Array]
    exact_draws: Callable[[Generator, int], Array]
    expected: tuple[Array | float, Array | float] = (0.0, 0.0)  # the features' means, and the errors of those

    @property
    def dim(self) -> int:
        return self.target.dim

    def scores(self, x: Array) -> Array:
        """NaN for a point outside the support."""
        with np.errstate(all="ignore"):
            return np.clip(self.to_scores(x), -SCORE_LIMIT, SCORE_LIMIT)


class MappedTarget(ExactTarget):
    """One whose `points` turns independent normal scores into exact draws."""

    def __init__(
        self, density: Any, dim: int, data: Any, scores: Callable[[Array], Array], points: Callable[[Array], Array]
    ) -> None:
        plain, self.points = Target(density, dim, data=data), points
        parts = plain.density, plain.transform, plain.layout
        target = Target.of(*parts, draw_start=lambda rng: points(rng.uniform(*START_SCORES, dim)))
        super().__init__(target, scores, lambda rng, count: points(rng.standard_normal((count, dim))))


def _scaled(sds: list[float], level: float = 0.0) -> ExactTarget:
    sd = np.array(sds, dtype=float)
    return MappedTarget(shapes.scaled_normal, sd.size, np.append(sd**-2, level), lambda x: x / sd, lambda z: z * sd)


def _correlated(correlation: float) -> ExactTarget:
    mean, covariance = np.array([0.5, -1.0]), np.array([[1.0, correlation], [correlation, 1.0]])
    factor = np.linalg.cholesky(covariance)
    data, inverse = pack(mean, np.linalg.inv(covariance)), np.linalg.inv(factor)
    return MappedTarget(gaussian_density, 2, data, lambda x: (x - mean) @ inverse.T, lambda z: mean + z @ factor.T)


def normal_scores(probabilities: Array) -> Array:
    return special.ndtri(np.clip(probabilities, 1e-300, 1 - 1e-16))


def _by_cdf(density: Any, cdf: Callable[[Array], Array], quantile: Callable[[Array], Array]) -> ExactTarget:
    """Two independent coordinates."""
    return MappedTarget(density, 2, (), lambda x: normal_scores(cdf(x)), lambda z: quantile(special.ndtr(z)))


def _heavy_tails() -> ExactTarget:
    return _by_cdf(
        shapes.student_t, lambda x: special.stdtr(shapes.T_DEGREES, x), lambda p: special.stdtrit(shapes.T_DEGREES, p)
    )


def _skewed() -> ExactTarget:
    return _by_cdf(
        shapes.log_gamma,
        lambda x: special.gammainc(shapes.GAMMA_SHAPE, np.exp(x)),
        lambda p: np.log(special.gammaincinv(shapes.GAMMA_SHAPE, p)),
    )


def _wall() -> ExactTarget:
    return _by_cdf(
        shapes.half_normal,
        lambda x: np.where(x >= 0, special.erf(x / math.sqrt(2)), np.nan),
        lambda p: special.erfinv(p) * math.sqrt(2),
    )


def _undefined_region() -> ExactTarget:
    mass = special.ndtr(shapes.UNDEFINED_ABOVE)
    return _by_cdf(
        shapes.partly_undefined,
        lambda x: np.where(x <= shapes.UNDEFINED_ABOVE, special.ndtr(x) / mass, np.nan),
        lambda p: special.ndtri(p * mass),
    )


def _banana() -> ExactTarget:
    def bent(values: Array, sign: int) -> Array:
        return values + sign * shapes.BANANA_BEND * (values[..., :1] ** 2 - 1) * np.array([0, 1])

    return MappedTarget(shapes.banana, 2, (), lambda x: bent(x, -1), lambda z: bent(z, 1))


def _funnel() -> ExactTarget:
    def widths(log_variance: Array) -> Array:
        return np.where(np.arange(3) == 0, shapes.FUNNEL_SD, np.exp(log_variance / 2))

    return MappedTarget(
        shapes.funnel, 3, (), lambda x: x / widths(x[..., :1]), lambda z: z * widths(shapes.FUNNEL_SD * z[..., :1])
    )


def _unequal_modes() -> ExactTarget:
    masses, centers, sds = np.transpose(shapes.MODES)

    def cdf(x: Array) -> Array:
        return special.ndtr((x[..., None] - centers) / sds) @ masses

    def quantile(p: Array) -> Array:
        low, high = np.full_like(p, -20.0), np.full_like(p, 20.0)
        for _ in range(60):
            is_below = cdf(middle := (low + high) / 2) < p
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return high

    return MappedTarget(
        shapes.two_modes,
        2,
        (),
        lambda x: np.stack([normal_scores(cdf(x[..., 0])), x[..., 1]], axis=-1),
        lambda z: np.stack([quantile(special.ndtr(z[..., 0])), z[..., 1]], axis=-1),
    )


def _stays_in_a_mode(z: Array) -> str:
    crossings = np.diff(z[..., 0] < special.ndtri(shapes.MODES[0][0]), axis=1).sum(axis=1)
    return "it seldom or never crosses between the modes" if crossings.min() < LEAST_CROSSINGS else ""


def _misses_an_end(z: Array) -> str:
    for end, is_there in ("neck", z[..., 0] < -2.5), ("mouth", z[..., 0] > 2.5):
        if is_there.mean() < special.ndtr(-2.5):
            return f"it does not get far enough into the funnel's {end}"
    return ""


@dataclass(frozen=True)
class Entry:
    make: Callable[[], ExactTarget]
    is_core: bool = False  # an overall `agree` needs agreement here, and not just the absence of bias
    twin: str = ""  # a target that no right sampler finds easier, so that stalling here alone is a fault
    must_mix: bool = False  # so easy that freezing, collapsing or drifting on it is a bias
    gets_all_calls: bool = False  # small biases of tree samplers show best here, so an ample ESS is not enough
    must_run: bool = False  # no sampler may decline it
    cause: str = ""  # of a bias that shows here and nowhere else
    # From chains of scores, why a difference may be no more than a local sampler's limit; empty if it cannot be.
    out_of_reach: Callable[[Array], str] = lambda z: ""


_BY_LEVEL = "only a constant in the log density differs from the unit normal. Is it exponentiated, or held in 32 bits?"
TARGETS = {
    "unit normal": Entry(partial(_scaled, [1, 1]), is_core=True, must_mix=True),
    "correlated normal": Entry(partial(_correlated, 0.75), is_core=True, must_mix=True),
    "low log density": Entry(
        partial(_scaled, [1, 1], LOW_LOG_DENSITY), twin="unit normal", must_mix=True, must_run=True, cause=_BY_LEVEL
    ),
    "high log density": Entry(
        partial(_scaled, [1, 1], HIGH_LOG_DENSITY), twin="unit normal", must_mix=True, must_run=True, cause=_BY_LEVEL
    ),
    "narrow ridge": Entry(partial(_correlated, 0.98)),
    "5-d normal": Entry(partial(_scaled, [1] * 5), gets_all_calls=True),
    "badly scaled normal": Entry(partial(_scaled, [0.02, 0.2, 1, 5])),
    "50-d normal": Entry(partial(_scaled, [1] * 50)),
    "300-d normal": Entry(partial(_scaled, [1] * 300)),
    "heavy tails": Entry(_heavy_tails),
    "skewed": Entry(_skewed),
    "hard wall": Entry(
        _wall, must_run=True, cause="a proposal outside the support must be rejected, and stored as such"
    ),
    "banana": Entry(_banana),
    "NaN region": Entry(
        _undefined_region,
        twin="hard wall",
        cause="a NaN density must count as a rejection, in tuning too: min(1, nan) is 1, and nan < x is false",
    ),
    "unequal modes": Entry(
        _unequal_modes,
        cause="each mode must get draws in proportion to its mass; check the moves between modes, or the weights",
        out_of_reach=_stays_in_a_mode,
    ),
    "funnel": Entry(_funnel, out_of_reach=_misses_an_end),
}


@cache
def exact_target(name: str) -> ExactTarget:
    return TARGETS[name].make()
