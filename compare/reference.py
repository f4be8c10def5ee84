"""The draws that everything else is judged against: stored ones if there are any, and otherwise CmdStan's."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from compare.judge.exact import Exact
from compare.judge.settle import REFERENCE_SHARE, NoReference, affordable_draws, draws_to_settle
from compare.modes import Cells, ModeByMode, find_peaks
from compare.problem import Problem
from compare.results import ReferenceRecord
from compare.rows.registry import STAN_ROWS, default_stan_rows
from compare.seeds import derive_seed
from pyinfer.diagnostics import check_health, find_faults
from pyinfer.parameters import Array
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
        if isinstance(self._modes, NoReference):
            raise self._modes
        if level == 0 and self.problem.stored_reference is not None and not self._modes:
            return self.problem.stored_reference
        if level not in self._runs:
            try:
                self._runs[level] = self._sound_run(level)
            except NoReference as lack:
                self._runs[level] = lack
        if isinstance(run := self._runs[level], NoReference):
            raise run
        self.last_used = run.sampler
        return run

    def record(self) -> ReferenceRecord | None:
        if self.problem.stored_reference is not None and not self.needs_modes:
            return ReferenceRecord(STORED)
        run, modes = self._runs.get(0), self._modes.records() if isinstance(self._modes, ModeByMode) else None
        return (
            ReferenceRecord(run.sampler, run.draws.shape[1], **run.tuning, modes=modes)
            if isinstance(run, Run)
            else None
        )

    @property
    def needs_modes(self) -> bool:
        """Whether there are modes that Stan's own chains do not cross between."""
        return self._modes is not None

    def missed_by(self, run: Run) -> str:
        """Names a mode that the run has no draw in, if there is one."""
        if isinstance(self._modes, ModeByMode) and run.names == self.problem.target.names:
            return self._modes.missed_by(run)
        return ""

    @cached_property
    def _modes(self) -> ModeByMode | NoReference | None:
        target, rng = self.problem.target, np.random.default_rng(derive_seed(self.seed, "modes"))
        sampler = partial(self._from_starts, adapt_delta=self._adapt_delta)
        try:
            if not (peaks := find_peaks(target, sampler, rng)):
                return None
            usual = self._pilot()
            if not find_faults(usual) and Cells.around(target, peaks).visits(usual).all():
                return None
            return ModeByMode(target, peaks, sampler, rng)
        except NoReference as lack:
            return lack

    def _from_starts(self, starts: Array, draws: int, seed: int, adapt_delta: float) -> Run:
        row = STAN_ROWS[self._pilot().sampler]
        return row.longer(self.problem, draws, seed, adapt_delta=adapt_delta, starts=starts)

    def _pilot(self) -> Run:
        if self.pilot is None:
            row = STAN_ROWS[default_stan_rows(self.problem, with_ode=False)[0]]
            self.pilot = row.longer(self.problem, 1000, derive_seed(self.seed, "pilot"))
        return self.pilot

    def _longer(self, draws: int, seed: int) -> Run:
        if isinstance(self._modes, ModeByMode):
            return self._modes.run(draws, partial(self._from_starts, adapt_delta=self._adapt_delta))
        return STAN_ROWS[self._pilot().sampler].longer(self.problem, draws, seed, adapt_delta=self._adapt_delta)

    def _sound_run(self, level: int) -> Run | NoReference:
        pilot = self._modes.pilot if isinstance(self._modes, ModeByMode) else self._pilot()
        if faults := check_health(pilot).faults:
            return NoReference(f"in Stan's run, {faults[0]}")
        # A later level is asked for when a row differs. Stan itself can miss a curved tail without diverging, and
        # would then confirm its own bias, so it gets a shorter step.
        if pilot.divergences or level > 0:
            self._adapt_delta = max(self._adapt_delta, 0.99)
        self._draws = self._draws or max(2000, draws_to_settle(pilot, REFERENCE_SHARE))
        draws, run = self._draws * 2**level, pilot
        longest = self.seconds * (2 if level > 0 else 1)
        seconds = longest + self.seconds  # for all attempts together
        for attempt in range(4):
            most = affordable_draws(run, min(seconds, longest) / _slowdown(run, self._adapt_delta))
            if attempt and most < run.draws.shape[1] // 2:
                return NoReference(f"{_describe(run)}; another attempt needs a longer time limit")
            draws, seed = min(draws, max(most, 1000)), derive_seed(self.seed, "reference", level, attempt)
            run = self._longer(draws, seed)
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
