"""A Stan program as one self-contained text, with its data."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from stanio import dump_stan_json

from pyinfer.errors import InputError
from pyinfer.parameters import Array, Parameter
from pyinfer.readers.cells import read_text

# A wheel holds the folder inside the package; a checkout holds it beside the package.
_PACKAGE = Path(__file__).parents[2]
STAN = (_PACKAGE if (_PACKAGE / "stan").is_dir() else _PACKAGE.parent) / "stan"
_INCLUDE = re.compile(r'^[ \t]*#include\s*(?:"([^"]+)"|\'([^\']+)\'|<([^>]+)>|(\S+))', re.MULTILINE)
_NOT_FINITE = re.compile(r'(?<=[\[ :,])"?(?:(-)|\+)?(?:(inf(?:inity)?)|nan)"?(?=[,\]}])', re.IGNORECASE)
_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_program(path: Path, root: Path | None = None, parents: tuple[Path, ...] = ()) -> str:
    """The text with its includes pasted in and comments out, so that it can be hashed or sent anywhere."""
    if path.resolve() in parents:
        raise InputError(f"{path}: this file includes itself")
    folder = root or path.parent

    def paste(match: re.Match[str]) -> str:
        name = match[match.lastindex or 0]
        found = [place / name for place in (folder, path.parent) if (place / name).is_file()]
        if not found:
            raise InputError(f"{path}: the included file {name} is not in {folder}")
        return read_program(found[0], folder, (*parents, path.resolve()))

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith('"') else " " + "\n" * match[0].count("\n")

    return _INCLUDE.sub(paste, _COMMENT_OR_STRING.sub(blank, read_text(path)))


def without_generated_quantities(code: str) -> str:
    """They cannot change the posterior, and computing them would slow Stan's side only."""
    return re.sub(r"(?<=\})\s*generated\s+quantities\s*\{.*", "\n", code, flags=re.DOTALL)


@dataclass(frozen=True, eq=False)
class Program:
    code: str
    data: Mapping[str, Any]
    solver_is_off: bool = False  # the text calls an adaptive solver, but these data never let it

    @cached_property
    def data_json(self) -> str:
        """Only what the program mentions: a model's programs share one dictionary, and parts of it are large."""
        words = set(re.findall(r"\w+", self.code))
        text = dump_stan_json({name: value for name, value in self.data.items() if name in words})
        # Strict JSON has no words for these, and each of Stan's parsers takes them in this spelling.
        return _NOT_FINITE.sub(lambda match: f'"{match[1] or ""}Infinity"' if match[2] else '"NaN"', text)

    @property
    def has_functions(self) -> bool:
        return self.code.lstrip().startswith("functions")

    def lacks_constants(self, parameters: Sequence[str]) -> str:
        """Why the log density may be off by an unknown constant, if it may."""
        if re.search(r"~|_lup[dm]f\b", self.code):
            return "`~` and `_lupdf` drop constants; write each term as `target += normal_lpdf(y | mu, sigma)`"
        priors = " ".join(re.findall(r"_lpdf\s*\(([^|;]*)[|;]", self.code))
        lacking = [name for name in parameters if not re.search(rf"\b{re.escape(name)}\b", priors)]
        return f"{lacking[0]} is in no `_lpdf({lacking[0]} | ...)`, so its prior may be improper" if lacking else ""

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256((self.code + self.data_json).encode()).hexdigest()


def bundled_program(name: str, data: Mapping[str, Any], solver_is_off: bool = False) -> Program:
    return Program(read_program(STAN / f"{name}.stan"), data, solver_is_off)


def bracketed(name: str) -> str:
    """Stan's `theta.1.2` as `theta[1,2]`."""
    match = re.fullmatch(r"(\w+)((?:\.\d+)+)", name)
    return f"{match[1]}[{match[2][1:].replace('.', ',')}]" if match else name


def group_columns(names: Sequence[str], derived_from: int | None = None) -> tuple[tuple[Parameter, ...], Array]:
    """Parameters for Stan's columns, and the order that turns those (first index fastest) into C order."""
    groups: dict[str, list[tuple[tuple[int, ...], int]]] = {}
    for column, name in enumerate(map(bracketed, names)):
        match = re.fullmatch(r"(\w+)\[([\d,]+)\]", name)
        index = tuple(map(int, match[2].split(","))) if match else ()
        groups.setdefault(match[1] if match else name, []).append((index, column))
    parameters: list[Parameter] = []
    order: list[int] = []
    for name, entries in groups.items():
        derived = derived_from is not None and entries[0][1] >= derived_from
        block = Parameter(name, max(index for index, _ in entries), derived=derived)
        is_whole = block.size == len(entries)
        loose = (Parameter(bracketed(names[column]), derived=derived) for _, column in sorted(entries))
        parameters += [block] if is_whole else loose
        order += [column for _, column in sorted(entries)]
    return tuple(parameters), np.array(order, dtype=int)


def match_columns(stan_names: Sequence[str], parameters: Sequence[Parameter]) -> Array:
    """For each scalar of `parameters`, its place among Stan's columns. An array of one serves as a scalar."""
    theirs, order = group_columns(stan_names)
    places, start = {}, 0
    for block in theirs:
        places[block.name] = block, order[start : start + block.size]
        start += block.size
    for parameter in parameters:
        if parameter.name not in places:
            raise InputError(f"the Stan program has no parameter {parameter.name}; it has {', '.join(places)}")
        block = places[parameter.name][0]
        if block.shape != parameter.shape and not block.size == parameter.size == 1:
            raise InputError(f"{parameter.name} has shape {parameter.shape} in Python but {block.shape} in Stan")
    return np.concatenate([places[parameter.name][1] for parameter in parameters])
