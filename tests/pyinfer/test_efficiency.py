"""Floors on ESS per gradient, so that a change to tuning cannot cost much efficiency unseen."""

from functools import cache

import numpy as np
import pytest

import pyinfer
from compare.problems import REGISTRY, load_problem
from compare.validation.targets import exact_target
from pyinfer.diagnostics import smallest_ess
from tests.helpers import Z

# ESS per 1,000 gradients with warm-up: the geometric mean over seeds 100 to 199, and the sd of one run's logarithm.
MEASURED = {
    ("unit normal", "auto"): (691, 0.05),
    ("narrow ridge", "auto"): (675, 0.05),
    ("badly scaled normal", "auto"): (600, 0.04),
    ("50-d normal", "auto"): (497, 0.04),
    ("heavy tails", "auto"): (55.8, 0.56),
    ("skewed", "auto"): (115, 0.33),
    ("banana", "auto"): (122, 0.51),
    ("hard wall", "auto"): (14.1, 0.38),
    ("funnel", "auto"): (42.9, 0.88),
    ("jla-binned", "auto"): (654, 0.16),
    ("jla-lightcurve-book", "auto"): (34, 0.61),
    ("radon-uranium", "auto"): (57.5, 0.29),
    ("narrow ridge", "nuts"): (120, 0.09),
    ("narrow ridge", "hmc"): (274, 0.08),
    ("narrow ridge", "mh"): (115, 0.06),
}
MEASURED_SEEDS, MOST_LOSS = 100, 1.6


@cache
def target(name):
    return (load_problem(name) if name in REGISTRY else exact_target(name)).target


def efficiency(name, sampler, seed):
    run = pyinfer.sample(target(name), sampler, seed=seed, check=False, cores=1)
    return 1000 * smallest_ess(run) / run.evaluations


@pytest.mark.parametrize(("name", "sampler"), MEASURED)
def test_ess_per_gradient_holds(name, sampler):
    """There are enough seeds for the floor to lie within a factor of MOST_LOSS of the measured figure."""
    expected, spread = MEASURED[name, sampler]
    seeds = max(3, int(np.ceil((Z * spread / np.log(MOST_LOSS)) ** 2)))
    found = np.mean([np.log(efficiency(name, sampler, seed)) for seed in range(seeds)])
    assert found > np.log(expected) - Z * spread * np.sqrt(1 / seeds + 1 / MEASURED_SEEDS)
