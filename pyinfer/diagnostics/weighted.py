"""Estimates from weighted draws that are no Markov chain, such as nested, importance and SMC samplers give.

The mean of f has the variance sum w^2 (f - mean)^2, for weights w that sum to 1. Every other error follows from
that, as does each ESS: the number of unweighted, independent draws that would give the same error.
"""

import numpy as np

from pyinfer.diagnostics.summary import QUANTILES, Summary, spacing, tail_shape
from pyinfer.parameters import Array


def merge_repeats(draws: Array, weights: Array) -> tuple[Array, Array]:
    """Distinct rows that have weight, with their shares. A particle's copies carry no more news than it does."""
    draws, weights = draws.reshape(weights.size, -1)[weights.ravel() > 0], weights[weights > 0]
    keys = np.ascontiguousarray(draws).view(f"V{draws[0].nbytes}").ravel()
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return draws[first], np.bincount(index, weights) / weights.sum()


def weighted_error(values: Array, shares: Array) -> float:
    return float(np.linalg.norm(shares * (values - shares @ values)))


def summarise_weighted(draws: Array, weights: Array, names: list[str]) -> Summary:
    rows, shares = merge_repeats(draws, weights)
    with np.errstate(all="ignore"):
        columns = [_summarise_column(column, shares) for column in rows.T]
    return Summary(np.array(names), *(np.stack(values, axis=-1) for values in zip(*columns, strict=True)))


def _summarise_column(values: Array, shares: Array) -> tuple[Array | float | bool, ...]:
    order = np.argsort(values)
    values, shares, count = values[order], shares[order], 1 / (shares @ shares)
    mean, middles = shares @ values, np.cumsum(shares) - shares / 2
    sd = np.sqrt(shares @ (values - mean) ** 2) if values[0] < values[-1] else 0.0
    z, quantiles = (values - mean) / sd, np.interp(QUANTILES, middles, values)
    # A point that few draws stand for can be missed by the weights' own errors, so no ESS is above Kish's.
    parts = z, z * z, *(1.0 * (values <= q) for q in quantiles)
    variances = np.array([shares @ (part - shares @ part) ** 2 for part in parts])
    ess = np.fmin(variances / np.array([weighted_error(part, shares) for part in parts]) ** 2, count if sd else np.nan)
    errors = np.nan_to_num(np.sqrt(variances / ess))
    below, above = (np.interp(QUANTILES + sign * errors[2:], middles, values) for sign in (-1, 1))
    shape = tail_shape(np.interp((np.arange(int(count)) + 0.5) / int(count), middles, z)) if variances[1] > 4 else 0.0
    estimates = mean, sd, quantiles, sd * errors[0], sd * errors[1] / 2, (above - below) / 2
    is_discrete = bool((values == np.round(values)).all() and np.abs(values).max() < 1e9)
    return *estimates, ess[0], np.fmin(ess[2], ess[4]), ess[1], np.nan, shape, is_discrete, spacing(values)
