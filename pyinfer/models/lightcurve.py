"""Cosmology from unstandardised light-curve fits, after Hilbe, de Souza and Ishida (2017), code 10.26.

mb ~ normal(mu(z) + M + delta_M [massive host] - alpha x1 + beta color, sigma_int)
"""

import math
from typing import Any

import numpy as np

from pyinfer.cosmology import MAGNITUDES_PER_LOG, SPEED_OF_LIGHT
from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import compiled_density
from pyinfer.engine.vectors import part
from pyinfer.models import hubble
from pyinfer.models.reduction import compress
from pyinfer.parameters import Array, Parameter
from pyinfer.readers.supernovae import LightCurves
from pyinfer.target import Target

MASSIVE_HOST = 10.0  # log10 of solar masses
PRIOR_MEANS = (-20.0, 0.0, 0.0, 0.0)  # of M, alpha, beta and delta_M
PRIOR_SDS = (5.0, 1.0, 10.0, 1.0)
GAMMA_SHAPE = GAMMA_RATE = 0.001
H0_SD = 5.0
EXTRA = {
    hubble.FLAT_LCDM: [],
    hubble.FLAT_WCDM: [Parameter("w", lower=-2.0, upper=0.0)],
    hubble.LCDM: [Parameter("omega_lambda", lower=-1.0, upper=2.0)],
}
COUNT, VARIANCES = hubble.OWN, hubble.OWN + 1


@inline
def _log_likelihood(data: Array, sigma: float) -> tuple[float, float, float]:
    """The value, its derivative by sigma, and the factor that SLOPES still needs."""
    if part(data, VARIANCES).size:
        value, by_sigma = hubble.noisy_log_likelihood(data, part(data, VARIANCES), sigma)
        return value, by_sigma, -1.0
    count, precision = part(data, COUNT)[0], 1.0 / (sigma * sigma)
    chi_square = hubble.squared_residuals(data) * precision
    return -0.5 * chi_square - count * math.log(sigma), (chi_square - count) / sigma, -precision


@compiled_density
def lightcurve_density(theta: Array, gradient: Array, data: Array) -> float:
    nodes = hubble.set_distances(theta, data)
    if nodes == 0:
        return -math.inf
    first = 1 if part(data, hubble.KIND)[0] == hubble.FLAT_LCDM else 2
    sigma, frees_h0 = theta[first + 4], theta.size > first + 5
    coefficients, slopes = part(data, hubble.COEFFICIENTS)[nodes:], part(data, hubble.SLOPES)[nodes:]

    value = (GAMMA_SHAPE - 1.0) * math.log(sigma) - GAMMA_RATE * sigma
    for i in range(4):
        coefficients[i] = theta[first + i]
        value -= 0.5 * ((theta[first + i] - PRIOR_MEANS[i]) / PRIOR_SDS[i]) ** 2
    if frees_h0:
        coefficients[0] -= MAGNITUDES_PER_LOG * math.log(theta[-1] / hubble.FIDUCIAL_H0)
        value -= 0.5 * ((theta[-1] - hubble.FIDUCIAL_H0) / H0_SD) ** 2
    likelihood, by_sigma, factor = _log_likelihood(data, sigma)

    if gradient.size:
        hubble.set_cosmology_gradient(theta, gradient, data, factor)
        for i in range(4):
            gradient[first + i] = factor * slopes[i] - (theta[first + i] - PRIOR_MEANS[i]) / PRIOR_SDS[i] ** 2
        gradient[first + 4] = by_sigma + (GAMMA_SHAPE - 1.0) / sigma - GAMMA_RATE
        if frees_h0:
            from_prior = (hubble.FIDUCIAL_H0 - theta[-1]) / H0_SD**2
            gradient[-1] = from_prior - factor * slopes[0] * MAGNITUDES_PER_LOG / theta[-1]
    return value + likelihood


class LightCurveModel:
    """`book` keeps the first row of each zcmb, uses zcmb in both places, and takes c = 3e5 km/s."""

    def __init__(
        self, data: LightCurves, cosmology: str = "flat-wcdm", book: bool = False, free_h0: bool = False
    ) -> None:
        kept = np.sort(np.unique(data.z, return_index=True)[1]) if book else np.arange(data.z.size)
        z = data.z[kept]
        self.diagram = hubble.HubbleDiagram(
            cosmology, z, z if book else data.z_helio[kept], 3e5 if book else SPEED_OF_LIGHT
        )
        self.free_h0 = free_h0
        self.source = {**data.source, "rows": kept.size, "cosmology": cosmology}
        if book:
            self.source["cuts"] = "the first row of each zcmb"
        self.covariates = np.column_stack(
            [np.ones(z.size), -data.x1[kept], data.color[kept], data.host_mass[kept] >= MASSIVE_HOST]
        )
        self.magnitude = data.magnitude[kept]
        self.rows = np.column_stack([self.diagram.basis, self.covariates, self.magnitude - self.diagram.known])
        self.variances = np.empty(0)
        if data.covariance is not None:
            # Along the covariance's eigenvectors, adding sigma_int^2 to its diagonal leaves rows independent.
            self.variances, vectors = np.linalg.eigh(data.covariance[np.ix_(kept, kept)])
            self.rows = vectors.T @ self.rows
        names = [
            Parameter("omega_m", lower=0.0, upper=1.0),
            *EXTRA[self.diagram.kind],
            *(Parameter(name, unit=unit) for name, unit in [("M", "mag"), ("alpha", ""), ("beta", "")]),
            Parameter("delta_M", unit="mag"),
            Parameter("sigma_int", lower=0.0, unit="mag"),
            *([Parameter("H0", lower=0.0, unit="km/s/Mpc")] if free_h0 else []),
        ]
        packed = self.diagram.pack(
            self.rows if self.variances.size else self.rows.T @ self.rows, z.size, self.variances
        )
        self.target = Target(lightcurve_density, names=names, data=packed)

    def stan_data(self) -> dict[str, Any]:
        return self.diagram.stan_data() | {
            "frees_H0": int(self.free_h0),
            "N": len(self.rows),
            "design": self.rows[:, :-1],
            "excess": self.rows[:, -1],
            "V": self.variances.size,
            "variances": self.variances,
            "triangle": compress(self.rows),
        }
