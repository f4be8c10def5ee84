"""Assembles report.html, one self-contained file, and the figure files."""

import base64
import warnings
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, TemplateError

from compare.bundle import PAGE, RESULTS, publish, read_results, safe_name, signature
from compare.draws.load import load_draws
from compare.judge.efficiency import is_opponent
from compare.judge.verdict import DISAGREE, sensitivity_lines
from compare.report import narrative, sampler_figures, tables
from compare.report.canvas import Picture, styled
from compare.report.presentation import Family, Presentation, Presenter, Scene
from compare.report.style import colors_for, featured_parameters
from compare.results import ProblemRecord, Results
from pyinfer.errors import InputError


class Renderer:
    """Keeps each problem's figures, so that a report updated after every problem draws each of them once."""

    def __init__(self, presenter: Presenter) -> None:
        self._presenter = presenter
        self._drawn: dict[str, list[Picture]] = {}

    def pages(self, results: Results, folder: Path) -> dict[str, bytes]:
        """The figures and then the page, by their paths in the bundle. Draws are read from `folder`."""
        presentations = {name: self._presenter(name, problem) for name, problem in results.problems.items()}
        colors = colors_for(sampler for problem in results.problems.values() for sampler in problem.runs)
        # The figures that span problems are the slowest to draw, so they wait for the end.
        shown = results.problems if results.complete else {}
        families: dict[Family, dict[str, ProblemRecord]] = {}
        for name, problem in shown.items():
            if family := presentations[name].family:
                families.setdefault(family, {})[name] = problem
        with styled(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of glyphs that the font lacks, and of flat contours
            for name, problem in results.problems.items():
                if name not in self._drawn:
                    self._drawn[name] = _problem_figures(name, problem, presentations[name], folder, colors)
            of_gates = [sampler_figures.gaussian_check(gate.picture) for gate in results.gates or [] if gate.picture]
            on_top = list(filter(None, [None if results.kind == "fit" else sampler_figures.speeds(shown, colors)]))
            if results.verdict and results.verdict.curves:
                on_top.append(sampler_figures.rank_ecdfs(results.verdict))
            sections = [(family.title, family.tables(own), family.figures(own)) for family, own in families.items()]

        environment = Environment(loader=PackageLoader("compare.report"), autoescape=True, undefined=StrictUndefined)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        page = environment.get_template("report.html").render(
            results=results,
            presentations=presentations,
            pictures={"top": on_top, "gates": of_gates, "problems": self._drawn},
            sections=sections,
            signature=signature(PAGE),
            tables=tables,
            narrative=narrative,
            sensitivity_lines=sensitivity_lines,
        )
        groups = on_top, of_gates, *self._drawn.values(), *(pictures for _, _, pictures in sections)
        figures = {f"figures/{picture.name}.png": picture.png for group in groups for picture in group}
        return figures | {PAGE: page.encode(errors="replace")}


def _problem_figures(
    name: str, problem: ProblemRecord, presentation: Presentation, folder: Path, colors: dict[str, str]
) -> list[Picture]:
    saved = {sampler: run for sampler, run in problem.runs.items() if run.draws_file and run.summary}
    shown = [sampler for sampler, run in saved.items() if run.is_reference or not is_opponent(sampler)] or saved
    stem, runs = safe_name(name), {sampler: load_draws(folder / str(saved[sampler].draws_file)) for sampler in shown}
    varying = [n for n in featured_parameters(problem, 8) if all(run.summary[n].sd for run in saved.values())]
    pictures = []
    if runs and varying:
        pictures.append(
            sampler_figures.corner(stem, runs, varying[: 4 if problem.dimensions < 20 else 3], problem.units, colors)
        )
        is_doubted = any(run.verdict == DISAGREE for run in saved.values())
        if presentation.always_shows_traces or len(problem.runs) == 1 or is_doubted:
            pictures.append(sampler_figures.traces(stem, runs, varying[:3], problem.units, colors))
    return pictures + presentation.figures(Scene(stem, problem, runs, colors))


def render(folder: Path, presenter: Presenter) -> None:
    """Rebuild the page and the figures of a saved bundle."""
    results = read_results(folder)
    try:
        pages = Renderer(presenter).pages(results, folder)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, TemplateError) as error:
        raise InputError(f"{folder / RESULTS} is damaged: {error!r}") from error
    publish(folder, pages)
