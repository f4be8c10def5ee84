"""Keeping the main thread free while chains run, for Ctrl-C and a progress bar."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from tqdm.auto import tqdm

from pyinfer.chains import Chains
from pyinfer.engine.density import TRANSITIONS

T = TypeVar("T")


def in_background(work: Callable[[], T], meanwhile: Callable[[], None]) -> T:
    """Run `work` off the main thread, which stays free to take Ctrl-C: compiled code and callbacks cannot."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            with np.errstate(all="ignore"):  # early windows and far-out points overflow as a matter of course
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        with suppress(TimeoutError):
            outcome.exception(timeout=0.2)
        if not outcome.done():
            meanwhile()
    return outcome.result()


class Progress:
    """A bar that appears only once a run has lasted a moment."""

    def __init__(self, pool: Chains, sampler: str, total: int, show: bool | None) -> None:
        self._pool, self._sampler, self._total, self._show = pool, sampler, total, show
        self._bar: Any = None
        self.warmup_transitions: int | None = None

    def refresh(self) -> None:
        if self._show is False:  # even a hidden bar makes a process-wide lock, which a killed worker would leak
            return
        if self._bar is None:
            hidden = False if self._show else None
            self._bar = tqdm(desc=f"{self._sampler} warm-up", unit=" draws", leave=False, disable=hidden)
        if self.warmup_transitions is not None and self._bar.total is None:
            self._bar.set_description(self._sampler, refresh=False)
            self._bar.reset(self._total)
        self._bar.update(self._pool.count(TRANSITIONS) - (self.warmup_transitions or 0) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
