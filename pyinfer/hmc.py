"""HMC as one plain function. `pyinfer.sample(target, "hmc")` adds tuning and several chains."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.diagnostics import acceptance_rate
from pyinfer.driver import sample
from pyinfer.parameters import Array
from pyinfer.target import Target


def hamiltonian_monte_carlo(
    log_prob_fn: Callable[..., float],
    theta_init: ArrayLike,
    step_size: float,
    n_leapfrog: int,
    n_steps: int,
    args: tuple[Any, ...] = (),
    *,
    grad_fn: Callable[..., ArrayLike] | None = None,
    rng: np.random.Generator | int | None = None,
) -> tuple[Array, float, Array]:
    """Run one untuned chain with unit mass, using finite differences if `grad_fn` is not given.

    Returns the state after each step, the acceptance rate, and each proposal's energy error.
    """
    start = np.atleast_1d(theta_init)
    grad = None if grad_fn is None else lambda theta: grad_fn(theta, *args)
    target = Target(lambda theta: log_prob_fn(theta, *args), grad=grad, initial=start)
    run = sample(
        target,
        "hmc",
        chains=1,
        draws=n_steps,
        warmup=0,
        check=False,
        seed=rng,
        step_size=step_size,
        n_leapfrog=n_leapfrog,
    )
    chain = run.draws[0]
    return chain, acceptance_rate(np.vstack([start, chain])), run.stats["energy_error"][0]
