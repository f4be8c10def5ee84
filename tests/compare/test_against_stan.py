"""These run real CmdStan."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import compare
import pyinfer
from compare.backends.stan.in_process import stan_model_of, stan_target
from compare.backends.stan.program import Program, read_program
from compare.backends.stan.toolchain import build
from compare.judge.density import check_density, probe_points
from compare.judge.efficiency import speed_ratios, with_timings
from compare.problem import StanSettings
from compare.problems import REGISTRY, load_problem
from compare.reference import Reference
from compare.results import SamplerRecord, Timing
from compare.rows.registry import cmdstan_for, find_row
from compare.workbench import check_densities, judge
from pyinfer import InputError, Target
from pyinfer.science.lightcurve import LightCurveModel
from pyinfer.science.lightcurve_book import BookModel
from pyinfer.science.readers.lightcurves import read_light_curves
from pyinfer.science.readers.supernovae import jla_binned
from pyinfer.science.supernovae import SupernovaModel, log_posterior
from tests.helpers import EXAMPLES, assert_matches

pytestmark = pytest.mark.slow

JLA_BOUNDS = {"omega_m": (0, 1.2), "h": (0.5, 0.9)}


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in REGISTRY]
    + [(name, {"cosmology": kind}) for name in ("jla-binned", "supernovae") for kind in ("lcdm", "flat-wcdm")]
    + [("jla-lightcurve", {"free_h0": True}), ("jla-lightcurve", {"cosmology": "lcdm"})],
)
def test_python_and_every_stan_form_have_one_density(name, options):
    problem = load_problem(name, **options)
    for check in check_densities(problem, list(problem.programs), 1).values():
        assert check.passed, check.message
        assert check.points >= 20


@pytest.mark.parametrize(("name", "model"), [("jla-lightcurve", LightCurveModel), ("jla-lightcurve-book", BookModel)])
def test_light_curves_with_a_covariance_have_one_density(name, model):
    data = read_light_curves()
    model = model(replace(data, blocks={(0, 0): 0.002 * np.exp(-(np.subtract.outer(data.z, data.z) ** 2) / 0.1)}))
    program = REGISTRY[name].programs(model)["plain"]
    assert check_density(model.target, cmdstan_for(program), probe_points(model.target, 1)).passed


def jla_with(target):
    return replace(load_problem("jla-binned"), target=target)


def test_a_diagonal_covariance_on_one_side_fails_the_density_check():
    diagonal = replace(jla_binned(), cholesky=np.linalg.norm(jla_binned().cholesky, axis=1))
    study = compare.against_stan(jla_with(SupernovaModel(diagonal).target), ["nuts"])
    assert study.verdicts == {"nuts": "disagree"}
    assert study.record.runs["nuts"].ess_per_second is None
    assert "more than a constant" in study.record.runs["nuts"].reason


def test_a_dropped_jacobian_is_named():
    def cancels_one(theta):
        return log_posterior(theta) - np.log((theta[1] - 0.5) * (0.9 - theta[1]))

    right, wrong = (
        check_densities(jla_with(Target(density, names=list(JLA_BOUNDS), bounds=JLA_BOUNDS)), ["plain"], 1)["plain"]
        for density in (log_posterior, cancels_one)
    )
    assert right.passed, right.message
    assert (wrong.passed, wrong.message) == (False, "Python's log density is missing the Jacobian for h")


PLUGINS = """
import os, time
import numpy as np

def never_rejects(target, *, warmup, draws, rng):
    return np.array([-1.1, 0.0]) + 0.05 * rng.normal(size=(draws, 2)).cumsum(axis=0)

def frozen(target, *, warmup, draws, rng):
    return np.tile(target.initial_point(rng), (draws, 1))

def raises(target, *, warmup, draws, rng):
    raise KeyError("oops")

def hangs(target, *, warmup, draws, rng):
    time.sleep(600)

def crashes(target, *, warmup, draws, rng):
    os._exit(1)

def transposed(target, *, warmup, draws, rng):
    return np.zeros((target.dim, draws))
"""


def test_broken_plug_ins_are_explained_and_the_other_rows_survive(cli, tmp_path):
    (tmp_path / "bad.py").write_text(PLUGINS)
    names = ["never_rejects", "frozen", "raises", "hangs", "crashes", "transposed"]
    samplers = [f"{tmp_path / 'bad.py'}:{name}" for name in names] + [
        f"{EXAMPLES / 'my_sampler.py'}:adaptive_walk",
        "nuts",
    ]
    status, _ = cli(
        "compare", "jla-binned", "--samplers", ",".join(samplers), "--time-limit", 8, "--repeats", 1, "--out", tmp_path
    )
    problem = json.loads((tmp_path / "results.json").read_text())["problems"]["jla-binned"]
    runs = {name.rpartition(":")[2]: run for name, run in problem["runs"].items()}
    assert status == 1
    assert [runs[name]["verdict"] for name in ("never_rejects", "frozen", "adaptive_walk", "nuts")] == [
        "disagree"
    ] * 2 + ["agree"] * 2
    assert (runs["hangs"]["verdict"], "raise --time-limit" in runs["hangs"]["reason"]) == ("inconclusive", True)
    assert runs["frozen"]["ess_per_second"] is None
    assert runs["adaptive_walk"]["ess_per_gradient"] > 0
    assert list(problem["ratios"]) == samplers[-2:]
    for name, words in {
        "raises": "KeyError: 'oops' (bad.py, line 12)",
        "crashes": "crashed",
        "transposed": "(2, 1000)",
    }.items():
        assert words in runs[name]["error"]


def test_a_subtly_wide_sampler_is_confirmed_by_a_fresh_run():
    def wide(target, *, warmup, draws, rng):
        run = pyinfer.sample(target.target, chains=1, draws=draws, seed=rng, check=False)
        x = target.target.unconstrain(run.draws[0])
        return x.mean(axis=0) + 1.07 * (x - x.mean(axis=0))

    problem, row = load_problem("jla-binned"), find_row(wide)
    verdict, run = judge(problem, row, row.timed(problem, 1), Reference(problem, 1, 60), 1, 60, 0.0)
    assert (verdict.verdict, "wide" in verdict.reason) == ("disagree", True)
    assert run.draws.shape[1] >= 4000


@pytest.mark.parametrize("seed", [1, 2])
def test_a_tail_that_stan_finds_hard_is_not_held_against_us(seed):
    """With w free, the posterior is a curved ridge whose low-omega_m end a long step misses without diverging."""
    problem = replace(load_problem("jla-binned", cosmology="flat-wcdm"), stan=StanSettings(adapt_delta=0.8))
    ours = compare.against_stan(problem, ["auto", "stan-dense"], repeats=1, seed=seed).record.runs["auto"]
    assert ours.verdict == "agree" or (ours.verdict == "inconclusive" and "no sound reference" in ours.reason), ours


def test_samplers_of_one_name_each_get_a_row():
    model = load_problem("gaussian-2d").model

    def scaled(target, *, warmup, draws, rng, factor):
        return rng.multivariate_normal(model.mean, factor * model.covariance, draws)

    def closure(factor):
        return lambda target, *, warmup, draws, rng: scaled(target, warmup=warmup, draws=draws, rng=rng, factor=factor)

    samplers = [
        partial(scaled, factor=1),
        partial(scaled, factor=2),
        closure(2),
        right := closure(1),
        right,
        "stan-diag",
    ]
    assert compare.against_stan("gaussian-2d", samplers, repeats=1).verdicts == {
        "python:scaled(factor=1)": "agree",
        "python:scaled(factor=2)": "disagree",
        "python:<lambda>": "disagree",
        "python:<lambda> (2)": "agree",
        "stan-diag": "agree",
    }
    with pytest.raises(InputError, match="stan_problem"):
        compare.against_stan(model.target)


def test_only_agreeing_rows_are_ranked_and_against_the_best_opponent():
    def row(verdict, speed):
        return SamplerRecord(verdict=verdict, reason="", summary={}, ess_per_second=speed)

    runs = {"nuts": row("agree", 60), "mh": row("inconclusive", 900), "stan-diag": row("agree", 10)}
    runs |= {"stan-dense": row("inconclusive", 20), "peer-emcee": row("disagree", 500)}
    assert speed_ratios(runs) == ("stan-dense", {"nuts": 3})
    assert with_timings(row(None, 1), [Timing(error="crashed")]).ess_per_second is None


ALL_TYPES = """
functions {
#include "shared parts/décay.stan"
}
parameters {
  simplex[3] share;
  ordered[2] cut;
  cholesky_factor_corr[3] L;
  matrix[2, 3] m;
  array[2] vector<lower=0>[2] v;
  real<lower=0, upper=3> rate;
}
transformed parameters {
  real gap = cut[2] - cut[1];
}
model {
  share ~ dirichlet([4, 8, 12]');
  cut ~ normal([-2, 2]', 1);
  L ~ lkj_corr_cholesky(6);
  for (i in 1 : 2) {
    m[i] ~ normal(10 * i + [1, 2, 3], 1);
    v[i] ~ gamma(10 * i + [0, 5]', 1);
  }
  if (rate > 2.9) reject("too fast");
  0.4 ~ normal(ode_rk45(decay, [1]', 0, {1}, rate)[1, 1], 0.03);
}
generated quantities {
  real noise = normal_rng(0, 1);
}
"""


def test_every_parameter_type_in_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "mes modèles"
    (folder / "shared parts").mkdir(parents=True)
    (folder / "model").mkdir()  # where CmdStan would put the executable
    include = folder / "shared parts" / "décay.stan"
    unused = "real scaled(array[] real y, real rate) { return y[1] * rate; }"  # must not make `rate` an array
    include.write_text(unused + "vector decay(real t, vector y, real rate) { return -rate * y; } // é", "utf-8")
    (folder / "model.stan").write_text(ALL_TYPES, "utf-8")
    problem = compare.stan_problem(folder / "model.stan")
    study = compare.against_stan(problem, ["auto", "stan-diag"], repeats=1)
    assert study.verdicts["auto"] == "agree", study
    for run in study.runs.values():
        assert_matches(
            run, {"m[2,1]": ("21.000", "1.000"), "m[1,3]": ("13.000", "1.000"), "v[1,2]": ("15.000", "3.873")}
        )
        assert run["gap"] == pytest.approx(np.diff(run["cut"])[..., 0], abs=1e-6)
    assert problem.target.constrain(problem.target.unconstrain(study.runs["auto"].draws[0, 0, :-1])) == pytest.approx(
        study.runs["auto"].draws[0, 0]
    )

    include.write_text("vector decay(real t, vector y, real rate) { return -2 * rate * y; }")
    assert compare.stan_problem(folder / "model.stan").fingerprint != problem.fingerprint


def regression(density):
    return compare.stan_problem(EXAMPLES / "regression.stan", EXAMPLES / "regression.json", density)


def test_an_edited_python_model_is_checked_as_it_now_stands(tmp_path):
    (tmp_path / "regression.json").write_bytes((EXAMPLES / "regression.json").read_bytes())
    source, messages = (EXAMPLES / "regression.py").read_text(), []
    for text in (
        source,
        source.replace("beta / 25", "beta / 24"),
        source.replace("- sigma -", "+ sigma -").replace("- 1)", "+ 1)"),
    ):
        (tmp_path / "regression.py").write_text(text)
        messages.append(
            check_densities(regression(f"{tmp_path / 'regression.py'}:target"), ["plain"], 1)["plain"].message
        )
    assert "the gradients match" in messages[0]
    assert "gradient is wrong for beta" in messages[1]
    assert messages[2].endswith("in sigma")


def test_a_bare_function_works_on_stans_coordinates():
    stan = regression(None).target
    assert check_densities(regression(stan.log_prob_and_grad), ["plain"], 1)["plain"].passed
    without = check_densities(regression(lambda x: stan.log_prob(x) - x[2]), ["plain"], 1)["plain"]
    assert "missing the Jacobian for sigma" in without.message


def test_threads_do_not_change_the_draws_on_stans_density():
    one, two = (pyinfer.sample(regression(None).target, draws=20_000, seed=1, cores=n, check=False) for n in (1, 2))
    assert np.array_equal(one.draws, two.draws)


def test_a_library_with_bridgestans_interface(tmp_path):
    """stanli's own library has that interface; it takes the program inside its data."""
    model = stan_model_of(regression(None).target).bridge
    target = stan_target(Program("int N; __stanli x y", json.loads(model.data)), model.lib_path)
    assert target.log_prob([0.1, 0.2, 0.3]) == model.log_density(np.array([0.1, 0.2, 0.3]))
    (tmp_path / "empty.so").touch()
    with pytest.raises(InputError, match=r"empty\.so"):
        compare.stan_problem(EXAMPLES / "regression.stan", EXAMPLES / "regression.json", library=tmp_path / "empty.so")


@pytest.mark.parametrize(
    ("code", "data", "words"),
    [
        ("parameters {\n real x\n}", "{}", "line 3"),
        ("parameters { real x[2]; }", "{}", "array[N] real x;"),
        ("data { int<lower=0> N; } parameters { real x; }", '{"N": -1}', "N is -1"),
        ("data { int N; } parameters { real x; }", "{}", "N"),
        ("parameters { real x; }", '{\n"N": }', "line 2"),
        ("parameters { tuple(real, real) x; }", "{}", "--library"),
        ("transformed data { real m = normal_rng(0, 1); } parameters { real x; }", "{}", "random numbers"),
        ('#include "gone.stan"', "{}", "gone.stan"),
        ("generated quantities { real x = 1; }", "{}", "no parameters"),
        ('parameters { real x; } model { if (x < 99) reject("never"); }', "{}", "never"),
    ],
)
def test_errors_in_a_program_or_its_data(cli, tmp_path, code, data, words):
    (tmp_path / "m.stan").write_text(code)
    (tmp_path / "m.json").write_text(data)
    status, printed = cli("fit", tmp_path / "m.stan", "--data", tmp_path / "m.json", "--out", tmp_path / "out")
    assert (status, words in printed) == (2, True), printed


def test_starts_in_an_explosive_region_do_not_stall_the_chains():
    """A moving average with |theta| > 1 has errors that grow without bound."""
    code = """data { vector[200] y; } parameters { real theta; real<lower=0> sigma; }
    model { vector[200] e = y; for (t in 2:200) e[t] -= theta * e[t - 1]; e ~ normal(0, sigma); }"""
    target = stan_target(Program(code, {"y": np.random.default_rng(1).normal(size=200)}))
    for seed in range(40):
        run = pyinfer.sample(target, ["auto", "nuts"][seed % 2], seed=seed, draws=100, check=False)
        assert np.abs(run["theta"]).max() < 0.5
        assert run.evaluations < 50_000


def test_a_build_is_found_again_by_its_text():
    code = read_program(EXAMPLES / "regression.stan")
    executable, _ = build(code)
    made = executable.stat().st_mtime_ns
    assert build(code)[0].stat().st_mtime_ns == made
