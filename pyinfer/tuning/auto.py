"""Warm-up for `auto`: it picks the frame, the kernel and its own length from what it measures, then freezes them.

A small posterior that is close to the Gaussian at its mode gets independence proposals. Any other is learnt by
sampling. Each window is drawn under the frame fitted to the one before, so its misfit is an honest score of that
frame. A posterior that is Gaussian in the frame ends warm-up at once, and is crossed in a step or two. Others get
longer windows, bends, and trajectories sized to their widest direction.
"""

import math
from functools import partial

import numpy as np

from pyinfer.checks import noise_level
from pyinfer.engine.density import TRANSITIONS
from pyinfer.engine.frame import Frame, whitened
from pyinfer.engine.point import X
from pyinfer.kernels.independence import close_degrees
from pyinfer.kernels.loop import ACCEPTANCE, STEP_SIZE, STEPS, Kernel
from pyinfer.kernels.move import HMC, INDEPENDENCE, NUTS, Move
from pyinfer.parameters import Array
from pyinfer.tuning.adaptation import Tuned, approach, meets_walls, refit, tend_stragglers, tuning
from pyinfer.tuning.bends import add_bends, burden
from pyinfer.tuning.chains import Chains, Window
from pyinfer.tuning.laplace import NO_ONE_MODE, SHELF, Survey, survey
from pyinfer.tuning.metric import fit_linear, misfit
from pyinfer.tuning.plain import walk_warmup, warm_up_mh

TRIAL, LEAST_ACCEPTANCE = 64, 0.8  # of independence proposals, over all chains
WINDOWS = (48, 120, 320, 480, 800, 1600)  # transitions, over all chains
FIRST_BENT_WINDOW, USUAL_LAST_WINDOW = 2, 3
GAUSSIAN_MISFIT = 0.15  # times sqrt(dim)
HARD_BURDEN = 8.0  # above this, a better frame saves more than further warm-up costs
ALWAYS_DENSE_UP_TO, EVER_DENSE_UP_TO = 40, 600
ROWS_FOR_BENDS, ROWS_IF_CHEAP = 500, 280  # a fit can cost more than all the gradients of a compiled density
QUARTER_TURN = math.pi / 2
HALVINGS = 4
MOST_NOISE = 1e-5  # on a log density; more would swamp finite differences, whose step is 1e-4 sd
NOISY_DEGREES, WALK_STEPS = 8.0, 10
LEAP, LEAP_SHARE = Move(INDEPENDENCE, 1.0, 1.5, limit=24), 0.3  # proposals with very heavy tails
LONG_SHARE, GAUSSIAN_LONG_SHARE = 0.07, 0.025  # of trajectories, which are three times as long, for tails


def warm_up_auto(chains: Chains, warmup: int | None) -> Tuned:
    """`warmup`, if given, is the least number of transitions a chain."""
    if not chains.target.has_gradient and _is_noisy(chains):
        return _do_without_gradients(chains, warmup)
    found = survey(chains.members[0], chains.row(X)) if chains.dim <= ALWAYS_DENSE_UP_TO else Survey(NO_ONE_MODE)
    return _try_independence(chains, found, warmup or 0) or _learn_by_sampling(chains, found, warmup or 0)


def _is_noisy(chains: Chains) -> bool:
    return all(noise_level(chain.evaluator.log_prob, chain.point[X]) > MOST_NOISE for chain in chains.members[:2])


def _do_without_gradients(chains: Chains, warmup: int | None) -> Tuned:
    """A random walk's warm-up; then independence proposals as far as they are accepted, and otherwise short walks."""
    frame, (walk, *_) = warm_up_mh(chains, max(warmup or 0, walk_warmup(chains.dim)))
    leap = Move(INDEPENDENCE, 1.0, NOISY_DEGREES)
    trial = chains.advance(frame, Kernel(leap, walk, 0.5), 4 * TRIAL, keep_gradients=False).statistics
    acceptance = trial[..., ACCEPTANCE][trial[..., STEP_SIZE] == leap.step].mean()
    return Tuned(frame, Kernel(leap, walk._replace(limit=WALK_STEPS), max((1 - acceptance) ** 2, LONG_SHARE)))


def _try_independence(chains: Chains, found: Survey, warmup: int) -> Tuned | None:
    """The shortest warm-up: the Gaussian at the mode, if proposals from it are mostly accepted."""
    _, frame, at_center = found
    if frame is None or at_center is None:
        return None
    starts = [chain.point for chain in chains.members]
    for chain in chains.members:
        chain.point = at_center.copy()
    far_reaching = Move(HMC, 0.9, 2.0, 0.6, rotate=True, halvings=HALVINGS)
    kernel = Kernel(Move(INDEPENDENCE, 1.0, close_degrees.py_func(chains.dim)), far_reaching, GAUSSIAN_LONG_SHARE / 2)
    window = chains.advance(frame, kernel, max(math.ceil(TRIAL / len(chains)), 10, warmup), keep_gradients=False)
    if window.mean(ACCEPTANCE) > LEAST_ACCEPTANCE:
        return Tuned(frame, kernel)
    for chain, start in zip(chains.members, starts, strict=True):
        chain.point = start
    return None


def _learn_by_sampling(chains: Chains, found: Survey, warmup: int) -> Tuned:
    dim, is_small = chains.dim, chains.dim <= ALWAYS_DENSE_UP_TO
    rough_fit = partial(refit, rank=dim * is_small, least_stretch=1.2)
    frame, step = approach(chains, rough_fit, 600)
    move, earlier, previous = Move(NUTS, min(step, 1.0), limit=8, rotate=True), None, math.inf
    for index, total in enumerate(WINDOWS):
        count = math.ceil(max(total, 2 * dim * is_small, 64 * (not is_small)) / len(chains))
        window = tend_stragglers(chains, chains.advance(frame, tuning(move, 0.8), count), rough_fit)
        y, gradients = whitened(frame, window.draws, window.gradients)
        left = misfit(y, gradients)
        is_gaussian = left.sum() < GAUSSIAN_MISFIT * math.sqrt(dim) and not meets_walls(window)
        move = _next_move(move, window, y, is_final=is_gaussian)
        if is_gaussian and frame.drivers.size:
            break
        pooled = window if earlier is None or index < FIRST_BENT_WINDOW else earlier.followed_by(window)
        frame = _fit_frame(chains, frame, pooled, left.sum(), may_bend=index >= FIRST_BENT_WINDOW and not is_gaussian)
        still_gaining = HARD_BURDEN < burden(left) < (math.inf if index == USUAL_LAST_WINDOW else 0.7 * previous)
        if is_gaussian or (index >= USUAL_LAST_WINDOW and not still_gaining):
            break
        earlier, previous = window, burden(left)

    # Draws that look this simple beside a shelf have yet to find it, and short trajectories might never do so.
    has_hidden_mass = found.tails == SHELF and is_gaussian and not frame.drivers.size
    if has_hidden_mass:
        move = Move(NUTS, min(move.step, 0.7), limit=10, rotate=True)
    elif is_gaussian:
        move = Move(HMC, min(1.2 * move.step, QUARTER_TURN), 1.5, 0.04, rotate=True, halvings=HALVINGS)
    else:
        # The last refit changed the frame, so measure the trajectory's length once more.
        window = chains.advance(frame, tuning(move, 0.9), math.ceil(160 / len(chains)))
        move = _next_move(move, window, whitened(frame, window.draws, window.gradients)[0], is_final=True)
    count = max(80 // len(chains), 20, warmup - chains.count(TRANSITIONS) // len(chains))
    window = chains.advance(frame, tuning(move, 0.88 if is_gaussian else 0.95), count, keep_gradients=False)
    move = move._replace(step=window.settled_step())
    if move.kind == NUTS:
        return Tuned(frame, Kernel(move, LEAP, LEAP_SHARE) if has_hidden_mass else Kernel(move, move))
    longer = move._replace(length=3 * move.length, jitter=0.6)
    return Tuned(frame, Kernel(move, longer, GAUSSIAN_LONG_SHARE if is_gaussian else LONG_SHARE))


def _next_move(move: Move, window: Window, y: Array, is_final: bool) -> Move:
    """HMC wastes no steps, but needs to be told how far to go. NUTS finds that out, and copes with walls."""
    step = window.settled_step()
    length = QUARTER_TURN * max(1.0, float(y.std(axis=1).mean(axis=0).max()))
    if move.kind == NUTS:
        length = max(length, 0.25 * window.mean(STEPS) * step)
    if meets_walls(window) or (length > 4 and not is_final):
        return Move(NUTS, min(step, 1.0), limit=10, rotate=True)
    return Move(HMC, step, length, 0.3, rotate=True, halvings=HALVINGS)


def _fit_frame(chains: Chains, frame: Frame, window: Window, left: float, may_bend: bool) -> Frame:
    dim, rows = chains.dim, window.draws[..., 0].size
    if dim <= ALWAYS_DENSE_UP_TO:
        rank, least_stretch = dim, 1.05
    elif left < GAUSSIAN_MISFIT * math.sqrt(dim) and not frame.stretch.size:
        rank, least_stretch = 0, 1.0
    elif dim <= EVER_DENSE_UP_TO and rows > 2 * dim and (left > 0.5 * dim or frame.stretch.size > 32):
        rank, least_stretch = dim, 1.3
    else:
        rank, least_stretch = min(max(8, 2 * frame.stretch.size), 64), 1.5
    linear = refit(window, frame.scale, rank, least_stretch)
    if not may_bend or meets_walls(window):
        return linear
    # Rough microseconds: a bend must save more in gradients than it adds to the cost of each.
    gradient = chains.target.cost * (1 if chains.target.has_gradient else dim + 1) + 0.002 * dim
    price = 1 + (0.03 + 0.0015 * dim) / gradient
    every = max(1, round(rows / (ROWS_IF_CHEAP if gradient < 0.5 else ROWS_FOR_BENDS)))
    fit = partial(fit_linear, fallback=np.ones(dim), rank=rank, least_stretch=least_stretch)
    return add_bends(linear, window.draws[:, ::every], window.gradients[:, ::every], fit, price)
