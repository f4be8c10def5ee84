"""The change of variables between whitened coordinates y, where kernels work, and the model's x.

    x = center + scale * (y + sum_k (stretch_k - 1) (direction_k . y) direction_k),  then any bends in turn

With no directions this is a diagonal metric, and with a full set a dense one.
"""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.bend import BEND_ROWS, WIDTH, apply_bend, pull_through_bend, undo_bend
from pyinfer.engine.jit import inline, inner, jit
from pyinfer.engine.vectors import add_rows, copy, multiply
from pyinfer.parameters import Array

MAX_BENDS = 6
# Rows of the working space. From KEPT on, `to_model` leaves two rows a bend for `pull_back`.
VECTOR, PROJECTIONS, KEPT = range(3)
WORK_ROWS = KEPT + 2 * MAX_BENDS


class Frame(NamedTuple):
    center: Array
    scale: Array
    directions: Array  # (k, dim), orthonormal
    stretch: Array  # (k,)
    drivers: Array  # (m,) indices, in the order that `to_model` applies them
    bends: Array  # (m, BEND_ROWS, dim)


def diagonal_frame(center: Array, scale: Array) -> Frame:
    dim = center.size
    no_bends = np.empty(0, dtype=np.int64), np.empty((0, BEND_ROWS, dim))
    return Frame(center, scale, np.empty((0, dim)), np.empty(0), *no_bends)


@inline
def rough_scale(frame: Frame, i: int) -> float:
    """About the posterior's width along x[i]."""
    scale = frame.scale[i]
    for layer in range(frame.drivers.size):
        scale *= frame.bends[layer, WIDTH, i]
    return scale


@inner
def _stretch(directions: Array, stretch: Array, vector: Array, projections: Array, undo: bool) -> None:
    multiply(directions, vector, projections)
    for k in range(stretch.size):
        projections[k] *= 1.0 / stretch[k] - 1.0 if undo else stretch[k] - 1.0
    add_rows(vector, projections, directions)


@inline
def to_model(frame: Frame, y: Array, x: Array, work: Array) -> float:
    """Fill `x` from `y`. Returns the log Jacobian, up to a constant."""
    copy(x, y)
    if frame.stretch.size:
        _stretch(frame.directions, frame.stretch, x, work[PROJECTIONS], False)
    for i in range(x.size):
        x[i] = frame.center[i] + frame.scale[i] * x[i]
    log_jacobian = 0.0
    for layer in range(frame.drivers.size):
        row = KEPT + 2 * layer
        log_jacobian += apply_bend(frame.bends[layer], frame.drivers[layer], x, work[row], work[row + 1])
    return log_jacobian


@inline
def pull_back(frame: Frame, x_gradient: Array, y_gradient: Array, work: Array) -> None:
    """The gradient by y, Jacobian included, at the point of the latest `to_model`."""
    copy(y_gradient, x_gradient)
    for layer in range(frame.drivers.size - 1, -1, -1):
        row = KEPT + 2 * layer
        pull_through_bend(frame.bends[layer], frame.drivers[layer], y_gradient, work[row], work[row + 1])
    for i in range(y_gradient.size):
        y_gradient[i] *= frame.scale[i]
    if frame.stretch.size:
        _stretch(frame.directions, frame.stretch, y_gradient, work[PROJECTIONS], False)


@inner
def whiten(frame: Frame, x: Array, x_gradient: Array, y: Array, y_gradient: Array, work: Array) -> float:
    """The inverse of `to_model`, with the gradient carried along. Returns the log Jacobian."""
    copy(y, x)
    for layer in range(frame.drivers.size - 1, -1, -1):
        undo_bend(frame.bends[layer], frame.drivers[layer], y)
    for i in range(y.size):
        y[i] = (y[i] - frame.center[i]) / frame.scale[i]
    _stretch(frame.directions, frame.stretch, y, work[PROJECTIONS], True)
    log_jacobian = to_model(frame, y, work[VECTOR], work)
    pull_back(frame, x_gradient, y_gradient, work)
    return log_jacobian


@jit
def _whiten_rows(frame: Frame, x: Array, x_gradient: Array, result: Array, work: Array) -> None:
    for row in range(len(x)):
        whiten(frame, x[row], x_gradient[row], result[0, row], result[1, row], work)


def whitened(frame: Frame, x: Array, x_gradient: Array) -> tuple[Array, Array]:
    """Draws and gradients, along the last axis, in the frame's coordinates."""
    dim = x.shape[-1]
    result = np.empty((2, x.size // dim, dim))
    rows = (np.ascontiguousarray(array).reshape(-1, dim) for array in (x, x_gradient))
    _whiten_rows(frame, *rows, result, np.empty((WORK_ROWS, dim)))
    return result[0].reshape(x.shape), result[1].reshape(x.shape)
