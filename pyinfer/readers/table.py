"""A table with named columns, found among titles, comments and empty rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from pyinfer.errors import InputError
from pyinfer.limits import MAX_TABLE_ROWS, check_limit
from pyinfer.parameters import Array
from pyinfer.readers.cells import Row, is_number, read_rows, to_numbers

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf", "<na>", "missing"}
_SUMMARIES = {"total", "sum", "mean", "average", "median", "min", "max", "std", "stdev", "count"}
_PROSE = {"the", "of", "at", "in", "from", "for", "with", "my", "our", "and", "vs", "versus", "against"}
_GREEK = str.maketrans({"\N{GREEK SMALL LETTER MU}": "mu", "σ": "sigma"})
_COSMOMC_START = ["name", "zcmb", "zhel", "dz", "mb", "dmb"]


def column_key(name: str) -> str:
    """A name without its case or punctuation: "z (CMB)" becomes "zcmb"."""
    return re.sub(r"[\W_]", "", name).casefold().translate(_GREEK)


def _key_without_unit(name: str) -> str:
    return column_key(re.sub(r"(?<=\S)\s*[(\[].*", "", name))


@dataclass
class Table:
    path: Path
    header: list[str]  # empty if the file has none
    rows: list[Row]
    comments: list[Row] = field(default_factory=list)

    @property
    def width(self) -> int:
        return Counter(len(row.cells) for row in self.rows).most_common(1)[0][0]

    def find(self, *keys: str) -> int | None:
        """The column of the first of `keys` that the header has."""
        spellings = [list(map(spell, self.header)) for spell in (column_key, _key_without_unit)]
        for known, key in product(spellings, keys):
            if known.count(key) > 1:
                raise InputError(f"{self.path}: two columns are named {self.header[known.index(key)]!r}")
            if key in known:
                return known.index(key)
        return None

    def name(self, column: int) -> str:
        return self.header[column] if self.header else f"column {column + 1}"

    def columns(self) -> list[list[str]]:
        """Those that every row has, as they are written."""
        return [list(column) for column in zip(*(row.cells for row in self.rows), strict=False)]

    def texts(self, column: int) -> list[str]:
        cells = [row.cells[column] if column < len(row.cells) else "" for row in self.rows]
        self.refuse(np.array([cell.casefold() in _MISSING for cell in cells]), column, "is missing")
        return cells

    def numbers(self, column: int) -> Array:
        values = to_numbers(self.texts(column))
        self.refuse(np.isnan(values), column, "is not a number")
        return values

    def refuse(self, wrong: Array, column: int, cause: str) -> None:
        """Raise for the first row marked in `wrong`."""
        if wrong.any():
            index = int(wrong.argmax())
            row = self.rows[index]
            value = f" ({row.cells[column]!r})" if row.cells[column : column + 1] not in ([], [""]) else ""
            raise InputError(f"{self.path}, row {index + 1} (line {row.line}): {self.name(column)}{value} {cause}")


def read_table(path: Path, is_header: Callable[[Sequence[str]], bool], any_names: bool = False) -> Table:
    """`is_header` recognises the row of column names, given its cells as `column_key`s.

    With `any_names`, a comment as wide as the data and just above it is a header too, as NumPy writes one.
    """
    rows = read_rows(path)
    check_limit(f"{path}: rows", len(rows), MAX_TABLE_ROWS)
    numeric = [sum(map(is_number, row.cells)) * (not row.is_comment) for row in rows[:300]]
    if not any(numeric):
        raise InputError(f"{path}: there are no rows of numbers")
    usual = Counter(count for count in numeric if count).most_common(1)[0][0]
    first = next(i for i, count in enumerate(numeric) if count >= usual)

    width = len(rows[first].cells)

    def names_columns(row: Row) -> bool:
        names = _names(row, width)
        is_prose = len(names) != width and bool(_PROSE & set(map(column_key, names)))
        return not is_prose and any(is_header(list(map(spell, names))) for spell in (column_key, _key_without_unit))

    named = [i for i in range(first) if names_columns(rows[i])]
    if named:
        # A line of remarks can mention the columns too; the header is the one as wide as the data.
        start = min(reversed(named), key=lambda i: abs(len(_names(rows[i], width)) - width))
        header = _names(rows[start], width)
        body = [row for row in rows[start + 1 :] if not row.is_comment and _names(row, width) != header]
        while not _is_record(body[0], body[1:]):  # units, or a rule, under the names
            body.pop(0)
    else:
        header = []
        body = [row for row in rows if not row.is_comment]
        start = next(i for i, row in enumerate(body) if _could_be_data(row, usual))
        above = [row for row in rows if row.line < body[start].line][-1:]
        body = body[start:]
        if above and (any_names or not above[0].is_comment) and len(_names(above[0], width)) == len(body[0].cells):
            header = _names(above[0], width)  # names, though none that the caller knows
    while len(body[-1].cells) != width and not _is_record(body[-1], body[-2::-1]):
        body.pop()  # a note under the table
    while len(body) > 1 and column_key(body[-1].cells[0]) in _SUMMARIES:
        body.pop()
    return _aligned(Table(path, header, body, [row for row in rows if row.is_comment]))


def _could_be_data(row: Row, usual: int) -> bool:
    """A damaged first row must be refused like any other, not passed over as a title."""
    numbers = sum(map(is_number, row.cells))
    is_lost = sum(map(_marks_a_lost_value, row.cells)) + numbers >= usual
    return is_lost or (numbers > 0 and (is_number(row.cells[0]) or len(row.cells) <= usual))


def _marks_a_lost_value(cell: str) -> bool:
    return bool(cell.strip("-")) and (
        cell.casefold() in _MISSING or re.fullmatch(r"\?+|\.+|#\S+[!?]", cell) is not None
    )


def _is_record(row: Row, neighbours: list[Row]) -> bool:
    """Whether a row at the edge of a table is one of its entries, however damaged, and not units, a rule or a note."""
    if any(map(is_number, row.cells)):
        return True
    sound = [other.cells for other in neighbours[:300] if any(map(is_number, other.cells))]
    if not sound:
        return True
    cells = row.cells + [""] * (len(sound[0]) - len(row.cells))
    values = [cell for cell, below in zip(cells, sound[0], strict=False) if is_number(below)]
    names = [(i, cell) for i, (cell, below) in enumerate(zip(cells, sound[0], strict=False)) if not is_number(below)]
    is_named_alike = any(
        cell.strip("-") and _pattern(cell) == _pattern(other[i])
        for i, cell in names
        for other in sound
        if i < len(other)
    )
    all_lost = all(_marks_a_lost_value(cell) or not cell.strip("-") for cell in values)
    is_named = any(cell.strip("-=") for _, cell in names)
    return is_named_alike or (all_lost and (any(map(_marks_a_lost_value, values)) or (is_named and any(values))))


def _pattern(name: str) -> str:
    """SN1 and SN20 have one pattern, as have 03D1au and 04D2fp. A name without digits is its own."""
    has_digit = re.search(r"\d", name)
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", name)) if has_digit else name.casefold()


def _names(row: Row, width: int) -> list[str]:
    listed = [name.strip() for name in " ".join(row.cells).lstrip("#% ").split(",")]
    if len(row.cells) != width and len(listed) == width > 1 and all(listed):
        return listed  # names with commas between them, above rows with spaces
    if not row.is_comment:
        return row.cells
    first = row.cells[0].lstrip("#% ")
    cells = [first, *row.cells[1:]] if first else row.cells[1:]
    return re.split(r"[\s,;]+", first) if len(row.cells) == 1 else cells


def _aligned(table: Table) -> Table:
    """Make sure that each cell lies under its name, or say why that cannot be known."""
    header, width = table.header, table.width
    is_cosmomc = [column_key(name) for name in header[:6]] == _COSMOMC_START
    if header and len(header) == width - 1 and _is_row_index(table):
        header.insert(0, "")  # R writes row names with no name above them
    for index, row in enumerate(table.rows):
        # Spaces mark no empty cell, so a short row may have lost any of its values.
        if len(row.cells) > max(width, len(header)) or (len(row.cells) < width and not row.is_delimited):
            cause = "a value is missing" if len(row.cells) < width else "there is an extra value"
            where = f"{table.path}, row {index + 1} (line {row.line})"
            raise InputError(f"{where}: {cause}: {len(row.cells)} cells where other rows have {width}")
    if header and len(header) != width and not (len(header) > width and (is_cosmomc or table.rows[0].is_delimited)):
        raise InputError(f"{table.path}: the header names {len(header)} columns, but the rows hold {width}")
    return table


def _is_row_index(table: Table) -> bool:
    return all(row.cells[0] == str(number) for number, row in enumerate(table.rows, 1))
