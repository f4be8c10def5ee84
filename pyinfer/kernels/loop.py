"""The compiled loop that repeats a kernel, records it and, in warm-up, tunes its step."""

import math

from numpy.random import Generator

from pyinfer.engine.density import STOP, TRANSITIONS, Density
from pyinfer.engine.frame import whiten
from pyinfer.engine.jit import inline, jit
from pyinfer.engine.point import (
    GRADIENT,
    LACKS_GRADIENT,
    LOG_DENSITY,
    MODEL_LOG_DENSITY,
    X_GRADIENT,
    Space,
    X,
    Y,
    evaluate,
)
from pyinfer.engine.vectors import copy
from pyinfer.kernels.hmc import hmc_transition
from pyinfer.kernels.independence import independence_transition
from pyinfer.kernels.metropolis import walk_transition
from pyinfer.kernels.move import HMC, INDEPENDENCE, NUTS, Hmc, Independence, Nuts, Scratch, Transition, Walk
from pyinfer.kernels.nuts import nuts_transition
from pyinfer.parameters import Array

STATISTICS = (*Transition._fields[:-1], "lp", "step_size", "mode")
ACCEPTANCE, ENERGY, ENERGY_ERROR, STEPS, DEPTH, DIVERGING, LP, STEP_SIZE, MODE = range(len(STATISTICS))


@jit
def advance(
    space: Space,
    kernel: Array,
    is_resumed: bool,
    point: Array,
    scratch: Scratch,
    rng: Generator,
    draws: Array,
    gradients: Array,
    statistics: Array,
) -> None:
    """Take one transition for each row of `draws`, which may have spare columns. `gradients` may have no rows.

    If it `is_resumed`, the point is as this frame and kernel left it, and the chain goes on as if it had never paused.
    """
    main, backup, (backup_share, tune_to, max_step) = kernel[0], kernel[1], (kernel[2, 0], kernel[2, 1], kernel[2, 2])
    if not is_resumed:
        enter(space, point)
        point[LACKS_GRADIENT, 0] = main[0] == INDEPENDENCE or backup[0] == INDEPENDENCE
    main_step, reversals, previous_miss = main[1], 0, 0.0
    for row in range(len(draws)):
        if space.density.counters[STOP]:
            return
        on_backup = backup_share > 0.0 and rng.random() < backup_share
        move, step = (backup, backup[1]) if on_backup else (main, main_step)
        made = transition(space, move, step, point, scratch, rng)
        record(space.density, point, made, move, step, draws[row], statistics[row])
        if len(gradients):
            copy(gradients[row], point[X_GRADIENT])

        if tune_to > 0.0 and not on_backup:
            # Robbins-Monro with Kesten's rule: the gain falls only once the step brackets its goal.
            miss = made.accuracy - tune_to
            if miss * previous_miss < 0.0:
                reversals += 1
            previous_miss = miss
            main_step = max(min(main_step * math.exp(miss / (1.0 + reversals) ** 0.75), max_step), 1e-300)


@inline
def enter(space: Space, point: Array) -> None:
    """Fill in the point's whitened rows from its others."""
    log_determinant = whiten(space.frame, point[X], point[X_GRADIENT], point[Y], point[GRADIENT], space.work)
    point[LOG_DENSITY, 0] = point[MODEL_LOG_DENSITY, 0] + log_determinant


@inline
def record(density: Density, point: Array, made: Transition, move: Array, step: float, draw: Array, row: Array) -> None:
    copy(draw[: point.shape[1]], point[X])
    for column in range(LP):
        row[column] = made[column]
    row[LP], row[STEP_SIZE] = point[MODEL_LOG_DENSITY, 0], 1.0 if move[0] == INDEPENDENCE else step
    density.counters[TRANSITIONS] += 1


@inline
def transition(space: Space, move: Array, step: float, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    """`move` is a row of `Kernel.pack`."""
    needs_gradient = move[0] == HMC or move[0] == NUTS
    if needs_gradient and point[LACKS_GRADIENT, 0]:
        evaluate(space, point, True)
    point[LACKS_GRADIENT, 0] = not needs_gradient
    if move[0] == INDEPENDENCE:
        return independence_transition(space, Independence(move[1], move[2]), point, scratch, rng)
    if move[0] == NUTS:
        return nuts_transition(space, Nuts(step, int(move[2]), move[3] != 0), point, scratch, rng)
    if move[0] == HMC:
        hmc = Hmc(step, move[2], move[3], int(move[4]), move[5] != 0, int(move[6]))
        return hmc_transition(space, hmc, point, scratch, rng)
    return walk_transition(space, Walk(step, int(move[2])), point, scratch, rng)
