"""The tables that the page and the terminal both show, as rows of text."""

from collections.abc import Mapping
from dataclasses import dataclass

from compare.judge.efficiency import is_opponent
from compare.report.style import digits, estimate, featured_parameters, label, to_spread
from compare.results import (
    BenchRecord,
    Estimate,
    Finding,
    Moments,
    ProblemRecord,
    Results,
    SamplerRecord,
    VerdictRecord,
)


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""


def verdict_text(run: SamplerRecord) -> str:
    if run.verdict:
        return run.verdict
    return "failed" if run.error else "reference" if run.is_reference else "timed only"


def speed(problem: ProblemRecord, brief: bool = False) -> Table:
    columns = ["Sampler", "Verdict", "ESS/s", "Ratio", "ESS/1,000 grad", "µs/grad"]
    columns += [] if brief else ["ESS/s range", "ESS/s after warm-up", "ESS", "Divergences", "Wall s", "Compile s"]
    rows = []
    for name, run in problem.runs.items():
        ratio, span = problem.ratios.get(name), run.ranges.get("ess_per_second")
        per_gradient = [run.ess_per_gradient, run.seconds_per_gradient]
        row = [
            name,
            verdict_text(run),
            digits(run.ess_per_second),
            f"{digits(ratio)}×" if ratio else "opponent" if name == problem.best_opponent else "–",
            *(digits(value and value * scale) for value, scale in zip(per_gradient, (1e3, 1e6), strict=True)),
            f"{digits(span[0])} to {digits(span[1])}" if span and span[0] < span[1] else "–",
            *(digits(value) for value in (run.ess_per_second_after_warmup, run.ess, run.divergences)),
            *(digits(value, 2) for value in (run.seconds.wall, run.seconds.compile)),
        ]
        rows.append(row[: len(columns)])
    return Table(columns, rows)


def overview(results: Results) -> Table:
    rows = []
    for name, problem in results.problems.items():
        opponent = problem.best_opponent
        against = f"{digits(problem.runs[opponent].ess_per_second)} ({opponent})" if opponent else "–"
        for sampler, run in problem.runs.items():
            if not is_opponent(sampler) or run.verdict == "disagree":
                ratio = problem.ratios.get(sampler)
                title = f"{name} (demonstration)" if problem.demonstration else name
                shown = [digits(run.ess_per_second), against, f"{digits(ratio)}×" if ratio else "–"]
                rows.append([title, sampler, verdict_text(run), *shown])
    return Table(["Problem", "Sampler", "Verdict", "ESS/s", "Best opponent's ESS/s", "Ratio"], rows)


def estimates(problem: ProblemRecord, count: int = 12) -> Table:
    names = featured_parameters(problem, count)
    sides = {sampler: run.summary for sampler, run in problem.runs.items() if run.summary}
    total = len(next(iter(sides.values()), ()))
    caption = "Mean ± sd." + (
        f" {len(names)} of {total:,} quantities: scalars, and those that agree or mix worst."
        if total > len(names)
        else ""
    )
    if len(sides) == 1:
        summary = next(iter(sides.values()))
        rows = [
            [
                label(name, problem.units),
                estimate(entry),
                *(to_spread(value, _quantile_spread(entry)) for value in (entry.q5, entry.median, entry.q95)),
                digits(entry.ess),
                f"{entry.r_hat:#.4g}" if entry.r_hat else "–",
            ]
            for name, entry in ((name, summary[name]) for name in names)
        ]
        return Table(["Parameter", "Estimate", "5%", "Median", "95%", "ESS", "R-hat"], rows, caption)
    columns: dict[str, Mapping[str, Moments]] = {**({"exact": problem.exact.summary} if problem.exact else {}), **sides}
    rows = [[label(name, problem.units), *(estimate(side.get(name)) for side in columns.values())] for name in names]
    return Table(["Parameter", *columns], rows, caption)


def _quantile_spread(entry: Estimate) -> float | None:
    """The sd, unless heavy tails make that far larger than the quantiles are apart."""
    width = None if entry.q5 is None or entry.q95 is None else entry.q95 - entry.q5
    return min(filter(None, (entry.sd, width)), default=None)


def modes(problem: ProblemRecord) -> Table | None:
    """The reference's, or else those of the first sampler that found several."""
    found = [("the reference", problem.reference.modes)] if problem.reference else []
    found += [(name, run.verdict_run.modes) for name, run in problem.runs.items() if run.verdict_run]
    source, listed = next((pair for pair in found if pair[1]), ("", None))
    if not listed:
        return None
    names = list(listed[0].mean)[:4]
    rows = [
        [str(number), digits(mode.mass), *(digits(mode.mean[name]) for name in names)]
        for number, mode in enumerate(listed, 1)
    ]
    return Table(["Mode", "Mass", *names], rows, f"The posterior has {len(listed)} modes, by {source}.")


def decisions(run: SamplerRecord) -> Table:
    made = run.verdict_run.decisions if run.verdict_run else []
    return Table(["Stage", "Choice", "Because"], [[each.stage, each.choice, each.reason] for each in made])


def differences(verdict: Finding) -> Table:
    keys = "difference", "mcse", "z", "margin"
    rows = [[entry["name"], entry["kind"], *(digits(entry[key], 2) for key in keys)] for entry in verdict.worst]
    caption = "The quantities nearest to, or furthest past, their margins."
    return Table(["Quantity", "Statistic", "Difference", "MCSE", "z", "Margin"], rows, caption)


def validation(verdict: VerdictRecord) -> Table:
    rows = [
        [
            name,
            row.verdict,
            digits(row.ess or None),
            digits(row.ess_per_evaluation and 1e3 * row.ess_per_evaluation),
            row.reason,
        ]
        for name, row in (verdict.targets or {}).items()
    ]
    return Table(["Target", "Verdict", "ESS", "ESS/1,000 calls", "Detail"], rows)


def bench(record: BenchRecord) -> Table:
    rows = [
        [name, digits(entry.geometric_mean), digits(entry.least), ", ".join(entry.unranked) or "–"]
        for name, entry in record.overall.items()
    ]
    caption = "ESS per second over that of the best opponent, across problems."
    return Table(["Sampler", "Geometric mean", "Least", "No ratio (not agree) on"], rows, caption)
