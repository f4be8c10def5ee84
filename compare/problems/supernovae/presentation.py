"""What the page says and shows of a supernova fit."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from compare.report import sampler_figures
from compare.report.canvas import Picture, finish, log_axis, panels
from compare.report.presentation import Presentation, Scene
from compare.report.style import COLORS, digits, estimate
from compare.report.tables import Table
from compare.results import Moments, ProblemRecord, SamplerRecord

PAPERS_OMEGA_M = 0.295, 0.034  # Betoule et al. 2014


def _paragraphs(problem: ProblemRecord) -> list[str]:
    if not (hubble := problem.exhibits.get("hubble")):
        return []
    found = " and ".join(f"{name} = {estimate(entry)}" for name, entry in problem.summary.items())
    about_h = [_about_h(hubble["correlation"])] if "h" in problem.summary else []
    return [f"The data give {found}.", goodness_of_fit(hubble), *about_h]


def _jla_paragraphs(problem: ProblemRecord) -> list[str]:
    (published, error), text = PAPERS_OMEGA_M, _paragraphs(problem)
    gap = abs((problem.summary["omega_m"].mean or np.nan) - published) / error
    text.append(
        f"Betoule et al. (2014) found omega_m = {published} ± {error} in a flat universe with a cosmological "
        f"constant; this fit lies {gap:.2f} of their error bar from it."
    )
    if {"mh", "hmc"} <= set(problem.runs):
        text += _mh_and_hmc(problem.runs["mh"], problem.runs["hmc"])
    if example := problem.exhibits.get("reweighted"):
        trust = "reliable" if example["pareto_k"] < 0.7 else "unreliable: sample again under the new prior"
        omega_m, h = (estimate(Moments(**example["summary"][name])) for name in ("omega_m", "h"))
        text.append(
            f"As a worked example, reweighting the draws by a normal{tuple(example['prior'])} prior on h gives "
            f"omega_m = {omega_m} and h = {h}. That keeps {example['kept_share']:.0%} of the draws' weight, and "
            f"Pareto k is {example['pareto_k']:.2f} (the limit is 0.7), so the result is {trust}."
        )
    return text


def goodness_of_fit(hubble: dict[str, Any]) -> str:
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
        f"omega_m and h have a correlation of {correlation:.2f}. {why if correlation < 0 else ''}"
        "Supernovae alone do not measure h: it returns the calibration that the moduli assume (0.7 for JLA), "
        "and says nothing on the Hubble tension."
    )


def _mh_and_hmc(mh: SamplerRecord, hmc: SamplerRecord) -> list[str]:
    if not (mh.ess_per_gradient and hmc.ess_per_gradient and mh.ess_per_second and hmc.ess_per_second):
        return []

    def draws_per_effective(run: SamplerRecord) -> float:
        draws = run.verdict_run.chains * run.verdict_run.draws if run.verdict_run else np.nan
        return draws / min((entry.ess or np.nan for entry in run.summary.values()), default=np.nan)

    return [
        f"MH takes small blind steps, and needs {draws_per_effective(mh):.1f} draws for each effective one. "
        f"HMC follows the gradient across the posterior, and needs {draws_per_effective(hmc):.1f}. "
        f"With warm-up counted, HMC gives {digits(hmc.ess_per_gradient / mh.ess_per_gradient, 2)} times MH's effective "
        f"draws for each density call, and {digits(hmc.ess_per_second / mh.ess_per_second, 2)} times as many "
        "each second."
    ]


def _pens_formula(problem: ProblemRecord) -> list[Table]:
    if not (pen := problem.exhibits.get("pen")):
        return []
    by_pen, by_quadrature = (digits(pen["microseconds"][way], 2) for way in ("pen", "quadrature"))
    caption = (
        f"Pen's (1999) formula against the quadrature, at the data's redshifts. One cosmology takes {by_pen} µs by the "
        f"formula and {by_quadrature} µs by quadrature, in batches."
    )
    errors = [f"{error:.2%}" for error in pen["worst_error"]]
    return [Table(["omega_m", *map(str, pen["omega_m"])], [["Worst error in D_L", *errors]], caption)]


def hubble_diagram(stem: str, hubble: dict[str, Any]) -> Picture:
    figure, axes = panels(2, 1, 7, 4.6, sharex=True, height_ratios=[2, 1])
    (top, bottom), is_crowded = axes[:, 0], len(hubble["z"]) > 100
    points = {"fmt": "o", "color": "black", "markersize": 1.5 if is_crowded else 3, "alpha": 0.2 if is_crowded else 1}
    curves, errors = np.transpose(hubble["curves"]), np.array(hubble["error"])
    # A survey can keep a row but give it next to no weight, by an error of hundreds of magnitudes.
    shown = errors <= max(1.0, 3 * np.median(errors))
    for axis, values, shift in ((top, "magnitude", 0), (bottom, "residual", np.array(hubble["median"])[:, None])):
        z, y = (np.array(hubble[key])[shown] for key in ("z", values))
        axis.errorbar(z, y, errors[shown], elinewidth=0.7, zorder=1, **points)
        axis.plot(hubble["grid"], curves - shift, color=COLORS["auto"], alpha=0.2, linewidth=0.8)
    top.set_ylabel("Distance modulus (mag)" if hubble["is_modulus"] else "Magnitude (mag)")
    bottom.set(xscale="log", xlabel="Redshift", ylabel="Residual (mag)")
    log_axis(bottom.xaxis)
    caption = "The data, with curves drawn from the posterior; residuals from its median."
    if not shown.all():
        caption += f" {np.sum(~shown)} rows with errors above {errors[shown].max():.1f} mag are fitted but not drawn."
    return finish(figure, f"{stem}-hubble", caption)


def _figures(scene: Scene) -> list[Picture]:
    hubble = scene.problem.exhibits.get("hubble")
    return [hubble_diagram(scene.stem, hubble)] if hubble else []


def _jla_figures(scene: Scene) -> list[Picture]:
    if "hmc" not in scene.runs:
        return _figures(scene)
    return [
        sampler_figures.autocorrelations(scene.stem, scene.runs, list(scene.problem.summary)[:2], scene.colors),
        sampler_figures.energy_errors(scene.stem, scene.runs["hmc"], scene.colors),
        *_figures(scene),
    ]


def _goodness(problem: ProblemRecord) -> list[str]:
    return [goodness_of_fit(problem.exhibits["hubble"])] if "hubble" in problem.exhibits else []


OF_ANY_TABLE = Presentation(_paragraphs, _goodness, figures=_figures)
OF_JLA = replace(
    OF_ANY_TABLE, paragraphs=_jla_paragraphs, tables=_pens_formula, figures=_jla_figures, always_shows_traces=True
)
