"""One problem, start to finish: the density check, timed runs, the reference, and a verdict for each row."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from compare.judge.density import DensityCheck, check_density, probe_points
from compare.judge.efficiency import is_opponent, speed_ratios, time_run
from compare.judge.settle import Candidate, NoReference, References, settle
from compare.judge.verdict import DISAGREE, INCONCLUSIVE, Verdict, out_of_time
from compare.problems import Problem, load_problem
from compare.records import describe_problem, exact_record, row_record
from compare.reference import ExactOnly, Reference
from compare.rows.plugin import PluginRow
from compare.rows.registry import STAN_ROWS, Row, StanRow, cmdstan_for, default_stan_rows, find_rows
from compare.seeds import DEFAULT_SEED, derive_seed
from compare.stan_side.in_process import StanTarget
from compare.stan_side.toolchain import build_all
from compare.workers import OutOfTime, WorkFailed
from pyinfer.diagnostics import find_faults
from pyinfer.errors import InputError
from pyinfer.run import Run

TIME_LIMIT = 120.0
# A Stan or peer row is there to be timed; it gets the longer run that a verdict needs only if that is this quick.
OPPONENT_SECONDS = 1.5
# A Stan row this far behind Stan's best cannot become the opponent, so it is timed once.
OUTCLASSED = 0.33
# A dense metric is the likelier to miss a curved tail, so it makes the reference only if it is this much faster.
DENSE_HANDICAP = 5.0


@dataclass(repr=False)
class Study:
    """`record` is this problem's part of results.json; `runs` are the draws that the verdicts rest on."""

    problem: Problem
    record: dict[str, Any]
    runs: dict[str, Run] = field(default_factory=dict)
    pilots: dict[str, Run] = field(default_factory=dict)
    reference: Reference | None = None

    @property
    def verdicts(self) -> dict[str, str | None]:
        return {name: run["verdict"] for name, run in self.record["runs"].items()}

    def table(self) -> Any:
        import pandas as pd

        columns = ["verdict", "ess", "ess_per_second", "ess_per_gradient", "divergences", "reason"]
        return pd.DataFrame.from_dict(self.record["runs"], orient="index")[columns]

    def __repr__(self) -> str:
        return self.table().to_string()

    def _repr_html_(self) -> str:
        return self.table().to_html(float_format="{:,.4g}".format, na_rep="")


def default_samplers(problem: Problem) -> list[str]:
    return ["auto", "nuts", "hmc", "mh"] if problem.target.dim <= 2 else ["auto", "nuts"]


def against_stan(
    problem: Problem | str,
    samplers: Sequence[str | Callable[..., Any]] | None = None,
    *,
    seed: int = DEFAULT_SEED,
    repeats: int = 3,
    time_limit: float = TIME_LIMIT,
    reference: Reference | None = None,
    announce: Callable[[str], None] = lambda stage: None,
) -> Study:
    """Run `samplers` and Stan on one problem. Stan's usual rows are added unless `samplers` names a plain one."""
    problem = problem if isinstance(problem, Problem) else load_problem(problem)
    samplers = [samplers] if isinstance(samplers, str) or callable(samplers) else samplers
    rows = _rows(problem, samplers or default_samplers(problem), time_limit)
    forms = list(dict.fromkeys(row.form for row in rows if isinstance(row, StanRow) and row.form in problem.programs))
    build_all([problem.programs[form].code for form in forms])
    study = Study(problem, describe_problem(problem))
    with threadpool_limits(1):
        announce("checking the densities")
        checks = check_densities(problem, forms, seed)
        study.record["density_checks"] = {form: asdict(check) for form, check in checks.items()}
        if (verdict := density_verdict(problem, checks)) is not None:
            ours = [row for row in rows if not is_opponent(row.name)] or rows
            study.record["runs"] = {row.name: row_record([], verdict, None) for row in ours}
            return study

        timings = _time_rows(study, rows, seed, repeats, announce)
        study.record["demonstration"] = is_demonstration = reference is not None
        study.reference = reference or Reference(problem, seed, time_limit, _best_plain_pilot(study, timings))
        for row in rows:
            announce(f"judging {row.name}")
            offset = None if is_demonstration else lp_offset(row, checks)
            seconds = OPPONENT_SECONDS if is_demonstration else seconds_to_settle(row, time_limit)
            study.record["runs"][row.name] = _judge_row(study, row, timings[row.name], seed, seconds, offset)
    study.record |= speed_ratios(study.record["runs"])
    return study


def _rows(problem: Problem, samplers: Sequence[str | Callable[..., Any]], time_limit: float) -> list[Row]:
    rows = find_rows(samplers, time_limit)
    if not any(isinstance(row, StanRow) and row.form == "plain" for row in rows):
        with_ode = problem.target.dim <= 2 or problem.name.endswith("-book")
        rows += [STAN_ROWS[name] for name in default_stan_rows(problem, with_ode)]
    return list({row.name: row for row in rows}.values())


def check_densities(problem: Problem, forms: list[str], seed: int) -> dict[str, DensityCheck]:
    points = probe_points(problem.target, derive_seed(seed, "density"))
    return {form: check_density(problem.target, cmdstan_for(problem.programs[form]), points) for form in forms}


def density_verdict(problem: Problem, checks: dict[str, DensityCheck]) -> Verdict | None:
    """`disagree` if any check failed; no sampler can be judged then."""
    failed = [check for check in checks.values() if not check.passed]
    if failed and isinstance(problem.target, StanTarget):
        advice = "build the program with BridgeStan, and pass --library"
        raise InputError(f"the in-process density is not CmdStan's ({failed[0].message}); {advice}")
    return Verdict(DISAGREE, f"not the same density: {failed[0].message}") if failed else None


def lp_offset(row: Row, checks: dict[str, DensityCheck]) -> float:
    """The reference's log density minus this row's."""
    return checks["plain"].offset - (checks[row.form].offset if isinstance(row, StanRow) else 0.0)


def _time_rows(
    study: Study, rows: list[Row], seed: int, repeats: int, announce: Callable[[str], None]
) -> dict[str, list[dict[str, Any]]]:
    """Repeats are interleaved, so that a slow spell of the machine falls on all rows alike."""
    timings: dict[str, list[dict[str, Any]]] = {row.name: [] for row in rows}
    for repeat in range(repeats):
        stan_speeds = {name: timings[name][0].get("ess_per_second") or 0 for name in STAN_ROWS if timings.get(name)}
        for row in rows:
            earlier = timings[row.name]
            outclassed = row.name in stan_speeds and stan_speeds[row.name] < OUTCLASSED * max(stan_speeds.values())
            if outclassed or any("error" in timing for timing in earlier):
                continue
            announce(f"timing {row.name}, repeat {repeat + 1}")
            try:
                run = row.timed(study.problem, derive_seed(seed, "timed", repeat), count_gradients=repeat == 0)
            except WorkFailed as failure:
                earlier.append({"error": str(failure), "timed_out": isinstance(failure, OutOfTime)})
            else:
                earlier.append(time_run(run))
                if row.name not in study.pilots or find_faults(run):
                    study.pilots[row.name] = run
    return timings


def _best_plain_pilot(study: Study, timings: dict[str, list[dict[str, Any]]]) -> Run:
    plain = [name for name in study.pilots if name in STAN_ROWS and STAN_ROWS[name].form == "plain"]
    if not plain:
        raise WorkFailed(next(timings[name][0]["error"] for name in STAN_ROWS if name in timings))
    speeds = {
        name: (timings[name][0]["ess_per_second"] or 0) / (DENSE_HANDICAP if "dense" in name else 1) for name in plain
    }
    return study.pilots[max(plain, key=speeds.__getitem__)]


def _judge_row(
    study: Study, row: Row, timings: list[dict[str, Any]], seed: int, seconds: float, offset: float | None
) -> dict[str, Any]:
    reference, problem = study.reference, study.problem
    assert reference is not None
    if failed := next((timing for timing in timings if "error" in timing), None):
        return _failure_record(failed["error"], failed["timed_out"])
    pilot = study.pilots[row.name]
    try:
        if pilot is reference.pilot:
            verdict, run = _judge_reference(study, reference)
        else:
            verdict, run = judge(problem, row, pilot, reference, seed, seconds, offset)
    except WorkFailed as failure:
        return _failure_record(str(failure), isinstance(failure, OutOfTime))
    study.runs[row.name] = run
    record = row_record(timings, verdict, run)
    if pilot is reference.pilot:
        record["is_reference"] = True
    elif is_opponent(row.name) and record["verdict"] == INCONCLUSIVE and reference.problem is problem:
        record["verdict"] = None  # no verdict run was made
    return record


def _failure_record(cause: str, timed_out: bool) -> dict[str, Any]:
    if timed_out:
        return row_record([], out_of_time(cause), None)
    return row_record([], None, None) | {"error": cause, "reason": cause}


def seconds_to_settle(row: Row, time_limit: float) -> float:
    """The most that one verdict run may be expected to take. A confirming run is twice as long."""
    return OPPONENT_SECONDS if is_opponent(row.name) else time_limit / (3 if isinstance(row, PluginRow) else 2)


def judge(
    problem: Problem, row: Row, pilot: Run, references: References, seed: int, seconds: float, offset: float | None
) -> tuple[Verdict, Run]:
    def sample(draws: int, attempt: int) -> Run:
        return row.longer(problem, draws, derive_seed(seed, "verdict", row.name, attempt))

    return settle(Candidate(sample, pilot, seconds, offset), references, start_from_pilot=is_opponent(row.name))


def _judge_reference(study: Study, reference: Reference) -> tuple[Verdict | None, Run]:
    """Only an exact answer can judge the reference itself."""
    assert reference.pilot is not None
    try:
        run = reference.run(0)
        study.record["reference"] = {"sampler": run.sampler, "draws": run.draws.shape[1], **run.tuning}
        if reference.exact is None:
            return None, run
        study.record["exact"] = exact_record(reference.exact)
        candidate = Candidate(lambda draws, attempt: reference.run(attempt), run, reference.seconds)
        return settle(candidate, ExactOnly(reference.exact), start_from_pilot=True)
    except NoReference as reason:
        return Verdict(INCONCLUSIVE, f"no sound reference: {reason}"), reference.pilot
