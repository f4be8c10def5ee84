"""`auto` against emcee (no gradient) and nutpie (with one), on three posteriors written in plain NumPy."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from benchmarks.side_by_side import compare_rows
from compare.problem import Problem
from compare.problems import load_problem
from pyinfer.parameters import Array
from pyinfer.target import Target

# Each takes unconstrained coordinates, so that every sampler calls the very same function.
Density = Callable[[Array, bool], tuple[float, Array | None]]


def distances(rule: Array, omega_m: float, w: float) -> tuple[Array, Callable[[], Array]]:
    """Log distances at the nodes, and a function for their derivatives by omega_m and w."""
    matter, dark = rule[1] ** 3, np.exp(3 * (1 + w) * rule[0])
    inverse = (omega_m * matter + (1 - omega_m) * dark) ** -0.5
    mean = inverse @ rule[2:]

    def slopes() -> Array:
        return -0.5 * inverse**3 * np.array([matter - dark, 3 * rule[0] * (1 - omega_m) * dark]) @ rule[2:] / mean

    return np.log(mean), slopes


def binned() -> Density:
    model = load_problem("jla-binned").model
    columns = [model.diagram.basis, np.ones(31), model.data.magnitude - model.diagram.known]
    rows = solve_triangular(model.data.cholesky, np.column_stack(columns), lower=True)
    rule, widths = model.diagram.quadrature.rule, np.array([1.2, 0.4])

    def density(x: Array, with_gradient: bool) -> tuple[float, Array | None]:
        share = expit(x)
        omega_m, h = widths * share + [0, 0.5]
        logs, slopes = distances(rule, omega_m, -1.0)
        residual = rows @ np.append(logs, [-5 * np.log10(h / 0.7), -1])
        value = np.log(share * (1 - share)).sum() - 0.5 * residual @ residual
        if not with_gradient:
            return value, None
        pull = -residual @ rows
        gradient = np.array([slopes()[0] @ pull[:-2], -5 / np.log(10) / h * pull[-2]])
        return value, gradient * widths * share * (1 - share) + 1 - 2 * share

    return density


def light_curves() -> Density:
    model = load_problem("jla-lightcurve-book").model
    rows, rule = model.rows, model.diagram.quadrature.rule
    means, sds, widths = np.array([-20, 0, 0, 0]), np.array([5, 1, 10, 1]), np.array([1, 2])

    def density(x: Array, with_gradient: bool) -> tuple[float, Array | None]:
        share, sigma, prior = expit(x[:2]), np.exp(x[6]), (x[2:6] - means) / sds
        logs, slopes = distances(rule, share[0], 2 * share[1] - 2)
        residual = rows @ np.concatenate([logs, x[2:6], [-1]]) / sigma
        squares = residual @ residual
        value = np.log(share * (1 - share)).sum() - 0.5 * (squares + prior @ prior)
        value += (0.001 - len(rows)) * x[6] - 0.001 * sigma
        if not with_gradient:
            return value, None
        pull = -residual @ rows / sigma
        cosmology = slopes() @ pull[:-5] * widths * share * (1 - share) + 1 - 2 * share
        by_sigma = squares + 0.001 - len(rows) - 0.001 * sigma
        return value, np.concatenate([cosmology, pull[-5:-1] - prior / sds, [by_sigma]])

    return density


def radon() -> Density:
    model = load_problem("radon-uranium").model
    county, covariates, observed = model.group, model.covariates, model.data.log_radon
    sds = np.array([2, 5, 5, 5, 5])

    def density(x: Array, with_gradient: bool) -> tuple[float, Array | None]:
        z, (tau, sigma) = x[:-5], np.exp(x[-2:])
        prior = np.append(x[-5:-2], [tau, sigma]) / sds
        residual = (observed - x[-3] - tau * z[county] - covariates @ x[-5:-3]) / sigma
        squares = residual @ residual
        value = x[-2] + (1 - county.size) * x[-1] - 0.5 * (squares + z @ z + prior @ prior)
        if not with_gradient:
            return value, None
        pull = np.bincount(county, residual) / sigma
        shared = np.append(residual @ covariates / sigma, pull.sum()) - prior[:3] / sds[:3]
        scales = np.array([tau * (pull @ z) + 1, squares + 1 - county.size]) - prior[3:] ** 2
        return value, np.concatenate([tau * pull - z, shared, scales])

    return density


def as_problem(name: str, density: Density, with_gradient: bool) -> Problem:
    """Checked against the compiled model first, as a fast wrong density would prove nothing."""
    compiled, rng = load_problem(name).target, np.random.default_rng(0)
    points = [compiled.initial_point(rng) for _ in range(5)]
    for x in points:
        np.testing.assert_allclose(density(x, True)[1], compiled.log_prob_and_grad(x)[1], rtol=1e-6, atol=1e-6)
    gaps = [density(x, False)[0] - compiled.log_prob(x) for x in points]
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-4)
    function = (lambda x: density(x, True)) if with_gradient else (lambda x: density(x, False)[0])
    return Problem(name, name, Target(function, compiled.dim, grad=with_gradient), {})


if __name__ == "__main__":
    for name, make in {"jla-binned": binned, "jla-lightcurve-book": light_curves, "radon-uranium": radon}.items():
        compare_rows(f"{name}, no gradient", as_problem(name, make(), False), ["auto", "peer-emcee"])
        with_gradient = ["auto", "peer-nutpie-diag", "peer-nutpie-low-rank"]
        compare_rows(f"{name}, with gradient", as_problem(name, make(), True), with_gradient)
