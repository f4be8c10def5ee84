"""The JLA posterior as one plain function, for use with any sampler."""

from pyinfer.science.supernovae import log_posterior

__all__ = ["log_posterior"]
