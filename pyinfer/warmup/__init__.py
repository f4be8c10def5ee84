"""Warm-up: stages that lead each sampler to the frame and the kernel that it then freezes. See docs/auto.md."""
