"""The pipeline's three jobs: check the densities, time a sampler, judge it. They run in this process or in a worker."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

from compare.backends.stan.in_process import stan_model_of, stan_target
from compare.backends.stan.program import Program
from compare.backends.stan.toolchain import build_all
from compare.judge.density import check_density, probe_points
from compare.judge.efficiency import is_opponent, time_run
from compare.judge.records import sampler_record
from compare.judge.settle import Candidate, NoReference, References, settle
from compare.judge.verdict import DISAGREE, INCONCLUSIVE, Verdict
from compare.problem import Problem
from compare.reference import ExactOnly, Reference
from compare.results import DensityCheck, ReferenceRecord, SamplerRecord, Timing, optional
from compare.rows.registry import STAN_ROWS, OwnRow, PeerRow, Row, cmdstan_for
from compare.seeds import derive_seed
from compare.workers import WorkFailed
from pyinfer.diagnostics import arviz, find_faults
from pyinfer.driver import extend, sample
from pyinfer.errors import InputError
from pyinfer.run import Run


@dataclass(kw_only=True)
class Outcome:
    """What one job found, or why it could not."""

    checks: dict[str, DensityCheck] | None = optional()
    timing: Timing | None = optional()
    judgement: SamplerRecord | None = optional()
    reference: ReferenceRecord | None = optional()
    error: str | None = optional()
    timed_out: bool | None = optional()
    host: str | None = optional()
    worker: str | None = optional()


@dataclass(frozen=True)
class Hearing:
    """The terms on which one sampler is judged."""

    seed: int
    time_limit: float  # which sizes the reference
    seconds: float  # the most that one of the sampler's runs may be expected to take
    pilot_repeat: int  # the timed run to start from
    reference_row: str | None  # the timed Stan sampler that the reference is a longer run of
    lp_offset: float | None  # the reference's log density minus the sampler's


@dataclass
class Workbench:
    """Keeps what later jobs need again. Draws are too large to pass between processes, so a missing run is remade."""

    verdict_runs: dict[str, Run] = field(default_factory=dict)  # these two are of the latest problem
    _pilots: dict[tuple[str, int], Run] = field(default_factory=dict)
    _references: dict[str, Reference] = field(default_factory=dict)
    _latest: tuple[str, int] = ("", 0)

    def prepare(self, problem: Problem, rows: list[Row], forms: list[str]) -> Outcome:
        """Build and import all that the jobs need, so that none of it lands on a clock."""
        build_all([problem.programs[form].code for form in forms])
        for row in rows:
            if isinstance(row, OwnRow | PeerRow):
                _exercise(row)
        arviz()
        sample(problem.target, "mh", chains=1, warmup=0, draws=1, seed=0, progress=False, check=False)
        return Outcome()

    def check(self, problem: Problem, forms: list[str], seed: int) -> Outcome:
        checks = check_densities(problem, forms, seed)
        density_verdict(problem, checks)
        return Outcome(checks=checks)

    def time(self, problem: Problem, row: Row, seed: int, repeat: int) -> Outcome:
        self._turn_to(problem, seed)
        run = row.timed(problem, derive_seed(seed, "timed", repeat), count_gradients=repeat == 0)
        if repeat == 0 or find_faults(run):
            self._pilots[row.name, repeat] = run
        return Outcome(timing=time_run(run))

    def judge(self, problem: Problem, row: Row, hearing: Hearing) -> Outcome:
        self._turn_to(problem, hearing.seed)
        reference = self._reference(problem, hearing)
        if is_reference := row.name == hearing.reference_row and not reference.needs_modes:
            verdict, run = _judge_reference(reference)
        else:
            pilot = self._pilot(problem, row, hearing.seed, hearing.pilot_repeat)
            verdict, run = judge(problem, row, pilot, reference, hearing.seed, hearing.seconds, hearing.lp_offset)
        if missed := "" if find_faults(run) else reference.missed_by(run):
            verdict = Verdict(DISAGREE, missed, worst=verdict.worst if verdict is not None else [])
        self.verdict_runs[row.name], record = run, sampler_record(verdict, run)
        record.misses_a_mode = True if missed else None
        record.is_reference, record.judged_against = (True, None) if is_reference else (None, reference.last_used)
        return Outcome(judgement=record, reference=reference.record())

    def _turn_to(self, problem: Problem, seed: int) -> None:
        if self._latest != (problem.fingerprint, seed):
            self.verdict_runs, self._pilots, self._latest = {}, {}, (problem.fingerprint, seed)

    def _pilot(self, problem: Problem, row: Row, seed: int, repeat: int) -> Run:
        if (row.name, repeat) not in self._pilots:
            self._pilots[row.name, repeat] = row.timed(
                problem, derive_seed(seed, "timed", repeat), count_gradients=False
            )
        return self._pilots[row.name, repeat]

    def _reference(self, problem: Problem, hearing: Hearing) -> Reference:
        """One for each posterior. Only the latest is kept, which its other form may then borrow."""
        source = problem.better_form or problem
        if (key := f"{source.fingerprint} {hearing.seed}") not in self._references:
            name = hearing.reference_row
            pilot = self._pilot(problem, STAN_ROWS[name], hearing.seed, 0) if name else None
            self._references = {key: Reference(source, hearing.seed, hearing.time_limit, pilot)}
        return self._references[key]


@cache
def _exercise(row: Row) -> None:
    """A sampler's first run in a process also pays for loading libraries, so spend it on a toy."""
    toy = stan_target(Program("parameters { vector[2] x; } model { x ~ std_normal(); }", {}))
    with suppress(WorkFailed):
        row.longer(Problem("toy", "toy", toy, {}), 1000, 0)


def check_densities(problem: Problem, forms: list[str], seed: int) -> dict[str, DensityCheck]:
    points = probe_points(problem.target, derive_seed(seed, "density"))
    return {form: check_density(problem.target, cmdstan_for(problem.programs[form]), points) for form in forms}


def density_verdict(problem: Problem, checks: dict[str, DensityCheck]) -> Verdict | None:
    """`disagree` if any check failed; no sampler can be judged then."""
    failed = [check for check in checks.values() if not check.passed]
    if failed and stan_model_of(problem.target):
        advice = "build the program with BridgeStan, and pass --library"
        raise InputError(f"the in-process density is not CmdStan's ({failed[0].message}); {advice}")
    return Verdict(DISAGREE, f"not the same density: {failed[0].message}") if failed else None


def judge(
    problem: Problem, row: Row, pilot: Run, references: References, seed: int, seconds: float, offset: float | None
) -> tuple[Verdict, Run]:
    def afresh(draws: int, attempt: int) -> Run:
        return row.longer(problem, draws, derive_seed(seed, "verdict", row.name, attempt))

    go_on = partial(extend, problem.target, progress=False, check=False) if pilot.state else None
    return settle(Candidate(afresh, pilot, seconds, offset, go_on), references, start_from_pilot=is_opponent(row.name))


def _judge_reference(reference: Reference) -> tuple[Verdict | None, Run]:
    """Only an exact answer can judge the reference itself."""
    assert reference.pilot is not None
    try:
        run = reference.run(0)
        if reference.exact is None:
            return None, run
        candidate = Candidate(lambda draws, attempt: reference.run(attempt), run, reference.seconds)
        return settle(candidate, ExactOnly(reference.exact), start_from_pilot=True)
    except NoReference as reason:
        return Verdict(INCONCLUSIVE, f"no sound reference: {reason}"), reference.pilot
