"""Schedules trials of growing length on targets with exact answers."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from loky import cpu_count

from compare.judge.verdict import LEVEL
from compare.rows.plugin import accepts, as_sampler, load
from compare.seeds import DEFAULT_SEED, derive_seed
from compare.user_code import UserCode
from compare.validation.conclusion import Validation, conclude
from compare.validation.progress import Progress
from compare.validation.targets import TARGETS, exact_target
from compare.validation.trials import Subject, Trial, run_trial
from compare.workers import OutOfTime, WorkerPool, WorkFailed
from pyinfer.driver import SAMPLERS
from pyinfer.errors import InputError

CORE_EVALUATIONS, OTHER_EVALUATIONS = 1_200_000, 400_000
STAGES = (1 / 16, 1 / 4, 1.0)
FOLLOW_UPS, LONGEST_FOLLOW_UP = 2, 2.0  # of a suspicion: how many, and the most that one has of the budget
TIME_LIMIT = 120.0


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
    states = [Progress(name) for name in TARGETS if not targets or name in targets or TARGETS[name].is_core]
    with _lanes(subject, time_limit is not None) as (lanes, call):
        deadline = time.monotonic() + (time_limit or math.inf)

        def attempt(state: Progress, share: float) -> bool:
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
            if state.failure or not is_worthwhile or any(other.bias or other.is_fatal for other in states):
                return False
            arguments = kernel, state.name, int(size), state.trial, derive_seed(seed, state.name, state.count), allowed
            try:
                state.update(call(allowed + 1, *arguments), size / full, LEVEL / len(states))
            except WorkFailed as failure:
                state.failure = failure
            return True

        def advance(state: Progress, share: float) -> None:
            attempt(state, share)
            for _ in range(FOLLOW_UPS):
                if state.suspects is None or not attempt(state, min(4 * state.share, LONGEST_FOLLOW_UP)):
                    break

        for share in STAGES:
            list(lanes.map(advance, states, [share] * len(states)))
    if fatal := next((state for state in states if state.is_fatal), None):
        raise WorkFailed(f"the {'kernel' if kernel else 'sampler'} failed on the {fatal.name}: {fatal.failure}")
    return conclude(states, kernel)


def assert_valid(sampler: str | Callable[..., Any], **options: Any) -> Validation:
    """Fail, with the reason, unless `validate(sampler)` is `agree`."""
    __tracebackhide__ = True
    validation = validate(sampler, **options)
    if not validation:
        raise AssertionError(str(validation))
    return validation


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

    def call(time_limit: float | None, *arguments: Any) -> Any:
        if not isolated:
            return run_trial(subject, *arguments)
        with pool.borrow() as worker:
            if not worker.is_running:
                worker.call(None, _prepare, subject)
            return worker.call(time_limit, run_trial, subject, *arguments) if arguments else None

    count = min(cpu_count(), len(TARGETS)) if isolated else 1
    with WorkerPool(count) as pool:
        if isolated:
            list(pool.threads.map(call, [None] * count))  # start them all before the clock does
        yield pool.threads, call
