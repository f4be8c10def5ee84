"""A command's results on their way to the output folder."""

from pathlib import Path
from typing import Any

from compare.bundle import FORMAT, PAGE, Bundle, plain
from compare.environment import describe_environment
from compare.judge.verdict import DISAGREE, exit_status
from pyinfer.run import Run


class Output:
    """Claims the folder at once, so that a bad --out fails before the work and not after it."""

    def __init__(self, folder: Path, kind: str, title: str, arguments: list[str], seed: int | None) -> None:
        self.bundle, self._arguments, self._seed = Bundle(folder), arguments, seed
        self.results: dict[str, Any] = {"format": FORMAT, "kind": kind, "title": title, "problems": {}}
        self._renderer: Any = None

    def add_problem(self, name: str, record: dict[str, Any], runs: dict[str, Run]) -> None:
        for sampler, run in runs.items():
            record["runs"][sampler]["draws_file"] = self.bundle.save_run(name, sampler, run)
        self.results["problems"][name] = plain(record)

    def save(self, complete: bool = True) -> None:
        from compare.report.page import Renderer

        self._renderer = self._renderer or Renderer()
        environment = describe_environment(self._arguments, self._seed)
        self.results = plain(self.results | {"complete": complete, "environment": environment})
        self.bundle.commit(self.results, self._renderer.pages(self.results, self.bundle.working))
        folder = self.bundle.folder if complete else self.bundle.working
        print(f"{'Report' if complete else 'Report so far'}: {folder / PAGE}\n", flush=True)


def status_of(runs: list[dict[str, Any]], gates: list[dict[str, Any]]) -> int:
    """A disagreement or a failed gate outranks a sampler that could not run, and that an open question."""
    verdicts = [run["verdict"] for run in runs] + [DISAGREE for gate in gates if not gate["passed"]]
    return 2 if DISAGREE not in verdicts and any(run.get("error") for run in runs) else exit_status(verdicts)
