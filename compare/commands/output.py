"""A command's results on their way to the output folder."""

from collections.abc import Iterable
from typing import Any

from compare.bundle import FORMAT, PAGE, Bundle, plain
from compare.commands import Destination
from compare.environment import describe_environment
from compare.interruption import note_saved
from compare.judge.verdict import DISAGREE, exit_status
from compare.problems import Problem
from pyinfer.run import Run


class Output:
    """Claims the folder at once, so that a bad --out fails before the work and not after it."""

    def __init__(
        self,
        out: Destination,
        kind: str,
        title: str,
        arguments: list[str],
        seed: int | None,
        problems: Iterable[Problem] = (),
    ) -> None:
        self.bundle, self._arguments, self._seed = Bundle(out.folder), arguments, seed
        if out.keeps_other_problems:
            for place in self.bundle.set_aside(
                unless_among={problem.name: plain(problem.source) for problem in problems}
            ):
                print(f"Earlier results, of another problem, are kept in {place}", flush=True)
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
        note_saved(folder)
        print(f"{'Report' if complete else 'Report so far'}: {folder / PAGE}\n", flush=True)


def status_of(runs: list[dict[str, Any]], gates: list[dict[str, Any]]) -> int:
    """A disagreement or a failed gate outranks a sampler that could not run, and that an open question."""
    verdicts = [run["verdict"] for run in runs] + [DISAGREE for gate in gates if not gate["passed"]]
    return 2 if DISAGREE not in verdicts and any(run.get("error") for run in runs) else exit_status(verdicts)
