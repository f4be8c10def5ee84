"""`auto` and nutpie on a scaled normal of 10 to 10,000 dimensions, both on Stan's density."""

import timeit
import tracemalloc
from functools import partial

import numba
import numpy as np

from benchmarks.side_by_side import compare_rows
from compare.backends.stan.in_process import stan_target
from compare.backends.stan.program import Program
from compare.problem import Problem
from pyinfer.driver import sample
from pyinfer.engine.density import Density
from pyinfer.engine.pointers import call_for_float
from pyinfer.parameters import Array
from pyinfer.target import Target
from pyinfer.target.evaluator import Evaluator

CODE = "data { int D; vector[D] sd_of; } parameters { vector[D] x; } model { x ~ normal(0, sd_of); }"


@numba.njit
def call_alone(density: Density, x: Array, count: int) -> None:
    gradient = np.empty(x.size)
    for _ in range(count):
        call_for_float(density.address, (x, gradient, density.data))


def report_overhead(target: Target) -> None:
    """What our kernels add to each gradient: a long run's time for each, less that of Stan's density alone."""
    evaluator, x, count = Evaluator(target), np.ones(target.dim), 200_000
    alone = min(timeit.repeat(lambda: call_alone(evaluator.density, x, count), number=1, repeat=5)) / count
    for sampler in "auto", "nuts", "hmc":
        run = sample(target, sampler, draws=50_000, seed=0, cores=1, progress=False, check=False)
        transforms = min(timeit.repeat(partial(target.constrain, run.draws), number=1, repeat=3))
        each = (run.seconds.sampling - transforms) / run.stats["n_steps"].sum()
        print(f"{sampler} adds {1e6 * (each - alone):.2f} us to a gradient of {1e6 * alone:.2f} us")


if __name__ == "__main__":
    for dim in 10, 1_000, 10_000:
        program = Program(CODE, {"D": dim, "sd_of": np.geomspace(0.01, 100, dim)})
        target = stan_target(program)
        if dim == 10:
            report_overhead(target)
        tracemalloc.start()
        sample(target, seed=0, cores=1, progress=False, check=False)
        title = f"{dim:,} dimensions (auto's peak memory {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB)"
        tracemalloc.stop()
        problem = Problem("normal", title, target, {"plain": program})
        compare_rows(title, problem, ["auto", "peer-nutpie-diag"], seeds=3 if dim < 10_000 else 1)
