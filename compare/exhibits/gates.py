"""The four gates: checks that a reader can follow, each computed and shown as pass or fail."""

from typing import Any

import numpy as np

from compare.exhibits import rounded
from compare.judge.verdict import AGREE
from compare.seeds import derive_seed
from compare.study import Study
from pyinfer.cosmology import distance_modulus, luminosity_distance
from pyinfer.diagnostics import MAX_RHAT, acceptance_rate, mcse_of_mean, smallest_ess, summarise
from pyinfer.driver import sample
from pyinfer.models.gaussian import GaussianModel


def _gate(number: int, title: str, checks: dict[str, Any], **extra: Any) -> dict[str, Any]:
    listed = [{"text": text, "passed": bool(passed)} for text, passed in checks.items()]
    return {"number": number, "title": title, "passed": all(checks.values()), "checks": listed, **extra}


def _acceptance(rate: float) -> dict[str, bool]:
    return {f"MH acceptance is {rate:.1%} (20% to 50%)": 0.2 <= rate <= 0.5}


def forward_model() -> dict[str, Any]:
    at_zero, modulus = float(luminosity_distance(0.0, 0.3, 0.7)), float(distance_modulus(0.5, 0.3, 0.7))
    slopes = np.diff(distance_modulus(np.geomspace(0.01, 1.5, 400), 0.3, 0.7))
    kink = np.abs(np.diff(slopes) / slopes[1:]).max()
    checks = {
        f"D_L(0) = {at_zero:g} Mpc": at_zero == 0,
        f"mu(0.5; 0.3, 0.7) = {modulus:.4f} (42.26 ± 0.02)": abs(modulus - 42.26) <= 0.02,
        f"mu rises at all 400 redshifts, its slope changing by at most {kink:.2%} a step": slopes.min() > 0
        and kink < 0.01,
    }
    return _gate(1, "Forward model", checks)


def known_gaussian(seed: int) -> dict[str, Any]:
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
    return _gate(2, "MH on a known Gaussian", checks | _acceptance(acceptance_rate(chain)), picture=picture)


def jla_gates(study: Study) -> list[dict[str, Any]]:
    """Gates 3 and 4, from the verdict runs on jla-binned."""
    mixing: dict[str, Any] = {"mh did not run": False}
    energy: dict[str, Any] = {"hmc did not run": False}
    if mh := study.runs.get("mh"):
        rhat, ess = summarise(mh).rhat.max(), smallest_ess(mh)
        mixing = {
            f"split R-hat is {rhat:.4f} (under {MAX_RHAT})": rhat < MAX_RHAT,
            f"ESS is {ess:,.0f} (1,000 or more)": ess >= 1000,
        }
        mixing |= _acceptance(acceptance_rate(mh.draws))
    if hmc := study.runs.get("hmc"):
        weights = np.exp(-hmc.stats["energy_error"])
        mean, error = weights.mean(), float(mcse_of_mean(weights))
        energy = {
            f"there are {hmc.divergences} divergences": hmc.divergences == 0,
            f"the mean of exp(-energy error) is {mean:.4f} ± {error:.4f} (within four MCSE of 1)": abs(mean - 1)
            <= 4 * error,
            f"the verdict on its posterior is {study.verdicts['hmc']}": study.verdicts["hmc"] == AGREE,
        }
    return [_gate(3, "Four JLA chains mix", mixing), _gate(4, "HMC conserves energy and agrees", energy)]
