"""The loop for a posterior with several modes: a move within one mode's frame, and then a jump to another's.

The state is a point x and a label k, with the joint density p(x) r_k(x). The responsibility r_k is component k's share
of the mixture at x, so x alone has the density p whatever the mixture (Pompe and others, arXiv 1812.02609).
The label is drawn afresh each time. A local move is reversible for p, so accepting it by the ratio of r_k makes it so
for the joint density. A jump keeps y and changes the frame, which takes a typical point to a typical one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pyinfer.engine.density import STOP, Density
from pyinfer.engine.frame import whiten
from pyinfer.engine.jit import inline, inner, jit
from pyinfer.engine.mixture import Mixture
from pyinfer.engine.point import GRADIENT, LACKS_GRADIENT, LOG_DENSITY, POINT_ROWS, Space, X, Y, copy_point, evaluate
from pyinfer.engine.pointers import as_matrix
from pyinfer.engine.vectors import copy, dot, pack, part
from pyinfer.kernels.loop import MODE, enter, record, transition
from pyinfer.kernels.move import KERNEL_COLUMNS, KERNEL_ROWS, Kernel, Scratch
from pyinfer.parameters import Array

LOG_WEIGHTS, LOG_VOLUMES, LOG_AIMS, FIRST_MODE = range(4)  # packed parts; each mode has a frame and a kernel
EVEN_AIM = 0.1  # of jumps pick their mode evenly, in case its weight is far too low


class Jumps(NamedTuple):
    mixture: Mixture
    kernels: tuple[Kernel, ...]

    def pack(self) -> Array:
        frames, weights = self.mixture.frames, self.mixture.weights
        aims = (1 - EVEN_AIM) * weights + EVEN_AIM / weights.size
        modes = [item for f, kernel in zip(frames, self.kernels, strict=True) for item in (f.packed, kernel.pack())]
        return pack(np.log(weights), self.mixture.log_volumes, np.log(aims), *modes)

    def make_work(self) -> tuple[Array, Array, Array]:
        """For the frames, for two points, and for two rows of responsibilities."""
        frames = self.mixture.frames
        for_frames = max((frame.make_work() for frame in frames), key=len)
        return for_frames, np.zeros((2, POINT_ROWS, frames[0].dim)), np.empty((2, len(frames)))


@jit
def advance_with_jumps(
    density: Density,
    jumps: Array,
    work: tuple[Array, Array, Array],
    point: Array,
    scratch: Scratch,
    rng: Generator,
    draws: Array,
    statistics: Array,
) -> None:
    for_frames, other, spare, here, there = work[0], work[1][0], work[1][1], work[2][0], work[2][1]
    volumes, aims = part(jumps, LOG_VOLUMES), part(jumps, LOG_AIMS)
    for row in range(len(draws)):
        if density.counters[STOP]:
            return
        if row == 0:
            _responsibilities(jumps, point[X], here, spare, for_frames)
        mode = _choose(here, rng)
        space = Space(density, part(jumps, FIRST_MODE + 2 * mode), for_frames)
        kernel = as_matrix(part(jumps, FIRST_MODE + 2 * mode + 1), KERNEL_ROWS, KERNEL_COLUMNS)
        move = kernel[1] if rng.random() < kernel[2, 0] else kernel[0]

        enter(space, point)
        copy_point(other, point)
        lacked_gradient = point[LACKS_GRADIENT, 0]
        made = transition(space, move, move[1], point, scratch, rng)
        _responsibilities(jumps, point[X], there, spare, for_frames)
        if rng.random() < math.exp(there[mode] - here[mode]):
            copy(here, there)
        else:
            copy_point(point, other)
            point[LACKS_GRADIENT, 0] = lacked_gradient

        aim = _choose(aims, rng)
        if aim != mode:
            copy(other[Y], point[Y])
            after = evaluate(Space(density, part(jumps, FIRST_MODE + 2 * aim), for_frames), other, False)
            _responsibilities(jumps, other[X], there, spare, for_frames)
            after += volumes[aim] + there[aim] - aims[aim]
            before = point[LOG_DENSITY, 0] + volumes[mode] + here[mode] - aims[mode]
            if rng.random() < math.exp(after - before):
                copy_point(point, other)
                copy(here, there)
                point[LACKS_GRADIENT, 0], mode = 1.0, aim
        record(density, point, made, move, move[1], draws[row], statistics[row])
        statistics[row, MODE] = mode


@inner
def _responsibilities(jumps: Array, x: Array, result: Array, spare: Array, work: Array) -> None:
    """Their logarithms. Where no frame reaches, they are equal."""
    weights, volumes, top, total = part(jumps, LOG_WEIGHTS), part(jumps, LOG_VOLUMES), -math.inf, 0.0
    for k in range(result.size):
        log_determinant = whiten(part(jumps, FIRST_MODE + 2 * k), x, x, spare[Y], spare[GRADIENT], work)
        value = weights[k] - volumes[k] - log_determinant - 0.5 * dot(spare[Y], spare[Y])
        result[k] = value if abs(value) < 1e300 else -1e300
        top = max(top, result[k])
    for k in range(result.size):
        result[k] -= top
        total += math.exp(result[k])
    for k in range(result.size):
        result[k] -= math.log(total)


@inline
def _choose(log_chances: Array, rng: Generator) -> int:
    left = rng.random()
    for k in range(log_chances.size - 1):
        left -= math.exp(log_chances[k])
        if left < 0.0:
            return k
    return log_chances.size - 1
