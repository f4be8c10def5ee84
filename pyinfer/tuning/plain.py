"""Warm-up for `mh`, `hmc` and `nuts`: a fixed schedule, after which each is just what its name says."""

import math
from functools import partial
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.engine.density import TRANSITIONS
from pyinfer.engine.frame import Frame, diagonal_frame, whitened
from pyinfer.engine.point import X
from pyinfer.errors import InputError
from pyinfer.kernels.loop import Kernel
from pyinfer.kernels.move import HMC, MAX_TREE_DEPTH, NUTS, WALK, Move
from pyinfer.limits import check_count, check_limit
from pyinfer.tuning.adaptation import Tuned, approach, refit, tend_stragglers, tuning
from pyinfer.tuning.chains import Chains, Window
from pyinfer.tuning.metric import frame_from_covariance, misfit, refit_to_draws

DENSE_BY_DEFAULT_UP_TO = 40
MAX_DENSE_DIMENSIONS = 2_000


def walk_warmup(dim: int) -> int:
    return min(500 * (dim + 1), 20_000)


def warm_up_mh(
    chains: Chains, warmup: int | None, proposal_cov: ArrayLike | None = None, target_accept: float | None = None
) -> Tuned:
    """Tune the proposal's shape in growing windows, then its size. `proposal_cov` is unconstrained."""
    dim, start = chains.dim, chains.row(X)[0]
    remaining = walk_warmup(dim) if warmup is None else warmup
    acceptance = _rate(0.234 + 0.2 / dim if target_accept is None else target_accept)
    if proposal_cov is None:
        frame, step = diagonal_frame(start, np.ones(dim)), 1 / math.sqrt(dim)
    else:
        frame, step = frame_from_covariance(start, np.asarray(proposal_cov)), 1.0
    last, count = remaining // 5, 25
    while remaining > last:
        count = count if remaining - last >= 2 * count else remaining - last
        window = chains.advance(frame, tuning(Move(WALK, step, limit=1), acceptance), count, keep_gradients=False)
        frame = refit_to_draws(frame, window.draws, window.settled_step(), dense=dim <= 100)
        remaining, count, step = remaining - count, math.ceil(1.3 * count), 2.38 / math.sqrt(dim)
    return _finish(chains, frame, Move(WALK, step, limit=1), acceptance, last)


def warm_up_nuts(
    chains: Chains,
    warmup: int | None,
    metric: str | None = None,
    target_accept: float = 0.9,
    step_size: float | None = None,
    max_depth: int = 10,
) -> Tuned:
    check_count("max_depth", max_depth, 1)
    check_limit("max_depth", max_depth, MAX_TREE_DEPTH)
    frame, step, last, _ = _learn_metric(chains, warmup, metric, _rate(target_accept), max_depth)
    move = Move(NUTS, _step(step_size, step), limit=max_depth)
    return _finish(chains, frame, move, 0.0 if step_size else target_accept, last)


def warm_up_hmc(
    chains: Chains,
    warmup: int | None,
    metric: str | None = None,
    target_accept: float = 0.85,
    step_size: float | None = None,
    n_leapfrog: int | None = None,
) -> Tuned:
    """Unless `n_leapfrog` is set, integrate for about a quarter turn of the widest direction."""
    frame, step, last, widest = _learn_metric(chains, warmup, metric, _rate(target_accept), 10)
    move = Move(HMC, _step(step_size, step), widest * math.pi / 2, 0.4)
    if n_leapfrog is not None:
        check_count("n_leapfrog", n_leapfrog, 1)
        move = move._replace(length=math.inf, jitter=0.0, limit=int(n_leapfrog))
    return _finish(chains, frame, move, 0.0 if step_size else target_accept, last)


def _learn_metric(
    chains: Chains, warmup: int | None, metric: str | None, acceptance: float, max_depth: int
) -> tuple[Frame, float, int, float]:
    """The frame, a step, the transitions left for tuning the step, and the largest whitened sd."""
    dim = chains.dim
    if not isinstance(metric, str | None) or metric not in (None, "unit", "diag", "dense"):
        given = (
            repr(metric) if isinstance(metric, str) else f"a {type(metric).__name__}: its values are learnt in warm-up"
        )
        raise InputError(f'metric must be "unit", "diag" or "dense", not {given}')
    if metric == "dense":
        check_limit("parameters under a dense metric", dim, MAX_DENSE_DIMENSIONS)
    if metric == "unit" or (warmup is not None and warmup < 40):
        return diagonal_frame(np.zeros(dim), np.ones(dim)), 0.1, 300 if warmup is None else warmup, 1.0

    chooses = metric is None and dim <= DENSE_BY_DEFAULT_UP_TO
    fit = partial(refit, rank=dim if metric == "dense" or chooses else 0)
    frame, step = approach(chains, fit, 600 if warmup is None else warmup // 3)
    if warmup is None:
        remaining = max(250, 1000 // len(chains), 8 * dim // len(chains) if metric == "dense" else 0)
    else:
        remaining = warmup - chains.count(TRANSITIONS) // len(chains)
    for share in (0.1, 0.2, 0.45):
        move = Move(NUTS, step, limit=max_depth)
        window = tend_stragglers(chains, chains.advance(frame, tuning(move, acceptance), int(share * remaining)), fit)
        frame, step = fit(window, frame.scale), window.settled_step()
    if chooses and not _dense_pays(frame, window):
        frame = diagonal_frame(frame.center, frame.scale)
    y, _ = whitened(frame, window.draws, window.gradients)
    last = remaining - sum(int(share * remaining) for share in (0.1, 0.2, 0.45))
    return frame, step, last, float(y.std(axis=1).mean(axis=0).max())


def _dense_pays(dense: Frame, window: Window) -> bool:
    """On a curved ridge a dense metric fits the bulk and fails in the tails, where a diagonal one is only slow."""
    left, left_by_diagonal = (
        misfit(*whitened(frame, window.draws, window.gradients)).sum()
        for frame in (dense, diagonal_frame(dense.center, dense.scale))
    )
    return bool(left < 0.5 * math.sqrt(dense.scale.size) or left_by_diagonal > 30 * left)


def _finish(chains: Chains, frame: Frame, move: Move, acceptance: float, count: int) -> Tuned:
    """Tune the step under the final frame, unless `acceptance` is zero, and freeze it."""
    if count:
        window = chains.advance(frame, tuning(move, acceptance), count, keep_gradients=False)
        move = move._replace(step=window.settled_step()) if acceptance else move
    return Tuned(frame, Kernel(move, move))


def _rate(value: float) -> float:
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"target_accept must lie between 0 and 1, not {value!r}")
    return float(value)


def _step(given: float | None, tuned: float) -> float:
    if given is not None and not (isinstance(given, Real) and 0 < given < math.inf):
        raise InputError(f"step_size must be a positive number, not {given!r}")
    return tuned if given is None else float(given)
