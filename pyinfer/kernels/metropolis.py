"""Random-walk Metropolis. The frame carries the proposal's shape, so the step is isotropic."""

import math

from numpy.random import Generator

from pyinfer.engine.elementary import exp
from pyinfer.engine.jit import inline, inner
from pyinfer.engine.point import LOG_DENSITY, Space, Y, copy_point, evaluate
from pyinfer.kernels.move import Scratch, Transition, Walk
from pyinfer.parameters import Array


@inline
def accept_or_stay(point: Array, proposal: Array, log_ratio: float, rng: Generator) -> tuple[bool, float]:
    """The Metropolis step. Returns whether it moved, and the probability that it had of moving."""
    probability = exp(min(log_ratio, 0.0)) if log_ratio > -700.0 else 0.0  # NaN too is rejected
    moved = rng.random() < probability
    if moved:
        copy_point(point, proposal)
    return moved, probability


@inner
def walk_transition(space: Space, move: Walk, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    proposal, total = scratch.points[0], 0.0
    for _ in range(move.steps):
        for i in range(point.shape[1]):
            proposal[Y, i] = point[Y, i] + move.step * rng.standard_normal()
        log_ratio = evaluate(space, proposal, False) - point[LOG_DENSITY, 0]
        total += accept_or_stay(point, proposal, log_ratio, rng)[1]
    return Transition(total / move.steps, math.nan, math.nan, float(move.steps), 0.0, 0.0, total / move.steps)
