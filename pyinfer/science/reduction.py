"""Sufficient statistics of a linear model."""

import numpy as np

from pyinfer.parameters import Array


def compress(rows: Array) -> Array:
    """A square, upper triangular R with |R v| = |rows v| for every v."""
    triangle = np.linalg.qr(rows, mode="r")
    return np.vstack([triangle, np.zeros((rows.shape[1] - len(triangle), rows.shape[1]))])
