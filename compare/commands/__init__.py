"""What each command does. `compare.cli` imports these late, so that `--help` is instant."""

from pathlib import Path
from typing import NamedTuple


class Destination(NamedTuple):
    folder: Path
    keeps_other_problems: bool  # the user did not choose the folder, and so did not ask to replace what is in it
