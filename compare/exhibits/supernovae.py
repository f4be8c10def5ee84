"""The Hubble diagram, Pen's formula, a reweighted prior, and the degeneracy of H0 with M."""

import timeit
from dataclasses import asdict
from typing import Any

import numpy as np

from compare.exhibits import rounded, spaced
from compare.problems import load_problem
from compare.seeds import derive_seed
from compare.study import check_densities
from pyinfer.cosmology import luminosity_distance, pen_luminosity_distance
from pyinfer.diagnostics import arviz
from pyinfer.driver import sample
from pyinfer.likelihood import SupernovaModel
from pyinfer.run import Run

PRIOR_ON_H = 0.71, 0.005  # an illustration, close enough to the posterior for reweighting to work
MOST_POINTS_SHOWN = 3000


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


def free_hubble_constant(seed: int) -> dict[str, Any]:
    problem = load_problem("jla-lightcurve", free_h0=True)
    run = sample(problem.target, draws=4000, seed=derive_seed(seed, "free H0"), progress=False, check=False)
    magnitude, hubble = run["M"].ravel(), run["H0"].ravel()
    return {
        "density_check": asdict(check_densities(problem, ["plain"], seed)["plain"]),
        "health": run.problems(),
        "M": rounded(magnitude[::16]),
        "H0": rounded(hubble[::16]),
        "correlation": np.corrcoef(magnitude, hubble)[0, 1],
        "sds": {"M": magnitude.std(), "H0": hubble.std(), "combined": (magnitude - 5 * np.log10(hubble / 70)).std()},
    }
