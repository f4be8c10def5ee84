"""The light-curve model of Hilbe, de Souza and Ishida (2017), code 10.26, which takes x1 and color as exact.

mb ~ normal(mu(z) + M + delta_M [massive host] - alpha x1 + beta color, sigma_int)
"""

import math

import numpy as np

from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import cached_density
from pyinfer.engine.vectors import part
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.science import constants, hubble, tripp
from pyinfer.science.readers.lightcurves import LightCurves
from pyinfer.science.readers.supernovae import NO_SYSTEMATICS
from pyinfer.target import Target

GAMMA_SHAPE = GAMMA_RATE = 0.001
BOOK_SPEED_OF_LIGHT = 3e5
COUNT, VARIANCES = hubble.OWN, hubble.OWN + 1
BIASED = "The book's model ignores the errors of colour and stretch, so alpha and beta come out low; see jla-lightcurve"


@inline
def _log_likelihood(data: Array, sigma: float) -> tuple[float, float, float]:
    """The value, its derivative by sigma, and the factor that SLOPES still needs."""
    if part(data, VARIANCES).size:
        value, by_sigma = hubble.noisy_log_likelihood(data, part(data, VARIANCES), sigma)
        return value, by_sigma, -1.0
    count, precision = part(data, COUNT)[0], 1.0 / (sigma * sigma)
    chi_square = hubble.squared_residuals(data) * precision
    return -0.5 * chi_square - count * math.log(sigma), (chi_square - count) / sigma, -precision


@cached_density
def book_density(theta: Array, gradient: Array, data: Array) -> float:
    nodes = hubble.set_distances(theta, data)
    if nodes == 0:
        return -math.inf
    place = tripp.place_of_m(data) + 4
    sigma, frees_h0 = theta[place], theta.size > place + 1
    value = (GAMMA_SHAPE - 1.0) * math.log(sigma) - GAMMA_RATE * sigma + tripp.set_effects(theta, data, nodes, frees_h0)
    likelihood, by_sigma, factor = _log_likelihood(data, sigma)
    if gradient.size:
        tripp.set_gradient(theta, gradient, data, nodes, frees_h0, factor)
        gradient[place] = by_sigma + (GAMMA_SHAPE - 1.0) / sigma - GAMMA_RATE
    return value + likelihood


class BookModel:
    """As the book does, it keeps the first row of each zcmb, and uses zcmb in both places."""

    def __init__(self, data: LightCurves, cosmology: str = "flat-wcdm", free_h0: bool = False) -> None:
        if len(data.blocks) > 1:
            raise InputError("the book's model takes one matrix; jla-lightcurve takes all six")
        kept = np.sort(np.unique(data.z, return_index=True)[1])
        z = data.z[kept]
        self.diagram, self.free_h0 = hubble.HubbleDiagram(cosmology, z, z, BOOK_SPEED_OF_LIGHT), free_h0
        self.rows = np.column_stack(
            [self.diagram.basis, tripp.covariates(data)[kept], data.magnitude[kept] - self.diagram.known]
        )
        self.variances = np.empty(0)
        if data.blocks:
            # Along the covariance's eigenvectors, adding sigma_int^2 to its diagonal leaves rows independent.
            covariance = data.blocks[0, 0] + np.diag(data.errors[:, 0, 0])
            self.variances, vectors = np.linalg.eigh(covariance[np.ix_(kept, kept)])
            self.rows = vectors.T @ self.rows
        self.source = data.source | {
            "cuts": "the first row of each zcmb",
            "covariance": "the matrix plus dmb and sigma_int squared" if data.blocks else "sigma_int alone",
            "caveats": [BIASED] if data.blocks else [BIASED, NO_SYSTEMATICS],
            "rows": kept.size,
            "cosmology": cosmology,
            **tripp.about_h0(free_h0),
        }
        packed = self.diagram.pack(
            self.rows if self.variances.size else self.rows.T @ self.rows, z.size, self.variances
        )
        self.target = Target(book_density, names=tripp.parameters(self.diagram.kind, free_h0, []), data=packed)
        own = constants.of_normals(np.ones(z.size)) + GAMMA_SHAPE * math.log(GAMMA_RATE) - math.lgamma(GAMMA_SHAPE)
        self.target.density.left_out_constant = own + tripp.prior_constant(self.target.parameters, free_h0)
