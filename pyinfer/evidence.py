"""The log evidence, by bridge sampling (Meng and Wong 1996) between the draws and the Gaussians that warm-up fitted."""

import copy
import math
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from pyinfer.diagnostics import mcse_of_mean
from pyinfer.driver import extend, sample
from pyinfer.engine.mixture import Mixture
from pyinfer.errors import ConvergenceWarning, InputError
from pyinfer.parameters import Array
from pyinfer.run import Run
from pyinfer.target import Target

WANTED_ERROR, MOST_DOUBLINGS = 0.025, 4  # four errors are then under 0.1, which no reading of a Bayes factor turns on
MOST_ERROR = 0.1
LEAST_DRAWS = 500
ROUNDING = 1e-6  # all the error that is left where the fit is exact


@dataclass(frozen=True)
class Evidence:
    value: float
    error: float  # one standard error


def log_evidence(target: Target, run: Run | None = None, *, check: bool = True) -> Evidence:
    """The log of the integral of the target's density, which must keep the constants of its prior and likelihood.

    Only `auto` looks for modes, so a run of any other sampler is replaced by one of `auto`.
    """
    if not isinstance(target, Target):
        raise InputError(f"log_evidence takes the Target that was sampled, not a {type(target).__name__}")
    if run is not None and (run.state is None or run.identity != target.identity):
        raise InputError("log_evidence needs a run that `sample` made from this very Target")
    require_evidence(target)
    if run is None or run.sampler != "auto":
        run = _with_auto(target, run)
    if (lacking := LEAST_DRAWS - run.draws.shape[1]) > 0:
        run = extend(target, run, lacking, check=False)
    found = _estimate(target, run)
    for _ in range(MOST_DOUBLINGS):
        if not found.error > WANTED_ERROR:
            break
        run = extend(target, run, run.draws.shape[1], check=False)
        found = _estimate(target, run)
    uncertain = [] if found.error < MOST_ERROR else [f"its error is {found.error:.2g}, which is itself uncertain"]
    if check and (reasons := run.problems() + uncertain):
        warnings.warn(f"the evidence may be wrong: {'; '.join(reasons)}", ConvergenceWarning, stacklevel=2)
    return Evidence(found.value + target.density.left_out_constant, found.error)


def require_evidence(target: Target) -> None:
    if target.density.no_evidence:
        raise InputError(f"there is no evidence to give: {target.density.no_evidence}")


def _with_auto(target: Target, other: Run | None) -> Run:
    """It starts, and so searches, both where the other run ended and where chains usually start."""
    if other is None or other.state is None:
        return sample(target, check=False)
    rng, starts = copy.deepcopy(other.state.generators[0]), list(other.draws[:, -1, other.sampled][:4])
    with suppress(InputError):
        starts += [target.constrain(target.initial_point(rng))[other.sampled] for _ in range(len(starts))]
    return sample(target, chains=len(starts), initial=np.array(starts), seed=rng, check=False, search_effort=2)


def _estimate(target: Target, run: Run) -> Evidence:
    assert run.state is not None
    (frame, _, jumps), lp = run.state.tuned, run.stats["lp"]
    mixture = jumps.mixture if jumps else Mixture((frame,), np.ones(1))
    x = target.unconstrain(run.draws[..., run.sampled]).reshape(-1, target.dim)
    proposals = mixture.draw(copy.deepcopy(run.state.generators[0]).spawn(1)[0], lp.size)
    at_proposals = target.log_probs(proposals) - mixture.log_density(proposals)
    return bridge(lp - mixture.log_density(x).reshape(lp.shape), at_proposals)


def bridge(at_draws: Array, at_proposals: Array) -> Evidence:
    """From the log of the density over a normalised proposal's: at (chain, draw) draws, and at independent proposals.

    The error is Frühwirth-Schnatter's (2004), which allows for the draws' autocorrelation.
    """
    at_proposals = np.where(np.isnan(at_proposals), -np.inf, at_proposals)

    def overlaps(log_z: float) -> tuple[Array, Array]:
        return expit(log_z - at_draws), expit(at_proposals - log_z)

    def imbalance(log_z: float) -> float:
        return np.subtract(*(side.mean() for side in overlaps(log_z)))

    every = np.append(at_draws, at_proposals)
    every = every[np.isfinite(every)]
    value = (
        brentq(imbalance, every.min() - 50, every.max() + 50, maxiter=2000) if np.isfinite(at_proposals).any() else 0
    )
    ours, theirs = overlaps(value)
    if not (np.isfinite(at_proposals).any() and ours.mean() > 0):
        return Evidence(math.nan, math.inf)
    of_draws = mcse_of_mean(ours) / ours.mean() if np.ptp(ours) > 1e-12 else 0.0
    return Evidence(value, math.hypot(of_draws, theirs.std() / theirs.mean() / math.sqrt(theirs.size), ROUNDING))
