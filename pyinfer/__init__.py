"""Hand-built samplers and models. Names load on first use, so that importing the package is instant."""

from importlib import import_module
from typing import Any

_HOMES = {
    "sample": "driver",
    "extend": "driver",
    "log_evidence": "evidence",
    "Target": "target",
    "Parameter": "parameters",
    "Run": "run",
    "compiled_density": "engine.pointers",
    "InputError": "errors",
    "DensityError": "errors",
    "ConvergenceWarning": "errors",
}
_MODULES = ("cosmology", "diagnostics", "hmc", "likelihood", "mcmc")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
