"""Every raw pointer in the engine.

Kernels reach a density through the address of a function `(theta, gradient, data) -> log density` of three
flat arrays, so one cached kernel serves compiled models, Python callables and C libraries. An empty
`gradient` asks for the value alone.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, is_jitted
from numba.np.arrayobj import populate_array

from pyinfer.engine.jit import OPTIONS, own_cache
from pyinfer.engine.vectors import copy
from pyinfer.errors import DensityError
from pyinfer.parameters import Array

_VECTOR = types.float64[::1]
_DENSITY = types.float64(_VECTOR, _VECTOR, _VECTOR)


def _caller(result: Any) -> Any:
    """An intrinsic `(address, arguments)` that calls the C function at `address`."""

    @intrinsic
    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [builder.extract_value(values[1], i) for i in range(len(arguments))]
            kind = ir.FunctionType(context.get_value_type(result), [value.type for value in unpacked])
            return builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)

        return result(address, arguments), generate

    return call


call_for_float = _caller(types.float64)
call_for_status = _caller(types.int32)


@intrinsic
def as_matrix(typing_context: Any, vector: Any, rows: Any, columns: Any) -> Any:
    """A flat array seen as a matrix. numba's `reshape` calls into C, which a small density cannot afford."""
    matrix = types.float64[:, ::1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flat = context.make_array(vector)(context, builder, values[0])
        result = context.make_array(matrix)(context, builder)
        strides = [builder.mul(values[2], flat.itemsize), flat.itemsize]
        populate_array(result, flat.data, list(values[1:]), strides, flat.itemsize, meminfo=None)
        return result._getvalue()

    return matrix(vector, types.intp, types.intp), generate


@dataclass(frozen=True)
class Handle:
    """One chain's way to a density. `owner` keeps alive whatever `data` points to."""

    address: int
    data: Array
    owner: Any = None


class CompiledDensity:
    """A function `(theta, gradient, data) -> float`, compiled on first use. See `compiled_density`."""

    def __init__(self, function: Callable[[Array, Array, Array], float], is_ours: bool = False) -> None:
        self.function, self.is_ours = function, is_ours

    @cached_property
    def checked(self) -> Callable[[Array, Array, Array], float]:
        """A slower build, which raises where the fast one would read or write past the end of an array."""
        return _with_bounds_checks(self.function, {})

    @cached_property
    def _compiled(self) -> Any:
        if self.is_ours:
            with own_cache():
                return numba.cfunc(_DENSITY, cache=True, **OPTIONS)(self.function)
        return numba.cfunc(_DENSITY, error_model="numpy")(self.function)

    def open(self, data: Array) -> Handle:
        return Handle(self._compiled.address, np.array(data, dtype=float), self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_ours:
            return _installed, (self.function.__module__, self.function.__name__)
        return CompiledDensity, (self.function,)


def _with_bounds_checks(function: Any, rebuilt: dict[Any, Any]) -> Any:
    """Compile a copy of `function` that calls checked copies of its compiled helpers too."""

    def swapped(value: Any) -> Any:
        if not is_jitted(value) or value.py_func.__module__.startswith("pyinfer."):
            return value
        return rebuilt.get(value.py_func) or _with_bounds_checks(value.py_func, rebuilt)

    scope, cells = dict(function.__globals__), [CellType(cell.cell_contents) for cell in function.__closure__ or ()]
    twin = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, tuple(cells))
    rebuilt[function] = numba.njit(boundscheck=True, error_model="numpy")(twin)
    scope |= {name: swapped(scope[name]) for name in function.__code__.co_names if name in scope}
    for cell in cells:
        cell.cell_contents = swapped(cell.cell_contents)
    return rebuilt[function]


def _installed(module: str, name: str) -> CompiledDensity:
    return getattr(__import__(module, fromlist=[name]), name)


def compiled_density(function: Callable[[Array, Array, Array], float]) -> CompiledDensity:
    """Compile `function(theta, gradient, data)` with numba, for use as a `Target`'s log density.

    It returns the log density and, unless `gradient` is empty, fills `gradient`. `data` is the chain's own
    copy of the target's flat `data` array. It must not raise.
    """
    return CompiledDensity(function)


def cached_density(function: Callable[[Array, Array, Array], float]) -> CompiledDensity:
    """For our own densities. A user's is not cached on disk, as we cannot tell when its helpers change."""
    return CompiledDensity(function, is_ours=True)


# A Python callable shares one array with its adapter: these three slots, then theta, then the gradient.
_CALLBACK, _WANTS_GRADIENT, _VALUE, _HEADER = range(4)


@cached_density
def _through_python(theta: Array, gradient: Array, shared: Array) -> float:
    copy(shared[_HEADER : _HEADER + theta.size], theta)
    shared[_WANTS_GRADIENT] = gradient.size
    shared[_VALUE] = math.nan
    call_for_status(int(shared[_CALLBACK]), ())
    copy(gradient, shared[_HEADER + theta.size :])
    return shared[_VALUE]


def open_python(
    value: Callable[[Array], float],
    value_and_gradient: Callable[[Array], tuple[float, Array]] | None,
    dim: int,
    on_error: Callable[[DensityError], None],
) -> Handle:
    """A C callback loses its exception, so one raised by the user's code goes to `on_error` instead."""
    handle = _through_python.open(np.zeros(_HEADER + 2 * dim))
    shared = handle.data
    theta, gradient = shared[_HEADER : _HEADER + dim], shared[_HEADER + dim :]

    def respond() -> int:
        try:
            if value_and_gradient is not None and shared[_WANTS_GRADIENT]:
                log_density, slope = value_and_gradient(theta.copy())
                if np.size(slope) != dim and math.isfinite(log_density):
                    raise ValueError(f"the gradient has {np.size(slope)} entries for {dim} parameters")
                gradient[:] = slope
            else:
                log_density = value(theta.copy())
            shared[_VALUE] = log_density if isinstance(log_density, float) else float(np.squeeze(log_density))
        except BaseException as cause:
            where = np.array2string(theta, precision=17, threshold=20, separator=", ")
            error = DensityError(f"the density raised {cause!r} at {where}", theta.copy())
            error.__cause__ = cause
            on_error(error)
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int32)(respond)
    shared[_CALLBACK] = address_of(callback)
    return Handle(handle.address, shared, callback)


def address_of(pointer: Any) -> int:
    # User-space addresses have at most 48 bits, so a float64 slot holds one exactly.
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0
