"""Radon measurements, one home a row."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyinfer.errors import InputError
from pyinfer.parameters import Array
from pyinfer.paths import DATA
from pyinfer.readers.cells import fingerprint, to_numbers
from pyinfer.readers.table import Table, read_table

MINNESOTA = DATA / "radon.csv"
# Columns that tell two counties of one name apart.
STATE = ("state", "statename", "statecode", "stateabbr", "st", "stfips", "statefips", "province", "country")
COUNTY_CODE = ("fips", "countyfips", "cntyfips", "countycode", "countyid")


@dataclass(frozen=True)
class Homes:
    county: Array  # an index into `counties`
    counties: tuple[str, ...]
    basement: Array
    log_uranium: Array
    log_radon: Array
    source: dict[str, Any]


def read_homes(data: Path = MINNESOTA, needs_uranium: bool = True) -> Homes:
    table = read_table(data, lambda keys: "logradon" in keys or "county" in keys)
    # Where a file has both, as the survey's own does, `basement` says whether the home has one, not where the
    # measurement was made.
    wanted = {
        "log_radon": ("logradon",),
        "county": ("county", "countyname", "countycode"),
        "basement (or floor)": ("floor", "basement"),
        "log_uranium (or Uppm)": ("loguranium", "logu", "uppm") if needs_uranium else None,
    }
    found = {name: table.find(*keys) for name, keys in wanted.items() if keys}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(f"{data}: a header must name the columns {', '.join(missing)}")
    radon, county, level, *uranium = columns = [column for column in found.values() if column is not None]

    flags = _flags(table, level)
    log_uranium = table.numbers(uranium[0]) if uranium else np.zeros(flags.size)
    if uranium and uranium[0] == table.find("uppm"):
        table.refuse(log_uranium <= 0, uranium[0], "must be above zero")
        log_uranium = np.log(log_uranium)
    log_radon = table.numbers(radon)
    for column, values in zip([radon, *uranium], [log_radon, log_uranium], strict=False):
        deviations = np.abs(values - np.median(values))
        is_stray = deviations > max(8, 12 * np.median(deviations))
        table.refuse(is_stray, column, "is far from all the others; is it a missing value?")
    index, counties = _places(table.texts(county))
    if (wider := table.find(*STATE, *COUNTY_CODE)) is not None:
        index, counties = _kept_apart(index, counties, *_places(table.texts(wider)))
    source = {
        "files": {data.name: fingerprint(data)},
        "columns": [table.name(column) for column in columns],
        "rows": flags.size,
        "counties": len(counties),
    }
    basement = 1 - flags if level == table.find("floor") else flags
    return Homes(index, counties, basement, log_uranium, log_radon, source)


def _flags(table: Table, column: int) -> Array:
    words = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
    flags = to_numbers([words.get(cell.casefold(), cell) for cell in table.texts(column)])
    table.refuse((flags != 0) & (flags != 1), column, "must be 0 or 1")
    return flags


def _places(cells: list[str]) -> tuple[Array, tuple[str, ...]]:
    """Names that differ only in case, spacing or full stops (St. Louis) are one place; so are 1 and 1.0."""
    names = [" ".join(cell.split()) for cell in cells]
    numbers = to_numbers(names)
    spellings = [re.sub(r"(?<=[^\W\d])\.", "", unicodedata.normalize("NFKC", name).casefold()) for name in names]
    keys = np.array(spellings) if np.isnan(numbers).any() else numbers
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    return index, tuple(names[i] for i in first)


def _kept_apart(
    county: Array, counties: tuple[str, ...], state: Array, states: tuple[str, ...]
) -> tuple[Array, tuple[str, ...]]:
    pairs, index = np.unique(np.column_stack([county, state]), axis=0, return_inverse=True)
    namesakes = np.bincount(pairs[:, 0])
    return index.ravel(), tuple(f"{counties[c]} ({states[s]})" if namesakes[c] > 1 else counties[c] for c, s in pairs)
