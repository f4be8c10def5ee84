"""A point of a chain, seen in both coordinate systems, and how to evaluate one."""

from typing import NamedTuple

from pyinfer.engine.density import Density, forward_differences, log_density
from pyinfer.engine.frame import pull_back, rough_widths, to_model
from pyinfer.engine.jit import inline
from pyinfer.engine.vectors import copy
from pyinfer.parameters import Array

# Rows of a point. The last three hold one number each, in column 0: the log density of y, that of x, and whether
# the gradients are out of date, as after a move that did not need them.
Y, GRADIENT, X, X_GRADIENT, LOG_DENSITY, MODEL_LOG_DENSITY, LACKS_GRADIENT, POINT_ROWS = range(8)


class Space(NamedTuple):
    """The density as a kernel sees it."""

    density: Density
    frame: Array  # packed
    work: Array


@inline
def evaluate(space: Space, point: Array, with_gradient: bool) -> float:
    """Fill in the rest of a point from its row Y. Returns the log density of y."""
    log_jacobian = to_model(space.frame, point[Y], point[X], space.work)
    if with_gradient and not space.density.has_gradient:
        value = forward_differences(space.density, point[X], rough_widths(space.frame), point[X_GRADIENT])
    else:
        value = log_density(space.density, point[X], point[X_GRADIENT][: point.shape[1] if with_gradient else 0])
    if with_gradient:
        pull_back(space.frame, point[X_GRADIENT], point[GRADIENT], space.work)
    point[MODEL_LOG_DENSITY, 0] = value
    point[LOG_DENSITY, 0] = value + log_jacobian
    return value + log_jacobian


@inline
def copy_point(target: Array, source: Array) -> None:
    for row in range(LOG_DENSITY):
        copy(target[row], source[row])
    target[LOG_DENSITY, 0] = source[LOG_DENSITY, 0]
    target[MODEL_LOG_DENSITY, 0] = source[MODEL_LOG_DENSITY, 0]
