"""Draws in text: Stan's CSV, a table with an optional chain column, and the weighted rows of cosmological codes."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compare.backends.stan.output import read_stan_csv, sampler_stats
from compare.draws import arrays, companions, weights
from compare.draws.weights import LOG_WEIGHT, PLAIN_WEIGHT, WEIGHT, Origin
from pyinfer.errors import InputError
from pyinfer.limits import MAX_CHAINS, check_limit
from pyinfer.parameters import Array
from pyinfer.readers.cells import to_numbers
from pyinfer.readers.table import Table, column_key, read_table
from pyinfer.run import Run

CHAIN, WALKER = {"chain", "chainid"}, {"walker"}
ANY_WEIGHT = WEIGHT | PLAIN_WEIGHT | LOG_WEIGHT
MINUS_FIT = {"minuslogpost", "like", "minusloglike", "loglkl"}  # the second column of a cosmological chain
FIT = MINUS_FIT | arrays.LOG_DENSITY | arrays.LOG_LIKELIHOOD
POSITION = {"draw", "iteration", "iter", "step", "sample", "index", "unnamed0", ""}
_NON_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)


def read(path: Path, names: Sequence[str] | None) -> Run:
    with path.open("rb") as file:
        start = file.read(20_000)
    if b"stan_version_major" in start and re.search(rb"^lp__,", start, re.MULTILINE):
        return _stan(path, start.decode(errors="replace"))
    table = read_table(path, lambda keys: bool(set(keys) & (CHAIN | WALKER | WEIGHT)) and len(keys) > 1, any_names=True)
    _drop_numbered_header(table)
    retuned_at = companions.last_retuning(table.comments)
    header = _header(table, names, is_cosmological=retuned_at > 0)
    rows, table.rows = len(table.rows), [row for row in table.rows if row.line > retuned_at]
    if not table.rows:
        raise InputError(f"{path}: no rows follow the last change of proposal, on line {retuned_at}")
    kept = [i for i, name in enumerate(header) if column_key(name) in CHAIN | WALKER or not _is_remark(table, i)]
    if not kept:
        raise InputError(f"{path}: no column holds numbers")
    values = np.column_stack([_column(table, i, header) for i in kept])
    origin = Origin.CHAIN if retuned_at else companions.origin(path)
    run = from_columns([header[i] for i in kept], values, path, origin)
    if retuned_at:
        note = f"the {rows - len(table.rows):,} rows before the last change of proposal were dropped as burn-in"
        return replace(run, has_burn_in=False).noted(note)
    return run


def _header(table: Table, names: Sequence[str] | None, is_cosmological: bool) -> list[str]:
    if not table.header and (listed := companions.parameter_names(table.path, table.width)):
        return listed
    for comment in table.comments[:3]:  # MontePython's comment mark stands above the weights
        cells = " ".join(comment.cells).lstrip("# ").split()
        if len(cells) == table.width - 1 and column_key(cells[0]) in MINUS_FIT:
            return ["weight", *cells]
    if is_cosmological and not table.header:
        return ["weight", "minuslogpost", *arrays.column_names(names, table.width - 2, table.path)]
    return table.header or arrays.column_names(names, table.width, table.path)


def _drop_numbered_header(table: Table) -> None:
    """pandas names the columns of a bare array 0, 1, ..., and may write its row numbers beside them."""
    first = table.rows[0].cells
    skipped = 1 if first[0] == "" else 0
    if not table.header and len(table.rows) > 1 and first[skipped:] == [str(i) for i in range(len(first) - skipped)]:
        table.rows = [row._replace(cells=row.cells[skipped:]) for row in table.rows[1:]]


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
    if has_warmup:
        frame = frame[math.ceil(int(settings.get("num_warmup", settings.get("warmup", 0))) / thin) :]
    if len(frame) < int(settings.get("num_samples", 0)) // thin:
        raise InputError(f"{path}: the run did not finish: {len(frame):,} of {settings['num_samples']} draws are there")
    return from_columns(list(frame.columns), frame.to_numpy(), path)


def from_columns(header: list[str], table: Any, where: object, origin: Origin = Origin.UNKNOWN) -> Run:
    """Rows of draws, among which some columns are bookkeeping."""
    values, keys = arrays.numeric(table, where), [column_key(name) for name in header]

    def find(wanted: set[str]) -> int | None:
        return next((i for i, key in enumerate(keys) if key in wanted), None)

    walker, chain, weight, fit = find(WALKER), find(CHAIN), find(ANY_WEIGHT), find(FIT)
    is_cosmological = weight == 0 and fit == 1 and keys[1] in MINUS_FIT
    if weight is not None:
        are_counts = weight == 0 and (values[:, weight] % 1 == 0).all()
        if not (is_cosmological or are_counts or weights.is_weight(keys[weight], values[:, weight])):
            advice = "Rename it if so; if it weighs the draws, name it `weights`"
            raise InputError(f"{where}: is `weight` a parameter? {advice}")
    counters = [i for i, key in enumerate(keys) if key in POSITION and (values[:, i] % 1 == 0).all()]
    bookkeeping = (
        CHAIN | WALKER | ANY_WEIGHT | arrays.LOG_DENSITY | (set() if weight is None else arrays.NESTED_RECORDS)
    )
    kept = [
        i
        for i, (name, key) in enumerate(zip(header, keys, strict=True))
        if not (key in bookkeeping or i in counters or name.endswith("__"))
        and not (is_cosmological and (i == 1 or key.startswith(("minuslog", "chi2"))))
    ]
    labels = values[:, [i for i in (walker, chain) if i is not None]]
    if not len(values) or np.isnan(labels).any():
        raise InputError(f"{where}: {'a chain number is missing' if len(values) else 'there are no draws'}")
    labels = labels[:, 0] if labels.size else np.zeros(len(values))
    check_limit(f"{where}: chains", len(distinct := np.unique(labels)), MAX_CHAINS)
    runs = []
    for label in distinct:
        rows = values[labels == label]
        if named := [i for i in counters if keys[i] in ("draw", "iteration", "iter", "step")]:
            if np.unique(rows[:, named[0]]).size < len(rows):
                raise InputError(f"{where}: {header[named[0]]} repeats, so several chains need a `chain` column")
            rows = rows[np.argsort(rows[:, named[0]])]  # a sheet sorted by value has lost the order of time
        run = arrays.make_run(
            [header[i] for i in kept], rows[None][..., kept], where, stats=sampler_stats(header, rows[None])
        )
        if weight is not None:
            shares = weights.as_weights(keys[weight], rows[:, weight], where)
            run = weights.weigh(run, shares, where, origin, None if fit is None else rows[:, fit])
        runs.append(run)
    run = replace(arrays.join_chains(runs, where), walkers=walker is not None, has_burn_in=is_cosmological)
    return run if weight is None or is_cosmological else run.noted(f"the column {header[weight]} weighed the draws")
