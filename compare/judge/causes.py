"""What a set of differences has in common, and its cause where the draws single one out."""

import numpy as np

from compare.judge.differences import Differences
from pyinfer.diagnostics import acceptance_rate
from pyinfer.run import Run

UNSTORED_REJECTIONS = "no draw repeats the one before. Is the accept step made, and are rejections stored?"


def explain(found: Differences, everything: Differences, run: Run) -> tuple[str, str]:
    """The pattern, and the likely cause; either may be empty. Most bugs leave the same few patterns."""
    kinds = set(found.kind.tolist())
    if "constant value" in kinds:
        return "", "a fixed quantity differs, so the two sides do not have the same model or data"
    if kinds == {"correlation"}:
        return "the marginals match", ""
    sds, means = everything.size[everything.kind == "sd"], everything.take(everything.kind == "mean")
    if not ("sd" in kinds and len(means) and np.median(np.abs(means.size) - 2 * means.error) < np.abs(sds).mean() / 2):
        return "", ""
    spreads, typical = found.take(found.kind == "sd"), np.expm1(np.median(sds))
    is_shared = abs(np.median(sds)) > abs(spreads.size[0]) / 5
    if is_shared and np.mean(sds > 0) > 0.9:
        # Rejections were either not made or not stored. Not so for a sampler whose own statistics show them.
        never_repeats = run.weights is None and "acceptance_rate" not in run.stats and acceptance_rate(run.draws) == 1
        return f"means mostly match, and every spread is {typical:.1%} wide", UNSTORED_REJECTIONS * never_repeats
    if is_shared and np.mean(sds < 0) > 0.9:
        return f"means mostly match, and every spread is {-typical:.1%} narrow", ""
    if not is_shared and (spreads.size < 0).all():
        cause = f"it diverges, so a tail of {spreads.name[0]}, or a funnel's neck, is out of reach at this step size"
        return f"most spreads match, but {spreads.name[0]} is narrow", cause if run.divergences else ""
    return "", ""
