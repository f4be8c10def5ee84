"""Vector arithmetic for compiled code, as loops: BLAS calls and array expressions cost more at these sizes."""

from itertools import accumulate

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
def multiply(matrix: Array, vector: Array, result: Array) -> None:
    """result = matrix @ vector. Four rows at a time, as short sums wait on latency and not on arithmetic."""
    rows = len(matrix)
    for i in range(0, rows - 3, 4):
        first, second, third, fourth = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        a = b = c = d = 0.0
        for j in range(vector.size):
            a += first[j] * vector[j]
            b += second[j] * vector[j]
            c += third[j] * vector[j]
            d += fourth[j] * vector[j]
        result[i], result[i + 1], result[i + 2], result[i + 3] = a, b, c, d
    for i in range(rows - rows % 4, rows):
        result[i] = dot(matrix[i], vector)


@inline
def add_rows(target: Array, weights: Array, matrix: Array) -> None:
    """target += weights @ matrix, also four rows at a time."""
    rows = len(matrix)
    for i in range(0, rows - 3, 4):
        first, second, third, fourth = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(target.size):
            target[j] += a * first[j] + b * second[j] + c * third[j] + d * fourth[j]
    for i in range(rows - rows % 4, rows):
        add_scaled(target, weights[i], matrix[i])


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
    offsets = list(accumulate((item.size for item in flat), initial=len(flat) + 1))
    return np.concatenate([offsets, *flat], dtype=float)


@view
def part(data: Array, index: int) -> Array:
    return data[int(data[index]) : int(data[index + 1])]
