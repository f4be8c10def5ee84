"""The verdict on a sampler that we can run again: size the run from a pilot, and confirm any difference afresh."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from compare.judge.differences import Differences, measure
from compare.judge.exact import Exact
from compare.judge.matching import shared_columns
from compare.judge.verdict import DISAGREE, INCONCLUSIVE, LEVEL, Verdict, disagreement, equivalence, round_up
from pyinfer.diagnostics import check_health, summarise
from pyinfer.run import Run

ATTEMPTS = 5
MAX_VALUES = 60_000_000  # of one run, which bounds memory
# Shares of the error variance that the margins allow. Stan's draws cost more, so it gets the larger.
REFERENCE_SHARE, CANDIDATE_SHARE = 0.6, 0.4


class NoReference(Exception):
    """The reference is unhealthy, or diverges."""


class References(Protocol):
    exact: Exact | None

    def run(self, level: int) -> Run | None:
        """Each level is a fresh, longer run; None if the exact answer is all there is. Raises NoReference."""


@dataclass(frozen=True)
class Candidate:
    sample: Callable[[int, int], Run]  # (draws a chain, attempt)
    pilot: Run
    seconds: float  # the most that one further run may be expected to take
    lp_offset: float | None = None
    extend: Callable[[Run, int], Run] | None = None  # (run, further draws a chain), if its chains can go on

    def longer(self, run: Run, draws: int, attempt: int) -> Run:
        if self.extend is None or draws <= run.draws.shape[1]:
            return self.sample(draws, attempt)
        return self.extend(run, draws - run.draws.shape[1])


def draws_to_settle(pilot: Run, share: float) -> int:
    """The chain length that leaves this side with `share` of the allowed error variance."""
    own = measure(pilot, pilot, 0.0)
    return round_up(pilot.draws.shape[1] * own.shortfall(own.error_a) / share)


def _longer(run: Run, least: int) -> int:
    """A poor pilot's estimate can be far too high, so grow by a bounded factor and look again."""
    draws = run.draws.shape[1]
    return min(max(least * draws, draws_to_settle(run, CANDIDATE_SHARE)), 16 * draws)


def affordable_draws(run: Run, seconds: float) -> int:
    chains, draws, columns = run.draws.shape
    by_time = draws * (seconds - run.seconds.warmup) / max(run.seconds.sampling, 1e-9)
    return int(min(by_time, MAX_VALUES / (chains * (columns + 8))))


def settle(candidate: Candidate, references: References, start_from_pilot: bool = False) -> tuple[Verdict, Run]:
    """The verdict, and the run that it rests on."""
    run, pilot_draws = candidate.pilot, candidate.pilot.draws.shape[1]
    most = affordable_draws(run, candidate.seconds)
    if not start_from_pilot and most > pilot_draws and not check_health(run).faults:
        run = candidate.longer(run, min(most, _longer(run, 2)), 0)

    level, suspects, earlier = 0, None, candidate.pilot
    for attempt in range(1, ATTEMPTS + 1):
        draws, health = run.draws.shape[1], check_health(run)
        if health.faults:
            return Verdict(DISAGREE, "; ".join(health.faults)), run
        try:
            reference = references.run(level)
        except NoReference as lack:
            return Verdict(INCONCLUSIVE, f"there is no sound reference: {lack}"), run

        if health.doubts:
            if drift := _drift(earlier, run, reference or references.exact):
                return Verdict(DISAGREE, drift), run
            wanted = _longer(run, 4)
            reason = f"{'; '.join(health.reasons)}. At least {wanted:,} draws a chain are needed"
            verdict, suspects = Verdict(INCONCLUSIVE, reason, draws_needed=wanted), None
        else:
            differences = _against_all(run, reference, references.exact, candidate.lp_offset)
            if suspects is not None and len(found := differences.confirmed(suspects, LEVEL)):
                verdict = disagreement(found, differences, LEVEL, run)
                verdict.notes += health.reasons
                return verdict, run
            suspects = differences.significant(LEVEL)
            if len(suspects):
                verdict = Verdict(INCONCLUSIVE, f"{suspects.describe()}, which no fresh run has confirmed")
                level, wanted = level + 1, 2 * draws
                most = max(most, min(wanted, affordable_draws(run, np.inf)))  # a suspicion is always followed up
            else:
                verdict, suspects = equivalence(differences, LEVEL, draws), None
                verdict.notes += health.reasons
                if verdict:
                    return verdict, run
                wanted = _longer(run, 2)
                if attempt > 1 and differences.shortfall(differences.error_b) > REFERENCE_SHARE / 2:
                    level += 1
        hopeless = start_from_pilot and wanted > most
        if attempt == ATTEMPTS or (suspects is None and (hopeless or most < 1.3 * draws)):
            break
        earlier, wanted = run, min(wanted, most)
        # Only draws that had no part in raising a suspicion can confirm it.
        run = candidate.longer(run, wanted, attempt) if suspects is None else candidate.sample(wanted, attempt)
    return verdict, run


def _against_all(run: Run, reference: Run | None, exact: Exact | None, lp_offset: float | None) -> Differences:
    parts = [] if reference is None else [measure(run, reference, lp_offset)]
    if exact is not None:
        against_exact = measure(run, exact)
        parts.append(replace(against_exact, name=np.char.add(against_exact.name, " (against the exact answer)")))
    return Differences.join(parts)


def _drift(earlier: Run, longer: Run, reference: Run | Exact | None) -> str | None:
    """Slow mixing leaves chains near the posterior; a wrong sampler takes them further away the longer they run."""
    if earlier is longer or reference is None:
        return None
    truth = reference.summary if isinstance(reference, Exact) else summarise(reference)
    ours, theirs = shared_columns(longer.names, truth.names.tolist())
    truth = truth.take(theirs)
    with np.errstate(all="ignore"):
        before, after = (
            np.hypot(s.sd, s.mean - truth.mean) / truth.sd for s in (summarise(r).take(ours) for r in (earlier, longer))
        )
    drifting = (truth.tail_shape < 0.25) & (before > 5) & (after > 1.2 * before)
    if not drifting.any():
        return None
    i = int(np.argmax(np.where(drifting, after, 0)))
    return f"{truth.names[i]} drifts away: {before[i]:.3g} sd from the posterior, and {after[i]:.3g} sd in a longer run"
