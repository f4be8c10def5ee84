import os
import re
import signal
import subprocess
import sys
import time
import warnings

import arviz_stats
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compare
import pyinfer
from compare.problems import load_problem
from pyinfer import ConvergenceWarning, DensityError, InputError, Target, chains
from pyinfer.diagnostics import mcse_of_mean, smallest_ess
from pyinfer.hmc import hamiltonian_monte_carlo
from pyinfer.mcmc import metropolis_hastings
from pyinfer.science.shapes import funnel, scaled_normal
from tests.helpers import ROOT, Z, assert_matches

SAMPLERS = ["auto", "nuts", "hmc", "mh"]
STANDARD = {"x[1]": ("0.000000", "1.000000"), "x[2]": ("0.000000", "1.000000")}


def normal(x):
    return -0.5 * x @ x


def sample(*arguments, **options):
    return pyinfer.sample(*arguments, **{"seed": 1, "check": False} | options)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_plain_callable_needs_no_gradient(sampler):
    assert_matches(sample(normal, sampler, initial=[3.0, -3.0]), STANDARD)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_depend_on_the_seed_alone(sampler):
    target = load_problem("jla-lightcurve-book").target
    one, two = (sample(target, sampler, draws=200, cores=cores) for cores in (1, 2))
    assert np.array_equal(one.draws, two.draws)
    assert np.array_equal(one.draws[:, :50], sample(target, sampler, draws=50).draws)
    assert not np.array_equal(one.draws, sample(target, sampler, draws=200, seed=2).draws)
    assert len({chain.tobytes() for chain in one.draws}) == 4


def test_a_slow_python_density_moves_to_processes_and_gives_the_same_draws(monkeypatch, tmp_path):
    def logged(x):
        if x[0] > 2:
            (tmp_path / str(os.getpid())).touch()
        return -0.5 * x @ x, -x

    alone = sample(Target(logged, 2, grad=True), cores=1)
    monkeypatch.setattr(chains, "WORTH_PROCESSES_SECONDS", 0.0)
    spread = sample(Target(logged, 2, grad=True), cores=2)
    assert np.array_equal(alone.draws, spread.draws)
    assert alone.evaluations == spread.evaluations
    assert len(list(tmp_path.iterdir())) > 1


def test_bounds_names_and_shapes():
    def density(theta):
        return np.log(theta[0]) - theta[0] + theta[1] + np.log(theta[2]) - 0.5 * np.sum((theta[3:] - np.arange(6)) ** 2)

    bounds = {"gamma": (0, None), "negative": (None, 0), "share": (0, 1)}
    run = sample(Target(density, names=[*bounds, "m"], shapes={"m": (2, 3)}, bounds=bounds))
    expected = {"gamma": ("2.0000", "1.4142"), "negative": ("-1.0000", "1.0000"), "share": ("0.6667", "0.2357")}
    assert_matches(run, expected | {"m[2,1]": ("3.0000", "1.0000")})
    assert run["m"].shape == run.to_arviz().posterior["m"].shape == (4, 1000, 2, 3)


@given(st.floats(-30, 30), st.sampled_from([(0, None), (None, 3), (-2, 5), (None, None)]))
def test_unconstrain_inverts_constrain(x, bound):
    target = Target(normal, 1, bounds=[bound])
    assert target.unconstrain(target.constrain([x])) == pytest.approx([x], abs=1e-14 * np.exp(abs(x)) + 1e-12)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_exception_comes_back_with_its_point(sampler):
    def fragile(x):
        return normal(x) if x[0] < 2 else 1 / 0

    with pytest.raises(DensityError, match="ZeroDivisionError") as caught:
        sample(fragile, sampler, initial=[0.0, 0.0])
    assert caught.value.point[0] >= 2
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_nan_is_a_counted_rejection(sampler):
    run = sample(Target(lambda x: (normal(x) if x[0] < 1 else np.nan, -x), initial=[0.0], grad=True), sampler)
    assert run.nan_rejections > 0
    assert_matches(run, {"x[1]": ("-0.2876", "0.7935")})


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_box_written_as_minus_infinity(sampler):
    run = sample(lambda x: 0.0 if (np.abs(x) < 1).all() else -np.inf, sampler, initial=[0.1, 0.2], draws=4000)
    assert_matches(run, {"x[1]": ("0.0000", "0.5774")})
    assert smallest_ess(run) > 200


def test_a_density_may_overwrite_its_argument():
    def careless(x):
        value = normal(x)
        x[:] = 99
        return value

    assert_matches(sample(careless, initial=[0.0, 0.0]), STANDARD)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([lambda x: -np.inf], {"initial": [0.0]}, "bad start"),
        ([Target(lambda x: np.nan, 2)], {}, "bad start"),
        ([Target(normal, 1, bounds=[(0, 1)])], {"initial": [2.0]}, "is not in"),
        ([normal], {}, "how many parameters"),
        ([Target(normal, 2), "gibbs"], {}, "unknown sampler"),
        ([Target(normal, 2), "mh"], {"step_size": 1}, "no option step_size"),
        ([Target(normal, 2), "mh"], {"proposal_cov": [[1, 2], [2, 1]]}, "positive definite"),
        ([Target(normal, 3), "nuts"], {"metric": np.eye(3)}, '"unit", "diag" or "dense", not a ndarray'),
        ([Target(normal, 2), "nuts"], {"target_accept": "high"}, "between 0 and 1"),
        ([Target(normal, 2)], {"draws": 0}, "at least 1"),
        ([Target(normal, 2)], {"draws": 10**10}, "above the limit"),
        ([Target(normal, 2)], {"initial": np.zeros((3, 2))}, "one for each of 4 chains"),
    ],
)
def test_bad_input_fails_at_once(arguments, options, message):
    with pytest.raises(InputError, match=message):
        sample(*arguments, **options)


def test_plain_metropolis_hastings():
    def run(seed):
        return metropolis_hastings(lambda x, m: normal(x - m), [3.0, 3.0], 2 * np.eye(2), 20_000, args=(3.0,), rng=seed)

    chain, rate = run(np.random.default_rng(1))
    assert chain.shape == (20_000, 2)
    assert rate == pytest.approx(np.diff(chain, axis=0).any(axis=1).mean(), abs=1e-4)
    assert abs(chain[:, 0].mean() - 3) < Z * mcse_of_mean(chain[None, :, 0])
    assert np.array_equal(chain, run(np.random.default_rng(1))[0])


def test_hmc_takes_the_step_and_length_that_it_is_given():
    run = sample(Target(normal, 2, grad=lambda x: -x), "hmc", step_size=0.25, n_leapfrog=6)
    assert (set(run.stats["n_steps"].ravel()), set(run.stats["step_size"].ravel())) == ({6}, {0.25})
    _, rate, errors = hamiltonian_monte_carlo(normal, [0.0, 0.0], 0.8, 2, 5000, rng=1)
    assert 0.8 < rate < 1
    assert abs(np.exp(-errors).mean() - 1) < Z * mcse_of_mean(np.exp(-errors)[None])


def test_nuts_reports_its_statistics_to_arviz():
    run = sample(Target(funnel, 10), "nuts", metric="diag", target_accept=0.6)
    tree = run.to_arviz()
    assert {"diverging", "tree_depth", "energy", "lp"} <= set(tree.sample_stats)
    assert run.divergences > 0
    assert len(arviz_stats.summary(tree)) == 10


@pytest.mark.parametrize("seed", range(4))
def test_auto_on_neals_funnel_agrees_or_says_that_it_has_not_converged(seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = pyinfer.sample(Target(funnel, 10), seed=seed, draws=8000)
    exact = {"x[1]": 3 * np.random.default_rng(seed).normal(size=(4, 20_000))}
    said = " ".join(str(w.message) for w in caught if w.category is ConvergenceWarning)
    verdict = compare.agreement(run, exact).verdict
    assert verdict == "agree" or (verdict == "inconclusive" and re.search("R-hat|ESS|diverge", said))


def test_auto_opens_neals_funnel_with_a_bend():
    run = sample(Target(funnel, 10), draws=4000)
    assert run.tuning["bends"] > 0
    assert_matches(run, {"x[1]": ("0.0000", "3.0000")})


def test_chains_in_different_modes_are_reported():
    def two_modes(x):
        return np.logaddexp(normal(x - 20), normal(x + 20))

    with pytest.warns(ConvergenceWarning, match="R-hat"):
        pyinfer.sample(two_modes, initial=[[20.0], [20.0], [-20.0], [-20.0]], seed=1, search_effort=0)


def two_normals(log_weight, sd, dim):
    """A unit normal at the origin, and another far away."""

    def density(x):
        near, far = normal(x), log_weight - dim * np.log(sd) + normal((x - 1000) / sd)
        return max(near, far), -x if near > far else (1000 - x) / sd**2

    return Target(density, dim, grad=True), np.repeat([[0.0], [0.0], [1000.0], [1000.0]], dim, axis=1) + 0.1


@pytest.mark.parametrize(("sampler", "options"), [("auto", {"search_effort": 0}), ("nuts", {})])
def test_chains_leave_a_negligible_mode_but_not_a_low_and_broad_one(sampler, options):
    target, starts = two_normals(-40.0, 1.0, 2)
    run = sample(target, sampler, initial=starts, **options)
    assert_matches(run, STANDARD)
    assert [d.choice for d in run.decisions if d.stage == "straggler"] == [f"chain {n} was restarted" for n in (3, 4)]
    target, starts = two_normals(0.0, 20.0, 15)
    with pytest.warns(ConvergenceWarning, match="R-hat|frozen"):  # one step size cannot suit both modes
        run = sample(target, sampler, initial=starts, check=True, draws=100, **options)
    assert (run.draws[:, -1, 0] > 500).tolist() == [False, False, True, True]


def test_auto_finds_scales_twelve_decades_apart():
    sds = np.geomspace(1e-6, 1e6, 200)
    run = sample(Target(scaled_normal, 200, data=sds**-2))
    assert run.draws.std(axis=(0, 1)) == pytest.approx(sds, rel=Z / np.sqrt(2 * smallest_ess(run)))
    assert smallest_ess(run) > 1000


def test_a_users_compiled_density():
    @pyinfer.compiled_density
    def shifted(theta, gradient, data):
        if gradient.size:
            gradient[:] = data - theta
        return -0.5 * np.sum((theta - data) ** 2)

    assert_matches(sample(Target(shifted, 2, data=[5.0, 0.0])), {"x[1]": ("5.0000", "1.0000")})


def test_a_second_process_compiles_nothing():
    script = """
from numba.core import event
import pyinfer, compare
with event.install_recorder("numba:run_pass") as passes:
    pyinfer.sample(compare.load_problem("jla-binned").target, draws=10, check=False)
    pyinfer.sample(lambda x: -x @ x, initial=[0.0], draws=10, check=False)
print(len(passes.buffer))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) for _ in range(2)]
    assert outputs[1].strip() == "0"


def test_ctrl_c_stops_the_chains(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    calls = []

    def interrupting(x):
        calls.append(None)
        if len(calls) == 500:
            os.kill(os.getpid(), signal.SIGINT)
        return normal(x)

    with pytest.raises(KeyboardInterrupt):
        sample(interrupting, "mh", initial=[0.0], draws=5_000_000, cores=1)
    time.sleep(0.2)
    stopped_at = len(calls)
    time.sleep(0.2)
    assert len(calls) == stopped_at < 5_000_000


def test_a_start_may_be_a_dictionary():
    assert sample(normal, initial={"a": 0.0, "b": [1.0, 2.0]}, draws=10).names == ["a", "b[1]", "b[2]"]
    with pytest.raises(InputError, match="dictionary with the keys"):
        sample(Target(normal, names=["a", "b"]), initial={"a": 0.0})


def test_bounds_may_be_an_array_but_not_a_lone_number():
    assert Target(normal, 2, bounds=np.array([[0, 1], [0, 2]])).transform.upper.tolist() == [1, 2]
    with pytest.raises(InputError, match="must be a pair"):
        Target(normal, names=["s"], bounds={"s": 0})


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", ["jla-binned", "radon-uranium"])
def test_an_extended_run_is_the_unbroken_run(name, sampler):
    target = load_problem(name).target
    whole, first = (sample(target, sampler, draws=draws) for draws in (300, 100))
    for _ in range(2):  # using a state does not change it
        joined = pyinfer.extend(target, pyinfer.extend(target, first, 1, check=False), 199, check=False)
        assert np.array_equal(joined.draws, whole.draws)
        assert np.array_equal(joined.stats["lp"], whole.stats["lp"])
        assert joined.evaluations == whole.evaluations


def test_a_run_goes_on_only_on_its_own_target():
    with pytest.raises(InputError, match="only with the Target"):
        pyinfer.extend(Target(funnel, 2), sample(Target(normal, 2), draws=10), 10)


def test_a_run_keeps_its_frame_and_says_why_it_chose_it():
    run = sample(Target(funnel, 10))
    assert run.frame.bends == run.tuning["bends"] > 0
    assert [decision.stage for decision in run.decisions][-3:] == ["frame", "move", "step"]


def test_the_samplers_know_nothing_of_stan():
    mentions = [path for path in (ROOT / "pyinfer").rglob("*.py") if re.search(r"(?i)stan\b", path.read_text())]
    assert mentions == []
