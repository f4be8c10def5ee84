"""From a text file or a workbook to rows of cells, and from cells to numbers."""

import csv
import hashlib
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyinfer.errors import InputError
from pyinfer.limits import MAX_FILE_BYTES, check_limit
from pyinfer.parameters import Array

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eEdD][+-]?\d+)?")
_SPELLINGS = str.maketrans({",": ".", "D": "e", "d": "e"})
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\ufeff": None, "\x1a": None})


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool
    is_delimited: bool  # every empty cell left a mark, so the others are in their places


def check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'this is a folder, not a file' if path.is_dir() else 'no such file'}")
    check_limit(f"{path}: bytes", path.stat().st_size, MAX_FILE_BYTES)


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: Path) -> str:
    from charset_normalizer import from_path

    check_file(path)
    decoded = from_path(path, cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError(f"{path}: this is not a text file")
    return text if text.isascii() else text.translate(_TYPOGRAPHY)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def to_numbers(cells: list[str]) -> Array:
    """NaN stands for each cell that is not a finite number."""
    try:
        values = np.array(cells, dtype=float)
    except ValueError:
        values = np.array([cell.translate(_SPELLINGS) if is_number(cell) else "nan" for cell in cells], dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, without empty cells at their ends."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _rows(_workbook_cells(path), is_delimited=True)
    return split_lines(path, read_text(path).splitlines())


def split_lines(path: Path, lines: list[str]) -> list[Row]:
    lines = [line if line.strip(",;| \t") else "" for line in lines]
    separator = _separator(lines)
    # A remark at the end of a line needs space on both sides of its mark, which a name such as "SN #3" lacks.
    lines = [re.sub(r"(?<=\S)\s+#\s.*", "", line) if "#" in line[1:] else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    try:
        # Line by line, so that a stray quotation mark cannot swallow the rows after it.
        cells = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if '"' in line
            else line.split(None if separator == " " else separator)
            for line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error
    cells = [_rejoined(row, separator) if "[" in line else row for line, row in zip(lines, cells, strict=True)]
    return _rows(cells, is_delimited=separator != " ")


def _rejoined(cells: list[str], separator: str) -> list[str]:
    """Mend names such as m[1,2] that were written without quotes, and so were split."""
    whole: list[str] = []
    for cell in cells:
        is_open = bool(whole) and re.search(r"\w\[[^\]]*$", whole[-1]) is not None
        whole[len(whole) - is_open :] = [whole[-1] + separator + cell if is_open else cell]
    return cells if whole and whole[-1].count("[") > whole[-1].count("]") else whole


def _rows(lines: list[list[str]], is_delimited: bool) -> list[Row]:
    rows = []
    widths = Counter(len(raw) for raw in lines if any(raw))
    usual = widths.most_common(1)[0][0] if widths else 0
    for line, raw in enumerate(lines, 1):
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            # Spreadsheets mark a failed cell with #N/A and its like, which is a missing value and no comment.
            is_comment = cells[0].startswith(("#", "%")) and not re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", cells[0])
            rows.append(Row(line, cells, is_comment, is_delimited and len(raw) >= usual))
    return rows


def _separator(lines: list[str]) -> str:
    """The separator under which the most cells, of lines spread through the file, are numbers."""
    sample = [line for line in lines[:: max(1, len(lines) // 50)] if not line.lstrip().startswith("#")]

    def score(separator: str) -> tuple[int, int]:
        cells = [line.split(None if separator == " " else separator) for line in sample]
        words = [cell.strip(" \t\"'") for row in cells for cell in row]
        numbers = sum(map(is_number, words))
        # "0,01 32,95" splits into numbers at its commas too, but leaves "01 32" among them.
        torn = sum(re.fullmatch(r"\d+[\s;|]+[+-]?\d+", word) is not None for word in words)
        return -torn, numbers

    used = [mark for mark in ("\t", ";", "|", ",") if any(mark in line for line in sample)]
    return max([*used, " "], key=score)


def _workbook_cells(path: Path) -> list[list[str]]:
    import openpyxl

    check_file(path)
    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(f"{path}: this workbook cannot be opened ({error})") from error
    sheets = [[["" if v is None else str(v) for v in row] for row in sheet.values] for sheet in book.worksheets]
    filled = [rows for rows in sheets if sum(any(map(is_number, row)) for row in rows) > 1]
    if len(filled) != 1:
        raise InputError(f"{path}: {len(filled)} sheets hold numbers; save the one to use as its own file")
    return filled[0]
