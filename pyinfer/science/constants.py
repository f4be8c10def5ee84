"""The normalising constants that compiled densities leave out, and that the evidence needs."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from pyinfer.parameters import Parameter

FOLDED = math.log(2)  # what a normal gains when it is cut at its mean


def of_normals(sds: ArrayLike) -> float:
    return -float(np.log(np.multiply(sds, math.sqrt(2 * math.pi))).sum())


def of_flat_priors(parameters: Iterable[Parameter]) -> float:
    """For each parameter that has two bounds."""
    widths = [(parameter.size, parameter.upper - parameter.lower) for parameter in parameters]
    return -sum(size * math.log(width) for size, width in widths if math.isfinite(width))
