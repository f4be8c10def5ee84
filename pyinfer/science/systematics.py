"""The covariance between light curves, as errors of each supernova's own plus a few modes that they share.

Factorising the whole matrix at each gradient would take a thousand times as long as sampling the modes' amplitudes.
"""

from itertools import product

import numpy as np

from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.science.readers.lightcurves import LightCurves

# No combination of supernovae has its variance misstated by more than this share of its statistical variance.
TOLERANCE = 0.04
REFINEMENTS = 10
USUAL_SLOPES = np.array([1.0, 0.14, -3.1])  # of (mb, x1, color) in the Tripp residual
LEAST_SCATTER = 0.08  # mag; no sample of supernovae is tighter


def split_systematics(data: LightCurves) -> tuple[Array, Array]:
    """Each supernova's 3 x 3 errors, with its own share of the matrices; and the modes in mag, as (supernova, mode)."""
    blocks, errors = data.blocks, data.errors.copy()
    if not blocks:
        return errors, np.empty((data.z.size, 0))
    scatter = np.sqrt(np.maximum(errors @ USUAL_SLOPES @ USUAL_SLOPES, LEAST_SCATTER**2))
    shared = blocks[0, 0]
    if len(blocks) > 1:
        # Errors of stretch and colour that are a supernova's own flatten the slopes, wherever they are written.
        shares = [_own_share(blocks[i, i], scatter / abs(USUAL_SLOPES[i])) for i in range(3)]
        own = np.zeros_like(errors)
        for i, j in product(range(3), repeat=2):
            own[:, i, j] = blocks[min(i, j), max(i, j)].diagonal() * np.sqrt(shares[i] * shares[j])
        errors += own
        slopes = _first_slopes(data, errors)
        shared = -np.diag(own @ slopes @ slopes)
        for (i, j), block in blocks.items():
            shared += slopes[i] * slopes[j] * (1 if i == j else 2) * block
    variances, modes = _split(shared, scatter)
    errors[:, 0, 0] += variances
    if (lacking := variances < -0.5 * scatter**2).any():
        raise InputError(
            f"the covariance between supernovae is not positive definite, as at row {lacking.argmax() + 1}"
        )
    return errors, modes


def _split(matrix: Array, scatter: Array) -> tuple[Array, Array]:
    """Variances d and modes F with matrix = diag(d) + F F', by principal-axis factoring."""
    scaled = matrix / np.outer(scatter, scatter)
    own = scaled.diagonal().copy()
    for _ in range(REFINEMENTS):
        values, vectors = np.linalg.eigh(scaled - np.diag(own))
        if values[0] >= -TOLERANCE:
            break
        own = scaled.diagonal() - vectors**2 @ np.where(values > TOLERANCE, values, 0.0)
    sizes = values + max(0.0, -TOLERANCE - values[0])  # modes can only add variance, so take that much less as own
    modes = (vectors * np.sqrt(np.abs(sizes)))[:, sizes > TOLERANCE][:, ::-1]
    modes = modes * np.sign(modes[np.abs(modes).argmax(axis=0), range(modes.shape[1])])
    return (scaled.diagonal() - (modes**2).sum(axis=1)) * scatter**2, modes * scatter[:, None]


def _own_share(block: Array, scatter: Array) -> Array:
    return np.clip(_split(block, scatter)[0] / np.maximum(block.diagonal(), 1e-300), 0.0, 1.0)


def _first_slopes(data: LightCurves, errors: Array) -> Array:
    """(1, alpha, -beta) by the method of moments, about a smooth Hubble line."""
    line = np.vander(np.log(data.z), 4)
    observed = np.column_stack([data.magnitude, data.x1, data.color])
    residuals = observed - line @ np.linalg.lstsq(line, observed)[0]
    true = residuals.T @ residuals / len(residuals) - errors.mean(axis=0)
    if np.linalg.eigvalsh(true[1:, 1:])[0] <= 0:
        raise InputError(
            "the errors of stretch or colour exceed their whole scatter, so alpha and beta cannot be fitted"
        )
    return np.append(1.0, -np.linalg.solve(true[1:, 1:], true[1:, 0]))
