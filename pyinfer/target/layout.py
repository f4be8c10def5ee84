"""Which parameter each column of a draw belongs to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.errors import InputError
from pyinfer.parameters import Array, Parameter, blocks, scalar_names


@dataclass(frozen=True, eq=False)
class Layout:
    """`derive(theta, derived)` fills in rows of whatever columns the transform does not write."""

    parameters: tuple[Parameter, ...]
    derive: Callable[[Array, Array], object] | None = None

    @cached_property
    def sampled(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if not parameter.derived]

    @cached_property
    def names(self) -> list[str]:
        return scalar_names(self.parameters)

    @cached_property
    def columns(self) -> int:
        return sum(parameter.size for parameter in self.parameters)

    def with_derived(self, theta: Array) -> Array:
        written = theta.shape[-1]
        if written == self.columns or self.derive is None:
            return theta
        rows = widened(theta, self.columns)
        self.derive(rows[..., :written], rows[..., written:])
        return rows

    def pack(self, values: ArrayLike | Mapping[str, ArrayLike]) -> Array:
        """The inverse of `unpack`; what is already a vector stays as it is."""
        names = [parameter.name for parameter in self.sampled]
        try:
            parts = [np.ravel(values[name]) for name in names] if isinstance(values, Mapping) else None
            return np.asarray(values if parts is None else np.concatenate(parts), dtype=float)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"a point is a vector of numbers, or a dictionary with the keys {names}") from error

    def unpack(self, theta: ArrayLike) -> dict[str, Array]:
        return {parameter.name: block for parameter, block in blocks(self.sampled, np.asarray(theta))}


def widened(points: ArrayLike, width: int) -> Array:
    rows = np.empty((*np.shape(points)[:-1], width))
    rows[..., : np.shape(points)[-1]] = points
    return rows
