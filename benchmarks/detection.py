"""How often `validate` gives each known bug the result of its class: `detection [SEEDS] [WORD IN A NAME ...]`."""

import sys
from collections import Counter
from statistics import median

from loky import get_reusable_executor

from benchmarks.mutants import INVENTED, MUTANTS
from compare.validation.validate import Validation, validate
from compare.workers import ONE_THREAD

BUGS = MUTANTS | INVENTED


def run(name: str, seed: int, with_bug: bool = True) -> Validation:
    mutant = BUGS[name]
    function = mutant.function if with_bug else mutant.sampler
    return validate(function, kernel=mutant.is_kernel, seed=seed, time_limit=None)


def slowdown(results: list[Validation], correct: Validation) -> str:
    """Where the bug costs most, in ESS for each density call, against the same sampler without it."""
    shares = {
        target: median(result.targets[target]["ess_per_evaluation"] / row["ess_per_evaluation"] for result in results)
        for target, row in correct.targets.items()
        if row["verdict"] == "agree" and all(result.targets[target]["ess_per_evaluation"] for result in results)
    }
    worst = min(shares, key=lambda target: shares[target])
    stalled = [
        t
        for t, row in correct.targets.items()
        if row["verdict"] == "agree" and not any(r.targets[t]["ess_per_evaluation"] for r in results)
    ]
    return f"{shares[worst]:.2f} of the ESS a call ({worst})" + (f"; it stalls on {stalled[0]}" if stalled else "")


def main(seeds: int, words: list[str]) -> None:
    pool = get_reusable_executor(env=ONE_THREAD, timeout=600)
    print("| Bug | Class | disagree | inconclusive | agree | Seen on |\n|---|---|---|---|---|---|")
    for name, mutant in BUGS.items():
        if words and not any(word in name for word in words):
            continue
        correct = pool.submit(run, name, 0, with_bug=False) if mutant.kind == "E" else None
        results = list(pool.map(run, [name] * seeds, range(seeds)))
        counts = Counter(result.verdict for result in results)
        flagged = Counter(
            target
            for r in results
            for target, row in r.targets.items()
            if row["verdict"] in ("disagree", "inconclusive")
        )
        seen = slowdown(results, correct.result()) if correct else ", ".join(t for t, _ in flagged.most_common(2))
        cells = name, mutant.kind, counts["disagree"], counts["inconclusive"], counts["agree"], seen
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:])
