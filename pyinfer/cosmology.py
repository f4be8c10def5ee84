"""Distances in an expanding universe. The work is in `pyinfer.science.expansion`."""

from pyinfer.science.expansion import distance_modulus, luminosity_distance, pen_luminosity_distance

__all__ = ["distance_modulus", "luminosity_distance", "pen_luminosity_distance"]
