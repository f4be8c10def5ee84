"""Check the densities, time each sampler, judge it: written once for `report`, `compare` and `bench`."""

import hashlib
from dataclasses import dataclass, field, replace

from compare.judge.efficiency import is_opponent, speed_ratios, with_timings
from compare.judge.records import exact_record, sampler_record
from compare.judge.verdict import DISAGREE, out_of_time
from compare.problem import Problem
from compare.results import ProblemRecord, SamplerRecord, Timing
from compare.rows.plugin import PluginRow
from compare.rows.registry import STAN_ROWS, Row, StanRow, own_code
from compare.runners.jobs import Batch, Job, Runner
from compare.seeds import DEFAULT_SEED
from compare.workbench import Hearing, Outcome, Workbench, density_verdict
from pyinfer.limits import check_count

TIME_LIMIT = 120.0
# An opponent is there to be timed; it gets the longer run that a verdict needs only if that is this quick.
OPPONENT_SECONDS = 1.5
# A Stan sampler this far behind Stan's best cannot become the best opponent.
OUTCLASSED = 0.33
# A dense metric is the likelier to miss a curved tail, so it makes the reference only if it is this much better.
DENSE_HANDICAP = 5.0
# On a pool: a verdict may hold a reference run, a sized run and a confirming run.
VERDICT_TIME_FACTOR = 6.0
CHECK_SECONDS = 1800.0


@dataclass(frozen=True)
class Plan:
    seed: int = DEFAULT_SEED
    repeats: int = 3
    time_limit: float = TIME_LIMIT
    repeats_everything: bool = False  # or else a sampler that has failed, or is outclassed, is not timed again
    is_demonstration: bool = False  # no sampler gets a long run


@dataclass
class _Case:
    """One problem on its way through."""

    problem: Problem
    rows: list[Row]
    plan: Plan
    record: ProblemRecord
    timings: dict[str, list[Timing]] = field(default_factory=dict)

    @property
    def forms(self) -> list[str]:
        return list(dict.fromkeys(["plain", *(row.form for row in self.rows if isinstance(row, StanRow))]))

    def key(self, *identity: object) -> str:
        return hashlib.sha256(
            repr((self.problem.fingerprint, self.plan.seed, self.plan.time_limit, *identity)).encode()
        ).hexdigest()[:24]

    def batch(self, jobs: list[Job], time_limit: float, is_saved: bool = True) -> Batch:
        prepare = Job("", Workbench.prepare, (self.problem, self.rows, self.forms))
        return Batch(self.problem.name, jobs, prepare, time_limit, is_saved)


def run_pipeline(entries: list[tuple[Problem, list[Row]]], plan: Plan, runner: Runner) -> list[ProblemRecord]:
    check_count("repeats", plan.repeats, 1)
    cases = [
        _Case(problem, rows, plan, replace(problem.record(), demonstration=plan.is_demonstration))
        for problem, rows in entries
    ]
    sound = _check(cases, runner)
    # Repeats are interleaved, so that a slow spell of the machine falls on all samplers alike.
    for repeats in [range(plan.repeats)] if plan.repeats_everything else ([n] for n in range(plan.repeats)):
        _time(sound, list(repeats), runner)
    _judge(sound, runner)
    return [case.record for case in cases]


def _check(cases: list[_Case], runner: Runner) -> list[_Case]:
    """Those whose two sides have one density. The others' records say what is wrong."""
    jobs = [Job(case.key("check"), Workbench.check, (case.problem, case.forms, case.plan.seed)) for case in cases]
    batches = [case.batch([job], CHECK_SECONDS, is_saved=False) for case, job in zip(cases, jobs, strict=True)]
    outcomes, sound = runner.complete(batches, "checking the densities"), []
    for case, job in zip(cases, jobs, strict=True):
        outcome = outcomes[job.key]
        case.record.density_checks = outcome.checks or {}
        mismatch = density_verdict(case.problem, case.record.density_checks)
        if outcome.error or mismatch is not None:
            ours = [row for row in case.rows if not is_opponent(row.name)] or case.rows
            record = _failure(outcome) if outcome.error else sampler_record(mismatch)
            case.record.runs = {row.name: with_timings(record, []) for row in ours}
        else:
            case.record.exact = exact_record(case.problem.exact) if case.problem.exact else None
            sound.append(case)
    return sound


def _time(cases: list[_Case], repeats: list[int], runner: Runner) -> None:
    batches, places = [], {}
    for case, repeat in ((case, repeat) for case in cases for repeat in repeats):
        rows = [row for row in case.rows if _is_worth_timing(case, row)]
        jobs = [
            Job(case.key(row.fingerprint, repeat), Workbench.time, (case.problem, row, case.plan.seed, repeat))
            for row in rows
        ]
        batches.append(case.batch(jobs, case.plan.time_limit))
        places.update({(job.key, row.name): case for job, row in zip(jobs, rows, strict=True)})
    outcomes = runner.complete(batches, "timing")
    for (key, name), case in places.items():
        outcome = outcomes[key]
        timing = outcome.timing or Timing(error=outcome.error, timed_out=outcome.timed_out)
        case.timings.setdefault(name, []).append(replace(timing, host=outcome.host, worker=outcome.worker))


def _is_worth_timing(case: _Case, row: Row) -> bool:
    speeds = {name: timings[0].ess_per_second or 0 for name, timings in case.timings.items() if name in STAN_ROWS}
    is_outclassed = row.name in speeds and speeds[row.name] < OUTCLASSED * max(speeds.values())
    return not (is_outclassed or any(timing.error for timing in case.timings.get(row.name, [])))


def _judge(cases: list[_Case], runner: Runner) -> None:
    jobs: list[dict[str, Job]] = []
    for case in cases:
        # A verdict starts from the first timed run, so it would fail as that did.
        hearings = {row.name: (row, _hearing(case, row)) for row in case.rows if not case.timings[row.name][0].error}
        jobs.append(
            {
                name: Job(case.key(row.fingerprint, hearing, own_code()), Workbench.judge, (case.problem, row, hearing))
                for name, (row, hearing) in hearings.items()
            }
        )
    batches = [
        case.batch(list(own.values()), VERDICT_TIME_FACTOR * case.plan.time_limit)
        for case, own in zip(cases, jobs, strict=True)
    ]
    outcomes = runner.complete(batches, "judging")
    for case, own in zip(cases, jobs, strict=True):
        for name, timings in case.timings.items():
            outcome = (
                outcomes[own[name].key]
                if name in own
                else Outcome(error=timings[0].error, timed_out=timings[0].timed_out)
            )
            case.record.runs[name] = _combined(outcome, timings)
            case.record.reference = case.record.reference or outcome.reference
        case.record.best_opponent, case.record.ratios = speed_ratios(case.record.runs)


def _hearing(case: _Case, row: Row) -> Hearing:
    plan, checks, timings = case.plan, case.record.density_checks, case.timings[row.name]
    # A confirming run is twice as long, and a plug-in's must still end within the limit.
    seconds = plan.time_limit / (3 if isinstance(row, PluginRow) else 2)
    if is_opponent(row.name) or plan.is_demonstration:
        seconds = OPPONENT_SECONDS
    broken = next((repeat for repeat, timing in enumerate(timings) if not timing.error and timing.ess is None), 0)
    offset = (checks["plain"].offset or 0.0) - ((checks[row.form].offset or 0.0) if isinstance(row, StanRow) else 0.0)
    lp_offset = None if case.problem.better_form else offset
    return Hearing(plan.seed, plan.time_limit, seconds, broken, _reference_row(case), lp_offset)


def _reference_row(case: _Case) -> str | None:
    """The best plain Stan sampler, by counts and not by clocks, so that the choice depends on the seed alone."""
    if case.problem.better_form or case.problem.stored_reference is not None:
        return None
    merits = {
        row.name: (case.timings[row.name][0].ess_per_gradient or 0) / (DENSE_HANDICAP if row.metric == "dense_e" else 1)
        for row in case.rows
        if isinstance(row, StanRow) and row.form == "plain" and not case.timings[row.name][0].error
    }
    return max(merits, key=merits.__getitem__, default=None)


def _combined(outcome: Outcome, timings: list[Timing]) -> SamplerRecord:
    record = outcome.judgement or _failure(outcome)
    is_broken = record.verdict == DISAGREE and (record.misses_a_mode or not record.summary)
    record = with_timings(record, [] if is_broken else timings)
    record.host = outcome.host
    record.error = record.error or next(
        (timing.error for timing in timings if timing.error and not timing.timed_out), None
    )
    return record


def _failure(outcome: Outcome) -> SamplerRecord:
    cause = outcome.error or ""
    return (
        sampler_record(out_of_time(cause))
        if outcome.timed_out
        else replace(sampler_record(None), reason=cause, error=cause)
    )
