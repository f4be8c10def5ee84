"""A target for `pyinfer validate --target`: a density, and a generator of exact draws from it."""

import numpy as np

import compare


def log_density(x):
    return 2 * np.log(x @ x) - x @ x


def draw(rng, count):
    radius, angle = np.sqrt(rng.gamma(3, size=count)), rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


ring = compare.KnownTarget(log_density, draw, "ring")
