import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import compare
import pyinfer
from benchmarks.false_alarms import too_wide_kernel
from benchmarks.mutants import MUTANTS, hamiltonian, metropolis, populations, trees
from compare.validation.calibration import judge_ranks
from compare.validation.features import features
from compare.validation.targets import TARGETS, exact_target
from compare.workers import WorkFailed
from pyinfer import InputError
from tests.helpers import EXAMPLES, Z

validate = partial(compare.validate, time_limit=None)


@pytest.mark.parametrize("name", TARGETS)
def test_each_targets_density_is_that_of_its_exact_draws(name):
    target, z = exact_target(name), np.random.default_rng(1).normal(size=(5, exact_target(name).dim))
    from pyinfer.target.evaluator import central_differences

    implied = [-0.5 * row @ row - np.linalg.slogdet(central_differences(target.points, row))[1] for row in z]
    assert np.ptp([target.target.log_prob(x) for x in target.points(z)] - np.array(implied)) < 1e-6
    assert target.scores(target.points(z)) == pytest.approx(z)
    assert compare.check_gradient(target.target)


def test_features_have_mean_zero():
    values = features(np.random.default_rng(1).normal(size=(200_000, 3)))
    assert (np.abs(values.mean(axis=0)) < Z * values.std(axis=0) / np.sqrt(len(values))).all()


@pytest.mark.parametrize("sampler", ["auto", "nuts", "hmc", "mh"])
def test_our_samplers_are_valid(sampler):
    result = compare.assert_valid(sampler, time_limit=None)
    untested = {name for name, row in result.targets.items() if row["verdict"] != "agree"}
    assert untested <= {
        "unequal modes",
        "funnel",
        *(["hard wall"] if sampler != "mh" else ["50-d normal", "300-d normal"]),
    }
    assert all(name in result.reason for name in untested)
    assert f"On the worst, {result.least_sensitive}" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [metropolis.walk, metropolis.langevin, metropolis.slice_kernel, trees.kernel])
def test_correct_kernels_agree(kernel):
    assert validate(kernel, kernel=True, budget=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, mutant in MUTANTS.items() if not mutant.is_small])
def test_each_mutant_gets_the_result_of_its_class(name):
    mutant = MUTANTS[name]
    result = validate(mutant.function, kernel=mutant.is_kernel, budget=0.1 if mutant.kind == "E" else 1)
    allowed = {"B": ["disagree"], "H": ["disagree", "inconclusive"], "E": ["agree", "inconclusive"]}
    assert result.verdict in allowed[mutant.kind], result


def clipped(target, x, rng):
    proposal = x + rng.normal(size=x.size)
    proposal = np.abs(proposal) * 0.2 if target.log_prob(proposal) == -np.inf else proposal
    return proposal if np.log(rng.random()) < target.log_prob(proposal) - target.log_prob(x) else x


def unadjusted_langevin(target, x, rng):
    return x + 0.1 * np.clip(target.log_prob_and_grad(x)[1], -10, 10) + np.sqrt(0.2) * rng.normal(size=x.size)


def state_dependent_step(target, x, rng):
    return metropolis.walk(target, x, rng, step=1.5 + 0.5 * np.tanh(x[0]))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [clipped, unadjusted_langevin, state_dependent_step, too_wide_kernel])
def test_bugs_that_are_not_on_the_list(kernel):
    assert validate(kernel, kernel=True).verdict == "disagree"


@pytest.mark.parametrize(
    "kernel", [lambda t, x, rng: x, lambda t, x, rng: partial(metropolis.walk, step=1e-4)(t, x, rng)]
)
def test_a_kernel_that_hardly_moves_never_agrees(kernel):
    assert not validate(kernel, kernel=True, budget=0.02)


@pytest.mark.slow
def test_slow_mixing_is_not_called_bias():
    def fixed_step(target, *, warmup, draws, rng):
        return metropolis.sampler(target, warmup=warmup, draws=draws, rng=rng)

    result = validate(fixed_step, budget=0.2)
    assert result.verdict == "agree"
    assert result.targets["badly scaled normal"]["verdict"] == "not tested"


@pytest.mark.slow
def test_a_students_function_is_taken_as_it_is(tmp_path):
    source = (EXAMPLES / "student.py").read_text()
    assert "a rejection must store" in validate(f"{EXAMPLES / 'student.py'}:metropolis_hastings").hint
    fixed = source.replace("            chain.append", "        chain.append")
    (tmp_path / "fixed.py").write_text(fixed)
    assert validate(f"{tmp_path / 'fixed.py'}:metropolis_hastings", budget=0.1)
    (tmp_path / "fixed.py").write_text(
        fixed.replace("    theta, value = theta_init", "    np.random.seed(4)\n    theta, value = theta_init")
    )
    assert "own seed" in validate(f"{tmp_path / 'fixed.py'}:metropolis_hastings").hint


@pytest.mark.parametrize(
    ("sampler", "error", "message"),
    [
        (lambda target, *, warmup, draws, rng: [][1], WorkFailed, "it raised IndexError.*test_validation.py"),
        (lambda target, *, warmup, draws, rng: np.zeros((2, draws)), WorkFailed, r"returned shape \(2, 250\)"),
        (lambda target, x, rng: x, InputError, "add --kernel"),
        ("missing.py:f", InputError, "no such file"),
        (f"{EXAMPLES / 'student.py'}:nothing", InputError, "it defines metropolis_hastings"),
    ],
)
def test_a_sampler_that_cannot_run_gets_a_clear_message(sampler, error, message):
    with pytest.raises(error, match=message):
        validate(sampler)


def wraps_errors(target, x, rng):
    """As a JAX callback does."""
    try:
        while True:
            target.log_prob(x)
    except BaseException as error:
        raise KeyError("the callback failed") from error


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [lambda target, x, rng: time.sleep(600), wraps_errors])
def test_running_out_of_time_is_inconclusive(kernel):
    result = compare.validate(kernel, kernel=True, time_limit=2)
    assert (result.verdict, "raise --time-limit" in result.reason) == ("inconclusive", True)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [populations.tempering, populations.particles, populations.jumper])
def test_samplers_that_cross_between_modes_agree_there(sampler):
    assert validate(sampler, budget=0.5, targets=["unequal modes"]).targets["unequal modes"]["verdict"] == "agree"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Starting points returned as draws", "never calls the density"),
        ("Densities compared, not their logarithms", "exponentiated"),
        ("Proposal redrawn until it is in bounds", "outside the support"),
        ("Log-Jacobian left out", ""),
        ("Position overwritten before the accept step", ""),
    ],
)
def test_a_cause_is_given_only_where_it_is_singled_out(name, words):
    hint = validate(MUTANTS[name].function, kernel=MUTANTS[name].is_kernel, budget=0.2).hint
    assert words in hint if words else hint == ""


@pytest.mark.slow
def test_a_target_of_ones_own(cli):
    gamma = compare.KnownTarget(
        pyinfer.Target(lambda x: 2 * np.log(x[0]) - x[0], 1, bounds=[(0, None)]),
        lambda rng, n: rng.gamma(3, size=n),
        "gamma",
    )

    def right_in_two_dimensions(target, x, rng):
        return metropolis.transformed(target, x, rng, "no jacobian" if target.dim == 1 else "")

    options = {"targets": [gamma, "unit normal"], "budget": 0.1}
    assert validate("nuts", **options).targets["gamma"]["verdict"] == "agree"
    assert validate(right_in_two_dimensions, kernel=True, **options).reason.startswith("on the gamma target")
    with pytest.raises(InputError, match="not from the density"):
        validate("nuts", targets=[replace(gamma, draw=lambda rng, n: rng.gamma(3.4, size=n))])
    status, printed = cli("validate", "nuts", "--budget", 0.1, "--target", f"{EXAMPLES / 'own_target.py'}:ring")
    assert (status, "  ring " in printed) == (0, True), printed


def test_the_time_limit_is_not_blamed_when_there_is_none():
    result = validate("nuts", budget=0.02)  # so small that later stages would add nothing, and are skipped
    assert (result.verdict, result.notes) == ("agree", [])


def test_gradient_check():
    def density(x):
        return -np.cosh(x).sum()

    assert compare.check_gradient(density, lambda x: -np.sinh(x), [[0.3, -2.0]])
    assert "x[2]" in compare.check_gradient(density, lambda x: -np.sinh(x) * [1, 1.01], [[0.3, -2.0]]).reason


def test_integrator_check():
    def euler(target, x, p, step):
        return x + step * p, p + step * target.log_prob_and_grad(x)[1]

    assert compare.check_integrator(hamiltonian.leapfrog)
    assert all(word in compare.check_integrator(euler).reason for word in ("reversible", "volume", "step^1"))
    assert "full step" in compare.check_integrator(partial(hamiltonian.leapfrog, bug=hamiltonian.HALF_DRIFT)).hint


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["jla-binned", "radon-partial"])
def test_calibration(problem, cli, tmp_path):
    status, printed = cli("calibrate", problem, "--out", tmp_path)
    assert status == 0, printed
    assert (tmp_path / "figures" / "calibration.png").exists()


@pytest.mark.slow
def test_calibration_catches_a_sampler_that_ignores_the_data():
    def prior(target, *, warmup, draws, rng):
        return rng.logistic(size=(draws, 2))

    result = compare.calibrate("jla-binned", prior, simulations=50)
    assert (result.verdict, "log density" in result.reason) == ("disagree", True)


def test_few_simulations_are_inconclusive():
    assert judge_ranks(np.random.default_rng(1).integers(100, size=(30, 1)), ["x"]).verdict == "inconclusive"


def classroom(log_prob, theta, covariance, n_steps, burn_in=500, outside=lambda: "stay"):
    chain, value, factor = [], log_prob(theta), np.linalg.cholesky(covariance)
    for _ in range(n_steps):
        proposal = theta + factor @ np.random.randn(theta.size)
        if (proposed := log_prob(proposal)) == -np.inf and outside() == "skip":
            continue
        if np.log(np.random.rand()) < proposed - value:
            theta, value = proposal, proposed
        chain.append(theta)
    return {"rate": 0.5, "chain": chain[burn_in:]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outside", "expected"),
    [(lambda: "stay", "agree"), (lambda: "skip", "disagree"), (lambda: [].typo, "inconclusive")],
)
def test_what_a_sampler_does_outside_the_prior_counts(outside, expected):
    assert validate(partial(classroom, outside=outside), budget=0.2, targets=["hard wall"]).verdict == expected


@pytest.mark.slow
@pytest.mark.parametrize("kept", [slice(1000, None), slice(100, None, 2)])
def test_a_fixed_burn_in_or_thinning_is_no_bug(kept):
    def sampler(log_prob, theta, covariance, n_steps):
        return np.array(classroom(log_prob, theta, covariance, n_steps, 0)["chain"])[kept]

    result = compare.validate(sampler, budget=0.2, time_limit=None, targets=["unit normal"])
    assert result, result
