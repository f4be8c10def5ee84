"""The search for modes, the jumps between them, and the evidence."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import pyinfer
from benchmarks.modes import is_right
from benchmarks.multimodal import SHAPES, Multimodal
from compare.problems import load_problem
from compare.validation.targets import exact_target
from pyinfer import ConvergenceWarning, InputError, Target
from pyinfer.chains import Chain, Plan
from pyinfer.engine.mixture import Mixture
from pyinfer.kernels.jumps import Jumps
from pyinfer.kernels.loop import MODE, STATISTICS
from pyinfer.kernels.move import Hmc, Independence, Kernel, Nuts
from pyinfer.science.shapes import funnel
from tests.helpers import Z
from tests.pyinfer.test_kernels import random_frame


@pytest.mark.parametrize("name", SHAPES)
def test_modes_get_their_masses_and_the_evidence_counts_them_all(name):
    posterior = Multimodal(SHAPES[name]())
    run = pyinfer.sample(posterior.target, seed=1, draws=2000)
    assert (run.problems(), is_right(posterior, run)) == ([], True)
    assert len(run.modes) == len(posterior.masses) or "overlapping" in name
    evidence = pyinfer.log_evidence(posterior.target, run)
    assert abs(evidence.value) < Z * evidence.error + 1e-6 < 0.12


@pytest.mark.parametrize("name", ["banana", "hard wall", "unequal modes"])
def test_jumps_keep_an_exact_target_whatever_the_frames_and_weights(name):
    target, rng, count = exact_target(name), np.random.default_rng(1), 8000
    kernels = Kernel(Hmc(0.5, 1.0, 0.9)), Kernel(Independence(5.0), Nuts(0.6, 4), 0.5), Kernel(Nuts(0.7, 4))
    jumps = Jumps(Mixture(tuple(random_frame(seed, 2, 0.6) for seed in range(3)), np.array([0.6, 0.3, 0.1])), kernels)
    chain, plan = Chain(target.target, rng), Plan(jumps.mixture.frames[0], kernels[0].pack(), jumps=jumps)
    ends, statistics = np.empty((count, 8, 2)), np.empty((count, 8, len(STATISTICS)))
    for start, path, recorded in zip(target.exact_draws(rng, count), ends, statistics, strict=True):
        chain.place(start, with_gradient=True)
        chain.advance(plan, path, path[:0], recorded)
    z = target.scores(ends[:, -1])
    moments = np.column_stack([z, (z * z - 1) / np.sqrt(2), z.prod(axis=1)]).mean(axis=0)
    assert np.abs(moments).max() < Z / np.sqrt(count)
    assert (np.diff(statistics[..., MODE]) != 0).mean() > 0.05


def far_apart(x):
    return np.logaddexp(-0.5 * (x[0] / 0.5) ** 2, -0.5 * ((x[0] - 40) / 0.5) ** 2)


def test_a_wider_search_finds_a_mode_beyond_the_starts():
    usual, wider = (pyinfer.sample(Target(far_apart, 1), seed=1, search_width=width) for width in (1, 20))
    assert usual.modes == []
    assert sorted(round(mode.mean["x[1]"]) for mode in wider.modes) == [0, 40]
    assert all(abs(mode.mass - 0.5) < Z * mode.error for mode in wider.modes)


@pytest.mark.slow
def test_a_basin_of_a_fiftieth_of_the_region_is_found_nineteen_times_in_twenty():
    """The narrow mode's basin is the last 0.08 of (-2, 2)."""
    target = Target(lambda x: np.logaddexp(-0.5 * x[0] ** 2, np.log(5.3) - 0.5 * ((x[0] - 1.948) / 0.01) ** 2), 1)
    found = sum(len(pyinfer.sample(target, seed=seed, draws=200, check=False).modes) == 2 for seed in range(100))
    assert found >= stats.binom.ppf(stats.norm.sf(Z), 100, 0.95)


def test_a_run_with_jumps_extends_to_the_unbroken_run():
    target = Multimodal(SHAPES["two bananas, 4-d"]()).target
    whole, first = (pyinfer.sample(target, seed=1, draws=n, check=False, cores=n // 100) for n in (200, 100))
    assert np.array_equal(pyinfer.extend(target, first, 100, check=False).draws, whole.draws)


def test_endless_modes_are_reported():
    with pytest.warns(ConvergenceWarning, match="still finding new modes"):
        pyinfer.sample(
            Target(lambda x: (30 * np.cos(9 * x).sum(), -270 * np.sin(9 * x)), 3, grad=True), seed=1, draws=10
        )


def test_a_mode_that_is_never_entered_is_reported():
    run = pyinfer.sample(Multimodal(SHAPES["unequal, 2-d"]()).target, seed=1)
    run.stats["mode"][:] = 0
    assert "cross too seldom" in run.problems()[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_is_highest_at_a_wall_is_not_missed_in_silence(seed):
    def density(x):
        inside, at_wall = x - [-1, 1], x - [1, 0]
        return np.logaddexp(-inside @ inside / 0.05, -at_wall @ at_wall / 0.03) if x[1] > 0 else -np.inf

    with pytest.warns(ConvergenceWarning, match="R-hat"):
        pyinfer.sample(Target(density, 2), seed=seed, draws=200)


@pytest.mark.parametrize(("centers", "options"), [([-1], {"initial": [-0.3]}), ([-1], {"chains": 1}), ([-1, 0], {})])
def test_nor_is_one_that_begins_at_a_jump(centers, options):
    def density(x):
        return logsumexp(
            [*(-0.5 * ((x[0] - np.array(centers)) / 0.1) ** 2), -10 * (x[0] - 1.4) if x[0] > 1.4 else -np.inf]
        )

    with pytest.warns(ConvergenceWarning, match="R-hat|may be missing"):
        pyinfer.sample(Target(density, 1), seed=1, draws=100, **options)


def test_the_evidence_from_another_samplers_run_keeps_that_runs_mode():
    target = Target(lambda x: np.logaddexp(-0.5 * (x[0] - 100) ** 2, -20 - 0.5 * x[0] ** 2), 1)
    assert_evidence(target, 0.5 * np.log(2 * np.pi), sampler="nuts", initial=[100.0])


def test_a_negligible_mode_traps_no_chain():
    def trap(x):
        return np.logaddexp(-0.5 * (x + 1) @ (x + 1) / 0.2**2 - 15, -0.5 * (x - 1.7) @ (x - 1.7) / 0.1**2)

    for seed in range(5):
        assert pyinfer.sample(Target(trap, 2), seed=seed).draws.min() > 1


@pytest.mark.parametrize("name", ["gaussian-2d", "jla-binned"])
def test_the_search_adds_at_most_a_third_on_a_near_gaussian(name):
    calls = [pyinfer.sample(load_problem(name).target, seed=1, search_effort=effort).evaluations for effort in (0, 1)]
    assert calls[0] < calls[1] < 4 / 3 * calls[0]


def assert_evidence(target, expected, **options):
    found = pyinfer.log_evidence(target, pyinfer.sample(target, seed=1, check=False, **options), check=False)
    assert abs(found.value - expected) < Z * found.error + 1e-6 < 0.12


def test_the_evidence_of_a_funnel_and_of_bounded_parameters():
    assert_evidence(Target(funnel, 10), np.log(3) + 5 * np.log(2 * np.pi))
    assert_evidence(Target(lambda p: 2 * np.log(p[0]) - p[1], 2, bounds=[(0, 3), (0, None)]), np.log(9), sampler="mh")
    assert_evidence(load_problem("gaussian-2d").target, 0.0)


def test_the_evidence_of_jla_matches_a_grid():
    model = load_problem("jla-binned").model
    grid = np.reshape(np.meshgrid(np.linspace(0.003, 1.197, 200), np.linspace(0.501, 0.899, 200)), (2, -1)).T
    noise = stats.multivariate_normal(model.data.magnitude, model.data.cholesky @ model.data.cholesky.T)
    assert_evidence(model.target, logsumexp(noise.logpdf(model.predict(model.data.z, grid))) - np.log(len(grid)))


@pytest.mark.parametrize("form", ["pooled", "unpooled", "partial", "uranium"])
def test_the_evidence_of_radon_matches_integrating_the_effects_out(form):
    """Given the two scales the model is linear and Gaussian, which leaves a grid of two dimensions."""
    model = load_problem(f"radon-{form}").model
    groups, y, is_fixed = np.eye(model.counts.size)[model.group], model.data.log_radon, form.endswith("pooled")
    shared = model.covariates * [2 if form == "uranium" else 5, 5][: model.covariates.shape[1]]
    sigmas, taus, parts = np.linspace(0.6, 1, 81), [5.0] if is_fixed else np.arange(0.005, 0.8, 0.01), []
    for tau in taus:
        design = np.column_stack([tau * groups, shared, np.full(y.size, 0.0 if is_fixed else 5.0)])
        variances, vectors = np.linalg.eigh(design.T @ design)
        explained = ((vectors.T @ design.T @ y) ** 2 / (variances + sigmas[:, None] ** 2)).sum(axis=1)
        log_determinant = np.log1p(variances / sigmas[:, None] ** 2).sum(axis=1) + y.size * np.log(
            2 * np.pi * sigmas**2
        )
        priors = stats.halfnorm(0, 5).logpdf(sigmas) + (
            0 if is_fixed else stats.halfnorm(0, 5).logpdf(tau) + np.log(0.01)
        )
        parts.append(priors - 0.5 * (log_determinant + (y @ y - explained) / sigmas**2))
    assert_evidence(model.target, logsumexp(parts) + np.log(0.005))


def test_there_is_no_evidence_under_an_improper_prior_or_from_another_targets_run():
    from pyinfer.science.supernovae import SupernovaModel

    with pytest.raises(InputError, match="improper"):
        pyinfer.log_evidence(SupernovaModel(load_problem("jla-binned").model.data, fits_h=False).target)
    with pytest.raises(InputError, match="this very Target"):
        pyinfer.log_evidence(Target(far_apart, 1), pyinfer.sample(Target(far_apart, 1), seed=1))
