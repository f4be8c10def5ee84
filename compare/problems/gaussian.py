"""`gaussian-2d`: the smallest problem, and the one to copy for a new one."""

import numpy as np
from scipy.special import ndtri

from compare.backends.stan.program import Program, bundled_program
from compare.judge.exact import Exact
from compare.problem import Definition
from pyinfer.diagnostics import QUANTILES, Summary
from pyinfer.science.gaussian import GaussianModel


def _programs(model: GaussianModel) -> dict[str, Program]:
    return {"plain": bundled_program("gaussian", {"location": model.mean, "covariance": model.covariance})}


def _exact(model: GaussianModel) -> Exact:
    sd = np.sqrt(model.covariance.diagonal())
    summary = Summary.exact(model.target.names, model.mean, sd, model.mean + np.outer(ndtri(QUANTILES), sd))
    return Exact("closed form", summary, model.covariance[0, 1] / sd.prod())


DEFINITIONS = [Definition("gaussian-2d", "A Gaussian with known answers", GaussianModel, _programs, find_exact=_exact)]
