"""A problem is one posterior written twice. The built-in ones are registered here."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from compare.judge.exact import Exact, gaussian_exact, grid_exact, radon_exact
from compare.stan_side.program import STAN, Program, read_program
from pyinfer.errors import InputError
from pyinfer.likelihood import SupernovaModel
from pyinfer.models.gaussian import GaussianModel
from pyinfer.models.lightcurve import LightCurveModel
from pyinfer.models.lightcurve_book import BookModel
from pyinfer.models.radon import RadonModel
from pyinfer.readers import radon, supernovae
from pyinfer.readers.lightcurves import JLA_LIGHT_CURVES, read_light_curves
from pyinfer.run import Run
from pyinfer.target import Target

BOTH_METRICS = ("diag_e", "dense_e")


@dataclass(eq=False)
class Problem:
    """`programs` has the Stan program under "plain", and perhaps its "fast" and "ode" forms."""

    name: str
    title: str
    target: Target
    programs: dict[str, Program]
    source: dict[str, Any] = field(default_factory=dict)
    model: Any = None
    find_exact: Callable[[Any], Exact | None] | None = None
    adapt_delta: float = 0.8  # where Stan's reference run starts; it rises if the run diverges
    judged_against: str | None = None  # set for a demonstration, which uses that problem's reference
    stored_reference: Run | None = None
    library: Path | None = None
    stan_metrics: tuple[str, ...] = BOTH_METRICS

    @cached_property
    def exact(self) -> Exact | None:
        return self.find_exact(self.model) if self.find_exact else None

    @cached_property
    def fingerprint(self) -> str:
        parts = [program.fingerprint for program in self.programs.values()] + [repr(self.source)]
        return hashlib.sha256("".join(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Registration:
    """`make` takes the options that the user gave, which must be among `options`."""

    title: str
    make: Callable[..., Any]
    program: str  # stan/<program>.stan, and <program>_fast.stan if that exists
    options: tuple[str, ...] = ()
    find_exact: Callable[[Any], Exact | None] | None = None
    has_ode: bool = False
    adapt_delta: float = 0.8
    judged_against: str | None = None
    stan_metrics: tuple[str, ...] = BOTH_METRICS  # that are run unless the user names others


def _jla_binned(data: Path | None = None, cov: Path | None = None, **options: Any) -> SupernovaModel:
    table = data or supernovae.JLA_BINNED[0]
    return SupernovaModel(supernovae.read_moduli(table, cov, bins_of_jla=True), **options)


def _supernovae(data: Path | None = None, cov: Path | None = None, **options: Any) -> SupernovaModel:
    if data is None:
        data, cov = supernovae.UNION3[0], cov or supernovae.UNION3[1]
    return SupernovaModel(supernovae.read_moduli(data, cov), **options)


def _light_curves(model: type, data: Path = JLA_LIGHT_CURVES, cov: Path | None = None, **options: Any) -> Any:
    return model(read_light_curves(data, cov), **options)


def _radon(form: str, title: str, **settings: Any) -> Registration:
    def make(data: Path = radon.MINNESOTA) -> RadonModel:
        return RadonModel(radon.read_homes(data, needs_uranium="uranium" in form), form)

    return Registration(f"Radon: {title}", make, "radon", ("data",), radon_exact, **settings)


_TABLE = ("data", "cov", "cosmology")
_CURVES = (*_TABLE, "free_h0")
REGISTRY = {
    "gaussian-2d": Registration("A Gaussian with known answers", GaussianModel, "gaussian", (), gaussian_exact),
    "jla-binned": Registration("JLA supernovae, binned", _jla_binned, "supernovae", _TABLE, grid_exact, True, 0.99),
    "jla-lightcurve": Registration(
        "JLA light curves",
        partial(_light_curves, LightCurveModel),
        "lightcurve",
        _CURVES,
        adapt_delta=0.9,
        stan_metrics=("dense_e",),  # the diagonal one takes minutes longer, and loses
    ),
    "jla-lightcurve-book": Registration(
        "JLA light curves, as in the book",
        partial(_light_curves, BookModel),
        "lightcurve_book",
        _CURVES,
        has_ode=True,
        adapt_delta=0.99,
    ),
    "supernovae": Registration(
        "Standardised supernovae", _supernovae, "supernovae", _TABLE, grid_exact, adapt_delta=0.99
    ),
    "radon-pooled": _radon("pooled", "complete pooling"),
    "radon-unpooled": _radon("unpooled", "no pooling"),
    "radon-partial": _radon("partial", "partial pooling"),
    "radon-uranium": _radon("uranium", "uranium, non-centred", adapt_delta=0.9),
    "radon-uranium-centered": _radon("uranium-centered", "uranium, centred", judged_against="radon-uranium"),
}
DEFAULT_PROBLEMS = [name for name in REGISTRY if name not in ("jla-lightcurve-book", "supernovae")]


def load_problem(name: str, **options: Any) -> Problem:
    """A built-in problem. `options` are `data`, `cov`, `cosmology` and `free_h0`, where the problem has them."""
    if not isinstance(name, str):
        raise InputError(
            f"a problem is a built-in's name, or comes from load_problem or stan_problem, not a {type(name).__name__}. "
            "To judge a Target against Stan, give it its twin: stan_problem(program, data, density=target)"
        )
    name = name.strip().lower()
    if name not in REGISTRY:
        raise InputError(f"unknown problem {name!r}; choose from {', '.join(REGISTRY)}")
    entry = REGISTRY[name]
    given = {key: Path(value) if key in ("data", "cov") else value for key, value in options.items() if value}
    if extra := [f"--{key.replace('_', '-')}" for key in given if key not in entry.options]:
        raise InputError(f"{name} does not take {' or '.join(extra)}")
    model = entry.make(**given)
    data = model.stan_data()
    programs = {"plain": Program(read_program(STAN / f"{entry.program}.stan"), data)}
    is_rotated = bool(data.get("V"))  # a light-curve covariance mixes the rows, which only the plain form allows
    if (fast := STAN / f"{entry.program}_fast.stan").exists() and not is_rotated:
        programs["fast"] = Program(read_program(fast), data)
    if entry.has_ode and not is_rotated:
        programs["ode"] = Program(programs["plain"].code, data | {"use_ode": 1})
    settings = entry.find_exact, entry.adapt_delta, entry.judged_against
    return Problem(
        name, entry.title, model.target, programs, model.source, model, *settings, stan_metrics=entry.stan_metrics
    )
