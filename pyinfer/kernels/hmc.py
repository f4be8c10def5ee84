"""Hamiltonian Monte Carlo with a jittered integration time (Neal 2011)."""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inner
from pyinfer.engine.point import LOG_DENSITY, Space, copy_point
from pyinfer.kernels.integrators import coefficients, draw_momentum, energy, leapfrog
from pyinfer.kernels.metropolis import accept_or_stay
from pyinfer.kernels.move import DIVERGENT_ENERGY_ERROR, Move, Scratch, Transition
from pyinfer.parameters import Array


@inner
def hmc_transition(space: Space, move: Move, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    duration = move.length * (1.0 + move.jitter * (2.0 * rng.random() - 1.0))
    steps = max(1, math.ceil(min(duration / move.step - 1e-9, move.limit)))
    kick, drift = coefficients(min(duration / steps, move.step), move.rotate)

    proposal, momentum = scratch.points[0], scratch.momenta[0]
    copy_point(proposal, point)
    draw_momentum(momentum, rng)
    initial_energy = energy(point, momentum)
    taken = 0
    while taken < steps and proposal[LOG_DENSITY, 0] > -math.inf:
        leapfrog(space, proposal, momentum, kick, drift)
        taken += 1
    error = energy(proposal, momentum) - initial_energy

    moved, probability = accept_or_stay(point, proposal, -error, rng)
    diverged = 1.0 if error > DIVERGENT_ENERGY_ERROR else 0.0
    final_energy = initial_energy + error if moved else initial_energy
    return Transition(probability, final_energy, error, float(taken), 0.0, diverged)
