"""The kernels and the frame, below the level of `sample`."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compare
from compare.validation.targets import exact_target
from pyinfer.chains import Chain, Plan
from pyinfer.engine.elementary import exp, log
from pyinfer.engine.frame import Frame
from pyinfer.engine.layers.bend import BEND_ROWS, OFFSET, SKEW, WIDTH, Bend
from pyinfer.engine.layers.stretch import Stretch
from pyinfer.engine.point import POINT_ROWS, Space, X, Y, evaluate
from pyinfer.kernels.integrators import coefficients, leapfrog
from pyinfer.kernels.loop import STATISTICS, STEPS
from pyinfer.kernels.move import Hmc, Independence, Kernel, Nuts, Walk
from pyinfer.target.evaluator import central_differences
from tests.helpers import Z


def random_frame(seed, dim, size=0.3):
    rng = np.random.default_rng(seed)
    rank, drivers = rng.integers(dim + 1), rng.integers(dim, size=rng.integers(1, 3))
    bends = size * rng.normal(size=(drivers.size, BEND_ROWS, dim)) / 2
    bends[:, WIDTH] = np.exp(bends[:, WIDTH])
    for bend, driver in zip(bends, drivers, strict=True):
        bend[np.setdiff1d(range(BEND_ROWS), [OFFSET, WIDTH, SKEW]), driver] = 0
    center, scale = size * rng.normal(size=dim), np.exp(size * rng.normal(size=dim))
    directions = np.linalg.qr(rng.normal(size=(dim, dim))).Q[:rank].copy()
    linear = Frame.linear(center, scale, Stretch(directions, np.exp(size * rng.normal(size=rank))))
    return linear.then(*map(Bend, drivers, bends))


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_a_frame_has_the_jacobian_inverse_and_gradient_that_it_claims(seed, dim):
    frame, rng = random_frame(seed, dim), np.random.default_rng(seed)
    points, slope = rng.normal(size=(2, dim)), rng.normal(size=dim)

    def forward(y):
        return [values[0] for values in frame.to_model(y[None])]

    numerical = [np.linalg.slogdet(central_differences(lambda y: forward(y)[0], y))[1] for y in points]
    assert numerical == pytest.approx(frame.to_model(points)[1], abs=1e-6)

    y, gradient = frame.whitened(forward(points[0])[0], slope)
    assert y == pytest.approx(points[0], abs=1e-9)
    expected = central_differences(lambda y: slope @ forward(y)[0] + forward(y)[1], points[0])
    assert gradient == pytest.approx(expected, rel=1e-5, abs=1e-6)


@numba.njit
def _one_step(space, x, p, step, rotate):
    point = np.zeros((POINT_ROWS, x.size))
    point[Y] = x
    evaluate(space, point, True)
    leapfrog(space, point, p, *coefficients(step, rotate))
    return point[X], p


def integrator(rotate):
    def step(target, x, p, size):
        frame = Frame.identity(x.size)
        return _one_step(Space(target.density, frame.packed, frame.make_work()), x, p, size, rotate)

    return step


@pytest.mark.parametrize("rotate", [False, True])
def test_integrators_are_reversible_keep_volume_and_are_second_order(rotate):
    assert compare.check_integrator(integrator(rotate), order=2)
    assert "step^2" in compare.check_integrator(integrator(rotate), order=3).reason


def test_the_rotating_integrator_is_exact_on_a_unit_gaussian():
    x, p = np.array([1.0, -2.0]), np.array([0.5, 0.3])
    end, momentum = integrator(True)(Chain(exact_target("unit normal").target, None).evaluator, x, p.copy(), np.pi / 2)
    assert np.append(end, momentum) == pytest.approx(np.append(p, -x))


MOVES = {
    "walk": Walk(1.5, steps=2),
    "hmc": Hmc(0.7, 1.2, 0.95),  # some paths must be short, or nearly all would meet the wall
    "nuts": Nuts(0.8, 6),
    "rotating nuts": Nuts(0.9, 6, rotate=True),
    # Far too coarse, so that most trajectories are refined and checked in reverse.
    "refining hmc": Hmc(1.5, 2.0, 0.9, rotate=True, halvings=3),
    "independence": Independence(24.0),
    "leaps within a radius": Independence(1.5, radius=3),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("name", ["correlated normal", "banana", "skewed", "hard wall"])
def test_kernels_keep_exact_targets_in_any_frame(move, name):
    """From exact starts, the end points are exact and independent, so plain standard errors apply."""
    target, rng, count = exact_target(name), np.random.default_rng(1), 12_000
    chain, frame = Chain(target.target, rng), random_frame(3, 2)
    kernel = Kernel(MOVES[move], MOVES["hmc"], 0.3 * isinstance(MOVES[move], Independence)).pack()
    starts, ends = target.points(rng.normal(size=(count, 2))), np.empty((count, 8, 2))
    statistics = np.empty((count, 8, len(STATISTICS)))
    for start, path, recorded in zip(starts, ends, statistics, strict=True):
        chain.place(start, with_gradient=True)
        chain.advance(Plan(frame, kernel), path, path[:0], recorded)
    z = target.scores(ends[:, -1])
    moments = np.column_stack([z, (z * z - 1) / np.sqrt(2), z.prod(axis=1)]).mean(axis=0)
    assert np.abs(moments).max() < Z / np.sqrt(count)
    assert (ends[:, -1] != starts).all(axis=1).mean() > 0.3
    assert move != "refining hmc" or statistics[..., STEPS].max() > 8


@numba.njit
def _exp_and_log(x, y):
    return exp(x), log(y)


@given(st.floats(-700, 700), st.floats(1e-300, 1e300))
def test_exp_and_log_by_arithmetic_match_the_library(x, y):
    ours = _exp_and_log(x, y)
    assert ours[0] == pytest.approx(np.exp(x), rel=2e-15 * (1 + abs(x)), abs=0)
    assert ours[1] == pytest.approx(np.log(y), rel=5e-15, abs=0)
