"""The fits of layers, on exact draws of shapes that a layer can straighten."""

from functools import partial

import numpy as np
import pytest

from pyinfer.warmup.fit.bends import add_bends, burden
from pyinfer.warmup.fit.metric import fit_linear, frame_from_covariance, misfit


def left_by(frame, x, gradients):
    return misfit(*frame.whitened(x, gradients))


def test_the_dense_fit_is_exact_for_a_gaussian():
    rng = np.random.default_rng(1)
    factor = rng.normal(size=(5, 5)) + 2 * np.eye(5)
    x = rng.normal(size=(2, 30, 5)) @ factor.T
    gradients = -x @ np.linalg.inv(factor @ factor.T)
    assert left_by(fit_linear(x, gradients, np.ones(5), rank=5), x, gradients).sum() < 1e-8
    assert left_by(fit_linear(x, gradients, np.ones(5), rank=0), x, gradients).sum() > 0.5
    assert left_by(frame_from_covariance(np.zeros(5), factor @ factor.T), x, gradients).sum() < 1e-8


def test_a_low_rank_fit_finds_the_one_narrow_direction():
    rng = np.random.default_rng(1)
    direction = rng.choice([-1, 1], 200) / np.sqrt(200)
    z = rng.normal(size=(4, 200, 200))
    along = (z @ direction)[..., None] * direction
    frame = fit_linear(z - 0.8 * along, -z - 4 * along, np.ones(200), rank=4, least_stretch=1.5)
    assert frame.rank == 1
    assert abs(frame.stretch.directions[0] @ direction) > 0.98


def test_a_coordinate_that_never_moved_keeps_its_scale():
    x = np.random.default_rng(1).normal(size=(2, 20, 2)) * [1, 0]
    with np.errstate(invalid="ignore"):
        assert fit_linear(x, -x, np.array([5.0, 7.0]), rank=0).affine.scale == pytest.approx([1, 7])


def gaussian(z):
    return z, -z


def funnel(z):
    widths = np.exp(1.5 * z[..., :1])
    by_scale = -z[..., :1] / 3 + 0.5 * (z[..., 1:] ** 2 - 1).sum(axis=-1, keepdims=True)
    return np.dstack([3 * z[..., :1], widths * z[..., 1:]]), np.dstack([by_scale, -z[..., 1:] / widths])


def banana(z):
    x, gradients = z.copy(), -z
    x[..., 1] += z[..., 0] ** 2
    gradients[..., 0] += 2 * z[..., 0] * z[..., 1]
    return x, gradients


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [gaussian, funnel, banana])
def test_bends_straighten_fresh_draws_and_leave_a_gaussian_alone(shape, seed):
    seen, fresh = map(shape, np.random.default_rng(seed).normal(size=(2, 4, 200, 5)))
    fit = partial(fit_linear, fallback=np.ones(5), rank=5)
    linear = fit(*seen)
    bent = add_bends(linear, *seen, fit, price=1.1)
    if shape is gaussian:
        assert bent.bends == 0
    else:
        assert bent.layers[-1].driver == 0
        assert burden(left_by(bent, *fresh)) < 1.5 < burden(left_by(linear, *fresh))
