"""Leapfrog integration of Hamiltonian dynamics with unit mass."""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inline
from pyinfer.engine.point import GRADIENT, LOG_DENSITY, Space, Y, evaluate
from pyinfer.engine.vectors import add_scaled, dot
from pyinfer.parameters import Array


@inline
def coefficients(step: float, rotate: bool) -> tuple[float, float]:
    """The kick and the drift of one step.

    With (tan(step / 2), sin(step)) a step turns a unit Gaussian by exactly `step` radians, wherever its centre
    is. That gives the gain of split HMC (arXiv 2207.07516) with no second integrator.
    """
    if rotate:
        return math.tan(step / 2), math.sin(step)
    return step / 2, step


@inline
def leapfrog(space: Space, point: Array, momentum: Array, kick: float, drift: float) -> None:
    add_scaled(momentum, kick, point[GRADIENT])
    add_scaled(point[Y], drift, momentum)
    evaluate(space, point, True)
    add_scaled(momentum, kick, point[GRADIENT])


@inline
def energy(point: Array, momentum: Array) -> float:
    """The Hamiltonian; infinite where the density or its gradient is undefined."""
    total = 0.5 * dot(momentum, momentum) - point[LOG_DENSITY, 0]
    return total if math.isfinite(total) else math.inf


@inline
def draw_momentum(momentum: Array, rng: Generator) -> None:
    for i in range(momentum.size):
        momentum[i] = rng.standard_normal()
