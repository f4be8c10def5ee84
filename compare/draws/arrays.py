"""Draws held in plain arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compare.stan_side.program import bracketed
from pyinfer.diagnostics import autocorrelation
from pyinfer.errors import InputError
from pyinfer.limits import MAX_CHAINS, MAX_DIMENSIONS, MAX_STORED_VALUES, check_limit
from pyinfer.parameters import Array, Parameter
from pyinfer.run import Run

# Not parameters: two right samplers' log densities may differ by any constant.
LOG_DENSITY = {"lp", "logp", "logprob", "lnprob", "logpost", "logposterior", "logdensity"}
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
    if len(run.draws) > 1 or len(values) < 200 or not np.isfinite(values).all() or not np.ptp(values, axis=0).any():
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
    return replace(run, draws=draws, stats={}, walkers=True, tuning={"note": note})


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
    return make_run(names, draws, where, walkers=True, tuning={"has_burn_in": True})


def from_variables(variables: Mapping[str, Any], where: object) -> Run:
    """Each value is (chain, draw, ...), or (draw,) for one chain."""
    arrays = {str(name): np.atleast_2d(numeric(values, f"{where}, {name}")) for name, values in variables.items()}
    shapes = {array.shape[:2] for array in arrays.values()}
    if len(shapes) != 1:
        found = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
        raise InputError(f"{where}: every array must begin with the same (chain, draw), but it holds {found}")
    shape = shapes.pop()
    if shape[0] > shape[1]:
        raise InputError(f"{where}: the arrays look transposed: {shape[0]} chains of {shape[1]} draws")
    names = [n for name, array in arrays.items() for n in Parameter(name, array.shape[2:]).scalar_names()]
    columns = [array.reshape(*shape, array[:1, :1].size) for array in arrays.values()]
    return make_run(names, np.concatenate(columns, axis=-1), where)


def join_chains(runs: list[Run]) -> Run:
    """Chains of unequal length lose their starts."""
    lengths = [run.draws.shape[1] for run in runs]
    draws = np.concatenate([run.draws[:, -min(lengths) :] for run in runs])
    shared = set.intersection(*(set(run.stats) for run in runs))
    stats = {key: np.concatenate([run.stats[key][:, -min(lengths) :] for run in runs]) for key in shared}
    cut = {"note": f"chains were cut to the shortest, {min(lengths):,} draws"} if len(set(lengths)) > 1 else {}
    return replace(runs[0], draws=draws, stats=stats, tuning=runs[0].tuning | cut)
