"""Monte Carlo errors and health checks."""

from pyinfer.diagnostics.estimates import (
    acceptance_rate,
    autocorrelation,
    bfmi,
    ess_of_mean,
    mcse_of_mean,
    smallest_ess,
    summarise,
    summarise_draws,
)
from pyinfer.diagnostics.health import MAX_RHAT, check_health, find_faults, find_twins, screen
from pyinfer.diagnostics.summary import QUANTILES, Summary, arviz

__all__ = [
    "MAX_RHAT",
    "QUANTILES",
    "Summary",
    "acceptance_rate",
    "arviz",
    "autocorrelation",
    "bfmi",
    "check_health",
    "ess_of_mean",
    "find_faults",
    "find_twins",
    "mcse_of_mean",
    "screen",
    "smallest_ess",
    "summarise",
    "summarise_draws",
]
