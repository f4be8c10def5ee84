"""A frame from the mode and the curvature around it, for a posterior that is close to Gaussian.

BFGS keeps a root L of the inverse Hessian, so x = mode + L y is already a whitening. It is stored with a row for
each axis. Sweeps measure each axis across the posterior's width, and move the centre from the mode to the mean.
"""

import math

import numpy as np

from pyinfer.engine.frame import Frame, diagonal_frame
from pyinfer.engine.jit import inner, jit
from pyinfer.engine.point import GRADIENT, LOG_DENSITY, POINT_ROWS, Space, X, Y, copy_point, evaluate
from pyinfer.engine.vectors import add_rows, add_scaled, copy, dot, fill, multiply
from pyinfer.kernels.independence import proposal_energy
from pyinfer.parameters import Array
from pyinfer.tuning.chains import Chain
from pyinfer.tuning.metric import frame_from_root

AT_MODE = 0.01  # the squared distance that is left, in sds
SWEEP_SDS = 1.5
TAIL_SDS = (3.5, 8.0, 20.0, 60.0)
# Rows of the working space.
STEP, CHANGE, MOVE, SLOPE, BEHIND, MEAN_GRADIENT, WORK_ROWS = range(7)


def laplace_frame(chain: Chain, starts: Array) -> tuple[Frame, Array] | None:
    """The frame and the point at its centre, if all starts lead to one mode whose tails are light.

    `chain` lends its density, and stays where it is.
    """
    dim = starts.shape[1]
    center, roots = np.empty((POINT_ROWS, dim)), np.empty((2, dim, dim))
    space = chain.space(diagonal_frame(np.zeros(dim), np.ones(dim)))
    is_found = _approximate(space, starts, center, roots, chain.scratch.points, np.empty((WORK_ROWS, dim)))
    chain.check()
    frame = frame_from_root(center[X].copy(), roots[0]) if is_found else None
    return None if frame is None else (frame, center)


@jit
def _approximate(space: Space, starts: Array, center: Array, roots: Array, points: Array, work: Array) -> bool:
    """Fill `center` and `roots[0]`."""
    mode, other, trial, root = points[0], points[1], points[2], roots[0]
    if len(starts) == 0:
        return False
    copy(mode[Y], starts[0])
    if not (_climb(space, mode, trial, root, work) and _sweep(space, mode, trial, root, work)):
        return False
    multiply(root, work[MEAN_GRADIENT], work[SLOPE])
    fill(work[MOVE], 0.0)
    add_rows(work[MOVE], work[SLOPE], root)
    _probe(space, center, mode[Y], 1.0, work[MOVE], True)
    if not _has_light_tails(space, center, trial, root):
        return False
    for start in starts[1:]:
        copy(other[Y], start)
        if not _climb(space, other, trial, roots[1], work):
            return False
        # Between two climbs to one mode, the ground is level.
        for i in range(len(root)):
            work[MOVE, i] = other[Y, i] - mode[Y, i]
        heights = _probe(space, trial, mode[Y], 0.5, work[MOVE], False), mode[LOG_DENSITY, 0], other[LOG_DENSITY, 0]
        if not max(heights) - min(heights) < 0.1:
            return False
    return True


@inner
def _climb(space: Space, point: Array, trial: Array, root: Array, work: Array) -> bool:
    """BFGS with backtracking, from and into `point`. No coordinate leaps much further than earlier steps went."""
    dim = len(root)
    _probe(space, point, point[Y], 0.0, point[Y], True)
    for i in range(dim):
        fill(root[i], 0.0)
        root[i, i] = 1.0 / math.sqrt(max(1.0, abs(point[GRADIENT, i])))
    reach, calls, is_measured = 1.0, 0, False
    while calls < 100 + 30 * dim:
        multiply(root, point[GRADIENT], work[SLOPE])
        gain = dot(work[SLOPE], work[SLOPE])
        if gain < AT_MODE:
            if is_measured:
                return True
            is_measured = _sweep(space, point, trial, root, work)  # too small a root makes any point look like it
            calls += 2 * dim
            continue
        fill(work[MOVE], 0.0)
        add_rows(work[MOVE], work[SLOPE], root)
        longest = 0.0
        for i in range(dim):
            longest = max(longest, abs(work[MOVE, i]))
        length = min(1.0, reach / longest)
        for _ in range(20):
            calls += 1
            rise = _probe(space, trial, point[Y], length, work[MOVE], True) - point[LOG_DENSITY, 0]
            if rise >= 1e-4 * length * gain:
                break
            length *= max(0.1, 0.5 / (1.0 - rise / (length * gain)))  # the top of the parabola through both ends
        else:
            return False
        reach, is_measured = max(reach, 3.0 * length * longest), False
        for i in range(dim):
            work[STEP, i] = length * work[SLOPE, i]
        _learn(root, work, point[GRADIENT], trial[GRADIENT])
        copy_point(point, trial)
    return False


@inner
def _sweep(space: Space, mode: Array, trial: Array, root: Array, work: Array) -> bool:
    """Learn from a step across the point along each axis in turn, which is exact for a Gaussian.

    The gradients at the two ends cancel but for skewness, so they also give the mean gradient under that Gaussian.
    False if some axis met a wall or did not curve down.
    """
    copy(work[MEAN_GRADIENT], mode[GRADIENT])
    is_concave = True
    for axis in range(len(root)):
        behind = _probe(space, trial, mode[Y], -SWEEP_SDS, root[axis], True)
        copy(work[BEHIND], trial[GRADIENT])
        if min(behind, _probe(space, trial, mode[Y], SWEEP_SDS, root[axis], True)) == -math.inf:
            return False
        for i in range(len(root)):
            curve = work[BEHIND, i] + trial[GRADIENT, i] - 2.0 * mode[GRADIENT, i]
            work[MEAN_GRADIENT, i] += curve / (2.0 * SWEEP_SDS**2)
            work[STEP, i] = 2.0 * SWEEP_SDS * (i == axis)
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
def _has_light_tails(space: Space, center: Array, trial: Array, root: Array) -> bool:
    """Whether independence proposals would cover the tails, which a short trial of them cannot show.

    The far probes also tell a whole posterior from a spike that stands on a broader one.
    """
    highest = center[LOG_DENSITY, 0] + 1.0 + len(root) / 20
    if highest == -math.inf:
        return False
    for sds in TAIL_SDS:
        allowed = highest - proposal_energy(sds * sds, len(root))
        for axis in root:
            for distance in (-sds, sds):
                if _probe(space, trial, center[Y], distance, axis, False) > allowed:
                    return False
    return True


@inner
def _probe(space: Space, trial: Array, origin: Array, length: float, direction: Array, with_gradient: bool) -> float:
    for i in range(origin.size):
        trial[Y, i] = origin[i] + length * direction[i]
    return evaluate(space, trial, with_gradient)
