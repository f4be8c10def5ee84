"""`fit`: one posterior, on the Python side only."""

from pathlib import Path
from typing import Any

from compare.commands.output import Output
from compare.exhibits import radon, supernovae
from compare.judge.efficiency import time_run
from compare.judge.settle import affordable_draws
from compare.judge.verdict import round_up
from compare.problems import Problem, load_problem
from compare.records import describe_problem, row_record
from compare.report import terminal
from compare.user_code import UserCode
from compare.user_model import stan_problem
from pyinfer.diagnostics import check_health, smallest_ess
from pyinfer.driver import sample
from pyinfer.errors import InputError
from pyinfer.likelihood import SupernovaModel
from pyinfer.models.radon import RadonModel
from pyinfer.run import Run
from pyinfer.target import Target

ENOUGH_ESS = 1000
LONGEST_SECONDS = 60.0


def find_problem(name: str, **options: Any) -> Problem:
    """A built-in's name, a Stan file, or `file.py:name` for a `Target`."""
    given = {key: value for key, value in options.items() if value}
    is_stan = name.lower().endswith(".stan")
    if not is_stan and ":" not in name:
        return load_problem(name, **given)
    if extra := set(given) - ({"data", "density", "library"} if is_stan else set()):
        raise InputError(f"{name} does not take --{min(extra).replace('_', '-')}")
    if is_stan:
        return stan_problem(name, **given)
    code = UserCode.find(name)
    if not isinstance(target := code.load(), Target):
        raise InputError(f"{name} must be a pyinfer.Target, which says how many parameters there are")
    return Problem(code.name, name, target, {}, {"files": {Path(code.place).name: code.fingerprint}})


def fit_exhibits(problem: Problem, run: Run, seed: int) -> dict[str, Any]:
    if isinstance(problem.model, SupernovaModel):
        return {"hubble": supernovae.hubble_diagram(problem.model, run)}
    return radon.predictions(problem.model, run, seed) if isinstance(problem.model, RadonModel) else {}


def fit(
    arguments: list[str], problem: str, sampler: str, draws: int | None, seed: int, out: Path, **options: Any
) -> int:
    found, sampler = find_problem(problem, **options), sampler.lower()
    output = Output(out, "fit", f"{found.name}, fitted with {sampler}", arguments, seed)
    run = sample(found.target, sampler, draws=draws, seed=seed, check=False)
    # Unless the length was given, run for longer until the draws can be trusted, or that gets too slow.
    while (
        draws is None and not check_health(run).faults and (check_health(run).doubts or smallest_ess(run) < ENOUGH_ESS)
    ):
        wanted = round_up(run.draws.shape[1] * min(16, max(2, 2 * ENOUGH_ESS / max(smallest_ess(run), 1))))
        longer = min(wanted, affordable_draws(run, LONGEST_SECONDS))
        if longer < 1.5 * run.draws.shape[1]:
            break
        run = sample(found.target, sampler, draws=longer, seed=seed, check=False)

    health, record = check_health(run), describe_problem(found)
    record["runs"][sampler] = row_record([time_run(run)], None, run) | {"reason": "; ".join(health.reasons)}
    record["exhibits"] = {} if health.faults else fit_exhibits(found, run, seed)
    output.add_problem(found.name, record, {sampler: run})
    terminal.show_estimates(output.results["problems"][found.name])
    terminal.show_ending(output.results)
    output.save()
    return 3 if health.reasons else 0
