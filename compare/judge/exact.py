"""Posterior moments by numerical integration, with no MCMC, so that Stan is checked too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyinfer.diagnostics import QUANTILES, Summary
from pyinfer.parameters import Array

NEGLIGIBLE = 22.0  # a log density this far below the peak


@dataclass(frozen=True)
class Exact:
    method: str
    summary: Summary
    correlation: float | None = None  # of the first two parameters


def zoomed_grid(log_density: Callable[[Array], Array], box: Array, sizes: list[int]) -> tuple[list[Array], Array]:
    """Cell edges along each axis and the cells' probabilities, on a box shrunk to where the mass is."""

    def evaluate(counts: list[int]) -> tuple[list[Array], Array]:
        edges = [np.linspace(low, high, count + 1) for (low, high), count in zip(box, counts, strict=True)]
        return edges, log_density(cell_centers(edges)).reshape(counts)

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


def cell_centers(edges: list[Array]) -> Array:
    middles = [(axis[1:] + axis[:-1]) / 2 for axis in edges]
    return np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1).reshape(-1, len(edges))


def grid_exact(model: Any) -> Exact | None:
    """For a model of two parameters. The midpoint rule on unconstrained coordinates, where tails die away."""
    target = model.target
    if target.dim != 2:
        return None
    reach = np.where(np.isfinite(target.transform.lower), 25.0, 200.0)
    edges, weights = zoomed_grid(
        lambda points: np.array([target.log_prob(x) for x in points]), np.outer(reach, [-1, 1]), [300, 300]
    )
    values = target.constrain(cell_centers(edges))
    mean = weights.ravel() @ values
    covariance = np.cov(values.T, aweights=weights.ravel(), ddof=0)
    sd = np.sqrt(covariance.diagonal())
    cumulative = [np.append(0, weights.sum(axis=1 - axis).cumsum()) for axis in range(2)]
    quantiles = np.transpose([np.interp(QUANTILES, *pair) for pair in zip(cumulative, edges, strict=True)])
    summary = Summary.exact(target.names, mean, sd, target.constrain(quantiles))
    return Exact("a grid over both parameters", summary, covariance[0, 1] / sd.prod())
