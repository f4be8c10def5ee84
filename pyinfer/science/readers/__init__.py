"""Supernova and radon tables."""
