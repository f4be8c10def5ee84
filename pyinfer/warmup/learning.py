"""The stages in which `auto` learns its frame by sampling, and then picks and tunes its kernel.

Each window is drawn under the frame fitted to the one before, so its misfit is an honest score of that frame.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pyinfer.chains import Chains, Window
from pyinfer.engine.frame import Frame
from pyinfer.kernels.loop import ACCEPTANCE, STEPS
from pyinfer.kernels.move import Hmc, Independence, Kernel, Nuts
from pyinfer.parameters import Array
from pyinfer.warmup.approach import Fit, approach, refit, tend_stragglers
from pyinfer.warmup.fit.bends import add_bends, burden
from pyinfer.warmup.fit.laplace import Tails
from pyinfer.warmup.fit.metric import fit_linear, misfit
from pyinfer.warmup.settings import QUARTER_TURN, SETTINGS
from pyinfer.warmup.state import State, meets_walls, tuning, widest_sd

LEARNING, METRIC, BENDS, FINISH = SETTINGS.learning, SETTINGS.metric, SETTINGS.bends, SETTINGS.finish


def _rough_fit(dim: int) -> Fit:
    return partial(refit, rank=dim if dim <= METRIC.always_dense_up_to else 0, least_stretch=METRIC.least_stretch_early)


def reach_typical_set(state: State) -> State:
    return approach(state, _rough_fit(state.chains.dim))


def learn_frame(state: State) -> State:
    """Windows grow until the posterior is Gaussian in the frame, or a better frame no longer pays."""
    chains, dim, frame = state.chains, state.chains.dim, state.frame
    least_rows = LEARNING.dense_rows_per_dimension * dim if dim <= METRIC.always_dense_up_to else LEARNING.least_rows
    move: Hmc | Nuts = Nuts(min(state.step, LEARNING.most_nuts_step), LEARNING.first_depth, rotate=True)
    earlier, previous = None, math.inf
    for index, total in enumerate(LEARNING.windows):
        window = chains.advance(frame, tuning(move, LEARNING.acceptance), state.share(max(total, least_rows)))
        state = tend_stragglers(state, window, _rough_fit(dim))
        y, gradients = frame.whitened(window.draws, window.gradients)
        left = misfit(y, gradients)
        is_gaussian = left.sum() < LEARNING.gaussian_misfit * math.sqrt(dim) and not meets_walls(window)
        move = _next_move(move, window, y, is_final=is_gaussian)
        if is_gaussian and frame.bends:
            break
        may_bend = index >= LEARNING.first_bent_window
        pooled = earlier.followed_by(window) if earlier and may_bend else window
        frame = _fit_frame(chains, frame, pooled, left.sum(), may_bend and not is_gaussian)
        goal = math.inf if index == LEARNING.usual_last_window else LEARNING.still_gaining * previous
        if is_gaussian or (index >= LEARNING.usual_last_window and not LEARNING.hard_burden < burden(left) < goal):
            break
        earlier, previous = window, burden(left)
    choice = f"{frame.metric}, with {frame.bends} bends, after {index + 1} windows"
    reason = f"a draw costs about {burden(left):.2g} times the gradients that it would on a Gaussian"
    return state.decide("frame", choice, reason, frame=frame, move=move, is_gaussian=bool(is_gaussian))


def choose_move(state: State) -> State:
    move = state.move
    assert isinstance(move, Hmc | Nuts)
    if _has_hidden_mass(state):
        move = Nuts(min(move.step, FINISH.shelf_step), LEARNING.depth, rotate=True)
        return state.decide(
            "move", "NUTS and long leaps", "the draws have not found the mass beyond the bulk", move=move
        )
    if state.is_gaussian:
        step = min(FINISH.gaussian_step_gain * move.step, QUARTER_TURN)
        move = Hmc(step, FINISH.gaussian_time, FINISH.gaussian_jitter, rotate=True, halvings=LEARNING.halvings)
        return state.decide("move", "HMC for a quarter turn", "the posterior is Gaussian in the frame", move=move)
    # The last refit changed the frame, so measure the trajectory's length once more.
    window = state.chains.advance(state.frame, tuning(move, FINISH.measuring_acceptance), state.share(FINISH.measuring))
    move = _next_move(move, window, state.frame.whitened(window.draws, window.gradients)[0], is_final=True)
    if isinstance(move, Nuts):
        return state.decide("move", "NUTS", "trajectories often leave the support", move=move)
    return state.decide("move", f"HMC for a time of {move.time:.2g}", "that crosses the widest direction", move=move)


def freeze_kernel(state: State) -> State:
    """Settle the step under the final frame, and add the moves that look after the tails."""
    move, acceptance = state.move, FINISH.gaussian_acceptance if state.is_gaussian else FINISH.acceptance
    assert isinstance(move, Hmc | Nuts)
    count = max(FINISH.tuning // len(state.chains), FINISH.least_tuning, (state.asked or 0) - state.transitions)
    window = state.chains.advance(state.frame, tuning(move, acceptance), count, keep_gradients=False)
    move = move._replace(step=window.settled_step())
    if isinstance(move, Hmc):
        longer = move._replace(time=FINISH.long_factor * move.time, jitter=FINISH.long_jitter)
        kernel = Kernel(move, longer, FINISH.gaussian_long_share if state.is_gaussian else FINISH.long_share)
    elif _has_hidden_mass(state):
        kernel = Kernel(move, Independence(FINISH.leap_degrees, FINISH.leap_radius), FINISH.leap_share)
    else:
        state, kernel = _beside_walls(state, move)
    state = replace(state, kernel=kernel)
    return state.decide("step", f"{move.step:.2g}", f"it was tuned to an acceptance rate of {acceptance:.0%}")


def _beside_walls(state: State, move: Nuts) -> tuple[State, Kernel]:
    """A wall ends a trajectory, and so makes its step tiny. An independence proposal loses only one call to it."""
    leap = Independence(FINISH.wall_degrees)
    trial = state.chains.advance(state.frame, Kernel(leap), state.share(FINISH.measuring), keep_gradients=False)
    if (acceptance := trial.mean(ACCEPTANCE)) < FINISH.least_wall_acceptance:
        return state, Kernel(move)
    share = (1 - acceptance) ** FINISH.wall_power
    choice = f"independence proposals, and NUTS for {share:.0%} of draws"
    return state.decide("kernel", choice, f"{acceptance:.0%} were accepted in a trial"), Kernel(leap, move, share)


def _has_hidden_mass(state: State) -> bool:
    """Draws that look this simple beside a shelf have yet to find it, and short trajectories might never do so."""
    return state.survey.tails == Tails.SHELF and state.is_gaussian and not state.frame.bends


def _next_move(move: Hmc | Nuts, window: Window, y: Array, is_final: bool) -> Hmc | Nuts:
    """HMC wastes no steps, but needs to be told how far to go. NUTS finds that out, and copes with walls."""
    step, time = window.settled_step(), QUARTER_TURN * max(1.0, widest_sd(y))
    if isinstance(move, Nuts):
        time = max(time, LEARNING.nuts_time_share * window.mean(STEPS) * step)
    if meets_walls(window) or (time > LEARNING.longest_early_time and not is_final):
        return Nuts(min(step, LEARNING.most_nuts_step), LEARNING.depth, rotate=True)
    return Hmc(step, time, LEARNING.jitter, rotate=True, halvings=LEARNING.halvings)


def _rank_and_least_stretch(frame: Frame, rows: int, left: float) -> tuple[int, float]:
    dim = frame.dim
    if dim <= METRIC.always_dense_up_to:
        return dim, METRIC.least_stretch_small
    if left < LEARNING.gaussian_misfit * math.sqrt(dim) and not frame.rank:
        return 0, 1.0
    can_be_dense = dim <= METRIC.ever_dense_up_to and rows > LEARNING.dense_rows_per_dimension * dim
    if can_be_dense and (left > METRIC.dense_misfit * dim or frame.rank > METRIC.dense_after_rank):
        return dim, METRIC.least_stretch_dense
    return min(max(METRIC.least_rank, 2 * frame.rank), METRIC.most_rank), METRIC.least_stretch_low_rank


def _fit_frame(chains: Chains, frame: Frame, window: Window, left: float, may_bend: bool) -> Frame:
    dim, rows, density = chains.dim, window.draws[..., 0].size, chains.target.density
    rank, least_stretch = _rank_and_least_stretch(frame, rows, left)
    linear = refit(window, frame.affine.scale, rank, least_stretch)
    if not may_bend or meets_walls(window):
        return linear
    # A bend must save more in gradients than it adds to the cost of each.
    gradient = density.cost * (1 if density.has_gradient else dim + 1) + BENDS.kernel_cost_per_dimension * dim
    price = 1 + (BENDS.cost + BENDS.cost_per_dimension * dim) / gradient
    every = max(1, round(rows / (BENDS.rows_if_cheap if gradient < BENDS.cheap_gradient else BENDS.rows)))
    fit = partial(fit_linear, fallback=np.ones(dim), rank=rank, least_stretch=least_stretch)
    return add_bends(linear, window.draws[:, ::every], window.gradients[:, ::every], fit, price)
