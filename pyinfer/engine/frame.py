"""The frame: the change of variables from whitened coordinates y, where kernels work, to the model's x.

It is a list of invertible layers (see `engine.layers`). Compiled code gets them packed into one flat array.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyinfer.engine.jit import inline, inner, jit, view
from pyinfer.engine.layers import Layer, affine, bend, stretch
from pyinfer.engine.layers.affine import Affine
from pyinfer.engine.layers.bend import Bend
from pyinfer.engine.layers.stretch import Stretch
from pyinfer.engine.vectors import copy, pack, part
from pyinfer.parameters import Array

# A new kind of layer needs a place here, and a branch in `to_model`, `pull_back` and `whiten`.
KINDS: tuple[type, ...] = (Affine, Stretch, Bend)
AFFINE, STRETCH, BEND = range(len(KINDS))
WIDTHS, KIND_OF, FIRST_LAYER = range(3)  # parts of the packed frame


@dataclass(frozen=True, eq=False)
class Frame:
    """`layers` are in the order that y passes through them. One of them is affine."""

    layers: tuple[Layer, ...]

    @classmethod
    def linear(cls, center: Array, scale: Array, along: Stretch | None = None) -> "Frame":
        return cls((along, Affine(center, scale)) if along and along.factors.size else (Affine(center, scale),))

    @classmethod
    def identity(cls, dim: int) -> "Frame":
        return cls.linear(np.zeros(dim), np.ones(dim))

    def then(self, *layers: Layer) -> "Frame":
        return Frame((*self.layers, *layers))

    @property
    def affine(self) -> Affine:
        return next(layer for layer in self.layers if isinstance(layer, Affine))

    @property
    def stretch(self) -> Stretch:
        """With no directions, if the metric is diagonal."""
        found = [layer for layer in self.layers if isinstance(layer, Stretch)]
        return found[0] if found else Stretch(np.empty((0, self.dim)), np.empty(0))

    @property
    def dim(self) -> int:
        return self.affine.center.size

    @property
    def rank(self) -> int:
        return self.stretch.factors.size

    @property
    def bends(self) -> int:
        return sum(isinstance(layer, Bend) for layer in self.layers)

    @property
    def metric(self) -> str:
        return "diag" if self.rank == 0 else "dense" if self.rank == self.dim else f"rank {self.rank}"

    @property
    def log_volume(self) -> float:
        return sum(layer.log_volume for layer in self.layers)

    @cached_property
    def packed(self) -> Array:
        widths = math.prod(layer.widths for layer in self.layers)
        return pack(
            widths, [KINDS.index(type(layer)) for layer in self.layers], *(layer.values for layer in self.layers)
        )

    def make_work(self) -> Array:
        """Two rows for each layer, and two to spare."""
        return np.empty((len(self.layers) + 1, 2, self.dim))

    def whitened(self, x: Array, x_gradient: Array) -> tuple[Array, Array]:
        """Draws and gradients, along the last axis, in the frame's coordinates."""
        result = np.empty((2, x.size // self.dim, self.dim))
        rows = (np.ascontiguousarray(array).reshape(-1, self.dim) for array in (x, x_gradient))
        _whiten_rows(self.packed, *rows, result, self.make_work())
        return result[0].reshape(x.shape), result[1].reshape(x.shape)

    def to_model(self, y: Array) -> tuple[Array, Array]:
        """For rows of y: those of x, and the log determinant of dx / dy at each."""
        x, log_determinants = np.empty(y.shape), np.empty(len(y))
        _map_rows(self.packed, np.ascontiguousarray(y, dtype=float), x, log_determinants, self.make_work())
        return x, log_determinants + self.log_volume


@view
def rough_widths(frame: Array) -> Array:
    """About the posterior's width along each of the model's coordinates."""
    return part(frame, WIDTHS)


@inline
def to_model(frame: Array, y: Array, x: Array, work: Array) -> float:
    """Fill `x` from `y`. Returns the log determinant, up to a constant."""
    copy(x, y)
    log_determinant, kinds = 0.0, part(frame, KIND_OF)
    for layer in range(kinds.size):
        values = part(frame, FIRST_LAYER + layer)
        if kinds[layer] == AFFINE:
            affine.apply(values, x, work[layer])
        elif kinds[layer] == STRETCH:
            stretch.apply(values, x, work[layer])
        else:
            log_determinant += bend.apply(values, x, work[layer])
    return log_determinant


@inline
def pull_back(frame: Array, x_gradient: Array, y_gradient: Array, work: Array) -> None:
    """The gradient by y, log determinant included, at the point of the latest `to_model`."""
    copy(y_gradient, x_gradient)
    kinds = part(frame, KIND_OF)
    for layer in range(kinds.size - 1, -1, -1):
        values = part(frame, FIRST_LAYER + layer)
        if kinds[layer] == AFFINE:
            affine.pull_back(values, y_gradient, work[layer])
        elif kinds[layer] == STRETCH:
            stretch.pull_back(values, y_gradient, work[layer])
        else:
            bend.pull_back(values, y_gradient, work[layer])


@inner
def whiten(frame: Array, x: Array, x_gradient: Array, y: Array, y_gradient: Array, work: Array) -> float:
    """The inverse of `to_model`, with the gradient carried along. Returns what `to_model` does."""
    copy(y, x)
    kinds = part(frame, KIND_OF)
    for layer in range(kinds.size - 1, -1, -1):
        values = part(frame, FIRST_LAYER + layer)
        if kinds[layer] == AFFINE:
            affine.undo(values, y, work[layer])
        elif kinds[layer] == STRETCH:
            stretch.undo(values, y, work[layer])
        else:
            bend.undo(values, y, work[layer])
    log_determinant = to_model(frame, y, work[-1, 0], work)
    pull_back(frame, x_gradient, y_gradient, work)
    return log_determinant


@jit
def _whiten_rows(frame: Array, x: Array, x_gradient: Array, result: Array, work: Array) -> None:
    for row in range(len(x)):
        whiten(frame, x[row], x_gradient[row], result[0, row], result[1, row], work)


@jit
def _map_rows(frame: Array, y: Array, x: Array, log_determinants: Array, work: Array) -> None:
    for row in range(len(y)):
        log_determinants[row] = to_model(frame, y[row], x[row], work)
