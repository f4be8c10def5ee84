"""What Stan writes, under our names and in our order."""

import re
from pathlib import Path

import pandas as pd

from compare.backends.stan.program import match_columns
from pyinfer.parameters import Array
from pyinfer.target import Target

ARVIZ_NAMES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}
TIMER_RESOLUTION = 0.001


def read_stan_csv(path: Path | str) -> pd.DataFrame:
    return pd.read_csv(path, comment="#", dtype=float, encoding="utf-8-sig", encoding_errors="replace")


def sampler_stats(names: list[str], table: Array) -> dict[str, Array]:
    """Stan's own columns of (chain, draw, column), under ArviZ's names."""
    stats = {ARVIZ_NAMES[name]: table[..., i].copy() for i, name in enumerate(names) if name in ARVIZ_NAMES}
    return {name: values > 0 if name == "diverging" else values for name, values in stats.items()}


def in_target_order(target: Target, stan_names: list[str], table: Array) -> Array:
    """Stan's draws as the target's columns. What Stan did not output, the target derives."""
    if target.transform.written_columns == target.layout.columns:
        return table[..., match_columns(stan_names, target.parameters)]
    sampled = [parameter for parameter in target.parameters if not parameter.derived]
    return target.layout.with_derived(table[..., match_columns(stan_names, sampled)])


def elapsed_seconds(path: Path) -> list[float]:
    """Of warm-up and of sampling; never zero."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 400))
        times = re.findall(rb"([\d.e+-]+) seconds \((?:Warm-up|Sampling)\)", file.read())
    return [max(float(seconds), TIMER_RESOLUTION / 2) for seconds in times]
