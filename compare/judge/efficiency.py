"""Speed figures: of one timed run, of its repeats, and of the best samplers of each side."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from statistics import geometric_mean, median

from compare.judge.verdict import AGREE, DISAGREE
from compare.results import Clocks, Overall, ProblemRecord, SamplerRecord, Timing
from pyinfer.diagnostics import find_faults, smallest_ess
from pyinfer.run import Run

FIGURES = ("ess", "ess_per_second", "ess_per_second_after_warmup", "ess_per_gradient", "seconds_per_gradient")


def time_run(run: Run) -> Timing:
    seconds, digest = run.seconds.warmup + run.seconds.sampling, hashlib.sha256(run.draws.tobytes()).hexdigest()
    timing = Timing(seconds=Clocks(**asdict(run.seconds)), divergences=run.divergences, draws_sha256=digest)
    if not find_faults(run):
        timing.ess = ess = smallest_ess(run)
        timing.ess_per_second = ess / seconds
        if run.seconds.warmup:
            timing.ess_per_second_after_warmup = ess / run.seconds.sampling
        if run.evaluations:
            timing.ess_per_gradient, timing.seconds_per_gradient = ess / run.evaluations, seconds / run.evaluations
    return timing


def with_timings(record: SamplerRecord, repeats: list[Timing]) -> SamplerRecord:
    """Medians and ranges over repeats. A repeat that crashed or timed out gave no draws, and counts as zero."""
    finished, record = [repeat for repeat in repeats if not repeat.error], replace(record, repeats=repeats, ranges={})
    for key in FIGURES:
        values = [value for repeat in finished if (value := getattr(repeat, key)) is not None]
        if key == "ess_per_second" and values:
            values += [0.0] * (len(repeats) - len(finished))
        setattr(record, key, median(values) if values else None)
        record.ranges[key] = [min(values), max(values)] if values else None
    counts = [repeat.divergences for repeat in finished if repeat.divergences is not None]
    record.divergences = sorted(counts)[len(counts) // 2] if counts else None
    if finished:
        record.seconds = Clocks(*(median(getattr(r.seconds, clock.name) for r in finished) for clock in fields(Clocks)))
    return record


def is_opponent(sampler: str) -> bool:
    return sampler.startswith(("stan-", "peer-")) and ":" not in sampler


def speed_ratios(runs: Mapping[str, SamplerRecord]) -> tuple[str | None, dict[str, float]]:
    """The fastest opponent that does not disagree, and over it each of our samplers that agrees."""
    speeds = {name: run.ess_per_second for name, run in runs.items() if run.ess_per_second}
    opponents = [name for name in speeds if is_opponent(name) and runs[name].verdict != DISAGREE]
    if not opponents:
        return None, {}
    best = max(opponents, key=speeds.__getitem__)
    return best, {
        n: speed / speeds[best] for n, speed in speeds.items() if not is_opponent(n) and runs[n].verdict == AGREE
    }


def overall_ratios(problems: Mapping[str, ProblemRecord]) -> dict[str, Overall]:
    """A sampler has a geometric mean only if it has a ratio on every problem that has an opponent."""
    contested = {name: record for name, record in problems.items() if record.best_opponent}
    overall = {}
    for sampler in dict.fromkeys(s for record in contested.values() for s in record.runs if not is_opponent(s)):
        ratios = [record.ratios[sampler] for record in contested.values() if sampler in record.ratios]
        unranked = [name for name, record in contested.items() if sampler not in record.ratios]
        overall[sampler] = (
            Overall(None, None, unranked) if unranked else Overall(geometric_mean(ratios), min(ratios), [])
        )
    return overall
