"""The short warm-up: it must be exact on a Gaussian, and step aside for whatever only looks like one."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyinfer
from pyinfer import Target
from pyinfer.chains import Chain
from pyinfer.diagnostics import mcse_of_mean
from pyinfer.warmup.fit.laplace import survey
from tests.helpers import Z, assert_matches


def fit(target, seed=0):
    rng = np.random.default_rng(seed)
    return survey(Chain(target, rng), rng.uniform(-2, 2, (4, target.dim)))


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.integers(1, 12))
def test_any_gaussian_is_whitened_exactly(seed, dim):
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-3, 3, dim)
    mean, factor = 10 * scales * rng.normal(size=dim), scales[:, None] * (rng.normal(size=(dim, dim)) + 4 * np.eye(dim))
    precision = np.linalg.inv(factor).T @ np.linalg.inv(factor)
    target = Target(lambda x: (-0.5 * (x - mean) @ precision @ (x - mean), precision @ (mean - x)), dim, grad=True)
    frame = fit(target, seed).frame
    x = mean + rng.normal(size=(5, dim)) @ factor.T
    y, gradients = frame.whitened(x, (mean - x) @ precision)
    assert gradients == pytest.approx(-y, abs=1e-5)


def test_the_centre_moves_from_the_mode_to_the_mean():
    from scipy.special import digamma

    frame = fit(Target(lambda x: (50 * x[0] - np.exp(x[0]), 50 - np.exp(x)), 1, grad=True)).frame
    assert abs(frame.affine.center[0] - digamma(50)) < 0.1 * (np.log(50) - digamma(50))


LOOKALIKES = {
    "heavy tails": lambda x: -3.0 * np.log1p(x * x / 5).sum(),
    "a light spike on a slab": lambda x: np.logaddexp(-0.5 * x @ x, np.log(1e3) - 0.5 * x @ x / 1e-6),
    "two modes": lambda x: np.logaddexp(-50 * (x - 1) @ (x - 1), -50 * (x + 1) @ (x + 1)),
    "a wall": lambda x: -0.5 * x @ x if x[0] > -1 else -np.inf,
    "no mode": lambda x: x.sum(),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_other_shapes_are_left_to_the_full_warm_up(name):
    assert fit(Target(LOOKALIKES[name], 2)).frame is None


def test_a_shape_that_only_the_trial_can_reject():
    """Gaussian along each axis, but with hardly any mass between the axes."""
    run = pyinfer.sample(Target(lambda x: -0.5 * x @ x - 20 * (x[0] * x[1]) ** 2, 2), seed=1, check=False)
    assert run.tuning["kernel"] != "independence"


def test_a_skewed_posterior_costs_about_one_call_a_draw_and_keeps_its_tail():
    from scipy.stats import gamma

    target = Target(lambda theta: (39 * np.log(theta) - theta).sum(), 3, bounds=[(0, None)] * 3)
    run = pyinfer.sample(target, seed=1, draws=20_000)
    assert run.tuning["kernel"] == "independence"
    assert run.evaluations < 1.6 * 80_000
    assert_matches(run, {"x[1]": ("40.000", "6.3246")})
    for beyond in run["x[2]"] < gamma(40).ppf(0.002), run["x[2]"] > gamma(40).ppf(0.998):
        assert abs(beyond.mean() - 0.002) < Z * mcse_of_mean(1.0 * beyond)


def test_warmup_is_still_a_minimum():
    assert pyinfer.sample(lambda x: -x @ x, initial=[1.0], warmup=300, seed=1).tuning["warmup"] == 300


def test_starts_in_modes_of_one_height_are_not_merged():
    target = Target(lambda x: 200 * np.cos(x[0]), 1)
    starts = np.array([[0.1], [4 * np.pi], [-4 * np.pi]])
    assert survey(Chain(target, np.random.default_rng(0)), starts).frame is None


def test_a_density_that_fails_only_far_out_is_still_sampled():
    def fragile(x):
        return -0.5 * (x[0] / 0.01) ** 2 if abs(x[0]) < 0.1 else math.log(0)

    assert survey(Chain(Target(fragile, 1), np.random.default_rng(0)), np.array([[0.01]])).frame is None
    target = Target(lambda p: 3 * math.log(p[0]) + 2 * math.log(1 - p[0]), 1, bounds=[(0, 1)])
    assert_matches(pyinfer.sample(target, seed=1), {"x[1]": ("0.5714", "0.1750")})


def test_the_survey_keeps_to_the_bulk_and_the_starts():
    seen = []
    fit(Target(lambda x: seen.append(abs(x[0])) or -0.5 * (x[0] / 0.3) ** 2, 1))
    assert max(seen) < 3


@pytest.mark.parametrize("seed", range(3))
def test_a_broad_component_is_found(seed):
    def contaminated(x):
        core, slab = np.log(0.95) - 0.5 * x @ x, np.log(0.05 / 100) - 0.005 * x @ x
        total = np.logaddexp(core, slab)
        return total, -x * (np.exp(core - total) + np.exp(slab - total) / 100)

    run = pyinfer.sample(Target(contaminated, 2, grad=True), seed=seed, draws=2500, check=False)
    outside = 1.0 * (np.linalg.norm(run.draws, axis=-1) > 6)
    assert abs(outside.mean() - 0.05 * np.exp(-0.18)) < Z * mcse_of_mean(outside)
