"""From whatever holds draws (a file, a folder, an array, another library's result) to a `Run`."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from compare.draws import arrays, binary, text
from pyinfer.errors import InputError
from pyinfer.readers.cells import check_file
from pyinfer.run import Run

# emcee, Cobaya and GetDist files keep their burn-in; this is the share that those communities usually drop.
USUAL_BURN_IN = 0.3
NO_CHAIN = "the weighted rows are no Markov chain, so all were kept, and their errors come from the weights"
_SUFFIXES = (".nc", ".csv", ".txt", ".tsv", ".npy", ".npz", ".h5", ".hdf5")


def load_draws(source: Any, *, names: Sequence[str] | None = None, discard: float | None = None) -> Run:
    """`names` label the columns of a bare array. `discard` is the share of each chain to drop from its start."""
    if discard is not None and not (isinstance(discard, Real) and 0 <= discard < 1):
        raise InputError(f"discard is a share of each chain, from 0 up to 1, not {discard}")
    names = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    run = source if isinstance(source, Run) else arrays.unflattened(_load(source, names))
    if run.weights is not None:
        return run.noted(NO_CHAIN)
    share = (USUAL_BURN_IN if run.has_burn_in else 0.0) if discard is None else discard
    if not share:
        return run
    start = int(share * run.draws.shape[1])
    stats = {key: values[:, start:] for key, values in run.stats.items()}
    run = replace(run, draws=run.draws[:, start:], stats=stats, has_burn_in=False, state=None)
    return run.noted(f"the first {share:.0%} of each chain was dropped as burn-in")


def _load(source: Any, names: Sequence[str] | None) -> Run:
    if isinstance(source, str | Path):
        file, _, group = str(source).rpartition(":")
        if Path(file).suffix.lower() in binary.SUFFIXES and not Path(source).exists():
            check_file(Path(file))
            return binary.read(Path(file), names, group)
        return _from_files(_expand(Path(source)), names)
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | Path):
        return _from_files([Path(path) for path in source], names)
    if hasattr(source, "csv_files"):
        return _from_files([Path(path) for path in source.csv_files], names)
    if hasattr(source, "get_chain"):
        return arrays.from_walkers(source.get_chain(), names, "the emcee sampler")
    if hasattr(source, "posterior") or hasattr(source, "data_vars"):
        return binary.from_arviz(source, "the ArviZ data")
    if hasattr(source, "columns"):
        return text.from_columns([str(name) for name in source.columns], source.to_numpy(), "the table")
    if isinstance(source, Mapping):
        return arrays.from_variables(source, names, "the dictionary")
    return arrays.from_array(source, names, "the array")


def _expand(path: Path) -> list[Path]:
    """A file; or one file a chain, given as a folder, a pattern, or the root of `root.1.txt` or `root_1.txt`."""
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [p for p in path.iterdir() if p.suffix.lower() in _SUFFIXES and not p.name.endswith("-stdout.txt")]
        if not found:
            raise InputError(f"{path}: this folder holds no draws; in a report's folder they are under draws/")
    else:
        numbered = re.compile(re.escape(path.name) + r"([._-]\d+)?\.(txt|csv)")
        found = [p for p in path.parent.glob(glob.escape(path.name) + "*") if numbered.fullmatch(p.name)]
        found = found or [Path(p) for p in glob.glob(str(path))]
    if not found:
        check_file(path)
    return sorted(found)


def _from_files(paths: list[Path], names: Sequence[str] | None) -> Run:
    runs = []
    for path in paths:
        check_file(path)
        is_binary = path.suffix.lower() in binary.SUFFIXES
        runs.append(binary.read(path, names) if is_binary else text.read(path, names))
    for path, run in zip(paths, runs, strict=True):
        if run.names != runs[0].names or run.sampler != runs[0].sampler:
            raise InputError(f"{path} and {paths[0]} are not chains of one run; name the one to use")
    return runs[0] if len(runs) == 1 else arrays.join_chains(runs, paths[0].parent)
