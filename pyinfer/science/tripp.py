"""What the two light-curve models share: Tripp's standardisation, with its parameters and their priors.

    mb = mu(z) + M + delta_M [massive host] - alpha x1 + beta color

A model's vector begins with the cosmology, then M, alpha, beta, delta_M and sigma_int. H0, if free, comes last.
"""

import math
from collections.abc import Sequence

import numpy as np

from pyinfer.engine.jit import inline
from pyinfer.engine.vectors import part
from pyinfer.parameters import Array, Parameter
from pyinfer.science import constants, hubble
from pyinfer.science.expansion import MAGNITUDES_PER_LOG
from pyinfer.science.readers.lightcurves import LightCurves

MASSIVE_HOST = 10.0  # log10 of solar masses
PRIOR_MEANS = (-20.0, 0.0, 0.0, 0.0)  # of M, alpha, beta and delta_M
PRIOR_SDS = (5.0, 1.0, 10.0, 1.0)
H0_SD = 5.0
EXTRA = {
    hubble.FLAT_LCDM: [],
    hubble.FLAT_WCDM: [Parameter("w", lower=-2.0, upper=0.0)],
    hubble.LCDM: [Parameter("omega_lambda", lower=-1.0, upper=2.0)],
}


def parameters(kind: int, free_h0: bool, own: list[Parameter]) -> list[Parameter]:
    return [
        Parameter("omega_m", lower=0.0, upper=1.0),
        *EXTRA[kind],
        Parameter("M", unit="mag"),
        Parameter("alpha"),
        Parameter("beta"),
        Parameter("delta_M", unit="mag"),
        Parameter("sigma_int", lower=0.0, unit="mag"),
        *own,
        *([Parameter("H0", lower=0.0, unit="km/s/Mpc")] if free_h0 else []),
    ]


def prior_constant(parameters: Sequence[Parameter], free_h0: bool) -> float:
    """Of the effects, H0, and all that have two bounds."""
    return constants.of_normals([*PRIOR_SDS, H0_SD] if free_h0 else PRIOR_SDS) + constants.of_flat_priors(parameters)


def about_h0(free_h0: bool) -> dict[str, str]:
    return {"Hubble constant": "free"} if free_h0 else {}


def covariates(data: LightCurves) -> Array:
    """The columns that M, alpha, beta and delta_M multiply."""
    return np.column_stack([np.ones(data.z.size), -data.x1, data.color, data.host_mass >= MASSIVE_HOST])


@inline
def place_of_m(data: Array) -> int:
    return 1 if part(data, hubble.KIND)[0] == hubble.FLAT_LCDM else 2


@inline
def set_effects(theta: Array, data: Array, nodes: int, frees_h0: bool) -> float:
    """Put the four effects after the distances among the coefficients. Returns their log prior, and that of H0."""
    first, effects, value = place_of_m(data), part(data, hubble.COEFFICIENTS)[nodes:], 0.0
    for i in range(4):
        effects[i] = theta[first + i]
        value -= 0.5 * ((theta[first + i] - PRIOR_MEANS[i]) / PRIOR_SDS[i]) ** 2
    if frees_h0:
        effects[0] -= MAGNITUDES_PER_LOG * math.log(theta[-1] / hubble.FIDUCIAL_H0)
        value -= 0.5 * ((theta[-1] - hubble.FIDUCIAL_H0) / H0_SD) ** 2
    return value


@inline
def set_gradient(theta: Array, gradient: Array, data: Array, nodes: int, frees_h0: bool, factor: float) -> None:
    """Of the cosmology, the effects and H0, from `factor` times SLOPES and from their priors."""
    first, slopes = place_of_m(data), part(data, hubble.SLOPES)[nodes:]
    hubble.set_cosmology_gradient(theta, gradient, data, factor)
    for i in range(4):
        gradient[first + i] = factor * slopes[i] - (theta[first + i] - PRIOR_MEANS[i]) / PRIOR_SDS[i] ** 2
    if frees_h0:
        from_prior = (hubble.FIDUCIAL_H0 - theta[-1]) / H0_SD**2
        gradient[-1] = from_prior - factor * slopes[0] * MAGNITUDES_PER_LOG / theta[-1]
