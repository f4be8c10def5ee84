"""A function with the classroom signature of `metropolis_hastings`, as a sampler."""

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from compare.rows.guard import guarded
from compare.workers import OutOfTime, WorkFailed
from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator


@dataclass
class ClassicMetropolis:
    """Such a function needs a proposal, so warm-up calls it in rounds and fits one to what it returns."""

    function: Callable[..., Any]
    _thinning_and_burn_in: tuple[float, float] | None = field(default=None, init=False)

    def __call__(self, target: Evaluator, *, warmup: int, draws: int, rng: Generator) -> Array:
        # All chains share a start, so that a seed fixed inside the function shows as duplicated chains.
        x, covariance = target.initial_point(np.random.default_rng(0)), np.eye(target.dim) / target.dim
        for steps in np.geomspace(max(warmup // 20, 20), max(warmup, 20), 12).astype(int):
            chain = self._draw(target, x, covariance, int(steps), rng)
            if not np.isfinite(chain).all() or np.abs(chain).max() > 1e100:
                break
            x, moves = chain[-1], np.diff(chain, axis=0).any(axis=1).sum()
            if moves < 0.05 * steps:
                covariance = covariance / 16
            elif moves > 10 * target.dim:
                fitted = np.atleast_2d(np.cov(chain[len(chain) // 4 :].T)) * 2.38**2 / target.dim
                covariance = 0.9 * fitted + 0.1 * covariance
        return self._draw(target, x, covariance, draws, rng)[-draws:]

    def _draw(self, target: Evaluator, x: Array, covariance: Array, rows: int, rng: Generator) -> Array:
        """`rows` draws, or fewer if the function fails to store its rejections."""
        thinning, burn_in = self._thinning_and_burn_in or (1.0, 0.0)
        chain = self._call(target.log_prob, x, covariance, math.ceil(thinning * rows + burn_in), rng)
        if len(chain) < rows - 1 and self._thinning_and_burn_in is None:
            self._thinning_and_burn_in = self._find_dropped_rows(x, covariance, rng)
            return self._draw(target, x, covariance, rows, rng)
        return chain if len(chain) else x[None]

    def _find_dropped_rows(self, x: Array, covariance: Array, rng: Generator) -> tuple[float, float]:
        """A flat density rejects nothing, so rows that are missing there are left out on purpose."""
        for steps in 200, 2_000, 20_000, 200_000:
            try:
                short, long = (len(self._call(lambda _: 0.0, x, covariance, n, rng)) for n in (steps, 2 * steps))
            except OutOfTime:
                raise
            except WorkFailed:
                break
            if 0 < short < long:
                thinning = steps / (long - short)
                return thinning, max(0.0, steps - thinning * short)
        return 1.0, 0.0

    def _call(
        self, log_prob: Callable[[Array], float], x: Array, covariance: Array, steps: int, rng: Generator
    ) -> Array:
        names = inspect.signature(self.function).parameters
        offered = {"rng": rng} | dict.fromkeys(["seed", "random_seed", "random_state"], int(rng.integers(2**31)))
        offered |= dict.fromkeys(["burn_in", "burnin", "n_burn", "burn"], 0)
        keywords = {name: value for name, value in offered.items() if name in names}
        called = f"it was called as f(log_prob_fn, theta_init, proposal_cov, {steps}), with a matrix for proposal_cov"
        try:
            result = guarded(lambda: self.function(log_prob, x.copy(), covariance.copy(), steps, **keywords))
        except WorkFailed as failure:
            raise type(failure)(f"{failure}; {called}") from failure
        # The chain may stand alone, or anywhere among the acceptance rate and other extras.
        parts = (
            list(result.values()) if isinstance(result, dict) else result if isinstance(result, tuple | list) else []
        )
        for part in [result, *parts[:6]]:
            with suppress(TypeError, ValueError):
                chain = np.asarray(part, dtype=float)
                if chain.shape[1:] == x.shape or chain.shape == (0,):
                    return chain.reshape(-1, x.size)
        raise WorkFailed(f"it returned no chain of shape ({steps}, {x.size}); {called}")
