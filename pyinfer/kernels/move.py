"""The settings of each kind of move, the kernel that mixes two of them, and what a transition reports."""

import math
from typing import NamedTuple

import numpy as np

from pyinfer.engine.point import POINT_ROWS
from pyinfer.parameters import Array

MAX_TREE_DEPTH = 15
DIVERGENT_ENERGY_ERROR = 1000.0


class Walk(NamedTuple):
    step: float
    steps: int = 1  # Metropolis steps to a transition


class Hmc(NamedTuple):
    step: float
    time: float  # the mean length of a trajectory
    jitter: float = 0.0  # its length is uniform within this fraction of `time`
    most_steps: int = 1024
    rotate: bool = False  # use the integrator that is exact on a unit Gaussian
    halvings: int = 0  # how often a trajectory may be tried again with half the step


class Nuts(NamedTuple):
    step: float
    max_depth: int
    rotate: bool = False


class Independence(NamedTuple):
    degrees: float  # of freedom, of the Student t that proposes
    radius: float = 1024.0  # it neither proposes beyond this, nor moves a point from there


Move = Walk | Hmc | Nuts | Independence
MOVES = {Walk: "random walk", Hmc: "hmc", Nuts: "nuts", Independence: "independence"}
WALK, HMC, NUTS, INDEPENDENCE = range(len(MOVES))
KERNEL_ROWS, KERNEL_COLUMNS = 3, 1 + len(Hmc._fields)


class Kernel(NamedTuple):
    """Each transition is `backup` with probability `backup_share`, and otherwise `main`."""

    main: Move
    backup: Move | None = None
    backup_share: float = 0.0
    tune_to: float = 0.0  # in warm-up, the acceptance rate that main's step is steered to
    max_step: float = math.inf

    @property
    def name(self) -> str:
        return MOVES[type(self.main)]

    def pack(self) -> Array:
        """For compiled code: a row of each move's kind and fields, and one for the rest."""
        rows = np.zeros((KERNEL_ROWS, KERNEL_COLUMNS))
        for row, move in enumerate([self.main, self.backup or self.main]):
            rows[row, : 1 + len(move)] = list(MOVES).index(type(move)), *move
        rows[2, :3] = self[2:]
        return rows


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
