"""The stages that look for modes, warm up in each, and join them by jumps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from pyinfer.chains import Tuned, Window
from pyinfer.engine.frame import Frame
from pyinfer.engine.mixture import Mixture, log_gaussian
from pyinfer.engine.point import X
from pyinfer.kernels.jumps import Jumps
from pyinfer.kernels.move import Hmc, Independence, Kernel, Nuts
from pyinfer.parameters import Array
from pyinfer.run import Decision
from pyinfer.warmup.approach import refit
from pyinfer.warmup.modes.broad import broad_component
from pyinfer.warmup.modes.search import Climber, DeadEnd, Findings, Peak, negligible_log_mass, search
from pyinfer.warmup.settings import QUARTER_TURN, SETTINGS
from pyinfer.warmup.state import Stage, State, run_stages

SEARCH, MODES = SETTINGS.search, SETTINGS.modes


class _Component(NamedTuple):
    frame: Frame
    kernel: Kernel
    log_mass: float
    points: Array  # one for each chain
    covers: tuple[int, ...] = ()  # the peaks that its chains cross between unaided
    decisions: tuple[Decision, ...] = ()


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
    loose = [end for end in found.loose_ends() if end.is_apart(chain, peaks)]
    if loose and (len(peaks) > 1 or len(chains) == 1):
        state = replace(state, doubts=("some climbs ended high but at no smooth peak, so a mode may be missing",))
    elif loose:
        return _leave_to_chains(state, peaks[0], loose)
    if found.is_unfinished:
        doubt = f"the search was still finding new modes after {len(peaks)}, so some may be missing"
        state = replace(state, doubts=(*state.doubts, doubt))
    return _settle_on(state, found, broad_component(chain, peaks, starts[: SEARCH.least_thorough]))


def _leave_to_chains(state: State, peak: Peak, loose: list[DeadEnd]) -> State:
    """High ground without a peak cannot be weighed. Chains that start on both sides let R-hat tell if it matters."""
    _start_at(state, peak)
    for chain, end in zip(state.chains.members[1::2], loose, strict=False):
        chain.place(end.start, with_gradient=True)
    return state.decide("search", "left to the chains", f"{len(loose)} climbs led high, but to no smooth peak")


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
        components = []
        for index in range(len(state.peaks)):
            if not any(index in component.covers for component in components):
                components.append(_warm_up_at(state, index, stages))
    components.sort(key=lambda component: -component.log_mass)
    least = components[0].log_mass - negligible_log_mass(state.chains.dim)
    components = [component for component in components if component.log_mass > least]
    frames, kernels, log_masses, *_ = zip(*components, strict=True)
    for number, component in enumerate(components, 1):
        for made in component.decisions:
            state = state.decide(made.stage, f"in mode {number}, {made.choice}", made.reason)
    chains, weights = state.chains, softmax(log_masses)
    for index, chain in enumerate(chains.members):  # apart, so that R-hat tells if they never cross
        chain.place(components[index % len(components)].points[index], with_gradient=True)
    tuned = Tuned(frames[0], kernels[0], Jumps(Mixture(frames, weights), kernels) if len(frames) > 1 else None)
    chains.go_on(tuned, max(MODES.settling, (state.asked or 0) - state.transitions))
    reason = f"their estimated masses are {', '.join(f'{weight:.2g}' for weight in weights)}"
    choice = f"jumps between {len(frames)} modes" if tuned.jumps else "one frame serves"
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


def _warm_up_at(state: State, index: int, stages: Sequence[Stage]) -> _Component:
    chains, peak = state.chains, state.peaks[index]
    _start_at(state, peak)
    local = run_stages(State(chains, state.frame), stages)
    assert local.kernel is not None
    frame, kernel, covers = local.frame, local.kernel, tuple[int, ...]()
    window = chains.advance(frame, kernel, max(state.share(MODES.watching), MODES.looks))
    basins = _basins(state, index, window.draws[:, :: window.draws.shape[1] // MODES.looks])
    has_stayed = (basins == index).all(axis=1)
    # Chains that spill into a heavier mode show only that this one is shallow.
    if (np.diff(basins) != 0).mean() > MODES.free_crossing and basins.min() == index:
        covers = tuple(k for k in np.unique(basins) if (basins == k).any(axis=1).mean() > 0.5)
    elif not has_stayed.all():  # so the frame is not this mode's
        if not has_stayed.any() or isinstance(kernel.main, Independence):
            return _as_gaussian(state, peak)
        window = Window(*(part[has_stayed] for part in window))
        frame = refit(window, frame.affine.scale, chains.dim, SETTINGS.metric.least_stretch_dense)
        kernel = Kernel(Nuts(MODES.careful_step, SETTINGS.learning.depth, rotate=True))
    log_mass = max(_log_mass(state, frame), peak.log_mass - MODES.most_loss)
    return _Component(frame, kernel, log_mass, chains.row(X), covers, local.decisions)


def _log_mass(state: State, frame: Frame) -> float:
    """By importance sampling, which errs low: a poor frame then gets little weight, and cannot crowd out a good one."""
    chain = state.chains.members[0]
    x = frame.to_model(chain.rng.standard_normal((MODES.importance_draws, frame.dim)))[0]
    log_ratios = chain.evaluator.log_probs(x) - log_gaussian(frame, x)
    return float(logsumexp(np.where(np.isnan(log_ratios), -np.inf, log_ratios)) - np.log(len(x)))


def _basins(state: State, home: int, points: Array) -> Array:
    """The peak that each point belongs to: `home` if that is the nearest, and otherwise the one that it climbs to."""
    centers, climber = np.array([peak.center for peak in state.peaks]), Climber(state.chains.members[0])

    def basin(x: Array) -> int:
        if np.linalg.norm(centers - x, axis=1).argmin() == home:
            return home
        climber.climb(x[None], list(state.peaks), is_thorough=True)
        return int(np.linalg.norm(centers - climber.peak().center, axis=1).argmin())

    return np.array([[basin(x) for x in chain] for chain in points])
