"""Vector arithmetic for compiled code, as loops: BLAS calls and array expressions cost more at these sizes."""

import numpy as np

from pyinfer.engine.jit import inline, view
from pyinfer.parameters import Array


@inline
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inline
def add_scaled(target: Array, factor: float, source: Array) -> None:
    for i in range(target.size):
        target[i] += factor * source[i]


@inline
def copy(target: Array, source: Array) -> None:
    for i in range(target.size):
        target[i] = source[i]


@inline
def fill(target: Array, value: float) -> None:
    for i in range(target.size):
        target[i] = value


def pack(*parts: Array | float | list[float]) -> Array:
    """Join arrays into the one flat array that a compiled density receives; `part` takes them out again."""
    flat = [np.ravel(item) for item in parts]
    offsets = np.cumsum([len(flat) + 1] + [item.size for item in flat])
    return np.concatenate([offsets, *flat], dtype=float)


@view
def part(data: Array, index: int) -> Array:
    return data[int(data[index]) : int(data[index + 1])]
