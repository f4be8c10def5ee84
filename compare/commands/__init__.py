"""What each command does. `compare.cli` imports these late, so that `--help` is instant."""
