import numpy as np
import pytest

from compare import load_draws
from pyinfer.diagnostics import arviz, autocorrelation, check_health, smallest_ess, summarise
from tests.helpers import autoregressive


@pytest.mark.parametrize("correlation", [-0.7, 0.0, 0.9])
def test_figures_are_arvizs_own(correlation):
    draws = np.round(np.exp(autoregressive(1, correlation) / 2), 2)  # skewed, with ties
    summary, columns = summarise(load_draws(draws)), np.moveaxis(draws, -1, 0)
    assert summary.ess_bulk == pytest.approx(arviz().ess(columns, method="bulk"))
    assert summary.ess_tail == pytest.approx(arviz().ess(columns, method="tail", prob=(0.05, 0.95)))
    assert summary.ess_sd == pytest.approx(arviz().ess(columns, method="sd"))
    assert summary.rhat == pytest.approx(arviz().rhat(columns))
    assert summary.mcse_mean == pytest.approx(arviz().mcse(columns), rel=1e-3)


@pytest.mark.parametrize("correlation", [-0.8, 0.8])
def test_monte_carlo_errors_match_the_spread_over_runs(correlation):
    summary = summarise(load_draws(autoregressive(2, correlation, (4, 2000, 400))))
    tolerance = 4.5 / np.sqrt(2 * 400)
    assert summary.sd.std() == pytest.approx(summary.mcse_sd.mean(), rel=tolerance)
    assert summary.quantiles[0].std() == pytest.approx(summary.mcse_quantiles[0].mean(), rel=tolerance)


def test_antithetic_chains_do_not_flatter_the_ess():
    run = load_draws(autoregressive(1, -0.95))
    assert smallest_ess(run) < 0.1 * summarise(run).ess_bulk.min()


def test_autocorrelation():
    assert autocorrelation(autoregressive(1, 0.8)[..., 0], 2) == pytest.approx([1, 0.8, 0.64], abs=0.04)


@pytest.mark.parametrize(
    ("where", "value", "message"),
    [
        (np.s_[2], 0.5, "chain 3 is frozen"),
        (np.s_[1, :, 2], 0.5, "chain 2 is frozen in x[3]"),
        (np.s_[0, 7, 1], np.nan, "chain 1 has x[2] = nan at draw 8"),
        (np.s_[3, 0, 0], -np.inf, "chain 4 has x[1] = -inf at draw 1"),
        (np.s_[3], autoregressive(1)[0], "chain 4 duplicates chain 1"),
    ],
)
def test_faults_are_named(where, value, message):
    draws = autoregressive(1)
    draws[where] = value
    assert message in check_health(load_draws(draws)).faults[0]
