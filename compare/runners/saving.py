"""Jobs on a pool of workers. Each outcome is saved as it arrives, so that a rerun resumes."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from compare.bundle import write_json
from compare.interruption import note_saved
from compare.results import plain, read_as
from compare.runners.jobs import Batch, Job
from compare.runners.pool import Cell, Group, run_groups
from compare.workbench import Outcome, Workbench

_WORKBENCH = Workbench()  # each worker's own


def _in_a_worker(job: Job) -> dict[str, Any]:
    return plain(job.method(_WORKBENCH, *job.arguments))


class PoolRunner:
    def __init__(self, folder: Path, scheduler: str | None = None) -> None:
        self._folder, self._scheduler = folder, scheduler
        self.reused = 0

    def complete(self, batches: list[Batch], stage: str) -> dict[str, Outcome]:
        to_save = {job.key for batch in batches if batch.is_saved for job in batch.jobs}
        outcomes = {key: outcome for key in to_save if (outcome := self._read(key))}
        self.reused += len(outcomes)
        groups = [_group(batch, outcomes) for batch in batches if any(job.key not in outcomes for job in batch.jobs)]
        total = sum(len(batch.jobs) for batch in batches)
        with tqdm(desc=stage, total=total, initial=len(outcomes), unit=" jobs", disable=None, leave=False) as bar:

            def receive(key: str, result: dict[str, Any]) -> None:
                if key in to_save:
                    write_json(self._folder / f"{key}.json", result)
                    note_saved(self._folder)
                bar.update(0 if key in outcomes else 1)
                outcomes[key] = read_as(Outcome, result)

            run_groups(groups, receive, self._scheduler)
        return outcomes

    def _read(self, key: str) -> Outcome | None:
        """A failure other than a timeout is tried again, as its cause, such as a missing package, may be gone."""
        with suppress(OSError, ValueError):
            outcome = read_as(Outcome, json.loads((self._folder / f"{key}.json").read_bytes()))
            return outcome if outcome.timing or outcome.judgement or outcome.timed_out else None
        return None


def _group(batch: Batch, known: dict[str, Outcome]) -> Group:
    cells = [Cell(job.key, _in_a_worker, (job,)) for job in (batch.prepare, *batch.jobs)]
    finished = frozenset(job.key for job in batch.jobs if job.key in known)
    return Group(cells[1:], batch.time_limit, cells[0], finished, next((known[key].host or "" for key in finished), ""))
