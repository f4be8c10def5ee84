"""The work of one cell of the grid. These functions run in worker processes."""

from contextlib import suppress
from dataclasses import asdict
from functools import cache
from typing import Any

from compare.judge.density import DensityCheck
from compare.judge.efficiency import time_run
from compare.problems import Problem, load_problem
from compare.records import row_record
from compare.reference import Reference
from compare.rows.registry import OwnRow, PeerRow, Row, StanRow
from compare.seeds import derive_seed
from compare.stan_side.toolchain import build
from compare.study import check_densities, density_verdict, judge, lp_offset, seconds_to_settle
from compare.workers import WorkFailed
from pyinfer.diagnostics import arviz
from pyinfer.driver import sample

# The latest problem's checks and reference, which all of its verdict cells share.
_shared: dict[tuple[str, int], tuple[dict[str, DensityCheck], Reference]] = {}


def prepare(problem: Problem, rows: list[Row], is_judging: bool) -> dict[str, Any]:
    """Build and import all that the cells need, so that none of it lands on a clock."""
    forms = {row.form for row in rows if isinstance(row, StanRow)} | (set(problem.programs) if is_judging else set())
    for form in forms & set(problem.programs):
        build(problem.programs[form].code)
    for row in rows:
        if isinstance(row, OwnRow | PeerRow):
            _exercise(row)
    arviz()
    sample(problem.target, "mh", chains=1, warmup=0, draws=1, seed=0, progress=False, check=False)
    return {}


@cache
def _exercise(row: Row) -> None:
    """A sampler's first run in a process also pays for loading libraries, so spend it on a toy."""
    with suppress(WorkFailed):
        row.longer(load_problem("gaussian-2d"), 1000, 0)


def timed_cell(problem: Problem, row: Row, seed: int, repeat: int) -> dict[str, Any]:
    return time_run(row.timed(problem, derive_seed(seed, "timed", repeat), count_gradients=repeat == 0))


def _checks_and_reference(problem: Problem, seed: int, seconds: float) -> tuple[dict[str, DensityCheck], Reference]:
    key = problem.fingerprint, seed
    if key not in _shared:
        _shared.clear()
        _shared[key] = (check_densities(problem, list(problem.programs), seed), Reference(problem, seed, seconds))
    return _shared[key]


def verdict_cell(problem: Problem, row: Row, seed: int, seconds: float) -> dict[str, Any]:
    checks, reference = _checks_and_reference(problem, seed, seconds)
    about = {"density_checks": {form: asdict(check) for form, check in checks.items()}}
    if (mismatch := density_verdict(problem, checks)) is not None:
        return row_record([], mismatch, None) | about
    # Draws are too large to pass between cells, so the first timed run is made again.
    pilot = row.timed(problem, derive_seed(seed, "timed", 0), count_gradients=False)
    allowed = seconds_to_settle(row, seconds)
    verdict, run = judge(problem, row, pilot, reference, seed, allowed, lp_offset(row, checks))
    return row_record([], verdict, run) | about | {"judged_against": reference.last_used}
