"""`fit`: one posterior, on the Python side only."""

from dataclasses import asdict
from typing import Any

from compare.backends.stan.in_process import stan_model_of
from compare.backends.stan.toolchain import find_cmdstan
from compare.commands import Destination
from compare.commands.output import Output, exhibits_of
from compare.judge.efficiency import time_run, with_timings
from compare.judge.records import sampler_record
from compare.persistence import extend_until_trusted
from compare.problems import find_problem, presentation_of
from compare.report import terminal
from compare.results import EvidenceRecord
from compare.workbench import Workbench
from pyinfer.diagnostics import find_faults
from pyinfer.driver import sample
from pyinfer.evidence import log_evidence, require_evidence

UNCHECKED = "The in-process density was not checked against CmdStan's: there is no working CmdStan here"


def fit(
    arguments: list[str],
    problem: str,
    sampler: str,
    draws: int | None,
    seed: int,
    out: Destination,
    evidence: bool,
    **options: Any,
) -> int:
    search = {key: value for key in ("search_width", "search_effort") if (value := options.pop(key)) is not None}
    found, sampler = find_problem(problem, **options), sampler.lower()
    if evidence:
        require_evidence(found.target)
    output = Output(out, "fit", f"{found.name}, fitted with {sampler}", arguments, seed, [found])
    record = found.record()
    if stan_model_of(found.target):  # stanli interprets the program by itself, and is young
        if (cmdstan := find_cmdstan()) is None or cmdstan.fault():
            record.unchecked = UNCHECKED
        else:
            record.density_checks = Workbench().check(found, ["plain"], seed).checks or {}
    run = sample(found.target, sampler, draws=draws, seed=seed, check=False, **search)
    run, reasons = (run, run.problems()) if draws else extend_until_trusted(found.target, run)

    is_broken = bool(find_faults(run))
    record.runs[sampler] = with_timings(sampler_record(None, run), [] if is_broken else [time_run(run)])
    record.runs[sampler].reason = "; ".join(reasons)
    if evidence and not is_broken:
        record.log_evidence = EvidenceRecord(**asdict(log_evidence(found.target, run)))
    record.exhibits = {} if is_broken else exhibits_of(found, run, seed)
    record = output.add_problem(found.name, record, {sampler: run})
    terminal.show_estimates(record, presentation_of(found.name, record))
    output.finish()
    return 3 if reasons else 0
