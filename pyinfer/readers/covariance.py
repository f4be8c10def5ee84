"""Covariance matrices: a square, a flat list with or without its count, or a NumPy file."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.linalg import lapack

from pyinfer.errors import InputError
from pyinfer.limits import MAX_COVARIANCE_ROWS, check_limit
from pyinfer.parameters import Array
from pyinfer.readers.cells import Row, check_file, is_number, read_rows, read_text, split_lines, to_numbers

# As a fraction of sd_i sd_j. Rounding a published matrix stays well below it.
ASYMMETRY_TOLERANCE = 1e-3


def read_covariance(path: Path, size: int, table_columns: Sequence[list[str]] = (), is_symmetric: bool = True) -> Array:
    """The symmetric part, for a table of `size` rows; in that table's order, if it carries the table's names."""
    check_limit(f"{path}: rows of a covariance matrix", size, MAX_COVARIANCE_ROWS)
    values, labels = (_from_numpy(path), []) if path.suffix.lower() in (".npy", ".npz") else _from_text(path, size)
    if values.size != size * size:
        side = round(values.size**0.5)
        found = f"a {side} x {side} matrix" if side * side == values.size else f"{values.size:,} values"
        raise InputError(f"{path}: size mismatch: it holds {found}, but the table has {size} rows")
    matrix = values.reshape(size, size)
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0] + 1
        raise InputError(f"{path}, row {i}, column {j}: the value is missing or not a number")
    sd = np.sqrt(np.abs(matrix.diagonal()))
    excess = np.abs(matrix - matrix.T) - ASYMMETRY_TOLERANCE * np.outer(sd, sd)
    if is_symmetric and excess.max() > 0:
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        raise InputError(
            f"{path}, row {i + 1}, column {j + 1}: the matrix is not symmetric: "
            f"{matrix[i, j]:g} here, but {matrix[j, i]:g} across the diagonal"
        )
    if order := _order_by_labels(path, labels, table_columns):
        matrix = matrix[np.ix_(order, order)]
    return (matrix + matrix.T) / 2


def _order_by_labels(path: Path, labels: list[str], table_columns: Sequence[list[str]]) -> list[int]:
    """Each table row's place in the matrix. Empty if no column of the table holds the labels, or none moves."""

    def spelled(names: list[str]) -> list[str]:
        return [re.sub(r"[\s_]", "", name).casefold() for name in names]

    places = {key: i for i, key in enumerate(spelled(labels))}
    column = max(table_columns if labels else (), key=lambda c: len(places.keys() & spelled(c)), default=[])
    keys = spelled(column)
    if not places.keys() & keys or keys == spelled(labels):
        return []
    if unknown := [name for name, key in zip(column, keys, strict=True) if key not in places]:
        raise InputError(f"{path}: its labels match only some of the table's rows; {unknown[0]!r} is not among them")
    if len(set(keys)) < len(keys):
        raise InputError(f"{path}: its labels are in another order than the table's rows, and some names repeat")
    return [places[key] for key in keys]


def cholesky_factor(matrix: Array, path: Path, row_numbers: Array) -> Array:
    """The lower factor. `row_numbers` are the rows' places in the file, for the message."""
    factor, failed_at = lapack.dpotrf(matrix, lower=True)
    if failed_at:
        raise InputError(f"{path}, row {row_numbers[failed_at - 1]}: the matrix is not positive definite")
    return factor


def _from_numpy(path: Path) -> Array:
    check_file(path)
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded.astype(float)
        with loaded:
            arrays = {name: loaded[name].astype(float) for name in loaded.files}
        if {"nsn", "cov"} <= set(arrays) and arrays["cov"].ndim == 1:
            return _from_packed_inverse(arrays["cov"], int(arrays["nsn"].item()))
    except (ValueError, TypeError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: this cannot be read as a NumPy matrix ({error})") from error
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(f"{path}: expected one matrix, but it holds {', '.join(arrays) or 'nothing'}")
    return matrices[0]


def _from_packed_inverse(upper: Array, size: int) -> Array:
    """DES releases store the upper triangle of the inverse."""
    if upper.size != size * (size + 1) // 2:
        raise ValueError(f"{upper.size} values are not a triangle of {size} rows")
    inverse = np.zeros((size, size))
    inverse[np.triu_indices(size)] = upper
    return np.linalg.inv(inverse + np.triu(inverse, 1).T)


def _from_text(path: Path, size: int) -> tuple[Array, list[str]]:
    """The values, and the rows' labels if they have any."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _from_rows(path, read_rows(path), size)
    lines = read_text(path).splitlines()
    if len(lines) == size * size + 1 and lines[0].strip() == str(size):
        return to_numbers([line.strip() for line in lines[1:]]), []  # spares large releases a Row for each value
    rows = split_lines(path, lines)
    data = [row for row in rows if not row.is_comment and is_number(row.cells[0])]
    if size > 2 and len(data) >= size * size and any(len(row.cells) == 2 for row in data[1:]):
        rows = [row._replace(cells=[",".join(row.cells)]) for row in rows]  # one column with decimal commas
    return _from_rows(path, rows, size)


def _from_rows(path: Path, rows: list[Row], size: int) -> tuple[Array, list[str]]:
    labels: list[str] = []
    table = [row.cells for row in rows if not row.is_comment]
    while table and sum(map(is_number, table[0])) * 2 <= len(table[0]):
        names = table.pop(0)  # a title, or names of columns
        labels = names[-size:] if len(names) - size in (0, 1) else []
    while table and len(table[-1]) != len(table[0]) and not any(map(is_number, table[-1])):
        table.pop()
    if len(table) > 1 and _is_count(table[0], table[1:]):
        table.pop(0)
    elif len(table) == size + 1 and len(table[0]) >= size and (to_numbers(table[0][-size:]) % 1 == 0).all():
        labels = table.pop(0)[-size:]  # columns named by numbers
    if len(table) == size:
        if all(len(row) == size + 1 for row in table):
            first = [row[0] for row in table]
            if first == labels or not any(map(is_number, first)) or (np.diff(to_numbers(first)) == 1).all():
                labels, table = first if any(first) else labels, [row[1:] for row in table]
        lengths = [len(row) for row in table]
        if size in lengths and set(lengths) != {size}:
            row = next(i for i, length in enumerate(lengths) if length != size)
            raise InputError(f"{path}, row {row + 1}: size mismatch: {lengths[row]} values, not {size}")
    only_counts = (np.diff(to_numbers(labels)) == 1).all()  # as pandas does by itself, whatever the rows are
    return to_numbers([cell for row in table for cell in row]), [] if only_counts else labels


def _is_count(cells: list[str], rest: list[list[str]]) -> bool:
    """`31` or `31 31`, unless the values would fill a square only with it."""
    values = to_numbers([cell for cell in cells if cell])
    total = sum(map(len, rest)) + len(values)
    is_one_number = len(values) <= 2 and values[0] == values[-1] and values[0] > 1 and values[0] % 1 == 0
    return bool(is_one_number) and round(total**0.5) ** 2 != total
