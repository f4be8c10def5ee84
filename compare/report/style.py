"""Colours, labels and digits, shared by the page, the figures and the terminal."""

import math
from collections.abc import Iterable, Mapping

from compare.results import Moments, ProblemRecord

# Okabe and Ito's palette for our samplers, greys for Stan, and Tol's muted one for the rest.
COLORS = {
    "auto": "#0072B2",
    "nuts": "#D55E00",
    "hmc": "#009E73",
    "mh": "#E69F00",
    "stan-diag": "#000000",
    "stan-dense": "#4D4D4D",
    "stan-ode": "#C4C4C4",
    "stan-fast-diag": "#777777",
    "stan-fast-dense": "#A0A0A0",
    "peer-stan-diag": "#332288",
    "peer-stan-dense": "#88CCEE",
    "peer-nutpie-diag": "#882255",
    "peer-nutpie-low-rank": "#CC6677",
    "peer-walnutpie": "#999933",
    "peer-emcee": "#44AA99",
}
_SPARE = ("#CC79A7", "#56B4E9", "#AA4499", "#117733", "#DDCC77", "#661100")


def colors_for(samplers: Iterable[str]) -> dict[str, str]:
    others = [name for name in dict.fromkeys(samplers) if name not in COLORS]
    return COLORS | {name: _SPARE[i % len(_SPARE)] for i, name in enumerate(others)}


def label(name: str, units: Mapping[str, str]) -> str:
    unit = units.get(name.split("[")[0])
    return f"{name} ({unit})" if unit else name


def digits(value: float | None, significant: int = 3) -> str:
    if value is None:
        return "–"
    rounded = float(f"{value:.{significant}g}")
    return f"{rounded:,.0f}" if 10 ** (significant - 1) <= abs(rounded) < 1e12 else f"{rounded:.{significant}g}"


def to_spread(value: float | None, spread: float | None) -> str:
    """`value`, to the third digit of `spread`."""
    if value is None:
        return "–"
    if not spread:
        return f"{value:.6g}"
    places = 2 - math.floor(math.log10(spread))
    if -6 < places < 10 and abs(value) < 1e15:
        return f"{value:.{max(places, 0)}f}"
    leading = math.floor(math.log10(max(abs(value), spread)))
    return f"{value:.{min(leading + places, 16)}e}"


def estimate(entry: Moments | None) -> str:
    """`mean ± sd`, to the third digit of the sd."""
    if not entry or entry.mean is None:
        return "–"
    mean, sd = entry.mean, entry.sd
    return f"{to_spread(mean, sd)} ± {to_spread(sd, sd)}" if sd else to_spread(mean, None)


def featured_parameters(problem: ProblemRecord, count: int) -> list[str]:
    """All of a few; of many, those that agree worst, then scalars, then those that mix worst."""
    summaries = [run.summary for run in problem.runs.values() if run.summary]
    names = list(summaries[0]) if summaries else []
    if len(names) <= count:
        return names
    troubled = [run for run in problem.runs.values() if run.verdict in ("disagree", "inconclusive")]
    worst = [entry["name"] for run in troubled for entry in run.worst[:2] if entry["name"] in summaries[0]]
    place = {name: index for index, name in enumerate(names)}
    names.sort(key=lambda name: ("[" in name, min((s[name].ess or math.inf) for s in summaries if name in s)))
    chosen = list(dict.fromkeys(worst + names))[:count]
    return chosen if worst else sorted(chosen, key=lambda name: ("[" in name, place[name]))
