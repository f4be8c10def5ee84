"""The stages that look for modes, warm up in each, and join them by jumps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pyinfer.chains import Tuned
from pyinfer.engine.frame import Frame
from pyinfer.engine.mixture import Mixture, log_gaussian
from pyinfer.engine.point import X
from pyinfer.kernels.jumps import Jumps
from pyinfer.kernels.loop import LP
from pyinfer.kernels.move import Hmc, Kernel
from pyinfer.parameters import Array
from pyinfer.warmup.fit.climb import AT_KNOWN_PEAK
from pyinfer.warmup.modes.broad import broad_component
from pyinfer.warmup.modes.search import Climber, Findings, Peak, search
from pyinfer.warmup.settings import QUARTER_TURN, SETTINGS
from pyinfer.warmup.state import Stage, State, run_stages

SEARCH, MODES = SETTINGS.search, SETTINGS.modes


class _Component(NamedTuple):
    frame: Frame
    kernel: Kernel
    log_mass: float
    points: Array  # one for each chain


def find_modes(state: State, width: float, effort: float) -> State:
    chains, chain = state.chains, state.chains.members[0]
    if not effort:
        return state
    if chains.dim > SEARCH.up_to:
        return state.decide("search", "none", f"there are over {SEARCH.up_to} parameters")
    around = chains.row(X) if state.fresh_start is None else None
    scattered = chains.target.scatter(chain.rng, round(effort * SEARCH.starts), width, around)
    starts = np.vstack([chains.row(X), scattered])
    found = search(chain, starts, effort)
    peaks, climbs = found.weighty(), f"{found.starts} climbs"
    if not peaks:
        return state.decide("search", "no peak", f"{climbs} led to no smooth one")
    if found.has_loose_ends:
        doubts = [f"there are {len(peaks)} peaks, and high ground with none, so the modes are not weighed"]
        state = replace(state, doubts=tuple(doubts * (len(peaks) > 1)))
        return state.decide("search", "left to the chains", f"many of {climbs} led high, but to no smooth peak")
    if found.is_unfinished:
        doubt = f"the search was still finding new modes after {len(peaks)}, so some may be missing"
        state = replace(state, doubts=(doubt,))
    return _settle_on(state, found, broad_component(chain, peaks, starts[: SEARCH.least_thorough]))


def _settle_on(state: State, found: Findings, broad: Peak | None) -> State:
    peaks = found.weighty()[: SEARCH.most_modes]
    reason = f"{found.starts} climbs ended at {len(found.peaks)} in all"
    if len(peaks) > 1 or broad:
        choice = f"{len(peaks)} that may have mass" + (", and a broad component" if broad else "")
        return state.decide("search", f"peaks: {choice}", reason, peaks=tuple(peaks), broad=broad)
    if len(found.peaks) == 1:
        return state.decide("search", "one peak", f"{found.starts} climbs found no other")
    _start_at(state, peaks[0])
    return state.decide("search", "one peak with mass, where all chains start", reason, fresh_start=None)


def join_modes(state: State, stages: Sequence[Stage]) -> State:
    """Run `stages` in each mode, and freeze a kernel that jumps between them."""
    if not state.peaks:
        return state
    if state.broad:  # a chain cannot be kept in one of two nested components
        components = [_as_gaussian(state, peak) for peak in (*state.peaks, state.broad)]
    else:
        components = [_warm_up_at(state, peak, stages) for peak in state.peaks]
    components.sort(key=lambda component: -component.log_mass)
    components = [c for c in components if c.log_mass > components[0].log_mass - MODES.negligible]
    frames, kernels, log_masses, _ = zip(*components, strict=True)
    chains, weights = state.chains, softmax(log_masses)
    for index, chain in enumerate(chains.members):  # apart, so that R-hat tells if they never cross
        chain.place(components[index % len(components)].points[index], with_gradient=True)
    tuned = Tuned(frames[0], kernels[0], Jumps(Mixture(frames, weights), kernels) if len(frames) > 1 else None)
    chains.go_on(tuned, max(MODES.settling, (state.asked or 0) - state.transitions))
    reason = f"their estimated masses are {', '.join(f'{weight:.2g}' for weight in weights)}"
    choice = f"jumps between {len(frames)} modes" if tuned.jumps else "only one has mass"
    return state.decide("modes", choice, reason, frame=tuned.frame, kernel=tuned.kernel, jumps=tuned.jumps)


def _start_at(state: State, peak: Peak) -> Array:
    """Put the chains at draws from the peak's Gaussian, drawn in until the density bears them out."""
    for chain in state.chains.members:
        z = chain.rng.standard_normal(peak.center.size)
        for _ in range(SETTINGS.climb.backtracks):
            if chain.evaluator.log_prob(peak.center + z @ peak.root) > peak.height - z @ z - 1:
                break
            z /= 2
        chain.place(peak.center + z @ peak.root, with_gradient=True)
    return state.chains.row(X)


def _as_gaussian(state: State, peak: Peak) -> _Component:
    move = Hmc(MODES.step, QUARTER_TURN, SETTINGS.learning.jitter, rotate=True, halvings=SETTINGS.learning.halvings)
    return _Component(peak.frame, Kernel(move), peak.log_mass, _start_at(state, peak))


def _warm_up_at(state: State, peak: Peak, stages: Sequence[Stage]) -> _Component:
    chains = state.chains
    _start_at(state, peak)
    local = run_stages(State(chains, state.frame), stages)
    assert local.kernel is not None
    window = chains.advance(local.frame, local.kernel, state.share(MODES.weighing), keep_gradients=False)
    if _has_strayed(state, peak):
        return _as_gaussian(state, peak)
    log_ratios = window.statistics[..., LP].ravel() - log_gaussian(local.frame, window.draws.reshape(-1, chains.dim))
    return _Component(local.frame, local.kernel, float(np.median(log_ratios)), chains.row(X))


def _has_strayed(state: State, peak: Peak) -> bool:
    """Whether a chain is now in another peak's basin, so that the frame is not this mode's."""
    climber = Climber(state.chains.members[0])
    for x in state.chains.row(X):
        if climber.climb(x[None], [peak], is_thorough=True)[1] != AT_KNOWN_PEAK:
            end = climber.peak().center
            if min(state.peaks, key=lambda other: np.linalg.norm(other.center - end)) is not peak:
                return True
    return False
