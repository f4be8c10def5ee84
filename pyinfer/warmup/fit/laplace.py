"""The Gaussian at the mode, moved towards the mean, and a survey of how the posterior's tails depart from it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pyinfer.chains import Chain
from pyinfer.engine.frame import Frame
from pyinfer.engine.jit import inline, inner, jit
from pyinfer.engine.point import LOG_DENSITY, POINT_ROWS, Space, X, Y
from pyinfer.engine.vectors import add_rows, copy, dot, fill, multiply
from pyinfer.errors import DensityError
from pyinfer.kernels.independence import proposal_energy
from pyinfer.parameters import Array
from pyinfer.warmup.fit.climb import MEAN_GRADIENT, MOVE, SLOPE, WORK_ROWS, climb_to_top, probe, sweep
from pyinfer.warmup.fit.metric import frame_from_root
from pyinfer.warmup.settings import SETTINGS

SURVEY, PROPOSALS = SETTINGS.survey, SETTINGS.proposals


class Tails(IntEnum):
    NO_ONE_MODE = 0
    LIGHT = 1  # independence proposals cover them
    HEAVY = 2
    SHELF = 3  # the density stops falling as it did, as at a broad component, of which the bulk gives no sign


NO_ONE_MODE, LIGHT, HEAVY, SHELF = map(int, Tails)


class Survey(NamedTuple):
    tails: Tails
    frame: Frame | None = None  # these two only for LIGHT tails
    center: Array | None = None


NO_SURVEY = Survey(Tails.NO_ONE_MODE)


@inline
def close_degrees(dim: int) -> float:
    """Those of the Student t that proposes for a nearly Gaussian posterior."""
    return PROPOSALS.least_degrees + PROPOSALS.degrees_per_dimension * dim


def survey(chain: Chain, starts: Array) -> Survey:
    """`chain` lends its density and its generator, and stays where it is. With no `starts`, it only loads its code."""
    dim = starts.shape[1]
    center, roots = np.empty((POINT_ROWS, dim)), np.empty((2, dim, dim))
    rays = chain.rng.standard_normal(
        (min(SURVEY.rays_per_dimension * dim, SURVEY.most_rays) if len(starts) else 0, dim)
    )
    space, work = chain.space(Frame.identity(dim)), np.empty((WORK_ROWS, dim))
    tails = Tails(_survey(space, starts, rays, center, roots, chain.scratch.points, work))
    try:
        chain.check()
    except DensityError:  # these points are further out than a chain need ever go
        return NO_SURVEY
    return Survey(tails, frame_from_root(center[X].copy(), roots[0]), center) if tails == LIGHT else Survey(tails)


@jit
def _survey(space: Space, starts: Array, rays: Array, center: Array, roots: Array, points: Array, work: Array) -> int:
    """Fills `center` and `roots[0]`."""
    mode, other, trial, root = points[0], points[1], points[2], roots[0]
    if len(starts) == 0:
        return NO_ONE_MODE
    copy(mode[Y], starts[0])
    if not (climb_to_top(space, mode, trial, root, work) and sweep(space, mode, trial, root, work)):
        return NO_ONE_MODE
    multiply(root, work[MEAN_GRADIENT], work[SLOPE])
    fill(work[MOVE], 0.0)
    add_rows(work[MOVE], work[SLOPE], root)
    if not probe(space, center, mode[Y], 1.0, work[MOVE], True) > mode[LOG_DENSITY, 0] - SURVEY.negligible_drop:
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
    if tails != LIGHT:
        return tails
    for start in starts[1:]:
        copy(other[Y], start)
        if not (climb_to_top(space, other, trial, roots[1], work) and _is_same_mode(mode, other, root)):
            return NO_ONE_MODE
    return tails


@inner
def _follow_ray(space: Space, center: Array, trial: Array, length: float, direction: Array, starts: Array) -> int:
    """`length` times `direction` is one sd."""
    dim, tails = direction.size, LIGHT
    last_sds = last_drop = steepest = 0.0
    for sds in SURVEY.ray_sds:
        for i in range(dim if sds > SURVEY.always_sds else 0):
            if abs(sds * length * direction[i]) > max(SURVEY.start_reach, abs(starts[0, i] - center[Y, i])):
                return tails
        drop = center[LOG_DENSITY, 0] - probe(space, trial, center[Y], sds * length, direction, False)
        if drop > SURVEY.negligible_drop:
            break
        slope = (drop - last_drop) / (sds - last_sds)
        if slope < SURVEY.shelf_slope * steepest:
            return SHELF
        covered = proposal_energy(sds * sds, dim, close_degrees(dim))
        if drop < min(covered - SURVEY.tail_slack - dim / SURVEY.tail_slack_dimensions, SURVEY.massless_drop + dim):
            tails = HEAVY
        last_sds, last_drop, steepest = sds, drop, max(steepest, slope)
    return tails


@inner
def _is_same_mode(mode: Array, other: Array, root: Array) -> bool:
    for i in range(len(root)):
        if (mode[Y, i] - other[Y, i]) ** 2 > SURVEY.same_mode_variance * dot(root[:, i], root[:, i]):
            return False
    return abs(mode[LOG_DENSITY, 0] - other[LOG_DENSITY, 0]) < SURVEY.same_mode_height
