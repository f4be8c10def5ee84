"""The radon ladder, from complete pooling to a hierarchy with uranium."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from compare.backends.stan.program import Program, bundled_program
from compare.problem import Definition, InReport, StanSettings
from compare.problems.radon import exhibits
from compare.problems.radon.exact import radon_exact
from compare.problems.radon.presentation import PRESENTATION
from pyinfer.science.radon import FIXED, NON_CENTERED, RadonModel
from pyinfer.science.readers.radon import MINNESOTA, read_homes


def _make(form: str, data: Path = MINNESOTA) -> RadonModel:
    return RadonModel(read_homes(data, needs_uranium=form.startswith("uranium")), form)


def _programs(model: RadonModel) -> dict[str, Program]:
    used = model.covariates.shape[1]
    data = {
        "pooled": int(model.form == "pooled"),
        "hierarchical": int(model.pooling != FIXED),
        "non_centered": int(model.pooling == NON_CENTERED),
        "has_uranium": int(model.has_uranium),
        "basement_sd": model.basement_sd,
        "N": model.group.size,
        "J": model.counts.size,
        "county": model.group + 1,
        "covariates": model.covariates,
        "log_radon": model.data.log_radon,
        "counts": model.counts,
        "mean_covariates": model.means[:used].T,
        "mean_radon": model.means[2],
        "within_covariates": model.within[:, :used],
        "within_radon": model.within[:, 2],
    }
    return {"plain": bundled_program("radon", data), "fast": bundled_program("radon_fast", data)}


def _rung(form: str, title: str) -> Definition:
    parts = partial(_make, form), _programs, ("data",), radon_exact
    return Definition(
        f"radon-{form}", f"Radon: {title}", *parts, exhibits=exhibits.predictions, presentation=PRESENTATION
    )


URANIUM = replace(_rung("uranium", "uranium, non-centred"), stan=StanSettings(adapt_delta=0.9))
CENTERED = replace(
    _rung("uranium-centered", "uranium, centred"),
    better_form=URANIUM,
    # It is not there to be ranked, so it is timed once, and Stan's slowest form is left out.
    in_report=InReport(
        samplers=("auto", "nuts", "stan-diag", "stan-fast-diag", "stan-fast-dense"),
        repeats=1,
        is_demonstration=True,
        exhibits=exhibits.funnel,
    ),
    is_in_bench=False,
)
DEFINITIONS = [
    _rung("pooled", "complete pooling"),
    _rung("unpooled", "no pooling"),
    _rung("partial", "partial pooling"),
    URANIUM,
    CENTERED,
]
