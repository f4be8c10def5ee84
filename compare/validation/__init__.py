"""Checks of a sampler that need no Stan: targets with exact answers, its parts, and calibration."""
