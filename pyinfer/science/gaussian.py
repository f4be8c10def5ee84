"""A correlated Gaussian with known answers, about the size and shape of the JLA posterior."""

from typing import Any

import numpy as np

from pyinfer.engine.pointers import as_matrix, cached_density
from pyinfer.engine.vectors import pack, part
from pyinfer.parameters import Array
from pyinfer.science import constants
from pyinfer.target import Target


@cached_density
def gaussian_density(theta: Array, gradient: Array, data: Array) -> float:
    mean, precision = part(data, 0), as_matrix(part(data, 1), theta.size, theta.size)
    value = 0.0
    for i in range(theta.size):
        slope = 0.0
        for j in range(theta.size):
            slope -= precision[i, j] * (theta[j] - mean[j])
        value += 0.5 * slope * (theta[i] - mean[i])
        if gradient.size:
            gradient[i] = slope
    return value


class GaussianModel:
    mean = np.array([0.30, 0.70])
    covariance = np.array([[0.04**2, -0.00048], [-0.00048, 0.02**2]])

    def __init__(self) -> None:
        self.source: dict[str, Any] = {}
        data = pack(self.mean, np.linalg.inv(self.covariance))
        self.target = Target(gaussian_density, names=["omega_m", "h"], data=data)
        self.target.density.left_out_constant = constants.of_normals(np.linalg.cholesky(self.covariance).diagonal())
