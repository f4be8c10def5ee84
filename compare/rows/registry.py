"""From a sampler's name to the way to run it."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import pyinfer
from compare.backends.stan.cmdstan import USUAL_DIGITS, CmdStanProgram, lacks_digits
from compare.backends.stan.program import Program
from compare.problem import Problem
from compare.rows import peers
from compare.rows.plugin import PluginRow
from compare.user_code import unused_name
from pyinfer.driver import sample
from pyinfer.errors import InputError
from pyinfer.run import Run
from pyinfer.warmup.recipes import RECIPES


class Row(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Changes when the sampler does."""

    def timed(self, problem: Problem, seed: int, count_gradients: bool = True) -> Run:
        """Four chains of the default length, each on a core of its own."""

    def longer(self, problem: Problem, draws: int, seed: int) -> Run:
        """The same but for the number of draws."""


@cache
def own_code() -> str:
    sources = sorted(Path(pyinfer.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@dataclass(frozen=True)
class OwnRow:
    name: str

    @property
    def fingerprint(self) -> str:
        return self.name + own_code()

    def timed(self, problem: Problem, seed: int, count_gradients: bool = True) -> Run:
        return sample(problem.target, self.name, seed=seed, cores=1, progress=False, check=False)

    def longer(self, problem: Problem, draws: int, seed: int) -> Run:
        return sample(problem.target, self.name, draws=draws, seed=seed, progress=False, check=False)


@lru_cache(maxsize=8)
def cmdstan_for(program: Program) -> CmdStanProgram:
    return CmdStanProgram(program)


@dataclass(frozen=True)
class StanRow:
    name: str
    form: str
    metric: str

    @property
    def fingerprint(self) -> str:
        return self.name

    def timed(self, problem: Problem, seed: int, count_gradients: bool = True) -> Run:
        run = self.longer(problem, 1000, seed, digits=USUAL_DIGITS)  # Stan is charged for no digits that are not needed
        if lacks_digits(run):
            run = self.longer(problem, 1000, seed)
        if not count_gradients:
            return run
        # The same seed repeats the warm-up, this time written out and off the clock.
        warmup = self.longer(problem, 4, seed, count_gradients=True)
        steps = (warmup.evaluations or 0) - warmup.stats["n_steps"].sum() + run.stats["n_steps"].sum()
        return replace(run, evaluations=int(steps))

    def longer(self, problem: Problem, draws: int, seed: int, **settings: Any) -> Run:
        stan = cmdstan_for(problem.programs[self.form])
        return stan.sample(problem.target, self.name, draws, seed, metric=self.metric, **settings)


@dataclass(frozen=True)
class PeerRow:
    name: str

    @property
    def fingerprint(self) -> str:
        return self.name + metadata.version(peers.PEERS[self.name].package) + metadata.version("stanli")

    def timed(self, problem: Problem, seed: int, count_gradients: bool = True) -> Run:
        return peers.run_peer(self.name, problem, None, seed, count_gradients)

    def longer(self, problem: Problem, draws: int, seed: int) -> Run:
        return peers.run_peer(self.name, problem, draws, seed, False)


STAN_ROWS = {
    row.name: row
    for row in (
        StanRow("stan-diag", "plain", "diag_e"),
        StanRow("stan-dense", "plain", "dense_e"),
        StanRow("stan-ode", "ode", "dense_e"),
        StanRow("stan-fast-diag", "fast", "diag_e"),
        StanRow("stan-fast-dense", "fast", "dense_e"),
    )
}
# Stan's dense warm-up takes minutes beyond this, and loses to its diagonal one.
DENSE_STAN_UP_TO = 200


def find_row(sampler: str | Callable[..., Any], time_limit: float | None = None) -> Row:
    """A plug-in runs in a process of its own if it has a `time_limit`."""
    if not isinstance(sampler, str) or ":" in sampler:
        return PluginRow.of(sampler, time_limit)
    name = sampler.strip().lower()
    if name in RECIPES:
        return OwnRow(name)
    if name in STAN_ROWS:
        return STAN_ROWS[name]
    if name in peers.PEERS:
        peers.require(name)
        return PeerRow(name)
    known = ", ".join([*RECIPES, *STAN_ROWS, *peers.PEERS])
    raise InputError(f"unknown sampler {sampler!r}; choose from {known}, or give file.py:name")


def find_rows(samplers: Iterable[str | Callable[..., Any]], time_limit: float | None = None) -> list[Row]:
    """One row for each sampler, however often it is given. Different functions of one name are numbered."""
    rows: dict[str, Row] = {}
    for row in (find_row(sampler, time_limit) for sampler in samplers):
        if isinstance(row, PluginRow) and all(getattr(other, "code", None) != row.code for other in rows.values()):
            row = replace(row, name=unused_name(row.name, rows))
        rows.setdefault(row.name, row)
    return list(rows.values())


def default_stan_rows(problem: Problem, with_ode: bool) -> list[str]:
    metrics = problem.stan.metrics if problem.target.dim <= DENSE_STAN_UP_TO else ("diag_e",)
    return [
        name
        for name, row in STAN_ROWS.items()
        if row.form in problem.programs
        and (row.form != "ode" or (with_ode and problem.target.dim <= problem.stan.ode_up_to))
        and row.metric in metrics
    ]
