"""What a reader needs to repeat a run."""

import platform
import re
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from loky import cpu_count

from compare.backends.stan.toolchain import find_cmdstan
from compare.results import Environment

PACKAGES = "pyinfer-compare numpy scipy numba arviz-stats cmdstanpy stanli nutpie walnutpie emcee"


def describe_environment(arguments: list[str], seed: int | None) -> Environment:
    versions = {"python": platform.python_version()}
    for package in PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    if (cmdstan := find_cmdstan()) and cmdstan.version:
        versions["cmdstan"] = cmdstan.version
    date, system = datetime.now(UTC).isoformat(timespec="seconds"), f"{platform.system()} {platform.machine()}"
    return Environment(shlex.join(["pyinfer", *arguments]), seed, date, system, _processor(), cpu_count(), versions)


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor()
