"""Hamiltonian Monte Carlo with a jittered integration time (Neal 2011), and steps that can refine themselves.

No one step suits both the bulk and a stiff tail, where a chain would stick. With `halvings`, a trajectory whose
energy error is too large is tried again with half the step. The proposal is then valid only if the same search,
run backwards from its end, would stop at the same step; that check keeps the kernel reversible.
"""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inner
from pyinfer.engine.point import LOG_DENSITY, Space, copy_point
from pyinfer.engine.vectors import copy
from pyinfer.kernels.integrators import coefficients, draw_momentum, energy, leapfrog
from pyinfer.kernels.metropolis import accept_or_stay
from pyinfer.kernels.move import DIVERGENT_ENERGY_ERROR, Hmc, Scratch, Transition
from pyinfer.parameters import Array

COARSE_ENERGY_ERROR = 1.5


@inner
def _integrate(
    space: Space, point: Array, momentum: Array, step: float, steps: int, rotate: bool
) -> tuple[float, float, int]:
    """Returns the energy error, the part of it that is the step's fault, and the steps taken."""
    kick, drift = coefficients(step, rotate)
    initial_energy, error = energy(point, momentum), 0.0
    for taken in range(1, steps + 1):
        leapfrog(space, point, momentum, kick, drift)
        if point[LOG_DENSITY, 0] == -math.inf:
            # An accurate path that leaves the support has met a wall, and would at any step.
            return math.inf, error, taken
        error = energy(point, momentum) - initial_energy
    return error, error, steps


@inner
def _accuracy(fault: float, taken: int, error: float) -> float:
    """The acceptance rate that errors of this size and of either sign have, which is less noisy than one's own."""
    if taken == 1 and error == math.inf:
        return 0.0
    return 2.0 / (1.0 + math.exp(abs(fault)))


@inner
def hmc_transition(space: Space, move: Hmc, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    duration = move.time * (1.0 + move.jitter * (2.0 * rng.random() - 1.0))
    steps = max(1, math.ceil(min(duration / move.step - 1e-9, move.most_steps)))
    step = min(duration / steps, move.step)
    proposal, ghost = scratch.points[0], scratch.points[1]
    drawn, momentum, ghost_momentum = scratch.momenta[0], scratch.momenta[1], scratch.momenta[2]
    draw_momentum(drawn, rng)

    level, work, error, accuracy = 0, 0, 0.0, 0.0
    while True:
        copy_point(proposal, point)
        copy(momentum, drawn)
        error, fault, taken = _integrate(space, proposal, momentum, step / (1 << level), steps << level, move.rotate)
        work += taken
        accuracy = _accuracy(fault, taken, error) if level == 0 else accuracy
        if abs(fault) <= COARSE_ENERGY_ERROR or level == move.halvings:
            break
        level += 1
    is_reversible = error < DIVERGENT_ENERGY_ERROR
    for coarser in range(level if is_reversible else 0):
        copy_point(ghost, proposal)
        copy(ghost_momentum, momentum)
        _, fault, taken = _integrate(
            space, ghost, ghost_momentum, -step / (1 << coarser), steps << coarser, move.rotate
        )
        work += taken
        if abs(fault) <= COARSE_ENERGY_ERROR:
            is_reversible = False
            break

    initial_energy = energy(point, drawn)
    moved, probability = accept_or_stay(point, proposal, -error if is_reversible else -math.inf, rng)
    diverged = 1.0 if error > DIVERGENT_ENERGY_ERROR else 0.0
    return Transition(
        probability, initial_energy + (error if moved else 0.0), error, float(work), 0.0, diverged, accuracy
    )
