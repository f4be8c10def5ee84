"""A second HMC, written apart from the product's."""

import math

import numba
import numpy as np
from numpy.random import Generator

from pyinfer.engine.density import Density, log_density
from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator

WRONG_TRIANGLE, KINETIC_OF_POSITION, HALF_DRIFT, OVERWRITES, NAN_TUNES_UP = range(1, 6)


def leapfrog(target: Evaluator, x: Array, p: Array, step: float, bug: int = 0) -> tuple[Array, Array]:
    p = p + step / 2 * target.log_prob_and_grad(x)[1]
    x = x + step * (0.5 if bug == HALF_DRIFT else 1.0) * p
    return x, p + step / 2 * target.log_prob_and_grad(x)[1]


@numba.njit
def _transition(
    density: Density, x: Array, rng: Generator, step: float, covariance: Array, factor: Array, bug: int
) -> tuple[Array, float]:
    """`factor` is the Cholesky factor of the mass matrix, the inverse of `covariance`."""
    noise, gradient = rng.standard_normal(x.size), np.empty(x.size)
    p = noise @ factor if bug == WRONG_TRIANGLE else factor @ noise
    moving = x if bug == KINETIC_OF_POSITION else p
    initial_energy, end = moving @ covariance @ moving / 2 - log_density(density, x, gradient), x
    for _ in range(rng.integers(1, 5)):
        p = p + step / 2 * gradient
        end = end + step * (0.5 if bug == HALF_DRIFT else 1.0) * (covariance @ p)
        value = log_density(density, end, gradient)
        p = p + step / 2 * gradient
    error = p @ covariance @ p / 2 - value - initial_energy
    if math.isnan(error):
        return x, 1.0 if bug == NAN_TUNES_UP else 0.0
    x = end if bug == OVERWRITES and math.isfinite(error) else x
    return end if rng.exponential() > error else x, math.exp(-max(error, 0.0))


@numba.njit
def _chain(density: Density, x: Array, warmup: int, draws: int, rng: Generator, bug: int) -> Array:
    """Tunes its step throughout warm-up, and fits a dense metric half way."""
    step, chain = 0.5, np.empty((warmup + draws, x.size))
    covariance = factor = np.eye(x.size)
    for i in range(warmup + draws):
        x, acceptance = _transition(density, x, rng, step, covariance, factor, bug)
        chain[i] = x
        if i < warmup:
            step *= math.exp((acceptance - 0.65) / (1 + i % (warmup // 2)) ** 0.5)
        if i == warmup // 2 and x.size < 10:
            centered = chain[:i] - chain[:i].sum(axis=0) / i
            covariance = centered.T @ centered / i + 1e-6 * np.eye(x.size)
            factor = np.ascontiguousarray(np.linalg.cholesky(np.linalg.inv(covariance)))
    return chain[warmup:]


def kernel(target: Evaluator, x: Array, rng: Generator, bug: int = 0) -> Array:
    identity = np.eye(x.size)
    return _transition(target.density, x, rng, 0.6, identity, identity, bug)[0]


def sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: int = 0) -> Array:
    return _chain(target.density, target.initial_point(rng), warmup, draws, rng, bug)
