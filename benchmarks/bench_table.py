"""A `pyinfer bench` folder as the manual's table: `bench_table DIR`."""

import sys
from pathlib import Path
from statistics import geometric_mean

from compare.bundle import read_results
from compare.report.style import digits

if __name__ == "__main__":
    problems = read_results(Path(sys.argv[1])).problems
    print("| Posterior | Dim | `auto` | ESS/s | `nuts` | ESS/s | Best peer | ESS/s | Ratio | ESS per 1,000 gradients |")
    print("|---" * 10 + "|")
    for name, problem in problems.items():
        runs, best = problem.runs, problem.best_opponent
        ours = [
            cell for s in ("auto", "nuts") for cell in (runs[s].verdict or "failed", digits(runs[s].ess_per_second))
        ]
        per_gradient = " / ".join(digits(1e3 * (runs[s].ess_per_gradient or 0) or None, 2) for s in ("auto", best))
        theirs = best.removeprefix("peer-") if "nutpie" in best else best, digits(runs[best].ess_per_second)
        cells = name, problem.dimensions, *ours, *theirs, digits(problem.ratios.get("auto")), per_gradient
        print("| " + " | ".join(map(str, cells)) + " |")
    on_stans_density = [p.ratios.get("auto") for p in problems.values() if "rows" not in p.source]
    if on_stans_density and all(on_stans_density):
        mean, least = geometric_mean(on_stans_density), min(on_stans_density)
        print(f"\nOn Stan's density: geometric mean {mean:.1f}, least {least:.1f}.")
