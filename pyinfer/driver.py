"""`sample`: seeds and starts the chains, warms them up, draws, and keeps the clocks."""

import inspect
import sys
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
from loky import cpu_count
from tqdm.auto import tqdm

from pyinfer.diagnostics import screen
from pyinfer.engine.density import EVALUATIONS, NANS, TRANSITIONS
from pyinfer.engine.frame import diagonal_frame, whitened
from pyinfer.engine.jit import is_compiled
from pyinfer.errors import ConvergenceWarning, InputError
from pyinfer.kernels.loop import STATISTICS, Kernel, advance
from pyinfer.kernels.move import HMC, NUTS, WALK, Move
from pyinfer.limits import MAX_CHAINS, MAX_STORED_VALUES, check_count, check_limit
from pyinfer.parameters import Array
from pyinfer.run import Run, Seconds
from pyinfer.target import Target
from pyinfer.tuning.adaptation import Tuned
from pyinfer.tuning.auto import warm_up_auto
from pyinfer.tuning.chains import Chains
from pyinfer.tuning.laplace import survey
from pyinfer.tuning.plain import warm_up_hmc, warm_up_mh, warm_up_nuts
from pyinfer.tuning.stragglers import climb_basin

SAMPLERS: dict[str, Callable[..., Tuned]] = {
    "auto": warm_up_auto,
    "nuts": warm_up_nuts,
    "hmc": warm_up_hmc,
    "mh": warm_up_mh,
}
_KERNEL_NAMES = ("random walk", "hmc", "nuts", "independence")
_core_count = cache(cpu_count)
T = TypeVar("T")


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
    warm_up = _find_sampler(sampler, options)
    draws = default_draws(sampler) if draws is None else draws
    cores = _core_count() if cores is None else cores
    for name, value, least in ("chains", chains, 1), ("draws", draws, 1), ("warmup", warmup or 0, 0):
        check_count(name, value, least)
    check_count("cores", cores, 1)
    check_limit("chains", chains, MAX_CHAINS)
    if not isinstance(target, Target) and isinstance(initial, Mapping):
        target = Target(target, names=list(initial), shapes={name: np.shape(value) for name, value in initial.items()})
    elif not isinstance(target, Target):
        target = Target(target, None if initial is None else np.atleast_1d(initial).shape[-1])
    columns = target.columns + len(STATISTICS)
    check_limit("chains x draws x columns", chains * max(draws, warmup or 0) * columns, MAX_STORED_VALUES)

    rngs = chain_generators(seed, chains)
    cores = min(cores, chains)
    with ThreadPoolExecutor(cores) if target.is_thread_safe and cores > 1 else nullcontext() as threads:
        pool = Chains(target, rngs, threads, cores)
        starts = _starts(target, initial, rngs)
        pool.fresh_start = target.initial_point if initial is None and target.initial is None else None
        if sampler != "mh":
            target.check_gradient(starts)
        _load_kernels(pool, starts[0], sampler, quietly=progress is False)
        compiling = time.perf_counter() - wall
        bar = _Progress(pool, sampler, chains * draws, progress)

        def work() -> Run:
            began = pool.clock()
            with np.errstate(all="ignore"):  # early windows and far-out points overflow as a matter of course
                for chain, start in zip(pool.members, starts, strict=True):
                    chain.place(start, with_gradient=sampler != "mh")
                frame, kernel = warm_up(pool, warmup, **options)
                bar.warmup_transitions = warmup_transitions = pool.count(TRANSITIONS)
                warmed = pool.clock()
                spare = target.written_columns - target.dim
                window = pool.advance(frame, kernel, draws, keep_gradients=False, spare=spare)
                target.constrain_in_place(window.draws)
                sampled = pool.clock()
                values = target.with_derived(window.draws)
            seconds = Seconds(compiling, warmed - began, sampled - warmed, time.perf_counter() - wall)
            return Run(
                sampler,
                target.parameters,
                values,
                _statistics(window.statistics, kernel),
                seconds,
                pool.count(EVALUATIONS),
                pool.count(NANS),
                _describe(Tuned(frame, kernel), warmup_transitions // chains)
                | {"restarts": len(pool.abandoned), "abandoned": pool.abandoned},
                target.identity,
            )

        try:
            run = _in_background(work, bar.refresh)
        finally:
            pool.stop()
            bar.close()
    if check and (reasons := screen(run)):
        warnings.warn(f"{sampler} has not converged: {'; '.join(reasons)}", ConvergenceWarning, stacklevel=2)
    return run


def chain_generators(seed: int | np.random.Generator | None, chains: int) -> list[np.random.Generator]:
    """Independent streams, one a chain. A chain's first use of its stream is its starting point."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        check_count("seed", seed, 0)
    return np.random.default_rng(seed).spawn(chains)


def _find_sampler(name: str, options: dict[str, Any]) -> Callable[..., Tuned]:
    if not isinstance(name, str) or name not in SAMPLERS:
        raise InputError(f"unknown sampler {name!r}; choose from {', '.join(SAMPLERS)}")
    known = list(inspect.signature(SAMPLERS[name]).parameters)[2:]
    if unknown := set(options) - set(known):
        raise InputError(f"{name} has no option {', '.join(sorted(unknown))}; it takes {', '.join(known) or 'none'}")
    return SAMPLERS[name]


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
    frame, idle, nothing = (diagonal_frame(start.copy(), np.ones(pool.dim)), Move(WALK, 1.0), np.empty((0, pool.dim)))
    pool.members[0].advance(frame, Kernel(idle, idle), nothing, nothing, nothing)
    whitened(frame, nothing, nothing)
    climb_basin(pool.members[0], is_dry_run=True)
    if sampler == "auto":
        survey(pool.members[0], np.empty((0, 1)))
    pool.target.constrain(start)


def _in_background(work: Callable[[], T], meanwhile: Callable[[], None]) -> T:
    """Run `work` off the main thread, which stays free to take Ctrl-C: compiled code and callbacks cannot."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        with suppress(TimeoutError):
            outcome.exception(timeout=0.2)
        if not outcome.done():
            meanwhile()
    return outcome.result()


class _Progress:
    """A bar that appears only once a run has lasted a moment."""

    def __init__(self, pool: Chains, sampler: str, total: int, show: bool | None) -> None:
        self._pool, self._sampler, self._total, self._show = pool, sampler, total, show
        self._bar: Any = None
        self.warmup_transitions: int | None = None

    def refresh(self) -> None:
        if self._show is False:  # even a hidden bar makes a process-wide lock, which a killed worker would leak
            return
        if self._bar is None:
            hidden = False if self._show else None
            self._bar = tqdm(desc=f"{self._sampler} warm-up", unit=" draws", leave=False, disable=hidden)
        if self.warmup_transitions is not None and self._bar.total is None:
            self._bar.set_description(self._sampler, refresh=False)
            self._bar.reset(self._total)
        self._bar.update(self._pool.count(TRANSITIONS) - (self.warmup_transitions or 0) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _statistics(table: Array, kernel: Kernel) -> dict[str, Array]:
    kept = {"lp", "acceptance_rate", "step_size"}
    if WALK not in (kernel.main.kind, kernel.backup.kind):
        kept |= {"energy", "energy_error", "n_steps", "diverging"}
    if kernel.main.kind == NUTS:
        kept.add("tree_depth")
    kinds = {"diverging": bool, "n_steps": np.int32, "tree_depth": np.int8}
    return {name: table[..., i].astype(kinds.get(name, float)) for i, name in enumerate(STATISTICS) if name in kept}


def _describe(tuned: Tuned, warmup: int) -> dict[str, Any]:
    frame, kernel = tuned
    rank = frame.stretch.size
    description = {
        "warmup": warmup,
        "kernel": _KERNEL_NAMES[kernel.main.kind],
        "step_size": kernel.main.step,
        "metric": "diag" if rank == 0 else "dense" if rank == frame.scale.size else f"rank {rank}",
        "bends": frame.drivers.size,
    }
    if kernel.main.kind == HMC and kernel.main.jitter:
        description["integration_time"] = kernel.main.length
    return description
