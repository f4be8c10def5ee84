"""The draws that everything else is judged against: stored ones if there are any, and otherwise CmdStan's."""

from dataclasses import dataclass, field

from compare.judge.exact import Exact
from compare.judge.settle import REFERENCE_SHARE, NoReference, affordable_draws, draws_to_settle
from compare.problems import Problem
from compare.rows.registry import STAN_ROWS
from compare.seeds import derive_seed
from pyinfer.diagnostics import check_health
from pyinfer.run import Run

ADAPT_DELTAS = (0.8, 0.9, 0.99, 0.999)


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
        self._adapt_delta, self._draws = self.problem.adapt_delta, 0

    def run(self, level: int) -> Run:
        self.last_used = "stored draws"
        if level == 0 and self.problem.stored_reference is not None:
            return self.problem.stored_reference
        if level not in self._runs:
            self._runs[level] = self._sound_run(level)
        if isinstance(run := self._runs[level], NoReference):
            raise run
        self.last_used = run.sampler
        return run

    def _sound_run(self, level: int) -> Run | NoReference:
        if self.pilot is None:
            self.pilot = STAN_ROWS["stan-diag"].longer(self.problem, 1000, derive_seed(self.seed, "pilot"))
        if faults := check_health(self.pilot).faults:
            return NoReference(f"in Stan's run, {faults[0]}")
        # A later level is asked for when a row differs. Stan itself can miss a curved tail without diverging, and
        # would then confirm its own bias, so it gets a shorter step.
        if self.pilot.divergences or level > 0:
            self._adapt_delta = max(self._adapt_delta, 0.99)
        row, most = STAN_ROWS[self.pilot.sampler], max(1000, affordable_draws(self.pilot, self.seconds))
        self._draws = self._draws or max(2000, draws_to_settle(self.pilot, REFERENCE_SHARE))
        draws = self._draws * 2**level
        for attempt in range(4):
            draws, seed = (min(draws, most * (1 + (level > 0))), derive_seed(self.seed, "reference", level, attempt))
            run = row.longer(self.problem, draws, seed, adapt_delta=self._adapt_delta)
            health = check_health(run)
            if not health.reasons:
                return run
            if health.divergences and self._adapt_delta < ADAPT_DELTAS[-1]:
                self._adapt_delta = min(delta for delta in ADAPT_DELTAS if delta > self._adapt_delta)
            elif health.doubts and not health.divergences and draws < most:
                draws *= 3
            else:
                break
        return NoReference(f"{row.name} at adapt_delta {run.tuning['adapt_delta']}: {'; '.join(health.reasons)}")
