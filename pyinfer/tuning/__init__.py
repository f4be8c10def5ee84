"""Warm-up: how each sampler arrives at the frame and the kernel that it then freezes."""
