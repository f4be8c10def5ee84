"""A problem made from the user's Stan program, and perhaps their Python version of it."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compare.backends.stan.in_process import check_syntax, stan_target
from compare.backends.stan.program import Program, read_program, without_generated_quantities
from compare.problem import Problem
from compare.user_code import UserCode, describe
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.readers.cells import check_file, fingerprint, read_text
from pyinfer.target import Target
from pyinfer.target.density import PythonDensity


def stan_problem(
    program: str | Path,
    data: str | Path | Mapping[str, Any] | None = None,
    density: str | Target | Callable[[Array], Any] | None = None,
    library: str | Path | None = None,
) -> Problem:
    """Without `density`, our samplers run on Stan's own density: stanli's, or that of a BridgeStan `library`.

    `density` is a `Target` with the program's names and bounds, or a function of Stan's unconstrained vector
    that returns the log density, or that and its gradient.
    """
    path = Path(program)
    check_file(path)
    if library is None:
        check_syntax(path)
    else:
        check_file(library := Path(library).absolute())
    values = read_data(Path(data)) if isinstance(data, str | Path) else data or {}
    stan = Program(without_generated_quantities(read_program(path)), values)
    files = [Path(file) for file in (path, data, library) if isinstance(file, str | Path)]
    source: dict[str, Any] = {"files": {file.name: fingerprint(file) for file in files}}
    if isinstance(density, str):
        code = UserCode.find(density)
        source["files"][Path(code.place).name] = code.fingerprint
        density = code.load()

    if isinstance(density, Target):
        target = density
    else:
        target = stan_target(stan, library, str(path))
        target = target if density is None else _on_stans_coordinates(density, target)
    return Problem(path.stem, path.name, target, {"plain": stan}, source, library=library)


def read_data(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: Stan's data must be JSON ({error.msg})") from error
    if not isinstance(data, dict):
        raise InputError(f"{path}: Stan's data must be a JSON object of names and values")
    return data


def _on_stans_coordinates(function: Callable[[Array], Any], stan: Target) -> Target:
    """The user's function, with Stan's transform and names for its draws."""
    if not callable(function):
        raise InputError(f"the density must be a function or a pyinfer.Target, not {type(function).__name__}")
    try:
        gives_gradient = isinstance(function(stan.initial_point(np.random.default_rng(0))), tuple)
    except Exception as error:
        raise InputError(f"given {stan.dim} unconstrained values, the density raised {describe(error)}") from error
    return Target.of(PythonDensity(function, gives_gradient), stan.transform, stan.layout)
