"""The harness around a user's sampler: it owns the chains, the seeds, the clock and the count."""

import inspect
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from numpy.random import Generator

from compare.problem import Problem
from compare.rows.classic import ClassicMetropolis
from compare.rows.guard import guarded
from compare.user_code import UserCode
from compare.workers import Worker, WorkFailed
from pyinfer.driver import chain_generators
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.run import Run, Seconds
from pyinfer.target import Target
from pyinfer.target.evaluator import Evaluator

WARMUP = 1000
Sampler = Callable[..., Any]


def seed_global_generators(rng: Generator) -> None:
    """For samplers that use `np.random` or `random` and not the generator that they are given."""
    seed = int(rng.spawn(1)[0].integers(2**32))
    np.random.seed(seed)
    random.seed(seed)


def as_sampler(function: Any) -> Sampler:
    """Check the signature, and wrap one shaped like `metropolis_hastings`."""
    if not callable(function):
        raise InputError(f"a sampler must be a function, not {type(function).__name__}")
    if accepts(function, None, warmup=0, draws=0, rng=None):
        return function
    if accepts(function, *[None] * 4) or accepts(function, *[None] * 4, rng=None):
        return ClassicMetropolis(function)
    advice = "add --kernel" if accepts(function, *[None] * 3) else "see docs/python.md"
    raise InputError(
        f"{getattr(function, '__name__', 'the sampler')}{inspect.signature(function)} is neither a sampler "
        f"(target, *, warmup, draws, rng) nor (log_prob_fn, theta_init, proposal_cov, n_steps); {advice}"
    )


def accepts(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def run_chain(sampler: Sampler, evaluator: Evaluator, warmup: int, draws: int, rng: Generator) -> Array:
    seed_global_generators(rng)
    result = guarded(lambda: sampler(evaluator, warmup=warmup, draws=draws, rng=rng), evaluator)
    try:
        chain = np.array(result, dtype=float)
    except (TypeError, ValueError):
        raise WorkFailed(f"it returned a {type(result).__name__}, not an array of draws") from None
    # A classic function that stores too few rows is judged on what it stored: that is the bug to be found.
    expected = (min(draws, len(chain)) if isinstance(sampler, ClassicMetropolis) else draws, evaluator.dim)
    if chain.shape != expected:
        raise WorkFailed(f"it returned {'None' if result is None else f'shape {chain.shape}'}, not shape {expected}")
    return chain


def stack_chains(chains: list[Array]) -> Array:
    return np.array([chain[: min(map(len, chains))] for chain in chains])


def load(code: object) -> Any:
    return code.load() if isinstance(code, UserCode) else code


def _run(code: UserCode | Sampler, name: str, target: Target, draws: int, seed: int) -> Run:
    wall = time.perf_counter()
    sampler, evaluators = as_sampler(load(code)), [Evaluator(target) for _ in range(4)]
    target.constrain(target.initial_point(np.random.default_rng(0)))  # loads compiled code, off the clock
    start = time.perf_counter()
    pairs = zip(evaluators, chain_generators(seed, 4), strict=True)
    points = stack_chains([run_chain(sampler, evaluator, WARMUP, draws, rng) for evaluator, rng in pairs])
    values = target.constrain(points)
    end = time.perf_counter()
    values[~np.isfinite(points).all(axis=-1)] = np.nan  # a bound would hide an infinite coordinate
    evaluations = sum(evaluator.evaluations for evaluator in evaluators)
    stats = {"lp": np.array([[target.log_prob(x) for x in chain] for chain in points])}
    values[~np.isfinite(stats["lp"])] = np.nan  # a draw outside the support is as broken as a NaN
    # The harness cannot see where a plug-in's warm-up ends, so all of its time stands under sampling.
    seconds = Seconds(start - wall, 0.0, end - start, end - wall)
    return Run(name, target.parameters, values, stats, seconds, evaluations, identity=target.identity)


def _name_of(function: Any) -> str:
    if not isinstance(function, partial):
        return getattr(function, "__name__", type(function).__name__)
    simple = (f"{key}={value}" for key, value in function.keywords.items() if isinstance(value, str | int | float))
    return f"{_name_of(function.func)}({', '.join(simple)})".removesuffix("()")


@dataclass(frozen=True)
class PluginRow:
    name: str
    code: UserCode | Sampler
    time_limit: float | None

    @classmethod
    def of(cls, sampler: str | Sampler, time_limit: float | None) -> "PluginRow":
        code = UserCode.find(sampler) if isinstance(sampler, str) else sampler
        as_sampler(load(code))
        name = sampler if isinstance(sampler, str) else f"python:{_name_of(sampler)}"
        return cls(name, code, time_limit)

    @property
    def fingerprint(self) -> str:
        return self.code.fingerprint if isinstance(self.code, UserCode) else cloudpickle.dumps(self.code).hex()

    def timed(self, problem: Problem, seed: int, count_gradients: bool = True) -> Run:
        return self.longer(problem, 1000, seed)

    def longer(self, problem: Problem, draws: int, seed: int) -> Run:
        arguments = self.code, self.name, problem.target, draws, seed
        if self.time_limit is None:
            return _run(*arguments)
        with Worker() as worker:
            worker.call(None, _load_density, problem.target)
            return worker.call(self.time_limit, _run, *arguments)


def _load_density(target: Target) -> None:
    """A new process's imports are not the sampler's fault, so they come before its time limit starts."""
    target.log_prob(np.zeros(target.dim))
