"""The stages of warm-up that the Hamiltonian samplers share. All chains pool what they learn."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyinfer.engine.frame import Frame, diagonal_frame
from pyinfer.engine.point import MODEL_LOG_DENSITY, X_GRADIENT, X
from pyinfer.kernels.loop import DIVERGING, LP, Kernel
from pyinfer.kernels.move import NUTS, Move
from pyinfer.parameters import Array
from pyinfer.tuning.chains import Chains, Window
from pyinfer.tuning.metric import fit_linear
from pyinfer.tuning.stragglers import climb_basin, log_masses, negligible

Fit = Callable[[Window, Array], Frame]  # also given the scales to fall back on
APPROACH_WINDOW = 6
FRESH_STARTS = 4  # for one chain at one time; after that it joins another


class Tuned(NamedTuple):
    """What warm-up hands to sampling."""

    frame: Frame
    kernel: Kernel


def tuning(move: Move, acceptance: float) -> Kernel:
    # Past a quarter turn the rotating integrator's steps get no longer, and NUTS must see a turn coming.
    longest = math.inf if not move.rotate else 1.0 if move.kind == NUTS else math.pi / 2
    return Kernel(move, move, 0.0, acceptance, min(longest, 1.5 * move.length or math.inf))


def meets_walls(window: Window) -> bool:
    """Whether trajectories often leave the support, as they do at a bound written as -inf."""
    return window.mean(DIVERGING) > 0.1


def refit(window: Window, fallback: Array, rank: int, least_stretch: float = 1.0) -> Frame:
    return fit_linear(window.draws, window.gradients, fallback, rank, least_stretch, meets_walls(window))


def first_frame(chains: Chains) -> Frame:
    """Before any draw, a gradient's size is the only hint of a coordinate's scale."""
    level = chains.row(MODEL_LOG_DENSITY)[:, 0]
    # A chain far out in an explosive region would set a scale at which the others cannot move.
    slope = np.abs(chains.row(X_GRADIENT)[level >= level.max() - 10 * abs(level.max()) - 1e3]).max(axis=0)
    return diagonal_frame(chains.row(X)[0], 1 / np.sqrt(np.clip(slope, 1.0, 1e30)))


def approach(chains: Chains, fit: Fit, most: int) -> tuple[Frame, float]:
    """Bring the chains to the typical set in at most `most` transitions; returns a rough frame and a step.

    Windows are short and trees shallow, as the geometry far out says little about the posterior.
    """
    frame, step = first_frame(chains), 0.5 * chains.dim**-0.25
    previous, calm = -math.inf, 0
    count = max(APPROACH_WINDOW, 24 // len(chains))
    for index in range(most // count):
        move = Move(NUTS, step, limit=min(3 + index // 2, 8))
        window = chains.advance(frame, tuning(move, 0.65), count)
        if index > 1:
            window = tend_stragglers(chains, window, fit)
        level, step = window.statistics[..., LP].sum(axis=1) / count, window.settled_step()
        near = level >= level.max() - _far_behind(chains.dim)
        earlier_scale, window = frame.scale, window if near.all() else Window(*(part[near] for part in window))
        frame = fit(window, earlier_scale * min(1.0, 4 * step))
        step = min(max(step, 0.2 * chains.dim**-0.25), 2.0)
        # In the typical set the log density wanders by sqrt(dim / 2), so a smaller gain is no longer a climb.
        # Scales that are still opening up mean that the chains have yet to move freely.
        is_calm = level.mean() - previous < math.sqrt(chains.dim / 2) + 1 and (frame.scale < 8 * earlier_scale).all()
        calm = calm + 1 if is_calm else 0
        previous = level.mean()
        if calm == 2:
            break
    return frame, step


def _far_behind(dim: int) -> float:
    return 50 + 10 * math.sqrt(dim)


def tend_stragglers(chains: Chains, window: Window, fit: Fit) -> Window:
    """Help up each chain that is stuck far below the best, and let the best one's rows stand in for its own."""
    level, margin = window.statistics[:, -3:, LP].mean(axis=1), negligible(chains.dim)
    best, gains = int(level.argmax()), level - window.statistics[:, 0, LP]
    for index in np.flatnonzero(level[best] - level > np.maximum(margin, 3 * gains)).tolist():
        if not chains.members[index].is_apart:
            _rescue(chains, index, level, log_masses(window)[best], fit)
            for part in window:
                part[index] = part[best]
    return window


def _rescue(chains: Chains, index: int, levels: Array, best_mass: float, fit: Fit) -> None:
    chain, alone, margin = chains.members[index], chains.only(index), negligible(chains.dim)
    for attempt in range(FRESH_STARTS + 1):
        peak = climb_basin(chain)
        if chain.point[MODEL_LOG_DENSITY, 0] > levels.max() - margin:
            return
        frame, step = approach(alone, fit, 600)
        window = alone.advance(frame, tuning(Move(NUTS, step, limit=6), 0.8), 24)
        (level,), (mass,) = window.statistics[..., LP].mean(axis=1), log_masses(window)
        if max(level, peak) > levels.max() - margin or mass > best_mass - margin:
            chain.is_apart = level <= levels.max() - margin
            return
        chains.abandoned.append(
            f"chain {index + 1} left a basin whose log mass is {best_mass - mass:.3g} below the best"
        )
        if chains.fresh_start is None or attempt == FRESH_STARTS:
            break
        chain.place(chains.fresh_start(chain.rng), with_gradient=True)
    chain.point[:] = chains.members[chain.rng.choice(np.flatnonzero(levels > levels.max() - margin))].point
