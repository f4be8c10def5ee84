"""Targets with exact answers. Each maps exact draws to independent standard normal scores, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from pyinfer.engine.vectors import pack
from pyinfer.models import shapes
from pyinfer.models.gaussian import gaussian_density
from pyinfer.parameters import Array
from pyinfer.target import Target

SCORE_LIMIT = 1e6


class ExactTarget(Target):
    """Chains start from exact draws, so no bias can be put down to a short burn-in."""

    def __init__(
        self, density: Any, dim: int, data: Any, scores: Callable[[Array], Array], points: Callable[[Array], Array]
    ) -> None:
        super().__init__(density, dim, data=data)
        self._scores, self.points = scores, points

    def initial_point(self, rng: np.random.Generator) -> Array:
        return self.points(rng.standard_normal(self.dim))

    def scores(self, x: Array) -> Array:
        """NaN for a point outside the support."""
        with np.errstate(all="ignore"):
            return np.clip(self._scores(x), -SCORE_LIMIT, SCORE_LIMIT)


def _scaled(sds: list[float]) -> ExactTarget:
    sd = np.array(sds, dtype=float)
    return ExactTarget(shapes.scaled_normal, sd.size, sd**-2, lambda x: x / sd, lambda z: z * sd)


def _correlated(correlation: float) -> ExactTarget:
    mean, covariance = np.array([0.5, -1.0]), np.array([[1.0, correlation], [correlation, 1.0]])
    factor = np.linalg.cholesky(covariance)
    data, inverse = pack(mean, np.linalg.inv(covariance)), np.linalg.inv(factor)
    return ExactTarget(gaussian_density, 2, data, lambda x: (x - mean) @ inverse.T, lambda z: mean + z @ factor.T)


def _by_cdf(density: Any, cdf: Callable[[Array], Array], quantile: Callable[[Array], Array]) -> ExactTarget:
    """Two independent coordinates of one law."""
    return ExactTarget(
        density, 2, (), lambda x: special.ndtri(np.clip(cdf(x), 1e-300, 1 - 1e-16)), lambda z: quantile(special.ndtr(z))
    )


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

    return ExactTarget(shapes.banana, 2, (), lambda x: bent(x, -1), lambda z: bent(z, 1))


@dataclass(frozen=True)
class Entry:
    make: Callable[[], ExactTarget]
    hint: str = ""  # what a bias here, and not on the plain normals, suggests
    is_core: bool = False  # an overall `agree` needs agreement here, and not just the absence of bias


TARGETS = {
    "unit normal": Entry(lambda: _scaled([1, 1]), is_core=True),
    "correlated normal": Entry(
        lambda: _correlated(0.75), "is a Cholesky factor transposed, or the U-turn test wrong?", True
    ),
    "narrow ridge": Entry(lambda: _correlated(0.98), "trees are deep here: is the U-turn test the same both ways?"),
    "5-d normal": Entry(lambda: _scaled([1] * 5), "does a factor that depends on the dimension have the wrong power?"),
    "badly scaled normal": Entry(lambda: _scaled([0.02, 0.2, 1, 5]), "is the metric applied consistently?"),
    "50-d normal": Entry(
        lambda: _scaled([1] * 50), "does a factor that depends on the dimension have the wrong power?"
    ),
    "heavy tails": Entry(_heavy_tails, "is a step or a gradient clipped, or a search cut short?"),
    "skewed": Entry(_skewed, "does the proposal assume symmetry, or depend on the state without a correction?"),
    "hard wall": Entry(_wall, "are proposals redrawn or clipped at a bound? They must be rejected"),
    "banana": Entry(_banana, "does the step depend on the state without a correction?"),
    "NaN region": Entry(_undefined_region, "is a NaN density rejected? min(1, nan) is 1, and nan < x is false"),
}


@cache
def exact_target(name: str) -> ExactTarget:
    return TARGETS[name].make()
