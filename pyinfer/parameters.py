"""Names, shapes and bounds of a model's parameters, and their places in a flat vector."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyinfer.errors import InputError
from pyinfer.limits import check_count

Array = NDArray[Any]
Bound = tuple[float | None, float | None]


@dataclass(frozen=True)
class Parameter:
    """One named block of a flat vector, stored in C order.

    `labels` name the entries along each axis, and `axes` the axes themselves; either may be empty. A `derived` block
    is computed from the others and not sampled.
    """

    name: str
    shape: tuple[int, ...] = ()
    lower: float = -math.inf
    upper: float = math.inf
    labels: tuple[tuple[str, ...], ...] = ()
    unit: str = ""
    derived: bool = False
    axes: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def entries(self) -> list[tuple[str, ...]]:
        """Each scalar's labels. An axis without any counts from 1."""
        along = zip_longest(self.shape, self.labels)
        return list(product(*(labels or map(str, range(1, size + 1)) for size, labels in along)))

    def scalar_names(self) -> list[str]:
        """`sigma`, `a[Wilkin]` or `Sigma[1,2]`."""
        return [f"{self.name}[{','.join(entry)}]" for entry in self.entries()] if self.shape else [self.name]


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


def declare_parameters(
    dim: int | None,
    names: Sequence[str | Parameter] | None,
    shapes: Mapping[str, int | tuple[int, ...]],
    bounds: Mapping[str, Bound] | Sequence[Bound],
) -> tuple[Parameter, ...]:
    if names is None:
        if dim is None:
            raise InputError("say how many parameters there are: give `dim`, `names` or `initial`")
        check_count("dim", dim, 1)
        if isinstance(bounds, Mapping):
            names, shapes = ["x"], {"x": dim}
        else:
            names = [f"x[{i + 1}]" for i in range(dim)]
    keys = [name.name if isinstance(name, Parameter) else name for name in names]
    if isinstance(names, str) or len(set(keys)) < len(keys):
        raise InputError(f"names must be a list with no repeats, not {names!r}")
    if not isinstance(bounds, Mapping):
        if len(bounds) not in (0, len(keys)):
            raise InputError(f"there are {len(bounds)} bounds for {len(keys)} parameters")
        bounds = dict(zip(keys, bounds, strict=False))
    if unknown := (set(shapes) | set(bounds)) - set(keys):
        raise InputError(f"shapes or bounds are given for {sorted(unknown)}, which are not among {keys}")

    def declare(name: str) -> Parameter:
        pair = bounds.get(name)
        try:
            lower, upper = (None, None) if pair is None else pair
            low, high = -math.inf if lower is None else float(lower), math.inf if upper is None else float(upper)
        except (TypeError, ValueError) as error:
            raise InputError(f"the bounds of {name} must be a pair such as (0, None), not {pair!r}") from error
        if not low < high:
            raise InputError(f"the lower bound of {name}, {low}, is not below its upper bound, {high}")
        return Parameter(name, tuple(int(n) for n in np.atleast_1d(shapes.get(name, ()))), low, high)

    return tuple(name if isinstance(name, Parameter) else declare(name) for name in names)
