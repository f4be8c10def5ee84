"""A whole sampler, and one transition, in the form that `pyinfer validate` and `pyinfer compare` take."""

import numpy as np


def walk(target, x, rng):
    proposal = x + 2.4 / np.sqrt(target.dim) * rng.standard_normal(target.dim)
    return proposal if np.log(rng.random()) < target.log_prob(proposal) - target.log_prob(x) else x


def adaptive_walk(target, *, warmup, draws, rng):
    x = target.initial_point(rng)
    value, shape, chain = target.log_prob(x), np.eye(target.dim), np.empty((warmup + draws, target.dim))
    for i in range(warmup + draws):
        noise = rng.standard_normal(target.dim)
        proposed = target.log_prob(x + shape @ noise)
        rate = np.exp(min(proposed - value, 0.0)) if np.isfinite(proposed) else 0.0
        if rng.random() < rate:
            x, value = x + shape @ noise, proposed
        if i < warmup:  # stretch the proposal along directions that are accepted too often
            shape += (rate - 0.3) * min(0.5, 4 / (i + 1) ** 0.5) * np.outer(shape @ noise, noise) / (noise @ noise)
        chain[i] = x
    return chain[warmup:]
