"""`jla-lightcurve`, and the book's model of the same table."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from compare.backends.stan.program import Program, bundled_program
from compare.problem import Definition, Exhibits, InReport, StanSettings, Study
from compare.problems.distances import distance_data, three_forms
from compare.problems.exhibits import rounded
from compare.report.canvas import Picture, finish, panels
from compare.report.presentation import Presentation, Scene
from compare.report.style import COLORS, estimate
from compare.results import ProblemRecord
from compare.seeds import derive_seed
from compare.workbench import check_densities
from pyinfer.driver import sample
from pyinfer.science.lightcurve import LightCurveModel
from pyinfer.science.lightcurve_book import BookModel
from pyinfer.science.readers.lightcurves import JLA_LIGHT_CURVES, read_light_curves
from pyinfer.science.reduction import compress

PAPERS_ALPHA, PAPERS_BETA = 0.141, 3.10  # Betoule et al. 2014


def _make(model: type, data: Path = JLA_LIGHT_CURVES, cov: Path | None = None, **options: Any) -> Any:
    return model(read_light_curves(data, cov), **options)


def _programs(model: LightCurveModel) -> dict[str, Program]:
    data = distance_data(model.diagram) | {
        "frees_H0": int(model.free_h0),
        "N": model.excess.size,
        "S": model.design.shape[1] - model.diagram.quadrature.size - 4,
        "design": model.design,
        "excess": model.excess,
        "trends": model.trends,
        **dict(zip(("x1", "color", "mm", "ms", "mc", "ss", "sc", "cc"), model.table, strict=True)),
    }
    return {"plain": bundled_program("lightcurve", data)}


def _book_programs(model: BookModel) -> dict[str, Program]:
    data = distance_data(model.diagram) | {
        "frees_H0": int(model.free_h0),
        "N": len(model.rows),
        "design": model.rows[:, :-1],
        "excess": model.rows[:, -1],
        "V": model.variances.size,
        "variances": model.variances,
        "triangle": compress(model.rows),
    }
    programs = three_forms("lightcurve_book", data)
    # A covariance mixes the rows, which only the plain form allows.
    return {"plain": programs["plain"]} if model.variances.size else programs


def _free_hubble_constant(study: Study, seed: int) -> Exhibits:
    problem = LIGHT_CURVES.load(free_h0=True, **LIGHT_CURVES.in_report.options)
    run = sample(problem.target, draws=4000, seed=derive_seed(seed, "free H0"), progress=False, check=False)
    magnitude, hubble = run["M"].ravel(), run["H0"].ravel()
    free = {
        "density_check": check_densities(problem, ["plain"], seed)["plain"],
        "health": run.problems(),
        "M": rounded(magnitude[::16]),
        "H0": rounded(hubble[::16]),
        "correlation": np.corrcoef(magnitude, hubble)[0, 1],
        "sds": {"M": magnitude.std(), "H0": hubble.std(), "combined": (magnitude - 5 * np.log10(hubble / 70)).std()},
    }
    return {"free_h0": free}


def _paragraphs(problem: ProblemRecord) -> list[str]:
    text = [
        f"Here alpha = {estimate(problem.summary['alpha'])} and beta = {estimate(problem.summary['beta'])}, against "
        f"{PAPERS_ALPHA} and {PAPERS_BETA:.2f} in the JLA paper."
    ]
    if "caveats" not in problem.source:  # saved before 0.3.0, when both problems had the book's model
        text.append("This model ignores the errors of colour and stretch, which biases their slopes towards zero.")
    if free := problem.exhibits.get("free_h0"):
        sds = free["sds"]
        text.append(
            f"With H0 free under a normal(70, 5) prior, its sd stays at {sds['H0']:.1f} km/s/Mpc and its correlation "
            f"with M is {free['correlation']:.3f}. The data fix only M − 5 log10(H0 / 70), to "
            f"{sds['combined']:.3f} mag, while M alone spreads over {sds['M']:.2f} mag. "
            f"Against Stan, {free['density_check']['message']}."
            + "".join(f" Caution: {reason}." for reason in free["health"])
        )
    return text


def _figures(scene: Scene) -> list[Picture]:
    if not (free := scene.problem.exhibits.get("free_h0")):
        return []
    figure, axes = panels(1, 1, 5.5, 3.2)
    axes[0, 0].plot(free["H0"], free["M"], ".", color=COLORS["auto"], markersize=3)
    axes[0, 0].set(xlabel="H0 (km/s/Mpc)", ylabel="M (mag)")
    caption = "With H0 free, the posterior is a line: brighter supernovae, further away."
    return [finish(figure, f"{scene.stem}-free-h0", caption)]


_OPTIONS, _PRESENTATION = ("data", "cov", "cosmology", "free_h0"), Presentation(_paragraphs, figures=_figures)
LIGHT_CURVES = Definition(
    "jla-lightcurve",
    "JLA light curves",
    partial(_make, LightCurveModel),
    _programs,
    _OPTIONS,
    stan=StanSettings(adapt_delta=0.9, metrics=("dense_e",)),  # the diagonal one takes minutes longer, and loses
    presentation=_PRESENTATION,
    in_report=InReport(options={"cosmology": "flat-lcdm"}, repeats=1, exhibits=_free_hubble_constant),  # as the paper
    is_in_bench=False,
)
BOOK = Definition(
    "jla-lightcurve-book",
    "JLA light curves, as in the book",
    partial(_make, BookModel),
    _book_programs,
    _OPTIONS,
    stan=StanSettings(adapt_delta=0.99, ode_up_to=8),
    presentation=_PRESENTATION,
    in_report=InReport(is_default=False),
)
DEFINITIONS = [LIGHT_CURVES, BOOK]
