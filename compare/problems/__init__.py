"""The built-in problems, and the ways to name one of your own."""

from pathlib import Path
from typing import Any

from compare.problem import Definition, Problem
from compare.problems import gaussian, lightcurves, radon, supernovae
from compare.problems.stan_file import stan_problem
from compare.report.presentation import Presentation
from compare.results import ProblemRecord
from compare.user_code import UserCode
from pyinfer.errors import InputError
from pyinfer.target import Target

REGISTRY = {
    definition.name: definition
    for module in (gaussian, supernovae, lightcurves, radon)
    for definition in module.DEFINITIONS
}


def find_definition(name: str) -> Definition:
    if not isinstance(name, str):
        raise InputError(
            f"a problem is a built-in's name, or comes from load_problem or stan_problem, not a {type(name).__name__}. "
            "To judge a Target against Stan, give it its twin: stan_problem(program, data, density=target)"
        )
    if name.strip().lower() not in REGISTRY:
        raise InputError(f"unknown problem {name!r}; choose from {', '.join(REGISTRY)}")
    return REGISTRY[name.strip().lower()]


def definition_of(name: str, title: str) -> Definition | None:
    """None for a user's own problem, even if its file has a built-in's name."""
    return REGISTRY[name] if name in REGISTRY and REGISTRY[name].title == title else None


def presentation_of(name: str, problem: ProblemRecord) -> Presentation:
    definition = definition_of(name, problem.title)
    return definition.presentation if definition else Presentation()


def load_problem(name: str, **options: Any) -> Problem:
    """A built-in problem. `options` are `data`, `cov`, `cosmology` and `free_h0`, where the problem has them."""
    definition = find_definition(name)
    given = _given(definition.name, options, definition.options)
    return definition.load(**{key: Path(value) if key in ("data", "cov") else value for key, value in given.items()})


def find_problem(name: str, **options: Any) -> Problem:
    """A built-in's name, a Stan file, or `file.py:name` for a `Target`."""
    if name.lower().endswith(".stan"):
        return stan_problem(name, **_given(name, options, ("data", "density", "library")))
    if ":" not in name:
        return load_problem(name, **options)
    _given(name, options, ())
    code = UserCode.find(name)
    if not isinstance(target := code.load(), Target):
        raise InputError(f"{name} must be a pyinfer.Target, which says how many parameters there are")
    return Problem(code.name, name, target, {}, {"files": {Path(code.place).name: code.fingerprint}})


def _given(name: str, options: dict[str, Any], allowed: tuple[str, ...]) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value}
    if extra := [f"--{key.replace('_', '-')}" for key in given if key not in allowed]:
        raise InputError(f"{name} does not take {' or '.join(extra)}")
    return given
