"""HMC as a first course writes it, in plain NumPy."""

import numpy as np
from numpy.random import Generator

from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator

STEPS = 10


def transition(target: Evaluator, x: Array, rng: Generator, step: float) -> tuple[Array, float]:
    """The next point, and the chance that it had of being a new one."""
    value, gradient = target.log_prob_and_grad(x)
    momentum, end, step = rng.standard_normal(x.size), x, step * rng.uniform(0.3, 1.0)
    initial_energy = momentum @ momentum / 2 - value
    for _ in range(STEPS):
        momentum = momentum + step / 2 * gradient
        end = end + step * momentum
        value, gradient = target.log_prob_and_grad(end)
        momentum = momentum + step / 2 * gradient
    error = momentum @ momentum / 2 - value - initial_energy
    chance = np.exp(-max(error, 0.0)) if np.isfinite(error) else 0.0
    return end if rng.random() < chance else x, chance


def kernel(target: Evaluator, x: Array, rng: Generator) -> Array:
    return transition(target, x, rng, 0.3)[0]


def sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator) -> Array:
    x, step, chain = target.initial_point(rng), 0.2, np.empty((warmup + draws, target.dim))
    for i in range(warmup + draws):
        chain[i], chance = transition(target, x, rng, step)
        x = chain[i]
        if i < warmup:
            step *= np.exp((chance - 0.8) / (10 + i) ** 0.5)
    return chain[warmup:]
