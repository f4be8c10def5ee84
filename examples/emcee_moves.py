"""Two of emcee's moves, unmodified, as samplers for `pyinfer validate`."""

import emcee
import numpy as np


def run(move, target, warmup, draws, rng):
    if target.dim > 10:
        raise ValueError("it would need too many walkers, as only one is kept")
    walkers = max(12, 2 * target.dim + 4)
    ensemble = emcee.EnsembleSampler(walkers, target.dim, target.log_prob, moves=move)
    ensemble.random_state = np.random.RandomState(rng.integers(2**32)).get_state()
    starts = np.array([target.initial_point(rng) for _ in range(walkers)])
    ensemble.run_mcmc(starts, warmup + draws)
    return ensemble.get_chain(discard=warmup)[:, 0]  # walkers depend on each other, so one is the chain


def stretch(target, *, warmup, draws, rng):
    return run(emcee.moves.StretchMove(), target, warmup, draws, rng)


def snooker(target, *, warmup, draws, rng):
    return run(emcee.moves.DESnookerMove(), target, warmup, draws, rng)
