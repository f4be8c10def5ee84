"""The modes that a run jumped between: their masses, and whether the chains crossed often enough to weigh them."""

from dataclasses import dataclass

import numpy as np

from pyinfer.diagnostics.estimates import MIN_DRAWS, mcse_of_mean
from pyinfer.run import Run

LEAST_ENTRIES = 20  # which weigh a mode to about a third of its mass
NOTABLE_MASS = 0.02
SHOWN_PARAMETERS = 12


@dataclass(frozen=True)
class Mode:
    mass: float
    error: float | None  # of the mass
    mean: dict[str, float]  # of the parameters that tell the modes apart best


def list_modes(run: Run) -> list[Mode]:
    if "mode" not in run.stats:
        return []
    members = [run.stats["mode"] == label for label in np.unique(run.stats["mode"])]
    means = np.array([run.draws[inside].mean(axis=0) for inside in members])
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.ptp(means, axis=0) / run.draws[max(members, key=np.sum)].std(axis=0)) * run.sampled
    shown = sorted(np.argsort(-apart, kind="stable")[:SHOWN_PARAMETERS])
    modes = [
        Mode(
            float(inside.mean()),
            float(mcse_of_mean(1.0 * inside)) if len(members) > 1 and inside.shape[1] >= MIN_DRAWS else None,
            {run.names[i]: float(mean[i]) for i in shown},
        )
        for inside, mean in zip(members, means, strict=True)
    ]
    return sorted(modes, key=lambda mode: -mode.mass)


def crossing_doubts(run: Run) -> list[str]:
    """Warm-up's own weights say which modes matter, as one that is never entered has no share of the draws."""
    if "mode_weights" not in run.tuning or "mode" not in run.stats:
        return []
    labels, weights = run.stats["mode"], np.array(run.tuning["mode_weights"])
    entries = np.bincount(labels[:, 1:][labels[:, 1:] != labels[:, :-1]], minlength=weights.size)
    masses = np.maximum(weights, np.bincount(labels.ravel(), minlength=weights.size) / labels.size)
    # The heaviest is entered as often as the others are left.
    notable = [k for k in np.argsort(-masses)[1:] if masses[k] > NOTABLE_MASS and entries[k] < LEAST_ENTRIES]
    return [
        f"the chains cross too seldom to weigh the modes: one of about {masses[k]:.0%} was entered {entries[k]} times"
        for k in notable[:1]
    ]
