"""The draws that everything else is judged against: stored ones if there are any, and otherwise CmdStan's."""

from dataclasses import dataclass, field

from compare.judge.exact import Exact
from compare.judge.settle import REFERENCE_SHARE, NoReference, affordable_draws, draws_to_settle
from compare.problem import Problem
from compare.results import ReferenceRecord
from compare.rows.registry import STAN_ROWS, default_stan_rows
from compare.seeds import derive_seed
from pyinfer.diagnostics import check_health
from pyinfer.run import Run

ADAPT_DELTAS = (0.8, 0.9, 0.99, 0.999)
STORED = "stored draws"


@dataclass
class ExactOnly:
    exact: Exact | None

    def run(self, level: int) -> None:
        return None


@dataclass
class Reference:
    """Runs are made when first needed, and shared by all rows. `pilot` is a short run of the Stan row to use."""

    problem: Problem
    seed: int
    seconds: float
    pilot: Run | None = None
    last_used: str = ""
    _runs: dict[int, Run | NoReference] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.exact = self.problem.exact
        self._adapt_delta, self._draws = self.problem.stan.adapt_delta, 0

    def run(self, level: int) -> Run:
        self.last_used = STORED
        if level == 0 and self.problem.stored_reference is not None:
            return self.problem.stored_reference
        if level not in self._runs:
            self._runs[level] = self._sound_run(level)
        if isinstance(run := self._runs[level], NoReference):
            raise run
        self.last_used = run.sampler
        return run

    def record(self) -> ReferenceRecord | None:
        if self.problem.stored_reference is not None:
            return ReferenceRecord(STORED)
        run = self._runs.get(0)
        return ReferenceRecord(run.sampler, run.draws.shape[1], **run.tuning) if isinstance(run, Run) else None

    def _sound_run(self, level: int) -> Run | NoReference:
        if self.pilot is None:
            self.pilot = STAN_ROWS[default_stan_rows(self.problem, with_ode=False)[0]].longer(
                self.problem, 1000, derive_seed(self.seed, "pilot")
            )
        if faults := check_health(self.pilot).faults:
            return NoReference(f"in Stan's run, {faults[0]}")
        # A later level is asked for when a row differs. Stan itself can miss a curved tail without diverging, and
        # would then confirm its own bias, so it gets a shorter step.
        if self.pilot.divergences or level > 0:
            self._adapt_delta = max(self._adapt_delta, 0.99)
        self._draws = self._draws or max(2000, draws_to_settle(self.pilot, REFERENCE_SHARE))
        row, draws, run = STAN_ROWS[self.pilot.sampler], self._draws * 2**level, self.pilot
        longest = self.seconds * (2 if level > 0 else 1)
        seconds = longest + self.seconds  # for all attempts together
        for attempt in range(4):
            most = affordable_draws(run, min(seconds, longest) / _slowdown(run, self._adapt_delta))
            if attempt and most < run.draws.shape[1] // 2:
                return NoReference(f"{_describe(run)}; another attempt needs a longer time limit")
            draws, seed = min(draws, max(most, 1000)), derive_seed(self.seed, "reference", level, attempt)
            run = row.longer(self.problem, draws, seed, adapt_delta=self._adapt_delta)
            health, seconds = check_health(run), seconds - run.seconds.warmup - run.seconds.sampling
            if not health.reasons:
                return run
            if health.divergences and self._adapt_delta < ADAPT_DELTAS[-1]:
                self._adapt_delta = min(delta for delta in ADAPT_DELTAS if delta > self._adapt_delta)
            elif health.doubts and not health.divergences and draws < most:
                draws *= 3
            else:
                break
        return NoReference(_describe(run))


def _slowdown(run: Run, adapt_delta: float) -> float:
    """About how many times longer the same run takes at a higher `adapt_delta`, whose step is shorter."""
    return ((1 - run.tuning.get("adapt_delta", ADAPT_DELTAS[0])) / (1 - adapt_delta)) ** 0.4


def _describe(run: Run) -> str:
    return f"{run.sampler} at adapt_delta {run.tuning['adapt_delta']}: {'; '.join(check_health(run).reasons)}"
