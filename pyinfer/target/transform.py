"""From the unconstrained coordinates that samplers move in to the values that a user sees."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.engine.density import constrain_rows, make_density
from pyinfer.engine.pointers import Handle
from pyinfer.errors import InputError
from pyinfer.parameters import Array, Parameter, per_scalar, scalar_names


class Transform(Protocol):
    """The engine applies `lower` and `upper`, with their Jacobian, before it calls the density.

    A transform that the density applies by itself, Jacobian and all, leaves them infinite.
    """

    lower: Array
    upper: Array

    @property
    def coordinates(self) -> list[str]:
        """The name of each unconstrained coordinate."""

    @property
    def written_columns(self) -> int:
        """Those that a sampler writes on its clock. The rest are derived afterwards, for every sampler alike."""

    def constrain_in_place(self, rows: Array) -> None:
        """Fill rows of `written_columns` from the unconstrained point that each begins with."""

    def unconstrain(self, theta: ArrayLike) -> Array: ...


class Bounds:
    """Each coordinate by itself, between the bounds of its parameter."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        self.lower, self.upper = (per_scalar(parameters, bound).astype(float) for bound in ("lower", "upper"))

    @cached_property
    def coordinates(self) -> list[str]:
        return scalar_names(self._parameters)

    @property
    def written_columns(self) -> int:
        return self.lower.size

    def constrain_in_place(self, rows: Array) -> None:
        bounds = make_density(Handle(0, np.empty(0)), self.lower, self.upper, False)
        if bounds.bounded.size:
            constrain_rows(bounds, rows.reshape(-1, self.lower.size))

    def unconstrain(self, theta: ArrayLike) -> Array:
        values = np.array(theta, dtype=float)
        if values.shape[-1:] != self.lower.shape:
            raise InputError(f"a point has {self.lower.size} parameters, not shape {values.shape}")
        outside = ~((values > self.lower) & (values < self.upper))
        if outside.any():
            where = tuple(np.argwhere(outside)[0])
            i = where[-1]
            raise InputError(f"{self.coordinates[i]} = {values[where]} is not in ({self.lower[i]}, {self.upper[i]})")
        above = np.where(np.isfinite(self.lower), np.log(values - self.lower), 0.0)
        below = np.where(np.isfinite(self.upper), np.log(self.upper - values), 0.0)
        bounded = np.where(np.isfinite(self.lower), above - below, below)
        return np.where(np.isfinite(self.lower) | np.isfinite(self.upper), bounded, values)
