"""Predictive checks, PSIS-LOO, shrinkage, and the funnel."""

from typing import Any

import numpy as np

from compare.problem import Exhibits, Study
from compare.problems.exhibits import rounded, spaced
from compare.rows.registry import STAN_ROWS
from compare.seeds import derive_seed
from pyinfer.diagnostics import arviz, bfmi, smallest_ess, summarise
from pyinfer.driver import sample
from pyinfer.run import Run
from pyinfer.science.radon import RadonModel

MOST_HOMES_FOR_LOO = 20_000


def predictions(model: RadonModel, run: Run, seed: int) -> dict[str, Any]:
    observed, values = model.data.log_radon, spaced(run, 1000)
    if observed.size > MOST_HOMES_FOR_LOO:
        return {}
    expected, sigma = model.expected(values), values[:, run.names.index("sigma"), None]
    log_likelihood = -0.5 * ((observed - expected) / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))
    elpd, pareto_k, _ = arviz().loo(np.ascontiguousarray(log_likelihood.T[:, None]))
    replicas = np.random.default_rng(derive_seed(seed, "predictive")).normal(expected, sigma)
    edges = np.linspace(observed.min() - 0.5, observed.max() + 0.5, 31)
    counts = [np.histogram(replica, edges)[0] for replica in replicas[::4]]
    homes = np.bincount(model.data.county)

    def spread(log_radon: Any) -> float:
        """The sd of the county means: what complete pooling is blind to."""
        return float((np.bincount(model.data.county, log_radon) / homes).std())

    record: dict[str, Any] = {
        "loo": {"pointwise": rounded(elpd), "high_k": int((pareto_k > 0.7).sum())},
        "predictive": {
            "edges": rounded(edges),
            "observed": np.histogram(observed, edges)[0],
            "band": np.percentile(counts, [5, 95], axis=0),
            "observed_spread": spread(observed),
            "spreads": rounded([spread(replica) for replica in replicas[::2]]),
        },
    }
    if model.form != "pooled":
        record["counties"] = {"names": model.data.counties, "homes": homes}
    return record


def funnel(study: Study, seed: int) -> Exhibits:
    """The same posterior three ways, for Stan and for us; each is 4 chains of 1,000 draws."""
    centered, non_centered = study.problem, study.problem.better_form
    assert non_centered is not None and non_centered.exact is not None
    seed, model = derive_seed(seed, "funnel"), centered.model
    county = f"a[{model.data.counties[int(model.counts.argmin())]}]"
    cases = []
    for label, problem, acceptance in (
        ("centred", centered, 0.8),
        ("centred", centered, 0.99),
        ("non-centred", non_centered, 0.8),
    ):
        stan = STAN_ROWS["stan-fast-diag"].longer(problem, 1000, seed, adapt_delta=acceptance)
        ours = sample(problem.target, "nuts", seed=seed, target_accept=acceptance, progress=False, check=False)
        cases += [_funnel_case(run, label, acceptance, county) for run in (stan, ours)]
    exact = non_centered.exact.summary
    return {"funnel": {"county": county, "cases": cases, "exact_sigma_a": exact.mean[exact.names == "sigma_a"][0]}}


def _funnel_case(run: Run, form: str, acceptance: float, county: str) -> dict[str, Any]:
    scale = run.select([run.names.index("sigma_a")])
    points = np.column_stack([(run[county] - run["mu_a"]).ravel(), np.log10(run["sigma_a"]).ravel()])
    return {
        "sampler": run.sampler,
        "form": form,
        "adapt_delta": acceptance,
        "divergences": run.divergences,
        "bfmi": bfmi(run.stats["energy"]).min(),
        "ess": smallest_ess(scale),
        "sigma_a": summarise(scale).mean[0],
        "least_sigma_a": run["sigma_a"].min(),
        "points": np.round(points[::4], 3),
        "divergent": np.round(points[run.stats["diverging"].ravel()][:300], 3),
    }
