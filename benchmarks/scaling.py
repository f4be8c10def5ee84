"""`auto` and nutpie on a scaled normal of 10 to 10,000 dimensions, both on Stan's density."""

import tracemalloc

import numpy as np

from benchmarks.side_by_side import compare_rows
from compare.problems import Problem
from compare.stan_side.in_process import StanTarget
from compare.stan_side.program import Program
from pyinfer.driver import sample

CODE = "data { int D; vector[D] sd_of; } parameters { vector[D] x; } model { x ~ normal(0, sd_of); }"

if __name__ == "__main__":
    for dim in 10, 1_000, 10_000:
        program = Program(CODE, {"D": dim, "sd_of": np.geomspace(0.01, 100, dim)})
        target = StanTarget(program)
        sample(target, "mh", warmup=0, draws=1, check=False)
        tracemalloc.start()
        sample(target, seed=0, cores=1, progress=False, check=False)
        title = f"{dim:,} dimensions (auto's peak memory {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB)"
        tracemalloc.stop()
        problem = Problem("normal", title, target, {"plain": program})
        compare_rows(title, problem, ["auto", "peer-nutpie-diag"], seeds=5 if dim < 10_000 else 1)
