"""Small densities, each awkward in one known way, for testing samplers."""

import math

from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import cached_density
from pyinfer.parameters import Array

T_DEGREES = 5.0
GAMMA_SHAPE = 3.0
BANANA_BEND = 0.4
UNDEFINED_ABOVE = 1.5
FUNNEL_SD = 3.0
MODES = ((0.7, -3.5, 0.5), (0.3, 3.5, 1.0))  # the mass, centre and sd of each, along x[0]


@inline
def _normal_within(x: Array, gradient: Array, lower: float, upper: float, outside: float) -> float:
    value = 0.0
    for i in range(x.size):
        value += -0.5 * x[i] ** 2 if lower <= x[i] <= upper else outside
        if gradient.size:
            gradient[i] = math.nan if math.isnan(outside) and x[i] > upper else -x[i]
    return value


@cached_density
def scaled_normal(x: Array, gradient: Array, precisions: Array) -> float:
    """One more entry after the precisions is added to the log density."""
    value = 0.0
    for i in range(x.size):
        value -= 0.5 * precisions[i] * x[i] ** 2
    for i in range(gradient.size):
        gradient[i] = -precisions[i] * x[i]
    return value + precisions[x.size] if precisions.size > x.size else value


@cached_density
def half_normal(x: Array, gradient: Array, data: Array) -> float:
    return _normal_within(x, gradient, 0.0, math.inf, -math.inf)


@cached_density
def partly_undefined(x: Array, gradient: Array, data: Array) -> float:
    return _normal_within(x, gradient, -math.inf, UNDEFINED_ABOVE, math.nan)


@cached_density
def student_t(x: Array, gradient: Array, data: Array) -> float:
    value = 0.0
    for i in range(x.size):
        value -= 0.5 * (T_DEGREES + 1) * math.log1p(x[i] ** 2 / T_DEGREES)
    for i in range(gradient.size):
        gradient[i] = -(T_DEGREES + 1) * x[i] / (T_DEGREES + x[i] ** 2)
    return value


@cached_density
def log_gamma(x: Array, gradient: Array, data: Array) -> float:
    value = 0.0
    for i in range(x.size):
        value += GAMMA_SHAPE * x[i] - math.exp(x[i])
    for i in range(gradient.size):
        gradient[i] = GAMMA_SHAPE - math.exp(x[i])
    return value


@cached_density
def banana(x: Array, gradient: Array, data: Array) -> float:
    across = x[1] - BANANA_BEND * (x[0] ** 2 - 1)
    if gradient.size:
        gradient[0], gradient[1] = 2 * BANANA_BEND * x[0] * across - x[0], -across
    return -0.5 * (x[0] ** 2 + across**2)


@cached_density
def funnel(x: Array, gradient: Array, data: Array) -> float:
    """Neal's funnel: x[0] is normal, and is the log variance of the others."""
    precision, squares = math.exp(-x[0]), 0.0
    for i in range(1, x.size):
        squares += x[i] ** 2
    for i in range(1, gradient.size):
        gradient[i] = -precision * x[i]
    if gradient.size:
        gradient[0] = 0.5 * (precision * squares - (x.size - 1)) - x[0] / FUNNEL_SD**2
    return -0.5 * (precision * squares + (x.size - 1) * x[0] + (x[0] / FUNNEL_SD) ** 2)


@cached_density
def two_modes(x: Array, gradient: Array, data: Array) -> float:
    (mass_a, center_a, sd_a), (mass_b, center_b, sd_b) = MODES
    a = math.log(mass_a / sd_a) - 0.5 * ((x[0] - center_a) / sd_a) ** 2
    b = math.log(mass_b / sd_b) - 0.5 * ((x[0] - center_b) / sd_b) ** 2
    total = max(a, b) + math.log1p(math.exp(-abs(a - b)))
    if gradient.size:
        share = math.exp(a - total)
        gradient[0] = share * (center_a - x[0]) / sd_a**2 + (1 - share) * (center_b - x[0]) / sd_b**2
        gradient[1] = -x[1]
    return total - 0.5 * x[1] ** 2
