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
from compare.user_code import UserCode, unused_name
from compare.validation.conclusion import Validation, conclude
from compare.validation.own_target import KnownTarget, entry_for
from compare.validation.progress import Progress
from compare.validation.targets import TARGETS, Entry, exact_target
from compare.validation.trials import Subject, Trial, run_trial
from compare.workers import OutOfTime, WorkerPool, WorkFailed
from pyinfer.errors import InputError
from pyinfer.warmup.recipes import RECIPES

CORE_CALLS, OTHER_CALLS = 1_200_000, 400_000  # the most that a target gets, times the budget
KERNEL_CORE_CALLS = 900_000  # a kernel spends none on warm-up
FIRST_SHARE = 1 / 20  # of those, for its first trial
# Beyond the core targets, trials grow to this ESS, or not at all if they could not reach what agreement needs.
AMPLE_ESS, NEEDED_ESS = 6_000, 1_200
FOLLOW_UPS, LONGEST_FOLLOW_UP = 2, 2.0  # of a suspicion: how many, and the most that one has of the budget
TIME_LIMIT = 120.0


def validate(
    sampler: str | Callable[..., Any],
    *,
    kernel: bool = False,
    seed: int = DEFAULT_SEED,
    budget: float = 1.0,
    time_limit: float | None = TIME_LIMIT,
    targets: Sequence[str | KnownTarget] | None = None,
) -> Validation:
    """Test a sampler, or with `kernel` one transition. `sampler` is a function, "file.py:name" or a built-in's name.

    `budget` multiplies the density calls. Trials run in worker processes, and stop growing when `time_limit`
    seconds are near; with `time_limit=None` they run in this process, to the end. A `KnownTarget` among `targets`, or
    one named as "file.py:name", is added. Built-in names there choose which to run, beside the two core ones.
    """
    if not 0 < budget < math.inf or not (time_limit is None or time_limit > 0):
        raise InputError("the budget and the time limit must be positive")
    subject = _subject(sampler, kernel)
    states = [Progress(name, entry) for name, entry in _entries(targets or ()).items()]
    with _lanes(subject, time_limit is not None) as (lanes, call):
        schedule = _Schedule(states, call, kernel, seed, budget, time_limit or math.inf)
        for stage in schedule.open, schedule.finish:
            list(lanes.map(stage, states))
    if fatal := next((state for state in states if state.is_fatal), None):
        raise WorkFailed(f"the {'kernel' if kernel else 'sampler'} failed on the {fatal.name}: {fatal.failure}")
    return conclude(states, kernel)


class _Schedule:
    """Every target gets a short trial before any gets a long one, as most bugs show at once."""

    def __init__(
        self,
        states: list[Progress],
        call: Callable[..., Trial],
        is_kernel: bool,
        seed: int,
        budget: float,
        limit: float,
    ) -> None:
        self._states, self._call, self._is_kernel, self._seed, self._budget = states, call, is_kernel, seed, budget
        self._limit, self._deadline = limit, time.monotonic() + limit

    def open(self, state: Progress) -> None:
        self._try(state, FIRST_SHARE * self._most(state))

    def finish(self, state: Progress) -> None:
        size = self._most(state)
        if state.trial is not None and not (state.entry.is_core or state.has_broken_down):
            reachable = max(state.trial.ess, 1) * size / max(state.calls, 1)
            size *= 1.0 if state.entry.gets_all_calls else min(1.0, AMPLE_ESS * max(1.0, self._budget) / reachable)
            if reachable < NEEDED_ESS and not state.entry.twin:
                size = size / 4 if self._is_kernel else 0  # a kernel's bias shows however slowly it mixes
        self._try(state, size, is_due=state.entry.is_core or state.has_broken_down)
        self._try(state, size)  # again only if a fixed cost made the first trial overrate that of a draw
        state.is_finished = not self._is_over

    def _most(self, state: Progress) -> float:
        core = KERNEL_CORE_CALLS if self._is_kernel else CORE_CALLS
        return self._budget * (core if state.entry.is_core else OTHER_CALLS)

    @property
    def _is_over(self) -> bool:
        """Testing goes on after a bias whose cause is known if no other target shows one."""
        return any(state.is_fatal or (state.bias and not state.entry.cause) for state in self._states)

    def _try(self, state: Progress, size: float, is_due: bool = False) -> None:
        """One trial of about `size` density calls, and then fresh ones to follow up any suspicion."""
        self._run_one(state, size, is_due)
        for _ in range(FOLLOW_UPS):
            if state.suspects is not None:
                self._run_one(state, min(4 * state.calls, LONGEST_FOLLOW_UP * self._most(state)), True)

    def _run_one(self, state: Progress, wanted: float, is_due: bool) -> None:
        """Unless it `is_due`, a trial is skipped if it would be hardly longer than the last."""
        if state.failure or state.bias or self._is_over:
            return
        # No one target may use up the others' time.
        allowed = min(self._deadline - time.monotonic(), self._limit / (3 if is_due or state.entry.is_core else 10))
        affordable = state.affordable(allowed)
        state.was_cut_short = affordable < wanted and (wanted > 1.5 * state.calls or is_due)
        if not (min(wanted, affordable) > 1.5 * state.calls or (is_due and affordable > 0.5 * state.calls)):
            return
        size, seed = min(max(wanted, state.calls), affordable), derive_seed(self._seed, state.name, state.count)
        entry = state.name if state.name in TARGETS else state.entry
        try:
            trial = self._call(allowed + 1, self._is_kernel, entry, int(size), state.trial, seed, allowed)
        except WorkFailed as failure:
            state.failure, state.was_cut_short = failure, isinstance(failure, OutOfTime)
        else:
            state.update(trial, LEVEL / len(self._states))


def _entries(targets: Sequence[str | KnownTarget]) -> dict[str, Entry]:
    targets = [targets] if isinstance(targets, str | KnownTarget) else targets
    named = {target for target in targets if isinstance(target, str) and ":" not in target}
    if unknown := named - set(TARGETS):
        raise InputError(f"unknown targets {sorted(unknown)}; choose from {', '.join(TARGETS)}, or give file.py:name")
    entries = {name: entry for name, entry in TARGETS.items() if not named or name in named or entry.is_core}
    for given in (target for target in targets if not (isinstance(target, str) and target in named)):
        known = UserCode.find(given).load() if isinstance(given, str) else given
        if not isinstance(known, KnownTarget):
            raise InputError(f"a target of your own must be a compare.KnownTarget, not a {type(known).__name__}")
        entries[unused_name(known.name, {*TARGETS, *entries})] = entry_for(known)
    return entries


def assert_valid(sampler: str | Callable[..., Any], **options: Any) -> Validation:
    """Fail, with the reason, unless `validate(sampler)` is `agree`."""
    __tracebackhide__ = True
    validation = validate(sampler, **options)
    if not validation:
        raise AssertionError(str(validation))
    return validation


def _subject(sampler: str | Callable[..., Any], is_kernel: bool) -> Subject:
    if isinstance(sampler, str) and sampler in RECIPES and not is_kernel:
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
        exact_target(name).target.log_prob(np.zeros(exact_target(name).dim))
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
