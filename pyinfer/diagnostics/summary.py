"""Estimates of each scalar, with their Monte Carlo errors."""

from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import numpy as np

from pyinfer.parameters import Array

QUANTILES = (0.05, 0.5, 0.95)


@cache
def arviz() -> Any:
    """ArviZ's array interface, imported late because that takes a second or two."""
    from arviz_stats.base import array_stats

    return array_stats


def tail_shape(z: Array) -> float:
    # Rejections repeat a point, which the fit would take for the tail's shape.
    distinct = np.unique(z)
    if distinct.size < 100:
        return 0.0
    return float(np.nan_to_num(arviz().pareto_khat(distinct[None], r_eff=1.0, tail="both")))


def spacing(ordered: Array) -> Array:
    """The least gap between distinct values along the last axis, which shows their rounding; 0 for a constant."""
    gaps = np.diff(ordered, axis=-1)
    return np.nan_to_num(np.where(gaps > 0, gaps, np.inf).min(axis=-1, initial=np.inf), posinf=0.0)


@dataclass
class Summary:
    """One entry a scalar; quantile arrays have a row for each of QUANTILES. NaN marks what is undefined."""

    names: Array
    mean: Array
    sd: Array
    quantiles: Array
    mcse_mean: Array
    mcse_sd: Array
    mcse_quantiles: Array
    ess_bulk: Array
    ess_tail: Array
    ess_sd: Array
    rhat: Array
    tail_shape: Array  # Pareto k of the heavier tail: moments of order 1 / k and above are infinite
    is_discrete: Array
    spacing: Array

    @property
    def ess(self) -> Array:
        """The least of bulk, tail and sd ESS: bulk alone flatters antithetic chains."""
        return np.fmin(np.fmin(self.ess_bulk, self.ess_tail), self.ess_sd)

    def take(self, columns: Array | list[int]) -> "Summary":
        return Summary(*(getattr(self, field.name)[..., columns] for field in fields(self)))

    def table(self) -> Any:
        import pandas as pd

        columns = {"mean": self.mean, "sd": self.sd}
        columns |= {f"{p:.0%}": row for p, row in zip(QUANTILES, self.quantiles, strict=True)}
        columns |= {"mcse_mean": self.mcse_mean, "ess": self.ess, "r_hat": self.rhat}
        return pd.DataFrame(columns, index=self.names)

    @classmethod
    def exact(cls, names: list[str], mean: Array, sd: Array, quantiles: Array | None = None) -> "Summary":
        """Values known without Monte Carlo error."""
        zero, endless = np.zeros(len(names)), np.full(len(names), np.inf)
        quantiles = np.full((3, len(names)), np.nan) if quantiles is None else quantiles
        errors = zero, zero, np.zeros_like(quantiles)
        return cls(
            np.array(names), mean, sd, quantiles, *errors, endless, endless, endless, zero + 1, zero, zero > 0, zero
        )
