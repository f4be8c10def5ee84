"""The executor: chains that advance together, on threads or in processes, and a state that they can go on from."""

import copy
import math
import os
import pickle
import time
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pyinfer.engine.density import EVALUATIONS, NANS, STOP, TRANSITIONS
from pyinfer.engine.frame import Frame
from pyinfer.engine.point import LACKS_GRADIENT, MODEL_LOG_DENSITY, POINT_ROWS, X_GRADIENT, Space, X
from pyinfer.kernels.jumps import Jumps, advance_with_jumps
from pyinfer.kernels.loop import STATISTICS, STEP_SIZE, advance
from pyinfer.kernels.move import Kernel, make_scratch
from pyinfer.parameters import Array
from pyinfer.target import Target
from pyinfer.target.evaluator import Evaluator

# Python densities share one interpreter, so only processes give them a second core. Starting those takes seconds.
WORTH_PROCESSES_SECONDS = 6.0


class Window(NamedTuple):
    """Consecutive transitions of all chains, as (chain, draw, ...)."""

    draws: Array
    gradients: Array
    statistics: Array

    def mean(self, column: int) -> float:
        return float(self.statistics[..., column].mean())

    def followed_by(self, later: "Window") -> "Window":
        return Window(*(np.concatenate(pair, axis=1) for pair in zip(self, later, strict=True)))

    def settled_step(self) -> float:
        """The typical step over the second half, once tuning has closed in."""
        steps = self.statistics[:, self.statistics.shape[1] // 2 :, STEP_SIZE]
        return math.exp(np.log(steps).mean())


class Plan(NamedTuple):
    """What every chain is told for one window."""

    frame: Frame
    kernel: Array  # packed
    is_resumed: bool = False
    jumps: Jumps | None = None  # which then has the frames and kernels


class Tuned(NamedTuple):
    """What warm-up freezes. With `jumps`, the other two are the heaviest mode's."""

    frame: Frame
    kernel: Kernel
    jumps: Jumps | None = None


@dataclass(frozen=True, eq=False)
class ChainsState:
    """All that the chains' next draws depend on, besides the target. Using it does not change it."""

    points: Array  # (chain, POINT_ROWS, dim)
    generators: tuple[Generator, ...]
    tuned: Tuned


class Chain:
    def __init__(self, target: Target, rng: Generator) -> None:
        self.evaluator, self.rng = Evaluator(target), rng
        self.counters = self.evaluator.density.counters
        self.point, self.scratch = np.zeros((POINT_ROWS, target.dim)), make_scratch(target.dim)
        self.is_apart = False  # it has been found to lie low, but in a basin that has mass

    def place(self, x: Array, with_gradient: bool) -> None:
        self.point[X], self.point[LACKS_GRADIENT, 0] = x, not with_gradient
        if with_gradient:
            self.point[MODEL_LOG_DENSITY, 0], gradient = self.evaluator.log_prob_and_grad(x)
            self.point[X_GRADIENT] = np.where(np.isfinite(gradient), gradient, 0.0)
        else:
            self.point[MODEL_LOG_DENSITY, 0] = self.evaluator.log_prob(x)

    def advance(self, plan: Plan, draws: Array, gradients: Array, statistics: Array) -> float:
        """Fill the arrays, and return the seconds that it took."""
        start = time.perf_counter()
        own = self.point, self.scratch, self.rng
        if plan.jumps:
            advance_with_jumps(
                self.evaluator.density, plan.jumps.pack(), plan.jumps.make_work(), *own, draws, statistics
            )
        else:
            advance(self.space(plan.frame), plan.kernel, plan.is_resumed, *own, draws, gradients, statistics)
        self.check()
        return time.perf_counter() - start

    def space(self, frame: Frame) -> Space:
        return Space(self.evaluator.density, frame.packed, frame.make_work())

    def check(self) -> None:
        """Raise whatever cut compiled work short."""
        self.evaluator.raise_stored_error()
        if self.counters[STOP]:
            raise InterruptedError("sampling was stopped")


def _advance_elsewhere(
    target: Target, point: Array, rng: Generator, plan: Plan, shapes: list[tuple[int, ...]]
) -> tuple[Array, Generator, Array, list[Array], float]:
    chain = Chain(target, rng)
    chain.point = point
    arrays = [np.empty(shape) for shape in shapes]
    chain.advance(plan, *(array[:0] for array in arrays))  # loads the kernel, off the clock
    seconds = chain.advance(plan, *arrays)
    return chain.point, chain.rng, chain.counters, arrays, seconds


class Chains:
    """`threads` runs compiled densities; Python ones move to `cores` processes once that pays."""

    def __init__(self, target: Target, rngs: list[Generator], threads: Executor | None, cores: int) -> None:
        self.target, self.dim = target, target.dim
        self.members = [Chain(target, rng) for rng in rngs]
        self._threads, self._cores = threads, cores
        self._processes: Executor | None = None
        self._overlap = 0.0  # seconds that parallel chains saved
        self._seconds_per_transition = 0.0
        self.compile_seconds = 0.0  # for code that is loaded only once it is needed

    def __len__(self) -> int:
        return len(self.members)

    def clock(self) -> float:
        """Seconds as if the chains ran one after another, so that all work counts once."""
        return time.perf_counter() + self._overlap - self.compile_seconds

    def count(self, slot: int) -> int:
        return sum(int(chain.counters[slot]) for chain in self.members)

    def row(self, index: int) -> Array:
        """One row of every chain's current point."""
        return np.array([chain.point[index] for chain in self.members])

    def state(self, tuned: Tuned) -> ChainsState:
        points = np.array([chain.point for chain in self.members])
        return ChainsState(points, copy.deepcopy(tuple(chain.rng for chain in self.members)), tuned)

    def expect(self, seconds_per_transition: float) -> None:
        """What an earlier run measured, so that a slow density can go to processes at once."""
        self._seconds_per_transition = seconds_per_transition

    def only(self, index: int) -> "Chains":
        """One chain, to be advanced alone and in this thread."""
        alone = copy.copy(self)
        alone.members, alone._threads, alone._processes, alone._cores = [self.members[index]], None, None, 1
        return alone

    def stop(self) -> None:
        """End the work at the next density call. Safe to call from another thread."""
        for chain in self.members:
            chain.counters[STOP] = 1
        if self._processes is not None:
            self._processes.shutdown(wait=False, kill_workers=True)  # type: ignore[call-arg]

    def advance(self, frame: Frame, kernel: Kernel, count: int, keep_gradients: bool = True) -> Window:
        return self._run(Plan(frame, kernel.pack()), count, keep_gradients, spare=0)

    def go_on(self, tuned: Tuned, count: int, spare: int = 0, is_resumed: bool = False) -> Window:
        """`spare` columns after the draws leave room for what a transform writes, which saves copying a long run."""
        plan = Plan(tuned.frame, tuned.kernel.pack(), is_resumed, tuned.jumps)
        if tuned.jumps and not advance_with_jumps.signatures:
            self.compile_seconds += self.members[0].advance(plan, *np.empty((3, 0, self.dim)))
        return self._run(plan, count, keep_gradients=False, spare=spare)

    def _run(self, plan: Plan, count: int, keep_gradients: bool, spare: int) -> Window:
        chains = len(self)
        window = Window(
            np.empty((chains, count, self.dim + spare)),
            np.empty((chains, count if keep_gradients else 0, self.dim)),
            np.empty((chains, count, len(STATISTICS))),
        )
        start = time.perf_counter()
        if self._threads is not None:
            tasks = [
                self._threads.submit(chain.advance, plan, *arrays)
                for chain, *arrays in zip(self.members, *window, strict=True)
            ]
            finished, _ = wait(tasks, return_when=FIRST_EXCEPTION)
            seconds = sum(task.result() for task in finished)
        elif self._use_processes(count):
            seconds = self._advance_in_processes(plan, window)
        else:
            seconds = sum(c.advance(plan, *rows) for c, *rows in zip(self.members, *window, strict=True))
        self._overlap += max(0.0, seconds - (time.perf_counter() - start))
        self._seconds_per_transition = seconds / max(count, 1)
        return window

    def _use_processes(self, count: int) -> bool:
        if self._cores > 1 and self._seconds_per_transition * count > WORTH_PROCESSES_SECONDS:
            import cloudpickle
            import loky

            from pyinfer.processes import end_with

            try:
                cloudpickle.dumps(self.target)
            except (pickle.PicklingError, TypeError, ValueError):
                self._cores = 1
            else:
                self._processes = self._processes or loky.ProcessPoolExecutor(
                    self._cores, initializer=end_with, initargs=(os.getpid(),)
                )
        return self._processes is not None

    def _advance_in_processes(self, plan: Plan, window: Window) -> float:
        assert self._processes is not None
        shapes = [array.shape[1:] for array in window]
        tasks = [
            self._processes.submit(_advance_elsewhere, self.target, c.point, c.rng, plan, shapes) for c in self.members
        ]
        total = 0.0
        for index, (chain, task) in enumerate(zip(self.members, tasks, strict=True)):
            chain.point, chain.rng, counters, arrays, seconds = task.result()
            chain.counters[[TRANSITIONS, EVALUATIONS, NANS]] += counters[[TRANSITIONS, EVALUATIONS, NANS]]
            for whole, filled in zip(window, arrays, strict=True):
                whole[index] = filled
            total += seconds
        return total
