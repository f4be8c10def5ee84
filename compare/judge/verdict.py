"""The three-way verdict."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from compare.judge.causes import explain
from compare.judge.differences import Differences
from compare.results import Finding, VerdictRecord, read_as
from pyinfer.run import Run

AGREE, DISAGREE, INCONCLUSIVE = "agree", "disagree", "inconclusive"
LEVEL = 0.01
LEVEL_WITHOUT_RERUN = 0.002


@dataclass(repr=False)
class Verdict:
    verdict: str
    reason: str
    hint: str = ""
    draws_needed: int | None = None  # of each chain, to settle an inconclusive comparison
    sensitivity: dict[str, float] = field(default_factory=dict)  # the smallest errors that could have been seen
    worst: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        """True for `agree` only, so that `assert verdict` cannot pass by accident."""
        return self.verdict == AGREE

    def __str__(self) -> str:
        hint = [f"Likely cause: {self.hint}"] if self.hint else []
        return "\n".join([f"{self.verdict}: {self.reason}", *hint, *sensitivity_lines(self.record()), *self.notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(str(self))}</pre>"

    def record(self) -> VerdictRecord:
        return read_as(VerdictRecord, self)


def sensitivity_lines(verdict: Finding) -> list[str]:
    """A validation has one line for its best target, and one for its worst."""
    if not verdict.sensitivity:
        return []
    opening = f"Smallest error that could have been seen: {seen_errors(verdict.sensitivity)}"
    if not (isinstance(verdict, VerdictRecord) and verdict.targets and verdict.least_sensitive):
        return [opening]
    worst = verdict.targets[verdict.least_sensitive].sensitivity
    return [f"{opening}, on the best target", f"On the worst, {verdict.least_sensitive}: {seen_errors(worst)}"]


def out_of_time(failure: Exception | str) -> Verdict:
    return Verdict(INCONCLUSIVE, f"{failure}; raise --time-limit")


def seen_errors(sensitivity: Mapping[str, float | None]) -> str:
    forms = {"mean": "{:.2g} sd in a mean", "sd": "{:.1%} in an sd", "variance": "{:.1%} in one variance"}
    forms["overall variance"] = "{:.2%} in all variances at once"
    return ", ".join(form.format(sensitivity[kind]) for kind, form in forms.items() if sensitivity.get(kind))


def disagreement(found: Differences, everything: Differences, level: float, run: Run) -> Verdict:
    others = f"; {len(found)} quantities differ in all" if len(found) > 1 else ""
    pattern, hint = explain(found, everything, run)
    reason = found.describe() + others + (f"; {pattern}" if pattern else "")
    return Verdict(DISAGREE, reason, hint, None, everything.sensitivity(level), everything.worst(8))


def equivalence(differences: Differences, level: float, draws: int) -> Verdict:
    """The verdict when no difference was found. That alone is not agreement: it would reward noisy samplers."""
    sensitivity, worst = differences.sensitivity(level), differences.worst(8)
    if len(differences) == 0:
        return Verdict(INCONCLUSIVE, "no quantity could be compared")
    if differences.reach.max() <= 1:
        reason = f"all {len(differences):,} quantities compared lie within their margins"
        return Verdict(AGREE, reason, "", None, sensitivity, worst)
    needed = round_up(draws * max(1.5, differences.shortfall(differences.error)))
    widest = int(np.argmax(differences.reach))
    reason = (
        f"no difference was found, but the {differences.kind[widest]} of {differences.name[widest]} is too uncertain; "
        f"about {needed:,} draws a chain, and as many times more on the other side, would settle it"
    )
    return Verdict(INCONCLUSIVE, reason, "", needed, sensitivity, worst)


def round_up(count: float) -> int:
    """To two significant digits."""
    count = min(count, 1e12)
    unit = 10 ** max(0, math.floor(math.log10(max(count, 1))) - 1)
    return math.ceil(count / unit) * unit


def exit_status(verdicts: Iterable[str | None]) -> int:
    given = set(verdicts)
    return 1 if DISAGREE in given else 3 if INCONCLUSIVE in given else 0
