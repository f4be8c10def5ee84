"""The summary that a command prints."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from compare.report import narrative, tables
from compare.report.tables import Record, Table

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


def show_problem(name: str, problem: Record) -> None:
    print(f"{name}{' (demonstration)' * problem['demonstration']}")
    show(tables.speed(problem, brief=True))
    for sampler, run in problem["runs"].items():
        if run.get("error") or run["verdict"] not in ("agree", None):
            hint = f"\n  Likely cause: {run['hint']}" if run.get("hint") else ""
            print(f"{sampler}: {tables.verdict_text(run)}: {run.get('error') or run['reason']}{hint}\n")


def show_estimates(problem: Record) -> None:
    print("\n".join([*narrative.source_lines(problem), ""]))
    for check in problem.get("density_checks", {}).values():
        print(f"Density check {'passed' if check['passed'] else 'FAILED'}: {check['message']}")
    show(tables.estimates(problem))
    for caveat in narrative.caveats(problem):
        print(caveat)
    if "hubble" in problem.get("exhibits", {}):
        print(narrative.goodness_of_fit(problem["exhibits"]["hubble"]))


def show_ending(results: Record) -> None:
    for gate in results.get("gates", []):
        checks = "; ".join(check["text"] for check in gate["checks"] if check["passed"] == gate["passed"])
        print(f"Gate {gate['number']}, {gate['title']}: {'pass' if gate['passed'] else 'FAIL'} ({checks})")
    if "bench" in results:
        show(tables.bench(results))
    print(narrative.headline(results))
