"""The verdict on two finished sets of draws, where no rerun is possible."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from compare.draws.load import load_draws
from compare.judge.differences import NO_FOURTH_MOMENT, measure, too_few_digits
from compare.judge.matching import listed, match_columns
from compare.judge.verdict import (
    DISAGREE,
    INCONCLUSIVE,
    LEVEL_WITHOUT_RERUN,
    Verdict,
    disagreement,
    equivalence,
    round_up,
)
from pyinfer.diagnostics import check_health, summarise
from pyinfer.errors import InputError
from pyinfer.run import Run

SETTLING_ESS = 5_000


def agreement(
    a: Any, b: Any, *, names: Sequence[str] | None = None, discard: float | Sequence[float | None] | None = None
) -> Verdict:
    """Judge `a` against the reference `b`. Each is anything that `load_draws` takes. `discard` may be a pair."""
    shares = list(discard) if isinstance(discard, Sequence) else [discard] * 2
    if len(shares) != 2:
        raise InputError(f"discard is one share for both sides, or one for each, not {discard!r}")
    first, second = (load_draws(side, names=names, discard=share) for side, share in zip((a, b), shares, strict=True))
    are_bare = all(run.sampler == "saved" and all(n.startswith("x[") for n in run.names) for run in (first, second))
    if are_bare and len(first.names) != len(second.names):
        raise InputError(f"A has {len(first.names)} unnamed columns and B has {len(second.names)}; which are the same?")
    in_a, in_b = match_columns(first, second)
    if not in_a:
        raise InputError(
            f"no parameter names match: A has {listed(first.names)}, and B has {listed(second.names)}. "
            "An array's columns can be named with --names"
        )
    notes = [f"{side}: {'; '.join(run.notes)}" for side, run in (("A", first), ("B", second)) if run.notes]
    for side, run, shared in ("A", first, set(in_a)), ("B", second, set(in_b)):
        if alone := [name for i, name in enumerate(run.names) if i not in shared]:
            notes.append(f"Only in {side}, and not compared: {listed(alone)}")
    pairs = [(first.names[i], second.names[j]) for i, j in zip(in_a, in_b, strict=True)]
    if renamed := [f"{ours} with {theirs}" for ours, theirs in pairs if ours.casefold() != theirs.casefold()]:
        notes.append(f"Matched: {listed(renamed)}")
    first = _narrowed(first, in_a, [name for name, _ in pairs])
    verdict = _judge(first, _narrowed(second, in_b, first.names))
    verdict.notes += notes
    return verdict


def assert_agrees(a: Any, b: Any, **options: Any) -> Verdict:
    """Fail, with the reason, unless `agreement(a, b)` is `agree`."""
    __tracebackhide__ = True
    verdict = agreement(a, b, **options)
    if not verdict:
        raise AssertionError(str(verdict))
    for note in verdict.notes:  # a passing test prints nothing, and what was left out should be seen
        warnings.warn(note, stacklevel=2)
    return verdict


def _judge(a: Run, b: Run) -> Verdict:
    coarse = too_few_digits(a, b)
    if coarse and not len(measure(a, b).significant(LEVEL_WITHOUT_RERUN)):
        advice = "save them with more (in Stan, sig_figs=18)"
        return Verdict(
            INCONCLUSIVE, f"the draws of {listed(coarse)} have too few digits to show their spread; {advice}"
        )
    health = {"A": check_health(a), "B": check_health(b)}
    if faults := [f"in {side}, {fault}" for side, found in health.items() for fault in found.faults]:
        return Verdict(DISAGREE, "; ".join(faults))
    if doubts := [f"{side}: {doubt}" for side, found in health.items() for doubt in found.doubts]:
        weak = a if health["A"].doubts else b
        needed = round_up(weak.draws.shape[1] * max(4, SETTLING_ESS / np.nanmin(summarise(weak).ess, initial=400)))
        return Verdict(INCONCLUSIVE, f"{'; '.join(doubts)}. Try about {needed:,} draws a chain", draws_needed=needed)
    if count := health["B"].divergences:
        reason = f"the reference, B, has {count} divergent transitions; rerun it with a higher adapt_delta"
        return Verdict(INCONCLUSIVE, f"{reason} or a better parameterisation")

    differences = measure(a, b, 0.0 if a.identity and a.identity == b.identity else None)
    if len(found := differences.significant(LEVEL_WITHOUT_RERUN)):
        verdict = disagreement(found, differences, LEVEL_WITHOUT_RERUN, a)
    else:
        verdict = equivalence(differences, LEVEL_WITHOUT_RERUN, a.draws.shape[1])
    heavy = np.fmin(summarise(a).tail_shape, summarise(b).tail_shape) >= NO_FOURTH_MOMENT
    if heavy.any():
        verdict.notes.append(f"Heavy tails, so no sd was compared: {listed(summarise(a).names[heavy].tolist())}")
    verdict.notes += [f"A has {reason}" for reason in health["A"].reasons]
    return verdict


def _narrowed(run: Run, columns: list[int], names: list[str]) -> Run:
    if names == run.names and columns == list(range(len(names))):
        return run
    selected = run.select(columns)
    renamed = (replace(parameter, name=name) for parameter, name in zip(selected.parameters, names, strict=True))
    return replace(selected, parameters=tuple(renamed))
