"""Chains that lag far behind the best one.

Moving such a chain to the best would erase the disagreement that R-hat reports. So it climbs its own basin, and is
given up only if that has negligible mass. It then starts afresh, to find a mode independently of the others.
"""

import math

import numpy as np

from pyinfer.engine.frame import diagonal_frame
from pyinfer.engine.jit import jit
from pyinfer.engine.point import MODEL_LOG_DENSITY, Space, X, Y
from pyinfer.errors import DensityError
from pyinfer.kernels.loop import LP
from pyinfer.parameters import Array
from pyinfer.tuning.chains import Chain, Window
from pyinfer.tuning.climb import WORK_ROWS, climb

CLIMBS_UP_TO = 40  # dimensions; BFGS keeps a square matrix


def negligible(dim: int) -> float:
    """A basin this far below another, both in log density and in estimated log mass, has no mass to speak of."""
    return 20 + 4 * dim


def log_masses(window: Window) -> Array:
    """Roughly, that of each chain's basin: its mean log density, plus the log of its widths."""
    widths = np.log(window.draws.var(axis=1) / window.gradients.var(axis=1)) / 4
    return window.statistics[..., LP].mean(axis=1) + np.where(np.isfinite(widths), widths, 0.0).sum(axis=1)


def climb_basin(chain: Chain, is_dry_run: bool = False) -> float:
    """The highest log density that a climb from the chain's point reaches. The chain follows only to a true mode.

    A climb that ends nowhere may have gone down a funnel's neck, from which a chain would not come back.
    """
    dim = chain.point.shape[1]
    if dim > CLIMBS_UP_TO:
        return -math.inf
    space, top = chain.space(diagonal_frame(np.zeros(dim), np.ones(dim))), chain.scratch.points[0]
    top[Y] = chain.point[X]
    is_mode = _climb(space, top, chain.scratch.points[1], np.empty((dim, dim)), np.empty((WORK_ROWS, dim)), is_dry_run)
    try:
        chain.check()
    except DensityError:  # a line search looks further out than a chain need ever go
        return -math.inf
    if is_mode:
        chain.point[:] = top
    return float(top[MODEL_LOG_DENSITY, 0])


@jit
def _climb(space: Space, point: Array, trial: Array, root: Array, work: Array, is_dry_run: bool) -> bool:
    return not is_dry_run and climb(space, point, trial, root, work)
