"""A shift and a scale for each coordinate: x -> center + scale * x."""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.jit import inline
from pyinfer.parameters import Array


class Affine(NamedTuple):
    center: Array
    scale: Array

    @property
    def values(self) -> Array:
        return np.concatenate(self)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum())

    @property
    def widths(self) -> Array:
        return self.scale


@inline
def apply(values: Array, x: Array, work: Array) -> float:
    scale = values[x.size :]
    for i in range(x.size):
        x[i] = values[i] + scale[i] * x[i]
    return 0.0


@inline
def pull_back(values: Array, gradient: Array, work: Array) -> None:
    scale = values[gradient.size :]
    for i in range(gradient.size):
        gradient[i] *= scale[i]


@inline
def undo(values: Array, x: Array, work: Array) -> None:
    scale = values[x.size :]
    for i in range(x.size):
        x[i] = (x[i] - values[i]) / scale[i]
