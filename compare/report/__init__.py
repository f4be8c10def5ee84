"""Turns a saved bundle into a page, figures and a terminal summary. It never samples."""
