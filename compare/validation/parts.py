"""Checks for the parts of a sampler: a gradient, and an integrator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, Verdict
from compare.validation.targets import exact_target
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.target import Target
from pyinfer.target.checks import describe_derivative, noise_level, worst_derivative
from pyinfer.target.evaluator import Evaluator, central_differences

Integrator = Callable[[Evaluator, Array, Array, float], tuple[Array, Array]]
TOLERANCE = 1e-5


def check_gradient(
    target: Target | Callable[[Array], float],
    grad: Callable[[Array], ArrayLike] | None = None,
    points: ArrayLike | None = None,
    *,
    seed: int = 1,
) -> Verdict:
    """Compare a gradient with finite differences: a `Target`'s, or `grad` for a plain function at `points`."""
    rows = None if points is None else np.atleast_2d(np.asarray(points, dtype=float))
    if not isinstance(target, Target):
        if grad is None or rows is None:
            raise InputError("with a plain function, give its gradient and one or more points")
        target = Target(target, rows.shape[1], grad=grad)
    if not target.has_gradient:
        raise InputError("this target has no gradient to check")
    rng = np.random.default_rng(seed)
    places = [target.initial_point(rng) for _ in range(10)] if rows is None else list(target.unconstrain(rows))

    found = [(x, *worst_derivative(target, x)) for x in places if np.isfinite(target.log_prob(x))]
    found = [entry for entry in found if not np.isnan(entry[2].error)]
    if not found:
        return Verdict(INCONCLUSIVE, "the density is not finite around any of the points")
    x, coordinate, slope = max(found, key=lambda entry: entry[2].error)
    if slope.error > 10 * TOLERANCE:
        return Verdict(DISAGREE, describe_derivative(target, x, coordinate, slope))
    if any(noise_level(target.log_prob, x) > TOLERANCE * 1e-3 * (1 + abs(target.log_prob(x))) for x, *_ in found):
        return Verdict(INCONCLUSIVE, "the density is too noisy for finite differences; is it in single precision?")
    return Verdict(AGREE, f"the gradient matches finite differences at {len(found)} points")


def check_integrator(integrator: Integrator, *, order: int = 2, seed: int = 1) -> Verdict:
    """Check one step `integrator(target, x, p, step) -> (x, p)`, with unit mass, for what HMC needs of it."""
    rng, faults, orders = np.random.default_rng(seed), {}, []
    for name in "correlated normal", "banana", "skewed":
        target = Evaluator(exact_target(name).target)

        def step(state: Array, size: float, target: Any = target) -> Array:
            return np.concatenate(integrator(target, state[:2].copy(), state[2:].copy(), size))

        def energy_error(state: Array, size: float, target: Any = target) -> float:
            end = state
            for _ in range(round(0.4 / size)):
                end = step(end, size)
            return (
                target.log_prob(state[:2]) - target.log_prob(end[:2]) + (end[2:] @ end[2:] - state[2:] @ state[2:]) / 2
            )

        states = [np.append(target.initial_point(rng), rng.standard_normal(2)) for _ in range(8)]
        flip = np.array([1, 1, -1, -1])
        missed = max(np.abs(flip * step(flip * step(state, 0.2), 0.2) - state).max() for state in states)
        jacobians = [central_differences(lambda state: step(state, 0.2), state) for state in states]
        swelling = np.abs(np.linalg.det(jacobians) - 1).max()
        coarse, fine = (np.linalg.norm([energy_error(state, size) for state in states]) for size in (0.05, 0.025))
        orders.append(order if fine < 1e-11 else float(np.log2(coarse / fine)))
        if not missed < 1e-9:
            faults["reversible"] = f"it is not reversible: stepping back misses the start by {missed:.2g}"
        if not swelling < TOLERANCE:
            faults["volume"] = f"it does not keep volume: a step changes it by {swelling:.2g}"
        if not orders[-1] > order - 0.3:
            faults["order"] = f"its energy error falls as step^{orders[-1]:.1f}, not step^{order}"
    if faults:
        hint = "HMC stays exact, but slow: is the position moved by a full step?" if set(faults) == {"order"} else ""
        return Verdict(DISAGREE, "; ".join(faults.values()), hint)
    return Verdict(AGREE, f"it is reversible and keeps volume, and its energy error falls as step^{min(orders):.1f}")
