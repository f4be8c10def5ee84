"""A child process that runs untrusted or timed work, so that a hang or a crash costs only that work."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

import loky

from pyinfer.errors import PyinferError
from pyinfer.processes import end_with

T = TypeVar("T")
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"], "1")
# loky would take a worker that keeps a reference run for one that leaks, and restart it.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class WorkFailed(PyinferError):
    """The work raised, crashed its process, or ran past its time limit."""


class OutOfTime(WorkFailed):
    pass


class Declined(WorkFailed):
    """The work raised the kind of exception that code raises on purpose, for input that it does not take."""


class Worker:
    """Starts on first use, and again after a failure. With `core`, it stays on that core."""

    def __init__(self, core: int | None = None) -> None:
        self._core = core
        self._executor: Any = None
        self._is_retired = False

    @property
    def is_running(self) -> bool:
        return self._executor is not None

    def call(self, time_limit: float | None, function: Callable[..., T], *arguments: Any) -> T:
        if self._is_retired:
            raise CancelledError
        if self._executor is None:
            multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may not have children
            self._scratch = TemporaryDirectory(prefix="pyinfer-", ignore_cleanup_errors=True)
            environment = ONE_THREAD | _NO_RESTARTS | {"TMPDIR": self._scratch.name}  # a killed worker tidies nothing
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=_settle_in, initargs=(os.getpid(), self._core), env=environment
            )
        future = self._executor.submit(function, *arguments)
        try:
            error = future.exception(time_limit)
        except TimeoutError:
            self.close()
            raise OutOfTime(f"it did not finish within its time limit of {time_limit:g} s") from None
        if self._is_retired:  # another thread gave up on the whole job, which says nothing about this work
            raise CancelledError
        if isinstance(error, loky.BrokenProcessPool):
            self.close()
            raise WorkFailed("it crashed its process") from error
        return future.result()

    def close(self) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.shutdown(kill_workers=True)
            self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_retired = True
        self.close()


class WorkerPool(ExitStack):
    """Workers, and as many threads to drive them from. With `pinned`, each keeps to a core of its own."""

    def __init__(self, count: int, pinned: bool = False) -> None:
        super().__init__()
        self.threads = self.enter_context(ThreadPoolExecutor(count))
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for core in range(count):
            self._idle.put(self.enter_context(Worker(core if pinned else None)))

    @contextmanager
    def borrow(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)


def _settle_in(parent: int, core: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # Samplers and Stan programs print, some from C and at every step; that would bury the result.
    with open(os.devnull, "w") as sink:
        for stream in 1, 2:
            os.dup2(sink.fileno(), stream)
    if core is not None and hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {allowed[core % len(allowed)]})
    end_with(parent)
