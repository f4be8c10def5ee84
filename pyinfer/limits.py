"""Limits of size, checked before memory is taken. docs/formats.md lists them."""

from pyinfer.errors import InputError

MAX_DIMENSIONS = 100_000
MAX_DENSE_DIMENSIONS = 2_000
MAX_SEARCH_WIDTH, MAX_SEARCH_EFFORT = 1_000_000, 1_000
MAX_CHAINS = 1_000
MAX_STORED_VALUES = 500_000_000
MAX_TABLE_ROWS = 2_000_000
MAX_COVARIANCE_ROWS = 6_000
MAX_FILE_BYTES = 1_000_000_000
MAX_REDSHIFT = 20.0


def check_limit(what: str, size: float, limit: float) -> None:
    if size > limit:
        raise InputError(f"{what}: {size:,} is above the limit of {limit:,}")


def check_count(name: str, value: object, least: int) -> None:
    if not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
