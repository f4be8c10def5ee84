"""Samplers that can cross between modes: by tempering, by particles, and by jumps between optima."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator

POWERS = np.array([1.0, 0.3, 0.08])  # of the density, on the rungs of a ladder


def _log_probs(target: Evaluator, points: Array) -> Array:
    return np.nan_to_num([target.log_prob(x) for x in points], nan=-np.inf, neginf=-np.inf)


def tempering(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    points = np.array([target.initial_point(rng) for _ in POWERS])
    values, chain = _log_probs(target, points), np.empty((warmup + draws, target.dim))
    steps = 2 / np.sqrt(target.dim * POWERS[:, None])
    for i in range(warmup + draws):
        proposals = points + steps * rng.standard_normal(points.shape)
        proposed = _log_probs(target, proposals)
        # A hot rung of heavy tails would be improper, so it is kept within reach.
        is_taken = -rng.exponential(size=POWERS.size) < POWERS * (proposed - values)
        is_taken[1:] &= np.abs(proposals[1:]).max(axis=1) < 200
        points[is_taken], values[is_taken] = proposals[is_taken], proposed[is_taken]
        cold, hot = i % 2, i % 2 + 1
        gain = (POWERS[cold] - POWERS[hot]) * (values[hot] - values[cold])
        if -rng.exponential() < gain and np.abs(points[cold]).max() < 200:
            points[[cold, hot]], values[[cold, hot]] = points[[hot, cold]], values[[hot, cold]]
        chain[i] = points[0]
    return chain[warmup:]


def particles(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    """Sequential Monte Carlo from a wide Gaussian, fitted to starting points, with one particle a draw."""
    starts = np.array([target.initial_point(rng) for _ in range(100)])
    center, width = starts.mean(axis=0), 1.5 * starts.std(axis=0)

    def log_base(points: Array) -> Array:
        return -0.5 * (((points - center) / width) ** 2).sum(axis=1)

    points = center + width * rng.standard_normal((draws, target.dim))
    while not (is_inside := np.isfinite(values := _log_probs(target, points))).any():
        points = center + width * rng.standard_normal(points.shape)
    kept = np.resize(np.flatnonzero(is_inside), draws)
    points, values = points[kept], values[kept]
    for before, power in pairwise(np.linspace(0, 1, 5) ** 2):
        if bug != "no weights":
            gains = (power - before) * (values - log_base(points))
            weights = np.exp(gains - gains.max())
            kept = rng.choice(draws, draws, p=weights / weights.sum())
            points, values = points[kept], values[kept]
        for _ in range(3):
            proposals = points + 1.7 / np.sqrt(target.dim) * points.std(axis=0) * rng.standard_normal(points.shape)
            proposed = _log_probs(target, proposals)
            gains = power * (proposed - values) + (1 - power) * (log_base(proposals) - log_base(points))
            is_taken = -rng.exponential(size=draws) < gains
            points[is_taken], values[is_taken] = proposals[is_taken], proposed[is_taken]
    return points


def jumper(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    """A random walk that now and then adds or subtracts the gap between two optima."""
    optima: list[Array] = []
    for _ in range(12 if target.dim < 5 else 0):
        found = minimize(lambda x: -max(-1e9, *_log_probs(target, x[None])), target.initial_point(rng))
        if found.success and all(np.linalg.norm(found.x - other) > 0.5 for other in optima):
            optima.append(found.x)
    x, chain = target.initial_point(rng), np.empty((warmup + draws, target.dim))
    value, drop = target.log_prob(x), np.diff(_log_probs(target, np.array(optima[:2]))).sum()
    for i in range(warmup + draws):
        side = rng.choice([-1, 0, 0, 0, 0, 1]) if len(optima) > 1 else 0
        proposal = x + (side * (optima[1] - optima[0]) if side else 2 / target.dim**0.5 * rng.standard_normal(x.size))
        proposed = target.log_prob(proposal)
        if -rng.exponential() < proposed - value - (side * drop if bug == "ignores heights" else 0.0):
            x, value = proposal, proposed
        chain[i] = x
    return chain[warmup:]


def starts_only(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    return np.array([target.initial_point(rng) for _ in range(draws)])
