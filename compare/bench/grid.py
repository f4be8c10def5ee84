"""Lays out the grid, skips the cells already saved, and gathers the results."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tqdm.auto import tqdm

from compare.bench.cells import prepare, timed_cell, verdict_cell
from compare.bench.pool import Cell, Group, run_groups
from compare.bundle import write_json
from compare.interruption import note_saved
from compare.judge.efficiency import combine, is_opponent, speed_ratios
from compare.judge.verdict import out_of_time
from compare.problems import Problem
from compare.records import describe_problem
from compare.rows import peers
from compare.rows.registry import Row, StanRow, default_stan_rows, find_rows, own_code
from pyinfer.limits import check_count

# A verdict cell may hold a reference run, a sized run and a confirming run.
VERDICT_TIME_FACTOR = 6.0


def run_grid(
    problems: list[Problem],
    samplers: Sequence[str] | None,
    folder: Path,
    *,
    repeats: int,
    seed: int,
    time_limit: float,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """The `problems` and `bench` parts of results.json. Each cell is saved in `folder` as it finishes."""
    check_count("repeats", repeats, 1)
    rows = {problem.name: _rows(problem, samplers) for problem in problems}
    saved = _SavedCells(folder, scheduler)

    def key(problem: Problem, row: Row, repeat: int | None) -> str:
        """No `repeat` stands for the verdict, which also depends on our own code."""
        identity = problem.fingerprint, row.fingerprint, seed, repeat, time_limit, repeat is None and own_code()
        return hashlib.sha256(repr(identity).encode()).hexdigest()[:24]

    def timed_group(problem: Problem, repeat: int) -> Group:
        cells = [
            Cell(key(problem, row, repeat), timed_cell, (problem, row, seed, repeat)) for row in rows[problem.name]
        ]
        return Group(cells, time_limit, Cell("", prepare, (problem, rows[problem.name], False)))

    def verdict_group(problem: Problem) -> Group:
        # A verdict starts from the first timed run, so it would fail as that did.
        able = [row for row in rows[problem.name] if "error" not in saved.results[key(problem, row, 0)]]
        cells = [Cell(key(problem, row, None), verdict_cell, (problem, row, seed, time_limit)) for row in able]
        return Group(cells, VERDICT_TIME_FACTOR * time_limit, Cell("", prepare, (problem, able, True)))

    saved.complete([timed_group(problem, repeat) for problem in problems for repeat in range(repeats)], "timing")
    saved.complete([verdict_group(problem) for problem in problems], "judging")

    records = {}
    for problem in problems:
        record = records[problem.name] = describe_problem(problem)
        record["reference"] = {
            "sampler": "stored draws" if problem.stored_reference else default_stan_rows(problem, False)[0]
        }
        for row in rows[problem.name]:
            *timings, judged = (dict(saved.results.get(key(problem, row, r), {})) for r in (*range(repeats), None))
            record["density_checks"] = judged.pop("density_checks", record.get("density_checks", {}))
            record["runs"][row.name] = _row_record(timings, judged)
        record |= speed_ratios(record["runs"])
    summary = {"repeats": repeats, "reused_cells": saved.reused, "overall": _overall(records)}
    return {"problems": records, "bench": summary}


class _SavedCells:
    """Each cell's result by its key, kept on disk as it arrives."""

    def __init__(self, folder: Path, scheduler: str | None) -> None:
        self._folder, self._scheduler = folder, scheduler
        self.results: dict[str, dict[str, Any]] = {}
        self.reused = 0

    def complete(self, groups: list[Group], stage: str) -> None:
        keys = {cell.key for group in groups for cell in group.cells}
        found = {key: result for key in keys if (result := self._read(key))}
        self.results |= found
        self.reused += len(found)
        for group in groups:
            group.finished = frozenset(cell.key for cell in group.cells if cell.key in found)
            group.host = next((found[key].get("host", "") for key in group.finished), "")
        with tqdm(desc=stage, total=len(keys), initial=len(found), unit=" cells", disable=None, leave=False) as bar:

            def save(key: str, result: dict[str, Any]) -> None:
                write_json(self._folder / f"{key}.json", result)
                note_saved(self._folder)
                bar.update(key not in self.results)
                self.results[key] = result

            run_groups([group for group in groups if len(group.finished) < len(group.cells)], save, self._scheduler)

    def _read(self, key: str) -> dict[str, Any] | None:
        """A failure other than a timeout is tried again, as its cause, such as a missing package, may be gone."""
        with suppress(OSError, ValueError):
            result = json.loads((self._folder / f"{key}.json").read_bytes())
            return result if "error" not in result or result.get("timed_out") else None
        return None


def _rows(problem: Problem, samplers: Sequence[str] | None) -> list[Row]:
    names = samplers or ["auto", "nuts", *default_stan_rows(problem, with_ode=False), *peers.installed()]
    rows = find_rows(names)
    return [row for row in rows if not isinstance(row, StanRow) or row.form in problem.programs]


def _row_record(timings: list[dict[str, Any]], judged: dict[str, Any]) -> dict[str, Any]:
    errors = [result["error"] for result in (*timings, judged) if "error" in result and not result.get("timed_out")]
    if not errors and (late := next((result for result in (timings[0], judged) if result.get("timed_out")), None)):
        judged = out_of_time(late["error"]).record()
    record: dict[str, Any] = {"verdict": None, "summary": {}, "reason": "".join(errors[:1])}
    record |= judged | combine(timings)
    return record | ({"error": errors[0]} if errors else {})


def _overall(records: dict[str, Any]) -> dict[str, Any]:
    """A sampler has a geometric mean only if it has a ratio on every problem that has an opponent."""
    contested = {name: record for name, record in records.items() if record["best_opponent"]}
    overall = {}
    for sampler in dict.fromkeys(s for record in contested.values() for s in record["runs"] if not is_opponent(s)):
        ratios = [record["ratios"].get(sampler) for record in contested.values()]
        overall[sampler] = {
            "geometric_mean": geometric_mean(ratios) if all(ratios) else None,
            "least": min(ratios) if all(ratios) else None,
            "unranked": [name for name, ratio in zip(contested, ratios, strict=True) if not ratio],
        }
    return overall
