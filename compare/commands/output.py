"""A command's results on their way to the terminal, the output folder and the exit status."""

from collections.abc import Iterable
from dataclasses import replace

from compare.bundle import PAGE, Bundle
from compare.commands import Destination
from compare.environment import describe_environment
from compare.interruption import note_saved
from compare.judge.efficiency import is_opponent
from compare.judge.verdict import DISAGREE, exit_status
from compare.problem import Exhibits, Problem
from compare.problems import definition_of, presentation_of
from compare.report import terminal
from compare.report.page import Renderer
from compare.results import ProblemRecord, Results, plain, read_as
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
            for place in self.bundle.set_aside(unless_among={p.name: plain(p.source) for p in problems}):
                print(f"Earlier results, of another problem, are kept in {place}", flush=True)
        self.results = Results(kind=kind, title=title, problems={}, environment=describe_environment(arguments, seed))
        self._renderer = Renderer(presentation_of)

    def add_problem(self, name: str, record: ProblemRecord, runs: dict[str, Run]) -> ProblemRecord:
        """Returns the record as a reader of the saved file will see it."""
        for sampler, run in runs.items():
            record.runs[sampler].draws_file = self.bundle.save_run(name, sampler, run)
        self.results.problems[name] = read_as(ProblemRecord, record)
        return self.results.problems[name]

    def save(self, complete: bool = True) -> None:
        environment = describe_environment(self._arguments, self._seed)
        self.results = read_as(Results, replace(self.results, complete=complete, environment=environment))
        self.bundle.commit(self.results, self._renderer.pages(self.results, self.bundle.working))
        folder = self.bundle.folder if complete else self.bundle.working
        note_saved(folder)
        print(f"{'Report' if complete else 'Report so far'}: {folder / PAGE}\n", flush=True)

    def finish(self, counts_opponents: bool = False) -> int:
        """The exit status. A disagreement or failed gate outranks a sampler that could not run, and that a doubt.

        An opponent's open verdict is part of the record, but not the user's question.
        """
        self.results.complete = True
        terminal.show_ending(self.results)
        self.save()
        runs = [
            run
            for problem in self.results.problems.values()
            for name, run in problem.runs.items()
            if not problem.demonstration
            and (
                run.is_reference
                or not is_opponent(name)
                or (counts_opponents and (run.error or run.verdict == DISAGREE))
            )
        ]
        verdicts = [run.verdict for run in runs] + [DISAGREE for gate in self.results.gates or [] if not gate.passed]
        return 2 if DISAGREE not in verdicts and any(run.error for run in runs) else exit_status(verdicts)


def exhibits_of(problem: Problem, run: Run, seed: int) -> Exhibits:
    definition = definition_of(problem.name, problem.title)
    return definition.exhibits(problem.model, run, seed) if definition else {}
