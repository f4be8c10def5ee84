"""From the findings on every target to one verdict, with a guess at the bug."""

from dataclasses import dataclass, field
from typing import Any

from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, LEVEL, Verdict
from compare.validation.progress import NOT_TESTED, Progress
from compare.validation.targets import TARGETS
from compare.validation.trials import Trial


@dataclass(repr=False)
class Validation(Verdict):
    """A verdict, with one entry in `targets` for each target."""

    targets: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        rows = [f"  {name:20} {row['verdict']:12} {row['reason']}" for name, row in self.targets.items()]
        return "\n".join([super().__str__(), *rows])

    __repr__ = __str__


def conclude(states: list[Progress], is_kernel: bool) -> Validation:
    rows: dict[str, dict[str, Any]] = {}
    for state in states:
        verdict, reason = state.outcome()
        trial = state.trial or Trial()
        differences = trial.differences if verdict in (AGREE, DISAGREE) else None
        rows[state.name] = {
            "verdict": verdict,
            "reason": reason,
            "ess": trial.ess,
            "evaluations": trial.evaluations,
            "ess_per_evaluation": trial.ess / trial.evaluations if trial.evaluations and not trial.stuck else None,
            "sensitivity": {} if differences is None else differences.sensitivity(LEVEL / len(states)),
        }
    # The two targets differ in little but NaN for -inf, so stalling on this one alone is the sampler's doing.
    stalled = any(
        state.name == "NaN region" and state.trial and state.trial.stuck and not state.bias for state in states
    )
    if stalled and rows.get("hard wall", {}).get("verdict") == AGREE:
        reason = (
            "it stops mixing where the density is NaN, though it copes with -inf: does tuning take NaN for success?"
        )
        rows["NaN region"] |= {"verdict": INCONCLUSIVE, "reason": reason}
    seen = [row["sensitivity"] for name, row in rows.items() if "normal" in name and row["sensitivity"]]
    sensitivity = {kind: min(entry[kind] for entry in seen) for kind in (seen[0] if seen else ())}
    with_verdict = {kind: [name for name in rows if rows[name]["verdict"] == kind] for kind in (AGREE, NOT_TESTED)}

    if biased := [state for state in states if state.bias]:
        for name in rows.keys() - {state.name for state in biased}:
            if rows[name]["verdict"] != INCONCLUSIVE:
                rows[name] |= {"verdict": NOT_TESTED, "reason": "no bias was seen before testing stopped"}
        reason = f"on the {biased[0].name} target, {biased[0].bias}"
        return Validation(DISAGREE, reason, _hint(biased[0], is_kernel), sensitivity=sensitivity, targets=rows)
    if unsettled := [
        n
        for n, row in rows.items()
        if row["verdict"] == INCONCLUSIVE or (TARGETS[n].is_core and row["verdict"] != AGREE)
    ]:
        reason = f"on the {unsettled[0]} target, {rows[unsettled[0]]['reason']}"
        if rows[unsettled[0]]["verdict"] == NOT_TESTED or "fresh trial" in reason:
            reason += "; raise the budget or the time limit"
        return Validation(INCONCLUSIVE, reason, sensitivity=sensitivity, targets=rows)
    reason = f"no bias on any target, and agreement on {len(with_verdict[AGREE])} of {len(rows)}"
    reason += f"; not tested: {', '.join(with_verdict[NOT_TESTED])}" if with_verdict[NOT_TESTED] else ""
    cut_short = [state.name for state in states if state.was_cut_short]
    notes = [f"The time limit shortened the trials on: {', '.join(cut_short)}"] if cut_short else []
    return Validation(AGREE, reason, sensitivity=sensitivity, notes=notes, targets=rows)


def _hint(state: Progress, is_kernel: bool) -> str:
    trial, found = state.trial or Trial(), state.found
    if "duplicates" in state.bias:
        return "the sampler sets its own seed; it should draw from the generator that it is given"
    if "never moves" in state.bias:
        return "is every proposal rejected, or is one array stored again and again without a copy?"
    if state.name != "unit normal" and not (found is not None and len(found) > 4 and state.name == "correlated normal"):
        return TARGETS[state.name].hint
    if found is not None and (found.kind == "mean").any():
        return "the mean is off: does an asymmetric proposal lack its Hastings factor, or have it upside down?"
    if trial.mean_square < 1:
        return "the draws are too narrow: check the sign of the accept test, and any Hastings or Jacobian factor"
    if trial.repeat_share == 0:
        stored = "a rejection must return the current point" if is_kernel else "a rejection must store the point again"
        return f"the draws are too wide and none repeats: is the accept step made? And {stored}"
    return "the draws are too wide: the accept test is too lenient; check both energies, and any Hastings factor"
