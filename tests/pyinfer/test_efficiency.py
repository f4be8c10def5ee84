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
    ("unit normal", "auto"): (816, 0.05),
    ("narrow ridge", "auto"): (824, 0.05),
    ("badly scaled normal", "auto"): (749, 0.05),
    ("50-d normal", "auto"): (583, 0.04),
    ("heavy tails", "auto"): (60.2, 0.55),
    ("skewed", "auto"): (124, 0.28),
    ("banana", "auto"): (133, 0.58),
    ("hard wall", "auto"): (2.72, 0.43),
    ("funnel", "auto"): (39.5, 0.93),
    ("jla-binned", "auto"): (801, 0.05),
    ("jla-lightcurve-book", "auto"): (39, 0.59),
    ("radon-uranium", "auto"): (67, 0.38),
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
