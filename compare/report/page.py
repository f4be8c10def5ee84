"""Assembles report.html, one self-contained file, and the figure files."""

import base64
import warnings
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, TemplateError

from compare.bundle import PAGE, RESULTS, publish, read_results, safe_name, signature
from compare.draws.load import load_draws
from compare.judge.efficiency import is_opponent
from compare.judge.verdict import sensitivity_lines
from compare.report import narrative, sampler_figures, science_figures, tables
from compare.report.canvas import Picture, styled
from compare.report.style import colors_for, featured_parameters
from compare.report.tables import Record
from pyinfer.errors import InputError


class Renderer:
    """Keeps each problem's figures, so that a report updated after every problem draws each of them once."""

    def __init__(self) -> None:
        self._drawn: dict[str, list[Picture]] = {}  # by "/problem", or by another place on the page

    def pages(self, results: Record, folder: Path) -> dict[str, bytes]:
        """The figures and then the page, by their paths in the bundle. Draws are read from `folder`."""
        problems = results["problems"]
        colors = colors_for(sampler for problem in problems.values() for sampler in problem["runs"])
        with styled(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of glyphs that the font lacks, and of flat contours
            for name, problem in problems.items():
                if f"/{name}" not in self._drawn:
                    self._drawn[f"/{name}"] = _problem_figures(name, problem, folder, colors)
            gate_pictures = [gate["picture"] for gate in results.get("gates", []) if "picture" in gate]
            if "gates" not in self._drawn:
                self._drawn["gates"] = [science_figures.gaussian_check(picture) for picture in gate_pictures]
            # The figures that span problems are the slowest to draw, so they wait for the end.
            shown = problems if results["complete"] else {}
            across = {
                "top": [None if results["kind"] == "fit" else sampler_figures.speeds(shown, colors)],
                "radon": [science_figures.shrinkage(shown), science_figures.predictive_checks(shown)],
            }
            if results.get("verdict", {}).get("curves"):
                across["top"].append(sampler_figures.rank_ecdfs(results["verdict"]))
        pictures = self._drawn | {place: list(filter(None, found)) for place, found in across.items()}

        environment = Environment(loader=PackageLoader("compare.report"), autoescape=True, undefined=StrictUndefined)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        tools = {"tables": tables, "narrative": narrative, "sensitivity_lines": sensitivity_lines}
        page = environment.get_template("report.html").render(
            results=results, pictures=pictures, signature=signature(PAGE), **tools
        )
        figures = {f"figures/{picture.name}.png": picture.png for group in pictures.values() for picture in group}
        return figures | {PAGE: page.encode(errors="replace")}


def _problem_figures(name: str, problem: Record, folder: Path, colors: dict[str, str]) -> list[Picture]:
    stem, exhibits, units = safe_name(name), problem.get("exhibits", {}), problem["units"]
    saved = {sampler: run for sampler, run in problem["runs"].items() if run.get("draws_file") and run["summary"]}
    shown = [s for s, run in saved.items() if run.get("is_reference") or not is_opponent(s)] or saved
    runs = {sampler: load_draws(folder / saved[sampler]["draws_file"]) for sampler in shown}
    varying = [n for n in featured_parameters(problem, 8) if all(run["summary"][n]["sd"] for run in saved.values())]
    pictures = []
    if runs and varying:
        pictures.append(
            sampler_figures.corner(stem, runs, varying[: 4 if problem["dimensions"] < 20 else 3], units, colors)
        )
        if (
            name == "jla-binned"
            or len(problem["runs"]) == 1
            or any(run["verdict"] == "disagree" for run in saved.values())
        ):
            pictures.append(sampler_figures.traces(stem, runs, varying[:3], units, colors))
    if name == "jla-binned" and "hmc" in runs:
        pictures.append(sampler_figures.autocorrelations(stem, runs, varying[:2], colors))
        pictures.append(sampler_figures.energy_errors(stem, runs["hmc"], colors))
    if "hubble" in exhibits:
        pictures.append(science_figures.hubble_diagram(stem, exhibits["hubble"]))
    if "free_h0" in exhibits:
        pictures.append(science_figures.degeneracy(stem, exhibits["free_h0"]))
    if "funnel" in exhibits:
        pictures.append(science_figures.funnel(exhibits["funnel"]))
    return pictures


def render(folder: Path) -> None:
    """Rebuild the page and the figures of a saved bundle."""
    results = read_results(folder)
    try:
        pages = Renderer().pages(results, folder)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, TemplateError) as error:
        raise InputError(f"{folder / RESULTS} is damaged: {error!r}") from error
    publish(folder, pages)
