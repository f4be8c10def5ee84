"""The invertible maps that a frame is made of, one a module.

Each has a class that holds its numbers, and three compiled functions of `values`, those numbers as one flat array:

    apply(values, x, work)              maps x in place; returns the log determinant, less `log_volume`
    pull_back(values, gradient, work)   from the gradient by the output to that by the input, log determinant included
    undo(values, x, work)               the inverse of `apply`

`work` is two rows of the layer's own, which keep what `apply` leaves for `pull_back`.
"""

from typing import Protocol

from pyinfer.parameters import Array


class Layer(Protocol):
    @property
    def values(self) -> Array: ...

    @property
    def log_volume(self) -> float:
        """The part of the log determinant that is the same everywhere, and so of no use to a kernel."""

    @property
    def widths(self) -> Array | float:
        """Roughly how much it widens each coordinate."""
