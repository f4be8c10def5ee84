from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import compare
import pyinfer
from compare.problems import REGISTRY, load_problem
from pyinfer.science.expansion import distance_modulus
from pyinfer.science.lightcurve_book import BookModel
from pyinfer.science.radon import RadonModel
from pyinfer.science.readers.lightcurves import read_light_curves
from pyinfer.science.readers.radon import read_homes
from pyinfer.science.readers.supernovae import jla_binned
from pyinfer.science.supernovae import SupernovaModel
from tests.helpers import assert_matches, half_unit

URANIUM = {
    "mu_a": ("0.857", "0.063"),
    "sigma_a": ("0.150", "0.048"),
    "basement_effect": ("0.638", "0.067"),
    "u_effect": ("0.699", "0.090"),
    "sigma": ("0.730", "0.018"),
}
# By numerical integration, independently of this code.
RIGHT_ANSWERS = {
    "jla-binned": {"omega_m": ("0.29677", "0.03377"), "h": ("0.70054", "0.00747")},
    "jla-lightcurve-book": {
        "omega_m": ("0.2325", "0.091"),
        "w": ("-0.8465", "0.181"),
        "M": ("-19.0594", "0.017"),
        "alpha": ("0.1186", "0.0063"),
        "beta": ("2.433", "0.071"),
        "delta_M": ("-0.0306", "0.0127"),
        "sigma_int": ("0.1592", "0.0042"),
    },
    "radon-pooled": {"alpha": ("0.776", "0.064"), "basement_effect": ("0.586", "0.070"), "sigma": ("0.791", "0.0185")},
    "radon-unpooled": {
        "a[St Louis]": ("0.225", "0.091"),
        "a[Wilkin]": ("1.509", "0.723"),
        "a[Murray]": ("1.764", "0.723"),
        "basement_effect": ("0.700", "0.070"),
        "sigma": ("0.7275", "0.018"),
    },
    "radon-partial": {
        "a[St Louis]": ("0.282", "0.089"),
        "a[Wilkin]": ("0.953", "0.304"),
        "a[Murray]": ("0.996", "0.305"),
        "mu_a": ("0.829", "0.072"),
        "sigma_a": ("0.322", "0.045"),
        "basement_effect": ("0.663", "0.068"),
        "sigma": ("0.727", "0.018"),
    },
    "radon-uranium": URANIUM,
}


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_samplers_reproduce_the_right_answers(name, sampler):
    run = pyinfer.sample(load_problem(name).target, sampler, draws=6000, seed=1, check=False)
    assert_matches(run, RIGHT_ANSWERS[name])


@pytest.mark.parametrize("name", [*(name for name in RIGHT_ANSWERS if "book" not in name), "radon-uranium-centered"])
def test_integration_reproduces_the_right_answers(name):
    summary = load_problem(name).exact.summary
    for parameter, texts in RIGHT_ANSWERS.get(name, URANIUM).items():
        i = summary.names.tolist().index(parameter)
        for text, found in zip(texts, (summary.mean[i], summary.sd[i]), strict=True):
            assert found == pytest.approx(float(text), abs=half_unit(text)), parameter


def least_chi_square(problem):
    start = pyinfer.sample(problem.target, seed=1, check=False).draws.mean(axis=(0, 1))
    options = {"xatol": 1e-7, "fatol": 1e-9, "maxiter": 5000}
    return minimize(problem.model.chi_square, start, method="Nelder-Mead", options=options)


def test_least_chi_squares():
    assert least_chi_square(load_problem("jla-binned")).fun == pytest.approx(33.621, abs=5e-4)
    assert load_problem("jla-binned").exact.correlation == pytest.approx(-0.6606, abs=5e-5)
    union3 = least_chi_square(load_problem("supernovae"))
    assert (union3.x[0], union3.fun) == (pytest.approx(0.3559, abs=5e-5), pytest.approx(23.96, abs=5e-3))
    wcdm = least_chi_square(load_problem("supernovae", cosmology="flat-wcdm"))
    assert wcdm.x[:2] == pytest.approx([0.244, -0.736], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in REGISTRY]
    + [("supernovae", {"cosmology": "lcdm"}), ("jla-binned", {"cosmology": "flat-wcdm"})]
    + [
        (name, options)
        for name in ("jla-lightcurve", "jla-lightcurve-book")
        for options in ({"free_h0": True}, {"cosmology": "lcdm"})
    ],
)
def test_analytic_gradients(name, options):
    assert compare.check_gradient(load_problem(name, **options).target)


def test_row_counts():
    assert [load_problem(name).source["rows"] for name in ("jla-lightcurve", "jla-lightcurve-book")] == [740, 732]


@pytest.mark.parametrize("with_covariance", [False, True])
def test_the_books_density_is_the_stated_model(with_covariance):
    data = read_light_curves()
    kept = np.unique(data.z, return_index=True)[1]
    data = replace(
        data, **{key: getattr(data, key)[kept] for key in ("z", "magnitude", "x1", "color", "host_mass", "errors")}
    )
    shared = 0.004 * np.exp(-np.abs(data.z[:, None] - data.z) / 0.1) * with_covariance
    target = BookModel(replace(data, blocks={(0, 0): shared}) if with_covariance else data).target

    def stated(omega_m, w, magnitude, alpha, beta, step, sigma):
        modulus = distance_modulus(data.z, omega_m, 0.7, w) + 5 * np.log10(3e5 / 299_792.458)
        mean = modulus + magnitude + step * (data.host_mass >= 10) - alpha * data.x1 + beta * data.color
        noise = shared + np.diag(sigma**2 + data.errors[:, 0, 0] * with_covariance)
        priors = stats.norm.logpdf([magnitude, alpha, beta, step], [-20, 0, 0, 0], [5, 1, 10, 1]).sum()
        priors += stats.gamma.logpdf(sigma, 0.001, scale=1000) + np.log(omega_m * (1 - omega_m) * (w + 2) * -w * sigma)
        return priors + stats.multivariate_normal.logpdf(data.magnitude, mean, noise)

    points = [[0.3, -1.0, -19.1, 0.1, 2.5, -0.03, 0.16], [0.1, -0.6, -19.0, 0.14, 3.0, 0.02, 0.2]]
    gaps = [stated(*theta) - target.log_prob(target.unconstrain(theta)) for theta in points]
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)
    assert compare.check_gradient(target)


def test_where_expansion_would_stop_the_density_is_zero():
    target = load_problem("supernovae", cosmology="lcdm").target
    assert target.log_prob(target.unconstrain([0.05, 1.8, 0.0])) == -np.inf


def test_moduli_on_another_zero_point_do_not_bias_omega_m():
    shifted = SupernovaModel(replace(jla_binned(), magnitude=jla_binned().magnitude + 1.5))
    assert shifted.target.names == ["omega_m", "magnitude_offset"]
    assert pyinfer.sample(shifted.target, seed=1)["omega_m"].mean() == pytest.approx(0.297, abs=0.005)


def test_a_radon_gradient_reads_counties_and_not_homes():
    homes = read_homes()
    tenfold = {key: np.tile(getattr(homes, key), 10) for key in ("county", "basement", "log_uranium", "log_radon")}
    sizes = [RadonModel(data, "uranium").target.density.data.size for data in (homes, replace(homes, **tenfold))]
    assert sizes[0] == sizes[1]
