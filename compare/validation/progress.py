"""What the trials so far show on one target."""

import math
from dataclasses import dataclass

from compare.judge.differences import Differences
from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, LEVEL, seen_errors
from compare.validation.targets import TARGETS
from compare.validation.trials import Trial
from compare.workers import Declined, OutOfTime, WorkFailed

NOT_TESTED = "not tested"


@dataclass
class Progress:
    """What is known on one target."""

    name: str
    trial: Trial | None = None
    share: float = 0.0  # of the full budget, that `trial` had
    count: int = 0
    suspects: Differences | None = None
    bias: str = ""
    found: Differences | None = None
    failure: WorkFailed | None = None
    was_cut_short: bool = False

    @property
    def is_fatal(self) -> bool:
        """Whether the sampler cannot even run on a core target."""
        timed_out_later = isinstance(self.failure, OutOfTime) and self.trial is not None
        return self.failure is not None and TARGETS[self.name].is_core and not timed_out_later

    def affordable(self, seconds: float) -> float:
        """The density calls, after warm-up, that fit into `seconds` with some to spare."""
        if self.trial is None:
            return math.inf if seconds > 0 else 0.0
        return 0.8 * seconds * self.trial.evaluations / self.trial.seconds - self.trial.setup_evaluations

    def update(self, trial: Trial, share: float, level: float) -> None:
        earlier, suspects, self.trial, self.share, self.suspects = (self.trial, self.suspects, trial, share, None)
        self.count += 1
        self.bias = trial.fault or _breakdown(self.name, earlier, trial)
        if trial.differences is not None and not self.bias:
            if suspects is not None and len(found := trial.differences.confirmed(suspects, level)):
                self.bias, self.found = found.describe(), found
            elif len(found := trial.differences.significant(level)):
                self.suspects = found

    def outcome(self) -> tuple[str, str]:
        trial = self.trial
        if self.bias:
            return DISAGREE, self.bias
        if self.failure is not None and (trial is None or not isinstance(self.failure, OutOfTime)):
            # A sampler may decline NaN, or 50 dimensions. But a wall is in most priors, and a crash is a bug.
            is_excused = isinstance(self.failure, OutOfTime) or (
                isinstance(self.failure, Declined) and self.name != "hard wall"
            )
            return NOT_TESTED if is_excused else INCONCLUSIVE, str(self.failure)
        if self.suspects is not None:
            return INCONCLUSIVE, f"{self.suspects.describe()}, which no fresh trial has confirmed"
        if trial is None or trial.stuck or trial.differences is None:
            return NOT_TESTED, trial.stuck if trial else "it was not reached"
        if trial.differences.reach.max() > 1:
            return (NOT_TESTED, f"no bias was found, but an ESS of {trial.ess:,.0f} is too small to show agreement")
        return AGREE, f"it could have seen {seen_errors(trial.differences.sensitivity(LEVEL / len(TARGETS)))}"


def _breakdown(name: str, earlier: Trial | None, trial: Trial) -> str:
    """Failures too gross for any error bar, seen in two trials running."""
    if earlier is None or not TARGETS[name].is_core:
        return ""
    if earlier.is_frozen and trial.is_frozen and name == "unit normal":
        return "it never moves"
    before, now = earlier.mean_square, trial.mean_square
    if trial.differences is None and (8 < before < now / 1.3 or (before > 1e9 and now > 1e9)):
        return f"it drifts away: the variance is {before:.3g} times too large, and {now:.3g} times in a longer trial"
    if trial.differences is None and now <= before < 0.02:
        return f"it collapses: the variance is {before:.2g} of the true one, and {now:.2g} in a longer trial"
    return ""
