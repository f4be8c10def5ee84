"""Runs both sides and judges them. Names load on first use, so that the command line starts at once."""

from importlib import import_module
from typing import Any

_HOMES = {
    "agreement": "judge.saved",
    "assert_agrees": "judge.saved",
    "Verdict": "judge.verdict",
    "load_draws": "draws.load",
    "validate": "validation.validate",
    "KnownTarget": "validation.own_target",
    "assert_valid": "validation.validate",
    "check_gradient": "validation.parts",
    "check_integrator": "validation.parts",
    "calibrate": "validation.calibration",
    "load_problem": "problems",
    "stan_problem": "problems.stan_file",
    "against_stan": "study",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
