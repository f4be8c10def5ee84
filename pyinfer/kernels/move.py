"""What every kernel is given, and what it reports."""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.point import POINT_ROWS
from pyinfer.parameters import Array

WALK, INDEPENDENCE, HMC, NUTS = range(4)
MAX_TREE_DEPTH = 15
DIVERGENT_ENERGY_ERROR = 1000.0


class Move(NamedTuple):
    """A kernel and its settings."""

    kind: int
    step: float
    length: float = 0.0  # HMC: mean integration time
    jitter: float = 0.0  # HMC: the time is uniform within this fraction of `length`
    limit: int = 1024  # HMC: most steps. NUTS: greatest depth. Independence: proposals per transition
    rotate: bool = False  # use the integrator that is exact on a unit Gaussian


class Transition(NamedTuple):
    """Statistics of one transition, under ArviZ's names."""

    acceptance_rate: float
    energy: float
    energy_error: float
    n_steps: float
    tree_depth: float
    diverging: float


class Scratch(NamedTuple):
    points: Array
    momenta: Array
    spans: Array


def make_scratch(dim: int) -> Scratch:
    return Scratch(np.zeros((3, POINT_ROWS, dim)), np.zeros((2, dim)), np.empty((MAX_TREE_DEPTH + 2, 3, dim)))
