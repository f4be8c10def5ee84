"""Finding a posterior's modes, and giving each its own frame and kernel."""
