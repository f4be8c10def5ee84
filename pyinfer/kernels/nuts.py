"""The multinomial no-U-turn sampler (Hoffman and Gelman 2014; Betancourt, arXiv 1701.02434), without recursion.

A span summarises a stretch of the trajectory by the momenta at its two ends and the sum of all its momenta.
`spans[0]` is the whole trajectory, with LAST at the end that is growing. The subtree under construction is a
stack of spans above it, merged like the carries of a binary counter.
"""

import math

from numpy.random import Generator

from pyinfer.engine.jit import inline, inner
from pyinfer.engine.point import Space, copy_point
from pyinfer.engine.vectors import copy
from pyinfer.kernels.integrators import coefficients, draw_momentum, energy, leapfrog
from pyinfer.kernels.move import DIVERGENT_ENERGY_ERROR, Nuts, Scratch, Transition
from pyinfer.parameters import Array

FIRST, LAST, SUM = range(3)


@inline
def _start_span(span: Array, momentum: Array) -> None:
    for row in range(3):
        copy(span[row], momentum)


@inline
def _merge(left: Array, right: Array) -> bool:
    """Extend `left` by `right`. False on a U-turn: of the whole, or of either half plus one step of the other."""
    whole_first = whole_last = left_first = left_last = right_first = right_last = 0.0
    for i in range(left.shape[1]):
        whole = left[SUM, i] + right[SUM, i]
        left_and_one = left[SUM, i] + right[FIRST, i]
        right_and_one = right[SUM, i] + left[LAST, i]
        whole_first += whole * left[FIRST, i]
        whole_last += whole * right[LAST, i]
        left_first += left_and_one * left[FIRST, i]
        left_last += left_and_one * right[FIRST, i]
        right_first += right_and_one * left[LAST, i]
        right_last += right_and_one * right[LAST, i]
    for i in range(left.shape[1]):
        left[SUM, i] += right[SUM, i]
    copy(left[LAST], right[LAST])
    return min(whole_first, whole_last, left_first, left_last, right_first, right_last) > 0.0


@inner
def nuts_transition(space: Space, move: Nuts, point: Array, scratch: Scratch, rng: Generator) -> Transition:
    edges, candidate, momenta, spans = scratch.points, scratch.points[2], scratch.momenta, scratch.spans
    draw_momentum(momenta[0], rng)
    copy(momenta[1], momenta[0])
    copy_point(edges[0], point)
    copy_point(edges[1], point)
    _start_span(spans[0], momenta[0])
    initial_energy = energy(point, momenta[0])
    kick, drift = coefficients(move.step, move.rotate)

    total_weight, chosen_error, candidate_error, acceptance = 1.0, 0.0, 0.0, 0.0
    depth = steps = 0
    growing, diverged = True, False
    while growing and depth < move.max_depth:
        side = 1 if rng.random() < 0.5 else 0
        sign = 2.0 * side - 1.0
        edge, momentum = edges[side], momenta[side]
        copy(spans[0, FIRST], momenta[1 - side])
        copy(spans[0, LAST], momentum)

        subtree_weight, top = 0.0, 0
        for leaf in range(1 << depth):
            leapfrog(space, edge, momentum, sign * kick, sign * drift)
            steps += 1
            error = energy(edge, momentum) - initial_energy
            if error > DIVERGENT_ENERGY_ERROR:
                growing, diverged = False, True
                break
            weight = math.exp(min(-error, 690.0))  # the cap matters only far from the typical set
            acceptance += min(1.0, weight)
            subtree_weight += weight
            if rng.random() * subtree_weight < weight:
                copy_point(candidate, edge)
                candidate_error = error
            top += 1
            _start_span(spans[top], momentum)
            carries = leaf
            while growing and carries & 1:
                growing = _merge(spans[top - 1], spans[top])
                top -= 1
                carries >>= 1
            if not growing:
                break

        if growing:
            # Favouring the new subtree over the old keeps the target and carries the draw further.
            if rng.random() * total_weight < subtree_weight:
                copy_point(point, candidate)
                chosen_error = candidate_error
            total_weight += subtree_weight
            depth += 1
            growing = _merge(spans[0], spans[1])

    rate, final_energy = acceptance / steps, initial_energy + chosen_error
    return Transition(rate, final_energy, chosen_error, float(steps), float(depth), 1.0 if diverged else 0.0, rate)
