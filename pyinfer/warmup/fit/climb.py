"""Finding a mode, and the curvature around it.

BFGS keeps a root L of the inverse Hessian, so x = mode + L y is already a whitening. It is stored with a row for
each axis. Points are those of `engine.point`, in a frame that changes nothing.
"""

import math

import numpy as np

from pyinfer.chains import Chain
from pyinfer.engine.density import EVALUATIONS, STOP
from pyinfer.engine.frame import Frame
from pyinfer.engine.jit import inner, jit
from pyinfer.engine.point import GRADIENT, LOG_DENSITY, MODEL_LOG_DENSITY, Space, X, Y, copy_point, evaluate
from pyinfer.engine.vectors import add_rows, add_scaled, copy, dot, fill, multiply
from pyinfer.errors import DensityError
from pyinfer.parameters import Array
from pyinfer.warmup.settings import SETTINGS

CLIMB, SEARCH = SETTINGS.climb, SETTINGS.search
# Rows of the working space.
STEP, CHANGE, MOVE, SLOPE, BEHIND, MEAN_GRADIENT, WORK_ROWS = range(7)
STUCK, AT_NEW_PEAK, AT_KNOWN_PEAK = range(3)  # how a climb ends


def climb_basin(chain: Chain) -> float:
    """The highest log density that a climb from the chain's point reaches. The chain follows only to a true mode.

    A climb that ends nowhere may have gone down a funnel's neck, from which a chain would not come back.
    """
    dim = chain.point.shape[1]
    if dim > CLIMB.up_to:
        return -math.inf
    space, top = chain.space(Frame.identity(dim)), chain.scratch.points[0]
    room = chain.scratch.points, np.empty((dim, dim)), np.empty((WORK_ROWS, dim))
    _, outcome = climb_each(space, chain.point[X, None], np.empty((0, dim + 1)), 0.0, math.inf, *room)
    try:
        chain.check()
    except DensityError:  # a line search looks further out than a chain need ever go
        return -math.inf
    if outcome == AT_NEW_PEAK:
        chain.point[:] = top
    return float(top[MODEL_LOG_DENSITY, 0])


@jit
def climb_each(
    space: Space, starts: Array, peaks: Array, trusted: float, most: float, points: Array, root: Array, work: Array
) -> tuple[int, int]:
    """Until a climb leads elsewhere than to `peaks`, or the calls pass `most`. Returns how many, and the outcome."""
    for index in range(len(starts)):
        copy(points[0, Y], starts[index])
        outcome = climb(space, points[0], points[1], root, work, peaks, trusted)
        if outcome != AT_KNOWN_PEAK or space.density.counters[STOP] or space.density.counters[EVALUATIONS] > most:
            return index + 1, outcome
    return len(starts), AT_KNOWN_PEAK


@inner
def climb_to_top(space: Space, point: Array, trial: Array, root: Array, work: Array) -> bool:
    return climb(space, point, trial, root, work, root[:0], 0.0) == AT_NEW_PEAK


@inner
def climb(space: Space, point: Array, trial: Array, root: Array, work: Array, peaks: Array, trusted: float) -> int:
    """BFGS with backtracking, from and into `point`. No coordinate leaps much further than earlier steps went.

    Each row of `peaks` is a known one's place and height. From `trusted` below it, the climb may be seen to lead there.
    """
    dim = len(root)
    if probe(space, point, point[Y], 0.0, point[Y], True) == -math.inf:
        return STUCK
    for i in range(dim):
        fill(root[i], 0.0)
        root[i, i] = 1.0 / math.sqrt(max(1.0, abs(point[GRADIENT, i])))
    reach, calls, is_measured, next_look = 1.0, 0, False, 1
    while calls < CLIMB.least_calls + CLIMB.calls_per_dimension * dim:
        multiply(root, point[GRADIENT], work[SLOPE])
        gain = dot(work[SLOPE], work[SLOPE])
        if calls >= next_look or gain < CLIMB.at_mode:
            nearest = _nearest_above(point, peaks, trusted)
            if nearest >= 0 and _rises_to(space, point, trial, peaks[nearest], work[MOVE]):
                return AT_KNOWN_PEAK
            next_look = 2 * calls if nearest >= 0 else next_look
        if gain < CLIMB.at_mode:
            if is_measured:
                return AT_NEW_PEAK
            is_measured = sweep(space, point, trial, root, work)  # too small a root makes any point look like it
            calls += 2 * dim
            continue
        fill(work[MOVE], 0.0)
        add_rows(work[MOVE], work[SLOPE], root)
        longest = 0.0
        for i in range(dim):
            longest = max(longest, abs(work[MOVE, i]))
        length = min(1.0, reach / longest)
        for _ in range(CLIMB.backtracks):
            calls += 1
            rise = probe(space, trial, point[Y], length, work[MOVE], True) - point[LOG_DENSITY, 0]
            if rise >= CLIMB.least_rise * length * gain:
                break
            length *= max(CLIMB.most_shrinkage, 0.5 / (1.0 - rise / (length * gain)))  # the top of a parabola
        else:
            return STUCK
        reach, is_measured = max(reach, CLIMB.reach_growth * length * longest), False
        for i in range(dim):
            work[STEP, i] = length * work[SLOPE, i]
        _learn(root, work, point[GRADIENT], trial[GRADIENT])
        copy_point(point, trial)
    return STUCK


@inner
def _nearest_above(point: Array, peaks: Array, trusted: float) -> int:
    """The nearest peak that the point is not above, or -1 if there is none or it is too high."""
    nearest, least, height = -1, math.inf, point[LOG_DENSITY, 0]
    for k in range(len(peaks)):
        distance = 0.0
        for i in range(point.shape[1]):
            distance += (peaks[k, i] - point[Y, i]) ** 2
        if distance < least and height < peaks[k, -1] + SEARCH.shallow:
            nearest, least = k, distance
    return nearest if nearest >= 0 and peaks[nearest, -1] - height < trusted else -1


@inner
def _rises_to(space: Space, point: Array, trial: Array, peak: Array, line: Array) -> bool:
    """The hill-valley test (Ursem 1999): whether the density rises all along the line to the peak."""
    for i in range(line.size):
        line[i] = peak[i] - point[Y, i]
    if dot(line, point[GRADIENT]) < -SEARCH.shallow:
        return False
    highest = point[LOG_DENSITY, 0]
    for fraction in SEARCH.fractions:
        height = probe(space, trial, point[Y], fraction, line, False)
        if not highest - SEARCH.shallow < height < peak[-1] + SEARCH.shallow:
            return False
        highest = max(highest, height)
    return True


@inner
def sweep(space: Space, mode: Array, trial: Array, root: Array, work: Array) -> bool:
    """Learn from a step across the point along each axis in turn, which is exact for a Gaussian.

    The gradients at the two ends cancel but for skewness, so they also give the mean gradient under that Gaussian.
    False if some axis met a wall or did not curve down.
    """
    copy(work[MEAN_GRADIENT], mode[GRADIENT])
    is_concave = True
    for axis in range(len(root)):
        behind = probe(space, trial, mode[Y], -CLIMB.sweep_sds, root[axis], True)
        copy(work[BEHIND], trial[GRADIENT])
        ahead = probe(space, trial, mode[Y], CLIMB.sweep_sds, root[axis], True)
        if min(behind, ahead) == -math.inf:
            return False
        # Gradients at the two ends know nothing of a spike between them, but the values do.
        implied = CLIMB.sweep_sds / 4 * (dot(root[axis], work[BEHIND]) - dot(root[axis], trial[GRADIENT]))
        if mode[LOG_DENSITY, 0] - (behind + ahead) / 2 > CLIMB.spike_factor * (abs(implied) + 1.0):
            for i in range(len(root)):
                root[axis, i] *= CLIMB.spike_shrinkage
            is_concave = False
            continue
        for i in range(len(root)):
            curve = work[BEHIND, i] + trial[GRADIENT, i] - 2.0 * mode[GRADIENT, i]
            work[MEAN_GRADIENT, i] += curve / (2.0 * CLIMB.sweep_sds**2)
            work[STEP, i] = 2.0 * CLIMB.sweep_sds if i == axis else 0.0
        is_concave &= _learn(root, work, work[BEHIND], trial[GRADIENT])
    return is_concave


@inner
def _learn(root: Array, work: Array, gradient_before: Array, gradient_after: Array) -> bool:
    """The BFGS update for the whitened step in row STEP. If the density did not curve down, widen that way."""
    step, change = work[STEP], work[CHANGE]
    for i in range(len(root)):
        change[i] = dot(root[i], gradient_before) - dot(root[i], gradient_after)
    curvature, squared = dot(step, change), dot(step, step)
    is_concave = 0.0 < curvature < math.inf
    fill(work[MOVE], 0.0)
    add_rows(work[MOVE], step, root)
    for i in range(len(root)):
        weight = step[i] / math.sqrt(squared * curvature) - change[i] / curvature
        add_scaled(root[i], weight if is_concave else 2.0 * step[i] / squared, work[MOVE])
    return is_concave


@inner
def probe(space: Space, trial: Array, origin: Array, length: float, direction: Array, with_gradient: bool) -> float:
    for i in range(origin.size):
        trial[Y, i] = origin[i] + length * direction[i]
    return evaluate(space, trial, with_gradient)
