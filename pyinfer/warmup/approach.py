"""From the starts to the typical set, with help for any chain that lags.

Moving such a chain to the best one would erase the disagreement that R-hat reports. So it climbs its own basin, and is
given up only if that has negligible mass. It then starts afresh, to find a mode independently of the others.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyinfer.chains import Chains, Window
from pyinfer.engine.frame import Frame
from pyinfer.engine.point import MODEL_LOG_DENSITY, X_GRADIENT, X
from pyinfer.kernels.loop import LP
from pyinfer.kernels.move import Nuts
from pyinfer.parameters import Array
from pyinfer.warmup.fit.climb import climb_basin
from pyinfer.warmup.fit.metric import fit_linear
from pyinfer.warmup.settings import SETTINGS
from pyinfer.warmup.state import State, meets_walls, tuning

Fit = Callable[[Window, Array], Frame]  # also given the scales to fall back on
APPROACH, STRAGGLERS = SETTINGS.approach, SETTINGS.stragglers
ABANDONMENT = "straggler"  # the stage of a decision to give a chain up


def refit(window: Window, fallback: Array, rank: int, least_stretch: float = 1.0) -> Frame:
    return fit_linear(window.draws, window.gradients, fallback, rank, least_stretch, meets_walls(window))


def approach(state: State, fit: Fit, most: int = APPROACH.most) -> State:
    """Bring the chains to the typical set in at most `most` transitions, and find a rough frame and step."""
    chains, dim = state.chains, state.chains.dim
    frame, step = _first_frame(chains), APPROACH.first_step * dim**-0.25
    previous, calm, count = -math.inf, 0, max(APPROACH.least_window, APPROACH.window // len(chains))
    for index in range(most // count):
        move = Nuts(step, min(APPROACH.first_depth + index // 2, APPROACH.most_depth))
        window = chains.advance(frame, tuning(move, APPROACH.acceptance), count)
        if index >= APPROACH.unjudged_windows:
            state = tend_stragglers(state, window, fit)
        level, step = window.statistics[..., LP].sum(axis=1) / count, window.settled_step()
        near = level >= level.max() - (APPROACH.far_behind + APPROACH.far_behind_sds * math.sqrt(dim))
        earlier_scale, window = frame.affine.scale, window if near.all() else Window(*(part[near] for part in window))
        frame = fit(window, earlier_scale * min(1.0, APPROACH.unmoved_shrinkage * step))
        step = min(max(step, APPROACH.least_step * dim**-0.25), APPROACH.most_step)
        # In the typical set the log density wanders by sqrt(dim / 2), so a smaller gain is no longer a climb.
        is_level = level.mean() - previous < math.sqrt(dim / 2) + 1
        calm = calm + 1 if is_level and (frame.affine.scale < APPROACH.opening * earlier_scale).all() else 0
        previous = level.mean()
        if calm == APPROACH.calm_windows:
            break
    reason = "the log density stopped rising" if calm == APPROACH.calm_windows else "that is the most it may take"
    return state.decide("approach", f"ended after {state.transitions} transitions", reason, frame=frame, step=step)


def _first_frame(chains: Chains) -> Frame:
    """Before any draw, a gradient's size is the only hint of a coordinate's scale."""
    level = chains.row(MODEL_LOG_DENSITY)[:, 0]
    is_tame = level >= level.max() - APPROACH.explosive_ratio * abs(level.max()) - APPROACH.explosive_gap
    slope = np.abs(chains.row(X_GRADIENT)[is_tame]).max(axis=0)
    return Frame.linear(chains.row(X)[0], 1 / np.sqrt(np.clip(slope, 1.0, 1e30)))


def tend_stragglers(state: State, window: Window, fit: Fit) -> State:
    """Help up each chain that is stuck far below the best. In `window`, the best one's rows replace its own."""
    level = window.statistics[:, -STRAGGLERS.recent :, LP].mean(axis=1)
    best, gains = int(level.argmax()), level - window.statistics[:, 0, LP]
    is_stuck = level[best] - level > np.maximum(_negligible(state.chains.dim), STRAGGLERS.windows_to_catch_up * gains)
    for index in np.flatnonzero(is_stuck).tolist():
        if not state.chains.members[index].is_apart:
            state = _rescue(state, index, level, _log_masses(window)[best], fit)
            for part in window:
                part[index] = part[best]
    return state


def _negligible(dim: int) -> float:
    """A basin this far below another, both in log density and in estimated log mass, has no mass to speak of."""
    return STRAGGLERS.negligible + STRAGGLERS.negligible_per_dimension * dim


def _log_masses(window: Window) -> Array:
    """Roughly, that of each chain's basin: its mean log density, plus the log of its widths."""
    widths = np.log(window.draws.var(axis=1) / window.gradients.var(axis=1)) / 4
    return window.statistics[..., LP].mean(axis=1) + np.where(np.isfinite(widths), widths, 0.0).sum(axis=1)


def _rescue(state: State, index: int, levels: Array, best_mass: float, fit: Fit) -> State:
    chain, margin = state.chains.members[index], _negligible(state.chains.dim)
    low = levels.max() - margin
    for attempt in range(STRAGGLERS.fresh_starts + 1):
        peak = climb_basin(chain)
        if chain.point[MODEL_LOG_DENSITY, 0] > low:
            return state
        alone = approach(replace(state, chains=state.chains.only(index)), fit)
        kernel = tuning(Nuts(alone.step, STRAGGLERS.settling_depth), SETTINGS.learning.acceptance)
        window = alone.chains.advance(alone.frame, kernel, STRAGGLERS.settling)
        (level,), (mass,) = window.statistics[..., LP].mean(axis=1), _log_masses(window)
        if max(level, peak) > low or mass > best_mass - margin:
            chain.is_apart = level <= low
            return state
        reason = f"its basin's log mass is {best_mass - mass:.3g} below the best"
        state = state.decide(ABANDONMENT, f"chain {index + 1} was restarted", reason)
        if state.fresh_start is None or attempt == STRAGGLERS.fresh_starts:
            break
        chain.place(state.fresh_start(chain.rng), with_gradient=True)
    chain.point[:] = state.chains.members[chain.rng.choice(np.flatnonzero(levels > low))].point
    return state
