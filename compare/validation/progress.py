"""What the trials so far show on one target."""

import math
from dataclasses import dataclass

from compare.judge.differences import Differences
from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, seen_errors
from compare.validation.targets import Entry
from compare.validation.trials import Trial
from compare.workers import Declined, OutOfTime, WorkFailed

NOT_TESTED = "not tested"
# Levels at which a difference earns a fresh trial. They can be lax, as only that trial can convict.
CORE_SUSPICION, SUSPICION = 0.02, 0.005


@dataclass(eq=False)
class Progress:
    """What is known on one target."""

    name: str
    entry: Entry
    trial: Trial | None = None
    count: int = 0
    suspects: Differences | None = None
    bias: str = ""
    failure: WorkFailed | None = None
    was_cut_short: bool = False
    is_finished: bool = False  # it has had all the trials that it is due

    @property
    def is_fatal(self) -> bool:
        """Whether the sampler cannot even run on a core target."""
        return self.entry.is_core and self.failure is not None and not isinstance(self.failure, OutOfTime)

    @property
    def has_stalled(self) -> bool:
        return self.trial is not None and bool(self.trial.stuck) and not (self.bias or self.was_cut_short)

    @property
    def has_broken_down(self) -> bool:
        """Whether the latest trial is so far off that a longer one may show it for certain."""
        trial = self.trial
        return trial is not None and self.entry.must_mix and (trial.is_frozen or not 0.02 < trial.mean_square < 8)

    @property
    def calls(self) -> int:
        """Of the latest trial, after warm-up."""
        return self.trial.evaluations - self.trial.setup_evaluations if self.trial else 0

    def affordable(self, seconds: float) -> float:
        """The density calls, after warm-up, that fit into `seconds` with some to spare."""
        if self.trial is None:
            return math.inf if seconds > 0 else 0.0
        return 0.8 * seconds * self.trial.evaluations / self.trial.seconds - self.trial.setup_evaluations

    def update(self, trial: Trial, level: float) -> None:
        earlier, suspects, self.trial, self.suspects = self.trial, self.suspects, trial, None
        self.count += 1
        self.bias = trial.fault or (_breakdown(earlier, trial) if earlier and self.entry.must_mix else "")
        if trial.differences is not None and not (self.bias or trial.excuse):
            if suspects is not None and len(found := trial.differences.confirmed(suspects, level)):
                self.bias = found.describe()
            elif len(found := trial.differences.significant(CORE_SUSPICION if self.entry.is_core else SUSPICION)):
                self.suspects = found

    def outcome(self, level: float) -> tuple[str, str]:
        trial = self.trial
        if self.bias:
            return DISAGREE, self.bias
        if self.failure is not None and (trial is None or not isinstance(self.failure, OutOfTime)):
            # A sampler may decline NaN, or 300 dimensions. But a wall is in most priors, and a crash is a bug.
            is_declined = isinstance(self.failure, Declined) and not self.entry.must_run
            return NOT_TESTED if is_declined or isinstance(self.failure, OutOfTime) else INCONCLUSIVE, str(self.failure)
        if self.suspects is not None and trial and trial.differences and len(trial.differences.significant(level)):
            return INCONCLUSIVE, f"{self.suspects.describe()}, which no fresh trial has confirmed"
        if trial is None:
            return NOT_TESTED, "it was not reached"
        if trial.stuck or trial.differences is None:
            return NOT_TESTED, trial.stuck
        if len(trial.differences.significant(level)):
            return NOT_TESTED, trial.excuse
        if trial.differences.reach.max() > 1:
            return NOT_TESTED, f"no bias was found, but an ESS of {trial.ess:,.0f} is too small to show agreement"
        return AGREE, f"it could have seen {seen_errors(trial.differences.sensitivity(level))}"


def _breakdown(earlier: Trial, trial: Trial) -> str:
    """Failures too gross for any error bar, seen in two trials running."""
    if earlier.is_frozen and trial.is_frozen:
        return "it never moves"
    before, now = earlier.mean_square, trial.mean_square
    if trial.differences is None and (8 < before < now / 1.3 or (before > 1e9 and now > 1e9)):
        return f"it drifts away: the variance is {before:.3g} times too large, and {now:.3g} times in a longer trial"
    if trial.differences is None and now <= before < 0.02:
        return f"it collapses: the variance is {before:.2g} of the true one, and {now:.2g} in a longer trial"
    return ""
