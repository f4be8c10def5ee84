"""The verdict on a sampler, from trials of growing length on targets with exact answers."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import numpy as np
from loky import cpu_count

from compare.judge.differences import Differences
from compare.judge.verdict import AGREE, DISAGREE, INCONCLUSIVE, LEVEL, Verdict, seen_errors
from compare.rows.plugin import accepts, as_sampler, load
from compare.seeds import DEFAULT_SEED, derive_seed
from compare.user_code import UserCode
from compare.validation.targets import TARGETS, exact_target
from compare.validation.trials import Subject, Trial, run_trial
from compare.workers import Declined, OutOfTime, Worker, WorkFailed
from pyinfer.driver import SAMPLERS
from pyinfer.errors import InputError

NOT_TESTED = "not tested"
CORE_EVALUATIONS, OTHER_EVALUATIONS = 1_200_000, 400_000
STAGES = (1 / 16, 1 / 4, 1.0)
FOLLOW_UPS, LONGEST_FOLLOW_UP = 2, 2.0  # of a suspicion: how many, and the most that one has of the budget
TIME_LIMIT = 120.0


@dataclass
class _Progress:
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


@dataclass(repr=False)
class Validation(Verdict):
    """A verdict, with one entry in `targets` for each target."""

    targets: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        rows = [f"  {name:20} {row['verdict']:12} {row['reason']}" for name, row in self.targets.items()]
        return "\n".join([super().__str__(), *rows])

    __repr__ = __str__


def validate(
    sampler: str | Callable[..., Any],
    *,
    kernel: bool = False,
    seed: int = DEFAULT_SEED,
    budget: float = 1.0,
    time_limit: float | None = TIME_LIMIT,
    targets: Sequence[str] | None = None,
) -> Validation:
    """Test a sampler, or with `kernel` one transition. `sampler` is a function, "file.py:name" or a built-in's name.

    `budget` multiplies the density calls. Trials run in worker processes, and stop growing when `time_limit`
    seconds are near; with `time_limit=None` they run in this process, to the end.
    """
    if not 0 < budget < math.inf or not (time_limit is None or time_limit > 0):
        raise InputError("the budget and the time limit must be positive")
    if unknown := set(targets or ()) - set(TARGETS):
        raise InputError(f"unknown targets {sorted(unknown)}; choose from {', '.join(TARGETS)}")
    subject = _subject(sampler, kernel)
    states = [_Progress(name) for name in TARGETS if not targets or name in targets or TARGETS[name].is_core]
    with _lanes(subject, time_limit is not None) as (lanes, call):
        deadline = time.monotonic() + (time_limit or math.inf)

        def attempt(state: _Progress, share: float) -> bool:
            """Run one trial, of `share` of the budget or what there is time for. False if it would add nothing."""
            is_core = TARGETS[state.name].is_core
            full = budget * (CORE_EVALUATIONS if is_core else OTHER_EVALUATIONS)
            # No one target may use up the others' time.
            allowed = min(
                deadline - time.monotonic(), (time_limit or math.inf) / (3 if is_core or state.suspects else 8)
            )
            size = min(share * full, state.affordable(allowed))
            state.was_cut_short = size < share * full or isinstance(state.failure, OutOfTime)
            done = state.trial.evaluations - state.trial.setup_evaluations if state.trial else 0
            is_due = state.suspects is not None or (is_core and state.count == 1)  # whatever the size
            is_worthwhile = size > 1.5 * done or (is_due and state.affordable(allowed) > 0.5 * done)
            size = max(size, min(done, state.affordable(allowed)))
            if state.failure or not is_worthwhile or any(other.bias or _is_fatal(other) for other in states):
                return False
            arguments = kernel, state.name, int(size), state.trial, derive_seed(seed, state.name, state.count), allowed
            try:
                state.update(call(allowed + 1, *arguments), size / full, LEVEL / len(states))
            except WorkFailed as failure:
                state.failure = failure
            return True

        def advance(state: _Progress, share: float) -> None:
            attempt(state, share)
            for _ in range(FOLLOW_UPS):
                if state.suspects is None or not attempt(state, min(4 * state.share, LONGEST_FOLLOW_UP)):
                    break

        for share in STAGES:
            list(lanes.map(advance, states, [share] * len(states)))
    for state in filter(_is_fatal, states):
        raise WorkFailed(f"the {'kernel' if kernel else 'sampler'} failed on the {state.name}: {state.failure}")
    return _conclude(states, kernel)


def assert_valid(sampler: str | Callable[..., Any], **options: Any) -> Validation:
    """Fail, with the reason, unless `validate(sampler)` is `agree`."""
    __tracebackhide__ = True
    validation = validate(sampler, **options)
    if not validation:
        raise AssertionError(str(validation))
    return validation


def _is_fatal(state: _Progress) -> bool:
    timed_out_later = isinstance(state.failure, OutOfTime) and state.trial is not None
    return state.failure is not None and TARGETS[state.name].is_core and not timed_out_later


def _subject(sampler: str | Callable[..., Any], is_kernel: bool) -> Subject:
    if isinstance(sampler, str) and sampler in SAMPLERS and not is_kernel:
        return sampler
    subject = UserCode.find(sampler) if isinstance(sampler, str) else sampler
    if not is_kernel:
        as_sampler(load(subject))
    elif not (callable(load(subject)) and accepts(load(subject), None, None, None)):
        raise InputError("a kernel must be a function (target, x, rng); for a whole sampler, leave out --kernel")
    return subject


def _prepare(subject: Subject) -> None:
    """Imports and compilation, which are not the sampler's time."""
    from pyinfer.diagnostics import arviz

    arviz()
    for name in TARGETS:
        exact_target(name).log_prob(np.zeros(exact_target(name).dim))
    if isinstance(subject, str):
        run_trial(subject, False, "unit normal", 0, None, 0, math.inf)


@contextmanager
def _lanes(subject: Subject, isolated: bool) -> Iterator[tuple[ThreadPoolExecutor, Callable[..., Trial]]]:
    """Threads to run trials from, and the function that runs one, under a time limit if `isolated`."""
    count = min(cpu_count(), len(TARGETS)) if isolated else 1
    idle: SimpleQueue[Worker] = SimpleQueue()

    def call(time_limit: float | None, *arguments: Any) -> Any:
        if not isolated:
            return run_trial(subject, *arguments)
        worker = idle.get()
        try:
            if not worker.is_running:
                worker.call(None, _prepare, subject)
            return worker.call(time_limit, run_trial, subject, *arguments) if arguments else None
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(count) as threads, ExitStack() as workers:
        for _ in range(count):
            idle.put(workers.enter_context(Worker()))
        if isolated:
            list(threads.map(call, [None] * count))
        yield threads, call


def _conclude(states: list[_Progress], is_kernel: bool) -> Validation:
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


def _hint(state: _Progress, is_kernel: bool) -> str:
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
