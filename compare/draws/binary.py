"""Draws in netCDF, HDF5 and NumPy files. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from compare.draws import arrays, weights
from pyinfer.errors import InputError
from pyinfer.limits import MAX_STORED_VALUES, check_limit
from pyinfer.parameters import Array, Parameter
from pyinfer.readers.table import column_key
from pyinfer.run import Run

SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".npy", ".npz", ".pkl", ".pickle")
EMCEE_DEFAULT = "mcmc"
_DAMAGE = OSError, ValueError, KeyError, EOFError, RuntimeError, TypeError, SyntaxError, TokenError
_DAMAGE_OF_ZIP = zipfile.BadZipFile, zlib.error


def read(path: Path, names: Sequence[str] | None, group: str | None = None) -> Run:
    """`group` chooses among the runs in one HDF5 file."""
    suffix = path.suffix.lower()
    if suffix in (".pkl", ".pickle"):
        raise InputError(f"{path}: a pickle can run code, so it is never opened; save the draws as netCDF or .npy")
    try:
        return _numpy(path, names) if suffix in (".npy", ".npz") else _hdf5(path, names, group)
    except InputError:
        raise
    except (*_DAMAGE, *_DAMAGE_OF_ZIP) as error:
        cause = "it holds pickled objects, which are never loaded" if "pickle" in str(error) else error
        raise InputError(f"{path}: this cannot be read as draws ({cause})") from error


def _numpy(path: Path, names: Sequence[str] | None) -> Run:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        if loaded.dtype.names:
            return arrays.from_variables({name: loaded[name] for name in loaded.dtype.names}, names, path)
        return arrays.from_array(loaded, names, path)
    with loaded:
        check_limit(f"{path}: values", sum(item.file_size for item in loaded.zip.infolist()) // 8, MAX_STORED_VALUES)
        variables = {name: loaded[name] for name in loaded.files}
    labels = [variables.pop(key).astype(str).tolist() for key in list(variables) if variables[key].dtype.kind in "US"]
    if labels and len(variables) == 1:
        variables = {"draws": variables.popitem()[1]}
    return arrays.from_variables(variables, labels[0] if labels else names, path)


def _hdf5(path: Path, names: Sequence[str] | None, group: str | None) -> Run:
    import h5py
    import xarray as xr

    with h5py.File(path, "r") as file:
        file.attrs.get("_nc3_strict")  # if h5netcdf is the first to fail on this, it prints a traceback on exit
        places: list[str] = []
        file.visit(places.append)
        runs = [
            p for p in places if isinstance(file[p], h5py.Group) and "chain" in file[p] and "iteration" in file[p].attrs
        ]
        if runs:
            chosen = group or (runs[0] if len(runs) == 1 else EMCEE_DEFAULT)
            if chosen not in runs:
                raise InputError(f"{path} holds the runs {', '.join(runs)}; choose one, as in {path}:{runs[0]}")
            check_limit(f"{path}: values", file[chosen]["chain"].size, MAX_STORED_VALUES)
            run = arrays.from_walkers(file[chosen]["chain"][: file[chosen].attrs["iteration"]], names, path)
            note = f"of the runs {', '.join(runs)}, {chosen} was read"
            return run.noted(note) if len(runs) > 1 else run
    with xr.open_datatree(path, engine="h5netcdf", decode_timedelta=False, phony_dims="access") as tree:
        if group and group not in tree.children:
            raise InputError(f"{path} has no group {group}; it has {', '.join(tree.children) or 'none'}")
        return from_arviz(tree[group] if group else tree, path)


def _labels(index: Array) -> tuple[str, ...]:
    """A coordinate as text. Positions count from 1, whether or not the file's do, and in order they need no labels."""
    if index.dtype.kind in "iuf" and np.array_equal(np.sort(index), np.arange(index.size)):
        index = index + 1
    if index.dtype.kind == "M":
        index = np.datetime_as_string(index, unit="auto")
    labels = tuple(label.decode() if isinstance(label, bytes) else str(label) for label in index)
    return () if labels == tuple(str(i + 1) for i in range(index.size)) else labels


def from_arviz(data: Any, where: object) -> Run:
    """An InferenceData, a DataTree or a Dataset. Entries are named by their labels, or else counted from 1."""
    posterior = getattr(data, "posterior", data)
    variables = {name: v for name, v in posterior.data_vars.items() if {"chain", "draw"} <= set(v.dims)}
    if not variables:
        raise InputError(f"{where}: there is no posterior with the dimensions chain and draw")
    check_limit(f"{where}: values", sum(v.size for v in variables.values()), MAX_STORED_VALUES)
    parameters, columns = [], []
    for name, variable in variables.items():
        variable = variable.transpose("chain", "draw", ...)
        labels = tuple(_labels(variable[axis].values) for axis in variable.dims[2:])
        unit, derived = str(variable.attrs.get("units", "")), bool(variable.attrs.get("derived"))
        parameters.append(
            Parameter(
                str(variable.attrs.get("pyinfer_name", name)),
                variable.shape[2:],
                labels=labels,
                unit=unit,
                derived=derived,
                axes=tuple(map(str, variable.dims[2:])),
            )
        )
        columns.append(arrays.numeric(variable.values, where).reshape(*variable.shape[:2], parameters[-1].size))
    draws = np.concatenate(columns, axis=-1)
    if 0 in draws.shape:
        raise InputError(f"{where}: there are no draws")

    recorded = data.sample_stats.data_vars.items() if hasattr(data, "sample_stats") else ()
    stats = {str(k): v.transpose("chain", "draw").values for k, v in recorded if set(v.dims) == {"chain", "draw"}}
    about = posterior.attrs
    from_emcee = about.get("inference_library") == "emcee"
    run = Run(
        str(about.get("sampler", "saved")),
        tuple(parameters),
        draws,
        stats,
        has_burn_in=from_emcee,
        identity=str(about.get("pyinfer_identity", "")),
        walkers=from_emcee or bool(about.get("walkers")),
    )
    weight = next((name for name, values in stats.items() if weights.is_weight(column_key(name), values)), None)
    return run if weight is None else arrays.with_weights(run, weight, stats.pop(weight), stats.get("lp"), where)
