"""What the files beside a cosmological chain say about it: GetDist's, Cobaya's and MontePython's."""

import re
from pathlib import Path

import yaml

from compare.draws.weights import Origin
from pyinfer.errors import InputError
from pyinfer.readers.cells import Row, read_text

CHAIN_SAMPLERS = {"mcmc", "emcee", "zeus"}
OTHER_SAMPLERS = {"nested", "polychord", "multinest", "nautilus", "dynesty", "ultranest", "pocomc", "uncorrelated"}
_RETUNED = re.compile(r"updat\w*\s+(the\s+)?proposal|proposal\s+(\w+\s+)?updat|stop adapting", re.IGNORECASE)


def _beside(path: Path, ending: str) -> str:
    """The text of the run's file with that ending; empty if there is none."""
    companion = path.with_name(re.sub(r"([._]\d+)?\.\w+$", "", path.name) + ending)
    return read_text(companion) if companion.is_file() and companion.stat().st_size else ""


def parameter_names(path: Path, width: int) -> list[str]:
    names = [line.split()[0].rstrip("*") for line in _beside(path, ".paramnames").splitlines() if line.strip()]
    if names and len(names) + 2 != width:
        raise InputError(f"{path} has {width - 2} parameters, but its .paramnames file names {len(names)}")
    return ["weight", "minuslogpost", *names] if names else []


def origin(path: Path) -> Origin:
    try:
        settings = yaml.load(_beside(path, ".updated.yaml"), yaml.BaseLoader)  # text only, whatever its tags ask for
    except yaml.YAMLError as error:
        raise InputError(f"{path}: its .updated.yaml file is damaged ({' '.join(str(error).split())})") from error
    named = str(list(settings.get("sampler") or ())) if isinstance(settings, dict) else ""
    named += "".join(re.findall(r"^\s*sampler\s*=(.*)", _beside(path, ".properties.ini"), re.MULTILINE))
    words = set(re.findall(r"[a-z]+", named.casefold()))
    return Origin.NO_CHAIN if words & OTHER_SAMPLERS else Origin.CHAIN if words & CHAIN_SAMPLERS else Origin.UNKNOWN


def last_retuning(comments: list[Row]) -> int:
    """The line of the last comment that says the proposal changed, or 0. The rows above it are no Markov chain."""
    return max((row.line for row in comments if _RETUNED.search(" ".join(row.cells))), default=0)
