"""Linear frames, fitted to draws and gradients by Fisher divergence (arXiv 2603.18845), or to draws alone.

A unit Gaussian has gradient -y. The frame that comes closest to that has, with Cx and Cg the covariances of the
draws and of the gradients, the variances sqrt(Cx_ii / Cg_ii) if diagonal, and if dense the S that solves
S Cg S = Cx. For a Gaussian this is exact after dim + 1 draws, wherever they lie.
"""

import numpy as np
from scipy.linalg import lapack

from pyinfer.engine.frame import Frame
from pyinfer.engine.layers.stretch import Stretch
from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.warmup.settings import SETTINGS

METRIC, WALK = SETTINGS.metric, SETTINGS.random_walk


def _centered(values: Array) -> Array:
    """Rows of all chains, each about its own mean, so that chains in different places do not inflate a scale."""
    return (values - values.sum(axis=1, keepdims=True) / values.shape[1]).reshape(-1, values.shape[-1])


def _sum_of_squares(rows: Array) -> Array:
    return np.einsum("ij,ij->j", rows, rows)


def fit_linear(
    draws: Array, gradients: Array, fallback: Array, rank: int, least_stretch: float = 1.0, has_walls: bool = False
) -> Frame:
    """Fit to (chain, draw, dim) arrays.

    `fallback` gives the scale of a coordinate that did not move. At most `rank` directions are kept, and only
    those that stretch or shrink by more than `least_stretch`. Gradients know nothing of walls, so with
    `has_walls` no width may go far beyond the draws' own.
    """
    x, g = _centered(draws), _centered(gradients)
    squares = _sum_of_squares(x)
    scale = np.sqrt(np.sqrt(squares / _sum_of_squares(g)))
    scale = np.fmin(scale, np.sqrt(squares / len(x)) * (METRIC.widest_at_walls if has_walls else METRIC.widest))
    scale = np.where((scale > 0) & (scale < np.inf), scale, fallback)
    center, rank = draws.reshape(x.shape).sum(axis=0) / len(x), min(rank, scale.size)
    if rank < 1 or scale.size == 1:
        return Frame.linear(center, scale)
    x /= scale
    g *= scale
    if scale.size <= METRIC.full_solve_ranks * rank and scale.size < len(x):
        variances, directions = _solve_dense(x, g, has_walls)
    else:
        # Directions picked from a sample look stretched in that sample, so measure them on the other half.
        half = len(x) // 2
        basis = _leading_subspace(x[:half], g[:half], max(1, min(rank, half // METRIC.rows_per_direction)))
        variances, within = _solve_dense(x[half:] @ basis, g[half:] @ basis, has_walls)
        directions = basis @ within
    size = np.abs(np.log(variances)) / 2
    kept = np.argsort(-size)[: min(rank, np.count_nonzero(size > np.log(least_stretch)))]
    return Frame.linear(center, scale, Stretch(np.ascontiguousarray(directions[:, kept].T), np.sqrt(variances[kept])))


def _solve_dense(x: Array, g: Array, has_walls: bool) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors of the S with S Cg S = Cx; the identity if the rows cannot tell."""
    identity = np.eye(x.shape[1])
    of_x, of_g = x.T @ x, g.T @ g
    # Few rows may not span every direction, and one that they miss must not be shrunk to nothing.
    ridge = (
        (METRIC.ridge_for_few if len(x) < METRIC.few_rows else METRIC.ridge) * of_x.trace() / len(identity) * identity
    )
    try:
        root = np.linalg.cholesky(of_x + ridge)
        values, vectors = np.linalg.eigh(root.T @ (of_g + ridge) @ root)
        least = len(x) ** 2 / METRIC.widest_at_walls**4 if has_walls else 1e-18 * values[-1]
        factor = root @ vectors * np.maximum(values, least) ** -0.25
        variances, directions = np.linalg.eigh(factor @ factor.T)
    except np.linalg.LinAlgError:
        return identity.diagonal(), identity
    return (variances, directions) if variances[0] > 0 else (identity.diagonal(), identity)


def _leading_subspace(x: Array, g: Array, count: int) -> Array:
    """An orthonormal basis near the `count` widest and the `count` narrowest directions."""
    # Cx - Cg is zero where the frame is already right, so its extreme eigenvectors are what is left to fix.
    total, difference = x + g, x - g
    basis = total[: 2 * count].T
    for _ in range(METRIC.subspace_iterations):
        basis = np.linalg.qr(total.T @ (difference @ basis) + difference.T @ (total @ basis)).Q
    return basis


def misfit(y: Array, gradients: Array) -> Array:
    """The Fisher divergence from a unit Gaussian, by coordinate, of whitened (chain, draw, dim) arrays."""
    residual = _centered(y + gradients)
    return _sum_of_squares(residual) / len(residual)


def frame_from_covariance(center: Array, covariance: Array) -> Frame:
    covariance = np.atleast_2d(np.asarray(covariance, dtype=float))
    if covariance.shape != (center.size,) * 2:
        raise InputError(f"the proposal covariance must have shape {(center.size,) * 2}, not {covariance.shape}")
    if np.isfinite(covariance).all() and (covariance.diagonal() > 0).all():
        scale = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(scale, scale)
        variances, directions = np.linalg.eigh(correlation)
        if variances[0] > 0 and np.allclose(correlation, correlation.T):
            return Frame.linear(center, scale, Stretch(np.ascontiguousarray(directions.T), np.sqrt(variances)))
    raise InputError("the proposal covariance must be symmetric and positive definite")


def frame_from_root(center: Array, root: Array) -> Frame | None:
    """The frame whose covariance is `root.T @ root`, or None if that is singular."""
    scale = np.hypot.reduce(root, initial=0.0)
    _, stretch, directions, failed = lapack.dgesvd(root / scale)  # NumPy's wrapper would cost a twentieth of a run
    if failed or not stretch[-1] > 0:
        return None
    return Frame.linear(center, scale, Stretch(directions.copy(), stretch))


def refit_to_draws(frame: Frame, draws: Array, step: float, dense: bool) -> Frame:
    """The draws' covariance, shrunk towards the one for which `step` would be the best random-walk step."""
    x = _centered(draws)
    dim = x.shape[1]
    center = draws.reshape(x.shape).mean(axis=0)
    moves = np.count_nonzero(np.diff(draws[..., 0], axis=1))
    weight = moves / (moves + WALK.prior_moves * (dim**2 if dense else dim))
    prior_scale = frame.affine.scale * step * np.sqrt(dim) / WALK.step
    if not dense:
        variance = weight * _sum_of_squares(x) / len(x) + (1 - weight) * prior_scale**2
        return Frame.linear(center, np.sqrt(variance))
    directions, factors = frame.stretch
    correlation = np.eye(dim) + (directions.T * (factors**2 - 1)) @ directions
    covariance = weight * x.T @ x / len(x) + (1 - weight) * correlation * np.outer(prior_scale, prior_scale)
    return frame_from_covariance(center, covariance + 1e-12 * np.diag(covariance.diagonal()))
