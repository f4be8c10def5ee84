"""A problem is one posterior written twice. A built-in one is made from its definition in `compare.problems`."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from compare.backends.stan.program import Program
from compare.judge.exact import Exact
from compare.report.presentation import Presentation
from compare.results import Gate, ProblemRecord
from pyinfer.run import Run
from pyinfer.target import Target

Exhibits = dict[str, Any]


@dataclass(frozen=True)
class StanSettings:
    adapt_delta: float = 0.8  # where the reference starts; it rises if a run diverges
    metrics: tuple[str, ...] = ("diag_e", "dense_e")  # that are run unless the user names others
    ode_up_to: int = 2  # parameters; beyond that the slow "ode" form is not run by default


@dataclass(eq=False)
class Problem:
    """`programs` has the Stan program under "plain", and perhaps its "fast" and "ode" forms."""

    name: str
    title: str
    target: Target
    programs: dict[str, Program]
    source: dict[str, Any] = field(default_factory=dict)
    model: Any = None
    find_exact: Callable[[Any], Exact | None] | None = None
    stan: StanSettings = StanSettings()
    better_form: "Problem | None" = None  # the same posterior, in a form that Stan can give a reference for
    stored_reference: Run | None = None
    library: Path | None = None

    @cached_property
    def exact(self) -> Exact | None:
        return self.find_exact(self.model) if self.find_exact else None

    @cached_property
    def fingerprint(self) -> str:
        parts = [program.fingerprint for program in self.programs.values()] + [repr(self.source)]
        return hashlib.sha256("".join(parts).encode()).hexdigest()

    def record(self) -> ProblemRecord:
        units = {parameter.name: parameter.unit for parameter in self.target.parameters if parameter.unit}
        return ProblemRecord(title=self.title, source=self.source, dimensions=self.target.dim, units=units)


@dataclass(repr=False)
class Study:
    """What was found on one problem. `runs` are the draws that the verdicts rest on, unless a pool made them."""

    problem: Problem
    record: ProblemRecord
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def verdicts(self) -> dict[str, str | None]:
        return {name: run.verdict for name, run in self.record.runs.items()}

    def table(self) -> Any:
        import pandas as pd

        columns = ["verdict", "ess", "ess_per_second", "ess_per_gradient", "divergences", "reason"]
        rows = [[getattr(run, column) for column in columns] for run in self.record.runs.values()]
        return pd.DataFrame(rows, list(self.record.runs), columns)

    def __repr__(self) -> str:
        return self.table().to_string()

    def _repr_html_(self) -> str:
        return self.table().to_html(float_format="{:,.4g}".format, na_rep="")


@dataclass(frozen=True)
class InReport:
    """How the main report runs a problem, and what it adds."""

    is_default: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)
    samplers: tuple[str, ...] = ()
    repeats: int = 3
    is_demonstration: bool = False  # it shows a difficulty, so its verdicts do not count
    exhibits: Callable[[Study, int], Exhibits] = lambda study, seed: {}
    gates: Callable[[Study], list[Gate]] = lambda study: []


@dataclass(frozen=True)
class Definition:
    """All that is particular to one built-in problem."""

    name: str
    title: str
    make: Callable[..., Any]  # from the user's `options` to a model, which has a `target` and a `source`
    programs: Callable[[Any], dict[str, Program]]  # of a model
    options: tuple[str, ...] = ()
    find_exact: Callable[[Any], Exact | None] | None = None
    stan: StanSettings = StanSettings()
    better_form: "Definition | None" = None
    exhibits: Callable[[Any, Run, int], Exhibits] = lambda model, run, seed: {}  # of any sound run
    presentation: Presentation = field(default_factory=Presentation)
    in_report: InReport = InReport()
    is_in_bench: bool = True  # by default

    def load(self, **options: Any) -> Problem:
        model, better = self.make(**options), self.better_form.load(**options) if self.better_form else None
        parts = model.target, self.programs(model), model.source, model, self.find_exact, self.stan, better
        return Problem(self.name, self.title, *parts)
