"""The posterior of standardised supernovae: Gaussian in the distance moduli, with a full covariance."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import cached_density
from pyinfer.engine.vectors import part
from pyinfer.errors import InputError
from pyinfer.parameters import Array, Parameter
from pyinfer.science import constants, hubble
from pyinfer.science.expansion import MAGNITUDES_PER_LOG, SPEED_OF_LIGHT, distance_modulus
from pyinfer.science.readers.supernovae import Moduli, jla_binned
from pyinfer.science.reduction import compress
from pyinfer.target import Target

OMEGA_M = Parameter("omega_m", lower=0.0, upper=1.2)
H = Parameter("h", lower=0.5, upper=0.9)
OFFSET = Parameter("magnitude_offset", unit="mag")
EXTRA = {
    hubble.FLAT_LCDM: [],
    hubble.FLAT_WCDM: [Parameter("w", lower=-3.0, upper=0.0)],
    hubble.LCDM: [Parameter("omega_lambda", lower=-1.0, upper=2.0)],
}


def log_posterior(theta: ArrayLike, data: Moduli | None = None) -> float:
    """The plain NumPy log posterior of (omega_m, h) in flat LCDM, by default on the binned JLA data."""
    omega_m, h = np.asarray(theta, dtype=float)
    if not (OMEGA_M.lower <= omega_m <= OMEGA_M.upper and H.lower <= h <= H.upper):
        return -math.inf
    data = data or jla_binned()
    predicted = distance_modulus(data.z, omega_m, h) + 5 * np.log10((1 + data.z_helio) / (1 + data.z))
    residual = _whiten(data, data.magnitude - predicted)
    return -0.5 * float(residual @ residual)


def _whiten(data: Moduli, values: Array) -> Array:
    if data.cholesky.ndim == 1:
        return (values.T / data.cholesky).T
    return solve_triangular(data.cholesky, values, lower=True, check_finite=False)


@inline
def _zero_point(level: float, is_h: bool) -> tuple[float, float]:
    """Magnitudes added to every modulus, and their derivative by h or by the offset."""
    if is_h:
        return -MAGNITUDES_PER_LOG * math.log(level * (100 / hubble.FIDUCIAL_H0)), -MAGNITUDES_PER_LOG / level
    return level, 1.0


@cached_density
def supernova_density(theta: Array, gradient: Array, data: Array) -> float:
    nodes = hubble.set_distances(theta, data)
    if nodes == 0:
        return -math.inf
    part(data, hubble.COEFFICIENTS)[nodes], slope = _zero_point(theta[-1], part(data, hubble.OWN)[0] == 1.0)
    chi_square = hubble.squared_residuals(data)
    if gradient.size:
        hubble.set_cosmology_gradient(theta, gradient, data, -1.0)
        gradient[-1] = -slope * part(data, hubble.SLOPES)[nodes]
    return -0.5 * chi_square


class SupernovaModel:
    """Flat priors. Distance moduli fix h; apparent magnitudes get a free offset instead, at h = 0.7."""

    def __init__(self, data: Moduli, cosmology: str = "flat-lcdm", fits_h: bool | None = None) -> None:
        self.data, self.cosmology = data, cosmology
        self.diagram = hubble.HubbleDiagram(cosmology, data.z, data.z_helio, SPEED_OF_LIGHT)
        self.source = {**data.source, "cosmology": cosmology}
        self.fits_h = data.is_modulus and self._h_is_inside_its_prior() if fits_h is None else fits_h
        self.source["zero point"] = "h" if self.fits_h else "a free offset, at h = 0.7"
        columns = [self.diagram.basis, np.ones(data.z.size), data.magnitude - self.diagram.known]
        self.triangle = compress(_whiten(data, np.column_stack(columns)))
        names = [OMEGA_M, *EXTRA[self.diagram.kind], H if self.fits_h else OFFSET]
        packed = self.diagram.pack(self.triangle.T @ self.triangle, self.fits_h)
        self.target = Target(supernova_density, names=names, data=packed)
        sds = data.cholesky if data.cholesky.ndim == 1 else data.cholesky.diagonal()
        self.target.density.left_out_constant = constants.of_normals(sds) + constants.of_flat_priors(names)
        if not self.fits_h:
            self.target.density.no_evidence = "magnitude_offset has a flat prior with no bounds, which is improper"
        self._without_priors = Target(supernova_density, len(names), data=packed)

    def _h_is_inside_its_prior(self) -> bool:
        # Moduli on another zero point would pin h to a bound and push the error into omega_m.
        excess = np.median(self.data.magnitude - distance_modulus(self.data.z, 0.3, 1.0))
        return bool(H.lower + 0.05 <= 10 ** (-excess / 5) <= H.upper - 0.05)

    def chi_square(self, theta: Array) -> float:
        return -2 * self._without_priors.log_prob(theta)

    def predict(self, z: Array, theta: Array) -> Array:
        """Magnitudes at redshifts `z` for rows of parameters, as (row, redshift)."""
        values = {name: column[:, None] for name, column in self.target.unpack(theta).items()}
        offset = values.pop("magnitude_offset", 0.0)
        return distance_modulus(z, **{"h": hubble.FIDUCIAL_H0 / 100} | values) + offset

    def simulate(self, rng: np.random.Generator) -> tuple[Array, "SupernovaModel"]:
        """Parameters drawn from the prior, and this model on data drawn from them."""
        if not self.fits_h or self.diagram.kind == hubble.LCDM:
            raise InputError("simulation needs a proper prior: distance moduli, in a flat universe")
        truth = rng.uniform(self.target.transform.lower, self.target.transform.upper)
        data = replace(self.data, z_helio=self.data.z)
        noise = rng.standard_normal(data.z.size)
        noise = data.cholesky * noise if data.cholesky.ndim == 1 else data.cholesky @ noise
        simulated = replace(data, magnitude=self.predict(data.z, truth[None])[0] + noise)
        return truth, SupernovaModel(simulated, self.cosmology, fits_h=True)
