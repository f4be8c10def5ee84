import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM, FlatwCDM, LambdaCDM
from hypothesis import given, settings
from hypothesis import strategies as st

from pyinfer import InputError
from pyinfer.science.expansion import distance_modulus, luminosity_distance, pen_luminosity_distance
from pyinfer.science.readers.supernovae import jla_binned
from pyinfer.science.supernovae import SupernovaModel, log_posterior

Z = np.geomspace(0.005, 2.3, 40)


def test_known_values():
    assert luminosity_distance(0.0, 0.3, 0.7) == 0
    assert distance_modulus(0.5, 0.3, 0.7) == pytest.approx(42.261185, abs=1e-6)


@pytest.mark.parametrize("omega_m", np.linspace(0, 1.2, 13))
@pytest.mark.parametrize("h", [0.5, 0.9])
def test_matches_astropy_over_the_whole_prior(omega_m, h):
    exact = FlatLambdaCDM(100 * h, omega_m)
    assert np.abs(distance_modulus(Z, omega_m, h) - exact.distmod(Z).value).max() < 1e-6


@pytest.mark.parametrize("omega_m", [1e-6, 0.3, 0.8, 1.2 - 1e-6])
def test_the_compiled_density_uses_distances_as_accurate(omega_m):
    """It has fewer nodes than the public function, so it is held to astropy too."""
    from pyinfer.science.expansion import WORK_ROWS, _tabulate

    diagram = SupernovaModel(jla_binned()).diagram
    nodes, size = np.empty((1, diagram.quadrature.size)), diagram.quadrature.size
    _tabulate(diagram.quadrature.rule, np.array([[omega_m, 1 - omega_m, -1.0]]), nodes, np.empty((WORK_ROWS, size)))
    exact = FlatLambdaCDM(70, omega_m).distmod(diagram.z).value
    assert np.abs(diagram.known + diagram.basis @ nodes[0] - exact).max() < 1e-6


@settings(max_examples=25)
@given(st.floats(0.01, 1), st.floats(-2, 0), st.floats(0, 0.9))
def test_other_cosmologies_match_astropy(omega_m, w, omega_lambda):
    assert distance_modulus(Z, omega_m, 0.7, w) == pytest.approx(FlatwCDM(70, omega_m, w0=w).distmod(Z).value, abs=1e-6)
    curved = distance_modulus(Z, omega_m, 0.7, omega_lambda=omega_lambda)
    assert curved == pytest.approx(LambdaCDM(70, omega_m, omega_lambda).distmod(Z).value, abs=1e-6)


def test_arguments_broadcast():
    table = distance_modulus(Z, np.array([[0.2], [0.4]]), 0.7)
    assert table[1] == pytest.approx(distance_modulus(Z, 0.4, 0.7))


def test_a_universe_with_no_big_bang_has_no_distance():
    assert np.isnan(luminosity_distance(2.0, 0.05, 0.7, omega_lambda=1.8))
    with pytest.raises(InputError, match="negative"):
        luminosity_distance(-0.1, 0.3, 0.7)


def test_a_redshift_beyond_the_antipode_spoils_no_other():
    distances = luminosity_distance([0.1, 1, 1090], 0.3, 0.7, omega_lambda=1.5)
    assert distances[:2] == pytest.approx(LambdaCDM(70, 0.3, 1.5).luminosity_distance([0.1, 1]).value, rel=1e-6)
    assert np.isnan(distances[2])


def test_pen_is_accurate_only_where_it_claims():
    def worst(omega_m):
        z = jla_binned().z
        return np.abs(pen_luminosity_distance(z, omega_m, 0.7) / luminosity_distance(z, omega_m, 0.7) - 1).max()

    assert max(map(worst, [0.2, 0.3, 0.6, 1.0])) < 0.004
    assert worst(0.05) == pytest.approx(0.024, abs=0.001)


def test_plain_log_posterior():
    assert -2 * log_posterior([0.3, 0.7]) == pytest.approx(33.647, abs=5e-4)
    assert [log_posterior(theta) for theta in ([-0.01, 0.7], [1.21, 0.7], [0.3, 0.49], [0.3, 0.91])] == [-np.inf] * 4


@given(st.floats(0.01, 1.19), st.floats(0.51, 0.89))
def test_compiled_density_is_the_plain_one_plus_the_jacobian(omega_m, h):
    target = SupernovaModel(jla_binned()).target
    jacobian = np.log(omega_m * (1.2 - omega_m) / 1.2 * (h - 0.5) * (0.9 - h) / 0.4)
    compiled = target.log_prob(target.unconstrain([omega_m, h]))
    assert compiled - jacobian == pytest.approx(log_posterior([omega_m, h]), rel=1e-6)
