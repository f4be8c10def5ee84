"""Several frames at once, one for each mode, and the mixture of the Gaussians that they stand for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from pyinfer.engine.frame import Frame
from pyinfer.parameters import Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """Component k is a unit Gaussian in `frames[k]`, and has the share `weights[k]`."""

    frames: tuple[Frame, ...]
    weights: Array

    @cached_property
    def log_volumes(self) -> Array:
        return np.array([frame.log_volume for frame in self.frames])

    def log_parts(self, x: Array) -> Array:
        """For rows of x, the log of each component's weighted density, as (component, row)."""
        parts = np.log(self.weights)[:, None] + [log_gaussian(frame, x) for frame in self.frames]
        return np.where(np.isnan(parts), -np.inf, parts)

    def log_density(self, x: Array) -> Array:
        return logsumexp(self.log_parts(x), axis=0)

    def draw(self, rng: Generator, count: int) -> Array:
        sizes = rng.multinomial(count, self.weights)
        return np.vstack(
            [
                frame.to_model(rng.standard_normal((size, frame.dim)))[0]
                for frame, size in zip(self.frames, sizes, strict=True)
            ]
        )


def log_gaussian(frame: Frame, x: Array) -> Array:
    """The normalised log density, at rows of x, of a unit Gaussian in the frame."""
    y = frame.whitened(x, x)[0]
    return -0.5 * ((y * y).sum(axis=1) + frame.dim * math.log(2 * math.pi)) - frame.to_model(y)[1]
