"""`sample` seeds and starts the chains, warms them up, draws, and keeps the clocks. `extend` goes on from a run."""

import copy
import inspect
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from loky import cpu_count

from pyinfer.chains import Chains, Plan, Tuned
from pyinfer.diagnostics import screen
from pyinfer.engine.density import EVALUATIONS, NANS, TRANSITIONS
from pyinfer.engine.frame import Frame
from pyinfer.engine.jit import is_compiled
from pyinfer.errors import ConvergenceWarning, InputError
from pyinfer.kernels.loop import STATISTICS, advance
from pyinfer.kernels.move import Hmc, Kernel, Nuts, Walk
from pyinfer.limits import MAX_CHAINS, MAX_STORED_VALUES, check_count, check_limit
from pyinfer.parameters import Array
from pyinfer.progress import Progress, in_background
from pyinfer.run import Run, Seconds
from pyinfer.target import Target
from pyinfer.warmup.approach import ABANDONMENT
from pyinfer.warmup.fit.laplace import survey
from pyinfer.warmup.modes.search import Climber
from pyinfer.warmup.recipes import RECIPES
from pyinfer.warmup.settings import SETTINGS
from pyinfer.warmup.state import Stage, State, run_stages

_core_count = cache(cpu_count)


def default_draws(sampler: str) -> int:
    return 10_000 if sampler == "mh" else 1_000


def sample(
    target: Target | Callable[[Array], float],
    sampler: str = "auto",
    *,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    seed: int | np.random.Generator | None = None,
    initial: Any = None,
    cores: int | None = None,
    progress: bool | None = None,
    check: bool = True,
    **options: Any,
) -> Run:
    """Draw from `target`: a `Target`, or a plain log density together with `initial`.

    `initial` is one constrained point (a vector or a dictionary), or one for each chain. `draws` and `warmup` count
    transitions of each chain. `progress` defaults to a bar on a terminal. `check` warns of draws that have not
    converged. `options` go to the sampler; docs/python.md lists them.
    """
    wall = time.perf_counter()
    stages = _stages(sampler, options)
    draws = default_draws(sampler) if draws is None else draws
    for name, value, least in ("chains", chains, 1), ("draws", draws, 1), ("warmup", warmup or 0, 0):
        check_count(name, value, least)
    check_limit("chains", chains, MAX_CHAINS)
    if not isinstance(target, Target) and isinstance(initial, Mapping):
        target = Target(target, names=list(initial), shapes={name: np.shape(value) for name, value in initial.items()})
    elif not isinstance(target, Target):
        target = Target(target, None if initial is None else np.atleast_1d(initial).shape[-1])
    _check_size(target, chains, max(draws, warmup or 0))

    rngs = chain_generators(seed, chains)
    with _running(target, rngs, cores, sampler, draws, progress) as (pool, bar):
        starts = _starts(target, initial, rngs)
        if sampler != "mh":
            target.check_gradient(starts)
        _load_kernels(pool, starts[0], sampler, quietly=progress is False)
        compiling = time.perf_counter() - wall
        fresh_start = target.initial_point if initial is None and target.initial is None else None

        def work() -> Run:
            began = pool.clock()
            for chain, start in zip(pool.members, starts, strict=True):
                chain.place(start, with_gradient=sampler != "mh")
            state = run_stages(State(pool, Frame.identity(target.dim), warmup, fresh_start), stages)
            assert state.kernel is not None
            bar.warmup_transitions, warming, tuning = pool.count(TRANSITIONS), pool.clock() - began, _describe(state)
            run = _draw(pool, sampler, Tuned(state.frame, state.kernel, state.jumps), draws, is_resumed=False)
            seconds = Seconds(
                compiling + pool.compile_seconds, warming, run.seconds.sampling, time.perf_counter() - wall
            )
            return replace(run, seconds=seconds, tuning=tuning, decisions=state.decisions, doubts=state.doubts)

        run = in_background(work, bar.refresh)
    return _checked(run) if check else run


def extend(
    target: Target, run: Run, draws: int, *, cores: int | None = None, progress: bool | None = None, check: bool = True
) -> Run:
    """`run` with `draws` more in each chain: the very draws that asking for them all at once would have given."""
    wall, state = time.perf_counter(), run.state
    if state is None:
        raise InputError("only a run that `sample` made can be extended")
    if not isinstance(target, Target) or target.identity != run.identity:
        raise InputError("a run can be extended only with the Target that it was sampled from")
    check_count("draws", draws, 1)
    _check_size(target, len(state.points), run.draws.shape[1] + draws)
    with _running(target, copy.deepcopy(list(state.generators)), cores, run.sampler, draws, progress) as (pool, bar):
        for chain, point in zip(pool.members, state.points, strict=True):
            chain.point[:] = point
        bar.warmup_transitions = 0
        pool.expect(run.seconds.sampling / run.draws.shape[1])
        more = in_background(lambda: _draw(pool, run.sampler, state.tuned, draws, is_resumed=True), bar.refresh)
    sampling, wall = run.seconds.sampling + more.seconds.sampling, run.seconds.wall + time.perf_counter() - wall
    longer = replace(
        run,
        draws=np.concatenate([run.draws, more.draws], axis=1),
        stats={name: np.concatenate([run.stats[name], values], axis=1) for name, values in more.stats.items()},
        seconds=replace(run.seconds, sampling=sampling, wall=wall),
        evaluations=(run.evaluations or 0) + (more.evaluations or 0),
        nan_rejections=run.nan_rejections + more.nan_rejections,
        state=more.state,
    )
    return _checked(longer) if check else longer


def _check_size(target: Target, chains: int, draws: int) -> None:
    check_limit(
        "chains x draws x columns", chains * draws * (target.layout.columns + len(STATISTICS)), MAX_STORED_VALUES
    )


@contextmanager
def _running(
    target: Target, rngs: list[np.random.Generator], cores: int | None, sampler: str, draws: int, progress: bool | None
) -> Iterator[tuple[Chains, Progress]]:
    cores = _core_count() if cores is None else cores
    check_count("cores", cores, 1)
    cores = min(cores, len(rngs))
    with ThreadPoolExecutor(cores) if target.density.is_thread_safe and cores > 1 else nullcontext() as threads:
        pool = Chains(target, rngs, threads, cores)
        bar = Progress(pool, sampler, len(rngs) * draws, progress)
        try:
            yield pool, bar
        finally:
            pool.stop()
            bar.close()


def _draw(pool: Chains, sampler: str, tuned: Tuned, draws: int, is_resumed: bool) -> Run:
    target, began = pool.target, pool.clock()
    spare = target.transform.written_columns - target.dim
    window = pool.go_on(tuned, draws, spare, is_resumed)
    target.transform.constrain_in_place(window.draws)
    seconds = Seconds(sampling=pool.clock() - began)
    values, stats = target.layout.with_derived(window.draws), _statistics(window.statistics, tuned)
    counts = pool.count(EVALUATIONS), pool.count(NANS)
    return Run(
        sampler, target.parameters, values, stats, seconds, *counts, identity=target.identity, state=pool.state(tuned)
    )


def _checked(run: Run) -> Run:
    if reasons := screen(run):
        warnings.warn(f"{run.sampler} has not converged: {'; '.join(reasons)}", ConvergenceWarning, stacklevel=3)
    return run


def chain_generators(seed: int | np.random.Generator | None, chains: int) -> list[np.random.Generator]:
    """Independent streams, one a chain. A chain's first use of its stream is its starting point."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        check_count("seed", seed, 0)
    return np.random.default_rng(seed).spawn(chains)


def _stages(name: str, options: dict[str, Any]) -> list[Stage]:
    if not isinstance(name, str) or name not in RECIPES:
        raise InputError(f"unknown sampler {name!r}; choose from {', '.join(RECIPES)}")
    known = list(inspect.signature(RECIPES[name]).parameters)
    if unknown := set(options) - set(known):
        raise InputError(f"{name} has no option {', '.join(sorted(unknown))}; it takes {', '.join(known) or 'none'}")
    return RECIPES[name](**options)


def _starts(target: Target, initial: Any, rngs: list[np.random.Generator]) -> list[Array]:
    if initial is None:
        return [target.initial_point(rng) for rng in rngs]
    points = np.atleast_2d(target.pack(initial))
    if points.ndim > 2 or len(points) not in (1, len(rngs)):
        raise InputError(f"initial must be one point or one for each of {len(rngs)} chains, not {points.shape}")
    starts = target.unconstrain(points)
    for point, start in zip(points, starts, strict=True):
        if not np.isfinite(value := target.log_prob(start)):
            raise InputError(f"bad start: the log density is {value} at {point}")
    return list(np.broadcast_to(starts, (len(rngs), target.dim)))


def _load_kernels(pool: Chains, start: Array, sampler: str, quietly: bool) -> None:
    """Compile or load all machine code now, so that none of that lands on a sampler's clock."""
    if not (quietly or is_compiled(advance)):
        print("Compiling the samplers. This takes half a minute, once.", file=sys.stderr)
    frame, nothing = Frame.linear(start.copy(), np.ones(pool.dim)), np.empty((0, pool.dim))
    pool.members[0].advance(Plan(frame, Kernel(Walk(1.0)).pack()), nothing, nothing, nothing)
    frame.whitened(nothing, nothing)
    if pool.dim <= SETTINGS.search.up_to:
        Climber(pool.members[0]).climb(nothing, [], is_thorough=True)
    if sampler == "auto":
        survey(pool.members[0], np.empty((0, 1)))
        frame.to_model(nothing)
    pool.target.constrain(start)


def _statistics(table: Array, tuned: Tuned) -> dict[str, Array]:
    kept, kernel = {"lp", "acceptance_rate", "step_size", *["mode"] * bool(tuned.jumps)}, tuned.kernel
    if not (isinstance(kernel.main, Walk) or isinstance(kernel.backup, Walk)):
        kept |= {"energy", "energy_error", "n_steps", "diverging"}
    if isinstance(kernel.main, Nuts):
        kept.add("tree_depth")
    kinds = {"diverging": bool, "n_steps": np.int32, "tree_depth": np.int8, "mode": np.int16}
    return {name: table[..., i].astype(kinds.get(name, float)) for i, name in enumerate(STATISTICS) if name in kept}


def _describe(state: State) -> dict[str, Any]:
    assert state.kernel is not None
    move = state.kernel.main
    description = {
        "warmup": state.transitions,
        "kernel": state.kernel.name,
        "step_size": getattr(move, "step", 1.0),
        "metric": state.frame.metric,
        "bends": state.frame.bends,
        "restarts": sum(decision.stage == ABANDONMENT for decision in state.decisions),
    }
    if state.jumps:
        description["mode_weights"] = state.jumps.mixture.weights.tolist()
    return description | ({"integration_time": move.time} if isinstance(move, Hmc) and move.jitter else {})
