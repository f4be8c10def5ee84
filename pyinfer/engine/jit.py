"""How pyinfer compiles with numba, and where the machine code is cached."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba

from pyinfer.paths import cache_folder

OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Lets sums vectorise. Full fastmath would also assume that NaN and inf never occur.
    "fastmath": {"reassoc", "contract"},
    # Compiled code allocates nothing, so it can skip reference counting, which costs more than a small model.
    "_nrt": False,
}


@cache
def _cache_location() -> str:
    # numba notices edits to a function's own file only, but it also builds in helpers and constants from any other.
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return str(cache_folder() / "numba" / digest.hexdigest()[:16])


@contextmanager
def own_cache() -> Iterator[None]:
    """numba reads the cache's place when a function is decorated; the user's own setting is put back after."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_location()
    try:
        yield
    finally:
        numba.config.CACHE_DIR = previous


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    with own_cache():
        return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def is_compiled(function: Any) -> bool:
    """Whether a `jit` function is in memory or in the cache."""
    return bool(function.signatures) or any(Path(function.stats.cache_path).glob(f"*.{function.__name__}-*.nbi"))


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def view(function: Callable[..., Any]) -> Any:
    """For a function that returns views: without reference counts numba allows that only by pasting it in."""
    return numba.njit(inline="always", **OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a function whose call would cost as much as its work."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)
