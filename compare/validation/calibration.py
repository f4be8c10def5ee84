"""Simulation-based calibration (Talts et al., arXiv 1804.06788): model and sampler together, without Stan.

Parameters drawn from the prior, ranked among posterior draws given data simulated from them, are uniform. The
ranks' ECDFs are judged against a simultaneous band.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.stats import binom

from compare.judge.differences import INTERVAL_Z
from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, LEVEL_WITHOUT_RERUN, Verdict, out_of_time
from compare.problem import Problem
from compare.problems import load_problem
from compare.rows.registry import OwnRow, PluginRow, Row, find_row
from compare.runners.pool import Cell, Group, run_groups
from compare.seeds import DEFAULT_SEED, derive_seed
from compare.workers import WorkFailed
from pyinfer.errors import InputError
from pyinfer.limits import check_count
from pyinfer.parameters import Array

RANKED_DRAWS = 99
GRID = np.arange(5, 100, 5)  # of ranks, at which the ECDF is compared
MARGIN = 0.15  # in the ECDF
BATCH = 25
LOG_DENSITY = "log density"  # depends on the data, so it catches a sampler that only returns the prior


@dataclass(repr=False)
class Calibration(Verdict):
    """`curves` has each quantity's ECDF minus the uniform's at `grid`, the worst first; `band` bounds them."""

    grid: list[float] = field(default_factory=list)
    band: list[list[float]] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)


def calibrate(
    problem: Problem | str,
    sampler: str | Callable[..., Any] = "auto",
    *,
    simulations: int = 400,
    seed: int = DEFAULT_SEED,
    time_limit: float = 600.0,
    scheduler: str | None = None,
) -> Calibration:
    problem = problem if isinstance(problem, Problem) else load_problem(problem)
    row = find_row(sampler)
    check_count("simulations", simulations, 20)
    if not hasattr(problem.model, "simulate"):
        raise InputError(f"{problem.name} has no simulator; jla-binned and the radon problems do")
    if not isinstance(row, OwnRow | PluginRow):
        raise InputError("calibration runs our samplers and plug-ins, not Stan or its peers")
    problem.model.simulate(np.random.default_rng(0))  # refuses a model without a proper prior, before workers start

    seeds = [derive_seed(seed, "calibration", i) for i in range(simulations)]
    cells = [Cell(str(i), _ranks, (problem, row, seeds[i : i + BATCH])) for i in range(0, simulations, BATCH)]
    results: dict[str, Any] = {}
    run_groups([Group([cell], time_limit) for cell in cells], results.__setitem__, scheduler)
    if errors := [result["error"] for result in results.values() if "error" in result and "timed_out" not in result]:
        raise WorkFailed(f"calibration failed: {errors[0]}")
    if late := [result["error"] for result in results.values() if "timed_out" in result]:
        return Calibration(INCONCLUSIVE, out_of_time(late[0]).reason)
    ranks = np.concatenate([results[cell.key]["ranks"] for cell in cells])
    unmixed = sum(result["unmixed"] for result in results.values())
    return judge_ranks(ranks, [*problem.target.names[: problem.target.dim], LOG_DENSITY], unmixed)


def _ranks(problem: Problem, row: Row, seeds: list[int]) -> dict[str, Any]:
    ranks, unmixed = [], 0
    for seed in seeds:
        truth, model = problem.model.simulate(np.random.default_rng([seed, 1]))
        true_values = np.append(truth, model.target.log_prob(model.target.unconstrain(truth)))
        for draws in 500, 4_000, 32_000:
            run = row.longer(replace(problem, target=model.target, model=model), draws, seed)
            values = np.concatenate([run.draws[..., : truth.size], run.stats["lp"][..., None]], axis=-1)
            kept = values.reshape(-1, true_values.size)[
                np.linspace(0, values[..., 0].size - 1, RANKED_DRAWS).astype(int)
            ]
            # Ranks are uniform only among independent draws: neighbours, once thinned, must be unrelated.
            z = (kept - kept.mean(axis=0)) / np.maximum(kept.std(axis=0), 1e-300)
            if is_mixed := (z[1:] * z[:-1]).mean(axis=0).max() < 0.4 and kept.std(axis=0).all():
                break
        unmixed += not is_mixed
        ranks.append((kept < true_values).sum(axis=0).tolist())
    return {"ranks": ranks, "unmixed": unmixed}


def _pointwise_p(counts: Array, total: int) -> Array:
    share = GRID / (RANKED_DRAWS + 1)
    return 2 * np.minimum(binom.cdf(counts, total, share), binom.sf(counts - 1, total, share))


def judge_ranks(ranks: Array, names: list[str], unmixed: int = 0) -> Calibration:
    total, share = len(ranks), GRID / (RANKED_DRAWS + 1)
    counts = (ranks[..., None] < GRID).sum(axis=0)
    # The band is simultaneous by Bonferroni's rule, over quantities and grid points.
    level = LEVEL_WITHOUT_RERUN / counts.size
    p_values, curves = _pointwise_p(counts, total).min(axis=1), counts / total - share
    order = np.argsort(p_values)
    worst, reach = order[0], np.abs(curves).max() + INTERVAL_Z * 0.5 / np.sqrt(total)
    band = [binom.ppf(level / 2, total, share) / total - share, binom.isf(level / 2, total, share) / total - share]

    if unmixed > 0.02 * total:
        verdict, reason = INCONCLUSIVE, f"the sampler did not mix in {unmixed} of {total} simulations"
    elif p_values[worst] < level:
        gap = np.abs(curves[worst]).max()
        verdict, reason = (DISAGREE, f"the ranks of {names[worst]} are not uniform: their ECDF is off by {gap:.2f}")
    elif reach > MARGIN:
        verdict = INCONCLUSIVE
        reason = (
            f"no fault was found, but about {round(total * 1.5 * (reach / MARGIN) ** 2, -1):.0f} simulations are needed"
        )
    else:
        verdict = AGREE
        reason = f"over {total} simulations, all {len(names)} rank ECDFs lie within {MARGIN} of the uniform's"
    notes = [f"Smallest error that could have been seen: {np.max(band) + 0.42 / np.sqrt(total):.2f} in an ECDF"]
    notes += [f"The sampler did not mix in {unmixed} simulations"] if unmixed else []
    shown = {names[i]: curves[i].tolist() for i in order[:9]}
    return Calibration(verdict, reason, notes=notes, grid=share.tolist(), band=np.array(band).tolist(), curves=shown)
