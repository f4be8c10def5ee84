"""Bugs of kinds that no target was chosen for, to show what the validator misses as well as what it finds."""

import math

import numpy as np
from numpy.random import Generator

from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator


def adaptive(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: str = "") -> Array:
    """A random walk that tunes its step in warm-up."""
    x, step, chain = target.initial_point(rng), 1.0, np.empty((warmup + draws, target.dim))
    value, rejections = target.log_prob(x), 0
    for i in range(warmup + draws):
        proposal = x + step * rng.standard_normal(x.size)
        proposed = target.log_prob(proposal)
        is_taken = -rng.exponential() < proposed - value
        if bug == "escapes" and rejections >= 12 and math.isfinite(proposed):
            is_taken = True
        if is_taken:
            x, value = proposal, proposed
        rejections = 0 if is_taken else rejections + 1
        if i < warmup or bug == "adapts for ever":
            step *= math.exp((is_taken - 0.3) * (0.3 if bug == "adapts for ever" else 2 / (10 + i) ** 0.6))
        if bug == "restarts" and i % 2000 == 1999:
            value = target.log_prob(x := target.initial_point(rng))
        chain[i] = x
    return chain[warmup:]


def second_try(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """Delayed rejection: after a bold proposal fails, a timid one."""
    here, bold = target.log_prob(x), x + 4 / math.sqrt(x.size) * rng.standard_normal(x.size)
    there = max(-math.inf, target.log_prob(bold))
    if -rng.exponential() < there - here:
        return bold
    timid = x + 1.5 / math.sqrt(x.size) * rng.standard_normal(x.size)
    gain = (value := target.log_prob(timid)) - here
    if bug != "no correction":
        if not value > there:
            return x
        gain += (math.dist(x, bold) ** 2 - math.dist(timid, bold) ** 2) * x.size / 32
        gain += math.log(-math.expm1(there - value)) - math.log(-math.expm1(there - here))
    return timid if -rng.exponential() < gain else x


def several_tries(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """Multiple-try Metropolis, with three proposals."""

    def around(center: Array, count: int) -> tuple[Array, Array]:
        points = center + 3 / math.sqrt(x.size) * rng.standard_normal((count, x.size))
        return points, np.array([max(-math.inf, target.log_prob(point)) for point in points])

    points, values = around(x, 3)
    chosen = points[np.argmax(values + rng.gumbel(size=3))]
    behind = np.append(around(x if bug == "same centre" else chosen, 2)[1], target.log_prob(x))
    return chosen if -rng.exponential() < np.logaddexp.reduce(values) - np.logaddexp.reduce(behind) else x


def slices(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """Shrinkage within one interval, which must be placed at random about the point."""
    direction = rng.standard_normal(x.size)
    direction *= 4 / np.linalg.norm(direction)
    level, low = target.log_prob(x) - rng.exponential(), -0.5 if bug == "centred" else -rng.random()
    high = low + 1
    while not target.log_prob(x + (t := rng.uniform(low, high)) * direction) > level:
        low, high = (t, high) if t < 0 else (low, t)
    return x + t * direction


def by_coordinate(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """Metropolis within Gibbs, on up to three coordinates a sweep."""
    start = value = target.log_prob(x)
    for i in rng.permutation(x.size)[:3]:
        proposal = x.copy()
        proposal[i] += 2.4 * rng.standard_normal()
        proposed = target.log_prob(proposal)
        if -rng.exponential() < proposed - (start if bug == "stale" else value):
            x, value = proposal, proposed
    return x


def capped(target: Evaluator, x: Array, rng: Generator, bug: str = "") -> Array:
    """A random walk whose log ratio is clipped, as a guard against overflow."""
    proposal = x + 2.4 / math.sqrt(x.size) * rng.standard_normal(x.size)
    gain = target.log_prob(proposal) - target.log_prob(x)
    gain = max(gain, -10.0) if bug == "floor" and math.isfinite(gain) else gain
    return proposal if -rng.exponential() < gain else x
