"""HMC in plain NumPy."""

import math

import numpy as np
from numpy.random import Generator

from pyinfer.parameters import Array
from pyinfer.target import Evaluator


def leapfrog(target: Evaluator, x: Array, p: Array, step: float, bug: str = "") -> tuple[Array, Array]:
    p = p + step / 2 * target.log_prob_and_grad(x)[1]
    x = x + step * (0.5 if bug == "half drift" else 1.0) * p
    return x, p + step / 2 * target.log_prob_and_grad(x)[1]


def _transition(
    target: Evaluator, x: Array, rng: Generator, step: float, covariance: Array, factor: Array, bug: str
) -> tuple[Array, float]:
    """`factor` is the Cholesky factor of the mass matrix, the inverse of `covariance`."""
    p = (factor.T if bug == "triangle" else factor) @ rng.standard_normal(x.size)
    value, gradient = target.log_prob_and_grad(x)
    moving = x if bug == "kinetic of position" else p
    initial_energy, end = moving @ covariance @ moving / 2 - value, x
    for _ in range(rng.integers(1, 5)):
        p = p + step / 2 * gradient
        end = end + step * (0.5 if bug == "half drift" else 1.0) * covariance @ p
        value, gradient = target.log_prob_and_grad(end)
        p = p + step / 2 * gradient
    error = p @ covariance @ p / 2 - value - initial_energy
    if math.isnan(error):
        return x, 1.0 if bug == "nan tunes up" else 0.0
    x = end if bug == "overwrites" and math.isfinite(error) else x
    return end if rng.exponential() > error else x, math.exp(-max(error, 0.0))


def kernel(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    identity = np.eye(x.size)
    return _transition(target, x, rng, 0.6, identity, identity, bug)[0]


def sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    """Tunes its step throughout warm-up, and fits a dense metric half way."""
    x, step, chain = target.initial_point(rng), 0.5, np.empty((warmup + draws, target.dim))
    covariance = factor = np.eye(target.dim)
    for i in range(warmup + draws):
        x, acceptance = _transition(target, x, rng, step, covariance, factor, bug)
        chain[i] = x
        if i < warmup:
            step *= math.exp((acceptance - 0.65) / (1 + i % (warmup // 2)) ** 0.5)
        if i == warmup // 2 and target.dim < 10:
            covariance = np.cov(chain[: i + 1].T) + 1e-6 * np.eye(target.dim)
            factor = np.linalg.cholesky(np.linalg.inv(covariance))
    return chain[warmup:]
