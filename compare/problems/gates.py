"""Gates: checks that a reader can follow, each shown as pass or fail. These two belong to no one problem."""

from typing import Any

import numpy as np

from compare.problems.exhibits import rounded
from compare.results import Gate, GateCheck
from compare.seeds import derive_seed
from pyinfer.diagnostics import acceptance_rate
from pyinfer.driver import sample
from pyinfer.science.expansion import distance_modulus, luminosity_distance
from pyinfer.science.gaussian import GaussianModel


def gate(number: int, title: str, checks: dict[str, Any], picture: dict[str, Any] | None = None) -> Gate:
    listed = [GateCheck(text, bool(passed)) for text, passed in checks.items()]
    return Gate(number, title, all(checks.values()), listed, picture)


def acceptance_check(rate: float) -> dict[str, bool]:
    return {f"MH acceptance is {rate:.1%} (20% to 50%)": 0.2 <= rate <= 0.5}


def forward_model() -> Gate:
    at_zero, modulus = float(luminosity_distance(0.0, 0.3, 0.7)), float(distance_modulus(0.5, 0.3, 0.7))
    slopes = np.diff(distance_modulus(np.geomspace(0.01, 1.5, 400), 0.3, 0.7))
    kink = np.abs(np.diff(slopes) / slopes[1:]).max()
    checks = {
        f"D_L(0) = {at_zero:g} Mpc": at_zero == 0,
        f"mu(0.5; 0.3, 0.7) = {modulus:.4f} (42.26 ± 0.02)": abs(modulus - 42.26) <= 0.02,
        f"mu rises at all 400 redshifts, its slope changing by at most {kink:.2%} a step": slopes.min() > 0
        and kink < 0.01,
    }
    return gate(1, "Forward model", checks)


def known_gaussian(seed: int) -> Gate:
    model, start, proposal = GaussianModel(), [0.5, 0.6], np.diag([0.02**2, 0.01**2])
    settings: dict[str, Any] = {"chains": 1, "warmup": 2_000, "draws": 20_000, "progress": False, "check": False}
    chain = sample(
        model.target, "mh", seed=derive_seed(seed, "gate"), initial=start, proposal_cov=proposal, **settings
    ).draws[0]
    mean_error = np.abs(chain.mean(axis=0) - model.mean).max()
    covariance_error = np.abs(np.cov(chain.T) / model.covariance - 1).max()
    checks = {
        f"the mean is within {mean_error:.4f} (0.01)": mean_error <= 0.01,
        f"the covariance is within {covariance_error:.1%} (20%)": covariance_error <= 0.2,
    }
    picture = {"draws": rounded(chain[::20]), "start": start, "mean": model.mean, "covariance": model.covariance}
    return gate(2, "MH on a known Gaussian", checks | acceptance_check(acceptance_rate(chain)), picture=picture)
