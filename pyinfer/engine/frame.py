"""The change of variables between whitened coordinates y, where kernels work, and the model's x.

    v = y + sum_k (stretch_k - 1) (direction_k . y) direction_k
    v = shift(u) + width * exp(spread(u)) * v,  with u = v[driver], once for each bend
    x = center + scale * v

With no directions this is a diagonal metric, and with a full set a dense one. A bend lets one coordinate move and
rescale the others, which straightens a curved ridge or opens a funnel. Its Jacobian is triangular.
"""

import math
from typing import NamedTuple

import numpy as np

from pyinfer.engine.jit import inline, inner, jit
from pyinfer.engine.vectors import add_scaled, copy, dot
from pyinfer.parameters import Array

# A driver u acts through u, root and u / root, with root = sqrt(SOFTNESS + u^2): much like a cubic near zero,
# but linear far out, where a fit has seen nothing.
SOFTNESS = 3.0
MAX_BENDS = 6
# Rows of a bend. SHIFT and SPREAD each begin three rows, one a feature. In the driver's own column only OFFSET,
# WIDTH and the shift by root are set, which skews it.
OFFSET, WIDTH, SHIFT, SPREAD, BEND_ROWS = 0, 1, 2, 5, 8
# Row 0 of the working space is v. `to_model` leaves each bend's input and widths after it, for `pull_back`.
WORK_ROWS = 1 + 2 * MAX_BENDS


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
def _stretch(frame: Frame, source: Array, result: Array) -> None:
    copy(result, source)
    for k in range(frame.stretch.size):
        direction = frame.directions[k]
        add_scaled(result, (frame.stretch[k] - 1.0) * dot(direction, source), direction)


@inline
def _mix(bend: Array, row: int, i: int, first: float, second: float, third: float) -> float:
    return first * bend[row, i] + second * bend[row + 1, i] + third * bend[row + 2, i]


@inline
def _widths(bend: Array, u: float, root: float, widths: Array) -> float:
    """Fill `widths`, and return the sum of the spreads."""
    for i in range(widths.size):
        widths[i] = _mix(bend, SPREAD, i, u, root, u / root)
    total = 0.0
    for i in range(widths.size):
        total += widths[i]
        widths[i] = bend[WIDTH, i] * math.exp(widths[i]) if widths[i] != 0.0 else bend[WIDTH, i]
    return total


@inner
def _bend(drivers: Array, bends: Array, work: Array) -> float:
    v, log_jacobian, slopes = work[0], 0.0, 1.0
    for layer in range(drivers.size):
        driver, bend, before, widths = drivers[layer], bends[layer], work[1 + 2 * layer], work[2 + 2 * layer]
        copy(before, v)
        u = v[driver]
        root = math.sqrt(SOFTNESS + u * u)
        ratio = u / root
        log_jacobian += _widths(bend, u, root, widths)
        for i in range(v.size):
            v[i] = bend[OFFSET, i] + _mix(bend, SHIFT, i, u, root, ratio) + widths[i] * before[i]
        slopes *= widths[driver] + bend[SHIFT + 1, driver] * ratio
    return log_jacobian + math.log(slopes)


@inner
def _pull_through_bends(drivers: Array, bends: Array, work: Array) -> None:
    gradient = work[0]
    for layer in range(drivers.size - 1, -1, -1):
        driver, bend, before, widths = drivers[layer], bends[layer], work[1 + 2 * layer], work[2 + 2 * layer]
        root = math.sqrt(SOFTNESS + before[driver] ** 2)
        ratio, curvature = before[driver] / root, SOFTNESS / root**3
        skew = bend[SHIFT + 1, driver]
        by_driver = skew * curvature / (widths[driver] + skew * ratio)
        for i in range(gradient.size):
            by_driver += gradient[i] * _mix(bend, SHIFT, i, 1.0, ratio, curvature)
            by_driver += (gradient[i] * widths[i] * before[i] + 1.0) * _mix(bend, SPREAD, i, 1.0, ratio, curvature)
        for i in range(gradient.size):
            gradient[i] *= widths[i]
        gradient[driver] += by_driver


@inline
def to_model(frame: Frame, y: Array, x: Array, work: Array) -> float:
    """Fill `x` from `y`. Returns the log Jacobian, up to a constant."""
    _stretch(frame, y, work[0])
    log_jacobian = _bend(frame.drivers, frame.bends, work) if frame.drivers.size else 0.0
    for i in range(x.size):
        x[i] = frame.center[i] + frame.scale[i] * work[0, i]
    return log_jacobian


@inline
def pull_back(frame: Frame, x_gradient: Array, y_gradient: Array, work: Array) -> None:
    """The gradient by y, Jacobian included, at the point of the latest `to_model`."""
    for i in range(x_gradient.size):
        work[0, i] = frame.scale[i] * x_gradient[i]
    if frame.drivers.size:
        _pull_through_bends(frame.drivers, frame.bends, work)
    _stretch(frame, work[0], y_gradient)


@inner
def whiten(frame: Frame, x: Array, x_gradient: Array, y: Array, y_gradient: Array, work: Array) -> float:
    """The inverse of `to_model`, with the gradient carried along. Returns the log Jacobian."""
    v, widths = work[0], work[1]
    for i in range(x.size):
        v[i] = (x[i] - frame.center[i]) / frame.scale[i]
    for layer in range(frame.drivers.size - 1, -1, -1):
        driver, bend = frame.drivers[layer], frame.bends[layer]
        skew = bend[SHIFT + 1, driver] / bend[WIDTH, driver]
        skewed = (v[driver] - bend[OFFSET, driver]) / bend[WIDTH, driver]
        u = (skewed - skew * math.sqrt(skewed**2 + SOFTNESS * (1.0 - skew**2))) / (1.0 - skew**2)
        root = math.sqrt(SOFTNESS + u * u)
        _widths(bend, u, root, widths)
        for i in range(v.size):
            v[i] = (v[i] - bend[OFFSET, i] - _mix(bend, SHIFT, i, u, root, u / root)) / widths[i]
    copy(y, v)
    for k in range(frame.stretch.size):
        add_scaled(y, (1.0 / frame.stretch[k] - 1.0) * dot(frame.directions[k], v), frame.directions[k])
    log_jacobian = to_model(frame, y, y_gradient, work)  # y_gradient is only scratch here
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
