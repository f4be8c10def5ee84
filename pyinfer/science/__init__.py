"""The built-in posteriors, each with a compiled `target`; the expansion history; and readers of their data."""
