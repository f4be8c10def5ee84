"""What the page says and shows of the radon models, one by one and together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from compare.report.canvas import Picture, finish, log_axis, panels
from compare.report.presentation import Family, Presentation, Scene
from compare.report.style import COLORS, digits
from compare.report.tables import Table
from compare.results import ProblemRecord

Problems = Mapping[str, ProblemRecord]
BLUE, RED = COLORS["auto"], COLORS["nuts"]
DEMONSTRATION = (
    "This is a demonstration. The centred form has a funnel that samplers are expected to find hard, so it is "
    "judged against the non-centred reference, and its verdicts do not count towards the exit status."
)


def _funnel_table(problem: ProblemRecord) -> list[Table]:
    if not (funnel := problem.exhibits.get("funnel")):
        return []
    columns = [
        "Sampler",
        "Form",
        "adapt_delta",
        "Divergences",
        "BFMI",
        "ESS of sigma_a",
        "Mean sigma_a",
        "Least sigma_a",
    ]
    keys = "adapt_delta", "divergences", "bfmi", "ess", "sigma_a", "least_sigma_a"
    rows = [[case["sampler"], case["form"], *(digits(case[key]) for key in keys)] for case in funnel["cases"]]
    caption = (
        f"Four chains of 1,000 draws each. The exact mean of sigma_a is {funnel['exact_sigma_a']:.3f}. A higher "
        "adapt_delta shortens the step, so that it reaches further into the neck; non-centring removes the neck."
    )
    return [Table(columns, rows, caption)]


def loo_ranking(problems: Problems) -> list[Table]:
    scores = {name: problem.exhibits["loo"] for name, problem in problems.items() if "loo" in problem.exhibits}
    if len(scores) < 2:
        return []
    pointwise = {name: np.array(score["pointwise"], dtype=float) for name, score in scores.items()}
    order = sorted(pointwise, key=lambda name: -pointwise[name].sum())
    rows = []
    for name in order:
        behind = pointwise[name] - pointwise[order[0]]
        gap = f"{behind.sum():.1f} ± {behind.std() * np.sqrt(behind.size):.1f}"
        rows.append(
            [name, f"{pointwise[name].sum():.1f}", "best" if name == order[0] else gap, str(scores[name]["high_k"])]
        )
    caption = "Radon models ranked by PSIS-LOO. The estimate is unreliable for homes whose Pareto k is above 0.7."
    return [Table(["Model", "elpd", "Against the best", "Homes with k > 0.7"], rows, caption)]


def shrinkage(problems: Problems) -> list[Picture]:
    if not {"radon-unpooled", "radon-partial"} <= set(problems):
        return []
    alone, partial = (
        {name: (e.mean or 0.0, e.sd or 0.0) for name, e in problems[key].summary.items()}
        for key in ("radon-unpooled", "radon-partial")
    )
    counties = problems["radon-partial"].exhibits.get("counties")
    if not (alone and partial and counties):
        return []
    names = [f"a[{name}]" for name in counties["names"]]
    homes = np.array(counties["homes"]) * np.exp(np.resize(np.linspace(-0.12, 0.12, 7), len(names)))
    figure, axes = panels(1, 2, 9, 3.6, sharey=True)
    pulled = np.argsort([-abs(alone[name][0] - partial[name][0]) for name in names])[:4]
    for axis, title, summary in zip(axes.flat, ("No pooling", "Partial pooling"), (alone, partial), strict=True):
        means, sds = np.transpose([summary[name] for name in names])
        axis.errorbar(homes, means, sds, fmt="o", color=BLUE, markersize=3, elinewidth=0.5)
        axis.plot(homes[pulled], np.take(means, pulled), "D", color=RED, markersize=4, zorder=3)
        axis.axhline(partial["mu_a"][0], color="black", linewidth=0.8)
        axis.set(xscale="log", title=title, xlabel="Homes measured in the county")
        log_axis(axis.xaxis)
    axes[0, 0].set_ylabel("County intercept (log pCi/L)")
    moved = ", ".join(counties["names"][i] for i in pulled)
    caption = (
        f"Mean ± sd. Small counties are pulled towards the state's mean (the line); most of all {moved} (diamonds)."
    )
    return [finish(figure, "radon-shrinkage", caption)]


def predictive_checks(problems: Problems) -> list[Picture]:
    checks = {name: p.exhibits["predictive"] for name, p in problems.items() if "predictive" in p.exhibits}
    if not checks:
        return []
    figure, axes = panels(2, len(checks), 3 + 1.6 * len(checks), 4.2, sharex="row", sharey="row")
    for (top, bottom), (name, check) in zip(axes.T, checks.items(), strict=True):
        top.stairs(check["band"][1], check["edges"], baseline=check["band"][0], fill=True, color=BLUE, alpha=0.35)
        top.stairs(check["observed"], check["edges"], color="black")
        top.set(title=name, xlabel="log radon (log pCi/L)")
        bottom.hist(check["spreads"], 20, histtype="stepfilled", color=BLUE, alpha=0.35)
        bottom.axvline(check["observed_spread"], color="black")
        bottom.set_xlabel("sd of the county means")
    axes[0, 0].set_ylabel("Homes")
    axes[1, 0].set_ylabel("Replicated surveys")
    caption = "Posterior predictive checks: the data (black) against replicas (blue; 90% band above)."
    return [finish(figure, "radon-predictive", caption)]


def funnel(exhibit: dict[str, Any]) -> Picture:
    figure, axes = panels(2, 3, 9, 5, sharex=True, sharey=True)
    for axis, case in zip(axes.T.flat, exhibit["cases"], strict=True):
        axis.plot(*np.transpose(case["points"]), ".", color=COLORS[case["sampler"]], markersize=2, alpha=0.5)
        axis.plot(*np.reshape(case["divergent"], (-1, 2)).T, "x", color="black", markersize=5)
        axis.set_title(f"{case['sampler']}, {case['form']}, {case['adapt_delta']}")
    figure.supxlabel(f"{exhibit['county']} − mu_a (log pCi/L)", fontsize=9)
    figure.supylabel("log10 sigma_a", fontsize=9)
    return finish(figure, "radon-funnel", "The funnel, by sampler, form and adapt_delta. Crosses mark divergences.")


def _figures(scene: Scene) -> list[Picture]:
    return [funnel(scene.problem.exhibits["funnel"])] if "funnel" in scene.problem.exhibits else []


PRESENTATION = Presentation(
    lambda problem: [DEMONSTRATION] if problem.demonstration else [],
    tables=_funnel_table,
    figures=_figures,
    family=Family(
        "The radon models together", loo_ranking, lambda problems: shrinkage(problems) + predictive_checks(problems)
    ),
)
