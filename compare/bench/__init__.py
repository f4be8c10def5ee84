"""The benchmark grid: problems by samplers by seeds, in worker processes, resumable."""
