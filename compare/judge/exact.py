"""Posterior moments by numerical integration, with no MCMC, so that Stan is checked too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from pyinfer.diagnostics import QUANTILES, Summary
from pyinfer.models import radon
from pyinfer.parameters import Array

NEGLIGIBLE = 22.0  # a log density this far below the peak


@dataclass(frozen=True)
class Exact:
    method: str
    summary: Summary
    correlation: float | None = None  # of the first two parameters


def gaussian_exact(model: Any) -> Exact:
    sd = np.sqrt(model.covariance.diagonal())
    summary = Summary.exact(model.target.names, model.mean, sd, model.mean + np.outer(ndtri(QUANTILES), sd))
    return Exact("closed form", summary, model.covariance[0, 1] / sd.prod())


def _zoomed_grid(log_density: Callable[[Array], Array], box: Array, sizes: list[int]) -> tuple[list[Array], Array]:
    """Cell edges along each axis and the cells' probabilities, on a box shrunk to where the mass is."""

    def evaluate(counts: list[int]) -> tuple[list[Array], Array]:
        edges = [np.linspace(low, high, count + 1) for (low, high), count in zip(box, counts, strict=True)]
        return edges, log_density(_centers(edges)).reshape(counts)

    for _ in range(30):
        edges, values = evaluate([min(size, 40) for size in sizes])
        cells = np.argwhere(values > values.max() - NEGLIGIBLE)
        low, high = np.maximum(cells.min(axis=0) - 2, 0), np.minimum(cells.max(axis=0) + 3, values.shape)
        box = np.array([[axis[i], axis[j]] for axis, i, j in zip(edges, low, high, strict=True)])
        if (high - low > 0.7 * np.array(values.shape)).all():
            break
    edges, values = evaluate(sizes)
    weights = np.exp(values - values.max())
    return edges, weights / weights.sum()


def _centers(edges: list[Array]) -> Array:
    middles = [(axis[1:] + axis[:-1]) / 2 for axis in edges]
    return np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1).reshape(-1, len(edges))


def grid_exact(model: Any) -> Exact | None:
    """For a model of two parameters. The midpoint rule on unconstrained coordinates, where tails die away."""
    target = model.target
    if target.dim != 2:
        return None
    reach = np.where(np.isfinite(target.lower), 25.0, 200.0)
    edges, weights = _zoomed_grid(
        lambda points: np.array([target.log_prob(x) for x in points]), np.outer(reach, [-1, 1]), [300, 300]
    )
    values = target.constrain(_centers(edges))
    mean = weights.ravel() @ values
    covariance = np.cov(values.T, aweights=weights.ravel(), ddof=0)
    sd = np.sqrt(covariance.diagonal())
    cumulative = [np.append(0, weights.sum(axis=1 - axis).cumsum()) for axis in range(2)]
    quantiles = np.transpose([np.interp(QUANTILES, *pair) for pair in zip(cumulative, edges, strict=True)])
    summary = Summary.exact(target.names, mean, sd, target.constrain(quantiles))
    return Exact("a grid over both parameters", summary, covariance[0, 1] / sd.prod())


def radon_exact(model: radon.RadonModel) -> Exact:
    """Given the scales, every other parameter is Gaussian, so only the scales need a grid."""
    is_hierarchical = model.pooling != radon.FIXED
    box = np.array([[0, 8 * radon.PRIOR_SD + 10 * model.data.log_radon.std()]] * (1 + is_hierarchical))
    edges, weights = _zoomed_grid(lambda scales: _given_scales(model, scales)[0], box, [40, 60][: len(box)])
    _, means, variances = _given_scales(model, _centers(edges))
    mean = weights.ravel() @ means
    sd = np.sqrt(weights.ravel() @ (variances + (means - mean) ** 2))
    return Exact(
        "the Gaussian terms integrated out, and a grid over the scales", Summary.exact(model.target.names, mean, sd)
    )


def _given_scales(model: radon.RadonModel, scales: Array) -> tuple[Array, Array, Array]:
    """For rows of (sigma[, sigma_a]): the marginal log density, and each column's conditional mean and variance."""
    is_hierarchical = scales.shape[1] == 2
    sigma = scales[:, :1]
    tau = scales[:, 1:] if is_hierarchical else np.full_like(sigma, radon.PRIOR_SD)
    slopes = model.covariates.shape[1]
    # The shared coefficients are the slopes and, in a hierarchy, mu_a. County means are independent given them.
    between = np.column_stack([*model.means[:slopes], *[np.ones(model.counts.size)] * is_hierarchical])
    within = np.pad(model.within[:, :slopes], [(0, 0), (0, int(is_hierarchical))])
    design, observed = np.vstack([between, within]), np.append(model.means[2], model.within[:, 2])
    spread = sigma**2 / model.counts + tau**2
    weight = 1 / np.hstack([spread, np.tile(sigma**2, 3)])
    prior_sds = np.array([model.basement_sd] + [radon.PRIOR_SD] * (design.shape[1] - 1))
    covariance = np.linalg.inv(np.einsum("gn,ni,nj->gij", weight, design, design) + np.diag(prior_sds**-2.0))
    pull = weight * observed @ design
    shared = np.einsum("gij,gj->gi", covariance, pull)
    log_density = 0.5 * (np.linalg.slogdet(covariance)[1] + (pull * shared).sum(axis=1) - weight @ observed**2)
    log_density -= 0.5 * np.log(spread).sum(axis=1) + (model.group.size - model.counts.size) * np.log(sigma[:, 0])
    log_density -= 0.5 * (scales**2).sum(axis=1) / radon.PRIOR_SD**2

    kept = tau**2 / spread  # the share of a county's own residual that its intercept keeps

    def moments(adds_mu: bool, divisor: Array | float) -> tuple[Array, Array]:
        loading = -kept[..., None] * between
        loading[..., -1] += adds_mu
        mean = kept * model.means[2] + np.einsum("gji,gi->gj", loading, shared)
        variance = tau**2 * (1 - kept) + ((loading @ covariance) * loading).sum(axis=-1)
        return mean / divisor, variance / np.square(divisor)

    intercepts = moments(is_hierarchical, 1.0)
    others = [(shared, covariance.diagonal(axis1=1, axis2=2)), (scales[:, ::-1], 0 * scales)]
    columns = (
        [moments(False, tau), *others, intercepts] if model.pooling == radon.NON_CENTERED else [intercepts, *others]
    )
    return (log_density, np.hstack([mean for mean, _ in columns]), np.hstack([variance for _, variance in columns]))
