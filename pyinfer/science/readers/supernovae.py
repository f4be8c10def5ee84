"""Supernova tables: distance moduli or standardised magnitudes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pyinfer.errors import InputError
from pyinfer.limits import MAX_REDSHIFT
from pyinfer.parameters import Array
from pyinfer.paths import DATA
from pyinfer.readers.cells import fingerprint
from pyinfer.readers.covariance import cholesky_factor, read_covariance
from pyinfer.readers.table import Table, read_table
from pyinfer.science.expansion import distance_modulus

JLA_BINNED = DATA / "jla_mub.txt", DATA / "jla_mub_covmatrix.dat"
UNION3 = DATA / "union3_lcparam_full.txt", DATA / "union3_mag_covmat.txt"

# Column names as `column_key` spells them, the preferred first.
REDSHIFT = ("zhd", "zcmb", "z", "redshift", "zb")
HELIOCENTRIC = ("zhel", "zhelio")
MODULUS = ("mu", "mub", "muobs", "distancemodulus", "modulus", "distmod")
MODULUS_ERROR = ("dmu", "muerr", "muerror", "sigmamu", "errmu", "emu", "muerrfinal", "muunc", "sigmu")
MAGNITUDE = ("mb", "mag", "magnitude")
MAGNITUDE_ERROR = ("dmb", "mberr", "dmag", "magerr", "sigmamb", "mberror", "emb", "errmb")
ANY_ERROR = ("sigma", "error", "err", "uncertainty")
STRETCH, COLOR = ("x1", "stretch"), ("color", "colour", "c")
PANTHEON_LEAST_REDSHIFT = 0.01
STRAY_MAGNITUDES = 5.0
NO_SYSTEMATICS = "Without a covariance matrix (--cov), the errors leave out systematics, and so are too small"


@dataclass(frozen=True)
class Moduli:
    z: Array
    z_helio: Array
    magnitude: Array
    is_modulus: bool
    cholesky: Array  # the covariance's lower factor, or just the errors if rows are independent
    source: dict[str, Any]


def is_header(keys: Sequence[str]) -> bool:
    return len(keys) > 1 and any(key in REDSHIFT for key in keys)


def redshifts(table: Table, column: int) -> Array:
    z = table.numbers(column)
    table.refuse(z <= 0, column, "must be above zero")
    table.refuse(z > MAX_REDSHIFT, column, f"is above the limit of {MAX_REDSHIFT:g}; is this column a redshift?")
    return z


def error_column(table: Table, value: int, names: Sequence[str]) -> int | None:
    """A bare "error" belongs to the column just before it, which elsewhere may be the redshift."""
    following = Table(table.path, table.header[value + 1 : value + 2], [])
    named = table.find(*names)
    return value + 1 if named is None and following.find(*ANY_ERROR) is not None else named


def refuse_strays(table: Table, column: int, z: Array, magnitude: Array, errors: Array | float) -> None:
    """One 0, -9 or 99 that stands for a missing value would move the whole fit."""
    residual = magnitude - distance_modulus(z, 0.3, 0.7)
    is_stray = np.abs(residual - np.median(residual)) > np.maximum(STRAY_MAGNITUDES, 10 * np.asarray(errors))
    cause = f"at z = {z[is_stray.argmax()]:g} is over {STRAY_MAGNITUDES:g} mag off the others' Hubble line"
    table.refuse(is_stray, column, f"{cause}; does one of the two stand for a missing value?")


def describe(table: Table, columns: Sequence[int | None], *matrices: Path | None) -> dict[str, Any]:
    files = {path.name: fingerprint(path) for path in (table.path, *matrices) if path}
    return {"files": files, "columns": [table.name(c) for c in columns if c is not None], "cuts": "none"}


def read_moduli(data: Path, cov: Path | None = None, bins_of_jla: bool = False) -> Moduli:
    """With `bins_of_jla`, a table at JLA's 31 redshifts needs no `cov`: it gets the bundled matrix."""
    table = read_table(data, is_header)
    if not table.header and table.width == 3:  # a third column can be many things, so heed any names above it
        named = read_table(data, is_header, any_names=True)
        table = named if any(name.lower().startswith("z") for name in named.header) else table
    z_column, helio_column, value_column, errors_at, kind = _find_columns(table)
    z = redshifts(table, z_column)
    z_helio = z if helio_column is None else redshifts(table, helio_column)
    magnitude = table.numbers(value_column)
    errors = None if errors_at is None else table.numbers(errors_at)
    if errors is not None and errors_at is not None:
        table.refuse(errors < 0 if cov else errors <= 0, errors_at, "must be above zero")
    kept = np.flatnonzero(z > PANTHEON_LEAST_REDSHIFT) if kind == "pantheon" else np.arange(z.size)
    if kept.size < 2:
        raise InputError(f"{data}: a fit needs at least two usable rows, and there are {kept.size}")

    refuse_strays(table, value_column, z, magnitude, 0.0 if errors is None else errors)

    adds_errors = errors is not None and (cov is None or kind == "magnitude")
    if cov is not None:
        matrix = read_covariance(cov, z.size, table.columns())
        refuse_other_units(cov, matrix)
        if errors is not None and table.find("muerrfinal") == errors_at:
            adds_errors = not _holds(matrix, errors)  # DES's 2024 matrix has the systematics alone
        if errors is not None and adds_errors:
            matrix[np.diag_indices(z.size)] += errors**2
        elif errors is not None and not _holds(matrix, errors):
            raise InputError(
                f"{cov}: its diagonal is far below the table's squared errors, so it is not the total covariance. "
                "Add the squared errors to it, or name the table's columns mb and dmb to have them added"
            )
        elif (listed := table.find("mbcorrerrdiag") if errors_at is None else errors_at) is not None:
            _refuse_another_order(cov, np.sqrt(np.abs(matrix.diagonal())), table.numbers(listed), z)
        factor = cholesky_factor(matrix[np.ix_(kept, kept)], cov, kept + 1)
        covariance = f"{cov.name} plus the squared errors" if adds_errors else f"{cov.name}, as the total"
    elif errors is not None:
        factor, covariance = errors, "independent errors"
    elif bins_of_jla and z.size == 31 and np.allclose(np.sort(z), jla_binned().z, rtol=0, atol=6e-4):
        cov, order = JLA_BINNED[1], z.argsort().argsort()
        factor = np.linalg.cholesky(read_covariance(cov, z.size)[np.ix_(order, order)])
        covariance = f"the bundled {cov.name}, as the total"
    elif kind == "pantheon":
        raise InputError(
            f"{data}: m_b_corr marks a Pantheon+ table, whose errors are in its matrix; give that with --cov"
        )
    else:
        raise InputError(f"{data}: no column holds usable errors; name one dmu or dmb, or give the matrix with --cov")
    source = describe(table, [z_column, helio_column, value_column, errors_at if adds_errors else None], cov)
    source |= {"rows": kept.size, "covariance": covariance, "caveats": [] if cov else [NO_SYSTEMATICS]}
    if kind == "pantheon":
        source["cuts"] = f"{table.name(z_column)} > {PANTHEON_LEAST_REDSHIFT}, of {z.size} rows"
    return Moduli(z[kept], z_helio[kept], magnitude[kept], kind == "modulus", factor, source)


def refuse_other_units(cov: Path, matrix: Array) -> None:
    if (variance := np.median(matrix.diagonal())) > 4 or (matrix.diagonal() == 1).all():
        cause = "an inverse or a correlation matrix, and not a covariance in mag^2"
        raise InputError(f"{cov}: its diagonal is about {variance:.3g}, so this looks like {cause}")


def _holds(matrix: Array, errors: Array) -> bool:
    """Whether the errors can be part of the matrix's diagonal."""
    return bool(np.median(matrix.diagonal() - 0.5 * errors**2) >= 0)


def _refuse_another_order(cov: Path, sds: Array, errors: Array, z: Array) -> None:
    """A total matrix's diagonal follows the table's errors, unless one of the two has been sorted."""

    def mismatch(order: Array | slice) -> Array:
        return np.log(sds + 1e-6) - np.log(errors[order] + 1e-6)

    def spread(values: Array) -> float:
        return float(np.median(np.abs(values - np.median(values))))

    given = mismatch(slice(None))
    falls_short = np.mean(given < min(0.0, np.median(given)) - 0.1) > 0.15
    fits_by_redshift = spread(given) > 1.5 * spread(mismatch(np.argsort(z, kind="stable"))) + 0.005
    is_unrelated = spread(given) > 2 * spread(mismatch(np.argsort(errors)[sds.argsort().argsort()]))
    if (falls_short and is_unrelated) or (fits_by_redshift and z.size >= 30):
        raise InputError(
            f"{cov}: its diagonal does not follow the table's errors, so their rows are not in the same order. "
            "Use the table as it was published, or sort the matrix with it"
        )


def _find_columns(table: Table) -> tuple[int, int | None, int, int | None, str]:
    """Redshift, heliocentric redshift, value and error; then what kind of value it is."""
    if not table.header:
        if table.width not in (2, 3):
            raise InputError(
                f"{table.path}: {table.width} columns and no header. Add a first line that names them: "
                "z and mu (with dmu for errors), or zcmb, zhel, mb and dmb"
            )
        if table.width == 3 and np.median(table.numbers(1)) < 5:
            raise InputError(f"{table.path}: the columns are not z, mu, dmu; add a first line that names them")
        return 0, None, 1, 2 if table.width == 3 else None, "modulus"
    z, helio = table.find(*REDSHIFT), table.find(*HELIOCENTRIC)
    if z is not None:
        # The errors that Pantheon+ lists are for plots only; its matrix is the total.
        if (value := table.find("mbcorr")) is not None:
            return z, helio, value, None, "pantheon"
        if (value := table.find(*MODULUS)) is not None:
            return z, helio, value, error_column(table, value, MODULUS_ERROR), "modulus"
        if (value := table.find(*MAGNITUDE)) is not None:
            for column in table.find(*STRETCH), table.find(*COLOR):
                if column is not None:
                    cause = "is not zero, so these magnitudes are not standardised; fit them with jla-lightcurve"
                    table.refuse(table.numbers(column) != 0, column, cause)
            return z, helio, value, error_column(table, value, MAGNITUDE_ERROR), "magnitude"
    raise InputError(
        f"{table.path}: expected a redshift (z, zcmb or zHD) and a modulus (mu) or magnitude (mb), "
        f"but the columns are {', '.join(table.header)}. If that line is a title, put one under it that names them"
    )


@cache
def jla_binned() -> Moduli:
    return read_moduli(*JLA_BINNED)
