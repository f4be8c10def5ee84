"""From the findings on every target to one verdict, with the cause of a bias where they single one out."""

from dataclasses import dataclass, field
from typing import Any

from compare.judge.causes import UNSTORED_REJECTIONS
from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, LEVEL, Verdict
from compare.validation.progress import NOT_TESTED, Progress
from compare.validation.trials import Trial
from compare.workers import OutOfTime


@dataclass(repr=False)
class Validation(Verdict):
    """A verdict, with one entry in `targets` for each target. `sensitivity` is the best target's."""

    targets: dict[str, dict[str, Any]] = field(default_factory=dict)
    least_sensitive: str = ""  # of the targets that agree

    def __str__(self) -> str:
        rows = [f"  {name:20} {row['verdict']:12} {row['reason']}" for name, row in self.targets.items()]
        return "\n".join([super().__str__(), *rows])

    __repr__ = __str__


def conclude(states: list[Progress], is_kernel: bool) -> Validation:
    rows = {state.name: _row(state, len(states)) for state in states}
    stalled = [s for s in states if s.has_stalled and rows.get(s.entry.twin, {}).get("verdict") == AGREE]
    for state in stalled:
        reason = f"{rows[state.name]['reason']}, though it copes with the {state.entry.twin}"
        rows[state.name] |= {"verdict": INCONCLUSIVE, "reason": reason}
    seen = {name: row["sensitivity"] for name, row in rows.items() if row["sensitivity"]}
    by_mean = sorted(seen, key=lambda name: seen[name]["mean"])
    about: dict[str, Any] = {"targets": rows, "sensitivity": seen[by_mean[0]] if seen else {}}

    if biased := [state for state in states if state.bias]:
        for state in states:
            if not (state.bias or state.is_finished or rows[state.name]["verdict"] == INCONCLUSIVE):
                rows[state.name] |= {"verdict": NOT_TESTED, "reason": "no bias was seen before testing stopped"}
        reason = f"on the {biased[0].name} target, {biased[0].bias}"
        return Validation(DISAGREE, reason, _cause(biased[0], states, is_kernel), **about)
    about["least_sensitive"] = by_mean[-1] if len(seen) > 1 else ""
    for state in states:
        verdict, reason = rows[state.name]["verdict"], rows[state.name]["reason"]
        if verdict == INCONCLUSIVE or (state.entry.is_core and verdict != AGREE):
            if state.was_cut_short or isinstance(state.failure, OutOfTime):
                reason += "; raise --time-limit"
            elif verdict == NOT_TESTED or state.suspects is not None:
                reason += "; raise --budget"
            cause = state.entry.cause if state in stalled else ""
            return Validation(INCONCLUSIVE, f"on the {state.name} target, {reason}", cause, **about)
    untested = [name for name, row in rows.items() if row["verdict"] == NOT_TESTED]
    reason = f"no bias on any target, and agreement on {len(rows) - len(untested)} of {len(rows)}"
    reason += f"; not tested: {', '.join(untested)}" if untested else ""
    cut_short = [state.name for state in states if state.was_cut_short]
    notes = [f"The time limit shortened the trials on: {', '.join(cut_short)}"] if cut_short else []
    return Validation(AGREE, reason, notes=notes, **about)


def _row(state: Progress, targets: int) -> dict[str, Any]:
    verdict, reason = state.outcome(LEVEL / targets)
    trial = state.trial or Trial()
    differences = trial.differences if verdict in (AGREE, DISAGREE) else None
    return {
        "verdict": verdict,
        "reason": reason,
        "ess": trial.ess,
        "evaluations": trial.evaluations,
        "ess_per_evaluation": trial.ess / trial.evaluations if trial.evaluations and not trial.stuck else None,
        "sensitivity": {} if differences is None else differences.sensitivity(LEVEL / targets),
    }


def _cause(first: Progress, states: list[Progress], is_kernel: bool) -> str:
    trial = first.trial or Trial()
    if trial.shares_a_seed:
        return "the sampler sets its own seed; it should draw from the generator that it is given"
    if trial.evaluations <= 1 and not trial.is_frozen:
        return "it never calls the density; `initial_point` gives a start, and not a draw from the target"
    if first.entry.cause:
        related = [s for s in states if s.entry.cause == first.entry.cause or s.entry.twin == first.name]
        others = [state for state in states if state not in related]
        return "" if any(s.bias or s.suspects is not None or not s.is_finished for s in others) else first.entry.cause
    if trial.lost_rows:
        return "it returns fewer rows than it takes steps: a rejection must store the point again"
    is_wide = first.entry.is_core and trial.mean_square > 1 and abs(trial.mean_score) < (trial.mean_square - 1) / 2
    if is_wide and trial.repeat_share == 0 and not is_kernel:
        return UNSTORED_REJECTIONS
    return ""
