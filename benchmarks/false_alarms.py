"""How often correct samplers get `disagree`, and a known error is found: `false_alarms [WORD IN A NAME ...]`."""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from loky import get_reusable_executor
from scipy.signal import lfilter

from benchmarks.mutants import invented, metropolis, plain_hmc, populations
from compare.judge.saved import agreement
from compare.problems import load_problem
from compare.reference import Reference
from compare.rows.registry import find_row
from compare.validation.validate import validate
from compare.workbench import judge
from compare.workers import ONE_THREAD
from pyinfer.parameters import Array
from pyinfer.target.evaluator import Evaluator


def against_stan_draws(sampler: str, seed: int) -> str:
    jla = load_problem("jla-binned")
    ours = find_row(sampler).longer(jla, 20_000 if sampler == "mh" else 2_500, 2 * seed)
    return agreement(ours, find_row("stan-fast-dense").longer(jla, 2_500, 2 * seed + 1)).verdict


def autoregressive(correlation: float, draws: int, seed: int) -> str:
    rng = np.random.default_rng(seed)
    chains = lfilter(
        [np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal((4, draws + 1000, 5)), axis=1
    )
    return agreement(chains[:, 1000:], rng.standard_normal((4, 2_500, 5))).verdict


def weighted(seed: int) -> str:
    rng = np.random.default_rng(seed)
    points = 1.5 * rng.standard_normal((50_000, 3))
    log_weights = (points**2).sum(axis=1) * (1 / 1.5**2 - 1) / 2
    return agreement({"samples": points, "log_weights": log_weights}, rng.standard_normal((4, 2_500, 3))).verdict


def with_reruns(sampler: str, seed: int) -> str:
    jla, row = load_problem("jla-binned"), find_row(sampler)
    return judge(jla, row, row.timed(jla, seed), Reference(jla, seed, 60), seed, 60, None)[0].verdict


def validated(sampler: Any, seed: int, **options: Any) -> str:
    return validate(sampler, seed=seed, time_limit=None, **options).verdict


def too_wide_kernel(target: Evaluator, x: Array, rng: np.random.Generator) -> Array:
    """A random walk on the density to the power 1 / 1.05, which for a normal is 5% too much variance."""
    proposal = x + 2.4 / np.sqrt(x.size) * rng.standard_normal(x.size)
    return proposal if -rng.exponential() < (target.log_prob(proposal) - target.log_prob(x)) / 1.05 else x


SAMPLERS = {
    "HMC": plain_hmc.sampler,
    "random walk": invented.adaptive,
    "parallel tempering": populations.tempering,
    "particles": populations.particles,
}
KERNELS = {"HMC": plain_hmc.kernel, "MALA": metropolis.langevin, "slice": metropolis.slice_kernel}
CASES: dict[str, tuple[int, Callable[[int], str]]] = {
    **{
        f"`agree`: {name} against Stan": (100, partial(against_stan_draws, name))
        for name in ("mh", "hmc", "nuts", "auto")
    },
    "`agree`: Stan against Stan": (100, partial(against_stan_draws, "stan-fast-diag")),
    "`agree`: slowly mixing chains, AR(0.97)": (100, partial(autoregressive, 0.97, 20_000)),
    "`agree`: importance sampling": (100, weighted),
    "`agree`: antithetic chains, AR(-0.8)": (100, partial(autoregressive, -0.8, 5_000)),
    **{f"`compare`: {name}": (10, partial(with_reruns, name)) for name in ("mh", "hmc", "nuts")},
    **{f"`validate`: {name}": (5, partial(validated, name)) for name in ("mh", "hmc", "nuts", "auto")},
    **{f"`validate`: NumPy {name}": (5, partial(validated, sampler)) for name, sampler in SAMPLERS.items()},
    **{f"`validate --kernel`: NumPy {name}": (5, partial(validated, k, kernel=True)) for name, k in KERNELS.items()},
    "Wrong: 5% in variance, NumPy kernel": (10, partial(validated, too_wide_kernel, kernel=True)),
}


if __name__ == "__main__":
    pool = get_reusable_executor(env=ONE_THREAD, timeout=600)
    print("| Case | Runs | disagree | inconclusive | agree |\n|---|---|---|---|---|")
    for name, (runs, case) in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        counts = Counter(pool.map(case, range(runs)))
        print(f"| {name} | {runs} | {counts['disagree']} | {counts['inconclusive']} | {counts['agree']} |", flush=True)
