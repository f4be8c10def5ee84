"""Chains that lag far behind the best one.

Moving such a chain to the best would erase the disagreement that R-hat reports. So it climbs its own basin, and is
given up only if that has negligible mass. It then starts afresh, to find a mode independently of the others.
"""

import math

import numpy as np

from pyinfer.engine.frame import diagonal_frame
from pyinfer.engine.jit import jit
from pyinfer.engine.point import MODEL_LOG_DENSITY, Space, X, Y, copy_point
from pyinfer.engine.vectors import copy
from pyinfer.errors import DensityError
from pyinfer.kernels.loop import LP
from pyinfer.parameters import Array
from pyinfer.tuning.chains import Chain, Window
from pyinfer.tuning.climb import WORK_ROWS, climb

CLIMBS_UP_TO = 200  # dimensions; BFGS keeps a square matrix


def negligible(dim: int) -> float:
    """A basin this far below another, both in log density and in estimated log mass, has no mass to speak of."""
    return 20 + 4 * dim


def log_masses(window: Window) -> Array:
    """Roughly, that of each chain's basin: its mean log density, plus the log of its widths."""
    widths = np.log(window.draws.var(axis=1) / window.gradients.var(axis=1)) / 4
    return window.statistics[..., LP].mean(axis=1) + np.where(np.isfinite(widths), widths, 0.0).sum(axis=1)


def climb_to(chain: Chain, level: float) -> None:
    """Move a chain uphill until its log density reaches `level`, or the top of its basin."""
    dim = chain.point.shape[1]
    if dim > CLIMBS_UP_TO:
        return
    space, before = chain.space(diagonal_frame(np.zeros(dim), np.ones(dim))), chain.point.copy()
    _climb_to(space, chain.point, chain.scratch.points, np.empty((dim, dim)), np.empty((WORK_ROWS, dim)), level)
    try:
        chain.check()
    except DensityError:  # a line search looks further out than a chain need ever go
        chain.point[:] = before


@jit
def _climb_to(space: Space, point: Array, points: Array, root: Array, work: Array, level: float) -> None:
    if level > -math.inf:
        copy(points[0, Y], point[X])
        climb(space, points[0], points[1], root, work, level)
        if points[0, MODEL_LOG_DENSITY, 0] > point[MODEL_LOG_DENSITY, 0]:
            copy_point(point, points[0])
