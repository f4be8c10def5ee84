"""Exact transition probabilities, from running the kernels' own source down every branch of their random choices."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

from pyinfer.engine.point import LOG_DENSITY, POINT_ROWS, Y
from pyinfer.kernels import hmc, metropolis, nuts
from pyinfer.kernels.move import Hmc, Nuts, make_scratch

STIFFNESS = np.array([1.0, 3.0])


def energy(point, momentum):
    return STIFFNESS @ point[Y] ** 4 / 4 + momentum @ momentum / 2


def leapfrog(space, point, momentum, step, _):
    momentum -= step / 2 * STIFFNESS * point[Y] ** 3
    point[Y] += step * momentum
    momentum -= step / 2 * STIFFNESS * point[Y] ** 3


@dataclass
class Branches:
    """Stands in for a generator and its uniform numbers: comparisons follow `script`, and are false after it."""

    script: list
    momentum: np.ndarray
    made: int = 0
    probability: float = 1.0
    scale: float = 1.0

    def random(self):
        self.scale = 1.0
        return self

    def __mul__(self, factor):
        self.scale = factor
        return self

    def __lt__(self, bound):
        chance = min(1.0, bound / self.scale)
        if chance in (0.0, 1.0):
            return bool(chance)
        if self.made == len(self.script):
            self.script.append(False)
        outcome = self.script[self.made]
        self.made, self.probability = self.made + 1, self.probability * (chance if outcome else 1 - chance)
        return outcome


@pytest.fixture(autouse=True)
def uncompiled_on_a_quartic(monkeypatch):
    toys = {
        "energy": energy,
        "leapfrog": leapfrog,
        "coefficients": lambda step, rotate: (step, step),
        "draw_momentum": lambda momentum, rng: np.copyto(momentum, rng.momentum),
        "_accuracy": lambda *errors: 0.0,
        "copy": np.copyto,
        "copy_point": np.copyto,
    }
    for module in nuts, hmc, metropolis:
        for name, value in list(vars(module).items()):
            if hasattr(value, "py_func"):
                monkeypatch.setattr(module, name, toys.get(name, value.py_func))


def at(position):
    point = np.zeros((POINT_ROWS, 2))
    point[Y], point[LOG_DENSITY] = position, 0.0
    return point


@pytest.mark.parametrize("seed", range(4))
def test_nuts_balances_every_pair_of_points_on_a_trajectory(seed):
    move, rng = Nuts(0.45, max_depth=3), np.random.default_rng(seed)
    point, momentum, orbit = at(0.6 * rng.normal(size=2)), 0.7 * rng.normal(size=2), []
    for _ in range(24):
        orbit.append((point.copy(), momentum.copy()))
        leapfrog(None, point, momentum, move.step, None)
    positions, flow = np.array([point[Y] for point, _ in orbit]), Counter()
    for index in range(8, 16):
        (start, momentum), script = orbit[index], []
        while True:
            point, branches = start.copy(), Branches(script, momentum)
            nuts.nuts_transition(None, move, point, make_scratch(2), branches)
            end = np.abs(positions - point[Y]).sum(axis=1).argmin()
            flow[index, end] += np.exp(-energy(start, momentum)) * branches.probability
            if all(script):
                break
            last_false = len(script) - 1 - script[::-1].index(False)
            script = [*script[:last_false], True]
    matrix = np.array([[flow[i, j] for j in range(8, 16)] for i in range(8, 16)])
    assert np.count_nonzero(np.triu(matrix, 2)) > 4
    assert matrix == pytest.approx(matrix.T, rel=1e-9, abs=0)


def test_refining_hmc_balances_each_move_with_its_reverse():
    move, rng, seen = Hmc(1.0, 2.0, halvings=3), np.random.default_rng(1), Counter()

    def propose(point, momentum):
        scratch, generator = make_scratch(2), np.random.default_rng(0)
        chooser = Branches([], momentum)
        chooser.random = generator.random
        transition = hmc.hmc_transition(None, move, point.copy(), scratch, chooser)
        return transition, scratch.points[0], -scratch.momenta[1]

    for position, momentum in rng.normal(size=(300, 2, 2)):
        there, end, back_momentum = propose(at(position), momentum)
        seen[there.n_steps > 2, there.acceptance_rate > 0] += 1
        if there.acceptance_rate > 0:
            back, home, _ = propose(end, back_momentum)
            assert home[Y] == pytest.approx(position)
            assert there.acceptance_rate * np.exp(-energy(at(position), momentum)) == pytest.approx(
                back.acceptance_rate * np.exp(-energy(end, back_momentum))
            )
    assert min(seen[True, True], seen[True, False], seen[False, True]) > 5
