"""Posteriors with several modes and exact answers. Each is a mixture that integrates to one, with known cells."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product

import numba
import numpy as np
from scipy.stats import ortho_group

from pyinfer.engine.pointers import compiled_density
from pyinfer.parameters import Array
from pyinfer.target import Target


@dataclass
class Component:
    """z = root^-1 (x - center), and then z[1] -= bend (z[0]^2 - 1), is a unit normal, or a Student t."""

    weight: float
    center: Array
    root: Array
    bend: float = 0.0
    degrees: float = 0.0  # zero for a normal

    def packed(self) -> Array:
        dim, nu = len(self.center), self.degrees
        shape = math.lgamma((nu + dim) / 2) - math.lgamma(nu / 2) - dim / 2 * math.log(nu / 2) if nu else 0.0
        level = math.log(self.weight) - np.linalg.slogdet(self.root)[1] - dim / 2 * math.log(2 * math.pi) + shape
        return np.concatenate([[level, self.bend, nu], self.center, np.linalg.inv(self.root).ravel()])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        z = rng.standard_normal((count, len(self.center)))
        if self.degrees:
            z /= np.sqrt(rng.chisquare(self.degrees, (count, 1)) / self.degrees)
        z[:, 1] += self.bend * (z[:, 0] ** 2 - 1)
        return self.center + z @ self.root.T


@numba.njit(cache=True)
def _component(row: Array, x: Array, gradient: Array) -> float:
    dim, level, bend, nu = x.size, row[0], row[1], row[2]
    inverse = row[3 + dim :].reshape(dim, dim)
    z = inverse @ (x - row[3 : 3 + dim])
    z[1] -= bend * (z[0] ** 2 - 1)
    squares = z @ z
    slope = -z * ((nu + dim) / (nu + squares) if nu else 1.0)
    slope[0] -= 2 * bend * z[0] * slope[1]
    gradient[:] = slope @ inverse
    return level - ((nu + dim) / 2 * math.log1p(squares / nu) if nu else squares / 2)


@compiled_density
def mixture(x: Array, gradient: Array, data: Array) -> float:
    rows = data.reshape(-1, 3 + x.size + x.size**2)
    values, slopes = np.empty(len(rows)), np.empty((len(rows), x.size))
    for k in range(len(rows)):
        values[k] = _component(rows[k], x, slopes[k])
    shares = np.exp(values - values.max())
    if gradient.size:
        gradient[:] = shares @ slopes / shares.sum()
    return values.max() + math.log(shares.sum())


class Multimodal:
    def __init__(self, components: list[Component]) -> None:
        self.components, self.dim = components, len(components[0].center)
        self.masses = np.array([component.weight for component in components])
        self._rows = np.array([component.packed() for component in components])
        self.target = Target(mixture, self.dim, data=self._rows)

    def shares(self, x: Array) -> Array:
        """Each component's part of the density at each point. Under exact draws their means are the masses."""
        values = _log_parts(self._rows, np.ascontiguousarray(x).reshape(-1, self.dim))
        parts = np.exp(values - values.max(axis=1, keepdims=True))
        return (parts / parts.sum(axis=1, keepdims=True)).reshape(*x.shape[:-1], -1)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        sizes = rng.multinomial(count, self.masses)
        return rng.permutation(np.vstack([c.draw(rng, n) for c, n in zip(self.components, sizes, strict=True)]))


@numba.njit(cache=True)
def _log_parts(rows: Array, points: Array) -> Array:
    values, unused = np.empty((len(points), len(rows))), np.empty(points.shape[1])
    for n, k in np.ndindex(values.shape):
        values[n, k] = _component(rows[k], points[n], unused)
    return values


def _round(weight: float, center: Array, sd: float, **shape: float) -> Component:
    return Component(weight, np.array(center, dtype=float), sd * np.eye(len(center)), **shape)


def _tilted(weight: float, center: Array, sd: float, seed: int) -> Component:
    dim = len(center)
    return Component(weight, center, ortho_group.rvs(dim, random_state=seed) * sd * np.geomspace(0.5, 2, dim))


def _unequal(dim: int, wide: float, narrow: float) -> list[Component]:
    return [_round(0.8, np.full(dim, -1.0), wide), _round(0.2, np.full(dim, 1.0), narrow)]


def _labels(count: int) -> list[Component]:
    """Exchangeable components, each with a place and a size."""
    places, sizes, orders = np.linspace(-1.5, 1.5, count), np.linspace(1, -0.5, count), list(permutations(range(count)))
    sds = np.geomspace(0.03, 0.12, count)
    return [
        Component(1 / len(orders), np.append(places[[*o]], sizes[[*o]]), np.diag(np.tile(sds[[*o]], 2))) for o in orders
    ]


SHAPES: dict[str, Callable[[], list[Component]]] = {
    "unequal, 2-d": lambda: _unequal(2, 0.3, 0.05),
    "unequal, 20-d": lambda: _unequal(20, 0.3, 0.2),
    "unequal, 100-d": lambda: _unequal(100, 0.25, 0.22),
    "a twentieth, far out, 5-d": lambda: [_round(0.95, [3] * 5, 1.0), _round(0.05, [-6] * 5, 1.5)],
    "three tilted, 30-d": lambda: [
        _tilted(weight, np.random.default_rng(k).uniform(-2, 2, 30), 0.2, k)
        for k, weight in enumerate([0.5, 0.35, 0.15])
    ],
    "three signs, 8-d": lambda: [
        _round(1 / 8, [*signs, 0.5, 0.5, 0, 0, -1], 0.08) for signs in product([-1.3, 1.3], repeat=3)
    ],
    "three labels, 6-d": lambda: _labels(3),
    "four labels, 8-d": lambda: _labels(4),
    "aliased periods, 3-d": lambda: [
        _round(weight, [0.55 * (k - 3), 0.4 * (-1) ** k, 0.5], 0.02 + 0.004 * k)
        for k, weight in enumerate([0.05, 0.1, 0.2, 0.3, 0.2, 0.1, 0.05])
    ],
    "two bananas, 4-d": lambda: [
        _round(0.6, [0, 1.5, 1, 0], 0.2, bend=0.7),
        _round(0.4, [0.5, -1.5, -1, 0], 0.12, bend=-0.7),
    ],
    "heavy tails, 6-d": lambda: [_round(0.7, [1.5] * 6, 0.1, degrees=7), _round(0.3, [-1] * 6, 0.2, degrees=7)],
    "spike in a slab, 3-d": lambda: [_round(0.5, [0.03] * 3, 0.02), _round(0.5, [0] * 3, 1.0)],
    "spike in a slab, 25-d": lambda: [_round(0.3, [0] * 25, 0.1), _round(0.7, [0] * 25, 1.0)],
    "overlapping, 2-d": lambda: [_round(0.6, [-1, 0], 0.45), _round(0.4, [1, 0], 0.3)],
}
# No climb leads to this spike, whose basin is a ten-thousandth of the start region, so the search promises nothing.
NEEDLE = {"needle beside a peak, 3-d": lambda: [_round(0.5, [0.2] * 3, 0.02), _round(0.5, [0] * 3, 1.0)]}
