"""The summary that a command prints."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from compare.judge.efficiency import is_opponent
from compare.judge.verdict import AGREE, INCONCLUSIVE
from compare.report import narrative, tables
from compare.report.presentation import Presentation
from compare.report.tables import Table
from compare.results import ProblemRecord, Results

STYLES = {"agree": "bold blue", "disagree": "bold red", "failed": "bold red", "inconclusive": "bold yellow"}


def show(table: Table) -> None:
    layout = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in table.columns:
        layout.add_column(Text(column), overflow="fold")
    for row in table.rows:
        layout.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in row))
    console = Console()
    if table.rows:
        Console(width=None if console.is_terminal else 160).print(layout)
        print(f"{table.caption}\n" if table.caption else "")


def show_problem(name: str, problem: ProblemRecord) -> None:
    print(f"{name} (demonstration)" if problem.demonstration else name)
    show(tables.speed(problem, brief=True))
    for sampler, run in problem.runs.items():
        is_expected = run.verdict == INCONCLUSIVE and is_opponent(sampler) and not run.is_reference and run.summary
        if run.error or not (run.verdict in (AGREE, None) or is_expected):
            hint = f"\n  Likely cause: {run.hint}" if run.hint else ""
            print(f"{sampler}: {tables.verdict_text(run)}: {run.error or run.reason}{hint}\n")


def show_estimates(problem: ProblemRecord, presentation: Presentation) -> None:
    print("\n".join([*narrative.source_lines(problem), ""]))
    for check in problem.density_checks.values():
        print(f"Density check {'passed' if check.passed else 'FAILED'}: {check.message}")
    show(tables.estimates(problem))
    if modes := tables.modes(problem):
        show(modes)
    for line in [*narrative.evidence(problem), *narrative.caveats(problem), *presentation.goodness_of_fit(problem)]:
        print(line)


def show_ending(results: Results) -> None:
    for gate in results.gates or []:
        checks = "; ".join(check.text for check in gate.checks if check.passed == gate.passed)
        print(f"Gate {gate.number}, {gate.title}: {'pass' if gate.passed else 'FAIL'} ({checks})")
    if results.bench:
        show(tables.bench(results.bench))
    print(narrative.headline(results))
