"""The result of sampling, whoever did it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from pyinfer.errors import InputError
from pyinfer.parameters import Array, Parameter, blocks, per_scalar, scalar_names

if TYPE_CHECKING:
    from pyinfer.chains import ChainsState
    from pyinfer.diagnostics.modes import Mode
    from pyinfer.engine.frame import Frame


@dataclass(frozen=True)
class Seconds:
    """`warmup` and `sampling` are summed over chains; `wall` is end to end."""

    compile: float = 0.0
    warmup: float = 0.0
    sampling: float = 0.0
    wall: float = 0.0


@dataclass(frozen=True)
class Decision:
    """One choice that warm-up made."""

    stage: str
    choice: str
    reason: str


@dataclass(repr=False, eq=False)
class Run:
    """Draws on the constrained scale, as (chain, draw, column), with sampler statistics as (chain, draw)."""

    sampler: str
    parameters: tuple[Parameter, ...]
    draws: Array
    stats: dict[str, Array] = field(default_factory=dict)
    seconds: Seconds = field(default_factory=Seconds)
    evaluations: int | None = None  # density calls, warm-up included
    nan_rejections: int = 0
    tuning: dict[str, Any] = field(default_factory=dict)
    identity: str = ""  # see Target.of
    walkers: bool = False  # the chains are one ensemble's walkers, and so not independent
    weights: Array | None = None  # (1, draw), summing to 1; set only for draws that are no Markov chain
    decisions: tuple[Decision, ...] = ()
    doubts: tuple[str, ...] = ()  # that warm-up had, and that the draws do not show
    state: "ChainsState | None" = None  # where our own samplers' chains stand; see `extend`
    notes: tuple[str, ...] = ()  # on how saved draws were read
    has_burn_in: bool = False  # saved draws that still begin with their warm-up

    @property
    def frame(self) -> "Frame | None":
        """The change of variables that warm-up arrived at."""
        return self.state.tuned.frame if self.state else None

    @property
    def modes(self) -> "list[Mode]":
        """Those that the chains jump between, heaviest first. Empty if warm-up found just one."""
        from pyinfer.diagnostics.modes import list_modes

        return list_modes(self)

    def noted(self, note: str) -> "Run":
        return self if note in self.notes else replace(self, notes=(*self.notes, note))

    @cached_property
    def names(self) -> list[str]:
        return scalar_names(self.parameters)

    @property
    def sampled(self) -> Array:
        """Which columns were sampled, rather than derived."""
        return ~per_scalar(self.parameters, "derived")

    @property
    def divergences(self) -> int | None:
        return int(np.sum(self.stats["diverging"])) if "diverging" in self.stats else None

    def __getitem__(self, name: str) -> Array:
        """The draws of a parameter (`a`) or of one entry (`a[Wilkin]`), with chain and draw first."""
        for parameter, block in blocks(self.parameters, self.draws):
            if parameter.name == name:
                return block
        if name not in self.names:
            raise InputError(f"no parameter {name!r} among {[p.name for p in self.parameters]}")
        return self.draws[..., self.names.index(name)]

    def select(self, columns: list[int]) -> "Run":
        """This run with only those columns, each as a scalar."""
        sampled = self.sampled
        parameters = tuple(Parameter(self.names[i], derived=not sampled[i]) for i in columns)
        return replace(self, parameters=parameters, draws=self.draws[..., columns], state=None)

    def groups(self) -> dict[str, tuple[dict[str, Any], dict[str, Array], dict[str, Any]]]:
        """ArviZ's layout: for each group, its variables as (axes, values, attributes), coordinates and attributes."""
        index = {"chain": np.arange(self.draws.shape[0]), "draw": np.arange(self.draws.shape[1])}
        variables, coordinates = {}, dict(index)
        for parameter, block in blocks(self.parameters, self.draws):
            # netCDF allows no slash in a name, and ArviZ keeps two names for its axes.
            key = parameter.name.replace("/", "\N{DIVISION SLASH}") + ("_" if parameter.name in index else "")
            axes = [f"{key}_dim_{i}" for i in range(len(parameter.shape))]
            for axis, size, labels in zip_longest(axes, parameter.shape, parameter.labels):
                coordinates[axis] = np.array(labels or range(1, size + 1))
            attributes = {"pyinfer_name": parameter.name, "units": parameter.unit, "derived": int(parameter.derived)}
            variables[key] = ((*index, *axes), block, attributes)
        about = {"sampler": self.sampler, "pyinfer_identity": self.identity, "walkers": int(self.walkers)}
        stats: dict[str, Any] = {name: (tuple(index), values, {}) for name, values in self.stats.items()}
        stats |= {} if self.weights is None else {"weights": (tuple(index), self.weights, {})}
        return {"posterior": (variables, coordinates, about)} | ({"sample_stats": (stats, index, {})} if stats else {})

    def to_arviz(self) -> Any:
        """The `xarray.DataTree` that ArviZ reads."""
        import xarray as xr

        return xr.DataTree.from_dict({name: xr.Dataset(*group) for name, group in self.groups().items()})

    def summary(self) -> Any:
        """A `pandas.DataFrame` of estimates and diagnostics, one row a scalar."""
        from pyinfer.diagnostics import summarise

        return summarise(self).table()

    def problems(self) -> list[str]:
        """Reasons not to trust these draws. Empty when none is found."""
        from pyinfer.diagnostics import check_health

        return check_health(self).reasons

    def __repr__(self) -> str:
        chains, draws, columns = self.draws.shape
        return f"<Run of {self.sampler}: {chains} chains of {draws:,} draws, {columns:,} quantities>"

    def _repr_html_(self) -> str:
        from html import escape

        lines = "".join(f"<p>{escape(line)}</p>" for line in [repr(self)[1:-1], *self.problems()])
        return lines + self.summary().to_html(max_rows=30, float_format="{:.4g}".format)
