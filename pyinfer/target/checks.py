"""Checks of a user's density before anything relies on it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyinfer.parameters import Array

if TYPE_CHECKING:
    from pyinfer.target.target import Target

STEPS = (1e-3, 1e-5, 1e-7)  # no one step suits every scale
MOST_GROUPS = 16
_PLACES = np.sqrt([0, 2, 7, 19, 31, 47, 73, 101]) / 10  # uneven, so that no periodic noise can hide between them
_BEYOND_CUBIC = np.eye(_PLACES.size) - np.vander(_PLACES, 4) @ np.linalg.pinv(np.vander(_PLACES, 4))


class Slope(NamedTuple):
    """A derivative along one direction: as the gradient gives it, and by finite differences."""

    given: float
    found: float
    error: float  # relative; zero if the differences are too rough to tell, and NaN if they meet a wall


def slope_along(target: "Target", x: Array, value: float, gradient: Array, direction: Array) -> Slope:
    given = float(gradient[direction != 0] @ direction[direction != 0])
    sides = np.array([[target.log_prob(x + sign * step * direction) for sign in (1, -1)] for step in STEPS])
    with np.errstate(invalid="ignore"):
        estimates = (sides[:, 0] - sides[:, 1]) / (2 * np.array(STEPS))
        gaps = np.abs(np.diff(estimates))
    if not np.isfinite(gaps).any():
        return Slope(given, math.nan, math.nan)
    steadiest = int(np.nanargmin(gaps))
    found, rounding = estimates[steadiest + 1], 1e-14 * (1 + abs(value)) / STEPS[steadiest + 1]
    # At a kink, the two one-sided slopes differ, and anything between them is a right gradient.
    kink = abs(sides[steadiest + 1].sum() - 2 * value) / STEPS[steadiest + 1]
    miss = np.nanmin(np.abs(estimates - given)) if math.isfinite(given) else math.inf
    is_clear = miss > 10 * (gaps[steadiest] + rounding) + kink
    return Slope(given, float(found), min(1.0, miss / (abs(found) + rounding)) if is_clear else 0.0)


def worst_derivative(target: "Target", x: Array) -> tuple[int, Slope]:
    """The coordinate whose derivative is furthest off. Many are tried in groups, and the worst group is split."""
    value, gradient = target.log_prob_and_grad(x)
    sizes = np.abs(np.nan_to_num(gradient))
    # Each coordinate of a group gets about the same say, whatever the size of its derivative.
    weights = np.random.default_rng(0).uniform(0.5, 1.0, x.size) / (sizes + np.median(sizes) + 1e-300)

    def try_group(group: Array) -> Slope:
        direction = np.zeros(x.size)
        direction[group] = weights[group] / weights[group].max()
        return slope_along(target, x, value, gradient, direction)

    suspects = np.arange(x.size)
    while True:
        groups = np.array_split(suspects, min(suspects.size, MOST_GROUPS))
        slopes = [try_group(group) for group in groups]
        worst = int(np.argmax(np.nan_to_num([slope.error for slope in slopes], nan=1e-300)))
        suspects = groups[worst]
        if suspects.size == 1 or not slopes[worst].error > 0:
            return int(suspects[0]), slopes[worst]


def describe_derivative(target: "Target", x: Array, coordinate: int, slope: Slope) -> str:
    where = np.array2string(target.constrain(x)[: target.dim], precision=4, threshold=8)
    is_bounded = np.isfinite([target.transform.lower[coordinate], target.transform.upper[coordinate]]).any()
    name = target.transform.coordinates[coordinate] + (" (unconstrained)" if is_bounded else "")
    return f"the derivative by {name} is {slope.given:.6g}, but finite differences give {slope.found:.6g}, at {where}"


def noise_level(log_prob: Callable[[Array], float], x: Array) -> float:
    """The sd of any noise or rounding: what a cubic leaves, on a line too short for its shape to show."""
    direction = np.resize([1.0, 0.6, 0.8], x.size)
    for length in 1e-6, 1e-4, 1e-2, 1e-1:  # a rounded density is constant at first
        values = np.array([log_prob(x + place * length * direction) for place in _PLACES])
        if not np.isfinite(values).all():
            break
        if np.ptp(values) > 0:
            level = np.linalg.norm(_BEYOND_CUBIC @ (values - values[0])) / math.sqrt(_PLACES.size - 4)
            return float(level) if level > 1e-12 * abs(values[0]) + 1e-7 * np.ptp(values) else 0.0
    return 0.0
