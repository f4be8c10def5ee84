"""`jla-binned` and `supernovae`: standardised magnitudes, with a full covariance."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.backends.stan.program import Program
from compare.judge.exact import grid_exact
from compare.problem import Definition, InReport, StanSettings
from compare.problems.distances import distance_data, three_forms
from compare.problems.supernovae import exhibits, presentation
from pyinfer.science.readers.supernovae import JLA_BINNED, UNION3, read_moduli
from pyinfer.science.supernovae import SupernovaModel


def _jla_binned(data: Path = JLA_BINNED[0], cov: Path | None = None, **options: Any) -> SupernovaModel:
    return SupernovaModel(read_moduli(data, cov, bins_of_jla=True), **options)


def _any_table(data: Path | None = None, cov: Path | None = None, **options: Any) -> SupernovaModel:
    if data is None:
        data, cov = UNION3[0], cov or UNION3[1]
    return SupernovaModel(read_moduli(data, cov), **options)


def _programs(model: SupernovaModel) -> dict[str, Program]:
    factor = model.data.cholesky
    data: dict[str, Any] = distance_data(model.diagram) | {
        "fits_h": int(model.fits_h),
        "N": model.data.z.size,
        "excess": model.data.magnitude - model.diagram.known,
        "basis": model.diagram.basis,
        "correlated": int(factor.ndim == 2),
        "errors": factor if factor.ndim == 1 else [],
        "cholesky_factor": factor if factor.ndim == 2 else [],
        "triangle": model.triangle,
    }
    return three_forms("supernovae", data)


JLA = Definition(
    "jla-binned",
    "JLA supernovae, binned",
    _jla_binned,
    _programs,
    ("data", "cov", "cosmology"),
    grid_exact,
    StanSettings(adapt_delta=0.99),
    exhibits=exhibits.of_any_fit,
    presentation=presentation.OF_JLA,
    in_report=InReport(exhibits=exhibits.of_the_report, gates=exhibits.jla_gates),
)
ANY_TABLE = replace(
    JLA,
    name="supernovae",
    title="Standardised supernovae",
    make=_any_table,
    stan=StanSettings(adapt_delta=0.99, ode_up_to=0),
    presentation=presentation.OF_ANY_TABLE,
    in_report=InReport(is_default=False),
    is_in_bench=False,
)
DEFINITIONS = [JLA, ANY_TABLE]
