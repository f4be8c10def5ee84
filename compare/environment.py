"""What a reader needs to repeat a run."""

import platform
import re
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from loky import cpu_count

from compare.stan_side.toolchain import find_cmdstan

PACKAGES = "pyinfer-compare numpy scipy numba arviz-stats cmdstanpy stanli nutpie walnutpie emcee"


def describe_environment(arguments: list[str], seed: int | None) -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    if (cmdstan := find_cmdstan()) and cmdstan.version:
        versions["cmdstan"] = cmdstan.version
    return {
        "command": shlex.join(["pyinfer", *arguments]),
        "seed": seed,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": cpu_count(),
        "versions": versions,
    }


def _processor() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor()
