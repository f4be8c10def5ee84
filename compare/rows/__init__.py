"""The rows of a comparison: every sampler, whoever wrote it, behind one call."""
