"""The compiled plumbing between a density and a kernel."""
