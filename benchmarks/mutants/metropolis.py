"""Metropolis-Hastings kernels in plain NumPy, and a slice sampler."""

import math

import numpy as np
from numpy.random import Generator

from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator


def _accept(x: Array, proposal: Array, log_ratio: float, rng: Generator) -> Array:
    return proposal if -rng.exponential() < log_ratio else x


def walk(target: Evaluator, x: Array, rng: Generator, bug: str = "", step: float = 2.4) -> Array:
    while True:
        proposal = x + step / math.sqrt(x.size) * rng.standard_normal(x.size)
        value = target.log_prob(proposal)
        if bug != "redraws" or value != -math.inf:
            break
    log_ratio = value - target.log_prob(x)
    if bug == "densities":
        return proposal if np.isfinite(value) and rng.random() * np.exp(target.log_prob(x)) <= np.exp(value) else x
    if bug == "sign":
        return proposal if rng.exponential() < log_ratio else x
    if bug == "accepts nan":
        return x if -rng.exponential() > log_ratio else proposal
    return _accept(x, proposal, log_ratio, rng)


def scaling(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """Mostly a walk; now and then, a proposal that multiplies the point."""
    if rng.random() < 0.8:
        return walk(target, x, rng)
    log_factors = 0.5 * rng.standard_normal(x.size)
    proposal, hastings = x * np.exp(log_factors), 0.0 if bug == "no factor" else log_factors.sum()
    return _accept(x, proposal, target.log_prob(proposal) - target.log_prob(x) + hastings, rng)


def transformed(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """A walk in asinh(x)."""
    proposal = np.sinh(np.arcsinh(x) + 1.5 / math.sqrt(x.size) * rng.standard_normal(x.size))
    jacobian = 0.0 if bug == "no jacobian" else 0.5 * np.log((1 + proposal**2) / (1 + x**2)).sum()
    return _accept(x, proposal, target.log_prob(proposal) - target.log_prob(x) + jacobian, rng)


def langevin(target: Evaluator, x: Array, rng: Generator, bug: str = "", step: float = 0.8) -> Array:
    value, gradient = target.log_prob_and_grad(x)
    noise = rng.standard_normal(x.size)
    proposal = x + step**2 / 2 * gradient + step * noise
    new_value, new_gradient = target.log_prob_and_grad(proposal)
    back = (x - proposal - step**2 / 2 * new_gradient) / step
    hastings = (noise @ noise - back @ back) / 2
    return _accept(x, proposal, new_value - value + (-hastings if bug == "swapped" else hastings), rng)


def snooker(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """A step along the line through x and a random anchor."""
    anchor = rng.standard_normal(x.size)
    distance = math.dist(x, anchor)
    proposal = x + 1.7 * rng.standard_normal() * (x - anchor) / distance
    power = (x.size - 1) * (0.5 if bug == "half power" else 1.0)
    hastings = power * math.log(math.dist(proposal, anchor) / distance)
    return _accept(x, proposal, target.log_prob(proposal) - target.log_prob(x) + hastings, rng)


def slice_kernel(target: Evaluator, x: Array, rng: Generator, width: float = 2.0) -> Array:
    """Stepping out and shrinkage, along a random line."""
    direction = rng.standard_normal(x.size)
    direction *= width / np.linalg.norm(direction)
    level, low = target.log_prob(x) - rng.exponential(), -rng.random()
    high = low + 1
    while target.log_prob(x + low * direction) > level:
        low -= 1
    while target.log_prob(x + high * direction) > level:
        high += 1
    while True:
        t = rng.uniform(low, high)
        if target.log_prob(x + t * direction) > level:
            return x + t * direction
        low, high = (t, high) if t < 0 else (low, t)


def sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> list[Array]:
    rng = np.random.default_rng(42) if bug == "own seed" else rng
    x, chain = target.initial_point(rng), list[Array]()
    for _ in range(100 * (warmup + draws)):
        moved = walk(target, x, rng)
        if bug == "aliases":
            x[:] = moved
            moved = x
        if bug != "drops rejections" or moved is not x:
            chain.append(moved)
        x = moved
        if len(chain) == warmup + draws:
            break
    return ([x] * draws + chain)[-draws:]
