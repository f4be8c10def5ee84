"""Light-curve fits that are not yet standardised, with their errors and the covariance between supernovae."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.paths import DATA
from pyinfer.readers.covariance import cholesky_factor, read_covariance
from pyinfer.readers.table import Table, read_table
from pyinfer.science.expansion import MAGNITUDES_PER_LOG
from pyinfer.science.readers import supernovae

JLA_LIGHT_CURVES = DATA / "jla_lcparams.txt"
HOST_MASS = ("3rdvar", "x3rdvar", "m3rdvar", "hostlogmass", "hostmass", "logmass")
CORRECTED = ("mbcorr", "mush0es", "biascormb", "biascormu")
# Keyed by their places in the covariance of (mb, x1, color). JLA's names come first.
ERRORS = {
    (0, 0): supernovae.MAGNITUDE_ERROR,
    (1, 1): ("dx1", "x1err", "x1error", "ex1", "errx1", "sigmax1", "dstretch", "stretcherr"),
    (2, 2): ("dcolor", "dcolour", "dc", "cerr", "cerror", "ec", "errc", "sigmac", "colorerr", "colourerr"),
    (0, 1): ("covms", "covmbx1", "covx1mb", "covmx1", "covmbs"),
    (0, 2): ("covmc", "covmbc", "covcmb", "covmbcolor"),
    (1, 2): ("covsc", "covx1c", "covcx1", "covx1color"),
}
WITH_AMPLITUDE = {(0, 1): ("covx1x0", "covx0x1"), (0, 2): ("covcx0", "covx0c")}  # as SNANA gives them
BLOCKS = {(0, 0): "v0", (1, 1): "va", (2, 2): "vb", (0, 1): "v0a", (0, 2): "v0b", (1, 2): "vab"}
NEAREST_IN_HUBBLE_FLOW = 0.01


@dataclass(frozen=True)
class LightCurves:
    z: Array
    z_helio: Array
    magnitude: Array
    x1: Array
    color: Array
    host_mass: Array
    errors: Array  # (supernova, 3, 3), of (mb, x1, color); zero where the table gives none
    blocks: dict[tuple[int, int], Array]  # the covariance between supernovae, keyed as BLOCKS: none, v0 or all six
    source: dict[str, Any]


def read_light_curves(data: Path = JLA_LIGHT_CURVES, cov: Path | None = None) -> LightCurves:
    """`cov` is the `v0` block, or a folder with all six."""
    table = read_table(data, supernovae.is_header)
    if (corrected := table.find(*CORRECTED)) is not None:
        raise InputError(
            f"{data}: {table.name(corrected)} marks a release whose magnitudes need its own corrections for selection, "
            "cuts and matrix. Fit it with `supernovae`, and give the matrix with --cov"
        )
    wanted = {
        "zcmb": supernovae.REDSHIFT,
        "mb": supernovae.MAGNITUDE,
        "x1": supernovae.STRETCH,
        "color": supernovae.COLOR,
        "3rdvar (log host mass)": HOST_MASS,
    }
    found = {name: column for name, keys in wanted.items() if (column := table.find(*keys)) is not None}
    if missing := [name for name in wanted if name not in found]:
        cause = "the header lacks" if table.header else "there is no header; add a first line that names"
        raise InputError(f"{data}: {cause} the columns {', '.join(missing)} (and zhel, if it is there)")
    z_column, *others = found.values()
    helio_column = table.find(*supernovae.HELIOCENTRIC)
    z = supernovae.redshifts(table, z_column)
    z_helio = z if helio_column is None else supernovae.redshifts(table, helio_column)
    magnitude, x1, color, host_mass = (table.numbers(column) for column in others)
    supernovae.refuse_strays(table, others[0], z, magnitude, 0.0)
    # Surveys give a host too faint to weigh a mass of -9, and count it as light; so do we.
    for column, values, most in zip(others[1:], (x1, color, host_mass), (8, 3, 15), strict=True):
        table.refuse(np.abs(values) > most, column, f"is beyond ±{most}; is it a missing value?")
    if not (np.ptp(x1) and np.ptp(color)):
        raise InputError(f"{data}: x1 or color never varies, so these are standardised; fit them with `supernovae`")

    errors, error_columns = _errors(table, others[:3])
    files = _block_files(cov)
    blocks = {place: _read_block(place, path, table, errors) for place, path in files.items()}
    source = supernovae.describe(table, [z_column, helio_column, *others, *error_columns], *files.values())
    source["covariance"] = " plus ".join(["each supernova's errors", *(path.name for path in files.values())])
    source["caveats"] = _caveats(z, errors, blocks)
    return LightCurves(z, z_helio, magnitude, x1, color, host_mass, errors, blocks, source)


def _errors(table: Table, values: list[int]) -> tuple[Array, list[int]]:
    errors, used = np.zeros((len(table.rows), 3, 3)), []
    for (i, j), keys in ERRORS.items():
        column = supernovae.error_column(table, values[i], keys) if i == j else table.find(*keys)
        factor: Array | float = 1.0
        if column is None and (amplitude := table.find("x0")) is not None:
            column = table.find(*WITH_AMPLITUDE.get((i, j), ()))
            factor = -0.5 * MAGNITUDES_PER_LOG / table.numbers(amplitude)
        if column is not None:
            numbers = factor * table.numbers(column)
            if i == j:
                table.refuse((numbers < 0) | (numbers > 50), column, "is no error; is it a missing value?")
            errors[:, i, j] = errors[:, j, i] = numbers**2 if i == j else numbers
            used.append(column)
    sds = np.sqrt(errors.diagonal(axis1=1, axis2=2)) + 1e-4  # for rounding
    if (impossible := np.linalg.eigvalsh(errors / (sds[:, :, None] * sds[:, None]))[:, 0] < -0.05).any():
        table.refuse(impossible, used[-1], "and the other covariances are larger than this row's errors allow")
    return errors, used


def _block_files(cov: Path | None) -> dict[tuple[int, int], Path]:
    if cov is None:
        return {}
    if not cov.is_dir():
        if any(_is_named(cov, name) for name in list(BLOCKS.values())[1:]):
            raise InputError(f"{cov}: by its name this is not the v0 block; give v0, or the folder with all six")
        return {(0, 0): cov}
    folder = cov / "data" if (cov / "data").is_dir() else cov  # as the release unpacks
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")]
    found = {place: [path for path in paths if _is_named(path, name)] for place, name in BLOCKS.items()}
    if wrong := [f"{len(files)} for {BLOCKS[place]}" for place, files in found.items() if len(files) != 1]:
        raise InputError(
            f"{folder} must hold one file for each of the six blocks, named as in jla_v0_covmatrix.dat, but it has "
            f"{', '.join(wrong)}. To use v0 alone, give that file"
        )
    return {place: files[0] for place, files in found.items()}


def _is_named(path: Path, block: str) -> bool:
    return block in re.split(r"[\W_]+", path.stem.casefold())


def _read_block(place: tuple[int, int], path: Path, table: Table, errors: Array) -> Array:
    # A block between two quantities need not be symmetric, and only its symmetric part counts.
    matrix = read_covariance(path, len(table.rows), table.columns(), is_symmetric=place[0] == place[1])
    if place == (0, 0):
        supernovae.refuse_other_units(path, matrix)
    if place[0] == place[1]:
        own = errors[:, *place] + 1e-6 * (1 + np.abs(matrix.diagonal()).max())
        cholesky_factor(matrix + np.diag(own), path, np.arange(len(matrix)) + 1)
    return matrix


def _caveats(z: Array, errors: Array, blocks: dict[tuple[int, int], Array]) -> list[str]:
    caveats = []
    for i, quantity, slope in (2, "colour", "beta"), (1, "stretch", "alpha"):
        if not errors[:, i, i].any() and (i, i) not in blocks:
            example = {"beta": "from 3.1 to 2.4", "alpha": "from 0.14 to 0.12"}[slope]
            caveats.append(
                f"The table has no errors of {quantity} ({ERRORS[i, i][0]}), so they were taken as zero. "
                f"Noise in {quantity} then biases {slope} low: on JLA, {example}"
            )
    if not caveats and len(blocks) < len(BLOCKS) and not errors[:, *np.triu_indices(3, 1)].any():
        caveats.append("The table has no cov_m_s, cov_m_c or cov_s_c, so a light curve's errors count as independent")
    if not blocks:
        caveats.append(supernovae.NO_SYSTEMATICS)
    elif len(blocks) == 1:
        caveats.append("With the v0 block alone, the errors leave out the systematics of stretch and colour")
    if nearby := np.count_nonzero(z < NEAREST_IN_HUBBLE_FLOW):
        caveats.append(
            f"{nearby} rows lie below z = {NEAREST_IN_HUBBLE_FLOW}; dmb must cover their peculiar velocities"
        )
    return caveats
