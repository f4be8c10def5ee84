"""A density on unconstrained coordinates: bounds, their Jacobian, finite differences and counting."""

import math
from typing import NamedTuple

import numpy as np

from pyinfer.engine.elementary import exp, log
from pyinfer.engine.jit import inline, inner, jit
from pyinfer.engine.pointers import Handle, call_for_float
from pyinfer.engine.vectors import copy
from pyinfer.parameters import Array

# Slots of `Density.counters`. Another thread may set STOP and read TRANSITIONS while a kernel runs.
STOP, TRANSITIONS, EVALUATIONS, NANS = range(4)
# Rows of `Density.table`: the bounds, then working space.
LOWER, UPPER, THETA, SLOPE, JACOBIAN_SLOPE = range(5)


class Density(NamedTuple):
    address: int
    data: Array
    bounded: Array  # indices of the coordinates that have a bound
    table: Array
    counters: Array
    has_gradient: bool


def make_density(handle: Handle, lower: Array, upper: Array, has_gradient: bool) -> Density:
    table = np.zeros((5, lower.size))
    table[LOWER], table[UPPER] = lower, upper
    bounded = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))
    # A full cache line each, so that chains on different cores do not share one.
    counters = np.zeros(16, dtype=np.int64)
    return Density(handle.address, handle.data, bounded, table, counters, has_gradient)


@inline
def _constrain(density: Density, x: Array) -> float:
    """The exponential for one bound and the logistic for two, into the THETA row. Returns the log Jacobian."""
    table = density.table
    copy(table[THETA], x)
    log_jacobian = 0.0
    for i in density.bounded:
        lower, upper = table[LOWER, i], table[UPPER, i]
        if lower == -math.inf or upper == math.inf:
            table[SLOPE, i] = math.exp(x[i]) if upper == math.inf else -math.exp(x[i])
            table[THETA, i] = table[SLOPE, i] + (lower if upper == math.inf else upper)
            table[JACOBIAN_SLOPE, i] = 1.0
            log_jacobian += x[i]
        else:
            odds = exp(-abs(x[i]))
            far = 1.0 / (1.0 + odds)
            gap = (upper - lower) * odds * far  # to the nearer bound, which keeps precision at both ends
            table[THETA, i] = lower + gap if x[i] < 0 else upper - gap
            table[SLOPE, i] = gap * far
            table[JACOBIAN_SLOPE, i] = math.copysign((1.0 - odds) * far, -x[i])
            log_jacobian += log((upper - lower) * far * far) - abs(x[i])
    return log_jacobian


@inline
def log_density(density: Density, x: Array, gradient: Array) -> float:
    """One counted call. NaN and +inf come back as -inf, so kernels only ever reject them."""
    if density.counters[STOP]:
        return -math.inf
    density.counters[EVALUATIONS] += 1
    log_jacobian = _constrain(density, x)
    value = call_for_float(density.address, (density.table[THETA], gradient, density.data))
    if not value < math.inf:
        density.counters[NANS] += 1
        return -math.inf
    if gradient.size:
        for i in density.bounded:
            gradient[i] = gradient[i] * density.table[SLOPE, i] + density.table[JACOBIAN_SLOPE, i]
    return value + log_jacobian


@inner
def forward_differences(density: Density, x: Array, scale: Array, gradient: Array) -> float:
    """The value, and a one-sided gradient. HMC stays exact under any fixed force, so its bias is harmless."""
    value = log_density(density, x, gradient[:0])
    for i in range(x.size if value > -math.inf else 0):
        origin = x[i]
        step = max(1e-4 * scale[i], 1e-12 * abs(origin))
        gradient[i] = 0.0
        for signed_step in (step, -step):  # the second serves beside a wall
            x[i] = origin + signed_step
            beside = log_density(density, x, gradient[:0])
            if beside > -math.inf:
                gradient[i] = (beside - value) / signed_step
                break
        x[i] = origin
    return value


@jit
def evaluate_once(
    address: int, data: Array, bounded: Array, table: Array, counters: Array, x: Array, gradient: Array
) -> float:
    """`log_density` for callers in Python, who see a NaN as it is. Plain arguments dispatch fastest."""
    nans = counters[NANS]
    value = log_density(Density(address, data, bounded, table, counters, True), x, gradient)
    return value if counters[NANS] == nans else math.nan


@jit
def constrain_rows(density: Density, points: Array) -> None:
    """Replace the unconstrained point at the start of each row by its constrained values."""
    for row in range(len(points)):
        _constrain(density, points[row])
        for i in density.bounded:
            points[row, i] = density.table[THETA, i]
