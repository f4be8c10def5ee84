"""Metropolis-Hastings as one plain function. `pyinfer.sample(target, "mh")` adds tuning and several chains."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.diagnostics import acceptance_rate
from pyinfer.driver import sample
from pyinfer.parameters import Array


def metropolis_hastings(
    log_prob_fn: Callable[..., float],
    theta_init: ArrayLike,
    proposal_cov: ArrayLike,
    n_steps: int,
    args: tuple[Any, ...] = (),
    *,
    rng: np.random.Generator | int | None = None,
) -> tuple[Array, float]:
    """Run one untuned chain. Returns the state after each step, as (n_steps, dim), and the acceptance rate."""
    start = np.atleast_1d(theta_init)
    run = sample(
        lambda theta: log_prob_fn(theta, *args),
        "mh",
        chains=1,
        draws=n_steps,
        warmup=0,
        check=False,
        seed=rng,
        initial=start,
        proposal_cov=proposal_cov,
    )
    chain = run.draws[0]
    return chain, acceptance_rate(np.vstack([start, chain]))
