"""What a sampler is given: a density, the transform to its constrained values, and their layout."""

from pyinfer.target.target import Target

__all__ = ["Target"]
