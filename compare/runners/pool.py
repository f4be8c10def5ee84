"""Runs groups of cells, here or on Dask. A group stays on one worker; each cell has a time limit."""

import os
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Lock
from typing import Any, NamedTuple

import cloudpickle
from loky import cpu_count

from compare.user_code import describe
from compare.workers import OutOfTime, Worker, WorkerPool
from pyinfer.errors import PyinferError, SetupError

Report = Callable[[str, dict[str, Any]], None]
PREPARE_SECONDS = 1800.0


class Cell(NamedTuple):
    key: str
    function: Callable[..., dict[str, Any]]
    arguments: tuple[Any, ...]


@dataclass
class Group:
    """`prepare` does the imports and builds, outside the cells' time limit.

    `finished` are cells that `host` has already done. Any other host does them again, as its times would differ.
    """

    cells: list[Cell]
    time_limit: float
    prepare: Cell | None = None
    finished: frozenset[str] = frozenset()
    host: str = ""


def this_host() -> str:
    return os.uname().nodename


def _run_group(group: Group, worker: Worker, report: Report) -> None:
    is_prepared = False
    for cell in group.cells:
        if cell.key in group.finished and group.host == this_host():
            continue
        try:
            if group.prepare and not (is_prepared and worker.is_running):
                worker.call(PREPARE_SECONDS, group.prepare.function, *group.prepare.arguments)
                is_prepared = True
            result = worker.call(group.time_limit, cell.function, *cell.arguments)
        except (SetupError, CancelledError):
            raise  # no fault of this cell, so it must not be saved as its result
        except OutOfTime as error:
            result = {"error": str(error), "timed_out": True}
        except Exception as error:
            result = {"error": str(error) if isinstance(error, PyinferError) else f"it raised {describe(error)}"}
        report(cell.key, result | {"host": this_host()})


def run_groups(groups: list[Group], report: Report, scheduler: str | None = None) -> None:
    """`report` is called with each cell's result as it arrives, one call at a time."""
    lock = Lock()

    def report_in_turn(key: str, result: dict[str, Any]) -> None:
        with lock:
            report(key, result)

    if groups:
        _on_dask(groups, report_in_turn, scheduler) if scheduler else _locally(groups, report_in_turn)


def _locally(groups: list[Group], report: Report) -> None:
    def run(group: Group) -> None:
        with pool.borrow() as worker:
            _run_group(group, worker, report)

    count = min(cpu_count(only_physical_cores=True), len(groups))
    with WorkerPool(count, pinned=count > 1) as pool:
        list(pool.threads.map(run, groups))


def _dask_task(packed: bytes, topic: str) -> list[bytes]:
    from distributed import get_worker

    here, results = get_worker(), []

    def report(key: str, result: dict[str, Any]) -> None:
        results.append(cloudpickle.dumps((key, result | {"worker": here.address})))
        here.log_event(topic, results[-1])

    with Worker() as worker:
        _run_group(cloudpickle.loads(packed), worker, report)
    return results


def _on_dask(groups: list[Group], report: Report, scheduler: str) -> None:
    """Everything travels in the tasks, so no disk is shared. If a worker dies, its group starts over on another."""
    try:
        import distributed
    except ImportError as error:
        raise SetupError("--scheduler needs Dask: install pyinfer with its extra, as `.[dask]`") from error
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        topic, settled = f"pyinfer-{uuid.uuid4().hex}", set()

        def on_event(event: tuple[float, bytes]) -> None:
            key, result = cloudpickle.loads(event[1])
            if key not in settled:
                report(key, result)

        client.subscribe_topic(topic, on_event)
        tasks = {client.submit(_dask_task, cloudpickle.dumps(group), topic, pure=False): group for group in groups}
        for task in distributed.as_completed(tasks, loop=client.loop):
            try:
                results = [cloudpickle.loads(packed) for packed in task.result()]
            except distributed.KilledWorker:
                results = [(cell.key, {"error": "it killed its Dask worker"}) for cell in tasks[task].cells]
            for key, result in results:  # events are for saving early; these are what counts
                settled.add(key)
                report(key, result)
