"""A broad component around a narrow one has no peak of its own, but the starts lie in it."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from pyinfer.chains import Chain
from pyinfer.errors import DensityError
from pyinfer.parameters import Array
from pyinfer.warmup.modes.search import Peak
from pyinfer.warmup.settings import SETTINGS

BROAD = SETTINGS.broad


def broad_component(chain: Chain, peaks: list[Peak], starts: Array) -> Peak | None:
    """The Gaussian that fits at a start, if it is far wider than the best peak and the density bears it out."""
    best, density = peaks[0], chain.evaluator
    sds = np.linalg.norm(np.linalg.solve(best.root.T, (starts - best.center).T), axis=0)
    start, dim = starts[sds.argmax()], best.center.size
    try:
        value, gradient = density.log_prob_and_grad(start)
        if not 0 < best.height - value < 0.5 * (sds.max() / BROAD.least_width) ** 2:
            return None
        curvature = [gradient - density.log_prob_and_grad(x)[1] for x in start + BROAD.step * np.eye(dim)]
        factor = np.linalg.cholesky(np.add(curvature, np.transpose(curvature)) / (2 * BROAD.step))
        root = solve_triangular(factor, np.eye(dim), lower=True, check_finite=False)
        slope = root @ gradient
        broad = Peak(start + slope @ root, value + slope @ slope / 2, root)
        widening = (broad.log_mass - broad.height) - max(peak.log_mass - peak.height for peak in peaks)
        if not (widening > dim * math.log(BROAD.least_width) and broad.log_mass > best.log_mass - BROAD.negligible):
            return None
        z = chain.rng.standard_normal((BROAD.trials, dim))
        errors = [density.log_prob(broad.center + row @ root) - broad.height + row @ row / 2 for row in z]
    except (DensityError, np.linalg.LinAlgError):
        return None
    return broad if np.median(np.abs(errors)) < BROAD.most_error * math.sqrt(dim) else None
