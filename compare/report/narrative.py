"""Sentences computed from the results, for any problem."""

from compare.judge.efficiency import is_opponent
from compare.report.tables import verdict_text
from compare.results import ProblemRecord, Results


def headline(results: Results) -> str:
    if results.verdict:
        return f"{results.verdict.verdict}: {results.verdict.reason}."
    problems = [problem for problem in results.problems.values() if not problem.demonstration]
    runs = [entry for problem in problems for entry in problem.runs.items()]
    if results.kind == "fit":
        reason = runs[0][1].reason
        return (
            f"Not converged: {reason}." if reason else "The chains converged: R-hat is under 1.01, with no divergences."
        )
    parts = []
    for kind in "disagree", "failed", "inconclusive", "agree":
        if names := [name for name, run in runs if verdict_text(run) == kind]:
            only_theirs = kind != "agree" and all(map(is_opponent, names))
            parts.append(f"{len(names)} {kind} (Stan or its peers)" if only_theirs else f"{len(names)} {kind}")
    text = (
        f"Verdicts on {len(problems)} {'problem' if len(problems) == 1 else 'problems'}: {', '.join(parts) or 'none'}."
    )
    if results.gates:
        text += f" {sum(gate.passed for gate in results.gates)} of {len(results.gates)} gates pass."
    return text if results.complete else f"Unfinished. {text}"


def source_lines(problem: ProblemRecord) -> list[str]:
    lines = [f"Data: {', '.join(problem.source['files'])}"] if "files" in problem.source else []
    for key, value in problem.source.items():
        if key not in ("files", "caveats"):
            lines.append(f"{key.capitalize()}: {', '.join(value) if isinstance(value, list) else value}")
    return lines


def evidence(problem: ProblemRecord) -> list[str]:
    found = problem.log_evidence
    if found is None:
        return []
    if found.value is None or found.error is None:
        return ["The log evidence could not be estimated."]
    return [f"The log evidence is {found.value:.3f} ± {found.error:.3f}."]


def caveats(problem: ProblemRecord) -> list[str]:
    """What a reader must know before using the estimates."""
    restarts = [
        f"In {sampler}'s warm-up, {count} times a chain was restarted from a basin of negligible mass"
        for sampler, run in problem.runs.items()
        if run.verdict_run and (count := run.verdict_run.tuning.get("restarts"))
    ]
    return [f"{text}." for text in [*problem.source.get("caveats", []), problem.unchecked, *restarts] if text]
