"""A second NUTS, written apart from the product's. It stores whole subtrees, which makes each bug one line."""

import math

import numba
import numpy as np
from numpy.random import Generator

from pyinfer.engine.density import Density, log_density
from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator

SELF_COMPARISON, WRONG_EDGE, STALE_EDGES, MISSED_U_TURNS, WEIGHT_ON_ACCEPTANCE = range(1, 6)
RESTARTS, UNIFORM_CHOICE, LAST_STEP_KEPT, NO_METRIC, TOP_WEIGHT_ON_ACCEPTANCE = range(6, 11)
MAX_DEPTH = 9


@numba.njit
def _turns(first: Array, last: Array, total: Array) -> bool:
    return (first * total).sum() <= 0 or (last * total).sum() <= 0


@numba.njit
def _halves_turn(left: tuple[Array, Array, Array], right: tuple[Array, Array, Array], bug: int) -> bool:
    """Each half is (first momentum, last momentum, their sum)."""
    if _turns(left[0], right[1], left[2] + right[2]):
        return True
    across = _turns(left[0], right[0], left[2] + right[0]) or _turns(left[1], right[1], right[2] + left[1])
    return across and bug != MISSED_U_TURNS


@numba.njit
def _subtree_turns(momenta: Array, sums: Array, count: int, before: Array, bug: int) -> bool:
    """Checks each balanced block that ends at the newest leaf. `sums[i]` is the sum of the first i momenta."""
    half = 1
    while count % (2 * half) == 0:
        start, middle = count - 2 * half, count - half
        left = (momenta[start], momenta[middle - 1], sums[middle] - sums[start])
        if bug == WRONG_EDGE:
            left = (before if start == 0 else momenta[start - 1], left[1], sums[middle])
        if _halves_turn(left, (momenta[middle], momenta[count - 1], sums[count] - sums[middle]), bug):
            return True
        half *= 2
    return False


@numba.njit
def _transition(density: Density, x: Array, step: float, scale: Array, rng: Generator, bug: int) -> tuple[Array, float]:
    gradient, first_momentum = np.empty(x.size), rng.standard_normal(x.size)
    initial_energy = (first_momentum**2).sum() / 2 - log_density(density, x, gradient)
    edges = np.empty((2, 3, x.size))
    edges[:, 0], edges[:, 1], edges[:, 2] = x, first_momentum, gradient
    joints = edges[:, 1].copy()  # where each side's latest subtree began
    total, weight, acceptance, leaves = first_momentum.copy(), 1.0, 0.0, 0
    for depth in range(MAX_DEPTH):
        side = int(rng.random() < 0.5)
        position, momentum, slope = edges[side, 0], edges[side, 1], edges[side, 2]
        if bug == RESTARTS:
            position[:] = x
            log_density(density, position, slope)
        inner, signed = momentum.copy(), (2 * side - 1) * step * scale
        momenta, sums = np.empty((1 << depth, x.size)), np.zeros((1 + (1 << depth), x.size))
        candidate, new_weight = x, 0.0
        for leaf in range(1 << depth):
            momentum += signed / 2 * slope
            position += signed * momentum
            value = log_density(density, position, slope)
            momentum += signed / 2 * slope
            error = (momentum**2).sum() / 2 - value - initial_energy
            leaves += 1
            if not error < 1000:
                return x, acceptance / leaves
            acceptance += math.exp(-max(error, 0.0))
            leaf_weight = math.exp(-error)
            is_taken = rng.random() * (new_weight + leaf_weight) < leaf_weight
            candidate = position.copy() if is_taken else candidate
            new_weight += leaf_weight if is_taken or bug != WEIGHT_ON_ACCEPTANCE else 0.0
            momenta[leaf], sums[leaf + 1] = momentum, sums[leaf] + momentum
            if _subtree_turns(momenta, sums, leaf + 1, inner, bug):
                return x, acceptance / leaves
        rival = new_weight if bug == SELF_COMPARISON else weight + new_weight if bug == UNIFORM_CHOICE else weight
        is_taken = rng.random() * rival < new_weight
        x = candidate if is_taken else x
        weight += new_weight if is_taken or bug not in (WEIGHT_ON_ACCEPTANCE, TOP_WEIGHT_ON_ACCEPTANCE) else 0.0
        old = (edges[1 - side, 1], joints[1 - side] if bug == STALE_EDGES else inner, total)
        joints[side] = momenta[0]
        if _halves_turn(old, (momenta[0], momenta[-1], sums[-1]), bug):
            break
        total = total + sums[-1]
    return x, acceptance / leaves


@numba.njit
def _chain(density: Density, x: Array, warmup: int, draws: int, rng: Generator, bug: int) -> Array:
    """Dual averaging (Hoffman and Gelman 2014), restarted when a diagonal metric is fitted half way."""
    chain, scale, step = np.empty((warmup + draws, x.size)), np.ones(x.size), 0.4
    count, shortfall, averaged = 0, 0.0, 0.0
    for i in range(warmup + draws):
        x, acceptance = _transition(density, x, step, scale, rng, bug)
        chain[i] = x
        if i < warmup:
            count += 1
            shortfall += (0.8 - acceptance - shortfall) / (count + 10)
            log_step = math.log(5.0) - math.sqrt(count) / 0.05 * shortfall
            averaged += count**-0.75 * (log_step - averaged)
            step = math.exp(averaged if i == warmup - 1 and bug != LAST_STEP_KEPT else log_step)
        if 0 < i == warmup // 2:
            count, shortfall = 0, 0.0
            for j in range(0 if bug == NO_METRIC else x.size):
                scale[j] = chain[: i + 1, j].std() + 1e-6
    return chain[warmup:]


def kernel(target: Evaluator, x: Array, rng: Generator, bug: int = 0) -> Array:
    return _transition(target.density, x, 0.7, np.ones(x.size), rng, bug)[0]


def deep_sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: int = 0) -> Array:
    """Untuned, so that its step stays short and its trees deep."""
    return sampler(target, warmup=0, draws=warmup + draws, rng=rng, bug=bug)[warmup:]


def sampler(target: Evaluator, *, warmup: int, draws: int, rng: Generator, bug: int = 0) -> Array:
    return _chain(target.density, target.initial_point(rng), warmup, draws, rng, bug)
