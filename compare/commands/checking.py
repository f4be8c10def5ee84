"""`validate`, `agree` and `calibrate`: each ends in one verdict."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import compare
from compare.commands import Destination
from compare.commands.output import Output
from compare.judge.verdict import Verdict, exit_status
from compare.user_code import UserCode
from pyinfer.errors import InputError
from pyinfer.readers.cells import fingerprint, to_numbers


def _run(
    judge: Callable[[], Verdict],
    title: str,
    arguments: list[str],
    seed: int | None,
    out: Destination | None,
    inputs: list[str],
) -> int:
    output = Output(out, arguments[0], title, arguments, seed) if out else None
    verdict = judge()
    print(verdict)
    if output:
        paths = [Path(UserCode.find(name).place) if ".py:" in name else Path(name) for name in inputs]
        output.results.verdict = verdict.record()
        output.results.files = {str(path): fingerprint(path) for path in paths if path.is_file()}
        output.save()
    return exit_status([verdict.verdict])


def validate(arguments: list[str], sampler: str, out: Destination | None, **options: Any) -> int:
    title = f"Validation of {sampler}"
    return _run(lambda: compare.validate(sampler, **options), title, arguments, options["seed"], out, [sampler])


def agree(arguments: list[str], a: str, b: str, names: list[str], discard: list[str], out: Destination | None) -> int:
    if np.isnan(shares := to_numbers(discard)).any():
        raise InputError(
            f"--discard takes a share such as 0.3, or one for each side such as 0.3,0; not {','.join(discard)}"
        )
    share = shares.tolist() if shares.size > 1 else shares.item() if shares.size else None
    title = f"{a} against {b}" if Path(a).name == Path(b).name else f"{Path(a).name} against {Path(b).name}"
    return _run(
        lambda: compare.agreement(a, b, names=names or None, discard=share), title, arguments, None, out, [a, b]
    )


def calibrate(arguments: list[str], problem: str, sampler: str, out: Destination | None, **options: Any) -> int:
    title = f"Calibration of {sampler} on {problem}"
    return _run(
        lambda: compare.calibrate(problem, sampler, **options), title, arguments, options["seed"], out, [sampler]
    )
