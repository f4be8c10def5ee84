"""The compiled loop that repeats a kernel, records it and, in warm-up, tunes its step."""

import math
from typing import NamedTuple

from numpy.random import Generator

from pyinfer.engine.density import STOP, TRANSITIONS
from pyinfer.engine.frame import whiten
from pyinfer.engine.jit import jit
from pyinfer.engine.point import GRADIENT, LOG_DENSITY, MODEL_LOG_DENSITY, X_GRADIENT, Space, X, Y, evaluate
from pyinfer.engine.vectors import copy
from pyinfer.kernels.hmc import hmc_transition
from pyinfer.kernels.independence import independence_transition
from pyinfer.kernels.metropolis import walk_transition
from pyinfer.kernels.move import HMC, INDEPENDENCE, NUTS, Move, Scratch, Transition
from pyinfer.kernels.nuts import nuts_transition
from pyinfer.parameters import Array

STATISTICS = (*Transition._fields[:-1], "lp", "step_size")
ACCEPTANCE, ENERGY, ENERGY_ERROR, STEPS, DEPTH, DIVERGING, LP, STEP_SIZE = range(len(STATISTICS))


class Kernel(NamedTuple):
    """Each transition is `backup` with probability `backup_share`, and otherwise `main`."""

    main: Move
    backup: Move
    backup_share: float = 0.0
    tune_to: float = 0.0  # in warm-up, the acceptance rate that main's step is steered to
    max_step: float = math.inf


@jit
def advance(
    space: Space,
    kernel: Kernel,
    point: Array,
    scratch: Scratch,
    rng: Generator,
    draws: Array,
    gradients: Array,
    statistics: Array,
) -> None:
    """Take one transition for each row of `draws`, which may have spare columns. `gradients` may have no rows."""
    log_jacobian = whiten(space.frame, point[X], point[X_GRADIENT], point[Y], point[GRADIENT], space.work)
    point[LOG_DENSITY, 0] = point[MODEL_LOG_DENSITY, 0] + log_jacobian
    main = kernel.main
    lacks_gradient = main.kind == INDEPENDENCE or kernel.backup.kind == INDEPENDENCE
    reversals, previous_miss = 0, 0.0
    for row in range(len(draws)):
        if space.density.counters[STOP]:
            return
        on_backup = kernel.backup_share > 0.0 and rng.random() < kernel.backup_share
        move = kernel.backup if on_backup else main
        if lacks_gradient and move.kind in (HMC, NUTS):
            evaluate(space, point, True)
        lacks_gradient = move.kind == INDEPENDENCE
        if move.kind == INDEPENDENCE:
            transition = independence_transition(space, move, point, scratch, rng)
        elif move.kind == NUTS:
            transition = nuts_transition(space, move, point, scratch, rng)
        elif move.kind == HMC:
            transition = hmc_transition(space, move, point, scratch, rng)
        else:
            transition = walk_transition(space, move, point, scratch, rng)

        copy(draws[row, : point.shape[1]], point[X])
        if len(gradients):
            copy(gradients[row], point[X_GRADIENT])
        for column in range(LP):
            statistics[row, column] = transition[column]
        statistics[row, LP] = point[MODEL_LOG_DENSITY, 0]
        statistics[row, STEP_SIZE] = move.step
        space.density.counters[TRANSITIONS] += 1

        if kernel.tune_to > 0.0 and not on_backup:
            # Robbins-Monro with Kesten's rule: the gain falls only once the step brackets its goal.
            miss = transition.accuracy - kernel.tune_to
            reversals += miss * previous_miss < 0.0
            previous_miss = miss
            step = min(main.step * math.exp(miss / (1.0 + reversals) ** 0.75), kernel.max_step)
            main = Move(main.kind, max(step, 1e-300), main.length, main.jitter, main.limit, main.rotate, main.halvings)
