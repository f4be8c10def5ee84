"""The Gaussian at the mode, moved towards the mean, and a survey of how the posterior's tails depart from it."""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.frame import Frame, diagonal_frame
from pyinfer.engine.jit import inner, jit
from pyinfer.engine.point import LOG_DENSITY, POINT_ROWS, Space, X, Y
from pyinfer.engine.vectors import add_rows, copy, dot, fill, multiply
from pyinfer.errors import DensityError
from pyinfer.kernels.independence import close_degrees, proposal_energy
from pyinfer.parameters import Array
from pyinfer.tuning.chains import Chain
from pyinfer.tuning.climb import MEAN_GRADIENT, MOVE, SLOPE, WORK_ROWS, climb, probe, sweep
from pyinfer.tuning.metric import frame_from_root

# What a survey finds. Independence proposals cover LIGHT tails and not HEAVY ones. On a SHELF the density stops
# falling as it did, as at a second mode or a broad component, of which draws from the bulk give no sign.
NO_ONE_MODE, LIGHT, HEAVY, SHELF = range(4)
RAY_SDS, ALWAYS_SDS = (3.5, 5.0, 6.5, 12.0, 24.0), 6.5
OBLIQUE_RAYS, MOST_OBLIQUE_RAYS = 10, 100  # for each dimension, and in all
NEGLIGIBLE_DROP = 80.0


class Survey(NamedTuple):
    tails: int
    frame: Frame | None = None  # these two only for LIGHT tails
    center: Array | None = None


def survey(chain: Chain, starts: Array) -> Survey:
    """`chain` lends its density and its generator, and stays where it is."""
    dim = starts.shape[1]
    center, roots = np.empty((POINT_ROWS, dim)), np.empty((2, dim, dim))
    rays = chain.rng.standard_normal((min(OBLIQUE_RAYS * dim, MOST_OBLIQUE_RAYS) * (len(starts) > 0), dim))
    space = chain.space(diagonal_frame(np.zeros(dim), np.ones(dim)))
    tails = _survey(space, starts, rays, center, roots, chain.scratch.points, np.empty((WORK_ROWS, dim)))
    try:
        chain.check()
    except DensityError:  # these points are further out than a chain need ever go
        return Survey(NO_ONE_MODE)
    return Survey(tails, frame_from_root(center[X].copy(), roots[0]), center) if tails == LIGHT else Survey(tails)


@jit
def _survey(space: Space, starts: Array, rays: Array, center: Array, roots: Array, points: Array, work: Array) -> int:
    """Fills `center` and `roots[0]`."""
    mode, other, trial, root = points[0], points[1], points[2], roots[0]
    if len(starts) == 0:
        return NO_ONE_MODE
    copy(mode[Y], starts[0])
    if not (climb(space, mode, trial, root, work) and sweep(space, mode, trial, root, work)):
        return NO_ONE_MODE
    multiply(root, work[MEAN_GRADIENT], work[SLOPE])
    fill(work[MOVE], 0.0)
    add_rows(work[MOVE], work[SLOPE], root)
    if not probe(space, center, mode[Y], 1.0, work[MOVE], True) > mode[LOG_DENSITY, 0] - NEGLIGIBLE_DROP:
        return HEAVY

    tails, dim = LIGHT, len(root)
    for index in range(2 * dim + len(rays)):
        if index < 2 * dim:
            copy(work[MOVE], root[index // 2])
            length = 1.0 if index % 2 else -1.0
        else:
            fill(work[MOVE], 0.0)
            add_rows(work[MOVE], rays[index - 2 * dim], root)
            length = dot(rays[index - 2 * dim], rays[index - 2 * dim]) ** -0.5
        tails = max(tails, _follow_ray(space, center, trial, length, work[MOVE], starts))
        if tails == SHELF:
            break
    for start in starts[1 : len(starts) * (tails == LIGHT)]:
        copy(other[Y], start)
        if not (climb(space, other, trial, roots[1], work) and _is_same_mode(mode, other, root)):
            return NO_ONE_MODE
    return tails


@inner
def _follow_ray(space: Space, center: Array, trial: Array, length: float, direction: Array, starts: Array) -> int:
    """`length` times `direction` is one sd."""
    dim, tails = direction.size, LIGHT
    last_sds = last_drop = steepest = 0.0
    for sds in RAY_SDS:
        # Far beyond both the bulk and the starts, a model may take for ever to compute.
        for i in range(dim if sds > ALWAYS_SDS else 0):
            if abs(sds * length * direction[i]) > max(2.0, abs(starts[0, i] - center[Y, i])):
                return tails
        drop = center[LOG_DENSITY, 0] - probe(space, trial, center[Y], sds * length, direction, False)
        if drop > NEGLIGIBLE_DROP:
            break
        slope = (drop - last_drop) / (sds - last_sds)
        if slope < 0.6 * steepest:
            return SHELF
        if drop < min(proposal_energy(sds * sds, dim, close_degrees(dim)) - 1.0 - dim / 20, 15.0 + dim):  # and has mass
            tails = HEAVY
        last_sds, last_drop, steepest = sds, drop, max(steepest, slope)
    return tails


@inner
def _is_same_mode(mode: Array, other: Array, root: Array) -> bool:
    for i in range(len(root)):
        if (mode[Y, i] - other[Y, i]) ** 2 > 0.25 * dot(root[:, i], root[:, i]):
            return False
    return abs(mode[LOG_DENSITY, 0] - other[LOG_DENSITY, 0]) < 0.1
