"""Weighted rows: the states of a Markov chain with their multiplicities, or points that are no chain at all."""

from dataclasses import replace
from enum import Enum

import numpy as np

from pyinfer.errors import InputError
from pyinfer.limits import MAX_STORED_VALUES, check_limit
from pyinfer.parameters import Array
from pyinfer.run import Run

WEIGHT = {"weight", "weights"}
LOG_WEIGHT = {"logweight", "logweights", "logwt", "lnweight", "lnweights", "logimportanceweights"}
PLAIN_WEIGHT = {"weights", "importanceweight", "importanceweights", "sampleweight", "sampleweights"}
LONG_LAG = 10


class Origin(Enum):
    """What a file's companions say of the sampler that wrote it."""

    UNKNOWN = 0
    CHAIN = 1
    NO_CHAIN = 2


def is_weight(key: str, values: Array) -> bool:
    """Whether a variable plainly weighs the draws. A bare `weight` can as well be a parameter."""
    if key == "weight":
        return bool(values.min(initial=0) >= 0 and np.isclose([values.sum(), values.max(initial=0)], 1).any())
    return key in PLAIN_WEIGHT | LOG_WEIGHT


def as_weights(key: str, values: Array, where: object) -> Array:
    with np.errstate(invalid="ignore"):
        weights = np.exp(values - values.max()) if key in LOG_WEIGHT else values
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.sum() > 0):
        raise InputError(f"{where}: weights must be finite, not negative, and not all zero")
    return weights


def weigh(run: Run, weights: Array, where: object, origin: Origin = Origin.UNKNOWN, fit: Array | None = None) -> Run:
    """One chain's worth of rows with its weights applied. `fit` is each row's log likelihood, of either sign."""
    if origin is Origin.NO_CHAIN or (origin is Origin.UNKNOWN and not _is_chain(run.draws[0], weights, fit)):
        return replace(run, weights=weights[None] / weights.sum())
    # Repeats stay adjacent, so ESS counts them as one.
    are_counts = (weights % 1 == 0).all() and weights.mean() < 50
    total = int(weights.sum()) if are_counts else 8 * weights.size
    check_limit(f"{where}: values, once weights are expanded", total * run.draws.shape[2], MAX_STORED_VALUES)
    rows = np.searchsorted(np.cumsum(weights), (np.arange(total) + 0.5) * weights.sum() / total)
    return replace(run, draws=run.draws[:, rows], stats={key: values[:, rows] for key, values in run.stats.items()})


def _is_chain(draws: Array, weights: Array, fit: Array | None) -> bool:
    """A chain goes up and down in likelihood, and counts its repeats or else stays near where it has just been."""
    for values in weights, *([] if fit is None else [fit]):
        rises = np.sign(np.diff(values))
        if np.count_nonzero(rises) > 0.2 * values.size > 10 and np.abs(np.diff(rises[rises != 0])).mean() < 0.2:
            return False
    if (weights % 1 == 0).all():
        return True
    distinct = draws[np.append(True, np.diff(draws, axis=0).any(axis=1))][:, :200]
    if len(distinct) < 10 * LONG_LAG:
        return False
    ranks = distinct.argsort(axis=0).argsort(axis=0) / len(distinct)
    near, far = (np.mean((ranks[lag:] - ranks[:-lag]) ** 2, axis=0) for lag in (1, LONG_LAG))
    return bool((near < (0.97 - 6 / np.sqrt(len(ranks))) * far).any())


def pool(runs: list[Run]) -> Run:
    """Separate weighted runs as one, each counting by its effective size."""
    shares = [run.weights / np.sum(run.weights**2) for run in runs if run.weights is not None]
    weights = np.concatenate(shares, axis=1)
    draws = np.concatenate([run.draws for run in runs], axis=1)
    return replace(runs[0], draws=draws, stats={}, weights=weights / weights.sum())
