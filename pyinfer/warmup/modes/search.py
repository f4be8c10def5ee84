"""The search for peaks: climbs from many starts, each cut short once no valley parts it from a known peak."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pyinfer.chains import Chain
from pyinfer.engine.density import EVALUATIONS
from pyinfer.engine.frame import Frame
from pyinfer.engine.point import LOG_DENSITY, X
from pyinfer.errors import DensityError
from pyinfer.parameters import Array
from pyinfer.warmup.fit.climb import AT_NEW_PEAK, STUCK, WORK_ROWS, climb_each
from pyinfer.warmup.fit.metric import frame_from_root
from pyinfer.warmup.settings import SETTINGS

SEARCH = SETTINGS.search


class Peak(NamedTuple):
    """A Gaussian that fits the posterior somewhere. `root.T @ root` is its covariance."""

    center: Array
    height: float
    root: Array

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.root)[1] + self.center.size / 2 * math.log(2 * math.pi)

    @property
    def frame(self) -> Frame:
        return frame_from_root(self.center, self.root) or Frame.linear(self.center, np.hypot.reduce(self.root))


class DeadEnd(NamedTuple):
    """A climb that stopped short of any peak, as down a funnel or at a wall."""

    start: Array
    end: Array
    height: float

    def is_apart(self, chain: Chain, peaks: list[Peak]) -> bool:
        """Whether a deep valley lies on the line to each of the nearest peaks."""
        nearest = sorted(peaks, key=lambda peak: float(np.linalg.norm(peak.center - self.end)))[: SEARCH.lines]
        return all(
            chain.evaluator.log_probs(np.linspace(self.end, peak.center, SEARCH.line_points)).min()
            < min(self.height, peak.height) - SEARCH.deep
            for peak in nearest
        )


@dataclass
class Findings:
    peaks: list[Peak] = field(default_factory=list)
    dead_ends: list[DeadEnd] = field(default_factory=list)
    starts: int = 0
    is_unfinished: bool = False  # new peaks that matter were still turning up

    def weighty(self) -> list[Peak]:
        """Those that may have mass, heaviest first."""
        if len(self.peaks) < 2:
            return self.peaks
        ranked = sorted(self.peaks, key=lambda peak: -peak.log_mass)
        least = ranked[0].log_mass - negligible_log_mass(ranked[0].center.size)
        return [peak for peak in ranked if peak.log_mass > least]

    def loose_ends(self) -> list[DeadEnd]:
        """The dead ends that are about as high as the best peak, highest first."""
        best = max(self.peaks, key=lambda peak: peak.height)
        high = [end for end in self.dead_ends if end.height > best.height - negligible_log_mass(best.center.size)]
        return sorted(high, key=lambda end: -end.height)


def negligible_log_mass(dim: int) -> float:
    return SEARCH.negligible + SEARCH.negligible_per_dimension * dim


def search(chain: Chain, starts: Array, effort: float = 1.0) -> Findings:
    """`chain` lends its density and its generator, and stays where it is.

    The search is cheap until it has seen two peaks. From then on every climb is thorough, and each new peak that
    matters brings as many starts again, from around the peaks too, as modes often come in families.
    """
    found, climber, dim, first = Findings(), Climber(chain), starts.shape[1], starts
    cheap = effort * (SEARCH.thorough_calls + SEARCH.thorough_calls_per_dimension * dim)
    most = effort * (SEARCH.most_calls + SEARCH.most_calls_per_dimension * dim) * climber.calls_per_gradient
    while found.starts < len(starts):
        if len(found.peaks) > 1:
            limit, is_thorough = SEARCH.several_peaks_factor * most, True
        else:
            is_thorough = found.starts < effort * SEARCH.least_thorough or climber.calls < cheap
            limit = most
        if climber.calls > limit or (not found.peaks and len(found.dead_ends) >= effort * SEARCH.most_dead_ends):
            break
        batch = starts[found.starts : found.starts + SEARCH.batch if is_thorough else None]
        used, outcome = climber.climb(batch, found.peaks, is_thorough, limit)
        found.starts += used
        if outcome == STUCK and climber.height > -math.inf:
            found.dead_ends.append(DeadEnd(batch[used - 1], climber.peak().center, climber.height))
        elif outcome == AT_NEW_PEAK:
            found.peaks.append(peak := climber.peak())
            weighty = found.weighty()
            if len(weighty) > SEARCH.most_modes or len(found.peaks) == SEARCH.most_peaks:
                found.is_unfinished = len(weighty) > 1
                return found
            if len(found.peaks) > 1 and any(peak is other for other in weighty):
                starts = np.vstack([starts[: found.starts], _more_starts(first, weighty, chain.rng)])
    found.is_unfinished = found.starts < len(starts) and len(found.weighty()) > 1
    return found


def _more_starts(first: Array, peaks: list[Peak], rng: Generator) -> Array:
    """As many from the first starts' box as there were, and as many again from the peaks' box, widened."""
    centers = np.array([peak.center for peak in peaks])
    margin = SEARCH.family_margin * np.ptp(centers, axis=0)
    boxes = (first.min(axis=0), first.max(axis=0)), (centers.min(axis=0) - margin, centers.max(axis=0) + margin)
    return np.stack([rng.uniform(*box, first.shape) for box in boxes], axis=1).reshape(-1, first.shape[1])


class Climber:
    def __init__(self, chain: Chain) -> None:
        self._chain, dim = chain, chain.point.shape[1]
        self._space, self._spent = chain.space(Frame.identity(dim)), int(chain.counters[EVALUATIONS])
        self._root, self._work = np.empty((dim, dim)), np.empty((WORK_ROWS, dim))
        self.calls_per_gradient = 1 if chain.evaluator.density.has_gradient else dim + 1
        self.height = -math.inf  # where the latest climb ended

    @property
    def calls(self) -> int:
        return int(self._chain.counters[EVALUATIONS]) - self._spent

    def climb(self, starts: Array, peaks: list[Peak], is_thorough: bool, most: float = math.inf) -> tuple[int, int]:
        """From each start, until one leads elsewhere than to `peaks`. Returns how many, and how the last ended."""
        dim, points = len(self._root), self._chain.scratch.points
        known = np.array([[*peak.center, peak.height] for peak in peaks]).reshape(-1, dim + 1)
        trusted = SEARCH.trusted_drop + SEARCH.trusted_drop_per_dimension * dim if is_thorough else math.inf
        result = climb_each(
            self._space, starts, known, trusted, self._spent + float(most), points, self._root, self._work
        )
        self.height = points[0, LOG_DENSITY, 0]
        try:
            self._chain.check()
        except DensityError:  # a chain need never go there
            self.height = -math.inf
            return result[0], STUCK
        return result

    def peak(self) -> Peak:
        return Peak(self._chain.scratch.points[0, X].copy(), self.height, self._root.copy())
