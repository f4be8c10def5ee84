"""What every kernel is given, and what it reports."""

from typing import NamedTuple

import numpy as np

from pyinfer.engine.point import POINT_ROWS
from pyinfer.parameters import Array

WALK, HMC, NUTS, INDEPENDENCE = range(4)
MAX_TREE_DEPTH = 15
DIVERGENT_ENERGY_ERROR = 1000.0


class Move(NamedTuple):
    """A kernel and its settings."""

    kind: int
    step: float
    length: float = 0.0  # HMC: mean integration time. INDEPENDENCE: degrees of freedom.
    jitter: float = 0.0  # HMC: the time is uniform within this fraction of `length`
    limit: int = 1024  # WALK: steps. HMC: most steps. NUTS: greatest depth. INDEPENDENCE: greatest radius.
    rotate: bool = False  # use the integrator that is exact on a unit Gaussian
    halvings: int = 0  # HMC: how often a trajectory may be tried again with half the step


class Transition(NamedTuple):
    """Statistics of one transition; all but the last go by ArviZ's names."""

    acceptance_rate: float
    energy: float
    energy_error: float
    n_steps: float
    tree_depth: float
    diverging: float
    accuracy: float  # what tuning steers: the acceptance rate, as far as the step is to blame for it


class Scratch(NamedTuple):
    points: Array
    momenta: Array
    spans: Array


def make_scratch(dim: int) -> Scratch:
    return Scratch(np.zeros((3, POINT_ROWS, dim)), np.zeros((3, dim)), np.empty((MAX_TREE_DEPTH + 2, 3, dim)))
