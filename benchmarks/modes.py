"""How often default `sample` is right on posteriors with several modes: `modes [SEEDS] [WORD IN A NAME ...]`."""

import sys
from collections import Counter

import numpy as np

import pyinfer
from benchmarks.multimodal import NEEDLE, SHAPES, Multimodal
from pyinfer.diagnostics import mcse_of_mean
from pyinfer.run import Run

Z = 4.5


def is_right(posterior: Multimodal, run: Run) -> bool:
    """Each mode's mass, and the mean log density, are within Monte Carlo error of the exact ones."""
    exact = np.array([posterior.target.log_prob(x) for x in posterior.draw(np.random.default_rng(0), 10_000)])
    if abs(run.stats["lp"].mean() - exact.mean()) > Z * np.hypot(mcse_of_mean(run.stats["lp"]), exact.std() / 100):
        return False
    shares = np.moveaxis(posterior.shares(run.draws), -1, 0)
    return all(
        share.std() > 0 and abs(share.mean() - mass) < Z * mcse_of_mean(share)
        for share, mass in zip(shares, posterior.masses, strict=True)
    )


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    print("| Posterior | Right | Warned | Wrong, unwarned | Calls | Worst log Z error | Within 2 errors |")
    print("|---" * 7 + "|")
    for name, make in (SHAPES | NEEDLE).items():
        if sys.argv[2:] and not any(word in name for word in sys.argv[2:]):
            continue
        posterior, counts, calls, found = Multimodal(make()), Counter[str](), [], []
        for seed in range(seeds):
            run = pyinfer.sample(posterior.target, seed=seed, check=False, cores=1)
            counts["warned" if run.problems() else "right" if is_right(posterior, run) else "wrong"] += 1
            calls.append(run.evaluations or 0)
            found.append(pyinfer.log_evidence(posterior.target, run, check=False))
        worst, covered = max(abs(z.value) for z in found), sum(abs(z.value) < 2 * z.error for z in found)
        cells = (
            name,
            counts["right"],
            counts["warned"],
            counts["wrong"],
            f"{np.median(calls):,.0f}",
            f"{worst:.3f}",
            covered,
        )
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
