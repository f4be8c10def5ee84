"""Commands that produce the figures in the manual. Run each as `./run python -m benchmarks.NAME`."""
