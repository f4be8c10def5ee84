"""Distances in an expanding universe, without radiation.

With s = log(1 + z), the logarithm of (transverse comoving distance) / s is so smooth that a dozen Chebyshev
nodes give it everywhere. One fixed matrix integrates 1 / E up to each node, and another interpolates to the
supernovae, so a new cosmology costs a dozen square roots however many redshifts there are.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import ArrayLike

from pyinfer.engine.elementary import exp, log
from pyinfer.engine.jit import inline, jit
from pyinfer.engine.vectors import add_rows, fill, multiply
from pyinfer.errors import InputError
from pyinfer.parameters import Array

SPEED_OF_LIGHT = 299_792.458  # km/s
MAGNITUDES_PER_LOG = 5 / math.log(10)
FLAT = 1e-12  # a smaller omega_k is rounding
# Rows of the working space that `log_distances` fills and `pull_back_distances` reads.
INVERSE, MEAN, BY_MEAN, BY_INVERSE, WORK_ROWS = range(5)


@inline
def expansion_squared(
    s: float, one_plus_z: float, omega_m: float, omega_lambda: float, w: float
) -> tuple[float, float, float, float]:
    """E(z)^2, then its derivatives by omega_m, omega_lambda and w."""
    matter, curvature = one_plus_z**3, one_plus_z**2
    dark = 1.0 if w == -1.0 else exp(3.0 * (1.0 + w) * s)
    value = omega_m * matter + omega_lambda * dark + (1.0 - omega_m - omega_lambda) * curvature
    return value, matter - curvature, dark - curvature, 3.0 * s * omega_lambda * dark


class Quadrature(NamedTuple):
    """`rule` holds s, then 1 + z, then the matrix whose row j weighs 1 / E(z_j) into each node's mean."""

    rule: Array

    @classmethod
    def up_to(cls, z_max: float, extra_nodes: int = 0) -> "Quadrature":
        s_max = max(math.log1p(z_max), 0.01)
        count = max(8, math.ceil(2 + 12 * s_max)) + extra_nodes
        nodes = chebyshev.chebpts2(count)
        s = s_max * (nodes + 1) / 2
        points, weights = legendre.leggauss(count)
        inside = np.outer(nodes + 1, points + 1) / 2 - 1
        means = np.einsum("p,kpj->jk", weights / 2, _interpolation(inside, count))
        return cls(np.vstack([s, np.exp(s), means * np.exp(s)[:, None]]))

    @property
    def size(self) -> int:
        return self.rule.shape[1]

    def basis(self, z: Array) -> Array:
        """Weights, along a new last axis, that carry values at the nodes to the redshifts `z`."""
        return _interpolation(2 * np.log1p(z) / self.rule[0, -1] - 1, self.size)


def _interpolation(points: Array, count: int) -> Array:
    at_nodes = chebyshev.chebvander(chebyshev.chebpts2(count), count - 1)
    return (chebyshev.chebvander(points, count - 1) @ np.linalg.inv(at_nodes)).reshape(*points.shape, count)


@inline
def _log_comoving(rule: Array, omega_m: float, omega_lambda: float, w: float, result: Array, work: Array) -> bool:
    """Fill `result` with log(D_C H0 / (c s)) at the nodes. False if this universe never reached them."""
    omega_k = 1.0 - omega_m - omega_lambda
    if omega_k < -FLAT and omega_m > 0.0:
        # A closed universe's E^2 can dip below zero between two nodes; this is where it is lowest.
        lowest = min(max(-2.0 * omega_k / (3.0 * omega_m), 1.0), rule[1, -1])
        if not expansion_squared(math.log(lowest), lowest, omega_m, omega_lambda, w)[0] > 0.0:
            return False
    inverse, mean = work[INVERSE], work[MEAN]
    if w == -1.0:  # a loop of its own, as a constant spares it the exponential
        for j in range(result.size):
            inverse[j] = 1.0 / math.sqrt(expansion_squared(rule[0, j], rule[1, j], omega_m, omega_lambda, -1.0)[0])
    else:
        for j in range(result.size):
            inverse[j] = 1.0 / math.sqrt(expansion_squared(rule[0, j], rule[1, j], omega_m, omega_lambda, w)[0])
    fill(mean, 0.0)
    add_rows(mean, inverse, rule[2:])
    is_reached = True
    for k in range(result.size):
        is_reached &= (mean[k] > 0.0) & (mean[k] < math.inf)  # a negative E^2 anywhere makes them NaN
        result[k] = log(mean[k])
    return is_reached


@inline
def log_distances(rule: Array, omega_m: float, omega_lambda: float, w: float, result: Array, work: Array) -> bool:
    """The same for the transverse distance, D_M. Also false if the last node lies beyond the antipode."""
    omega_k, is_reached = 1.0 - omega_m - omega_lambda, _log_comoving(rule, omega_m, omega_lambda, w, result, work)
    for k in range(result.size if abs(omega_k) > FLAT else 0):
        ratio, _ = _curvature_ratio(omega_k * (work[MEAN, k] * rule[0, k]) ** 2)
        is_reached &= ratio > 0.0
        result[k] += log(ratio)
    return is_reached


@inline
def _curvature_ratio(q: float) -> tuple[float, float]:
    """sinh(sqrt(q)) / sqrt(q), continued to q < 0, and the derivative of its logarithm."""
    if abs(q) < 1e-6:
        return 1.0 + q * (1 / 6), 1 / 6 - q * (1 / 90)
    root = math.sqrt(abs(q))
    if q < 0.0 and root >= math.pi:
        return 0.0, 0.0
    sine, cosine = (math.sinh(root), math.cosh(root)) if q > 0.0 else (math.sin(root), math.cos(root))
    return sine / root, (root * cosine / sine - 1.0) / (2.0 * q)


@inline
def pull_back_distances(
    rule: Array, universe: tuple[float, float, float], may_curve: bool, by_distance: Array, work: Array
) -> tuple[float, float, float]:
    """From derivatives by the latest `log_distances` to those by omega_m, omega_lambda and w.

    Unless it `may_curve`, those by the two densities hold only along omega_m + omega_lambda = 1.
    """
    omega_m, omega_lambda, w = universe
    omega_k, inverse, mean, by_mean = 1.0 - omega_m - omega_lambda, work[INVERSE], work[MEAN], work[BY_MEAN]
    for k in range(by_distance.size):
        by_mean[k] = by_distance[k] / mean[k]
    by_curvature = 0.0
    for k in range(by_distance.size if may_curve else 0):
        comoving_squared = (mean[k] * rule[0, k]) ** 2
        log_slope = comoving_squared * _curvature_ratio(omega_k * comoving_squared)[1]
        by_curvature += by_distance[k] * log_slope
        by_mean[k] *= 1.0 + 2.0 * omega_k * log_slope
    multiply(rule[2:], by_mean, work[BY_INVERSE])
    by_matter, by_lambda, by_w = -by_curvature, -by_curvature, 0.0
    for j in range(by_distance.size):
        _, of_matter, of_lambda, of_w = expansion_squared(rule[0, j], rule[1, j], omega_m, omega_lambda, w)
        by_square = -0.5 * inverse[j] ** 3 * work[BY_INVERSE, j]
        by_matter += by_square * of_matter
        by_lambda += by_square * of_lambda
        by_w += by_square * of_w
    return by_matter, by_lambda, by_w


@jit
def _tabulate(rule: Array, universes: Array, result: Array, work: Array) -> None:
    for row in range(len(universes)):
        if not _log_comoving(rule, universes[row, 0], universes[row, 1], universes[row, 2], result[row], work):
            fill(result[row], math.nan)


def luminosity_distance(
    z: ArrayLike, omega_m: ArrayLike, h: ArrayLike, w: ArrayLike = -1.0, omega_lambda: ArrayLike | None = None
) -> Array:
    """D_L in Mpc; flat unless `omega_lambda` is given. Arguments broadcast.

    NaN beyond the antipode, and throughout a universe whose E^2 is not positive up to the highest `z`.
    """
    z, omega_m = np.asarray(z, dtype=float), np.asarray(omega_m, dtype=float)
    if not (np.isfinite(z) & (z >= 0)).all():
        raise InputError("redshifts must be finite and not negative")
    quadrature = Quadrature.up_to(z.max(initial=0.0), extra_nodes=12)
    omega_lambda = 1 - omega_m if omega_lambda is None else omega_lambda
    universes = np.stack(np.broadcast_arrays(omega_m, omega_lambda, w), axis=-1, dtype=float)
    at_nodes = np.empty((universes.size // 3, quadrature.size))
    _tabulate(quadrature.rule, universes.reshape(-1, 3), at_nodes, np.empty((WORK_ROWS, quadrature.size)))
    at_nodes = at_nodes.reshape(*universes.shape[:-1], quadrature.size)
    distance = np.log1p(z) * np.exp(np.einsum("...k,...k->...", quadrature.basis(z), at_nodes))
    if (np.abs(omega_k := 1 - universes[..., 0] - universes[..., 1]) > FLAT).any():
        half_turns = np.emath.sqrt(-omega_k) * distance / np.pi  # imaginary in an open universe
        distance = distance * np.where(half_turns.real < 1, np.sinc(half_turns).real, np.nan)
    return SPEED_OF_LIGHT / (100 * np.asarray(h)) * (1 + z) * distance


def distance_modulus(
    z: ArrayLike, omega_m: ArrayLike, h: ArrayLike, w: ArrayLike = -1.0, omega_lambda: ArrayLike | None = None
) -> Array:
    """mu in magnitudes, with the arguments of `luminosity_distance`."""
    return modulus_of(luminosity_distance(z, omega_m, h, w, omega_lambda))


def modulus_of(distance: ArrayLike) -> Array:
    """The distance modulus of a luminosity distance in Mpc."""
    with np.errstate(divide="ignore"):
        return 25 + 5 * np.log10(distance)


def pen_luminosity_distance(z: ArrayLike, omega_m: ArrayLike, h: ArrayLike) -> Array:
    """Pen's closed form for flat LCDM (1999, ApJS 120, 49), in Mpc; meant for 0.2 <= omega_m <= 1."""
    one_plus_z, omega_m = 1 + np.asarray(z, dtype=float), np.asarray(omega_m, dtype=float)
    s = np.cbrt((1 - omega_m) / omega_m)

    def eta(x: Array | float) -> Array:
        polynomial = x**4 - 0.1540 * s * x**3 + 0.4304 * s**2 * x**2 + 0.19097 * s**3 * x + 0.066941 * s**4
        return 2 * np.sqrt(s**3 + 1) * polynomial**-0.125

    return SPEED_OF_LIGHT / (100 * np.asarray(h)) * one_plus_z * (eta(1.0) - eta(one_plus_z))
