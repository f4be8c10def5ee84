"""Estimators: from draws and gradients, or from a climb, to a frame."""
