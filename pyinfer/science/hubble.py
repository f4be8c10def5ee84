"""What the supernova models share: magnitudes are linear in the log distances at the nodes and in a few
other coefficients, so the data enter only through one small matrix."""

import math
from typing import Any

import numpy as np

from pyinfer.engine.jit import inline, view
from pyinfer.engine.pointers import as_matrix
from pyinfer.engine.vectors import add_scaled, dot, fill, multiply, pack, part
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.science.expansion import (
    MAGNITUDES_PER_LOG,
    WORK_ROWS,
    Quadrature,
    log_distances,
    modulus_of,
    pull_back_distances,
)

COSMOLOGIES = ("flat-lcdm", "flat-wcdm", "lcdm")
FLAT_LCDM, FLAT_WCDM, LCDM = range(3)
FIDUCIAL_H0 = 70.0
# Parts of the packed data. A model's own parts follow from OWN.
KIND, RULE, WORK, MATRIX, COEFFICIENTS, SLOPES, OWN = range(7)


class HubbleDiagram:
    """Predicted moduli at H0 = 70 are `known + basis @ log_distances`."""

    def __init__(self, cosmology: str, z_cmb: Array, z_helio: Array, speed_of_light: float) -> None:
        if cosmology not in COSMOLOGIES:
            raise InputError(f"unknown cosmology {cosmology!r}; choose from {', '.join(COSMOLOGIES)}")
        self.kind, self.z = COSMOLOGIES.index(cosmology), z_cmb
        self.quadrature = Quadrature.up_to(z_cmb.max(), extra_nodes=0 if self.kind == FLAT_LCDM else 2)
        self.known = modulus_of(speed_of_light / FIDUCIAL_H0 * (1 + z_helio) * np.log1p(z_cmb))
        self.basis = MAGNITUDES_PER_LOG * self.quadrature.basis(z_cmb)

    def pack(self, matrix: Array, *own: Any) -> Array:
        """`matrix` is a design R with the observations as its last column, or R'R for `squared_residuals`."""
        width = matrix.shape[1]
        work = np.zeros((WORK_ROWS, self.quadrature.size))
        return pack(self.kind, self.quadrature.rule, work, matrix, -np.ones(width), np.zeros(width), *own)


@view
def _matrices(data: Array) -> tuple[Array, Array]:
    nodes = part(data, WORK).size // WORK_ROWS
    return as_matrix(part(data, RULE), nodes + 2, nodes), as_matrix(part(data, WORK), WORK_ROWS, nodes)


@inline
def _universe(theta: Array, data: Array) -> tuple[float, float, float]:
    kind = part(data, KIND)[0]
    return theta[0], theta[1] if kind == LCDM else 1.0 - theta[0], theta[1] if kind == FLAT_WCDM else -1.0


@inline
def set_distances(theta: Array, data: Array) -> int:
    """Put the log distances first among the coefficients. Returns their count, or 0 for an impossible universe."""
    rule, work = _matrices(data)
    (omega_m, omega_lambda, w), nodes = _universe(theta, data), rule.shape[1]
    return nodes if log_distances(rule, omega_m, omega_lambda, w, part(data, COEFFICIENTS)[:nodes], work) else 0


@inline
def squared_residuals(data: Array) -> float:
    """|R c|^2 for coefficients c, where MATRIX holds R'R. Leaves the gradient of |R c|^2 / 2 in SLOPES."""
    coefficients, slopes = part(data, COEFFICIENTS), part(data, SLOPES)
    multiply(as_matrix(part(data, MATRIX), slopes.size, slopes.size), coefficients, slopes)
    return dot(coefficients, slopes)


@inline
def noisy_log_likelihood(data: Array, variances: Array, sigma: float) -> tuple[float, float]:
    """For full rows whose variances are `variances + sigma^2`: the value, and its derivative by sigma."""
    coefficients, slopes = part(data, COEFFICIENTS), part(data, SLOPES)
    rows = as_matrix(part(data, MATRIX), variances.size, slopes.size)
    fill(slopes, 0.0)
    value = by_sigma = 0.0
    for i in range(variances.size):
        residual, precision = dot(rows[i], coefficients), 1.0 / (variances[i] + sigma * sigma)
        value += 0.5 * (math.log(precision) - residual * residual * precision)
        by_sigma += sigma * precision * (residual * residual * precision - 1.0)
        add_scaled(slopes, residual * precision, rows[i])
    return value, by_sigma


@inline
def set_cosmology_gradient(theta: Array, gradient: Array, data: Array, factor: float) -> None:
    """Fill the first one or two entries of `gradient` from `factor` times SLOPES."""
    rule, work = _matrices(data)
    kind, slopes = part(data, KIND)[0], part(data, SLOPES)[: rule.shape[1]]
    by_matter, by_lambda, by_w = pull_back_distances(rule, _universe(theta, data), kind == LCDM, slopes, work)
    gradient[0] = factor * (by_matter if kind == LCDM else by_matter - by_lambda)
    if kind != FLAT_LCDM:
        gradient[1] = factor * (by_lambda if kind == LCDM else by_w)
