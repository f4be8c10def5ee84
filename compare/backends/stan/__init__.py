"""Everything that touches Stan: its programs, CmdStan, and the in-process density."""
