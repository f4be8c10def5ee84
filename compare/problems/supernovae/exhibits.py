"""The Hubble diagram, Pen's formula, a reweighted prior, and two of the gates."""

import timeit
from typing import Any

import numpy as np

from compare.judge.verdict import AGREE
from compare.problem import Exhibits, Study
from compare.problems.exhibits import rounded, spaced
from compare.problems.gates import acceptance_check, gate
from compare.results import Gate
from pyinfer.diagnostics import MAX_RHAT, acceptance_rate, arviz, mcse_of_mean, smallest_ess, summarise
from pyinfer.run import Run
from pyinfer.science.expansion import luminosity_distance, pen_luminosity_distance
from pyinfer.science.supernovae import SupernovaModel

PRIOR_ON_H = 0.71, 0.005  # an illustration, close enough to the posterior for reweighting to work
MOST_POINTS_SHOWN = 3000


def of_any_fit(model: SupernovaModel, run: Run, seed: int) -> Exhibits:
    return {"hubble": hubble_diagram(model, run)}


def of_the_report(study: Study, seed: int) -> Exhibits:
    return {"pen": pen_formula(study.problem.model), "reweighted": reweighted(study.runs["nuts"])}


def hubble_diagram(model: SupernovaModel, run: Run) -> dict[str, Any]:
    data, theta = model.data, spaced(run, 200)
    shown = slice(None, None, -(-data.z.size // MOST_POINTS_SHOWN))
    z, grid = data.z[shown], np.geomspace(data.z.min(), data.z.max(), 80)
    magnitude = (data.magnitude - 5 * np.log10((1 + data.z_helio) / (1 + data.z)))[shown]
    errors = data.cholesky if data.cholesky.ndim == 1 else np.linalg.norm(data.cholesky, axis=1)
    curves = model.predict(grid, theta)
    return {
        "is_modulus": data.is_modulus,
        "chi_square": min(map(model.chi_square, theta)),
        "degrees_of_freedom": data.z.size - model.target.dim,
        "z": z,
        "magnitude": rounded(magnitude),
        "error": rounded(errors[shown]),
        "residual": rounded(magnitude - np.median(model.predict(z, theta), axis=0)),
        "grid": grid,
        "median": rounded(np.median(curves, axis=0)),
        "curves": rounded(curves[::5]),
        "correlation": np.corrcoef(spaced(run, 20_000).T)[0, -1],
    }


def pen_formula(model: SupernovaModel) -> dict[str, Any]:
    z, densities = model.data.z, [0.05, 0.2, 0.3, 0.5, 1.0, 1.2]
    column = np.array(densities)[:, None]
    errors = np.abs(pen_luminosity_distance(z, column, 0.7) / luminosity_distance(z, column, 0.7) - 1).max(axis=1)
    many = np.linspace(0.2, 1, 1000)[:, None]

    def microseconds(function: Any) -> float:
        return min(timeit.repeat(lambda: function(z, many, 0.7), number=1, repeat=5)) * 1e6 / many.size

    speeds = {"pen": microseconds(pen_luminosity_distance), "quadrature": microseconds(luminosity_distance)}
    return {"omega_m": densities, "worst_error": errors, "microseconds": speeds}


def reweighted(run: Run) -> dict[str, Any]:
    """The prior on h was flat, so the weights are just the new prior."""
    draws = run.draws.reshape(-1, run.draws.shape[-1])
    weights = np.exp(-0.5 * ((run["h"].ravel() - PRIOR_ON_H[0]) / PRIOR_ON_H[1]) ** 2)
    mean = np.average(draws, axis=0, weights=weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, axis=0, weights=weights))
    return {
        "prior": PRIOR_ON_H,
        "summary": {name: {"mean": m, "sd": s} for name, m, s in zip(run.names, mean, sd, strict=True)},
        "pareto_k": float(arviz().pareto_khat(weights[None], r_eff=1.0, tail="right")),
        "kept_share": weights.sum() ** 2 / (weights**2).sum() / weights.size,
    }


def jla_gates(study: Study) -> list[Gate]:
    """Gates 3 and 4, from the verdict runs on jla-binned."""
    mixing: dict[str, Any] = {"mh did not run": False}
    energy: dict[str, Any] = {"hmc did not run": False}
    if mh := study.runs.get("mh"):
        rhat, ess = summarise(mh).rhat.max(), smallest_ess(mh)
        mixing = {
            f"split R-hat is {rhat:.4f} (under {MAX_RHAT})": rhat < MAX_RHAT,
            f"ESS is {ess:,.0f} (1,000 or more)": ess >= 1000,
        }
        mixing |= acceptance_check(acceptance_rate(mh.draws))
    if hmc := study.runs.get("hmc"):
        weights = np.exp(-hmc.stats["energy_error"])
        mean, error = weights.mean(), float(mcse_of_mean(weights))
        energy = {
            f"there are {hmc.divergences} divergences": hmc.divergences == 0,
            f"the mean of exp(-energy error) is {mean:.4f} ± {error:.4f} (within four MCSE of 1)": abs(mean - 1)
            <= 4 * error,
            f"the verdict on its posterior is {study.verdicts['hmc']}": study.verdicts["hmc"] == AGREE,
        }
    return [gate(3, "Four JLA chains mix", mixing), gate(4, "HMC conserves energy and agrees", energy)]
