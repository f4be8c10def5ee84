"""Iterated importance resampling (Andrieu, Lee and Vihola 2018) from a Student t in whitened coordinates."""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inline, inner
from pyinfer.engine.point import LOG_DENSITY, Space, Y, copy_point, evaluate
from pyinfer.engine.vectors import dot
from pyinfer.kernels.move import Move, Scratch, Transition
from pyinfer.parameters import Array

DEGREES_OF_FREEDOM = 8


@inline
def _log_weight(point: Array, width: float) -> float:
    radius = dot(point[Y], point[Y]) / (width * width * DEGREES_OF_FREEDOM)
    return point[LOG_DENSITY, 0] + 0.5 * (DEGREES_OF_FREEDOM + point.shape[1]) * math.log1p(radius)


@inner
def independence_transition(
    space: Space, move: Move, point: Array, scratch: Scratch, rng: Generator
) -> Transition:
    """Pick among the current point and `move.limit` fresh proposals, each by its importance weight."""
    proposal = scratch.points[0]
    start = _log_weight(point, move.step)
    total = 1.0
    for _ in range(move.limit):
        chi_square = 0.0
        for _ in range(DEGREES_OF_FREEDOM):
            chi_square += rng.standard_normal() ** 2
        width = move.step * math.sqrt(DEGREES_OF_FREEDOM / chi_square)
        for i in range(point.shape[1]):
            proposal[Y, i] = width * rng.standard_normal()
        evaluate(space, proposal, False)
        weight = math.exp(min(_log_weight(proposal, move.step) - start, 700.0))
        total += weight
        if rng.random() * total < weight:
            copy_point(point, proposal)
    return Transition(1.0 - 1.0 / total, math.nan, math.nan, float(move.limit), 0.0, 0.0)
