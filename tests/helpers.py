import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy.signal import lfilter

from pyinfer.diagnostics import summarise

ROOT = Path(__file__).parents[1]
EXAMPLES, CASES = ROOT / "examples", ROOT / "tests" / "cases"
COMMAND = [sys.executable, "-c", "from compare.cli import main; main()"]
# One false alarm in about 150,000 comparisons.
Z = 4.5


def assert_matches(run, expected):
    """`expected` maps names to (mean, sd) as published, in text, so that their rounding can be allowed for."""
    summary = summarise(run)
    for name, values in expected.items():
        i = run.names.index(name)
        for text, found, error in zip(
            values, (summary.mean, summary.sd), (summary.mcse_mean, summary.mcse_sd), strict=True
        ):
            assert abs(found[i] - float(text)) <= Z * error[i] + half_unit(text), (name, text, found[i])


def half_unit(text):
    return 0.5 * 10.0 ** -len(text.partition(".")[2])


def autoregressive(seed, correlation=0.0, shape=(4, 4000, 3)):
    noise = np.random.default_rng(seed).standard_normal((shape[0], shape[1] + 500, shape[2]))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)[:, 500:]


def start(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=ROOT, **options)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def all_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def missing_outside_ci(what):
    """CI installs everything, so there a missing tool is a failure."""
    assert not os.environ.get("CI"), f"{what} is missing"
    pytest.skip(f"{what} is not installed")


def chromium():
    return shutil.which("chromium") or shutil.which("google-chrome") or missing_outside_ci("Chromium")
