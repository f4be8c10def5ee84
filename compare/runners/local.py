"""Jobs in this process, which keeps their draws. Only plug-ins have a time limit here, in a process of their own."""

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from compare.runners.jobs import Batch
from compare.workbench import Outcome, Workbench
from compare.workers import OutOfTime, WorkFailed


class LocalRunner:
    def __init__(self) -> None:
        self.workbench = Workbench()

    def complete(self, batches: list[Batch], stage: str) -> dict[str, Outcome]:
        outcomes = {}
        with threadpool_limits(1):
            for batch in batches:
                batch.prepare.method(self.workbench, *batch.prepare.arguments)
                for job in tqdm(batch.jobs, f"{batch.title}: {stage}", unit=" jobs", disable=None, leave=False):
                    try:
                        outcomes[job.key] = job.method(self.workbench, *job.arguments)
                    except WorkFailed as failure:
                        outcomes[job.key] = Outcome(error=str(failure), timed_out=isinstance(failure, OutOfTime))
        return outcomes
