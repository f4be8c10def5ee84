"""Differences between two sides, each with its Monte Carlo error and the margin that it must stay inside."""

from collections import Counter
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from compare.judge.exact import Exact
from pyinfer.diagnostics import Summary, mcse_of_mean, summarise
from pyinfer.parameters import Array
from pyinfer.run import Run

MARGINS = {
    "mean": 0.1,
    "sd": 0.1,
    "5% quantile": 0.25,
    "median": 0.15,
    "95% quantile": 0.25,
    "correlation": 0.1,
    "log density": 0.1,
}
INTERVAL_Z = float(ndtri(0.95))
NO_FOURTH_MOMENT, NO_VARIANCE = 0.25, 0.5  # Pareto k
STRONGEST_PAIRS = 5
PAIR_SEARCH_COLUMNS = 1500
ROUNDING = 1e-6  # saved draws often keep only six digits


@dataclass(frozen=True)
class Differences:
    """Parallel arrays, one entry a quantity. Sizes are in sds, as a log ratio for an sd, or plain for a correlation."""

    kind: Array
    name: Array
    size: Array
    error_a: Array
    error_b: Array
    margin: Array

    @classmethod
    def of(
        cls, kind: str, name: Any, size: Any, error_a: Any, error_b: Any, margin: float | None = None
    ) -> "Differences":
        """Entries whose size is NaN are left out."""
        columns = np.broadcast_arrays(kind, np.atleast_1d(name), size, error_a, error_b, margin or MARGINS[kind])
        return cls(*columns).take(~np.isnan(columns[2]))

    @classmethod
    def join(cls, parts: list["Differences"]) -> "Differences":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, index: Array) -> "Differences":
        return Differences(*(getattr(self, field.name)[index] for field in fields(self)))

    def __len__(self) -> int:
        return self.size.size

    @property
    def error(self) -> Array:
        return np.maximum(np.hypot(self.error_a, self.error_b), ROUNDING)

    @property
    def z(self) -> Array:
        return self.size / self.error

    @property
    def signed_labels(self) -> list[tuple[str, str, bool]]:
        return list(zip(self.kind.tolist(), self.name.tolist(), (self.size > 0).tolist(), strict=True))

    def significant(self, level: float) -> "Differences":
        """Those that survive Holm's correction, the clearest first."""
        order = np.argsort(-np.abs(self.z))
        survives = 2 * ndtr(-np.abs(self.z[order])) * np.arange(len(self), 0, -1) <= level
        return self.take(order[np.logical_and.accumulate(survives)])

    def confirmed(self, earlier: "Differences", level: float) -> "Differences":
        """Those of `earlier` that these fresh measurements show again, with the same sign."""
        suspected = set(earlier.signed_labels)
        again = self.take(np.array([label in suspected for label in self.signed_labels], dtype=bool))
        return again.significant(level * len(again) / max(len(earlier), 1))

    @property
    def reach(self) -> Array:
        """How far each 90% interval extends, as a share of its margin."""
        return np.nan_to_num((np.abs(self.size) + INTERVAL_Z * self.error) / self.margin, nan=np.inf)

    def shortfall(self, errors: Array) -> float:
        """By what factor `errors` must fall, in variance, for two equal sides to fit all margins 49 times in 50."""
        demand = (errors / self.margin) ** 2
        worst = np.nanmax(demand, initial=1e-12)
        at_risk = max(1, int(np.count_nonzero(demand > worst / 2)))
        return float(worst * (INTERVAL_Z + ndtri(1 - 0.01 / at_risk)) ** 2)

    def sensitivity(self, level: float) -> dict[str, float]:
        """For each kind, the smallest error in any one quantity that is found four times in five."""
        z = ndtri(1 - level / 2 / max(len(self), 1)) + ndtri(0.8)
        return {kind: float(z * self.error[self.kind == kind].max()) for kind in dict.fromkeys(self.kind.tolist())}

    def describe(self, index: int = 0) -> str:
        kind, name, size = self.kind[index], self.name[index], self.size[index]
        if kind in ("sd", "variance", "overall variance"):
            amount = f"{abs(np.expm1(size) if kind == 'sd' else size):.1%} too {'large' if size > 0 else 'small'}"
        else:
            unit = " sd" if kind in MARGINS and kind != "correlation" else ""
            amount = f"{abs(size):.3g}{unit} too {'high' if size > 0 else 'low'}"
        subject = "the mean log density" if kind == "log density" else f"the {kind} of {name}"
        return f"{subject} is {amount} (z = {self.z[index]:.1f})"

    def worst(self, count: int) -> list[dict[str, Any]]:
        order = np.argsort(-self.reach)[:count]
        columns = self.kind, self.name, self.size, self.error, self.z, self.margin
        keys = "kind", "name", "difference", "mcse", "z", "margin"
        return [{key: column[i].item() for key, column in zip(keys, columns, strict=True)} for i in order]


def shared_columns(a: list[str], b: list[str]) -> tuple[list[int], list[int]]:
    """Letter case is ignored, unless it is all that tells two names of one side apart."""
    spellings = [Counter(name.casefold() for name in side) for side in (a, b)]
    a, b = (
        [name if max(s[name.casefold()] for s in spellings) > 1 else name.casefold() for name in side]
        for side in (a, b)
    )
    places = {name: i for i, name in enumerate(b)}
    ours = [i for i, name in enumerate(a) if name in places]
    return ours, [places[a[i]] for i in ours]


def measure(a: Run, b: Run | Exact, lp_offset: float | None = None) -> Differences:
    """a minus b, over the names that they share. `lp_offset` is b's log density minus a's, if that is known."""
    whole_b = b.summary if isinstance(b, Exact) else summarise(b)
    in_a, in_b = shared_columns(a.names, whole_b.names.tolist())
    ours, theirs = summarise(a).take(in_a), whole_b.take(in_b)
    tail = np.fmin(ours.tail_shape, theirs.tail_shape)  # one heavy side alone is itself a difference
    with np.errstate(all="ignore"):
        parts = _marginals(ours, theirs, tail)
    usable = np.flatnonzero((tail < NO_FOURTH_MOMENT) & (ours.sd > 0) & (theirs.sd > 0))
    parts += _correlations(a, b, np.array(in_a)[usable], np.array(in_b)[usable])
    if lp_offset is not None and isinstance(b, Run) and "lp" in a.stats and "lp" in b.stats:
        center, scale = b.stats["lp"].mean(), b.stats["lp"].std() or np.nan
        lp_a, lp_b = (a.stats["lp"] + lp_offset - center) / scale, (b.stats["lp"] - center) / scale
        if np.isfinite(lp_a).all():
            errors = mcse_of_mean(lp_a, a.walkers), mcse_of_mean(lp_b, b.walkers)
            parts.append(Differences.of("log density", "lp", lp_a.mean(), *errors))
    return Differences.join(parts)


def _marginals(a: Summary, b: Summary, tail: Array) -> list[Differences]:
    is_constant = np.maximum(a.sd, b.sd) <= np.where(np.minimum(a.sd, b.sd) == 0, ROUNDING * np.abs(b.mean), 0)
    is_discrete = a.is_discrete & b.is_discrete
    sd = np.where(b.sd > 0, b.sd, a.sd)
    central = (b.quantiles[2] - b.quantiles[0]) / (2 * INTERVAL_Z)
    scale = np.where(is_constant, np.nan, np.where((tail >= NO_VARIANCE) & (central > 0), central, sd))

    def masked(skip: Array, values: Array) -> Array:
        return np.where(skip | is_constant, np.nan, values)

    mean = masked(tail >= NO_VARIANCE, (a.mean - b.mean) / scale)
    is_rare = is_discrete & (np.minimum(a.sd, b.sd) == 0)
    ratio = np.clip(np.log(a.sd / b.sd), -50, 50)
    errors = np.nan_to_num(a.mcse_sd / a.sd), np.nan_to_num(b.mcse_sd / b.sd)
    gap = np.abs(a.mean - b.mean) / np.maximum(np.abs(a.mean), np.abs(b.mean))
    mismatch = np.where(is_constant, np.where(gap > 10 * ROUNDING, np.sign(a.mean - b.mean) * gap, 0), np.nan)
    parts = [
        Differences.of("mean", a.names, mean, a.mcse_mean / scale, b.mcse_mean / scale),
        Differences.of("sd", a.names, masked((tail >= NO_FOURTH_MOMENT) | is_rare, ratio), *errors),
        Differences.of("constant value", a.names, mismatch, 0.0, 0.0, margin=10 * ROUNDING),
    ]
    for row, kind in enumerate(("5% quantile", "median", "95% quantile")):
        # A count's quantile jumps by a whole unit, which no Monte Carlo error describes.
        size = masked(is_discrete, (a.quantiles[row] - b.quantiles[row]) / scale)
        parts.append(Differences.of(kind, a.names, size, a.mcse_quantiles[row] / scale, b.mcse_quantiles[row] / scale))
    return parts


def _correlations(a: Run, b: Run | Exact, in_a: Array, in_b: Array) -> list[Differences]:
    if in_a.size < 2:
        return []
    if isinstance(b, Exact):
        if b.correlation is None:
            return []
        value, error = _correlation(a, in_a[:2], 0)
        return [Differences.of("correlation", _pair_name(a, in_a[:2]), value - b.correlation, error, 0.0)]
    # The strongest pairs of a sample are so partly by chance. Pick them on the first fifth; measure on the rest.
    many = in_a.size * (in_a.size - 1) // 2 > STRONGEST_PAIRS
    pairs = _strongest(a, in_a) | _strongest(b, in_b)
    parts = []
    for pair in map(list, sorted(pairs)):
        ours, error_a = _correlation(a, in_a[pair], a.draws.shape[1] // 5 * many)
        theirs, error_b = _correlation(b, in_b[pair], b.draws.shape[1] // 5 * many)
        parts.append(Differences.of("correlation", _pair_name(a, in_a[pair]), ours - theirs, error_a, error_b))
    return parts


def _pair_name(run: Run, columns: Array) -> str:
    return " and ".join(run.names[column] for column in columns)


def _standardised(run: Run, draws: slice, columns: Array) -> Array:
    summary = summarise(run)
    return (run.draws[:, draws][..., columns] - summary.mean[columns]) / summary.sd[columns]


def _strongest(run: Run, columns: Array) -> set[tuple[int, int]]:
    fifth = max(2, run.draws.shape[1] // 5)
    early = slice(0, fifth, max(1, fifth * len(run.draws) // 2000))
    z = _standardised(run, early, columns[:PAIR_SEARCH_COLUMNS])
    z = z.reshape(-1, z.shape[-1])
    rows, others = np.triu_indices(z.shape[1], 1)
    strength = np.abs(z.T @ z)[rows, others]
    count = min(STRONGEST_PAIRS, strength.size)
    return {(int(rows[i]), int(others[i])) for i in np.argpartition(-strength, count - 1)[:count]}


def _correlation(run: Run, columns: Array, start: int) -> tuple[float, float]:
    z = _standardised(run, slice(start, None), columns)
    with np.errstate(all="ignore"):
        z = (z - z.mean(axis=(0, 1))) / z.std(axis=(0, 1))
    if not np.isfinite(z).all():
        return np.nan, np.nan
    product = z[..., 0] * z[..., 1]
    influence = product - product.mean() / 2 * (z * z).sum(axis=-1)
    return float(product.mean()), float(mcse_of_mean(influence, run.walkers))


def likely_cause(found: Differences, everything: Differences) -> str:
    """A guess at the bug, from the pattern of the differences."""
    sds, means = everything.size[everything.kind == "sd"], everything.take(everything.kind == "mean")
    kinds = set(found.kind.tolist())
    if "constant value" in kinds:
        return "a fixed quantity differs, so the two sides do not have the same model or data"
    if kinds == {"correlation"}:
        return "the marginals match but the dependence does not: is a Cholesky factor transposed?"
    if (
        sds.size
        and len(means)
        and np.median(np.abs(means.size) - 2 * means.error) < np.abs(sds).mean() / 2
        and "sd" in kinds
    ):
        return f"means mostly match, {_cause_of_spreads(found.take(found.kind == 'sd'), sds)}"
    return "locations differ: look for a missing Jacobian or Hastings factor, or for a different prior or data"


def _cause_of_spreads(found: Differences, sds: Array) -> str:
    typical = np.expm1(np.median(sds))
    is_shared = abs(np.median(sds)) > abs(found.size[0]) / 5  # a faulty accept test moves all spreads alike
    if is_shared and np.mean(sds > 0) > 0.9:
        return f"every spread is {typical:.1%} wide: are rejections stored? Is the accept right?"
    if is_shared and np.mean(sds < 0) > 0.9:
        return f"every spread is {-typical:.1%} narrow: is the accept test too strict?"
    if not is_shared and (found.size < 0).all():
        return f"but {found.name[0]} is narrow: is a tail, or a funnel's neck, out of reach at this step size?"
    return "but some spreads do not: is the metric or the proposal applied consistently?"
