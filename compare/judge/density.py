"""Whether Python and Stan have the same density. This tells a wrong model from a wrong sampler."""

from copy import copy

import numpy as np

from compare.backends.stan.cmdstan import CmdStanProgram
from compare.backends.stan.in_process import StanTransform
from compare.backends.stan.program import bracketed, match_columns
from compare.results import DensityCheck
from pyinfer.driver import sample
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.target import Target

TOLERANCE = 1e-6
# Two correct adaptive solvers, or one against quadrature, differ by about their own tolerance.
SOLVER_TOLERANCE = 1e-4
LEAST_POINTS = 20


def probe_points(target: Target, seed: int) -> Array:
    """Unconstrained points in the bulk, three and six times as far out, and where chains start."""
    rng = np.random.default_rng(seed)
    target = copy(target)
    target.trusts_gradient = True  # Stan's is about to judge it, and more sharply
    short = sample(target, "nuts", chains=2, warmup=200, draws=40, seed=seed, max_depth=6, progress=False, check=False)
    rows = short.draws[:, ::5][..., short.sampled].reshape(16, -1)
    starts = [target.initial_point(rng) for _ in range(8)]
    try:
        bulk = target.unconstrain(rows)
    except InputError:  # a wrong density can send a chain onto a bound
        bulk = np.array([target.initial_point(rng) for _ in rows])
    center, spread = bulk.mean(axis=0), np.where(bulk.std(axis=0) > 0, bulk.std(axis=0), 1e-3)
    tails = center + np.repeat([3, 6], 8)[:, None] * spread * rng.standard_normal(bulk.shape)
    return np.vstack([bulk, np.clip(tails, bulk.min(axis=0) - 10, bulk.max(axis=0) + 10), starts])


def check_density(target: Target, stan: CmdStanProgram, points: Array) -> DensityCheck:
    pairs = [target.log_prob_and_grad(x) for x in points]
    ours, our_gradients = (np.array([value for value, _ in pairs]), np.array([gradient for _, gradient in pairs]))
    order, names = _stan_order(target, stan)
    stan_points = points[:, np.argsort(order)]
    theirs, their_gradients = stan.log_density(stan_points)
    their_gradients = their_gradients[:, order]

    finite = np.isfinite(ours) & np.isfinite(theirs)
    # Where the density is all but zero, one side may overflow before the other.
    alone = [np.where(finite, -np.inf, side - side[finite].max(initial=-np.inf)) > -1e3 for side in (ours, theirs)]
    if finite.sum() < LEAST_POINTS / 2 or np.any(alone):
        where = int(np.argmax(np.any(alone, axis=0) if np.any(alone) else ~finite))
        point = np.array2string(target.constrain(points[where])[: target.dim], precision=4, threshold=12)
        message = f"the supports differ: at {point} Python gives {ours[where]:.6g} and Stan {theirs[where]:.6g}"
        return DensityCheck(False, message, len(points), np.nan, np.nan, None)

    ours, theirs, our_gradients, their_gradients = (a[finite] for a in (ours, theirs, our_gradients, their_gradients))
    tolerance = SOLVER_TOLERANCE if stan.uses_solver else TOLERANCE
    offset, value_error = _offset_and_error(ours, theirs)
    gradient_errors = _gradient_errors(our_gradients, their_gradients)
    gradient_tolerance = 10 * tolerance if target.has_gradient else 1e-3
    gradient_error = float(gradient_errors.max()) if target.has_gradient else None
    count = int(finite.sum())
    if value_error <= tolerance and (gradient_error or 0.0) <= gradient_tolerance:
        message = f"at {count} points the log densities differ by one constant, to {value_error:.1g}"
        message += "" if gradient_error is None else f", and the gradients match to {gradient_error:.1g}"
        return DensityCheck(True, message, count, offset, value_error, gradient_error)

    wrong = np.argsort(-gradient_errors)[: max(1, np.count_nonzero(gradient_errors > gradient_tolerance))]
    listed = ", ".join(names[i] for i in wrong[:6]) + (f" and {wrong.size - 6} more" if wrong.size > 6 else "")
    if value_error <= tolerance:
        message = f"the log densities match, but Python's gradient is wrong for {listed}"
    else:
        bare = stan.log_density(stan_points[finite], jacobian=False)[1][:, order]
        if _gradient_errors(our_gradients, bare)[wrong].max() <= gradient_tolerance:
            message = f"Python's log density is missing the Jacobian for {listed}"
        elif _gradient_errors(our_gradients, 2 * their_gradients - bare)[wrong].max() <= gradient_tolerance:
            message = f"Python's log density counts the Jacobian twice for {listed}: a Target's bounds already add it"
        else:
            message = f"the log densities differ by more than a constant ({value_error:.2g}), in {listed}"
    return DensityCheck(False, message, count, offset, value_error, gradient_error)


def _stan_order(target: Target, stan: CmdStanProgram) -> tuple[Array, list[str]]:
    """Each of the target's unconstrained coordinates' place among Stan's, and its name."""
    if isinstance(target.transform, StanTransform):
        return np.arange(target.dim), target.transform.coordinates
    stan_names = stan.parameter_names
    order = match_columns(stan_names, [parameter for parameter in target.parameters if not parameter.derived])
    if extra := [bracketed(name) for i, name in enumerate(stan_names) if i not in set(order.tolist())]:
        raise InputError(f"the Python target lacks Stan's parameters {', '.join(extra[:8])}")
    return order, target.names


def _offset_and_error(ours: Array, theirs: Array) -> tuple[float, float]:
    """The error is relative to the drop from the highest point, so that a far tail's rounding hides nothing."""
    best = theirs.argmax()
    offset = theirs[best] - ours[best]
    scale = 1 + theirs[best] - theirs + 1e-6 * (np.abs(ours) + np.abs(theirs))
    return float(offset), float(np.max(np.abs(theirs - ours - offset) / scale))


def _gradient_errors(ours: Array, theirs: Array) -> Array:
    """The worst relative error of each coordinate. A gradient near zero is measured against its usual size."""
    size = np.abs(theirs)
    with np.errstate(all="ignore"):
        errors = np.abs(ours - theirs) / (size + np.nanmedian(size, axis=0) + 1e-6 * size.max(axis=1, keepdims=True))
    errors[(ours == theirs) | ~np.isfinite(theirs).all(axis=1, keepdims=True)] = 0.0
    return np.nan_to_num(errors, nan=np.inf).max(axis=0)
