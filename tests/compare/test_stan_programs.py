"""Stan programs that are awkward for the in-process density, for CmdStan, or for the judge."""

import json

import numpy as np
import pytest

import compare
import pyinfer
from compare.rows.registry import find_row
from pyinfer.diagnostics import mcse_of_mean
from tests.helpers import CASES, EXAMPLES, Z, start


@pytest.fixture
def no_cmdstan(monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "none"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["solver", "integral"])
def test_a_solver_in_transformed_parameters(no_cmdstan, tmp_path, name):
    process = start("fit", CASES / f"{name}.stan", "--out", tmp_path)
    printed = process.communicate()[0]
    assert process.returncode == 0, printed
    assert "not checked against CmdStan" in printed
    a, derived = np.moveaxis(compare.load_draws(next(tmp_path.rglob("*.nc"))).draws, -1, 0)
    assert (derived**3 + derived if name == "solver" else derived / 2) == pytest.approx(a, abs=1e-3)


def test_a_crash_in_native_code_is_explained(tmp_path):
    (tmp_path / "m.py").write_text("import ctypes, pyinfer\ntarget = pyinfer.Target(lambda x: ctypes.string_at(8), 1)")
    process = start("fit", f"{tmp_path / 'm.py'}:target", "--out", tmp_path)
    assert ("native code crashed" in process.communicate()[0], process.returncode) == (True, 2)


@pytest.mark.parametrize("declaration", ["real<lower=0> b", "real b", "real<upper=3> b"])
def test_an_improper_posterior_stops_early_and_is_named(cli, no_cmdstan, tmp_path, declaration):
    (tmp_path / "m.stan").write_text((CASES / "improper.stan").read_text().replace("real<lower=0> b", declaration))
    status, printed = cli("fit", tmp_path / "m.stan", "--out", tmp_path)
    run = json.loads((tmp_path / "results.json").read_text())["problems"]["m"]["runs"]["auto"]
    assert (status, "improper" in printed) == (3, True), printed
    assert any(f"b {words}" in run["reason"] for words in ("runs off", "spreads further"))
    assert compare.load_draws(tmp_path / run["draws_file"]).draws.shape[1] <= 16_000
    assert "improper" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("upper", ["Infinity", '"inf"', '"+Inf"'])
def test_data_that_are_not_finite(cli, no_cmdstan, tmp_path, upper):
    (tmp_path / "d.json").write_text((CASES / "infinite.json").read_text().replace("Infinity", upper))
    assert cli("fit", CASES / "infinite.stan", "--data", tmp_path / "d.json", "--out", tmp_path)[0] == 0


def test_tuples_are_named_with_the_way_round(cli, tmp_path):
    status, printed = cli("fit", CASES / "tuple.stan", "--out", tmp_path)
    assert (status, "tuples" in printed, "--library" in printed) == (2, True, True)


def test_data_named_seed_reach_nutpie(tmp_path):
    (tmp_path / "m.stan").write_text("data { real seed; } parameters { real x; } model { x ~ normal(seed, 0.1); }")
    run = find_row("peer-nutpie-diag").timed(compare.stan_problem(tmp_path / "m.stan", {"seed": 7.5}), 1)
    assert run["x"].mean() == pytest.approx(7.5, abs=0.1)


def test_quantiles_have_the_digits_of_their_spread(cli, no_cmdstan, tmp_path):
    (tmp_path / "m.stan").write_text("parameters { real x; } model { x ~ normal(1e6, 1); }")
    printed = cli("fit", tmp_path / "m.stan", "--out", tmp_path)[1]
    assert ("999998." in printed, "1000001." in printed) == (True, True), printed


@pytest.mark.slow
def test_fit_checks_the_density_against_cmdstan(cli, tmp_path, monkeypatch):
    arguments = "fit", EXAMPLES / "regression.stan", "--data", EXAMPLES / "regression.json", "--out", tmp_path
    compare.backends.stan.toolchain.require_cmdstan()
    assert "Density check passed" in cli(*arguments)[1]
    right = pyinfer.Target.log_prob_and_grad
    monkeypatch.setattr("pyinfer.Target.log_prob_and_grad", lambda self, x: right(self, 1.01 * x))
    status, printed = cli(*arguments)
    assert (status, "is not CmdStan's" in printed) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("sd", [1e-3, 1e-4])
def test_a_narrow_posterior_far_from_zero(tmp_path, sd):
    def shifted(target, *, warmup, draws, rng):
        return 59000.5 + sd * (0.5 + rng.normal(size=(draws, 1)))

    (tmp_path / "m.stan").write_text("data { real s; } " + (CASES / "epoch.stan").read_text().replace("0.001", "s"))
    study = compare.against_stan(compare.stan_problem(tmp_path / "m.stan", {"s": sd}), ["auto", shifted], repeats=1)
    assert [study.verdicts[name] for name in ("auto", "python:shifted")] == ["agree", "disagree"]
    assert study.record.runs["stan-diag"].ess > 400


@pytest.mark.parametrize("seed", range(5))
def test_auto_samples_mirror_modes_equally(seed):
    run = pyinfer.sample(compare.stan_problem(CASES / "mirror.stan", CASES / "mirror.json").target, seed=seed)
    is_ordered = 1.0 * (run["k1"] < run["k2"])
    assert abs(is_ordered.mean() - 0.5) < Z * mcse_of_mean(is_ordered)


@pytest.mark.slow
def test_a_narrow_mode_that_stan_misses():
    runs = compare.against_stan(compare.stan_problem(CASES / "two_modes.stan"), ["auto", "nuts"], repeats=1).record.runs
    assert (runs["auto"].verdict, runs["nuts"].verdict) == ("agree", "disagree")
    assert all(runs[name].misses_a_mode or "R-hat" in runs[name].reason for name in ("stan-diag", "stan-dense"))


def test_nuts_does_not_hide_mirror_modes():
    """Four independent chains all fall in one of two equal modes one time in eight, with Stan as with us."""
    target, seeds = compare.stan_problem(CASES / "mirror.stan", CASES / "mirror.json").target, 40
    runs = [pyinfer.sample(target, "nuts", seed=seed, draws=200, check=False) for seed in range(seeds)]
    in_one_mode = sum(np.ptp(1 * (run["k1"] < run["k2"])) == 0 for run in runs)
    assert in_one_mode <= seeds / 8 + 3 * np.sqrt(seeds * 7 / 64)
