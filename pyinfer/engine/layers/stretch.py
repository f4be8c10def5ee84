"""Stretches along orthonormal directions: x -> x + sum_k (factor_k - 1) (direction_k . x) direction_k.

Before an affine layer, a few directions make a low-rank metric, and a full set a dense one.
"""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.jit import inline, inner
from pyinfer.engine.pointers import as_matrix
from pyinfer.engine.vectors import add_rows, multiply
from pyinfer.parameters import Array


class Stretch(NamedTuple):
    directions: Array  # (k, dim)
    factors: Array  # (k,)

    @property
    def values(self) -> Array:
        return np.concatenate([[self.factors.size], self.factors, self.directions.ravel()])

    @property
    def log_volume(self) -> float:
        return float(np.log(self.factors).sum())

    @property
    def widths(self) -> float:
        return 1.0


@inner
def _stretch(values: Array, vector: Array, projections: Array, is_undone: bool) -> None:
    rank = int(values[0])
    factors, directions = values[1 : 1 + rank], as_matrix(values[1 + rank :], rank, vector.size)
    multiply(directions, vector, projections)
    for k in range(rank):
        projections[k] *= 1.0 / factors[k] - 1.0 if is_undone else factors[k] - 1.0
    add_rows(vector, projections, directions)


@inline
def apply(values: Array, x: Array, work: Array) -> float:
    _stretch(values, x, work[0], False)
    return 0.0


@inline
def pull_back(values: Array, gradient: Array, work: Array) -> None:
    _stretch(values, gradient, work[0], False)


@inline
def undo(values: Array, x: Array, work: Array) -> None:
    _stretch(values, x, work[0], True)
