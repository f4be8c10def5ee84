"""`report`, `compare` and `bench`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from compare.bench.grid import run_grid
from compare.bench.posteriordb import load_posterior
from compare.commands import Destination
from compare.commands.fitting import find_problem, fit_exhibits
from compare.commands.output import Output, status_of
from compare.exhibits import gates, radon, supernovae
from compare.judge.efficiency import is_opponent
from compare.judge.verdict import AGREE
from compare.problems import DEFAULT_PROBLEMS, Problem, load_problem
from compare.reference import Reference
from compare.report import terminal
from compare.stan_side.toolchain import build_all
from compare.study import TIME_LIMIT, Study, against_stan
from pyinfer.errors import InputError

# A demonstration is not there to be ranked, so it is timed once, and Stan's slowest row is left out.
DEMONSTRATION = {"samplers": ["auto", "nuts", "stan-diag", "stan-fast-diag", "stan-fast-dense"], "repeats": 1}
AS_IN_THE_PAPER = {"cosmology": "flat-lcdm"}
BENCH_PROBLEMS = [name.replace("lightcurve", "lightcurve-book") for name in DEFAULT_PROBLEMS if "centered" not in name]


@contextmanager
def _spinner(name: str) -> Iterator[Any]:
    # Slow to refresh, so that it takes next to nothing from a timed chain's core.
    with Console(stderr=True).status(Text(name), refresh_per_second=1) as status:
        yield lambda stage: status.update(Text(f"{name}: {stage}"))


def _study(problem: Problem, seed: int, **options: Any) -> Study:
    with _spinner(problem.name) as announce:
        study = against_stan(problem, seed=seed, announce=announce, **options)
    # Exhibits show draws that are known to be right.
    trusted = [name for name, verdict in study.verdicts.items() if verdict == AGREE]
    if trusted and not study.record["demonstration"]:
        study.record["exhibits"] = fit_exhibits(problem, study.runs[trusted[0]], seed)
    return study


def _counted_runs(output: Output) -> list[dict[str, Any]]:
    problems = output.results["problems"].values()
    return [run for problem in problems if not problem["demonstration"] for run in problem["runs"].values()]


def report(arguments: list[str], problems: list[str], seed: int, out: Destination) -> int:
    names = [name.lower() for name in problems or DEFAULT_PROBLEMS]
    loaded = {name: load_problem(name, **(AS_IN_THE_PAPER if name == "jla-lightcurve" else {})) for name in names}
    output = Output(out, "report", "Hand-built samplers against Stan", arguments, seed, loaded.values())
    build_all([program.code for problem in loaded.values() for program in problem.programs.values()])
    output.results["gates"] = [gates.forward_model(), gates.known_gaussian(seed)]
    references: dict[str, Reference | None] = {}
    for name, problem in sorted(loaded.items(), key=lambda item: item[1].judged_against is not None):
        reference = _borrowed_reference(problem, references, seed)
        settings = DEMONSTRATION if reference is not None else {"repeats": 1} if name == "jla-lightcurve" else {}
        study = _study(problem, seed, reference=reference, **settings)
        references[name] = study.reference
        if study.runs:
            _add_report_exhibits(study, output, seed)
        output.add_problem(name, study.record, study.runs)
        terminal.show_problem(name, output.results["problems"][name])
        if len(output.results["problems"]) < len(loaded):
            output.save(complete=False)
    output.results["complete"] = True
    terminal.show_ending(output.results)
    output.save()
    return status_of(_counted_runs(output), output.results["gates"])


def _borrowed_reference(
    problem: Problem, known: dict[str, Reference | None], seed: int, **options: Any
) -> Reference | None:
    if problem.judged_against is None:
        return None
    return known.get(problem.judged_against) or Reference(
        load_problem(problem.judged_against, **options), seed, TIME_LIMIT
    )


def _add_report_exhibits(study: Study, output: Output, seed: int) -> None:
    problem, exhibits = study.problem, study.record.setdefault("exhibits", {})
    if problem.name == "jla-binned":
        output.results["gates"] += gates.jla_gates(study)
        exhibits |= {
            "pen": supernovae.pen_formula(problem.model),
            "reweighted": supernovae.reweighted(study.runs["nuts"]),
        }
    if problem.name == "jla-lightcurve":
        exhibits["free_h0"] = supernovae.free_hubble_constant(seed)
    if problem.judged_against and study.reference:
        exhibits["funnel"] = radon.funnel(problem, study.reference.problem, seed)


def compare(
    arguments: list[str],
    problem: str,
    samplers: list[str],
    seed: int,
    repeats: int,
    time_limit: float,
    out: Destination,
    **options: Any,
) -> int:
    found = find_problem(problem, **options)
    if not found.programs:
        raise InputError("compare needs a Stan program: give model.stan, and your Python version as --density")
    output = Output(out, "compare", f"{found.name} against Stan", arguments, seed, [found])
    reference = _borrowed_reference(found, {}, seed, data=options["data"])
    study = _study(found, seed, samplers=samplers, repeats=repeats, time_limit=time_limit, reference=reference)
    study.record["demonstration"] = False  # asked for by name, its verdicts are the answer
    output.add_problem(found.name, study.record, study.runs)
    record = output.results["problems"][found.name]
    terminal.show_estimates(record)
    terminal.show_problem(found.name, record)
    output.save()
    return status_of(_answers(record), [])


def _answers(problem: dict[str, Any]) -> list[dict[str, Any]]:
    """An opponent's open verdict or crash is part of the record, but not the user's question."""
    return [run for name, run in problem["runs"].items() if not is_opponent(name) or run.get("is_reference")]


def bench(
    arguments: list[str],
    problems: list[str],
    posteriordb: Path | None,
    posteriors: list[str],
    samplers: list[str],
    out: Destination,
    **options: Any,
) -> int:
    if bool(posteriordb) != bool(posteriors):
        raise InputError("--posteriordb DIR and --posteriors A,B go together")
    names = problems or ([] if posteriors else BENCH_PROBLEMS)
    loaded = [_grid_problem(name) for name in dict.fromkeys(names)]
    loaded += [load_posterior(posteriordb, name) for name in dict.fromkeys(posteriors) if posteriordb]
    if len({problem.name for problem in loaded}) < len(loaded):
        raise InputError("two problems have the same name; rename one of the Stan files")
    output = Output(out, "bench", "Benchmark grid", arguments, options["seed"], loaded)
    output.results |= run_grid(loaded, samplers, out.folder / "cells", **options) | {"complete": True}
    for name, record in output.results["problems"].items():
        terminal.show_problem(name, record)
    terminal.show_ending(output.results)
    output.save()
    return status_of([run for record in output.results["problems"].values() for run in _answers(record)], [])


def _grid_problem(name: str) -> Problem:
    """A Stan program's data is the JSON file of the same name beside it."""
    data = Path(name).with_suffix(".json") if name.lower().endswith(".stan") else None
    problem = find_problem(name, data=data if data and data.is_file() else None)
    if not problem.programs:
        raise InputError(f"{name} has no Stan program to be judged against")
    return problem
