"""Draws held in plain arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compare.backends.stan.program import bracketed
from compare.draws import weights
from pyinfer.diagnostics import autocorrelation
from pyinfer.errors import InputError
from pyinfer.limits import MAX_CHAINS, MAX_DIMENSIONS, MAX_STORED_VALUES, check_limit
from pyinfer.parameters import Array, Parameter, scalar_names
from pyinfer.readers.table import column_key
from pyinfer.run import Run

# Not parameters: two right samplers' log densities may differ by any constant.
LOG_DENSITY = {"lp", "logp", "logprob", "lnprob", "logpost", "logposterior", "logdensity"}
LOG_LIKELIHOOD = {"logl", "loglike", "loglikelihood", "lnlike"}
NESTED_RECORDS = LOG_LIKELIHOOD | {"logvol", "logz", "logzerr", "loglbirth", "nlive"}
BARE_NAMES = {"arr_0", "draws", "samples", "chain", "chains", "points", "particles"}  # of an array with all columns
_INDEXED = re.compile(r"(.+)\[(\d+(?:,\d+)*)\]")


def numeric(values: Any, where: object) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"they are of type {array.dtype}")
        check_limit(f"{where}: values", array.size, MAX_STORED_VALUES)
        return array.astype(float, copy=False)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{where}: the draws are not an array of numbers ({error})") from error


def make_run(names: Sequence[str], draws: Array, where: object, **fields: Any) -> Run:
    """Every reader ends here, with (chain, draw, parameter)."""
    if 0 in draws.shape:
        raise InputError(f"{where}: there are no draws")
    check_limit(f"{where}: chains", len(draws), MAX_CHAINS)
    check_limit(f"{where}: parameters", draws.shape[2], MAX_DIMENSIONS)
    names = [bracketed(name.strip()).replace(", ", ",") if name[-1:] in "]0123456789" else name for name in names]
    names = _counted_from_one(names)
    if len(set(names)) < len(names):
        raise InputError(f"{where}: two columns are named {next(n for n in names if names.count(n) > 1)!r}")
    return Run("saved", tuple(map(Parameter, names)), draws, **fields)


def _counted_from_one(names: list[str]) -> list[str]:
    """Otherwise theta[1] of a file that counts from 0 would be compared with another file's first entry."""
    matches = [_INDEXED.fullmatch(name) for name in names]
    from_zero = {match[1] for match in matches if match and "0" in match[2].split(",")}
    return [
        f"{match[1]}[{','.join(str(int(i) + 1) for i in match[2].split(','))}]"
        if match and match[1] in from_zero
        else name
        for name, match in zip(names, matches, strict=True)
    ]


def unflattened(run: Run) -> Run:
    """Undo emcee's `flat=True`. Its rows take the walkers in turn, which as one chain would look independent."""
    values = run.draws[0, :, : min(8, run.draws.shape[2])]
    if len(run.draws) > 1 or run.weights is not None or len(values) < 200:
        return run
    if not np.isfinite(values).all() or not np.ptp(values, axis=0).any():
        return run
    with np.errstate(all="ignore"):
        standard = (values - values.mean(axis=0)) / np.ptp(values, axis=0)
        by_lag = np.abs(autocorrelation(np.nan_to_num(standard[:, np.ptp(values, axis=0) > 0].T), MAX_CHAINS + 1))
    lag = 4 + int(np.nan_to_num(by_lag[4 : len(values) // 10]).argmax())
    if not by_lag[lag] > max(8 / np.sqrt(len(values)), 2 * by_lag[1:lag].max()):
        return run
    steps = len(values) // lag
    draws = run.draws[0, -steps * lag :].reshape(steps, lag, -1).swapaxes(0, 1)
    note = f"the rows repeat with a period of {lag}, so they were read as {lag} interleaved walkers"
    return replace(run, draws=draws, stats={}, walkers=True).noted(note)


def column_names(names: Sequence[str] | None, count: int, where: object) -> list[str]:
    if names is not None and len(names) != count:
        raise InputError(f"{where}: {len(names)} names were given for {count} parameters")
    return list(names or Parameter("x", (count,)).scalar_names())


def from_array(values: Any, names: Sequence[str] | None, where: object) -> Run:
    """(chain, draw, parameter), or one chain as (draw, parameter) or (draw,)."""
    array = numeric(values, where)
    if not 1 <= array.ndim <= 3:
        raise InputError(f"{where}: expected (chain, draw, parameter), not shape {array.shape}")
    draws = array[None, :, None] if array.ndim == 1 else array[None] if array.ndim == 2 else array
    chains, length, count = draws.shape
    # Many parameters and few draws is possible, but not with so few draws that they are more likely chains.
    if chains > length or (count > length and length < 100):
        raise InputError(
            f"{where}: shape {array.shape} looks transposed: read as (chain, draw, parameter) it has {chains} chains "
            f"of {length} draws of {count} parameters. emcee's get_chain() is (draw, walker, parameter): pass the "
            "sampler or its HDF5 file instead"
        )
    return make_run(column_names(names, count, where), draws, where)


def from_walkers(chain: Any, names: Sequence[str] | None, where: object) -> Run:
    """emcee's (draw, walker, parameter)."""
    draws = numeric(chain, where).swapaxes(0, 1)
    names = column_names(names, draws.shape[2], where)
    return make_run(names, draws, where, walkers=True, has_burn_in=True)


def from_variables(variables: Mapping[str, Any], names: Sequence[str] | None, where: object) -> Run:
    """Each value is (chain, draw, ...), or (draw,) for one chain; or one of BARE_NAMES has them all."""
    given = {str(name): numeric(values, f"{where}, {name}") for name, values in variables.items()}
    keys = {name: column_key(name) for name in given}
    weight = next((name for name in given if _weighs(keys[name], given[name], given)), None)
    fit = next((given[name] for name in given if keys[name] in LOG_DENSITY | LOG_LIKELIHOOD), None)
    dropped = LOG_DENSITY if weight is None else LOG_DENSITY | NESTED_RECORDS
    arrays = {name: values for name, values in given.items() if keys[name] not in dropped and name != weight}
    if len(arrays) == 1 and set(arrays) <= BARE_NAMES:
        run = from_array(arrays.popitem()[1], names, where)
    elif weight is not None and given[weight].ndim == 1:
        run = _from_blocks(
            {name: v[None] if v.shape[:1] == given[weight].shape else v for name, v in arrays.items()}, where
        )
    else:
        run = _from_blocks({name: np.atleast_2d(values) for name, values in arrays.items()}, where)
    return run if weight is None else with_weights(run, weight, given[weight], fit, where)


def _weighs(key: str, values: Array, variables: Mapping[str, Array]) -> bool:
    """A mixture's `weights`, one for each component, are a parameter."""
    return len(variables) > 1 and values.ndim in (1, 2) and weights.is_weight(key, values)


def _from_blocks(arrays: Mapping[str, Array], where: object) -> Run:
    shapes = {array.shape[:2] for array in arrays.values()}
    if len(shapes) != 1:
        found = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
        raise InputError(f"{where}: every array must begin with the same (chain, draw), but it holds {found}")
    shape = shapes.pop()
    if len(shape) < 2 or shape[0] > shape[1]:
        raise InputError(f"{where}: the arrays look transposed: as (chain, draw) they have shape {shape}")
    blocks = [Parameter(name, array.shape[2:]) for name, array in arrays.items()]
    columns = [array.reshape(*shape, array[:1, :1].size) for array in arrays.values()]
    run = make_run(scalar_names(blocks), np.concatenate(columns, axis=-1), where)
    # Scalars keep the names that `make_run` gave them, as theta.1 is theta[1].
    starts = np.cumsum([0] + [block.size for block in blocks])
    return replace(
        run, parameters=tuple(b if b.shape else run.parameters[i] for b, i in zip(blocks, starts, strict=False))
    )


def with_weights(run: Run, name: str, values: Array, fit: Array | None, where: object) -> Run:
    """`values` and `fit` have an entry for each draw."""
    shape = run.draws.shape[:2]
    if values.size != shape[0] * shape[1]:
        raise InputError(f"{where}: {name} has {values.size:,} entries for {shape[0] * shape[1]:,} draws")
    fits = fit.reshape(shape) if fit is not None and fit.size == values.size else [None] * shape[0]
    chains = []
    for i, (own, own_fit) in enumerate(zip(values.reshape(shape), fits, strict=True)):
        chain = replace(run, draws=run.draws[i : i + 1], stats={k: v[i : i + 1] for k, v in run.stats.items()})
        chains.append(weights.weigh(chain, weights.as_weights(column_key(name), own, where), where, fit=own_fit))
    run = join_chains(chains, where)
    return run.noted(f"{name} weighed the draws")


def join_chains(runs: list[Run], where: object) -> Run:
    """Chains of unequal length lose their starts."""
    if weighted := sum(run.weights is not None for run in runs):
        if weighted < len(runs):
            raise InputError(f"{where}: some of its parts are Markov chains and some are not; name the one to use")
        return weights.pool(runs)
    lengths = [run.draws.shape[1] for run in runs]
    draws = np.concatenate([run.draws[:, -min(lengths) :] for run in runs])
    shared = set.intersection(*(set(run.stats) for run in runs))
    stats = {key: np.concatenate([run.stats[key][:, -min(lengths) :] for run in runs]) for key in shared}
    run = replace(runs[0], draws=draws, stats=stats, has_burn_in=any(run.has_burn_in for run in runs))
    note = f"chains of up to {max(lengths):,} draws were cut to the shortest, {min(lengths):,}"
    return run.noted(note) if len(set(lengths)) > 1 else run
