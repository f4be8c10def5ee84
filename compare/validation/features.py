"""Functions of normal scores whose exact mean is zero. A sampler is tested on their averages."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from pyinfer.parameters import Array

TAIL = 0.05
# About the verdict's margins: 0.1 sd, 10% in an sd, and 0.25 sd in a tail quantile.
MARGINS = {
    "mean": 0.1,
    "variance": 0.2,
    "overall variance": 0.2,
    "correlation": 0.1,
    "lower tail mass": 0.025,
    "upper tail mass": 0.025,
    "central mass": 0.06,
    "variance coupling": 0.3,
}


def labels(dim: int) -> tuple[list[str], list[str]]:
    """The kind and the name of each column of `features`."""
    single = [f"x[{i + 1}]" for i in range(dim)]
    pairs = [f"{a} and {b}" for a, b in pairwise(single)]
    pooled = ["overall variance", "lower tail mass", "upper tail mass", "central mass", "variance coupling"]
    kinds = ["mean"] * dim + ["variance"] * dim + ["correlation"] * (dim - 1) + pooled
    return kinds, single + single + pairs + ["all coordinates"] * len(pooled)


def features(z: Array) -> Array:
    """For scores as (draw, coordinate)."""
    excess, edge = z * z - 1, ndtri(1 - TAIL)
    pooled = (
        excess,
        (z < -edge) - TAIL,
        (z > edge) - TAIL,
        (np.abs(z) < ndtri(0.75)) - 0.5,
        excess[:, 1:] * excess[:, :-1],
    )
    weights = (np.full(part.shape[1], 1 / max(part.shape[1], 1)) for part in pooled)
    return np.column_stack([z, excess, z[:, 1:] * z[:, :-1], *map(np.matmul, pooled, weights)])


def block_means(z: Array, blocks: int) -> Array:
    """Features averaged over about `blocks` equal stretches of one chain, a piece at a time to bound memory."""
    length = max(1, len(z) // blocks)
    piece = length * max(1, 200_000 // (length * z.shape[1]))
    kept = z[len(z) % length :]
    parts = (features(kept[start : start + piece]) for start in range(0, len(kept), piece))
    return np.concatenate([part.reshape(-1, length, part.shape[1]).mean(axis=1) for part in parts])
