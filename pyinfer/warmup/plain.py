"""The stages of `mh`, `hmc` and `nuts`: a fixed schedule, after which each is just what its name says."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.chains import Window
from pyinfer.engine.frame import Frame
from pyinfer.engine.point import X
from pyinfer.kernels.move import Hmc, Kernel, Nuts, Walk
from pyinfer.limits import MAX_DENSE_DIMENSIONS, check_limit
from pyinfer.warmup.approach import approach, refit, tend_stragglers
from pyinfer.warmup.fit.metric import frame_from_covariance, misfit, refit_to_draws
from pyinfer.warmup.settings import SETTINGS
from pyinfer.warmup.state import Stage, State, tuning, widest_sd

PLAIN, WALK = SETTINGS.plain, SETTINGS.random_walk


def walk_transitions(dim: int) -> int:
    return min(WALK.transitions_per_dimension * (dim + 1), WALK.most_transitions)


def learn_proposal(
    total: int | None, covariance: ArrayLike | None = None, acceptance: float | None = None
) -> list[Stage]:
    """A random walk's stages: its proposal's shape in growing windows, then its size."""

    def rate(state: State) -> float:
        return acceptance or WALK.acceptance + WALK.acceptance_in_one / state.chains.dim

    def learn_shape(state: State) -> State:
        dim, start = state.chains.dim, state.chains.row(X)[0]
        remaining = total or (walk_transitions(dim) if state.asked is None else state.asked)
        if covariance is None:
            frame, step = Frame.linear(start, np.ones(dim)), 1 / math.sqrt(dim)
        else:
            frame, step = frame_from_covariance(start, np.asarray(covariance)), 1.0
        last, count, reason = remaining // WALK.finish_divisor, WALK.first_window, "there was no warm-up"
        while remaining > last:
            count = count if remaining - last >= 2 * count else remaining - last
            window = state.chains.advance(frame, tuning(Walk(step), rate(state)), count, keep_gradients=False)
            frame = refit_to_draws(frame, window.draws, window.settled_step(), dense=dim <= WALK.dense_up_to)
            remaining, count, step = remaining - count, math.ceil(WALK.growth * count), WALK.step / math.sqrt(dim)
            reason = "it is the covariance of the draws"
        return state.decide("frame", frame.metric, reason, frame=frame, step=step, left=last)

    return [learn_shape, lambda state: settle_step(state, lambda state: Walk(state.step), rate(state))]


def learn_metric(state: State, metric: str | None, acceptance: float, max_depth: int) -> State:
    chains, dim, asked = state.chains, state.chains.dim, state.asked
    if metric == "dense":
        check_limit("parameters under a dense metric", dim, MAX_DENSE_DIMENSIONS)
    if metric == "unit" or (asked is not None and asked < PLAIN.least_for_a_metric):
        reason = "it was asked for" if metric == "unit" else "warm-up is too short to learn another"
        left = PLAIN.unit_transitions if asked is None else asked
        return state.decide("frame", "unit", reason, step=PLAIN.unit_step, left=left)

    chooses = metric is None and dim <= SETTINGS.metric.always_dense_up_to
    fit = partial(refit, rank=dim if metric == "dense" or chooses else 0)
    state = approach(state, fit, SETTINGS.approach.most if asked is None else asked // PLAIN.approach_divisor)
    if asked is None:
        dense_rows = PLAIN.dense_rows_per_dimension * dim if metric == "dense" else 0
        remaining = max(PLAIN.least_transitions, max(PLAIN.transitions, dense_rows) // len(chains))
    else:
        remaining = asked - state.transitions
    frame, step, counts = state.frame, state.step, [int(share * remaining) for share in PLAIN.window_shares]
    for count in counts:
        window = chains.advance(frame, tuning(Nuts(step, max_depth), acceptance), count)
        state = tend_stragglers(state, window, fit)
        frame, step = fit(window, frame.affine.scale), window.settled_step()
    reason = "it was asked for" if metric else "it fits well" if chooses else "there are many parameters"
    if chooses and not _dense_pays(frame, window):
        frame, reason = Frame.linear(*frame.affine), "a dense one fits poorly, and could fail in the tails"
    widest = widest_sd(frame.whitened(window.draws, window.gradients)[0])
    return state.decide(
        "frame", frame.metric, reason, frame=frame, step=step, widest=widest, left=remaining - sum(counts)
    )


def _dense_pays(dense: Frame, window: Window) -> bool:
    left, left_by_diagonal = (
        misfit(*frame.whitened(window.draws, window.gradients)).sum() for frame in (dense, Frame.linear(*dense.affine))
    )
    return bool(left < PLAIN.dense_misfit * math.sqrt(dense.dim) or left_by_diagonal > PLAIN.dense_gain * left)


def settle_step(
    state: State, make_move: Callable[[State], Walk | Hmc | Nuts], acceptance: float, given: float | None = None
) -> State:
    """Spend what is left of warm-up on the step, unless that was `given`, and freeze it."""
    move = make_move(state if given is None else replace(state, step=float(given)))
    reason = "it was given" if given or not state.left else f"it was tuned to an acceptance rate of {acceptance:.0%}"
    if state.left:
        kernel = Kernel(move) if given else tuning(move, acceptance)
        window = state.chains.advance(state.frame, kernel, state.left, keep_gradients=False)
        move = move if given else move._replace(step=window.settled_step())
    return state.decide("step", f"{move.step:.2g}", reason, kernel=Kernel(move))
