"""Differences between two sides, each with its Monte Carlo error and the margin that it must stay inside."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from compare.judge.exact import Exact
from compare.judge.matching import shared_columns
from pyinfer.diagnostics import Summary, mcse_of_mean, summarise
from pyinfer.diagnostics.weighted import merge_repeats, weighted_error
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
ARITHMETIC = 1e-13  # a relative spread that a constant can get from being computed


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
    if lp_offset is not None and isinstance(b, Run) and all("lp" in r.stats and r.weights is None for r in (a, b)):
        center, scale = b.stats["lp"].mean(), b.stats["lp"].std() or np.nan
        lp_a, lp_b = (a.stats["lp"] + lp_offset - center) / scale, (b.stats["lp"] - center) / scale
        if np.isfinite(lp_a).all():
            errors = mcse_of_mean(lp_a, a.walkers), mcse_of_mean(lp_b, b.walkers)
            parts.append(Differences.of("log density", "lp", lp_a.mean(), *errors))
    return Differences.join(parts)


def _discreteness(a: Summary, b: Summary) -> tuple[Array, list[Array]]:
    """Which columns take separate values by nature; and for the others, the step to which each side was rounded."""
    is_far_out = np.maximum(a.sd, b.sd) < 5 * ROUNDING * np.abs(b.mean)  # where six digits cannot show the spread
    is_discrete = (a.is_discrete & b.is_discrete) | (np.isclose(a.spacing, b.spacing, atol=0) & (a.spacing > 0))
    is_discrete &= ~is_far_out & ((a.is_discrete & b.is_discrete) | (a.spacing > 10 * ROUNDING * np.abs(b.mean)))
    steps = (np.where((side.sd == 0) & is_far_out, 10 * ROUNDING * np.abs(side.mean), side.spacing) for side in (a, b))
    return is_discrete, [np.where(is_discrete, 0.0, step) for step in steps]


def _with_rounding(side: Summary, step: Array, sd: Array) -> Summary:
    """Rounding moves a quantile by up to half a step, and adds step^2 / 12 to the variance. Means suffer last."""
    return replace(
        side,
        mcse_mean=np.hypot(side.mcse_mean, np.where(step > sd, step / 2, 0.0)),
        mcse_sd=np.hypot(side.mcse_sd, np.nan_to_num(np.fmin(step / 2, step**2 / (24 * sd)))),
        mcse_quantiles=np.hypot(side.mcse_quantiles, step / 2),
    )


def too_few_digits(a: Run, b: Run) -> list[str]:
    """Of two runs with the same columns, those whose rounding alone keeps them from agreeing."""
    ours, theirs = summarise(a), summarise(b)
    sd = np.maximum(ours.sd, theirs.sd)
    is_coarse = np.maximum(*_discreteness(ours, theirs)[1]) > MARGINS["median"] * sd
    return ours.names[is_coarse & (sd > ARITHMETIC * np.abs(ours.mean))].tolist()


def _marginals(a: Summary, b: Summary, tail: Array) -> list[Differences]:
    is_constant = np.maximum(a.sd, b.sd) <= np.where(np.minimum(a.sd, b.sd) == 0, ARITHMETIC * np.abs(b.mean), 0)
    is_discrete, rounding = _discreteness(a, b)
    a, b = (_with_rounding(side, step, np.maximum(a.sd, b.sd)) for side, step in zip((a, b), rounding, strict=True))
    sd = np.where(b.sd > 0, b.sd, a.sd)
    central = (b.quantiles[2] - b.quantiles[0]) / (2 * INTERVAL_Z)
    scale = np.where(is_constant, np.nan, np.where((tail >= NO_VARIANCE) & (central > 0), central, sd))

    def masked(skip: Array, values: Array) -> Array:
        return np.where(skip | is_constant, np.nan, values)

    mean = masked(tail >= NO_VARIANCE, (a.mean - b.mean) / scale)
    is_rare = is_discrete & (np.minimum(a.sd, b.sd) == 0)
    ratio = np.clip(np.log(a.sd / b.sd), -50, 50)
    errors = np.nan_to_num(a.mcse_sd / a.sd, posinf=1e6), np.nan_to_num(b.mcse_sd / b.sd, posinf=1e6)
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
        value, error = _correlation(a, in_a[:2], False)
        return [Differences.of("correlation", _pair_name(a, in_a[:2]), value - b.correlation, error, 0.0)]
    # The strongest pairs of a sample are so partly by chance. Pick them on the first fifth; measure on the rest.
    many = in_a.size * (in_a.size - 1) // 2 > STRONGEST_PAIRS
    pairs = _strongest(a, in_a) | _strongest(b, in_b)
    parts = []
    for pair in map(list, sorted(pairs)):
        ours, error_a = _correlation(a, in_a[pair], many)
        theirs, error_b = _correlation(b, in_b[pair], many)
        parts.append(Differences.of("correlation", _pair_name(a, in_a[pair]), ours - theirs, error_a, error_b))
    return parts


def _pair_name(run: Run, columns: Array) -> str:
    return " and ".join(run.names[column] for column in columns)


def _standardised(run: Run, draws: slice | Array, columns: Array) -> Array:
    summary = summarise(run)
    return (run.draws[:, draws][..., columns] - summary.mean[columns]) / summary.sd[columns]


def _strongest(run: Run, columns: Array) -> set[tuple[int, int]]:
    fifth = max(2, run.draws.shape[1] // 5)
    early: slice | Array = slice(0, fifth, max(1, fifth * len(run.draws) // 2000))
    if run.weights is not None:  # weighted rows may be sorted, so take every fifth, in proportion to its weight
        reached = run.weights[0, ::5].cumsum()
        early = 5 * np.searchsorted(reached, np.linspace(0, reached[-1], 2001)[1:-1])
    z = _standardised(run, early, columns[:PAIR_SEARCH_COLUMNS])
    z = z.reshape(-1, z.shape[-1])
    rows, others = np.triu_indices(z.shape[1], 1)
    strength = np.abs(z.T @ z)[rows, others]
    count = min(STRONGEST_PAIRS, strength.size)
    return {(int(rows[i]), int(others[i])) for i in np.argpartition(-strength, count - 1)[:count]}


def _correlation(run: Run, columns: Array, was_picked: bool) -> tuple[float, float]:
    if run.weights is not None:
        rest = np.arange(run.weights.size) % 5 >= was_picked
        return _weighted_correlation(*merge_repeats(_standardised(run, rest, columns), run.weights[:, rest]))
    z = _standardised(run, slice(run.draws.shape[1] // 5 if was_picked else 0, None), columns)
    with np.errstate(all="ignore"):
        z = (z - z.mean(axis=(0, 1))) / z.std(axis=(0, 1))
    if not np.isfinite(z).all():
        return np.nan, np.nan
    product = z[..., 0] * z[..., 1]
    influence = product - product.mean() / 2 * (z * z).sum(axis=-1)
    return float(product.mean()), float(mcse_of_mean(influence, run.walkers))


def _weighted_correlation(z: Array, shares: Array) -> tuple[float, float]:
    z = z - shares @ z
    z = z / np.sqrt(shares @ z**2)
    value = float(shares @ z.prod(axis=1))
    error = weighted_error(z.prod(axis=1) - value / 2 * (z * z).sum(axis=1), shares)
    return value, max(error, (1 - value**2) * float(np.linalg.norm(shares)))
