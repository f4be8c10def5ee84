"""Problems from the user's checkout of stan-dev/posteriordb."""

import difflib
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from compare.draws.arrays import make_run
from compare.problem import Problem
from compare.problems.stan_file import stan_problem
from pyinfer.errors import InputError
from pyinfer.readers.cells import fingerprint


def load_posterior(checkout: Path, name: str) -> Problem:
    """Reads only this posterior's files."""
    root = checkout / "posterior_database" if (checkout / "posterior_database").is_dir() else checkout
    if not (root / "posteriors").is_dir():
        raise InputError(f"{checkout} is not a posteriordb checkout: it has no posterior_database/posteriors")
    known = [path.stem for path in (root / "posteriors").glob("*.json")]
    if name not in known:
        close = difflib.get_close_matches(name, known, cutoff=0.4)
        raise InputError(f"posteriordb has no {name!r}" + (f"; the nearest are {', '.join(close)}" if close else ""))
    entry = _read_json(root / "posteriors" / f"{name}.json")
    if not isinstance(entry, dict) or not {"model_name", "data_name"} <= set(entry):
        raise InputError(f"{root / 'posteriors' / name}.json must give model_name and data_name")

    data = _stored(root / "data" / "data", entry["data_name"])
    problem = stan_problem(root / "models" / "stan" / f"{entry['model_name']}.stan", _read_json(data))
    problem.name = problem.title = name
    problem.source["files"][data.name] = fingerprint(data)
    draws = _stored(root / "reference_posteriors" / "draws" / "draws", str(entry.get("reference_posterior_name")))
    if draws.is_file():
        chains = _read_json(draws)
        values = np.array([[chain[key] for key in chains[0]] for chain in chains], dtype=float).swapaxes(1, 2)
        problem.stored_reference = make_run(list(chains[0]), values, draws)
        problem.source["files"][f"reference {draws.name}"] = fingerprint(draws)
    return problem


def _stored(folder: Path, name: str) -> Path:
    return path if (path := folder / f"{name}.json").is_file() else folder / f"{name}.json.zip"


def _read_json(path: Path) -> Any:
    try:
        if path.suffix != ".zip":
            return json.loads(path.read_bytes())
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(archive.namelist()[0]))
    except (OSError, ValueError, zipfile.BadZipFile, IndexError) as error:
        raise InputError(f"{path}: this cannot be read ({error})") from error
