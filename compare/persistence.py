"""Extending a run until its draws can be trusted, or saying why that will not help."""

from contextlib import suppress
from itertools import product

import numpy as np

from compare.judge.settle import affordable_draws
from compare.judge.verdict import round_up
from pyinfer.diagnostics import check_health, smallest_ess, summarise
from pyinfer.driver import extend
from pyinfer.errors import PyinferError
from pyinfer.run import Run
from pyinfer.target import Target

ENOUGH_ESS, HOPELESS_ESS = 1000, 20
LONGEST_SECONDS = 60.0


def extend_until_trusted(target: Target, run: Run) -> tuple[Run, list[str]]:
    """The longer run, and any reasons still not to trust it."""
    # More draws cannot settle the doubts that warm-up had.
    while not (health := check_health(run)).faults and (
        set(health.doubts) - set(run.doubts) or smallest_ess(run) < ENOUGH_ESS
    ):
        if smallest_ess(run) < HOPELESS_ESS and (name := _flat_parameter(target, run)):
            return run, [f"{name} runs off, and the density does not fall as it goes: the posterior is improper"]
        draws = run.draws.shape[1]
        wanted = round_up(draws * min(16, max(2, 2 * ENOUGH_ESS / max(smallest_ess(run), 1))))
        longer = min(wanted, affordable_draws(run, LONGEST_SECONDS))
        if longer < 1.5 * draws:
            break
        earlier, run = run, extend(target, run, longer - draws, check=False)
        if hopeless := _no_progress(earlier, run):
            return run, [*check_health(run).reasons, hopeless]
    return run, health.reasons


def _no_progress(earlier: Run, run: Run) -> str:
    factor = run.draws.shape[1] / earlier.draws.shape[1]
    if factor < 8 or check_health(run).faults or smallest_ess(run) > HOPELESS_ESS:
        return ""
    growth = np.where(
        run.sampled & (summarise(run).ess < 2 * HOPELESS_ESS), summarise(run).sd / summarise(earlier).sd, 0
    )
    if np.nanmax(growth) > 1.5:
        return f"{run.names[np.nanargmax(growth)]} spreads further the longer it runs: is the posterior improper in it?"
    return f"a run {factor:.0f} times as long did no better: are there several modes, or is the posterior improper?"


def _flat_parameter(target: Target, run: Run) -> str:
    """One along which the density is no lower a thousand times further out than the chains lie apart."""
    with suppress(PyinferError), np.errstate(all="ignore"):
        ends = target.unconstrain(run.draws[:, -1, run.sampled])
        here, reach = target.log_prob(ends[0]), 1e3 * np.ptp(ends, axis=0)
        for i, sign in product(np.argsort(-reach)[:3], (1, -1)):
            if reach[i] > 1e5 and target.log_prob(ends[0] + sign * reach * (np.arange(target.dim) == i)) > here - 1:
                return target.transform.coordinates[i]
    return ""
