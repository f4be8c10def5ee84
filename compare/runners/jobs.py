"""What a runner is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from compare.workbench import Outcome


class Job(NamedTuple):
    """A method of `Workbench`, and its arguments. Equal keys mean equal outcomes, but for their clocks."""

    key: str
    method: Callable[..., Outcome]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Batch:
    """Jobs for one process, in order. `prepare` comes first, outside their time limit."""

    title: str
    jobs: list[Job]
    prepare: Job
    time_limit: float
    is_saved: bool = True  # a rerun may use its outcomes again


class Runner(Protocol):
    def complete(self, batches: list[Batch], stage: str) -> dict[str, Outcome]:
        """Each job's outcome, by its key."""
