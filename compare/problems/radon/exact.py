"""The radon posteriors by numerical integration."""

import numpy as np

from compare.judge.exact import Exact, cell_centers, zoomed_grid
from pyinfer.diagnostics import Summary
from pyinfer.parameters import Array
from pyinfer.science import radon


def radon_exact(model: radon.RadonModel) -> Exact:
    """Given the scales, every other parameter is Gaussian, so only the scales need a grid."""
    is_hierarchical = model.pooling != radon.FIXED
    box = np.array([[0, 8 * radon.PRIOR_SD + 10 * model.data.log_radon.std()]] * (1 + is_hierarchical))
    edges, weights = zoomed_grid(lambda scales: _given_scales(model, scales)[0], box, [40, 60][: len(box)])
    _, means, variances = _given_scales(model, cell_centers(edges))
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
