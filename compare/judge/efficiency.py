"""Speed figures: of one timed run, of its repeats, and of the best rows of each side."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict
from statistics import median
from typing import Any

from compare.judge.verdict import AGREE, DISAGREE
from pyinfer.diagnostics import find_faults, smallest_ess
from pyinfer.run import Run

FIGURES = ("ess", "ess_per_second", "ess_per_second_after_warmup", "ess_per_gradient", "seconds_per_gradient")


def time_run(run: Run) -> dict[str, Any]:
    """A broken run has no speed. For a sampler without gradients, "gradient" means a density call."""
    seconds = run.seconds.warmup + run.seconds.sampling
    record: dict[str, Any] = dict.fromkeys(FIGURES) | {"seconds": asdict(run.seconds), "divergences": run.divergences}
    record["draws_sha256"] = hashlib.sha256(run.draws.tobytes()).hexdigest()
    if not find_faults(run):
        ess = smallest_ess(run)
        record |= {"ess": ess, "ess_per_second": ess / seconds}
        if run.seconds.warmup:
            record["ess_per_second_after_warmup"] = ess / run.seconds.sampling
        if run.evaluations:
            record |= {"ess_per_gradient": ess / run.evaluations, "seconds_per_gradient": seconds / run.evaluations}
    return record


def combine(repeats: list[dict[str, Any]]) -> dict[str, Any]:
    """Medians and ranges over repeats. A repeat that crashed or timed out gave no draws, and counts as zero."""
    finished = [repeat for repeat in repeats if "error" not in repeat]
    record: dict[str, Any] = {"repeats": repeats, "ranges": {}}
    for key in FIGURES:
        values = [repeat[key] for repeat in finished if repeat[key] is not None]
        if key == "ess_per_second" and values:
            values += [0.0] * (len(repeats) - len(finished))
        record[key] = median(values) if values else None
        record["ranges"][key] = [min(values), max(values)] if values else None
    counts = [repeat["divergences"] for repeat in finished if repeat["divergences"] is not None]
    record["divergences"] = sorted(counts)[len(counts) // 2] if counts else None
    clocks = "compile", "warmup", "sampling", "wall"
    record["seconds"] = {key: median(r["seconds"][key] for r in finished) if finished else None for key in clocks}
    return record


def is_opponent(sampler: str) -> bool:
    return sampler.startswith(("stan-", "peer-")) and ":" not in sampler


def speed_ratios(runs: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Each of our rows that agrees, over the fastest opponent that does not disagree."""
    timed = {name: run for name, run in runs.items() if run.get("ess_per_second")}
    opponents = {name: run for name, run in timed.items() if is_opponent(name) and run["verdict"] != DISAGREE}
    if not opponents:
        return {"best_opponent": None, "ratios": {}}
    best = max(opponents, key=lambda name: opponents[name]["ess_per_second"])
    ours = {name: run for name, run in timed.items() if not is_opponent(name) and run["verdict"] == AGREE}
    ratios = {name: run["ess_per_second"] / opponents[best]["ess_per_second"] for name, run in ours.items()}
    return {"best_opponent": best, "ratios": ratios}
