"""The judge's own search for modes, and a reference with each in its right proportion.

Stan's chains stay in the modes that they start in. So CmdStan is started in each, and the draws are joined in the
proportions that bridge sampling gives. The sampler under test has no part in this.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from compare.judge.settle import NoReference
from compare.results import ModeRecord
from pyinfer.chains import Chain
from pyinfer.diagnostics import check_health, summarise
from pyinfer.engine.frame import Frame
from pyinfer.engine.mixture import Mixture
from pyinfer.errors import InputError
from pyinfer.evidence import Evidence, bridge
from pyinfer.parameters import Array
from pyinfer.run import Run, Seconds
from pyinfer.target import Target
from pyinfer.warmup.fit.metric import frame_from_covariance
from pyinfer.warmup.modes.broad import broad_component
from pyinfer.warmup.modes.search import Peak, search
from pyinfer.warmup.settings import SETTINGS

EFFORT, WIDE = 6, 3.0  # in units of auto's defaults; a third of the starts come from the wider region
LEAST_MASS, NOTABLE_MASS = 1e-3, 0.02
MOST_MODES = 32
APART_RHAT = 1.1
LEAST_STAY = 0.01  # chains that leave a peak at once, for a mode that never leads back, show that it has no mass
MOST_LEAK = 0.002  # of a mode's draws, into another's cell whose own chains never come this way
PILOT_DRAWS, LEAST_DRAWS = 1000, 20
CLASSIFIED_DRAWS = 20_000

Sampler = Callable[[Array, int, int], Run]  # (a start for each of four chains, draws a chain, seed)


def find_peaks(target: Target, sampler: Sampler, rng: Generator) -> list[Peak]:
    """Those that may have mass. Empty if there are fewer than two."""
    if target.dim > SETTINGS.search.up_to:
        return []
    chain, count = Chain(target, rng), EFFORT * SETTINGS.search.starts // 3
    around = None if target.initial is None else target.initial[None]
    near, far = (target.scatter(rng, n, width, around) for n, width in ((2 * count, 1.0), (count, WIDE)))
    found = search(chain, np.vstack([near, far]), EFFORT)
    if not (peaks := found.weighty()):
        return []
    if loose := [end for end in found.loose_ends() if end.is_apart(chain, peaks)]:
        # A funnel's neck looks like this too, but chains that start towards it join the others.
        starts = np.array([peaks[0].center, *(loose[i % len(loose)].start for i in range(3))])
        if len(peaks) > 1 or not np.nanmax(summarise(sampler(starts, PILOT_DRAWS, 1)).rhat) < APART_RHAT:
            raise NoReference("the posterior has high ground with no smooth peak, which could not be weighed")
    peaks += filter(None, [broad_component(chain, peaks, near[: SETTINGS.search.least_thorough])])
    least = max(peak.log_mass for peak in peaks) + math.log(LEAST_MASS) - 0.1 * target.dim
    peaks = [peak for peak in peaks if peak.log_mass > least]
    if len(peaks) > MOST_MODES or (found.is_unfinished and len(peaks) > 1):
        raise NoReference(f"the posterior has at least {len(peaks)} modes, and too many to weigh")
    return peaks if len(peaks) > 1 else []


@dataclass
class Cells:
    """Each point belongs to the component that is densest there."""

    target: Target
    mixture: Mixture

    @classmethod
    def around(cls, target: Target, peaks: list[Peak]) -> "Cells":
        return cls(target, Mixture(tuple(p.frame for p in peaks), softmax([p.log_mass for p in peaks]) + 1e-300))

    def points(self, run: Run) -> Array:
        return self.target.unconstrain(run.draws[..., run.sampled])

    def of(self, x: Array) -> Array:
        return self.mixture.log_parts(x.reshape(-1, x.shape[-1])).argmax(axis=0).reshape(x.shape[:-1])

    def visits(self, run: Run) -> Array:
        """The share of each chain's draws in each cell, as (chain, cell)."""
        every = max(1, run.draws[..., 0].size // CLASSIFIED_DRAWS)
        labels = self.of(self.points(replace(run, draws=run.draws[:, ::every])))
        return (labels[..., None] == np.arange(self.mixture.weights.size)).mean(axis=1)


class ModeByMode:
    """Makes reference runs. Short runs from each peak first fit the cells, and drop the peaks that hold no chain."""

    def __init__(self, target: Target, peaks: list[Peak], sampler: Sampler, rng: Generator) -> None:
        self._target, self._sampler, self._rng, cells = target, sampler, rng, Cells.around(target, peaks)
        runs = [self._from(peak, PILOT_DRAWS) for peak in peaks]
        kept = [k for k, run in enumerate(runs) if cells.visits(run)[:, k].mean() > LEAST_STAY]
        self.peaks, points = [peaks[k] for k in kept], [cells.points(runs[k]).reshape(-1, target.dim) for k in kept]
        if not kept:
            raise NoReference("Stan's chains stay in none of the posterior's modes")
        self.cells = Cells.around(target, self.peaks)
        for _ in range(3):  # a curved mode's cell grows to take in its tails
            own = [x[self.cells.of(x) == k] for k, x in enumerate(points)]
            frames = map(_refitted, self.cells.mixture.frames, own)
            self.cells = Cells(target, Mixture(tuple(frames), self.cells.mixture.weights))
        self.masses = self.cells.mixture.weights
        self.pilot = self._joined([runs[k] for k in kept], PILOT_DRAWS)

    def run(self, draws: int, sampler: Sampler) -> Run:
        self._sampler = sampler
        lengths = np.maximum(PILOT_DRAWS, 1.2 * draws * self.masses / self._stays).astype(int)
        return self._joined(list(map(self._from, self.peaks, lengths.tolist())), draws)

    def records(self) -> list[ModeRecord]:
        names, sampled = self.cells.target.names, self.pilot.sampled
        places = np.array([self.cells.target.constrain(peak.center) for peak in self.peaks])
        shown = sorted(np.argsort(-np.ptp(places, axis=0) * sampled, kind="stable")[:4])
        return [
            ModeRecord(float(mass), None, {names[i]: float(place[i]) for i in shown})
            for mass, place in zip(self.masses, places, strict=True)
        ]

    def missed_by(self, run: Run) -> str:
        """Names the heaviest mode with no draws, if it has notable mass."""
        lacking = np.where(self.cells.visits(run).any(axis=0), 0.0, self.masses)
        if lacking.max() < NOTABLE_MASS:
            return ""
        mode = self.records()[lacking.argmax()]
        place = ", ".join(f"{name} = {value:.3g}" for name, value in mode.mean.items())
        return f"it misses a mode with {mode.mass:.0%} of the mass, near {place}"

    def _from(self, peak: Peak, draws: int) -> Run:
        starts = peak.center + 0.5 * self._rng.standard_normal((4, peak.center.size)) @ peak.root
        is_inside = np.isfinite(self._target.log_probs(starts))
        return self._sampler(np.where(is_inside[:, None], starts, peak.center), draws, int(self._rng.integers(2**31)))

    def _joined(self, runs: list[Run], draws: int) -> Run:
        points = [self.cells.points(run) for run in runs]
        labels = [self.cells.of(x) for x in points]
        leaks = np.array([np.bincount(own.ravel(), minlength=len(runs)) / own.size for own in labels])
        if ((leaks > MOST_LEAK) & (leaks.T == 0)).any():
            raise NoReference("the posterior has several modes, which could not be told apart well enough to weigh")
        self._stays = leaks.diagonal()
        if min((own == k).sum(axis=1).min() for k, own in enumerate(labels)) < LEAST_DRAWS:
            raise NoReference("the posterior has several modes, and Stan's chains do not stay in one of them")
        insides = [_inside(run, own == k) for k, (run, own) in enumerate(zip(runs, labels, strict=True))]
        found = [self._log_mass(k, inside) for k, inside in enumerate(insides)]
        self.masses = softmax([each.value for each in found])
        if not np.isfinite(self.masses).all():
            raise NoReference("the posterior has several modes, whose masses could not be estimated")
        for mass, inside in zip(self.masses, insides, strict=True):
            if mass > NOTABLE_MASS and np.nanmax(summarise(inside).rhat) > APART_RHAT:
                raise NoReference(f"within one of the posterior's modes, {check_health(inside).reasons[0]}")
        return self._interleaved(insides, np.array([each.error for each in found]), draws)

    def _log_mass(self, k: int, inside: Run) -> Evidence:
        target, x = self.cells.target, self.cells.points(inside)
        alone = Mixture((self.cells.mixture.frames[k],), np.ones(1))
        rows = x.reshape(-1, target.dim)
        proposals = alone.draw(self._rng, len(rows))
        there = np.where(self.cells.of(proposals) == k, target.log_probs(proposals), -np.inf)
        here = target.log_probs(rows) - alone.log_density(rows)
        return bridge(here.reshape(x.shape[:2]), there - alone.log_density(proposals))

    def _interleaved(self, insides: list[Run], errors: Array, draws: int) -> Run:
        """Each mode gets its exact share of a chain, in shuffled blocks.

        The blocks are so long that the Monte Carlo error which they seem to have covers the masses' true error.
        """
        masses, lengths = self.masses, np.array([run.draws.shape[1] for run in insides])
        draws = int(min(draws, ((lengths - 1) / np.maximum(masses, 1e-9)).min()))
        variances = masses**2 * (((np.eye(masses.size) - masses) * errors) ** 2).sum(axis=1)
        block = math.ceil(np.max(4 * draws * variances / np.maximum(masses * (1 - masses), LEAST_MASS)) + 1e-9)
        if block > draws / 50:
            raise NoReference("the posterior has several modes, whose masses are too uncertain")
        starts, picks = np.cumsum(lengths) - lengths, []
        for offset in (np.arange(4) + 0.5) / 4:
            in_order = np.searchsorted(np.cumsum(masses)[:-1], (np.arange(draws) + offset) / draws)
            order = np.argsort(self._rng.permutation(draws // block + 1)[np.arange(draws) // block], kind="stable")
            within = np.arange(draws) - np.searchsorted(in_order, in_order)
            picked = np.empty(draws, int)
            picked[np.argsort(in_order[order], kind="stable")] = starts[in_order] + within  # keeps each mode's order
            picks.append(picked)

        def joined(parts: list[Array]) -> Array:
            return np.concatenate(parts, axis=1)[np.arange(4)[:, None], picks]

        seconds = Seconds(*np.sum([astuple(run.seconds) for run in insides], axis=0))
        stats = {name: joined([run.stats[name] for run in insides]) for name in insides[0].stats}
        return replace(insides[0], draws=joined([run.draws for run in insides]), stats=stats, seconds=seconds)


def _inside(run: Run, is_inside: Array) -> Run:
    """The draws within a cell are themselves a Markov chain, for the posterior within that cell."""
    kept = np.arange(4)[:, None], np.argsort(~is_inside, axis=1, kind="stable")[:, : is_inside.sum(axis=1).min()]
    return replace(run, draws=run.draws[kept], stats={name: values[kept] for name, values in run.stats.items()})


def _refitted(frame: Frame, x: Array) -> Frame:
    if len(x) > 10 * frame.dim:
        with suppress(InputError):
            return frame_from_covariance(x.mean(axis=0), np.cov(x.T))
    return frame
