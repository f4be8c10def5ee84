"""One trial: a sampler or a kernel, on one exact target, for a given number of density calls."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr

from compare.judge.differences import Differences
from compare.rows.guard import TimedEvaluator, guarded
from compare.rows.plugin import (
    as_sampler,
    load,
    run_chain,
    seed_global_generators,
    stack_chains,
)
from compare.user_code import UserCode
from compare.validation.features import MARGINS, block_means, labels
from compare.validation.targets import TARGETS, Entry, ExactTarget, exact_target
from compare.workers import WorkFailed
from pyinfer.diagnostics import MAX_RHAT, arviz, find_faults, find_twins, mcse_of_mean
from pyinfer.driver import chain_generators, sample
from pyinfer.parameters import Array, Parameter
from pyinfer.run import Run
from pyinfer.warmup.recipes import RECIPES

PATHS, CHAINS = 300, 8
LEAST_CHAIN_ESS = 100
WARMUP = 400
BURN_IN = 0.1  # of each chain; at LEAST_CHAIN_ESS that is ten times as long as it remembers its start
LEAST_DRAWS = 250
MEMORY_Z = 5.2  # the correlation of a path's ends, in errors; a little more where there are more to look at
MAX_VALUES = 40_000_000
Subject = str | UserCode | Callable[..., Any]


@dataclass
class Trial:
    evaluations: int = 0
    transitions: int = 0
    seconds: float = 0.0
    fault: str = ""  # broken beyond doubt
    stuck: str = ""  # why nothing can be said; a fault on the unit normal if `is_frozen`
    is_frozen: bool = False
    excuse: str = ""  # why a difference would be no proof of bias
    shares_a_seed: bool = False
    lost_rows: bool = False
    differences: Differences | None = None  # set if their errors can be trusted
    ess: float = 0.0
    mean_score: float = 0.0
    mean_square: float = 1.0  # of the scores
    repeat_share: float = 0.0
    setup_evaluations: int = field(default=0, repr=False)  # those of warm-up, which do not grow with the draws


def run_trial(
    subject: Subject, is_kernel: bool, where: str | Entry, budget: int, earlier: Trial | None, seed: int, seconds: float
) -> Trial:
    """`earlier` says what a transition costs; without it a short pilot finds out."""
    entry, target = (TARGETS[where], exact_target(where)) if isinstance(where, str) else (where, where.make())
    start = time.monotonic()
    trial = earlier or _attempt(subject, is_kernel, entry, target, 0, seed + 1, start + seconds)
    cost = max(1.0, (trial.evaluations - trial.setup_evaluations) / trial.transitions)
    transitions = int(min(budget / cost, MAX_VALUES / target.dim))
    if earlier or (not trial.fault and (is_kernel or transitions > 1.5 * trial.transitions)):
        deadline, start = start + seconds, time.monotonic()
        trial = _attempt(subject, is_kernel, entry, target, transitions, seed, deadline)
    trial.seconds = time.monotonic() - start
    return trial


def _attempt(
    subject: Subject, is_kernel: bool, entry: Entry, target: ExactTarget, transitions: int, seed: int, deadline: float
) -> Trial:
    evaluator = TimedEvaluator(target.target, deadline)
    if is_kernel:
        paths = PATHS if transitions else 10
        points = _exact_start_paths(load(subject), target, evaluator, paths, max(4, transitions // paths), seed)
        trial = Trial(max(1, evaluator.evaluations), points[:, 1:, 0].size)
    else:
        draws = max(LEAST_DRAWS, transitions // CHAINS)
        points, evaluations = _chains(subject, evaluator, draws, seed)
        trial = Trial(max(1, evaluations), CHAINS * draws, setup_evaluations=evaluations * WARMUP // (WARMUP + draws))
        trial.lost_rows = points.shape[1] < draws - 1

    z = target.scores(points)
    if not np.isfinite(points).all() or np.isnan(z).any():
        bad = points[~np.isfinite(points + z).all(axis=-1)][0]
        trial.fault = (
            f"it returned {np.array2string(bad, precision=4, threshold=6)}, where the density is zero or undefined"
        )
        return trial
    trial.mean_score, trial.mean_square = (float(np.mean(z[:, z.shape[1] // 2 :] ** power)) for power in (1, 2))
    trial.repeat_share = 1 - float(np.diff(points, axis=1).any(axis=-1).mean())
    if is_kernel:
        _judge_paths(trial, z, target)
    else:
        _judge_chains(trial, z[:, int(BURN_IN * z.shape[1]) :], entry, target)
    return trial


def _chains(subject: Subject, evaluator: TimedEvaluator, draws: int, seed: int) -> tuple[Array, int]:
    if isinstance(subject, str) and subject in RECIPES:
        run = sample(
            evaluator.target, subject, chains=CHAINS, draws=draws, seed=seed, cores=1, progress=False, check=False
        )
        return evaluator.target.unconstrain(run.draws[..., : evaluator.dim]), run.evaluations or 0
    sampler = as_sampler(load(subject))
    chains = [run_chain(sampler, evaluator, WARMUP, draws, rng) for rng in chain_generators(seed, CHAINS)]
    return stack_chains(chains), evaluator.evaluations


def _exact_start_paths(
    kernel: Callable[..., Any], target: ExactTarget, evaluator: TimedEvaluator, paths: int, length: int, seed: int
) -> Array:
    """(path, step, coordinate), with the exact start as step 0."""
    rng, shape = np.random.default_rng(seed), (evaluator.dim,)
    seed_global_generators(rng)
    points = np.empty((paths, length + 1, evaluator.dim))
    points[:, 0] = target.exact_draws(rng, paths)

    def walk() -> None:
        for path in points:
            x = path[0].copy()
            for step in range(1, length + 1):
                x = kernel(evaluator, x, rng)
                if getattr(x, "shape", None) != shape:
                    if not isinstance(x, list) or np.shape(x) != shape:
                        found = f"shape {x.shape}" if hasattr(x, "shape") else f"a {type(x).__name__}"
                        raise WorkFailed(f"it returned {found}, not the next point, of shape {shape}")
                    x = np.array(x, dtype=float)
                path[step] = x

    guarded(walk, evaluator)
    return points


def _differences(target: ExactTarget, means: Array, errors: Array) -> Differences:
    (kinds, names), (expected, its_errors) = map(np.array, labels(target.dim)), target.expected
    margins = np.array([MARGINS[kind] for kind in kinds])
    return Differences(kinds, names, means - expected, errors, its_errors + np.zeros(means.size), margins)


def _least_ess(errors: Array, dim: int) -> float:
    """Over each score and its square, whose exact variances are 1 and 2."""
    return float(np.min(np.repeat([1, 2], dim) / np.maximum(errors[: 2 * dim], 1e-9) ** 2))


def _judge_paths(trial: Trial, z: Array, target: ExactTarget) -> None:
    """A kernel that keeps its target leaves every step of every path exact, and paths are independent.

    So each path's average is one independent observation with a known mean, however slowly the kernel mixes.
    """
    averages = np.array([block_means(path[1:], 1)[0] for path in z])
    means, errors = averages.mean(axis=0), averages.std(axis=0, ddof=1) / np.sqrt(len(z))
    with np.errstate(all="ignore"):  # widen the errors from a t's to a normal's
        t = np.abs(means / errors)
        errors *= np.nan_to_num(np.clip(t / -ndtri(stdtr(len(z) - 1, -t)), 1, None), nan=1.0)
    trial.differences, trial.ess = _differences(target, means, errors), _least_ess(errors, target.dim)

    # A kernel that stands still, or keeps the radius, passes every test of invariance.
    ends = np.concatenate(
        [z[:, [0, -1]], z[:, [0, -1]] ** 2, (z[:, [0, -1]] ** 2).sum(axis=-1, keepdims=True)], axis=-1
    )
    ends = ends - ends.mean(axis=0)
    with np.errstate(all="ignore"):
        memory = np.nanmax(np.abs((ends[:, 0] * ends[:, 1]).mean(axis=0)) / ends.std(axis=0).prod(axis=0), initial=0)
    trial.is_frozen = trial.repeat_share == 1
    if memory > (MEMORY_Z + 0.25 * np.log(target.dim / 2)) / np.sqrt(PATHS):
        trial.stuck = (
            f"it barely moves: after {z.shape[1] - 1:,} steps a path's correlation with its start is {memory:.2f}"
        )


def _judge_chains(trial: Trial, z: Array, entry: Entry, target: ExactTarget) -> None:
    faults = find_faults(Run("trial", (Parameter("x", (target.dim,)),), z))
    if faults and trial.repeat_share < 1 and find_twins(z):
        trial.fault, trial.shares_a_seed = faults[0], True
        return
    if faults or z.shape[1] < 20:
        trial.stuck, trial.is_frozen = (faults or ["it stored almost no draws"])[0], trial.repeat_share == 1
        return
    # (feature, chain, block). Each chain tunes itself, so each can be wrong in its own way: judge the mixing within
    # chains, and take the larger of the errors from within them and from between them.
    blocks = np.array([block_means(chain, 250) for chain in z]).transpose(2, 0, 1)
    with np.errstate(all="ignore"):
        deviations = blocks - blocks.mean(axis=-1, keepdims=True)
        within, between = mcse_of_mean(deviations), blocks.mean(axis=-1).std(axis=-1, ddof=1) / np.sqrt(len(z))
        thinned = z[:, :: max(1, z.shape[1] // 1000)].transpose(2, 0, 1)
        moments = np.concatenate([thinned, np.abs(thinned)])
        rhat = float(np.max(arviz().rhat(moments, method="split")))
        rhat_within = float(np.max(arviz().rhat(moments - moments.mean(axis=-1, keepdims=True), method="split")))
        sizes = np.concatenate([z.var(axis=1), (z * z).var(axis=1)], axis=1).mean(axis=0)
        ess_within = float(np.min(sizes / within[: sizes.size] ** 2))
    errors = np.fmax(within, between)
    trial.ess = min(_least_ess(errors, target.dim), ess_within)
    trial.excuse = entry.out_of_reach(z)
    # On a hard target, chains that differ may each be right but unfinished, as particles are that have yet to spread.
    is_mixed = rhat_within < MAX_RHAT and (entry.is_core or rhat < MAX_RHAT)
    if is_mixed and ess_within >= LEAST_CHAIN_ESS * len(z):
        trial.differences = _differences(target, blocks.mean(axis=(1, 2)), errors)
    if trial.differences is None or not rhat < MAX_RHAT:
        trial.stuck = trial.excuse or f"it mixes too slowly: R-hat {rhat:.3f}, ESS {trial.ess:,.0f}"
