"""Reasons not to trust a run. ArviZ gives a constant chain a perfect ESS and misses an inf, so those come first."""

from dataclasses import dataclass

import numpy as np

from pyinfer.diagnostics.estimates import MIN_DRAWS, summarise
from pyinfer.diagnostics.modes import crossing_doubts
from pyinfer.parameters import Array
from pyinfer.run import Run

MAX_RHAT = 1.01
MIN_ESS = 400
SCREENED_COLUMNS = 12
NEAR_OVERFLOW = 1e250


@dataclass(frozen=True)
class Health:
    faults: list[str]  # the sampler is broken
    doubts: list[str]  # more draws might settle it
    divergences: int

    @property
    def reasons(self) -> list[str]:
        diverged = [f"{self.divergences} divergent transitions: part of the posterior may be unexplored"]
        return self.faults + self.doubts + (diverged if self.divergences else [])


def check_health(run: Run) -> Health:
    if faults := find_faults(run):
        return Health(faults, [], run.divergences or 0)
    summary, doubts = summarise(run), [*run.doubts, *crossing_doubts(run)]
    if run.draws.shape[1] < MIN_DRAWS:
        doubts.append(f"{run.draws.shape[1]} draws a chain are too few to judge")
    if (summary.rhat >= MAX_RHAT).any():
        worst = np.nanargmax(summary.rhat)
        doubts.append(f"the chains have not mixed: R-hat is {summary.rhat[worst]:.4g} for {run.names[worst]}")
    if (summary.ess < MIN_ESS).any():
        worst = np.nanargmin(summary.ess)
        doubts.append(f"too few effective draws: ESS is {summary.ess[worst]:.0f} for {run.names[worst]}")
    return Health([], doubts, run.divergences or 0)


def screen(run: Run) -> list[str]:
    """The health check on the slowest columns only, so that it costs little however many there are."""
    if len(run.names) <= SCREENED_COLUMNS or find_faults(run):
        return check_health(run).reasons
    thinned = run.draws[:, :: max(1, run.draws.shape[1] // 200)]
    with np.errstate(all="ignore"):
        slowness = thinned.var(axis=(0, 1)) / np.diff(thinned, axis=1).var(axis=(0, 1))
    return check_health(run.select(np.argsort(-np.nan_to_num(slowness))[:SCREENED_COLUMNS].tolist())).reasons


def find_faults(run: Run) -> list[str]:
    """Non-finite draws, frozen chains and duplicated chains. Chains and draws are numbered from 1."""
    draws = run.draws
    low, high = draws.min(axis=1), draws.max(axis=1)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        chain, draw, column = np.argwhere(~np.isfinite(draws))[0]
        return [f"chain {chain + 1} has {run.names[column]} = {draws[chain, draw, column]} at draw {draw + 1}"]
    if (runaway := (np.maximum(high, -low).max(axis=0) > NEAR_OVERFLOW) & run.sampled).any():
        return [f"{run.names[runaway.argmax()]} runs off to infinity, so the posterior is improper: it needs a prior"]
    if draws.shape[1] < MIN_DRAWS:
        return []
    still = low == high
    if still.all(axis=1).any():
        return [f"chain {chain + 1} is frozen: it never moves" for chain in np.flatnonzero(still.all(axis=1))[:4]]
    # A count can sit still for a whole chain, and a constant everywhere; a continuous parameter cannot.
    extent = high.max(axis=0) - low.min(axis=0)
    continuous = (extent > 4e-15 * np.abs(high).max(axis=0)) & ((low % 1 != 0) | (high % 1 != 0)).any(axis=0)
    if (stuck := np.argwhere(still & continuous & run.sampled)).size:
        return [f"chain {stuck[0, 0] + 1} is frozen in {run.names[stuck[0, 1]]}, which moves elsewhere"]
    twins = find_twins(draws[..., np.flatnonzero(continuous)[:8]])
    return [f"chain {twins[1] + 1} duplicates chain {twins[0] + 1}: do they share a seed?"] if twins else []


def find_twins(draws: Array) -> tuple[int, int] | None:
    """Chains that share a seed but not a start run together in the end, so their second halves are compared."""
    seen: dict[bytes, int] = {}
    low, extent = draws.min(axis=(0, 1)), np.ptp(draws, axis=(0, 1))
    for chain in range(len(draws) if extent.any() else 0):
        late = (draws[chain, draws.shape[1] // 2 :] - low) / np.where(extent > 0, extent, 1.0)
        if (twin := seen.setdefault(np.round(late * 1e7).astype(np.int64).tobytes(), chain)) != chain:
            return twin, chain
    return None
