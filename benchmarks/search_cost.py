"""What the search for modes costs `auto` where there is one mode: `search_cost POSTERIORDB NAME ...`."""

import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits

import pyinfer
from compare.problems import REGISTRY, load_problem
from compare.problems.posteriordb import load_posterior
from pyinfer.diagnostics import smallest_ess

SEEDS = 5


def measure(target: pyinfer.Target, seed: int, effort: int) -> tuple[float, float]:
    """Density calls, and ESS for each second of the processor."""
    start = time.process_time()
    run = pyinfer.sample(target, seed=seed, cores=1, progress=False, check=False, search_effort=effort)
    seconds = time.process_time() - start
    return run.evaluations or 0, smallest_ess(run) / seconds


if __name__ == "__main__":
    print("| Posterior | Calls | ESS per second |\n|---|---|---|")
    speeds = []
    for name in sys.argv[2:]:
        target = (load_problem(name) if name in REGISTRY else load_posterior(Path(sys.argv[1]), name)).target
        with threadpool_limits(1):
            measure(target, SEEDS, 1)
            without, searching = np.median([[measure(target, s, e) for e in (0, 1)] for s in range(SEEDS)], axis=0)
        calls, speed = searching / without
        speeds += [] if name in REGISTRY else [speed]
        print(f"| {name} | {calls:.2f} | {speed:.2f} |", flush=True)
    print(f"\nESS per second on posteriordb: geometric mean {geometric_mean(speeds):.2f}, least {min(speeds):.2f}.")
