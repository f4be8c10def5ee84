"""What `sample` finds out about a user's density before it relies on it."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyinfer
from pyinfer import DensityError, InputError, Target
from pyinfer.diagnostics import smallest_ess
from pyinfer.target.checks import noise_level
from tests.helpers import assert_matches


@settings(max_examples=20)
@given(st.sampled_from([1, 3, 40, 500]), st.integers(0, 499), st.sampled_from([0.0, -1.0, 1.5]))
def test_a_wrong_gradient_is_named_before_sampling(dim, place, factor):
    precisions, calls = np.geomspace(0.5, 50, dim), []

    def gradient(x):
        return -precisions * x * np.where(np.arange(dim) == place % dim, factor, 1.0)

    target = Target(lambda x: calls.append(0) or -0.5 * precisions @ x**2, dim, grad=gradient)
    with pytest.raises(InputError, match=rf"gradient is wrong: the derivative by x\[{place % dim + 1}\]"):
        pyinfer.sample(target, seed=1)
    assert len(calls) < 1000


@pytest.mark.parametrize(
    ("density", "gradient"),
    [
        (lambda x: -np.abs(x).sum(), lambda x: np.where(x < 0, 1.0, -1.0)),
        (lambda x: np.float32(-0.5 * (x - 3) @ (x - 3) - 500), lambda x: 3 - x),
        (lambda x: -0.5 * (x - 1e-9) @ (x - 1e-9) / 1e-16, lambda x: (1e-9 - x) / 1e-16),
        (lambda x: -0.5 * x @ x - 1e9, lambda x: -x),
        (lambda x: -0.5 * x @ x if (x >= 0).all() else -np.inf, lambda x: -x),
    ],
    ids=["kink", "single precision", "narrow", "large constant", "wall"],
)
def test_a_right_gradient_is_not_refused(density, gradient):
    target = Target(density, 2, grad=gradient)
    target.check_gradient([np.zeros(2), np.array([0.7, 1.2])])
    assert target.trusts_gradient


@numba.njit
def third(values):
    return values[2]


def past_the_data(theta, gradient, data):
    gradient[:] = -theta[: gradient.size]
    return -0.5 * np.sum(theta**2) + third(data)


def past_the_gradient(theta, gradient, data):
    for i in range(theta.size):
        gradient[i] = -theta[i]
    return -0.5 * np.sum(theta**2)


@pytest.mark.parametrize(("function", "words"), [(past_the_data, "data 2"), (past_the_gradient, "gradient is empty")])
def test_a_compiled_density_may_not_index_past_its_arrays(function, words):
    target = Target(pyinfer.compiled_density(function), 2, data=[1.0, 2.0])
    for _ in range(2):
        with pytest.raises(DensityError, match=f"IndexError.*{words}"):
            pyinfer.sample(target, seed=1)


ROUGH = {
    "noise": lambda x: -0.5 * x @ x + 1e-3 * np.sin(1e12 * x.sum()),
    "rounding": lambda x: np.round(-0.5 * x @ x, 3),
    "single precision": lambda x: float(np.float32(-0.5 * x @ x - 2e4)),
}


@pytest.mark.parametrize("name", ROUGH)
def test_auto_does_without_the_gradient_of_a_rough_density(name):
    auto, mh = (pyinfer.sample(Target(ROUGH[name], 3), sampler, seed=1) for sampler in ("auto", "mh"))
    assert_matches(auto, {"x[1]": ("0.000", "1.000")})
    assert smallest_ess(auto) / auto.evaluations > smallest_ess(mh) / mh.evaluations


@given(st.floats(-8, 8), st.floats(-1e6, 1e6), st.floats(-2, 2))
def test_a_smooth_density_is_not_taken_for_noisy(log_scale, constant, x):
    assert noise_level(lambda y: constant - 0.5 * np.sum((y / 10**log_scale) ** 2), np.array([x, 1.0])) < 1e-5
