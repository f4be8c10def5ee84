"""`report`, `compare` and `bench`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compare.backends.stan.toolchain import build_all
from compare.commands import Destination
from compare.commands.output import Output, exhibits_of
from compare.judge.efficiency import overall_ratios
from compare.judge.verdict import AGREE
from compare.pipeline import Plan, run_pipeline
from compare.problem import Problem, Study
from compare.problems import REGISTRY, find_definition, find_problem, gates, presentation_of
from compare.problems.posteriordb import load_posterior
from compare.report import terminal
from compare.results import BenchRecord
from compare.rows import peers
from compare.rows.registry import Row, StanRow, default_stan_rows, find_rows
from compare.runners.local import LocalRunner
from compare.runners.saving import PoolRunner
from compare.study import run_study
from pyinfer.errors import InputError


def _study(problem: Problem, samplers: Sequence[str], plan: Plan, runner: LocalRunner) -> Study:
    study = run_study(problem, samplers, plan, runner)
    # Exhibits show draws that are known to be right.
    trusted = [name for name, verdict in study.verdicts.items() if verdict == AGREE]
    if trusted and not plan.is_demonstration:
        study.record.exhibits = exhibits_of(problem, study.runs[trusted[0]], plan.seed)
    return study


def report(arguments: list[str], problems: list[str], seed: int, out: Destination) -> int:
    chosen = map(find_definition, problems) if problems else (d for d in REGISTRY.values() if d.in_report.is_default)
    definitions = sorted({d.name: d for d in chosen}.values(), key=lambda d: d.better_form is not None)
    loaded = [definition.load(**definition.in_report.options) for definition in definitions]
    output, runner = Output(out, "report", "Hand-built samplers against Stan", arguments, seed, loaded), LocalRunner()
    build_all([program.code for problem in loaded for program in problem.programs.values()])
    output.results.gates = [gates.forward_model(), gates.known_gaussian(seed)]
    for definition, problem in zip(definitions, loaded, strict=True):
        extras = definition.in_report
        study = _study(
            problem, extras.samplers, Plan(seed, extras.repeats, is_demonstration=extras.is_demonstration), runner
        )
        if study.runs:
            output.results.gates += extras.gates(study)
            study.record.exhibits |= extras.exhibits(study, seed)
        terminal.show_problem(problem.name, output.add_problem(problem.name, study.record, study.runs))
        if problem is not loaded[-1]:
            output.save(complete=False)
    return output.finish(counts_opponents=True)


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
    output = Output(out, "compare", f"{found.name} against Stan", arguments, seed, [found])
    study = _study(found, samplers, Plan(seed, repeats, time_limit), LocalRunner())
    record = output.add_problem(found.name, study.record, study.runs)
    terminal.show_estimates(record, presentation_of(found.name, record))
    terminal.show_problem(found.name, record)
    return output.finish()


def bench(
    arguments: list[str],
    problems: list[str],
    posteriordb: Path | None,
    posteriors: list[str],
    samplers: list[str],
    seed: int,
    repeats: int,
    time_limit: float,
    scheduler: str | None,
    out: Destination,
) -> int:
    if bool(posteriordb) != bool(posteriors):
        raise InputError("--posteriordb DIR and --posteriors A,B go together")
    names = problems or ([] if posteriors else [name for name, entry in REGISTRY.items() if entry.is_in_bench])
    loaded = [_grid_problem(name) for name in dict.fromkeys(names)]
    loaded += [load_posterior(posteriordb, name) for name in dict.fromkeys(posteriors) if posteriordb]
    if len({problem.name for problem in loaded}) < len(loaded):
        raise InputError("two problems have the same name; rename one of the Stan files")
    output, runner = (
        Output(out, "bench", "Benchmark grid", arguments, seed, loaded),
        PoolRunner(out.folder / "cells", scheduler),
    )
    entries = [(problem, _grid_rows(problem, samplers)) for problem in loaded]
    records = run_pipeline(entries, Plan(seed, repeats, time_limit, repeats_everything=True), runner)
    for problem, record in zip(loaded, records, strict=True):
        terminal.show_problem(problem.name, output.add_problem(problem.name, record, {}))
    output.results.bench = BenchRecord(repeats, runner.reused, overall_ratios(output.results.problems))
    return output.finish()


def _grid_problem(name: str) -> Problem:
    """A Stan program's data is the JSON file of the same name beside it."""
    data = Path(name).with_suffix(".json") if name.lower().endswith(".stan") else None
    problem = find_problem(name, data=data if data and data.is_file() else None)
    if not problem.programs:
        raise InputError(f"{name} has no Stan program to be judged against")
    return problem


def _grid_rows(problem: Problem, samplers: list[str]) -> list[Row]:
    rows = find_rows(samplers or ["auto", "nuts", *default_stan_rows(problem, with_ode=False), *peers.installed()])
    return [row for row in rows if not isinstance(row, StanRow) or row.form in problem.programs]
