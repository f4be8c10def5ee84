"""One problem through the pipeline, in this process, with its draws kept."""

from collections.abc import Callable, Sequence
from typing import Any

from compare.pipeline import TIME_LIMIT, Plan, run_pipeline
from compare.problem import Problem, Study
from compare.problems import load_problem
from compare.rows.registry import STAN_ROWS, StanRow, default_stan_rows, find_rows
from compare.runners.local import LocalRunner
from compare.seeds import DEFAULT_SEED
from pyinfer.errors import InputError

Sampler = str | Callable[..., Any]


def against_stan(
    problem: Problem | str,
    samplers: Sequence[Sampler] | Sampler | None = None,
    *,
    seed: int = DEFAULT_SEED,
    repeats: int = 3,
    time_limit: float = TIME_LIMIT,
) -> Study:
    """Run `samplers` and Stan on one problem. Stan's usual samplers are added unless `samplers` names a plain one."""
    problem = problem if isinstance(problem, Problem) else load_problem(problem)
    samplers = [samplers] if isinstance(samplers, str) or callable(samplers) else samplers
    return run_study(problem, samplers or (), Plan(seed, repeats, time_limit), LocalRunner())


def run_study(problem: Problem, samplers: Sequence[Sampler], plan: Plan, runner: LocalRunner) -> Study:
    if not problem.programs:
        raise InputError("compare needs a Stan program: give model.stan, and your Python version as --density")
    usual = ["auto", "nuts", "hmc", "mh"] if problem.target.dim <= 2 else ["auto", "nuts"]
    rows = find_rows(samplers or usual, plan.time_limit)
    if lacking := [row for row in rows if isinstance(row, StanRow) and row.form not in problem.programs]:
        raise InputError(f"{problem.name} has no {lacking[0].form} form, so {lacking[0].name} cannot run")
    if not any(isinstance(row, StanRow) and row.form == "plain" for row in rows):
        rows += [STAN_ROWS[name] for name in default_stan_rows(problem, with_ode=True) if STAN_ROWS[name] not in rows]
    runner.workbench.verdict_runs = {}
    (record,) = run_pipeline([(problem, rows)], plan, runner)
    return Study(problem, record, runner.workbench.verdict_runs)
