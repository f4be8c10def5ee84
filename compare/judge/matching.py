"""Which saved column is which: by label where both sides have labels, and by position where only one has."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from pyinfer.errors import InputError
from pyinfer.readers.table import column_key
from pyinfer.run import Run

Entry = tuple[Any, ...]


@dataclass
class _Variable:
    name: str
    columns: dict[Entry, int] = field(default_factory=dict)
    axes: tuple[str, ...] = ()
    is_whole: bool = False  # an array, and not entries that were picked by name

    @property
    def rank(self) -> int:
        return len(next(iter(self.columns)))

    def labels(self, axis: int) -> list[str]:
        labels = list(dict.fromkeys(entry[axis] for entry in self.columns))
        return sorted(labels, key=int) if _are_positions(labels) else labels

    def rearranged(self, order: tuple[int, ...]) -> "_Variable":
        columns = {tuple(entry[axis] for axis in order): column for entry, column in self.columns.items()}
        return _Variable(self.name, columns, (), self.is_whole)


def match_columns(a: Run, b: Run) -> tuple[list[int], list[int]]:
    """Columns of `a`, and those of `b` that they stand for. What both sides have is compared, or else refused."""
    ours, theirs = _variables(a), _variables(b)
    in_a, in_b = shared_columns([v.name for v in ours], [v.name for v in theirs])
    only_b = {_stem(theirs[i].name): theirs[i].name for i in set(range(len(theirs))) - set(in_b)}
    for i in sorted(set(range(len(ours))) - set(in_a)):
        if twin := only_b.get(_stem(ours[i].name)):
            raise InputError(
                f"{ours[i].name} in A and {twin} in B look like one variable, but would go uncompared. Give them one "
                "name, as in theta[1], or names that differ by more than their digits and punctuation"
            )
    pairs = sorted(pair for i, j in zip(in_a, in_b, strict=True) for pair in _pairs(ours[i], theirs[j]))
    return [i for i, _ in pairs], [j for _, j in pairs]


def shared_columns(a: list[str], b: list[str]) -> tuple[list[int], list[int]]:
    """Letter case is ignored, unless it is all that tells two names of one side apart."""
    spellings = [Counter(name.casefold() for name in side) for side in (a, b)]
    a, b = (
        [name if max(s[name.casefold()] for s in spellings) > 1 else name.casefold() for name in side]
        for side in (a, b)
    )
    places = {name: i for i, name in enumerate(b)}
    ours = [i for i, name in enumerate(a) if name in places]
    return ours, [places[a[i]] for i in ours]


def _stem(name: str) -> str:
    return column_key(re.sub(r"[\d\W_]+$", "", name)) or name


def _are_positions(labels: list[str]) -> bool:
    return set(labels) == {str(i + 1) for i in range(len(labels))}


def _variables(run: Run) -> list[_Variable]:
    found: dict[str, _Variable] = {}
    column = 0
    for parameter in run.parameters:
        indexed = None if parameter.shape else re.fullmatch(r"([^\[]+)\[(.+)\]", parameter.name)
        name = indexed[1] if indexed else parameter.name
        variable = found.setdefault(name, _Variable(name, {}, parameter.axes, bool(parameter.shape)))
        for entry in [tuple(indexed[2].split(","))] if indexed else parameter.entries():
            labels = tuple(re.sub(r"^(-?\d+)\.0*$", r"\1", label.strip(" '\"")) for label in entry)
            if labels in variable.columns:
                raise InputError(f"two entries are labelled {run.names[column]}, so neither can be matched")
            variable.columns[labels] = column
            column += 1
    for variable in found.values():
        if len(set(map(len, variable.columns))) > 1:  # some labels hold commas
            variable.columns = {(",".join(entry),): i for entry, i in variable.columns.items()}
    return [variable for variable in found.values() if variable.columns]


def _pairs(a: _Variable, b: _Variable) -> list[tuple[int, int]]:
    if a.rank != b.rank:
        a, b = (v.rearranged(tuple(i for i in range(v.rank) if len(v.labels(i)) > 1)) for v in (a, b))
    if a.rank != b.rank:
        raise InputError(f"{a.name} has {a.rank} axes in A but {b.rank} in B, so its entries cannot be matched")
    b = b.rearranged(_order_of_axes(a, b))
    along = [_match_axis(a, b, axis) for axis in range(a.rank)]
    twins = {i: tuple(map(dict.get, along, entry)) for entry, i in a.columns.items()}
    pairs = [(i, b.columns[entry]) for i, entry in twins.items() if entry in b.columns]
    if len(pairs) < min(len(a.columns), len(b.columns)):
        raise InputError(f"each side has entries of {a.name} that the other lacks, so they would go uncompared")
    return pairs


def _order_of_axes(a: _Variable, b: _Variable) -> tuple[int, ...]:
    """B's axes in A's order: by their names, or else by their labels, or else as they stand."""
    if a.axes and sorted(a.axes) == sorted(b.axes) and len(set(a.axes)) == a.rank:
        return tuple(map(b.axes.index, a.axes))
    ours, theirs = ([set() if _are_positions(v.labels(i)) else set(v.labels(i)) for i in range(v.rank)] for v in (a, b))
    orders = permutations(range(a.rank)) if a.rank <= 5 else [tuple(range(a.rank))]
    return max(orders, key=lambda order: sum(bool(ours[i] & theirs[j]) for i, j in enumerate(order)))


def _match_axis(a: _Variable, b: _Variable, axis: int) -> dict[str, str]:
    """B's label for each of A's."""
    ours, theirs = a.labels(axis), b.labels(axis)
    in_a, in_b = shared_columns(ours, theirs)
    numbered = _are_positions(ours), _are_positions(theirs)
    if any(numbered) and len(ours) == len(theirs):
        return dict(zip(ours, theirs, strict=True))
    if len(in_a) == min(len(ours), len(theirs)) and not (all(numbered) and a.is_whole and b.is_whole):
        return {ours[i]: theirs[j] for i, j in zip(in_a, in_b, strict=True)}
    raise InputError(f"{a.name} cannot be matched: along one axis A has {listed(ours)}, and B has {listed(theirs)}")


def listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
