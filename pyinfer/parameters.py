"""Names, shapes and bounds of a model's parameters, and their places in a flat vector."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Parameter:
    """One named block of a flat vector, stored in C order.

    `labels` name the entries of a vector. A `derived` block is computed from the others and not sampled.
    """

    name: str
    shape: tuple[int, ...] = ()
    lower: float = -math.inf
    upper: float = math.inf
    labels: tuple[str, ...] = ()
    unit: str = ""
    derived: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def scalar_names(self) -> list[str]:
        """`sigma`, `a[Wilkin]` or `Sigma[1,2]`; indices count from 1, as in Stan."""
        if not self.shape:
            return [self.name]
        indices = self.labels or [",".join(str(i + 1) for i in index) for index in np.ndindex(self.shape)]
        return [f"{self.name}[{index}]" for index in indices]


def scalar_names(parameters: Sequence[Parameter]) -> list[str]:
    return [name for parameter in parameters for name in parameter.scalar_names()]


def per_scalar(parameters: Sequence[Parameter], attribute: str) -> Array:
    """An attribute of each block, repeated for each of its scalars."""
    return np.repeat([getattr(p, attribute) for p in parameters], [p.size for p in parameters])


def blocks(parameters: Sequence[Parameter], values: Array) -> Iterator[tuple[Parameter, Array]]:
    """Each parameter with its part of the last axis of `values`, in the parameter's own shape."""
    start = 0
    for parameter in parameters:
        part = values[..., start : start + parameter.size]
        yield parameter, part.reshape(values.shape[:-1] + parameter.shape)
        start += parameter.size
