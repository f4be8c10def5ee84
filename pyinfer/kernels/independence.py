"""Independence Metropolis from a Student t about the frame's centre.

A draw costs one density and no gradient. The move swaps the point with a fresh one whose energy is minus
its log density under the t, so it has a Hamiltonian to report, as HMC does.
"""

import math

from numpy.random import Generator

from pyinfer.engine.elementary import log
from pyinfer.engine.jit import inline
from pyinfer.engine.point import LOG_DENSITY, Space, Y, evaluate
from pyinfer.engine.vectors import dot
from pyinfer.kernels.metropolis import accept_or_stay
from pyinfer.kernels.move import Independence, Scratch, Transition
from pyinfer.parameters import Array


@inline
def proposal_energy(squared_radius: float, dim: int, degrees: float) -> float:
    return 0.5 * (degrees + dim) * log(1.0 + squared_radius / degrees)


@inline
def independence_transition(
    space: Space, move: Independence, point: Array, scratch: Scratch, rng: Generator
) -> Transition:
    proposal, dim, degrees = scratch.points[0], point.shape[1], move.degrees
    width = math.sqrt(0.5 * degrees / rng.standard_gamma(0.5 * degrees))
    for i in range(dim):
        proposal[Y, i] = width * rng.standard_normal()
    here, there = dot(point[Y], point[Y]), dot(proposal[Y], proposal[Y])
    before, after = proposal_energy(there, dim, degrees) - point[LOG_DENSITY, 0], math.inf
    if max(here, there) < move.radius**2:
        after = proposal_energy(here, dim, degrees) - evaluate(space, proposal, False)
    moved, probability = accept_or_stay(point, proposal, before - after, rng)
    return Transition(probability, after if moved else before, after - before, 1.0, 0.0, 0.0, probability)
