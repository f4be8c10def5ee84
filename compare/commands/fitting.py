"""`fit`: one posterior, on the Python side only."""

from contextlib import suppress
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from compare.commands import Destination
from compare.commands.output import Output
from compare.exhibits import radon, supernovae
from compare.judge.efficiency import time_run
from compare.judge.settle import affordable_draws
from compare.judge.verdict import round_up
from compare.problems import Problem, load_problem
from compare.records import describe_problem, row_record
from compare.report import terminal
from compare.stan_side.in_process import StanTarget
from compare.stan_side.program import bracketed
from compare.stan_side.toolchain import find_cmdstan
from compare.study import check_densities, density_verdict
from compare.user_code import UserCode
from compare.user_model import stan_problem
from pyinfer.diagnostics import check_health, smallest_ess, summarise
from pyinfer.driver import sample
from pyinfer.errors import InputError, PyinferError
from pyinfer.likelihood import SupernovaModel
from pyinfer.models.radon import RadonModel
from pyinfer.run import Run
from pyinfer.target import Target

ENOUGH_ESS, HOPELESS_ESS = 1000, 20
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
    arguments: list[str], problem: str, sampler: str, draws: int | None, seed: int, out: Destination, **options: Any
) -> int:
    found, sampler = find_problem(problem, **options), sampler.lower()
    output = Output(out, "fit", f"{found.name}, fitted with {sampler}", arguments, seed, [found])
    record = describe_problem(found)
    if isinstance(found.target, StanTarget):
        record |= _check_against_cmdstan(found, seed)
    run, reasons = _sample_until_trusted(found.target, sampler, draws, seed)
    health = check_health(run)
    record["runs"][sampler] = row_record([time_run(run)], None, run) | {"reason": "; ".join(reasons)}
    record["exhibits"] = {} if health.faults else fit_exhibits(found, run, seed)
    output.add_problem(found.name, record, {sampler: run})
    terminal.show_estimates(output.results["problems"][found.name])
    terminal.show_ending(output.results)
    output.save()
    return 3 if reasons else 0


def _check_against_cmdstan(problem: Problem, seed: int) -> dict[str, Any]:
    """stanli interprets the program by itself, and is young."""
    cmdstan = find_cmdstan()
    if cmdstan is None or cmdstan.fault():
        return {
            "unchecked": "The in-process density was not checked against CmdStan's: there is no working CmdStan here"
        }
    checks = check_densities(problem, ["plain"], seed)
    density_verdict(problem, checks)
    return {"density_checks": {form: asdict(check) for form, check in checks.items()}}


def _sample_until_trusted(target: Target, sampler: str, draws: int | None, seed: int) -> tuple[Run, list[str]]:
    """Unless `draws` is given, go on until the draws can be trusted, or that gets too slow, or is seen not to help."""
    run = sample(target, sampler, draws=draws, seed=seed, check=False)
    while (
        draws is None and not check_health(run).faults and (check_health(run).doubts or smallest_ess(run) < ENOUGH_ESS)
    ):
        if smallest_ess(run) < HOPELESS_ESS and (name := _flat_parameter(target, run)):
            return run, [
                f"{name} runs off, and the density does not fall however far it goes: the posterior is improper"
            ]
        wanted = round_up(run.draws.shape[1] * min(16, max(2, 2 * ENOUGH_ESS / max(smallest_ess(run), 1))))
        longer = min(wanted, affordable_draws(run, LONGEST_SECONDS))
        if longer < 1.5 * run.draws.shape[1]:
            break
        earlier, run = run, sample(target, sampler, draws=longer, seed=seed, check=False)
        if hopeless := _no_progress(earlier, run):
            return run, [*check_health(run).reasons, hopeless]
    return run, check_health(run).reasons


def _no_progress(earlier: Run, run: Run) -> str:
    factor = run.draws.shape[1] / earlier.draws.shape[1]
    if factor < 8 or check_health(run).faults or smallest_ess(run) > HOPELESS_ESS:
        return ""
    growth = np.where(
        run.sampled & (summarise(run).ess < 2 * HOPELESS_ESS), summarise(run).sd / summarise(earlier).sd, 0
    )
    if np.nanmax(growth) > 1.5:
        return f"{run.names[np.nanargmax(growth)]} spreads further the longer it runs: is the posterior improper in it?"
    return f"a run {factor:.0f} times as long did no better: are there several modes, or is the posterior improper?"


def _flat_parameter(target: Target, run: Run) -> str:
    """One along which the density is no lower a thousand times further out than the chains lie apart."""
    with suppress(PyinferError), np.errstate(all="ignore"):
        ends = target.unconstrain(run.draws[:, -1, run.sampled])
        here, reach = target.log_prob(ends[0]), 1e3 * np.ptp(ends, axis=0)
        for i, sign in product(np.argsort(-reach)[:3], (1, -1)):
            if reach[i] > 1e5 and target.log_prob(ends[0] + sign * reach * (np.arange(target.dim) == i)) > here - 1:
                return bracketed(getattr(target, "unconstrained_names", target.names)[i])
    return ""
