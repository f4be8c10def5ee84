"""Cosmology from light-curve fits whose stretches and colours are noisy (March et al., arXiv 1102.3237).

True stretches and colours come from a Gaussian population, and are integrated out. For each supernova that leaves

    v ~ normal(0, T)                                   v: the observed (x1, color), less the population's mean
    r | v ~ normal(k' T^-1 v, s^2 - k' T^-1 k)         r: the Tripp residual, mb + alpha x1 - beta color - ...

where T is the population's covariance plus the errors', s^2 the variance of r, and k its covariance with v.
Surveys pick bluer and broader light curves further away, so the mean moves with log(1 + z), and with the host's mass.
"""

import math

import numpy as np

from pyinfer.engine.elementary import log
from pyinfer.engine.jit import inline
from pyinfer.engine.pointers import as_matrix, cached_density
from pyinfer.engine.vectors import add_rows, fill, multiply, part
from pyinfer.parameters import Array, Parameter
from pyinfer.science import constants, hubble, tripp
from pyinfer.science.expansion import SPEED_OF_LIGHT
from pyinfer.science.readers.lightcurves import LightCurves
from pyinfer.science.systematics import split_systematics
from pyinfer.target import Target

# Places after that of M, in the vector of parameters.
ALPHA, BETA, SIGMA, MEAN_X1, MEAN_COLOR, SPREAD, CORRELATION, SYSTEMATICS = 1, 2, 4, 5, 8, 11, 13, 14
SIGMA_SD, POPULATION_SD = 1.0, 2.0  # of the priors
FREES_H0, DESIGN, TRENDS, TABLE, WORK = range(hubble.OWN, hubble.OWN + 5)
# Rows of TABLE: the observations, and the covariance of the errors of (m)agnitude, (s)tretch and (c)olour.
X1, COLOR, MM, MS, MC, SS, SC, CC, TABLE_ROWS = range(9)
TREND_NAMES = ("overall", "log(1+z)", "massive host")


@inline
def _log_likelihood(own: Array, by_own: Array, table: Array, work: Array) -> float:
    """`own` begins at M. The rows of `work` hold the means of mb - observed, x1 and color.

    They are replaced by the derivatives by those means. `by_own`, unless empty, gains those through the variances.
    """
    alpha, beta, sigma = own[ALPHA], own[BETA], own[SIGMA]
    sd_s, sd_c, correlation = own[SPREAD], own[SPREAD + 1], own[CORRELATION]
    of_m, of_s, of_c = work[0], work[1], work[2]
    value = by_alpha = by_beta = by_variance = by_ss = by_sc = by_cc = 0.0
    impossible = 0
    for i in range(of_m.size):
        ss, sc, cc = table[SS, i], table[SC, i], table[CC, i]
        t_ss, t_sc, t_cc = ss + sd_s * sd_s, sc + correlation * sd_s * sd_c, cc + sd_c * sd_c
        determinant = t_ss * t_cc - t_sc * t_sc
        inverse = 1.0 / determinant
        p_ss, p_sc, p_cc = t_cc * inverse, -t_sc * inverse, t_ss * inverse
        v_s, v_c = table[X1, i] - of_s[i], table[COLOR, i] - of_c[i]
        k_s, k_c = table[MS, i] + alpha * ss - beta * sc, table[MC, i] + alpha * sc - beta * cc
        w_s, w_c = p_ss * v_s + p_sc * v_c, p_sc * v_s + p_cc * v_c
        u_s, u_c = p_ss * k_s + p_sc * k_c, p_sc * k_s + p_cc * k_c
        variance = table[MM, i] + alpha * (table[MS, i] + k_s) - beta * (table[MC, i] + k_c) + sigma * sigma
        variance -= k_s * u_s + k_c * u_c
        impossible += not ((variance * determinant > 1e-300) & (determinant > 0.0))
        residual, precision = -of_m[i] - k_s * w_s - k_c * w_c, 1.0 / variance
        pull = residual * precision
        value -= 0.5 * (v_s * w_s + v_c * w_c + residual * pull + log(variance * determinant))

        widen = 0.5 * (pull * pull - precision)
        by_k_s, by_k_c = pull * w_s - 2.0 * widen * u_s, pull * w_c - 2.0 * widen * u_c
        of_m[i], of_s[i], of_c[i] = pull, w_s - pull * u_s, w_c - pull * u_c
        by_variance += widen
        by_alpha += by_k_s * ss + by_k_c * sc + 2.0 * widen * k_s
        by_beta -= by_k_s * sc + by_k_c * cc + 2.0 * widen * k_c
        by_ss += 0.5 * (w_s * w_s - p_ss) - pull * u_s * w_s + widen * u_s * u_s
        by_cc += 0.5 * (w_c * w_c - p_cc) - pull * u_c * w_c + widen * u_c * u_c
        by_sc += w_s * w_c - p_sc - pull * (u_s * w_c + u_c * w_s) + 2.0 * widen * u_s * u_c
    if by_own.size:
        by_own[ALPHA], by_own[BETA], by_own[SIGMA] = by_alpha, by_beta, 2.0 * sigma * by_variance
        by_own[SPREAD] = 2.0 * sd_s * by_ss + correlation * sd_c * by_sc
        by_own[SPREAD + 1] = 2.0 * sd_c * by_cc + correlation * sd_s * by_sc
        by_own[CORRELATION] = sd_s * sd_c * by_sc
    return -math.inf if impossible else value


@inline
def _normal_priors(values: Array, gradient: Array, start: int, stop: int, sd: float) -> float:
    total = 0.0
    for i in range(start, stop):
        total -= 0.5 * (values[i] / sd) ** 2
        if gradient.size:
            gradient[i] -= values[i] / sd**2
    return total


@cached_density
def lightcurve_density(theta: Array, gradient: Array, data: Array) -> float:
    nodes = hubble.set_distances(theta, data)
    if nodes == 0:
        return -math.inf
    frees_h0, count = part(data, FREES_H0)[0] == 1.0, part(data, WORK).size // 3
    own, by_own = theta[tripp.place_of_m(data) :], gradient[tripp.place_of_m(data) :]
    coefficients, slopes = part(data, hubble.COEFFICIENTS), part(data, hubble.SLOPES)
    design, trends = as_matrix(part(data, DESIGN), slopes.size, count), as_matrix(part(data, TRENDS), 3, count)
    work, modes = as_matrix(part(data, WORK), 3, count), slopes.size - nodes - 5

    value = tripp.set_effects(theta, data, nodes, frees_h0)
    for i in range(modes):
        coefficients[nodes + 4 + i] = own[SYSTEMATICS + i]
    fill(part(data, WORK), 0.0)
    add_rows(work[0], coefficients, design)
    add_rows(work[1], own[MEAN_X1:MEAN_COLOR], trends)
    add_rows(work[2], own[MEAN_COLOR:SPREAD], trends)
    value += _log_likelihood(own, by_own, as_matrix(part(data, TABLE), TABLE_ROWS, count), work)

    if gradient.size:
        through_errors = by_own[ALPHA], by_own[BETA]
        multiply(design, work[0], slopes)
        tripp.set_gradient(theta, gradient, data, nodes, frees_h0, 1.0)
        by_own[ALPHA] += through_errors[0]
        by_own[BETA] += through_errors[1]
        multiply(trends, work[1], by_own[MEAN_X1:MEAN_COLOR])
        multiply(trends, work[2], by_own[MEAN_COLOR:SPREAD])
        for i in range(modes):
            by_own[SYSTEMATICS + i] = slopes[nodes + 4 + i]
    value += _normal_priors(own, by_own, SIGMA, MEAN_X1, SIGMA_SD)
    value += _normal_priors(own, by_own, MEAN_X1, CORRELATION, POPULATION_SD)
    return value + _normal_priors(own, by_own, SYSTEMATICS, SYSTEMATICS + modes, 1.0)


class LightCurveModel:
    def __init__(self, data: LightCurves, cosmology: str = "flat-wcdm", free_h0: bool = False) -> None:
        self.diagram = hubble.HubbleDiagram(cosmology, data.z, data.z_helio, SPEED_OF_LIGHT)
        self.free_h0, covariates = free_h0, tripp.covariates(data)
        self.excess = data.magnitude - self.diagram.known
        trends = np.column_stack([np.log1p(data.z), covariates[:, 3]])
        self.trends = np.column_stack([np.ones(data.z.size), trends - trends.mean(axis=0)])
        errors, modes = split_systematics(data)
        self.design = np.column_stack([self.diagram.basis, covariates, modes])
        self.table = np.vstack([data.x1, data.color, errors[:, *np.triu_indices(3)].T])
        self.source = {**data.source, "rows": data.z.size, "cosmology": cosmology} | tripp.about_h0(free_h0)

        own = [
            Parameter("mean_x1", (3,), labels=(TREND_NAMES,)),
            Parameter("mean_color", (3,), labels=(TREND_NAMES,)),
            Parameter("spread", (2,), lower=0.0, labels=(("x1", "color"),)),
            Parameter("correlation", lower=-1.0, upper=1.0),
            *([Parameter("systematics", modes.shape[1:])] if modes.size else []),
        ]
        design = np.column_stack([self.design, self.excess])
        packed = self.diagram.pack(design[:0], free_h0, design.T, self.trends.T, self.table, np.zeros_like(self.trends))
        self.target = Target(lightcurve_density, names=tripp.parameters(self.diagram.kind, free_h0, own), data=packed)
        self.target.density.cost = design.size / 2000
        sds = [SIGMA_SD, *[POPULATION_SD] * (CORRELATION - MEAN_X1), *np.ones(modes.shape[1] + 3 * data.z.size)]
        own_constant = constants.of_normals(sds) + 3 * constants.FOLDED  # sigma_int and the two spreads
        self.target.density.left_out_constant = own_constant + tripp.prior_constant(self.target.parameters, free_h0)
