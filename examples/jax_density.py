"""A JAX function as a target. JAX is not a dependency: install it to run this."""

import jax
import jax.numpy as jnp

import pyinfer

jax.config.update("jax_enable_x64", True)  # single precision is too coarse for an accept step


def log_density(x):
    return -0.5 * jnp.sum((x - jnp.arange(3)) ** 2)


target = pyinfer.Target(jax.jit(jax.value_and_grad(log_density)), dim=3, grad=True)
