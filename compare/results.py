"""What results.json holds, as typed records. docs/formats.md describes it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from pyinfer.run import Decision

FORMAT = 1
Number = float | None  # NaN and inf are written as null
T = TypeVar("T")


def optional() -> Any:
    """A field that is left out of the file while it is None."""
    return field(default=None, metadata={"optional": True})


def plain(value: Any) -> Any:
    """As strict JSON takes it: no records or NumPy types, and null for NaN and inf."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_dataclass(value):
        kept = (f.name for f in fields(value) if not (f.metadata.get("optional") and getattr(value, f.name) is None))
        value = {name: getattr(value, name) for name in kept}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_as(kind: type[T], value: Any) -> T:
    """From what `plain` gives, or from a record as it would be once saved and read again."""
    return msgspec.convert(plain(value), kind)


@dataclass(frozen=True)
class DensityCheck:
    passed: bool
    message: str
    points: int
    offset: Number  # Stan's log density minus Python's
    value_error: Number
    gradient_error: Number


@dataclass(frozen=True)
class Moments:
    mean: Number
    sd: Number


@dataclass(frozen=True)
class Estimate(Moments):
    q5: Number
    median: Number
    q95: Number
    mcse_mean: Number
    ess: Number
    r_hat: Number


@dataclass(frozen=True)
class Clocks:
    compile: Number = None
    warmup: Number = None
    sampling: Number = None
    wall: Number = None


@dataclass(kw_only=True)
class Speed:
    """None for a run that is broken. For a sampler without gradients, "gradient" means a density call."""

    ess: Number = None
    ess_per_second: Number = None
    ess_per_second_after_warmup: Number = None
    ess_per_gradient: Number = None
    seconds_per_gradient: Number = None
    seconds: Clocks = Clocks()
    divergences: int | None = None


@dataclass(kw_only=True)
class Timing(Speed):
    """One timed run."""

    draws_sha256: str | None = optional()
    error: str | None = optional()
    timed_out: bool | None = optional()
    host: str | None = optional()
    worker: str | None = optional()


@dataclass(frozen=True)
class ModeRecord:
    mass: float
    error: Number
    mean: dict[str, float]  # of a few parameters


@dataclass(frozen=True)
class EvidenceRecord:
    value: Number
    error: Number


@dataclass(frozen=True)
class RunFacts:
    """Of the run that a verdict rests on."""

    chains: int
    draws: int
    divergences: int | None
    nan_rejections: int
    max_rhat: Number
    health: list[str]
    tuning: dict[str, Any]
    decisions: list[Decision] = field(default_factory=list)
    modes: list[ModeRecord] | None = optional()


@dataclass(kw_only=True)
class Finding:
    """The fields of a `Verdict`; one that is None was not given."""

    verdict: str | None
    reason: str
    hint: str = ""
    draws_needed: int | None = None
    sensitivity: dict[str, Number] = field(default_factory=dict)
    worst: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class SamplerRecord(Finding, Speed):
    """One sampler on one problem. Speeds are medians over `repeats`."""

    summary: dict[str, Estimate]
    repeats: list[Timing] = field(default_factory=list)
    ranges: dict[str, list[float] | None] = field(default_factory=dict)
    verdict_run: RunFacts | None = optional()
    draws_file: str | None = optional()
    is_reference: bool | None = optional()
    misses_a_mode: bool | None = optional()
    judged_against: str | None = optional()
    host: str | None = optional()  # where it was judged, on a pool
    error: str | None = optional()


@dataclass(frozen=True)
class ExactRecord:
    method: str
    summary: dict[str, Moments]
    correlation: Number


@dataclass(frozen=True)
class ReferenceRecord:
    sampler: str
    draws: int | None = optional()
    metric: str | None = optional()
    adapt_delta: float | None = optional()
    modes: list[ModeRecord] | None = optional()  # if it was made mode by mode


@dataclass(kw_only=True)
class ProblemRecord:
    title: str
    source: dict[str, Any]
    dimensions: int
    units: dict[str, str]
    demonstration: bool = False
    runs: dict[str, SamplerRecord] = field(default_factory=dict)
    density_checks: dict[str, DensityCheck] = field(default_factory=dict)
    unchecked: str | None = optional()  # why there is no density check
    reference: ReferenceRecord | None = optional()
    exact: ExactRecord | None = optional()
    log_evidence: EvidenceRecord | None = optional()
    best_opponent: str | None = None
    ratios: dict[str, float] = field(default_factory=dict)
    exhibits: dict[str, Any] = field(default_factory=dict)  # plain numbers, which the problem's own file draws

    @property
    def summary(self) -> dict[str, Estimate]:
        """That of the first sampler that has one."""
        return next((run.summary for run in self.runs.values() if run.summary), {})


@dataclass(frozen=True)
class GateCheck:
    text: str
    passed: bool


@dataclass(frozen=True)
class Gate:
    number: int
    title: str
    passed: bool
    checks: list[GateCheck]
    picture: dict[str, Any] | None = optional()


@dataclass(frozen=True)
class Overall:
    """A sampler's ratios across problems."""

    geometric_mean: Number
    least: Number
    unranked: list[str]


@dataclass(frozen=True)
class BenchRecord:
    repeats: int
    reused_cells: int
    overall: dict[str, Overall]


@dataclass(frozen=True)
class TargetRecord:
    """One target of a validation."""

    verdict: str
    reason: str
    ess: Number
    evaluations: int
    ess_per_evaluation: Number
    sensitivity: dict[str, Number]


@dataclass(kw_only=True)
class VerdictRecord(Finding):
    """Of `agree`; with `targets` of `validate`, or with `curves` of `calibrate`."""

    targets: dict[str, TargetRecord] | None = optional()
    least_sensitive: str | None = optional()
    grid: list[float] | None = optional()
    band: list[list[float]] | None = optional()
    curves: dict[str, list[float]] | None = optional()


@dataclass(frozen=True)
class Environment:
    command: str
    seed: int | None
    date: str
    system: str
    processor: str
    cores: int
    versions: dict[str, str]


@dataclass(kw_only=True)
class Results:
    format: int = FORMAT
    kind: str
    title: str
    problems: dict[str, ProblemRecord]
    environment: Environment
    complete: bool = False
    gates: list[Gate] | None = optional()
    bench: BenchRecord | None = optional()
    verdict: VerdictRecord | None = optional()
    files: dict[str, str] | None = optional()
