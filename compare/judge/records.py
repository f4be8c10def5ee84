"""From a verdict and its run to what is saved of them."""

from dataclasses import asdict

import numpy as np

from compare.judge.exact import Exact
from compare.judge.verdict import Verdict
from compare.results import Estimate, ExactRecord, ModeRecord, Moments, RunFacts, SamplerRecord
from pyinfer.diagnostics import check_health, find_faults, summarise
from pyinfer.run import Run


def exact_record(exact: Exact) -> ExactRecord:
    summary = exact.summary
    return ExactRecord(
        exact.method,
        dict(zip(summary.names.tolist(), map(Moments, summary.mean, summary.sd), strict=True)),
        exact.correlation,
    )


def sampler_record(verdict: Verdict | None, run: Run | None = None) -> SamplerRecord:
    """Without speeds. A run that is broken gets no summary."""
    finding = {"verdict": None, "reason": ""} if verdict is None else asdict(verdict)
    record = SamplerRecord(**finding, summary={})
    if run is not None and not find_faults(run):
        found = summarise(run)
        columns = found.mean, found.sd, *found.quantiles, found.mcse_mean, found.ess, found.rhat
        record.summary = {
            name: Estimate(*row) for name, row in zip(run.names, np.transpose(columns).tolist(), strict=True)
        }
        record.verdict_run = RunFacts(
            run.draws.shape[0],
            run.draws.shape[1],
            run.divergences,
            run.nan_rejections,
            np.nanmax(found.rhat, initial=0.0),
            check_health(run).reasons,
            run.tuning,
            list(run.decisions),
            [ModeRecord(**asdict(mode)) for mode in run.modes] or None,
        )
    return record
