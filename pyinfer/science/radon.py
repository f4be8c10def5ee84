"""Household radon by county (Gelman and Hill 2006), from complete pooling to a hierarchy with uranium.

log_radon ~ normal(a[county] + basement_effect basement + u_effect log_uranium, sigma)

The homes enter through each county's means and one small matrix of what varies within counties, so a gradient
costs one pass over the counties.
"""

import math
from dataclasses import replace

import numpy as np

from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import as_matrix, cached_density
from pyinfer.engine.vectors import pack, part
from pyinfer.parameters import Array, Parameter
from pyinfer.science import constants
from pyinfer.science.readers.radon import Homes
from pyinfer.science.reduction import compress
from pyinfer.target import Target

PRIOR_SD = 5.0
FIXED, CENTERED, NON_CENTERED = range(3)  # how the intercepts get their prior
SETTINGS, COUNTS, MEAN_BASEMENT, MEAN_URANIUM, MEAN_RADON, WITHIN = range(6)


@inline
def _normal_prior(theta: Array, gradient: Array, index: int, sd: float, slope: float) -> float:
    """The prior term of one parameter. `slope` is the derivative of all other terms by it."""
    if gradient.size:
        gradient[index] = slope - theta[index] / sd**2
    return -0.5 * (theta[index] / sd) ** 2


@cached_density
def radon_density(theta: Array, gradient: Array, data: Array) -> float:
    settings, counts = part(data, SETTINGS), part(data, COUNTS)
    pooling, has_uranium, basement_sd, homes = settings[0], settings[1], settings[2], settings[3]
    basements, uranium, radon = part(data, MEAN_BASEMENT), part(data, MEAN_URANIUM), part(data, MEAN_RADON)
    groups = counts.size
    basement_effect, sigma = theta[groups], theta[-1]
    u_effect = theta[groups + 1] if has_uranium else 0.0
    mu, tau = (0.0, PRIOR_SD) if pooling == FIXED else (theta[-3], theta[-2])
    precision = 1.0 / (sigma * sigma)

    # With z = (a - mu) / tau, each form samples some `offset + width * z`.
    offset, width = (0.0, 1.0) if pooling == NON_CENTERED else (mu, tau)
    per_width = 1.0 / width
    squares = z_squares = by_basement = by_uranium = pulls = pulls_by_z = z_sum = 0.0
    for j in range(groups):
        z = (theta[j] - offset) * per_width
        residual = radon[j] - mu - tau * z - basement_effect * basements[j] - u_effect * uranium[j]
        pull = counts[j] * residual * precision
        squares += pull * residual
        by_basement += pull * basements[j]
        by_uranium += pull * uranium[j]
        pulls += pull
        pulls_by_z += pull * z
        z_sum += z
        z_squares += z * z
        if gradient.size:
            gradient[j] = (pull * tau - z) * per_width
    for row in as_matrix(part(data, WITHIN), 3, 3):
        residual = row[2] - basement_effect * row[0] - u_effect * row[1]
        squares += residual * residual * precision
        by_basement += residual * precision * row[0]
        by_uranium += residual * precision * row[1]

    value = -0.5 * (squares + z_squares) - homes * math.log(sigma)
    value += _normal_prior(theta, gradient, groups, basement_sd, by_basement)
    value += _normal_prior(theta, gradient, theta.size - 1, PRIOR_SD, (squares - homes) / sigma)
    if has_uranium:
        value += _normal_prior(theta, gradient, groups + 1, PRIOR_SD, by_uranium)
    if pooling == CENTERED:
        value -= groups * math.log(tau)
        pulls, pulls_by_z = z_sum / tau, (z_squares - groups) / tau
    if pooling != FIXED:
        value += _normal_prior(theta, gradient, theta.size - 3, PRIOR_SD, pulls)
        value += _normal_prior(theta, gradient, theta.size - 2, PRIOR_SD, pulls_by_z)
    return value


class RadonModel:
    def __init__(self, data: Homes, form: str) -> None:
        self.data, self.form, self.source = data, form, data.source
        self.has_uranium = form.startswith("uranium")
        self.pooling = {"pooled": FIXED, "unpooled": FIXED, "uranium": NON_CENTERED}.get(form, CENTERED)
        self.basement_sd = 2.0 if self.has_uranium else PRIOR_SD
        self.group = np.zeros_like(data.county) if form == "pooled" else data.county
        columns = np.column_stack([data.basement, data.log_uranium * self.has_uranium, data.log_radon])
        self.covariates = columns[:, : 1 + self.has_uranium]
        self.counts = np.bincount(self.group)
        self.means = np.array([np.bincount(self.group, column) / self.counts for column in columns.T])
        self.within = compress(columns - self.means.T[self.group])

        a = Parameter("a", (len(data.counties),), labels=(data.counties,))
        non_centered = self.pooling == NON_CENTERED
        names = [
            Parameter("alpha") if form == "pooled" else replace(a, name="a_raw") if non_centered else a,
            Parameter("basement_effect"),
            *([Parameter("u_effect")] if self.has_uranium else []),
            *([] if self.pooling == FIXED else [Parameter("mu_a"), Parameter("sigma_a", lower=0.0)]),
            Parameter("sigma", lower=0.0),
            *([replace(a, derived=True)] if non_centered else []),
        ]
        settings = [self.pooling, self.has_uranium, self.basement_sd, self.group.size]
        packed = pack(settings, self.counts, *self.means, self.within)
        self.target = Target(radon_density, names=names, data=packed, derive=_derive_intercepts)
        self.target.density.left_out_constant = self._constant()

    def _constant(self) -> float:
        is_fixed = self.pooling == FIXED
        intercepts = [PRIOR_SD if is_fixed else 1.0] * self.counts.size + ([] if is_fixed else [PRIOR_SD])
        effects = [self.basement_sd, PRIOR_SD][: self.covariates.shape[1]]
        scales = (1 if is_fixed else 2) * (constants.of_normals(PRIOR_SD) + constants.FOLDED)
        return constants.of_normals([*intercepts, *effects, *np.ones(self.group.size)]) + scales

    def expected(self, values: Array) -> Array:
        """The mean log radon of each home, for rows of the target's constrained and derived values."""
        groups = self.counts.size
        intercepts = values[:, -groups:] if self.pooling == NON_CENTERED else values[:, :groups]
        return intercepts[:, self.group] + values[:, groups : groups + self.covariates.shape[1]] @ self.covariates.T

    def simulate(self, rng: np.random.Generator) -> tuple[Array, "RadonModel"]:
        """Parameters drawn from the prior, and this model on data drawn from them."""
        groups = self.counts.size
        truth = rng.normal(0, PRIOR_SD, self.target.dim)
        truth = np.where(self.target.transform.lower == 0, np.abs(truth), truth)
        truth[groups] *= self.basement_sd / PRIOR_SD
        if self.pooling != FIXED:
            z = rng.standard_normal(groups)
            truth[:groups] = z if self.pooling == NON_CENTERED else truth[-3] + truth[-2] * z
        log_radon = rng.normal(self.expected(self.target.layout.with_derived(truth[None]))[0], truth[-1])
        return truth, RadonModel(replace(self.data, log_radon=log_radon), self.form)


def _derive_intercepts(theta: Array, a: Array) -> None:
    np.multiply(theta[..., -2, None], theta[..., :-5], out=a)
    a += theta[..., -3, None]
