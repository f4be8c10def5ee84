"""`auto` beside nautilus and pocoMC, under one flat prior on a box: `mode_peers [SEEDS]`. Install those two first."""

import sys
import time

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import pyinfer
from benchmarks.multimodal import SHAPES, Multimodal
from pyinfer.parameters import Array

NAMES = "unequal, 2-d", "three labels, 6-d"
EDGE = 4.0  # of the box, which holds all the mass

Result = tuple[Array, Array, float, int]  # points, their weights, log Z, density calls


def auto(posterior: Multimodal, seed: int) -> Result:
    """On the same Python function that the peers get, and so with no gradient."""
    calls = []

    def density(x: Array) -> float:
        calls.append(None)
        return posterior.target.log_prob(x) - posterior.dim * np.log(2 * EDGE)

    target = pyinfer.Target(density, posterior.dim, bounds=[(-EDGE, EDGE)] * posterior.dim)
    run = pyinfer.sample(target, seed=seed, cores=1, progress=False)
    points = run.draws.reshape(-1, posterior.dim)
    return points, np.ones(len(points)), pyinfer.log_evidence(target, run).value, len(calls)


def nautilus(posterior: Multimodal, seed: int) -> Result:
    from nautilus import Sampler

    sampler = Sampler(lambda u: EDGE * (2 * u - 1), posterior.target.log_prob, n_dim=posterior.dim, seed=seed)
    sampler.run()
    points, log_weights, _ = sampler.posterior()
    return points, np.exp(log_weights), sampler.log_z, sampler.n_like


def pocomc(posterior: Multimodal, seed: int) -> Result:
    from pocomc import Prior, Sampler

    sampler = Sampler(
        Prior([stats.uniform(-EDGE, 2 * EDGE)] * posterior.dim), posterior.target.log_prob, random_state=seed
    )
    sampler.run(progress=False)
    points, weights, *_ = sampler.posterior()
    return points, weights, sampler.evidence()[0], sampler.calls


if __name__ == "__main__":
    print("| Posterior | Sampler | Calls | CPU seconds | Error of a mass | Error of log Z |\n" + "|---" * 6 + "|")
    for name in NAMES:
        posterior = Multimodal(SHAPES[name]())
        auto(posterior, 99)  # compiles
        for sampler in auto, nautilus, pocomc:
            rows = []
            for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
                with threadpool_limits(1):
                    start = time.process_time()
                    points, weights, log_z, calls = sampler(posterior, seed)
                    seconds = time.process_time() - start
                errors = np.average(posterior.shares(points), axis=0, weights=weights) - posterior.masses
                rows.append([calls, seconds, np.mean(errors**2), (log_z + posterior.dim * np.log(2 * EDGE)) ** 2])
            calls, seconds, of_mass, of_z = np.mean(rows, axis=0)
            cells = f"{calls:,.0f}", f"{seconds:.3g}", f"{np.sqrt(of_mass):.4f}", f"{np.sqrt(of_z):.4f}"
            print(f"| {name} | {sampler.__name__} | {' | '.join(cells)} |", flush=True)
