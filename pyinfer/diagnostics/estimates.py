"""Estimates with their Monte Carlo errors. ESS and R-hat come from ArviZ.

ArviZ takes tiny values for constants, so draws are standardised before it sees them.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from loky import cpu_count

from pyinfer.diagnostics.summary import QUANTILES, Summary, arviz, spacing, tail_shape
from pyinfer.diagnostics.weighted import summarise_weighted
from pyinfer.parameters import Array
from pyinfer.run import Run

MIN_DRAWS = 8
_BLOCK_VALUES = 100_000  # columns are summarised in blocks of about this size, which stay in cache


def acceptance_rate(draws: Array) -> float:
    """The share of transitions that moved, for (..., draw, parameter)."""
    return float(np.diff(draws, axis=-2).any(axis=-1).mean())


def autocorrelation(chains: Array, lags: int) -> Array:
    """The autocorrelation of (chain, draw) at lags 0 to `lags`, averaged over chains."""
    return np.asarray(arviz().autocorr(chains, axis=-1))[:, : lags + 1].mean(axis=0)


def bfmi(energy: Array) -> Array:
    """Each chain's Bayesian fraction of missing information; below 0.3 suggests a funnel or heavy tails."""
    return np.asarray(arviz().bfmi(energy))


def ess_of_mean(values: Array, walkers: bool = False) -> Array:
    """For (..., chain, draw) of order one. Walkers are averaged first, which counts their dependence."""
    ess = np.asarray(arviz().ess(values, method="mean"))
    if walkers:
        average = values.mean(axis=-2, keepdims=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            gain = values.var(axis=(-2, -1)) / average.var(axis=(-2, -1))
        ess = np.fmin(ess, gain * arviz().ess(average, method="mean"))
    return ess


def mcse_of_mean(values: Array, walkers: bool = False) -> Array:
    return values.std(axis=(-2, -1), ddof=1) / np.sqrt(ess_of_mean(values, walkers))


_summaries: WeakKeyDictionary[Run, Summary] = WeakKeyDictionary()


def summarise(run: Run) -> Summary:
    if run not in _summaries and run.weights is not None:
        _summaries[run] = summarise_weighted(run.draws, run.weights, run.names)
    elif run not in _summaries:
        _summaries[run] = summarise_draws(run.draws, run.names, run.walkers)
    return _summaries[run]


def summarise_draws(draws: Array, names: list[str], walkers: bool = False) -> Summary:
    width = max(1, _BLOCK_VALUES // max(1, draws[..., 0].size))

    def block(start: int) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            columns = np.moveaxis(draws[..., start : start + width], -1, 0)
            return _summarise_block(np.ascontiguousarray(columns, float), walkers)

    # Sorts and Fourier transforms release the interpreter, but ArviZ's loops do not, so more threads gain nothing.
    with ThreadPoolExecutor(min(2, cpu_count())) as threads:
        parts = list(threads.map(block, range(0, len(names), width)))
    return Summary(np.array(names), *(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _summarise_block(values: Array, walkers: bool) -> tuple[Array, ...]:
    """`values` is (column, chain, draw)."""
    flat = values.reshape(len(values), -1)
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    magnitude = np.maximum(np.abs(ordered[:, [0, -1]]).max(axis=1), 1e-300)
    mean = flat.mean(axis=1)
    mean = np.where(np.isfinite(mean), mean, (flat / magnitude[:, None]).mean(axis=1) * magnitude)
    varies = ordered[:, -1] - ordered[:, 0] > 4e-15 * magnitude
    sd = np.where(varies, (flat / magnitude[:, None]).std(axis=1) * magnitude, 0 * mean)
    quantiles = _quantiles(ordered, np.array(QUANTILES)[:, None])
    is_discrete = (ordered == np.round(ordered)).all(axis=1) & (magnitude < 1e9)

    results = np.full((10, len(values)), np.nan)
    good = varies & np.isfinite(sd) & (values.shape[2] >= MIN_DRAWS)
    results[:5, sd == 0] = 0.0
    if good.any():
        z = (values[good] - mean[good, None, None]) / sd[good, None, None]
        squares = z * z
        kurtosis = np.einsum("icd,icd->i", squares, squares) / flat.shape[1]
        ess_sd = ess_of_mean(squares, walkers)
        ess_quantiles = np.array([ess_of_mean(values[good] <= q[good, None, None], walkers) for q in quantiles])
        p = np.array(QUANTILES)[:, None]
        reach = np.sqrt(p * (1 - p) / ess_quantiles)
        scores = _normal_scores(ordered[good], order[good]).reshape(z.shape)
        results[:, good] = (
            sd[good] / np.sqrt(ess_of_mean(z, walkers)),
            sd[good] * np.sqrt(np.maximum(kurtosis - 1, 0) / ess_sd) / 2,
            *(_quantiles(ordered[good], p + reach) - _quantiles(ordered[good], p - reach)) / 2,
            ess_of_mean(scores, walkers),
            ess_quantiles[[0, 2]].min(axis=0),
            ess_sd,
            _rhat(scores, np.abs(values[good] - quantiles[1, good, None, None]), walkers),
            [tail_shape(column) if k > 5 else 0.0 for column, k in zip(z, kurtosis, strict=True)],
        )
    return mean, sd, quantiles, results[0], results[1], results[2:5], *results[5:], is_discrete, spacing(ordered)


def _quantiles(ordered: Array, p: Array) -> Array:
    """From sorted rows, at probabilities (k, 1) or (k, row)."""
    position = np.clip(np.nan_to_num(p), 0, 1) * (ordered.shape[1] - 1) * np.ones(len(ordered))
    rows, below = np.arange(len(ordered)), position.astype(int)
    low, high = ordered[rows, below], ordered[rows, np.minimum(below + 1, ordered.shape[1] - 1)]
    return low + (position - below) * (high - low)


@lru_cache(maxsize=2)
def _scores_by_twice_the_rank(count: int) -> Array:
    from scipy.special import ndtri

    return ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))


def _normal_scores(ordered: Array, order: Array) -> Array:
    """ArviZ's rank normalisation for many rows from one sort, which is most of the cost of bulk ESS and R-hat."""
    count = ordered.shape[1]
    index = np.arange(count)
    starts = np.diff(ordered, axis=1, prepend=-np.inf) > 0
    first = np.maximum.accumulate(np.where(starts, index, 0), axis=1)
    last = np.minimum.accumulate(np.where(np.roll(starts, -1, axis=1), index, count)[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty(ordered.shape)
    np.put_along_axis(scores, order, _scores_by_twice_the_rank(count)[first + last], axis=1)
    return scores


def _rhat(scores: Array, distances: Array, walkers: bool) -> Array:
    """Rank-normalised split R-hat, the worse of bulk and folded."""
    flat = distances.reshape(len(distances), -1)
    order = np.argsort(flat, axis=1)
    both = np.stack([scores, _normal_scores(np.take_along_axis(flat, order, axis=1), order).reshape(scores.shape)])
    chains, draws = scores.shape[1:]
    if walkers and chains >= 8:
        # One walker is too short to judge, so pool them in four groups, keeping the order of time.
        grouped = both[:, :, : chains // 4 * 4].reshape(2, len(scores), 4, -1, draws)
        both = grouped.swapaxes(-1, -2).reshape(2, len(scores), 4, -1)
    elif chains == 1:
        both = both[..., : draws // 2 * 2].reshape(2, len(scores), 2, -1)
    return np.fmax(*arviz().rhat(both, method="split"))


def smallest_ess(run: Run) -> float:
    """The run's one ESS: the least over the sampled parameters."""
    ess = summarise(run).ess[run.sampled]
    return float(np.nanmin(ess)) if np.isfinite(ess).any() else 0.0
