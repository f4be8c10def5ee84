"""Compiled calls into a Stan library, through BridgeStan's C interface or stanli's own."""

import math
from typing import Any, NamedTuple

import numpy as np

from pyinfer.engine.jit import inner, jit
from pyinfer.engine.pointers import Handle, address_of, cached_density, call_for_status
from pyinfer.parameters import Array

_MODEL, _LOG_DENSITY, _GRADIENT, _RESULT = range(4)


@cached_density
def _through_bridge(x: Array, gradient: Array, bridge: Array) -> float:
    model, result = int(bridge[_MODEL]), bridge[_RESULT:].ctypes.data
    if gradient.size:
        arguments = (model, 1, 1, x.ctypes.data, result, gradient.ctypes.data, 0)
        status = call_for_status(int(bridge[_GRADIENT]), arguments)
    else:
        status = call_for_status(int(bridge[_LOG_DENSITY]), (model, 1, 1, x.ctypes.data, result, 0))
    return bridge[_RESULT] if status == 0 else -math.inf  # an error in the model rejects the point


def open_bridge(model: Any) -> Handle:
    """Reach a `bridgestan.StanModel` through its C interface, with no Python in the loop."""
    pointers = model.model, model.stanlib.bs_log_density, model.stanlib.bs_log_density_gradient
    handle = _through_bridge.open(np.array([*map(address_of, pointers), 0]))
    return Handle(handle.address, handle.data, model)


class RowWriter(NamedTuple):
    """A C function that turns one unconstrained point into Stan's columns."""

    function: int
    model: int
    is_bridgestan: bool


def bridgestan_row_writer(model: Any) -> RowWriter:
    return RowWriter(address_of(model.stanlib.bs_param_constrain), address_of(model.model), True)


def stanli_row_writer(library: Any, model: Any) -> RowWriter:
    """What stanli's own sampler writes with. Its BridgeStan function takes 2 us more, which can be ten gradients."""
    return RowWriter(address_of(library.stanli_wa_row), address_of(model), False)


@inner
def _write_row(writer: RowWriter, x: Array, values: Array) -> int:
    if writer.is_bridgestan:
        return call_for_status(writer.function, (writer.model, 1, 0, x.ctypes.data, values.ctypes.data, 0, 0))
    return call_for_status(writer.function, (writer.model, x.ctypes.data, values.ctypes.data))


@jit
def constrain_through_stan(writer: RowWriter, rows: Array, x: Array, values: Array, order: Array) -> None:
    """Replace the point at the start of each row by Stan's parameters and transformed parameters, in `order`."""
    for row in range(len(rows)):
        is_repeat = row > 0  # a rejection repeats a point, and Stan's transform can cost as much as a gradient
        for i in range(x.size):
            is_repeat = is_repeat and x[i] == rows[row, i]
            x[i] = rows[row, i]
        if not is_repeat and _write_row(writer, x, values) != 0:
            values[0] = math.nan
        for i in range(order.size):
            rows[row, i] = values[order[i]]
