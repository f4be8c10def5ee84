"""The entries of results.json."""

from typing import Any

import numpy as np

from compare.judge.efficiency import combine
from compare.judge.exact import Exact
from compare.judge.verdict import Verdict
from compare.problems import Problem
from pyinfer.diagnostics import check_health, find_faults, summarise
from pyinfer.run import Run


def describe_problem(problem: Problem) -> dict[str, Any]:
    return {
        "title": problem.title,
        "source": problem.source,
        "dimensions": problem.target.dim,
        "units": {parameter.name: parameter.unit for parameter in problem.target.parameters if parameter.unit},
        "demonstration": False,
        "runs": {},
    }


def exact_record(exact: Exact) -> dict[str, Any]:
    summary = exact.summary
    values = {n: {"mean": m, "sd": s} for n, m, s in zip(summary.names, summary.mean, summary.sd, strict=True)}
    return {"method": exact.method, "summary": values, "correlation": exact.correlation}


def row_record(timings: list[dict[str, Any]], verdict: Verdict | None, run: Run | None) -> dict[str, Any]:
    """One entry of `runs` in results.json."""
    is_broken = run is not None and bool(find_faults(run))
    record = combine([] if is_broken else timings) | (
        verdict.record() if verdict is not None else {"verdict": None, "reason": ""}
    )
    record["summary"] = {}
    if run is not None and not is_broken:
        table = summarise(run).table().rename(columns={"5%": "q5", "50%": "median", "95%": "q95"})
        record["summary"] = table.to_dict(orient="index")
        record["verdict_run"] = {
            "chains": run.draws.shape[0],
            "draws": run.draws.shape[1],
            "divergences": run.divergences,
            "nan_rejections": run.nan_rejections,
            "max_rhat": np.nanmax(table["r_hat"].to_numpy(), initial=0.0),
            "health": check_health(run).reasons,
            "tuning": run.tuning,
        }
    return record
