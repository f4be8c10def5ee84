"""A bend: one coordinate, the driver u, moves and rescales the others, and is itself skewed.

    others:  x = offset + shift(u) + width * exp(spread(u)) * x
    driver:  x = offset + width * (u + skew * side(u)^2)

That straightens a curved ridge, opens a funnel, and draws in the exponential tail of a log scale. The Jacobian
is triangular. `shift` and `spread` are linear in u, root, u / root and 1 / root, with root = sqrt(SOFTNESS + u^2):
much like a polynomial near zero, but at most linear far out, where a fit has seen nothing.
`side` is a softened max(0, u), or max(0, -u) if the skew is negative.
"""

import math
from typing import NamedTuple

import numpy as np

from pyinfer.engine.elementary import exp
from pyinfer.engine.jit import inline, inner
from pyinfer.engine.pointers import as_matrix
from pyinfer.engine.vectors import copy
from pyinfer.parameters import Array

SOFTNESS = 3.0
# Rows of a bend, which has a column for each coordinate. SHIFT and SPREAD each begin four rows.
OFFSET, WIDTH, SKEW, SHIFT, SPREAD, BEND_ROWS = 0, 1, 2, 3, 7, 11


class Bend(NamedTuple):
    driver: int
    table: Array  # (BEND_ROWS, dim)

    @property
    def values(self) -> Array:
        return np.append(self.driver, self.table)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.widths).sum())

    @property
    def widths(self) -> Array:
        return self.table[WIDTH]


@inline
def _features(u: float) -> tuple[float, float, float, float]:
    inverse = 1.0 / math.sqrt(SOFTNESS + u * u)
    return u, (SOFTNESS + u * u) * inverse, u * inverse, inverse


@inline
def _mix(bend: Array, row: int, i: int, by: tuple[float, float, float, float]) -> float:
    return by[0] * bend[row, i] + by[1] * bend[row + 1, i] + by[2] * bend[row + 2, i] + by[3] * bend[row + 3, i]


@inline
def _skewed(u: float, skew: float) -> tuple[float, float, float]:
    """u + skew * side(u)^2, and its first two derivatives."""
    root, sign = math.sqrt(SOFTNESS + u * u), math.copysign(1.0, skew)
    extra = skew * (0.5 * (root + sign * u)) ** 2
    return u + extra, 1.0 + 2.0 * sign * extra / root, 2.0 * extra * (2.0 - sign * u / root) / root**2


@inner
def unskewed(value: float, skew: float) -> float:
    """The inverse of the driver's map, which is convex or concave, so Newton's method cannot overshoot."""
    u = value
    for _ in range(100):
        skewed, slope, _ = _skewed(u, skew)
        u -= (skewed - value) / slope
        if abs(skewed - value) <= 1e-9 * (1.0 + abs(value)):
            break
    return u


@inner
def apply(values: Array, x: Array, work: Array) -> float:
    driver, bend, before, widths = int(values[0]), as_matrix(values[1:], BEND_ROWS, x.size), work[0], work[1]
    copy(before, x)
    u = x[driver]
    features, log_jacobian = _features(u), 0.0
    for i in range(x.size):
        spread = _mix(bend, SPREAD, i, features)
        log_jacobian += spread
        widths[i] = bend[WIDTH, i] * exp(spread)
    for i in range(x.size):
        x[i] = bend[OFFSET, i] + _mix(bend, SHIFT, i, features) + widths[i] * before[i]
    skewed, slope, _ = _skewed(u, bend[SKEW, driver])
    x[driver] = bend[OFFSET, driver] + widths[driver] * skewed
    return log_jacobian + math.log(slope)


@inner
def pull_back(values: Array, gradient: Array, work: Array) -> None:
    driver, bend, before, widths = int(values[0]), as_matrix(values[1:], BEND_ROWS, gradient.size), work[0], work[1]
    u = before[driver]
    _, _, ratio, inverse = _features(u)
    slopes = 1.0, ratio, SOFTNESS * inverse**3, -u * inverse**3
    through_others = 0.0
    for i in range(gradient.size):
        through_others += gradient[i] * _mix(bend, SHIFT, i, slopes)
        through_others += (gradient[i] * widths[i] * before[i] + 1.0) * _mix(bend, SPREAD, i, slopes)
    for i in range(gradient.size):
        gradient[i] *= widths[i]
    _, slope, second = _skewed(u, bend[SKEW, driver])
    gradient[driver] = gradient[driver] * slope + second / slope + through_others


@inner
def undo(values: Array, x: Array, work: Array) -> None:
    driver, bend = int(values[0]), as_matrix(values[1:], BEND_ROWS, x.size)
    u = unskewed((x[driver] - bend[OFFSET, driver]) / bend[WIDTH, driver], bend[SKEW, driver])
    features = _features(u)
    for i in range(x.size):
        width = bend[WIDTH, i] * exp(_mix(bend, SPREAD, i, features))
        x[i] = (x[i] - bend[OFFSET, i] - _mix(bend, SHIFT, i, features)) / width
    x[driver] = u
