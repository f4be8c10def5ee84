"""Draws in text: Stan's CSV, a table with an optional chain column, and Cobaya's or GetDist's weighted chains."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compare.draws import arrays
from compare.stan_side.output import read_stan_csv, sampler_stats
from pyinfer.errors import InputError
from pyinfer.limits import MAX_CHAINS, MAX_STORED_VALUES, check_limit
from pyinfer.parameters import Array
from pyinfer.readers.cells import read_text, to_numbers
from pyinfer.readers.table import Table, column_key, read_table
from pyinfer.run import Run

CHAIN, WALKER, WEIGHT = {"chain", "chainid"}, {"walker"}, {"weight", "weights"}
POSITION = {"draw", "iteration", "iter", "step", "sample", "index", "unnamed0", ""}
_NON_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


def read(path: Path, names: Sequence[str] | None) -> Run:
    with path.open("rb") as file:
        start = file.read(20_000)
    if b"stan_version_major" in start and re.search(rb"^lp__,", start, re.MULTILINE):
        return _stan(path, start.decode(errors="replace"))
    table = read_table(path, lambda keys: bool(set(keys) & (CHAIN | WALKER | WEIGHT)) and len(keys) > 1, any_names=True)
    _drop_numbered_header(table)
    header = table.header or _getdist_names(path, table.width)
    header = header or arrays.column_names(names, table.width, path)
    kept = [i for i, name in enumerate(header) if column_key(name) in CHAIN | WALKER or not _is_remark(table, i)]
    if not kept:
        raise InputError(f"{path}: no column holds numbers")
    return from_columns([header[i] for i in kept], np.column_stack([_column(table, i, header) for i in kept]), path)


def _drop_numbered_header(table: Table) -> None:
    """pandas names the columns of a bare array 0, 1, ..., and may write its row numbers beside them."""
    first = table.rows[0].cells
    has_index = first[0] == ""
    if (
        not table.header
        and len(table.rows) > 1
        and first[has_index:] == [str(i) for i in range(len(first) - has_index)]
    ):
        table.rows = [row._replace(cells=row.cells[has_index:]) for row in table.rows[1:]]


def _is_remark(table: Table, index: int) -> bool:
    """A column of words, with no digit anywhere."""
    cells = [row.cells[index] for row in table.rows if index < len(row.cells) and row.cells[index]]
    return bool(cells) and not any(re.search(r"\d", cell) or _NON_FINITE.fullmatch(cell) for cell in cells)


def _column(table: Table, index: int, header: list[str]) -> Array:
    cells = [row.cells[index] if index < len(row.cells) else "" for row in table.rows]
    if column_key(header[index]) in CHAIN | WALKER:
        return np.unique(table.texts(index), return_inverse=True)[1]
    values = to_numbers(cells)
    # A NaN or inf that the sampler wrote is evidence about the sampler; any other text is damage to the file.
    for i in np.flatnonzero(np.isnan(values)):
        if not _NON_FINITE.fullmatch(cells[i]):
            table.refuse(np.arange(len(cells)) == i, index, "is not a number" if cells[i] else "is missing")
        values[i] = float(cells[i])
    return values


def _getdist_names(path: Path, width: int) -> list[str]:
    listing = path.with_name(re.sub(r"([._]\d+)?\.\w+$", "", path.name) + ".paramnames")
    if not listing.is_file():
        return []
    names = [line.split()[0].rstrip("*") for line in read_text(listing).splitlines() if line.strip()]
    if len(names) + 2 != width:
        raise InputError(f"{listing} names {len(names)} parameters, but {path} has {width - 2}")
    return ["weight", "minuslogpost", *names]


def _stan(path: Path, preamble: str) -> Run:
    try:
        frame = read_stan_csv(path)
    except ValueError as error:
        raise InputError(f"{path}: this Stan CSV is damaged ({str(error).strip()})") from error
    settings = dict(re.findall(r"^#\s+(\w+)\s*=\s*(\S+)", preamble, re.MULTILINE))
    if settings.get("method", "sample") != "sample":
        raise InputError(f"{path}: this is the output of Stan's {settings['method']}, not of MCMC")
    thin = int(settings.get("thin", 1))
    has_warmup = settings.get("save_warmup", "0").lower() in ("1", "true")
    frame = frame[-(-int(settings.get("num_warmup", settings.get("warmup", 0))) // thin) * has_warmup :]
    if len(frame) < int(settings.get("num_samples", 0)) // thin:
        raise InputError(f"{path}: the run did not finish: {len(frame):,} of {settings['num_samples']} draws are there")
    return from_columns(list(frame.columns), frame.to_numpy(), path)


def from_columns(header: list[str], table: Any, where: object) -> Run:
    """Rows of draws, among which some columns are bookkeeping."""
    values, keys = arrays.numeric(table, where), [column_key(name) for name in header]

    def find(wanted: set[str]) -> Array | None:
        return next((values[:, i] for i, key in enumerate(keys) if key in wanted), None)

    walker, chain = find(WALKER), find(CHAIN)
    is_cosmological = keys[0] in WEIGHT and keys[1:2] in (["minuslogpost"], ["like"], ["minusloglike"])
    weight = find(WEIGHT)
    if weight is not None and not is_cosmological:
        is_plainly_weights = (
            "weights" in keys or (weight % 1 == 0).all() or np.isclose([weight.sum(), weight.max()], 1).any()
        )
        if keys[0] not in WEIGHT or not is_plainly_weights:
            advice = "Rename it if so; if it weighs the draws, name it `weights` and put it first"
            raise InputError(f"{where}: is `weight` a parameter? {advice}")
    counters = [i for i, key in enumerate(keys) if key in POSITION and (values[:, i] % 1 == 0).all()]
    kept = [
        i
        for i, (name, key) in enumerate(zip(header, keys, strict=True))
        if not (key in CHAIN | WALKER | WEIGHT | arrays.LOG_DENSITY or i in counters or name.endswith("__"))
        and not (is_cosmological and (i == 1 or key.startswith(("minuslog", "chi2"))))
    ]
    labels = walker if walker is not None else chain if chain is not None else np.zeros(len(values))
    if not len(values) or np.isnan(labels).any():
        raise InputError(f"{where}: {'a chain number is missing' if len(values) else 'there are no draws'}")
    check_limit(f"{where}: chains", len(distinct := np.unique(labels)), MAX_CHAINS)
    runs = []
    for label in distinct:
        rows = np.flatnonzero(labels == label)
        if named := [i for i in counters if keys[i] in ("draw", "iteration", "iter", "step")]:
            if np.unique(values[rows, named[0]]).size < rows.size:
                raise InputError(f"{where}: {header[named[0]]} repeats, so several chains need a `chain` column")
            rows = rows[np.argsort(values[rows, named[0]])]  # a sheet sorted by value has lost the order of time
        if weight is not None:
            rows = rows[_unweighted(weight[rows], len(kept), where)]
        stats = sampler_stats(header, values[None, rows])
        runs.append(arrays.make_run([header[i] for i in kept], values[None, rows][..., kept], where, stats=stats))
    run = arrays.join_chains(runs)
    tuning: dict[str, Any] = run.tuning | {"has_burn_in": is_cosmological}
    if weight is not None and not is_cosmological:
        tuning["note"] = "; ".join(filter(None, [tuning.get("note"), f"the column {header[0]} weighed the draws"]))
    return replace(run, walkers=walker is not None, tuning=tuning)


def _unweighted(weights: Array, columns: int, where: object) -> Array:
    """Row numbers that repeat each row by its weight. Repeats stay adjacent, so ESS counts them as one."""
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.sum() > 0):
        raise InputError(f"{where}: weights must be finite, not negative, and not all zero")
    are_counts = (weights % 1 == 0).all() and weights.mean() < 50
    total = int(weights.sum()) if are_counts else 8 * weights.size
    check_limit(f"{where}: values, once weights are expanded", total * columns, MAX_STORED_VALUES)
    return np.searchsorted(np.cumsum(weights), (np.arange(total) + 0.5) * weights.sum() / total)
