"""Sentences computed from the results."""

import numpy as np
from scipy.special import chdtrc

from compare.judge.efficiency import is_opponent
from compare.report.style import digits, estimate
from compare.report.tables import Record, Table, verdict_text

JLA_OMEGA_M = 0.295, 0.034  # Betoule et al. 2014
JLA_ALPHA, JLA_BETA = 0.141, 3.10


def headline(results: Record) -> str:
    if "verdict" in results:
        return f"{results['verdict']['verdict']}: {results['verdict']['reason']}."
    problems = [problem for problem in results["problems"].values() if not problem["demonstration"]]
    rows = [row for problem in problems for row in problem["runs"].items()]
    runs = [run for _, run in rows]
    if results["kind"] == "fit":
        converged = "The chains converged: R-hat is under 1.01, with no divergences."
        return f"Not converged: {runs[0]['reason']}." if runs[0]["reason"] else converged
    parts = []
    for kind in "disagree", "failed", "inconclusive", "agree":
        if names := [name for name, run in rows if verdict_text(run) == kind]:
            only_theirs = kind != "agree" and all(map(is_opponent, names))
            parts.append(f"{len(names)} {kind}{' (Stan or peer rows)' * only_theirs}")
    text = f"Verdicts on {len(problems)} problem{'s' * (len(problems) != 1)}: {', '.join(parts) or 'none'}."
    if gates := results.get("gates"):
        text += f" {sum(gate['passed'] for gate in gates)} of {len(gates)} gates pass."
    return text if results["complete"] else f"Unfinished. {text}"


def source_lines(problem: Record) -> list[str]:
    source = problem["source"]
    lines = [f"Data: {', '.join(source['files'])}"] if "files" in source else []
    shown = {
        key: ", ".join(value) if isinstance(value, list) else value
        for key, value in source.items()
        if key not in ("files", "caveats")
    }
    return lines + [f"{key.capitalize()}: {value}" for key, value in shown.items()]


def caveats(problem: Record) -> list[str]:
    """What a reader must know before using the estimates."""
    abandoned = [
        f"In {sampler}'s warm-up, {account}"
        for sampler, run in problem["runs"].items()
        for account in run.get("verdict_run", {}).get("tuning", {}).get("abandoned", [])[:4]
    ]
    texts = [*problem["source"].get("caveats", []), *filter(None, [problem.get("unchecked")]), *abandoned]
    return [f"{text}." for text in texts]


def reading(name: str, problem: Record) -> list[str]:
    summary = next((run["summary"] for run in problem["runs"].values() if run["summary"]), None)
    exhibits, text = problem.get("exhibits", {}), []
    if problem["demonstration"]:
        text.append(
            "This is a demonstration. The centred form has a funnel that samplers are expected to find hard, so it is "
            "judged against the non-centred reference, and its verdicts do not count towards the exit status."
        )
    if summary is None:
        return text
    if "hubble" in exhibits:
        text.append(
            "The data give " + " and ".join(f"{key} = {estimate(entry)}" for key, entry in summary.items()) + "."
        )
        text.append(goodness_of_fit(exhibits["hubble"]))
        if "h" in summary:
            text.append(_about_h(exhibits["hubble"]["correlation"]))
    if name == "jla-binned":
        gap = (summary["omega_m"]["mean"] - JLA_OMEGA_M[0]) / JLA_OMEGA_M[1]
        text.append(
            f"Betoule et al. (2014) found omega_m = {JLA_OMEGA_M[0]} ± {JLA_OMEGA_M[1]} in a flat universe with a "
            f"cosmological constant; this fit lies {abs(gap):.2f} of their error bar from it."
        )
    text += _mh_and_hmc(problem["runs"]) if name == "jla-binned" else []
    if example := exhibits.get("reweighted"):
        trust = "reliable" if example["pareto_k"] < 0.7 else "unreliable: sample again under the new prior"
        text.append(
            f"As a worked example, reweighting the draws by a normal{tuple(example['prior'])} prior on h gives "
            f"omega_m = {estimate(example['summary']['omega_m'])} and h = {estimate(example['summary']['h'])}. "
            f"That keeps {example['kept_share']:.0%} of the draws' weight, and Pareto k is {example['pareto_k']:.2f} "
            f"(the limit is 0.7), so the result is {trust}."
        )
    if name.startswith("jla-lightcurve"):
        text.append(
            f"Here alpha = {estimate(summary['alpha'])} and beta = {estimate(summary['beta'])}, against "
            f"{JLA_ALPHA} and {JLA_BETA:.2f} in the JLA paper."
        )
    if free := exhibits.get("free_h0"):
        sds = free["sds"]
        text.append(
            f"With H0 free under a normal(70, 5) prior, its sd stays at {sds['H0']:.1f} km/s/Mpc and its correlation "
            f"with M is {free['correlation']:.3f}. The data fix only M − 5 log10(H0 / 70), to "
            f"{sds['combined']:.3f} mag, while M alone spreads over {sds['M']:.2f} mag. "
            f"Against Stan, {free['density_check']['message']}."
            + "".join(f" Caution: {reason}." for reason in free["health"])
        )
    return text


def goodness_of_fit(hubble: Record) -> str:
    chi_square, freedom = hubble["chi_square"], max(hubble["degrees_of_freedom"], 1)
    text = f"The best draw has a chi-square of {chi_square:,.1f} for {freedom:,} degrees of freedom."
    if chdtrc(freedom, chi_square) < 1e-4:
        causes = "are the errors right, and is the matrix in the table's order?"
        return f"{text} That is far off, so do not use this fit: {causes}"
    is_low = freedom - chi_square > max(5 * np.sqrt(2 * freedom), 0.5 * freedom)
    return f"{text} That is far off: the errors are too large for these data." if is_low else text


def _about_h(correlation: float) -> str:
    why = (
        "More matter slows the expansion and brings distant supernovae closer, and so does a larger h, so a rise in "
        "one is offset by a fall in the other. "
    )
    return (
        f"omega_m and h have a correlation of {correlation:.2f}. {why * (correlation < 0)}"
        "Supernovae alone do not measure h: it returns the calibration that the moduli assume (0.7 for JLA), "
        "and says nothing on the Hubble tension."
    )


def _mh_and_hmc(runs: Record) -> list[str]:
    if not all(runs.get(name, {}).get("ess_per_gradient") for name in ("mh", "hmc")):
        return []

    def draws_per_effective(run: Record) -> float:
        return 4 * run["verdict_run"]["draws"] / min(entry["ess"] for entry in run["summary"].values())

    mh, hmc = runs["mh"], runs["hmc"]
    return [
        f"MH takes small blind steps, and needs {draws_per_effective(mh):.1f} draws for each effective one. "
        f"HMC follows the gradient across the posterior, and needs {draws_per_effective(hmc):.1f}. "
        "With warm-up counted, HMC gives "
        f"{digits(hmc['ess_per_gradient'] / mh['ess_per_gradient'], 2)} times MH's effective draws for each "
        f"density call, and {digits(hmc['ess_per_second'] / mh['ess_per_second'], 2)} times as many each second."
    ]


def exhibit_tables(problem: Record) -> list[Table]:
    exhibits, tables = problem.get("exhibits", {}), []
    if pen := exhibits.get("pen"):
        speeds = pen["microseconds"]
        caption = (
            f"Pen's (1999) formula against the quadrature, at the data's redshifts. One cosmology takes "
            f"{digits(speeds['pen'], 2)} µs by the formula and {digits(speeds['quadrature'], 2)} µs by quadrature, "
            "in batches."
        )
        errors = [f"{error:.2%}" for error in pen["worst_error"]]
        tables.append(Table(["omega_m", *map(str, pen["omega_m"])], [["Worst error in D_L", *errors]], caption))
    if funnel := exhibits.get("funnel"):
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
        tables.append(Table(columns, rows, caption))
    return tables


def loo_ranking(problems: Record) -> Table | None:
    scores = {
        name: problem["exhibits"]["loo"] for name, problem in problems.items() if "loo" in problem.get("exhibits", {})
    }
    if len(scores) < 2:
        return None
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
    return Table(["Model", "elpd", "Against the best", "Homes with k > 0.7"], rows, caption)
