"""What a built-in problem adds to its part of the page. Each function reads saved results only."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from compare.report.canvas import Picture
from compare.report.tables import Table
from compare.results import ProblemRecord
from pyinfer.run import Run


class Scene(NamedTuple):
    """What figures are drawn from."""

    stem: str  # of their file names
    problem: ProblemRecord
    runs: Mapping[str, Run]
    colors: Mapping[str, str]


@dataclass(frozen=True)
class Family:
    """A section on several problems together."""

    title: str
    tables: Callable[[Mapping[str, ProblemRecord]], list[Table]]
    figures: Callable[[Mapping[str, ProblemRecord]], list[Picture]]


@dataclass(frozen=True)
class Presentation:
    paragraphs: Callable[[ProblemRecord], list[str]] = lambda problem: []
    goodness_of_fit: Callable[[ProblemRecord], list[str]] = lambda problem: []  # for the terminal too
    tables: Callable[[ProblemRecord], list[Table]] = lambda problem: []
    figures: Callable[[Scene], list[Picture]] = lambda scene: []
    always_shows_traces: bool = False
    family: Family | None = None


Presenter = Callable[[str, ProblemRecord], Presentation]  # from a problem's name and record
