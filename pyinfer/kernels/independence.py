"""Independence Metropolis from a Student t, for a posterior that its frame makes nearly a unit Gaussian.

A draw then costs one density and no gradient. The move swaps the point with a fresh one whose energy is minus
its log density under the t, so it has a Hamiltonian to report, as HMC does.
"""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inline
from pyinfer.engine.point import LOG_DENSITY, Space, Y, evaluate
from pyinfer.engine.vectors import dot
from pyinfer.kernels.metropolis import accept_or_stay
from pyinfer.kernels.move import Scratch, Transition
from pyinfer.parameters import Array


@inline
def _degrees(dim: int) -> float:
    """Few enough to cover a skewed tail. They grow with `dim`, or the radius would stray from a Gaussian's."""
    return 18.0 + 3.0 * dim


@inline
def proposal_energy(squared_radius: float, dim: int) -> float:
    return 0.5 * (_degrees(dim) + dim) * math.log(1.0 + squared_radius / _degrees(dim))


@inline
def independence_transition(space: Space, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    proposal, dim = scratch.points[0], point.shape[1]
    width = math.sqrt(0.5 * _degrees(dim) / rng.standard_gamma(0.5 * _degrees(dim)))
    for i in range(dim):
        proposal[Y, i] = width * rng.standard_normal()
    before = proposal_energy(dot(proposal[Y], proposal[Y]), dim) - point[LOG_DENSITY, 0]
    after = proposal_energy(dot(point[Y], point[Y]), dim) - evaluate(space, proposal, False)
    moved, probability = accept_or_stay(point, proposal, before - after, rng)
    return Transition(probability, after if moved else before, after - before, 1.0, 0.0, 0.0, probability)
