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
from compare.judge.efficiency import combine, is_opponent, speed_ratios
from compare.problems import Problem
from compare.rows import peers
from compare.rows.registry import Row, StanRow, default_stan_rows, find_row, own_code
from compare.study import describe_problem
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
    places: dict[tuple[str, str, int | None], str] = {}
    groups = []
    for problem in problems:
        for repeat in (*range(repeats), None):  # None stands for the verdicts
            cells = []
            for row in rows[problem.name]:
                identity = (
                    problem.fingerprint,
                    row.fingerprint,
                    seed,
                    repeat,
                    time_limit,
                    repeat is None and own_code(),
                )
                key = places[problem.name, row.name, repeat] = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
                if repeat is None:
                    cells.append(Cell(key, verdict_cell, (problem, row, seed, time_limit), VERDICT_TIME_FACTOR))
                else:
                    cells.append(Cell(key, timed_cell, (problem, row, seed, repeat)))
            groups.append(Group(cells, time_limit, Cell("", prepare, (problem, rows[problem.name], repeat is None))))

    results = {key: result for key in places.values() if (result := _saved(folder / f"{key}.json"))}
    for group in groups:
        group.finished = frozenset(cell.key for cell in group.cells if cell.key in results)
        group.host = next((results[key].get("host", "") for key in group.finished), "")
    reused = len(results)
    with tqdm(total=len(set(places.values())), initial=reused, unit=" cells", disable=None, leave=False) as bar:

        def save(key: str, result: dict[str, Any]) -> None:
            write_json(folder / f"{key}.json", result)
            bar.update(key not in results)
            results[key] = result

        run_groups([group for group in groups if len(group.finished) < len(group.cells)], save, scheduler)

    records = {}
    for problem in problems:
        record = records[problem.name] = describe_problem(problem)
        record["reference"] = {"sampler": "stored draws" if problem.stored_reference else "stan-diag"}
        for row in rows[problem.name]:
            *timings, judged = (dict(results[places[problem.name, row.name, r]]) for r in (*range(repeats), None))
            record["density_checks"] = judged.pop("density_checks", record.get("density_checks", {}))
            record["runs"][row.name] = _row_record(timings, judged)
        record |= speed_ratios(record["runs"])
    return {"problems": records, "bench": {"repeats": repeats, "reused_cells": reused, "overall": _overall(records)}}


def _rows(problem: Problem, samplers: Sequence[str] | None) -> list[Row]:
    names = samplers or ["auto", "nuts", *default_stan_rows(problem, with_ode=False), *peers.installed()]
    rows = [find_row(name) for name in dict.fromkeys(names)]
    return [row for row in rows if not isinstance(row, StanRow) or row.form in problem.programs]


def _saved(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _row_record(timings: list[dict[str, Any]], judged: dict[str, Any]) -> dict[str, Any]:
    errors = [result["error"] for result in (*timings, judged) if "error" in result]
    record = {"verdict": None, "summary": {}, "reason": judged.get("error", "")} | judged | combine(timings)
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
